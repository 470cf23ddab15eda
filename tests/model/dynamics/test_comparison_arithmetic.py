"""`coef_digits`, per-product rounding and stochastic rounding in the model."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtcnn
from dtcnn import Design, MatrixNetwork, simulate, simulate_matrix
from dtcnn.dynamics import simulator
from support import reference
from support.dense_matrix import build_dense_matrix
from support.model_checks import (
    assert_observations_match,
    assert_results_equal,
    assert_states_match,
)
from support.strategies import ROUNDINGS, comparison_designs, frames

DATAPATHS = ("exact", "per-product")
SMOOTHING = {"a": "[0 .15 0; .15 .3 .15; 0 .15 0]", "b": "0.1", "initial": "input"}
NOISE = np.random.default_rng(0).integers(0, 256, (5, 19), np.uint8)


def create_design(layer=SMOOTHING, eta="3/8", max_steps=None, **fixed):
    formats = {"frac_bits": 6, "coef_frac_bits": 8} | fixed
    return Design(positive="white", eta=eta, max_steps=max_steps, layer=[layer], fixed=formats)


@pytest.mark.parametrize("rounding", [*ROUNDINGS, "stochastic"])
def test_rounded_products_match_the_reference_and_differ_from_exact_sums(rounding):
    design = create_design(rounding=rounding, datapath="per-product", seed=7)
    assert_states_match(design, NOISE)
    exact = simulate(design.replace(fixed={"datapath": "exact"}), NOISE, 4)
    assert not np.array_equal(simulate(design, NOISE, 4).state, exact.state)


def test_stochastic_rounding_matches_the_reference_in_each_layer():
    design = create_design(rounding="stochastic", seed=2**32 - 1, coef_digits=2)
    assert_states_match(design.replace(layers=[SMOOTHING, SMOOTHING]), NOISE)


@pytest.mark.slow
@pytest.mark.parametrize("bits", [(1, 5), (2, 12), (20, 40)])
@pytest.mark.parametrize(
    ("datapath", "roundings"),
    [("per-product", ROUNDINGS), ("per-product", ["stochastic"]), ("exact", ["stochastic"])],
)
@settings(max_examples=40)
@given(data=st.data())
def test_random_designs_match_the_reference(datapath, roundings, bits, data):
    options = {"max_layers": 2, "max_radius": 2, "bits": bits}
    design = data.draw(comparison_designs(datapath=datapath, roundings=roundings, **options))
    assert_states_match(design, data.draw(frames(design, 20, 6)))


@pytest.mark.slow
@pytest.mark.parametrize("datapath", DATAPATHS)
def test_energy_and_statistics_match_the_reference(datapath):
    layer = SMOOTHING | {"z": "1.7"}
    design = create_design(layer, rounding="stochastic", datapath=datapath, state_bits=8)
    assert_observations_match(design, NOISE, steps=6)


def test_stochastic_rounding_is_unbiased_and_depends_on_the_seed():
    # Each cell's exact increment is 3/8 of a unit.
    design = create_design({"z": "1/64", "initial": 0}, rounding="stochastic")
    image = np.zeros((200, 200))
    first, second = (
        simulate(design.replace(fixed={"seed": seed}), image, 1).state for seed in (0, 1)
    )
    assert set(np.unique(first)) == {0, 1}
    assert first.mean() == pytest.approx(3 / 8, abs=0.01)
    for a, b in (first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1]):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("datapath", DATAPATHS)
def test_cell_that_happens_to_keep_its_state_has_not_converged(datapath):
    layer = {"z": 1, "initial": "63/64"}
    design = create_design(layer, "1/256", rounding="stochastic", datapath=datapath)
    result = simulate(design, np.zeros((1, 1)))
    history = reference.compute_trajectory(design, [[0]], result.steps)
    assert result.steps > 2
    assert [states[0][0][0] for states in history] == [63] * result.steps + [64]
    assert (result.status, result.settled_step) == ("converged", result.steps)


def test_repeated_state_is_not_a_cycle():
    # The equilibrium lies between two values of x, which therefore alternate at random.
    layer = {"a": "0.3", "z": "0.25", "initial": 0}
    design = create_design(layer, max_steps=500, rounding="stochastic")
    image = np.zeros((1, 2))
    result = simulate(design, image)
    assert (result.status, result.steps, result.period) == ("step-limit", 500, None)
    history = reference.compute_trajectory(design, [[0, 0]], 2100)
    assert len({str(states) for states in history[100:]}) <= 4
    for steps in range(2095, 2101):
        assert simulate(design, image, steps).state.tolist() == history[steps][0]


@pytest.mark.parametrize(
    "is_specialised", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["small", "large"]
)
@pytest.mark.parametrize("datapath", DATAPATHS)
def test_stochastic_run_is_independent_of_threads_tiles_and_kernels(
    datapath, is_specialised, monkeypatch
):
    layer = {"a": "[0 .25 0; .25 1.25 .25; 0 .25 0]", "initial": "input"}
    design = create_design(layer, "1/16", rounding="stochastic", datapath=datapath)
    image = np.ones((40, 1100))
    image[::13, ::190] = 0.1
    image[20:, 300:340] = -0.2
    expected = simulate(design, image, 150, threads=1, skip_quiet=False)
    monkeypatch.setattr(simulator, "_MIN_INTERLEAVED_BYTES", 0)
    if is_specialised:
        monkeypatch.setattr(simulator, "_MIN_SPECIALISED_CELLS", 0)
    for threads in (1, 3):
        assert_results_equal(simulate(design, image, 150, threads=threads), expected)


def test_equilibrium_of_rounded_products_is_stalled():
    # Every product rounds to 0, so r = 0 at x = 2/64, far from the equilibrium at 20/64.
    layer = {"a": "0.1 * ones(3)", "z": "1/32", "initial": 0, "boundary": "periodic"}
    result = simulate(create_design(layer, 1, datapath="per-product"), np.zeros((3, 3)))
    assert (result.status, result.state[1, 1]) == ("stalled", 2)


def test_float_model_ignores_the_keys_unless_it_is_quantised():
    design = create_design(coef_digits=1, datapath="per-product", rounding="stochastic")
    expected = dtcnn.simulate_float(create_design(), NOISE, 3)
    assert np.array_equal(dtcnn.simulate_float(design, NOISE, 3).state, expected.state)
    powers = {"a": "[0 1 0; 1 2 1; 0 1 0] / 8", "b": "1/8", "initial": "input"}
    assert dtcnn.simulate_float(design, NOISE, 3, quantised=True).state == pytest.approx(
        dtcnn.simulate_float(create_design(powers), NOISE, 3).state
    )


@pytest.mark.parametrize("rounding", ["half-even", "stochastic"])
@pytest.mark.parametrize("datapath", DATAPATHS)
def test_matrix_network_matches_the_reference(datapath, rounding):
    # No tap on the left, so the taps have the same numbers as the entries of a row of T.
    a = [0, 0.3, -0.45]
    u = [Fraction(7, 8), Fraction(-1, 2), Fraction(-1, 8), -1]
    layer = {"a": a, "b": 1, "initial": "input"}
    design = create_design(layer, rounding=rounding, datapath=datapath, coef_digits=2, seed=5)
    expected = reference.compute_trajectory(design, [[int(value * 64) for value in u]], 60)
    network = MatrixNetwork(build_dense_matrix(a, 0, (4, 1)), u, design.fixed)
    run = simulate_matrix(network, u, design.eta, steps=60)
    assert run.states.tolist() == [states[0][0] for states in expected]
    assert network.guarantee(design.eta) is None
    if rounding == "stochastic":
        assert run.status == "step-limit"
