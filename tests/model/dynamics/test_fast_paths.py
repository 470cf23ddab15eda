"""The paths that only large arrays or particular formats take, against the reference model."""

import numpy as np
import pytest

from dtcnn import Design, simulate
from dtcnn.dynamics import simulator
from dtcnn.dynamics.codegen.abi import Feature, detect_cpu_features
from dtcnn.dynamics.lowering.integer import lower_integer_network
from dtcnn.limits import MAX_SIDE
from dtcnn.theory.quantised_design import quantise
from support import reference
from support.model_checks import (
    assert_states_match,
    compute_history,
    flatten,
    get_states,
    to_frame_inputs,
)


@pytest.fixture
def interleaved(monkeypatch):
    """Interleave five steps in a pass, on arrays of any size."""
    monkeypatch.setattr(simulator, "_MIN_INTERLEAVED_BYTES", 0)
    monkeypatch.setattr(simulator, "_MAX_PASS_STEPS", 5)


@pytest.mark.skipif(not detect_cpu_features().has_sign_transfer, reason="needs 256-bit vectors")
@pytest.mark.parametrize(
    ("eta", "coef_frac_bits", "multiplies_high"),
    [
        pytest.param("153/256", 8, True, id="shift 16"),
        pytest.param("3/4", 7, True, id="shift 9"),
        pytest.param("77/256", 9, False, id="shift 17"),
        pytest.param("1/4", 14, False, id="28-bit residual"),
    ],
)
def test_paired_lanes_round_toward_zero(eta, coef_frac_bits, multiplies_high, monkeypatch):
    monkeypatch.setattr(simulator, "_MIN_SPECIALISED_CELLS", 0)
    layer = {"a": "[.31 .83 -.22; -.91 1.07 .77; .18 -.69 -.43]", "b": 0.25, "initial": "input"}
    fixed = {"frac_bits": 10, "coef_frac_bits": coef_frac_bits}
    design = Design(positive="white", eta=eta, layer=[layer], fixed=fixed)
    config = lower_integer_network(quantise(design))
    features = config.calls[config.layers[0].step_call].specialised.features
    assert config.vector_format.paired
    assert Feature.TRUNCATES in features
    assert (Feature.MULTIPLIES_HIGH in features) == multiplies_high
    assert_states_match(design, np.random.default_rng(0).integers(0, 256, (13, 70), np.uint8))


@pytest.mark.usefixtures("interleaved")
def test_interleaved_wave_crosses_segments_and_groups_of_bands():
    layer = {"a": "[0 1 0; 1 3 1; 0 1 0]", "z": 6, "initial": "input", "boundary": -1}
    design = Design(positive="white", eta=1, layer=[layer], fixed={"frac_bits": 4})
    image = np.zeros((22, 521), np.uint8)
    image[[1, 20], [507, 517]] = 255
    history = compute_history(design, to_frame_inputs(image), 11)
    result = simulate(design, image, 11, threads=1)
    assert result.status == "step-limit"
    assert result.state[1, 516] > 0 < result.state[20, 508]
    assert [result.state.tolist()] == get_states(design, history[-1])


@pytest.mark.parametrize("threads", [1, 2])
def test_pixels_move_through_a_band_of_more_segments_than_one_scan(threads):
    layer = {"a": "[1 0 0; 0 0 0; 0 0 0]", "initial": "input", "boundary": -1}
    design = Design(positive="white", eta=1, layer=[layer], fixed={"frac_bits": 20})
    image = np.zeros((7, MAX_SIDE), np.uint8)
    image[0, 509::512] = 255
    image[0, -3] = 0
    pixels = simulate(design, image, 6, threads=threads).pixels
    assert np.array_equal(pixels, np.roll(image, (6, 6), axis=(0, 1)))


@pytest.mark.usefixtures("interleaved")
def test_cycle_that_outlasts_the_first_checkpoints_is_found():
    layer = {"a": "[2 1.5 -2]", "initial": "input"}
    design = Design(positive="white", eta="1/8", layer=[layer], fixed={"frac_bits": 4})
    image = np.array([[200, 90]], np.uint8)
    result = simulate(design, image)
    assert result.status == "cycle"
    assert result.period > 16
    history = compute_history(design, to_frame_inputs(image), result.steps + result.period)
    *states, repeated = (tuple(flatten(planes["x1"])) for planes in history)
    assert len(set(states)) == len(states)
    assert states[result.steps] == repeated


@pytest.mark.parametrize(
    ("keys", "can_absorb"),
    [
        ({}, False),
        ({"eta": "1/2"}, True),
        ({"fixed": {"frac_bits": 4, "state_bits": 6, "overflow": "saturate"}}, True),
        ({"cell_model": "full-signal-range"}, True),
    ],
    ids=str,
)
def test_equilibrium_test_is_skipped_only_if_every_residual_is_zero(keys, can_absorb):
    layer = {"a": "[1 3 1]", "b": 1, "initial": "input"}
    defaults = {"positive": "white", "eta": 1, "layer": [layer], "fixed": {"frac_bits": 4}}
    design = Design(**defaults | keys)
    image = np.random.default_rng(0).integers(0, 256, (3, 20), np.uint8)
    *_, planes = compute_history(design, to_frame_inputs(image), simulate(design, image).steps)
    scaled_states = [x << design.fixed.coef_frac_bits for x in flatten(planes["x1"])]
    assert (flatten(reference.compute_targets(design, 0, planes)) != scaled_states) == can_absorb
    assert lower_integer_network(quantise(design)).can_absorb_residuals == can_absorb
