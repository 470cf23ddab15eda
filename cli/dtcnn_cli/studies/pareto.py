"""The Pareto front of estimated hardware cost against error."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dtcnn_cli.studies.coverage import count_points_not_run, format_coverage
from dtcnn_cli.studies.groups import SweepGroups
from dtcnn_cli.studies.metrics import RESOURCE_TITLES
from dtcnn_cli.studies.point_table import PointTable


@dataclass(frozen=True)
class Candidates:
    """The settings of one template, or of a pool, whose every run has a cost and an error.

    A setting with a missing run is left out, since its other runs are not a comparable sample.
    """

    points: PointTable
    first_indices: NDArray[np.intp]
    """The index in `points` of each setting's first run."""
    errors: NDArray[np.float64]
    """The RMS error of each setting, over its runs."""
    means: dict[str, NDArray[np.float64]]
    """The mean stage count and resources of each setting, by measurement."""

    @staticmethod
    def from_points(points: PointTable, error_measurement: str) -> Candidates:
        settings = points.get_codes("setting")
        is_incomplete = np.isnan(points.get_values("luts") + points.get_values(error_measurement))
        points = points.select(~np.isin(settings, settings[is_incomplete]))
        _, first_indices, setting_indices, run_counts = np.unique_all(points.get_codes("setting"))

        def compute_means(values: NDArray[np.float64]) -> NDArray[np.float64]:
            return np.divide(np.bincount(setting_indices, values), run_counts, dtype=np.float64)

        return Candidates(
            points,
            first_indices,
            np.sqrt(compute_means(np.square(points.get_values(error_measurement)))),
            {key: compute_means(points.get_values(key)) for key in ("stages", *RESOURCE_TITLES)},
        )

    @property
    def runs_per_setting(self) -> int:
        return len(self.points) // len(self.errors)

    def describe_configuration(self, index: int) -> str:
        """Return the configurations of the setting at `index`. A pool's templates can differ."""
        settings = self.points.get_codes("setting")
        runs = self.points.select(settings == settings[self.first_indices[index]])
        return "; ".join(runs.list_levels("configuration"))

    def find_front(self, resource: str) -> NDArray[np.intp]:
        """Return the indices of the settings on the front for `resource`, by ascending cost.

        Of settings with equal cost and error, only the first is returned.
        """
        order = np.lexsort((self.errors, self.means[resource]))
        errors = self.errors[order]
        least_previous_errors = np.minimum.accumulate(np.append(np.inf, errors[:-1]))
        return order[errors < least_previous_errors]


@dataclass(frozen=True)
class CostStudy:
    """The candidates of a sweep, with the text that its Pareto table and plot share."""

    candidates: dict[str, Candidates]
    """By template title, without templates that have none."""
    error_title: str
    note: str
    coverage: str

    @staticmethod
    def from_groups(groups: SweepGroups) -> CostStudy:
        has_targets = bool(groups.grid.targets)
        measurement = "target_rms_error" if has_targets else "acyclic_rms_error"
        candidates = {
            title: Candidates.from_points(points, measurement)
            for title, points in groups.split_templates(groups.points).items()
        }
        used_count = sum(
            len(candidates[title].points) for title in groups.points.list_levels("title")
        )
        costed = groups.results.select_measured("luts")
        scored_count = len(costed.select_measured(measurement))
        excluded_counts = Counter(count_points_not_run(groups.points.count_levels("status")))
        excluded_counts.update(
            {
                "without a cost": len(groups.results) - len(costed),
                "whose float run cycles": len(costed) - scored_count,
                "at a setting that lacks another run": scored_count - used_count,
            }
        )
        cores = " and ".join(dict.fromkeys(", ".join(costed.list_levels("core")).split(", ")))
        return CostStudy(
            {title: entry for title, entry in candidates.items() if len(entry.points)},
            f"RMS error vs. {'target' if has_targets else 'float'}",
            f"Costs are estimates for {cores} cores on the {groups.grid.study.device}."
            " A setting has the mean cost and the RMS error of its runs.",
            format_coverage(len(groups.points), excluded_counts),
        )
