"""Write a sweep's tables, plots and report to its output directory."""

import io
import re
import warnings
from importlib.metadata import version
from pathlib import Path

import matplotlib.style

from dtcnn.io.atomic_output import atomic_outputs
from dtcnn.io.overwrite_policy import OverwritePolicy
from dtcnn.studies.sweep import Sweep
from dtcnn_cli.reports.html_pages import render_page, to_png_data_uri
from dtcnn_cli.studies.groups import SweepGroups
from dtcnn_cli.studies.latex import to_latex
from dtcnn_cli.studies.pareto import CostStudy
from dtcnn_cli.studies.plots.page import STYLE
from dtcnn_cli.studies.plots.selection import create_plots
from dtcnn_cli.studies.tables import create_tables

REPORT_FILE_NAME = "report.html"
_MAX_LISTED_MESSAGES = 20
_REPORT_FILE_NAME = re.compile(
    r"report\.html|table(-(steps|error|target|comparison|axes|pareto))?\.tex"
    r"|(convergence|error|error-map|target|comparison|pareto|(axis|map|steps)-\d+)"
    r"(-page\d+)?\.(png|pdf)"
)


def list_report_paths(directory: Path) -> list[Path]:
    """Return the existing entries of `directory` whose names `publish` can write."""
    return sorted(path for path in directory.glob("*") if _REPORT_FILE_NAME.fullmatch(path.name))


def publish(sweep: Sweep, *, force: bool = False) -> list[Path]:
    """Write the LaTeX tables, the plots as PNG and PDF, and the report. Return their paths.

    A file that dtcnn did not write is replaced only with `force`.
    """
    policy = OverwritePolicy(sweep.grid.input_paths, force=force)
    old_paths = list_report_paths(sweep.output_directory)
    policy.check_outputs(old_paths)
    contents = {
        sweep.output_directory / name: content for name, content in _render_files(sweep).items()
    }
    with atomic_outputs(policy) as transaction:
        for path, content in contents.items():
            transaction.write(path, content)
    policy.remove_stale_outputs(path for path in old_paths if path not in contents)
    return sorted(contents)


def _render_files(sweep: Sweep) -> dict[str, str | bytes]:
    sweep_groups = SweepGroups.from_sweep(sweep)
    study = sweep.grid.study
    cost_study = CostStudy.from_groups(sweep_groups)
    tables = list(create_tables(sweep_groups, cost_study))
    contents: dict[str, str | bytes] = {f"{table.name}.tex": to_latex(table) for table in tables}
    figures = []
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for plot in create_plots(sweep_groups, cost_study):
            png = io.BytesIO()
            plot.figure.savefig(png, format="png", dpi=300)
            # Reuse the computed layout, which takes half of the rendering time.
            plot.figure.set_layout_engine(None)
            pdf = io.BytesIO()
            plot.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            contents[f"{plot.name}.png"] = png.getvalue()
            contents[f"{plot.name}.pdf"] = pdf.getvalue()
            figures.append((plot.name, plot.caption, plot.notes, to_png_data_uri(png.getvalue())))
    contents[REPORT_FILE_NAME] = render_page(
        "study.html",
        name=study.name,
        sweep=sweep,
        settings=sweep.grid.compute_identity(),
        tables=tables,
        figures=figures,
        messages=sweep_groups.messages.most_common(_MAX_LISTED_MESSAGES),
        distinct_message_count=len(sweep_groups.messages),
        matplotlib_version=version("matplotlib"),
    )
    return contents
