"""The bound that spares the stall test never changes its verdict."""

import tracemalloc
from collections import Counter
from fractions import Fraction

import numpy as np

from dtcnn import Design, simulate
from dtcnn.dynamics import stall_bound, termination
from dtcnn.theory.quantised_design import quantise


def record_bound_verdicts(monkeypatch):
    """Return the list of the bound's verdicts. The float run then decides in every case."""
    verdicts = []

    def record_verdict(*arguments):
        verdicts.append(stall_bound.is_stall_excluded(*arguments))
        return False

    monkeypatch.setattr(termination, "is_stall_excluded", record_verdict)
    monkeypatch.setattr(stall_bound, "_MIN_CELLS_PER_EXAMINED_CELL", 1e-3)
    return verdicts


def test_no_stalled_run_is_excluded(monkeypatch):
    verdicts = record_bound_verdicts(monkeypatch)
    rng = np.random.default_rng(0)
    outcomes = Counter()
    for index in range(300):
        taps = rng.integers(-2, 5, (3, 3)) * (rng.random((3, 3)) < 0.6)
        taps[1, 1] = rng.integers(4, 9)
        layer = {
            "a": [[Fraction(int(tap), 4) for tap in row] for row in taps],
            "b": [[int(rng.integers(0, 4))]],
            "initial": "input",
            "boundary": [0, -1, "zero-flux", "periodic"][index % 4],
        }
        design = Design(
            eta="1/8",
            layer=[layer],
            fixed={"frac_bits": 3, "coef_frac_bits": 2},
            tolerance_cells=Fraction(int(rng.integers(0, 10)), 40),
            max_steps=500,
        )
        image = rng.choice([-1, 1, 0.125, -0.25], (12, 14), p=[0.46, 0.46, 0.04, 0.04])
        verdicts.clear()
        status = simulate(design, image).status
        outcomes[status, *verdicts] += 1
    assert not outcomes["stalled", True]
    assert min(outcomes["stalled", False], outcomes["converged", True]) > 10


def test_one_stalled_cell_that_would_start_a_wave_is_not_excluded():
    # The grey cell stops in the dead band. In floats it falls, and then so does its whole row.
    image = np.ones((64, 64))
    image[32:] = -1
    image[5, 0] = -1 / 16
    layer = {"a": "[2 2.75 0]", "initial": "input"}
    design = Design(eta=1, layer=[layer], fixed={"frac_bits": 4})
    slow = design.replace(eta="1/2")
    assert simulate(design, image).state[5, -1] < 0 < simulate(slow, image).state[5, -1]
    assert simulate(slow, image).status == "stalled"


def test_bound_allocates_less_than_the_state_when_every_cell_is_unsaturated():
    layer = {"a": "1/4 * [0 1 0; 1 0 1; 0 1 0]"}
    design = Design(eta="1/2", layer=[layer], fixed={"frac_bits": 7})
    network = quantise(design)
    state = np.zeros((2048, 2048), np.int16)
    tracemalloc.start()
    is_excluded = stall_bound.is_stall_excluded(design, network, state, state, False)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert not is_excluded
    assert peak_bytes < state.nbytes
