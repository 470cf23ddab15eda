"""The LaTeX source of a sweep's tables."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dtcnn_cli.studies.tables import MISSING, ReportTable

_MAX_ROWS_PER_PAGE = 50
_MAX_ROW_CHARACTERS = 100
_LATEX_ESCAPES = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\u221e": r"$\infty$",
    MISSING: "--",
}


def escape_latex(text: str) -> str:
    """Return `text` as literal LaTeX on one line."""
    return "".join(
        _LATEX_ESCAPES.get(character, character if character.isprintable() else " ")
        for character in text
    )


def _format_row(cells: Iterable[str]) -> str:
    # The braces keep a leading bracket or star from being read as part of the previous `\\`.
    return "{}" + " & ".join(cells) + r" \\"


def _format_header(table: ReportTable) -> list[str]:
    lines = [r"\toprule"]
    if table.group_titles:
        label_count = len(table.column_titles) - 2 * len(table.group_titles)
        titles = [rf"\multicolumn{{2}}{{c}}{{{escape_latex(name)}}}" for name in table.group_titles]
        first_columns = range(label_count + 1, len(table.column_titles), 2)
        lines += [
            _format_row([""] * label_count + titles),
            "".join(rf"\cmidrule(lr){{{column}-{column + 1}}}" for column in first_columns),
        ]
    return [*lines, _format_row(map(escape_latex, table.column_titles))]


def to_latex(table: ReportTable) -> str:
    """Return the LaTeX source of `table`, as several tables if one would be too wide."""
    return "\n".join(map(_format_table, _split_column_groups(table)))


def _split_column_groups(table: ReportTable) -> Iterator[ReportTable]:
    rows = [table.column_titles, *(row for rows in table.sections.values() for row in rows)]
    row_length = sum(max(map(len, column)) for column in zip(*rows, strict=True))
    group_count = len(table.group_titles)
    if not group_count or row_length <= _MAX_ROW_CHARACTERS:
        yield table
        return
    label_count = len(table.column_titles) - 2 * group_count
    part_size = math.ceil(group_count / math.ceil(row_length / _MAX_ROW_CHARACTERS))
    for start in range(0, group_count, part_size):
        columns = slice(label_count + 2 * start, label_count + 2 * (start + part_size))
        yield replace(
            table,
            group_titles=table.group_titles[start : start + part_size],
            column_titles=table.column_titles[:label_count] + table.column_titles[columns],
            sections={
                title: [row[:label_count] + row[columns] for row in rows]
                for title, rows in table.sections.items()
                if any(cell not in ("", MISSING) for row in rows for cell in row[columns])
            },
        )


def _format_table(table: ReportTable) -> str:
    """Return a `table*`, or a `longtable` if the rows exceed one page."""
    column_count = len(table.column_titles)
    header = _format_header(table)
    body = []
    for title, rows in table.sections.items():
        body += [
            r"\midrule",
            rf"\multicolumn{{{column_count}}}{{l}}{{\emph{{{escape_latex(title)}}}}} \\",
            *(_format_row(map(escape_latex, row)) for row in rows),
        ]
    caption = rf"\caption{{{escape_latex(f'{table.caption} {table.note} {table.coverage}')}}}"
    column_spec = "l" + "r" * (column_count - 1)
    compact_style = r"\footnotesize\setlength{\tabcolsep}{3pt}"
    if len(body) > _MAX_ROWS_PER_PAGE:
        lines = [r"% Needs \usepackage{booktabs,longtable}.", f"{{{compact_style}"]
        lines += [
            rf"\begin{{longtable}}{{{column_spec}}}",
            caption + r"\\",
            *header,
            r"\endfirsthead",
        ]
        lines += [*header, r"\midrule\endhead", *body, r"\bottomrule", r"\end{longtable}}"]
    else:
        lines = [r"% Needs \usepackage{booktabs}.", r"\begin{table*}", r"\centering", caption]
        lines += [
            compact_style,
            rf"\begin{{tabular}}{{{column_spec}}}",
            *header,
            *body,
            r"\bottomrule",
        ]
        lines += [r"\end{tabular}", r"\end{table*}"]
    return "\n".join(lines) + "\n"
