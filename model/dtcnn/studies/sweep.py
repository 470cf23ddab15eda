"""`sweep`: evaluate the points of a study and record them in an output directory."""

import platform
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from statistics import median

from markupsafe import Markup

from dtcnn.display import Curve, render_plot, render_section, render_table
from dtcnn.errors import OverwriteError
from dtcnn.io.atomic_output import atomic_outputs
from dtcnn.io.overwrite_policy import OverwritePolicy
from dtcnn.progress import Progress, ignore_progress
from dtcnn.studies.executors.dispatch import ExecutorOptions, evaluate_points
from dtcnn.studies.sweeps.axes import AXIS_KEYS, UNLIMITED_DIGITS
from dtcnn.studies.sweeps.grid import SweepGrid
from dtcnn.studies.sweeps.journal import JOURNAL_FILE_NAME, Journal, open_journal
from dtcnn.studies.sweeps.manifest import MANIFEST_FILE_NAME, read_manifest
from dtcnn.studies.sweeps.rows import STATUSES, ResultRow, write_csv
from dtcnn.studies.sweeps.study import Study
from dtcnn.text_files import AnyPath

CSV_FILE_NAME = "results.csv"
_DISPLAYED_ROW_COUNT = 10
_ARITHMETIC_KEYS = ("cell_model", "datapath", "coef_digits", "overflow")


@dataclass(frozen=True)
class Sweep:
    """The result of `sweep`. The rows stay on disk."""

    grid: SweepGrid
    output_directory: Path
    computed: int
    """The number of points that this call evaluated. The others were already recorded."""
    statuses: dict[str, int]
    """The number of points with each status."""
    journal: Journal

    @property
    def points(self) -> int:
        """The number of points in the study."""
        return self.grid.point_count

    def rows(self) -> Iterator[ResultRow]:
        """Read the rows in point order. `pandas.DataFrame` accepts the result."""
        return _read_rows(self.journal, self.grid)

    def __repr__(self) -> str:
        return f"Sweep(output_directory={str(self.output_directory)!r}, statuses={self.statuses})"

    def _repr_html_(self) -> Markup:
        records = [
            row._asdict() | (row.coefficients or {})
            for row in islice(self.rows(), _DISPLAYED_ROW_COUNT)
        ]
        columns = self._list_displayed_columns()
        rows = ([record[column] for column in columns] for record in records)
        parts = [
            render_table([self.statuses.values()], self.statuses),
            render_section("First points", render_table(rows, columns)),
        ]
        if curves := self._compute_error_curves():
            parts.append(render_plot(curves, "frac_bits", "median RMS error"))
        return render_section(f"Sweep of {self.points:,} points in {self.output_directory}", *parts)

    def _list_displayed_columns(self) -> list[str]:
        study = self.grid.study
        swept_keys = [key for key in AXIS_KEYS if study.list_values(key)]
        columns = [
            *("template", "image", "rounding", "frac_bits", "eta"),
            *("requested_steps" if key == "steps" else key for key in swept_keys),
            *(axis.label for axis in self.grid.coefficient_axes),
            *("status", "rms_error"),
            *(["target_psnr_db"] if study.targets else []),
        ]
        return list(dict.fromkeys(columns))

    def _compute_error_curves(self) -> dict[str, Curve]:
        """Return the median RMS error against `frac_bits`, for each arithmetic."""
        errors: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        keys = [key for key in _ARITHMETIC_KEYS if self.grid.study.list_values(key)]
        for row in self.rows():
            if row.rms_error is not None:
                settings = (f"{key} {getattr(row, key) or UNLIMITED_DIGITS}" for key in keys)
                errors[", ".join([row.rounding, *settings])][row.frac_bits].append(row.rms_error)
        return {
            label: (sorted(by_bits), [median(by_bits[bits]) for bits in sorted(by_bits)])
            for label, by_bits in errors.items()
        }


def sweep(
    study: Study | AnyPath,
    output_directory: AnyPath,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    retry_failed: bool = False,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> Sweep:
    """Evaluate the points of a study that are not yet recorded, and write `results.csv`.

    Args:
        study: A `Study`, or the path of a study file.
        output_directory: The directory for the manifest, the journal and `results.csv`.
        jobs: The maximum number of local worker processes. The default is one per CPU.
        scheduler: The address of a Dask scheduler to use instead of local processes.
        retry_failed: Also evaluate the points that are recorded as failed.
        force: Accept a directory that contains other files, replace an edited `results.csv`,
            and discard the points of a different study.
        progress: Called with the task name, the recorded point count and the total point count.
    """
    options = ExecutorOptions(jobs=jobs, scheduler=scheduler)
    directory = Path(output_directory)
    grid = _load_grid(study, directory, force=force)
    csv_path = directory / CSV_FILE_NAME
    policy = OverwritePolicy(grid.input_paths, force=force)
    policy.check_outputs(
        [directory / MANIFEST_FILE_NAME, directory / JOURNAL_FILE_NAME], explicit=True
    )
    policy.check_outputs([csv_path])
    with open_journal(directory, grid.create_manifest(), grid.point_count, force=force) as writer:
        journal = writer.journal
        pending_indices = journal.list_pending_indices(retry_failed=retry_failed)
        if pending_indices:
            recorded_count = grid.point_count - len(pending_indices)
            progress("Sweeping", recorded_count, grid.point_count)
            writer.append_versions(_get_versions())
            with closing(evaluate_points(grid, pending_indices, options)) as rows:
                for count, row in enumerate(rows, recorded_count + 1):
                    writer.append_row(row)
                    progress("Sweeping", count, grid.point_count)
        with atomic_outputs(policy) as transaction, transaction.open(csv_path) as file:
            names = [axis.label for axis in grid.coefficient_axes]
            write_csv(_read_rows(journal, grid), names, file)
    counts = Counter(row.status for row in journal.read_rows())
    statuses = {status: counts[status] for status in STATUSES}
    return Sweep(grid, directory, len(pending_indices), statuses, journal)


def _read_rows(journal: Journal, grid: SweepGrid) -> Iterator[ResultRow]:
    """Yield the rows of `journal`, with the settings that records of formats 1 and 2 lack."""
    for row in journal.read_rows():
        if row.cell_model is None:
            settings = grid.get_point(row.point - 1).row
            row = row._replace(
                cell_model=settings.cell_model,
                datapath=settings.datapath,
                requested_steps=settings.requested_steps,
            )
        yield row


def _load_grid(study: Study | AnyPath, directory: Path, *, force: bool) -> SweepGrid:
    """Return the grid of `study`, with the defaults that `directory` stores for it, if any."""
    manifest = None
    # `open_journal` reports a manifest that cannot be read.
    with suppress(OSError, OverwriteError):
        manifest = read_manifest(directory)
    grid = SweepGrid.from_study(study, manifest)
    if force and manifest and grid.compute_identity() != manifest.identity:
        return SweepGrid.from_study(study)
    return grid


def _get_versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("dtcnn", "numpy", "numba", "scipy")}
    system = f"{platform.system()} {platform.machine()}"
    return packages | {"python": platform.python_version(), "system": system}
