"""Tile skipping, threads and specialised kernels do not change any result."""

from collections import Counter
from dataclasses import replace
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from dtcnn import Design, simulate, simulate_float
from dtcnn.dynamics import simulator
from support.model_checks import assert_results_equal
from support.strategies import designs

TAP_PATTERNS = {
    "even cross": [[0, 1, 0], [1, -2, 1], [0, 1, 0]],
    "signed groups": [[-1, -2, -3], [-1, 1, 3], [2, -2, 0]],
    "some pairs": [[2, -3, 6], [4, 5, -6], [0, 7, 8]],
    "all different": [[1, 2, -3], [-4, 5, 6], [7, -8, -9]],
}


@pytest.mark.parametrize("boundary", [-1, "zero-flux", "periodic"])
@pytest.mark.parametrize("fixed", [{}, {"frac_bits": 20}])
@pytest.mark.parametrize("offset", [(0, 1), (0, -1), (1, 1), (-1, -1), (-5, 2), (2, -9)], ids=str)
def test_moving_pixel_marks_every_tile_that_it_enters_dirty(boundary, fixed, offset):
    a = np.zeros((11, 19), int)
    a[5 - offset[0], 9 - offset[1]] = 1
    layer = {"a": a.tolist(), "initial": "input", "boundary": boundary}
    upper_layer = {"a": [[0]], "b": [[0, 0, 0], [0, 0, 0], [0, 0, 1]], "boundary": "periodic"}
    image = np.zeros((61, 1091), np.uint8)
    image[[3, 30, 57, 20, 40], [5, 1010, 1085, 1040, 500]] = 255
    for layers in ([layer], [layer, upper_layer]):
        design = Design(positive="white", eta=1, layer=layers, fixed=fixed)
        assert_results_equal(
            simulate(design, image, 40), simulate(design, image, 40, skip_quiet=False)
        )


@settings(max_examples=60)
@given(designs(max_layers=2, max_radius=2, bits=(2, 8)), st.integers(0, 2**32), st.booleans())
def test_tile_skipping_and_threads_do_not_change_results(design, seed, record):
    image = np.where(np.random.default_rng(seed).random((37, 150)) < 0.003, 1.0, -1.0)
    options = {"energy": record, "tally": record}
    full = simulate(design, image, 60, skip_quiet=False, threads=1, **options)
    assert_results_equal(simulate(design, image, 60, threads=1, **options), full)
    assert_results_equal(simulate(design, image, 60, threads=3, **options), full)
    assert_results_equal(
        *(simulate_float(design, image, 20, threads=threads) for threads in (1, 2))
    )


@settings(max_examples=60)
@given(
    designs(max_layers=2, max_radius=5, bits=(2, 8)),
    st.integers(0, 2**32),
    st.sampled_from([None, 7, 45]),
)
def test_interleaved_steps_do_not_change_results(design, seed, steps):
    rng = np.random.default_rng(seed)
    image = np.where(rng.random((rng.integers(1, 40), 40)) < 0.05, 1.0, -1.0)
    design = design.replace(max_steps=70)
    expected = simulate(design, image, steps)
    with patch.multiple(simulator, _MIN_INTERLEAVED_BYTES=0, _MAX_PASS_STEPS=2 + seed % 9):
        assert_results_equal(simulate(design, image, steps), expected)


@pytest.mark.parametrize("row", [0, 21, 39])
def test_early_exit_convergence_check_matches_full_step(row):
    # Saturated cells keep changing everywhere, and one grey cell settles last.
    image = np.ones((40, 8))
    image[row, 3] = 0.05
    design = Design(eta="1/4", layer=[{"a": [[2]], "initial": "input"}])
    for steps in range(45):
        early_exit, full_step = (
            simulate(design, image, steps, energy=energy) for energy in (False, True)
        )
        assert_results_equal(early_exit, replace(full_step, energy=None))
    assert full_step.settled_step < full_step.steps < steps


@pytest.mark.parametrize("threads", [1, 2])
def test_hole_filling_equals_scipy(threads):
    shapes = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(150, 1100)), 3) > 0.02
    a = [[0, 1, 0], [1, 3, 1], [0, 1, 0]]
    layer = {"a": a, "b": [[4]], "z": -1, "initial": 1, "boundary": -1}
    design = Design(positive="white", eta="1/2", layer=[layer])
    result = simulate(design, shapes * np.uint8(255), threads=threads)
    assert result.status == "converged"
    assert np.array_equal(result.pixels == 255, ndimage.binary_fill_holes(shapes))


@pytest.mark.parametrize("tally", [False, True])
def test_switch_to_specialised_kernels_during_a_run_does_not_change_it(tally, monkeypatch):
    layer = {"a": TAP_PATTERNS["even cross"], "initial": "input", "boundary": -1}
    design = Design(positive="white", eta="5/8", layer=[layer], fixed={"frac_bits": 6})
    image = np.random.default_rng(0).integers(0, 256, (14, 70), np.uint8)
    expected = simulate(design, image, 9, tally=tally)
    monkeypatch.setattr(simulator, "_generic_work", Counter())
    monkeypatch.setattr(simulator, "_MAX_GENERIC_WORK", 1)
    monkeypatch.setattr(simulator, "_WORK_BETWEEN_SIGNALS", 1)
    assert_results_equal(simulate(design, image, 9, tally=tally), expected)
    assert simulator._generic_work.total()


@pytest.mark.parametrize("pattern_name", TAP_PATTERNS)
@pytest.mark.parametrize(
    ("frac_bits", "scale", "record"),
    [
        pytest.param(6, 1, False, id="16 bits"),
        pytest.param(10, Fraction(3, 20), False, id="pairs"),
        pytest.param(None, Fraction(3, 20), False, id="floats"),
        *(
            pytest.param(bits, Fraction(3, 20), True, marks=pytest.mark.slow)
            for bits in (0, 10, 12, 14, 20, 40, None)
        ),
    ],
)
def test_specialised_kernels_match_the_generic_kernel(
    pattern_name, frac_bits, scale, record, monkeypatch
):
    a = [[tap * scale for tap in row] for row in TAP_PATTERNS[pattern_name]]
    rng = np.random.default_rng(0)
    for boundary in (-1, "zero-flux", "periodic"):
        layer = {"a": a, "b": a, "initial": "input", "boundary": boundary}
        fixed = {"frac_bits": frac_bits or 0}
        design = Design(positive="white", eta="5/8", layer=[layer, layer], fixed=fixed)
        for size in ((1, 1), (4, 64), (9, 33), (14, 1030)):
            image = rng.integers(0, 256, size, np.uint8)
            results = []
            for min_cell_count in (0, 2**30):
                monkeypatch.setattr(simulator, "_MIN_SPECIALISED_CELLS", min_cell_count)
                if frac_bits is None:
                    results.append(simulate_float(design, image, 5, energy=record))
                else:
                    results.append(simulate(design, image, 5, energy=record))
            assert_results_equal(*results)
