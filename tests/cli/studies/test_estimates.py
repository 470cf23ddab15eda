import numpy as np
import pytest
from scipy.stats import binomtest

from dtcnn_cli.studies.estimates import estimate_median, estimate_rate


@pytest.mark.parametrize("positive_count", [0, 7, 200])
@pytest.mark.parametrize("runs_per_cluster", [1, 5])
def test_copies_of_a_run_do_not_narrow_the_binomial_interval(positive_count, runs_per_cluster):
    clusters = np.arange(200).repeat(runs_per_cluster)
    estimate = estimate_rate((clusters < positive_count).astype(float), clusters)
    expected = binomtest(positive_count, 200).proportion_ci()
    assert estimate[:3] == pytest.approx((positive_count / 200, *expected))


@pytest.mark.parametrize("concentration", [0.5, 1000])
def test_interval_covers_the_rate_of_clustered_runs(concentration):
    rng = np.random.default_rng(0)
    clusters = np.arange(40).repeat(10)
    estimates = []
    for _ in range(500):
        probabilities = rng.beta(0.2 * concentration, 0.8 * concentration, 40)
        estimates.append(estimate_rate(1.0 * (rng.random(400) < probabilities[clusters]), clusters))
    coverage = np.mean([estimate.low <= 0.2 <= estimate.high for estimate in estimates])
    assert 0.93 <= coverage <= 0.99


def test_one_cluster_has_no_interval():
    estimate = estimate_rate(np.array([0.0, 1.0]), np.zeros(2, int))
    assert estimate.value == 0.5 and np.isnan(estimate[1:]).all()


def test_median_has_quartiles_and_outer_percentiles():
    assert estimate_median(np.arange(101.0) ** 2) == (50**2, 25**2, 75**2, 5**2, 95**2)
