"""`dtcnn sweep`."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from dtcnn_cli.console import print_result, show_progress
from dtcnn_cli.options import ForceOption, JsonOption, OutputDirectoryOption


def command(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="A study file.")],
    directory: OutputDirectoryOption,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", help="Maximum number of worker processes. Default: one per CPU."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Evaluate the failed points again.")
    ] = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a grid of formats, steps, taps, templates and images. Run it again to resume."""
    from dtcnn.io.overwrite_policy import OverwritePolicy
    from dtcnn.studies.sweep import CSV_FILE_NAME, sweep
    from dtcnn.studies.sweeps.rows import FAILED
    from dtcnn_cli.studies.coverage import count_points_not_run, format_coverage
    from dtcnn_cli.studies.report import REPORT_FILE_NAME, list_report_paths, publish

    OverwritePolicy(force=force).check_outputs(list_report_paths(directory))
    # Dask logs a traceback for each error, which the CLI already reports in one line.
    logging.getLogger("distributed.client").disabled = True
    with show_progress() as progress:
        try:
            result = sweep(
                study,
                directory,
                jobs=jobs,
                scheduler=scheduler,
                retry_failed=retry_failed,
                force=force,
                progress=progress,
            )
        except KeyboardInterrupt:
            print("dtcnn: stopped; the same command resumes the sweep", file=sys.stderr)
            raise
        progress("Drawing", 0, None)
        files = [directory / CSV_FILE_NAME, *publish(result, force=force)]
    counts = ", ".join(f"{count:,} {status}" for status, count in result.statuses.items() if count)
    lines = [f"{result.points:,} points: {counts}."]
    if resumed_count := result.points - result.computed:
        lines.append(f"{resumed_count:,} of them were already recorded.")
    if failed_count := result.statuses[FAILED]:
        first_failure = next(row for row in result.rows() if row.status == FAILED)
        lines.append(f"The first failure is point {first_failure.point}: {first_failure.message}")
    if result.grid.format == 1:
        lines.append("This sweep keeps the defaults of dtcnn 0.1.0, which started it.")
    excluded_counts = count_points_not_run(result.statuses)
    lines.append(
        f"Wrote {directory / REPORT_FILE_NAME}, {CSV_FILE_NAME}, the tables and the plots."
    )
    lines.append(format_coverage(result.points, excluded_counts))
    summary = {
        "points": result.points,
        "computed": result.computed,
        "failed": failed_count,
        "left_out": sum(excluded_counts.values()),
        "statuses": result.statuses,
        "files": files,
    }
    print_result(summary, "\n".join(lines), as_json=as_json, passed=not failed_count)
