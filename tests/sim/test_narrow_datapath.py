"""Co-simulation and proofs of cores whose planes carry codes, each with an injected fault."""

from dataclasses import replace

import numpy as np
import pytest

import dtcnn
from dtcnn.ir.value_sets import derive_value_sets
from dtcnn.planning import narrow_plan
from dtcnn_rtl import generate
from dtcnn_rtl.datapath import narrow_cell
from dtcnn_sim import run_campaign, verify
from dtcnn_sim.campaign.designs import create_random_design
from dtcnn_sim.proofs.narrow_cells import CLOSED_SETS, NARROW_CELLS, prove_narrow_layer
from dtcnn_sim.proofs.prove import prove_cells
from dtcnn_sim.scoreboard import checks
from support.faults import inject_fault

RING = np.full((5, 8), 255, np.uint8)
RING[1:4, 1:4] = 0
RING[2, 2] = 255
HOLE_FILLER = dtcnn.load("hole-filler").replace(steps=3, hardware={"lanes": 2})


@pytest.fixture(scope="module")
def narrow_core():
    return generate(HOLE_FILLER, image=RING)


def is_narrow(design):
    network = dtcnn.approve(design).network
    layers = narrow_cell.create_narrow_coefficients(
        network, outputs_state=design.hardware.ports == "raw"
    )
    return bool(layers) and not design.hardware.programmable


def list_proof_failures(core, directory):
    (directory / "core.v").write_text(core.verilog)
    layer_checks = prove_narrow_layer(*core.arithmetic[0], "core.v", directory)
    return {check.name: check.detail for check in layer_checks if check.verdict != "passed"}


def test_states_and_energy_equal_the_model(narrow_core, fastest_simulator):
    result = verify(narrow_core, RING, simulator=fastest_simulator, thorough=True)
    model = dtcnn.simulate(HOLE_FILLER, RING, energy=True)
    assert not result.failures
    assert result.check(checks.MALFORMED).verdict == "passed"
    assert result.energy == model.energy
    assert np.array_equal(result.state, model.states[-1])


@pytest.mark.parametrize("expression", ["&original ? 2 : original", "1"], ids=["wrong", "unused"])
def test_wrong_code_fails_the_state_check(narrow_core, fastest_simulator, expression, tmp_path):
    core = inject_fault(narrow_core, "x_next", expression, suffix="_cell1")
    options = {"simulator": fastest_simulator, "waveform": tmp_path / "fault.vcd"}
    result = verify(core, RING, thorough=False, **options)
    assert result.check(checks.STATE).verdict == "failed"
    assert result.first_mismatch.step == 1


@pytest.mark.slow
def test_prove_covers_the_wide_and_the_narrow_cell(narrow_core):
    verdicts = {check.name: check.verdict for check in prove_cells(narrow_core)}
    assert {"exact step", CLOSED_SETS, NARROW_CELLS} <= verdicts.keys()
    assert set(verdicts.values()) == {"passed"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "port", "expression"),
    [
        ("_cell1", "x_next", "&original ? 2 : original"),
        ("_cell1", "unsettled", "0"),
        ("_bias1", "g", "~original"),
    ],
)
def test_wrong_table_fails_the_proof(narrow_core, suffix, port, expression, tmp_path):
    core = inject_fault(narrow_core, port, expression, suffix=suffix)
    assert list(list_proof_failures(core, tmp_path)) == [NARROW_CELLS]


@pytest.mark.slow
def test_set_without_a_reachable_state_fails_the_proof(monkeypatch, tmp_path):
    def derive_incomplete_sets(network):
        sets = derive_value_sets(network)
        (values,) = sets.layers
        states_by_g = {g: tuple(filter(None, states)) for g, states in values.states_by_g.items()}
        return replace(sets, layers=(replace(values, states_by_g=states_by_g),))

    monkeypatch.setattr(narrow_plan, "derive_value_sets", derive_incomplete_sets)
    failures = list_proof_failures(generate(HOLE_FILLER, image=RING), tmp_path)
    assert list(failures) == [CLOSED_SETS]
    assert "y1_n1 = " in failures[CLOSED_SETS]


@pytest.mark.slow
def test_campaign_draws_narrow_designs_that_pass(fastest_simulator):
    seeds = [seed for seed in range(30) if is_narrow(create_random_design(seed))]
    assert len(seeds) >= 6
    results = run_campaign([*seeds[:2], seeds[-1]], [fastest_simulator])
    assert [result.failure for result in results] == [None] * 3
