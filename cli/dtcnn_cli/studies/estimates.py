"""Rates with confidence intervals, and medians with their spread."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

_TAIL_PROBABILITY = 0.025


class Estimate(NamedTuple):
    """A value and its interval. NaN bounds mean that the sample gives no interval."""

    value: float
    low: float
    high: float
    outer_low: float
    outer_high: float
    """For a median, the outer interval is the 5th to the 95th percentile."""


def estimate_rate(fractions: NDArray[np.float64], clusters: NDArray[np.intc]) -> Estimate:
    """Return the mean of `fractions`, each in [0, 1], with its 95% Korn-Graubard interval.

    Runs with equal `clusters` may be correlated. The interval is Clopper-Pearson's for the number
    of independent runs that would give the observed variance between the clusters.
    """
    rate = float(fractions.mean())
    cluster_indices = np.unique_inverse(clusters).inverse_indices
    cluster_sizes = np.bincount(cluster_indices)
    cluster_count = len(cluster_sizes)
    run_count = len(fractions)
    if cluster_count < 2:
        return Estimate(rate, *[np.nan] * 4)
    # This size holds if the runs of a cluster always agree, which a rate of 0 or 1 cannot exclude.
    sample_size = run_count**2 / np.square(cluster_sizes).sum()
    if 0 < rate < 1:
        residuals = np.bincount(cluster_indices, fractions - rate)
        variance = cluster_count / (cluster_count - 1) * np.square(residuals).sum() / run_count**2
        run_t, cluster_t = stdtrit([run_count - 1, cluster_count - 1], _TAIL_PROBABILITY)
        effective_size = rate * (1 - rate) / variance if variance else run_count
        adjusted_size = min(effective_size, run_count) * (run_t / cluster_t) ** 2
        sample_size = max(sample_size, adjusted_size)
    positives = rate * sample_size
    negatives = sample_size - positives
    low = float(betaincinv(positives, negatives + 1, _TAIL_PROBABILITY)) if rate > 0 else 0.0
    high = float(betaincinv(positives + 1, negatives, 1 - _TAIL_PROBABILITY)) if rate < 1 else 1.0
    return Estimate(rate, low, high, np.nan, np.nan)


def estimate_median(values: NDArray[np.float64]) -> Estimate:
    """Return the median of `values`, with its quartiles and its 5th and 95th percentiles."""
    if len(values) == 1:
        return Estimate(float(values[0]), *[np.nan] * 4)
    return Estimate(*np.percentile(values, [50, 25, 75, 5, 95]).tolist())
