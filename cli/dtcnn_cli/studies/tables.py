"""The tables of a sweep's report, as text cells."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dtcnn_cli.studies import metrics
from dtcnn_cli.studies.coverage import (
    describe_coverage,
    describe_pooling,
    describe_units,
    format_counts,
)
from dtcnn_cli.studies.groups import CONFIGURATION_DEFAULTS, SweepGroups, format_level
from dtcnn_cli.studies.metrics import Metric
from dtcnn_cli.studies.pareto import CostStudy
from dtcnn_cli.studies.point_table import PointTable

MISSING = "\u2013"
_INTERVAL_NOTE = (
    "Brackets hold the 95% confidence interval of a rate, or the quartiles of a median."
)
_POINT_NOTE = "Point is the number of its first run in results.csv."


@dataclass(frozen=True)
class ReportTable:
    name: str
    caption: str
    column_titles: list[str]
    sections: dict[str, list[list[str]]]
    """The rows, by section title."""
    note: str
    coverage: str
    """How many points the table is based on, and how many it leaves out."""
    group_titles: list[str] = field(default_factory=list)
    """Each spans two of the last columns."""


def create_tables(groups: SweepGroups, cost_study: CostStudy) -> Iterator[ReportTable]:
    """Yield the tables that apply to the sweep."""
    yield _create_pivot_table(
        groups,
        "table",
        "the percentage of runs in which the energy rose, and that ended in a limit cycle.",
        {"rose": metrics.ENERGY_ROSE, "cycle": metrics.CYCLE},
    )
    yield _create_pivot_table(
        groups,
        "table-steps",
        "the percentage of runs that stalled, and the median steps to a fixed point.",
        {"stalled": metrics.STALLED, "steps": metrics.CONVERGED_STEP},
    )
    yield _create_pivot_table(
        groups,
        "table-error",
        "the percentage of wrong pixels and the median PSNR in dB, against the float model.",
        {"wrong": metrics.WRONG_PIXELS, "PSNR": metrics.FLOAT_PSNR},
    )
    if groups.grid.targets:
        yield _create_pivot_table(
            groups,
            "table-target",
            "the percentage of wrong pixels and the median PSNR in dB, against the targets.",
            {"wrong": metrics.TARGET_WRONG_PIXELS, "PSNR": metrics.TARGET_PSNR},
        )
    if len(groups.split_arithmetics(groups.results)) > 1:
        yield _create_comparison_table(groups)
    if len(groups.results) and set(groups.numeric_axes) - {groups.word_length_axis}:
        yield _create_axis_table(groups)
    if cost_study.candidates:
        yield _create_pareto_table(groups, cost_study)


def _create_pivot_table(
    groups: SweepGroups, name: str, caption: str, columns: dict[str, Metric]
) -> ReportTable:
    """Return two rows for each word length, values then intervals, and `columns` per rounding."""
    axis = groups.word_length_axis
    roundings = groups.points.list_levels("rounding")
    samples: list[PointTable] = []
    sections: dict[str, list[list[str]]] = {}
    for title, section in groups.split_sections(
        groups.results, "configuration", "step_class"
    ).items():
        for (bits,), row_points in section.split(axis.factor).items():
            by_rounding = row_points.split("rounding")
            row_samples = list(by_rounding.values())
            samples += row_samples
            cells = [
                _format_estimate(metric, by_rounding.get((rounding,)))
                for rounding in roundings
                for metric in columns.values()
            ]
            values, intervals = zip(*cells, strict=True)
            rows = sections.setdefault(title, [])
            rows.append([format_level(bits), format_counts(map(len, row_samples)), *values])
            if any(intervals):
                rows.append(["", describe_units(row_samples), *intervals])
    return ReportTable(
        name,
        f"{groups.grid.study.name}: {caption}",
        ["Bits", "Runs", *list(columns) * len(roundings)],
        sections,
        f"Bits are {axis.title.lower()}. {_describe_samples(groups, samples)}",
        describe_coverage(groups.points, columns.values()),
        roundings,
    )


def _create_comparison_table(groups: SweepGroups) -> ReportTable:
    sections = {
        title: groups.split_arithmetics(points)
        for title, points in groups.split_panel_rows(groups.results, "step_class")
    }
    caption = "each arithmetic, with rates in percent and the median PSNR in dB."
    return _create_list_table(groups, "table-comparison", caption, "Arithmetic", sections)


def _create_axis_table(groups: SweepGroups) -> ReportTable:
    sections = {}
    for axis in groups.numeric_axes:
        if axis == groups.word_length_axis:
            continue
        for arithmetic, points in groups.split_arithmetics(groups.results).items():
            parts = points.split("is_ratio") if axis.kind == "eta" else {(False,): points}
            for (is_ratio,), part in parts.items():
                title = f"{axis.title}{' / eta_max' if is_ratio else ''}: {arithmetic}"
                sections[title] = {
                    format_level(level): sample
                    for (level,), sample in part.split(axis.factor).items()
                }
    caption = "each value of the other axes, with rates in percent and the median PSNR in dB."
    return _create_list_table(groups, "table-axes", caption, "Value", sections)


def _create_list_table(
    groups: SweepGroups,
    name: str,
    caption: str,
    label_title: str,
    sections: dict[str, dict[str, PointTable]],
) -> ReportTable:
    """Return a row for each sample of `sections`, which are by title and then by row label."""
    psnr = metrics.TARGET_PSNR if groups.grid.targets else metrics.FLOAT_PSNR
    columns = (*metrics.CONVERGENCE_RATES, psnr)

    def format_row(label: str, sample: PointTable) -> list[str]:
        cells = (" ".join(_format_estimate(metric, sample)).strip() for metric in columns)
        return [label, f"{len(sample):,}", *cells]

    samples = [sample for section in sections.values() for sample in section.values()]
    return ReportTable(
        name,
        f"{groups.grid.study.name}: {caption}",
        [label_title, "Runs", *(metric.title for metric in columns)],
        {title: [format_row(*row) for row in rows.items()] for title, rows in sections.items()},
        _describe_samples(groups, samples),
        describe_coverage(groups.points, columns),
    )


def _create_pareto_table(groups: SweepGroups, cost_study: CostStudy) -> ReportTable:
    sections: dict[str, list[list[str]]] = {}
    columns = (
        {"configuration": "Configuration"}
        if any(groups.points.list_levels("configuration"))
        else {}
    )
    columns |= {
        factor: name
        for factor, name in groups.varied_names.items()
        if factor not in CONFIGURATION_DEFAULTS
    }
    for title, candidates in cost_study.candidates.items():
        rows = sections[f"{title}, {format_counts([candidates.runs_per_setting], 'run')} each"] = []
        point_numbers = candidates.points.get_values("point")
        for rank, index in enumerate(candidates.find_front("luts"), 1):
            first_index = candidates.first_indices[index]
            levels = (
                candidates.describe_configuration(index)
                if key == "configuration"
                else candidates.points.get_level(key, first_index)
                for key in columns
            )
            rows.append(
                [
                    str(rank),
                    f"{point_numbers[first_index]:.0f}",
                    *map(format_level, levels),
                    *(f"{means[index]:,.0f}" for means in candidates.means.values()),
                    f"{candidates.errors[index]:.3g}",
                ]
            )
    return ReportTable(
        "table-pareto",
        f"{groups.grid.study.name}: the Pareto front of LUTs and {cost_study.error_title}.",
        [
            *("No.", "Point", *columns.values(), "Stages"),
            *("LUTs", "FFs", "BRAMs", "RMS error"),
        ],
        sections,
        f"{cost_study.note} {_POINT_NOTE} {groups.baseline_note}".strip(),
        cost_study.coverage,
    )


def _describe_samples(groups: SweepGroups, samples: Sequence[PointTable]) -> str:
    has_intervals = any(len(sample) > 1 for sample in samples)
    sentences = (
        has_intervals and _INTERVAL_NOTE,
        describe_pooling(samples, groups.varied_names),
        groups.baseline_note,
    )
    return " ".join(sentence for sentence in sentences if sentence)


def _format_estimate(metric: Metric, points: PointTable | None) -> tuple[str, str]:
    """Return the value of `metric` over `points`, and its interval or an empty string."""
    estimate = None if points is None else metric.estimate(points)
    if estimate is None:
        return MISSING, ""
    value, low, high = (_format_number(number, metric) for number in estimate[:3])
    return value, "" if math.isnan(estimate.low) else f"[{low}, {high}]"


def _format_number(number: float, metric: Metric) -> str:
    """Format `number` to one decimal. For a rate, "0" is reserved for exactly zero."""
    if metric.kind == "rate" and number < 0.05:
        return "<0.1" if number else "0"
    text = "\u221e" if math.isinf(number) else f"{number:.1f}"
    return text.removesuffix(".0") if metric.kind == "count" or number == 100 else text
