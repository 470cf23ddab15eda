"""Partial sums that taps and lanes share: the search, the circuit and its proof."""

import re
from collections import Counter

import numpy as np
import pytest

import dtcnn
from dtcnn.planning.adder_tree import count_tree_adders
from dtcnn.planning.subexpressions import StencilTap, find_adder_graph
from dtcnn_rtl import generate
from dtcnn_sim import verify
from dtcnn_sim.proofs.arithmetic import EXACT_SUMS
from dtcnn_sim.proofs.prove import prove_cells
from support.faults import edit_module

DENSE = np.array([[79, 212, -56], [-233, 274, 197], [46, -177, -110]])
BINOMIAL = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
RANDOM = np.random.default_rng(1).integers(-999, 999, (7, 7))
BOX = np.ones((3, 3), int)


def list_taps(weights):
    return tuple(StencilTap(*index, int(weight)) for index, weight in np.ndenumerate(weights))


def expand_taps(graph, taps):
    """Return the weight of each input cell in the sum of `taps`."""
    weights = Counter()
    for node, column, weight in taps:
        if node < graph.input_count:
            weights[node, column] += weight
            continue
        inner_weights = expand_taps(graph, graph.subexpressions[node - graph.input_count])
        for (row, offset), inner_weight in inner_weights.items():
            weights[row, column + offset] += weight * inner_weight
    return weights


def create_design(a, b=0, boundary=0, **hardware):
    return dtcnn.Design(
        positive="white",
        eta=0.5,
        steps=1,
        certify=False,
        layers=[{"a": a, "b": b, "initial": "input", "boundary": boundary}],
        fixed={"frac_bits": 4, "coef_frac_bits": 4},
        hardware={"width": 8, "height": 3, "lanes": 4} | hardware,
    )


@pytest.fixture(scope="module")
def shared_core():
    return generate(create_design((BOX / 8).tolist(), (-BOX / 4).tolist(), "zero-flux"))


@pytest.mark.parametrize("lane_count", [1, 8])
@pytest.mark.parametrize("weights", [DENSE, BINOMIAL, RANDOM], ids=["dense", "binomial", "random"])
def test_graph_computes_the_stencil(weights, lane_count):
    graph = find_adder_graph(list_taps(weights), lane_count, 12)
    assert expand_taps(graph, graph.addends) == dict(np.ndenumerate(weights))


@pytest.mark.parametrize(("weights", "max_ratio"), [(DENSE, 0.7), (BINOMIAL, 0.55)])
def test_eight_lanes_share_adders(weights, max_ratio):
    adder_count = find_adder_graph(list_taps(weights), 8, 12).count_adders(8)
    assert adder_count <= max_ratio * 8 * count_tree_adders(weights.ravel().tolist())


def test_multiplier_uses_factors_that_take_one_adder():
    assert [count_tree_adders([constant]) for constant in (1, 5, 153, 171)] == [0, 1, 2, 3]


def test_cross_stencil_keeps_its_adder_trees():
    core = generate(create_design([[0, 1, 0], [1, 2, 1], [0, 1, 0]], lanes=8))
    assert "_sums" not in core.verilog


def test_shared_sums_match_the_model(shared_core, fastest_simulator):
    assert all(unit.tap_sums for unit in shared_core.arithmetic[0])
    assert not verify(shared_core, simulator=fastest_simulator).failures


def test_shared_sums_are_proved(shared_core):
    assert {check.verdict for check in prove_cells(shared_core)} == {"passed"}


@pytest.mark.parametrize(
    ("suffix", "pattern", "replacement"),
    [("_cell1_sums", r"\) \+ \$", ") - $"), ("_bias1_sums", r"(<= .*)\bu1_e1\b", r"\1u1_e2")],
    ids=["wrong sign", "wrong column"],
)
def test_fault_in_shared_sums_fails_the_proof(shared_core, suffix, pattern, replacement):
    core = edit_module(
        shared_core, suffix, lambda text: re.sub(pattern, replacement, text, count=1)
    )
    failure, *_ = prove_cells(core)
    assert (failure.name, failure.verdict) == (EXACT_SUMS, "failed")
    assert suffix in failure.detail
