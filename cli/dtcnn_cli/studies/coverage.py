"""The sentences that state which points a table or plot is based on, and how they are pooled."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dtcnn.studies.sweeps.rows import FAILED, SKIPPED
from dtcnn_cli.studies.metrics import Metric, select_sampling_unit
from dtcnn_cli.studies.point_table import PointTable


def format_coverage(point_count: int, excluded_counts: Mapping[str, int]) -> str:
    """Return a sentence about `point_count` points, with `excluded_counts` by reason."""
    excluded_count = sum(excluded_counts.values())
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in excluded_counts.items() if count)
    points = "point" if point_count == 1 else "points"
    return (
        f"Based on {point_count - excluded_count:,} of {point_count:,} {points};"
        f" {excluded_count:,} left out{reasons and f' ({reasons})'}."
    )


def count_points_not_run(statuses: Mapping[str, int]) -> dict[str, int]:
    """Return the entries of the counts `statuses` for the points that have no result."""
    return {status: statuses.get(status, 0) for status in (FAILED, SKIPPED)}


def describe_coverage(points: PointTable, metrics: Iterable[Metric]) -> str:
    """Describe which of `points` have each of `metrics`.

    Metrics that are based on different points get a sentence each, after their titles.
    """
    titles: defaultdict[str, list[str]] = defaultdict(list)
    for metric in metrics:
        excluded_counts = Counter(count_points_not_run(points.count_levels("status")))
        measured_count = len(points.select_measured(metric.measurement))
        if missing_count := len(points) - excluded_counts.total() - measured_count:
            excluded_counts[metric.exclusion_reason] = missing_count
        titles[format_coverage(len(points), excluded_counts)].append(metric.title)
    if len(titles) == 1:
        return next(iter(titles))
    return "\n".join(f"{', '.join(names)}: {sentence}" for sentence, names in titles.items())


def format_counts(counts: Iterable[int], noun: str = "") -> str:
    """Return the count, or the range of `counts`, followed by the singular or plural of `noun`."""
    values = sorted(set(counts)) or [0]
    text = "\u2013".join(f"{count:,}" for count in dict.fromkeys((values[0], values[-1])))
    return f"{text} {noun}{'' if values == [1] else 's'}" if noun else text


def describe_units(samples: Sequence[PointTable]) -> str:
    """Return the independent units in each of the non-empty `samples`, as in "3 images"."""
    units = {select_sampling_unit(sample) for sample in samples}
    unit = "template" if "template" in units else "image"
    return format_counts((len(np.unique(sample.get_codes(unit))) for sample in samples), unit)


def describe_sample_sizes(samples: Sequence[PointTable]) -> str:
    """Return the number of runs in each of the non-empty `samples`, and of their units."""
    runs = format_counts(map(len, samples), "run")
    return runs if runs == "1 run" else f"{runs} on {describe_units(samples)}"


def describe_pooling(samples: Iterable[PointTable], axis_names: Mapping[str, str]) -> str:
    """Return a sentence with the `axis_names`, by factor, that vary within any of `samples`."""
    names_by_factor = {"template": "templates", "image": "images", **axis_names}
    pooled_factors: set[str] = set()
    for sample in samples:
        pooled_factors |= {
            factor
            for factor in names_by_factor.keys() - pooled_factors
            if len(sample) > 1 and np.ptp(sample.get_codes(factor))
        }
    names = [name for factor, name in names_by_factor.items() if factor in pooled_factors]
    return f"Pooled over {', '.join(names)}." if names else ""
