"""Constant products on DSP blocks: their choice, co-simulation, proofs and faults."""

import numpy as np
import pytest

from dtcnn.planning.layer_plan import LayerPlan
from dtcnn.theory.quantised_design import quantise
from dtcnn_rtl import generate
from dtcnn_sim import verify
from dtcnn_sim.proofs.arithmetic import EXACT_SUMS
from dtcnn_sim.proofs.products import EXACT_PRODUCTS
from dtcnn_sim.proofs.prove import prove_cells
from support.faults import edit_module
from support.general_designs import create_design

IMAGE = np.random.default_rng(1).integers(0, 256, (4, 6), np.uint8)
LAYER = {"a": "[0 -85 3; 170 256 43; 0 11 0] / 256", "b": "77/256"}


def create_dsp_design(dsp_products, fixed=(), **hardware):
    return create_design(LAYER, certify=False).replace(
        fixed={"coef_frac_bits": 8, **dict(fixed)},
        hardware={"dsp_products": dsp_products, "family": "ecp5"} | hardware,
    )


@pytest.fixture(scope="module")
def dsp_core():
    return generate(create_dsp_design(2))


def list_failures(core):
    return [check.name for check in prove_cells(core) if check.verdict != "passed"]


@pytest.mark.parametrize(
    ("datapath", "expected"),
    [("exact", [(85, 2), (43, 1), (11, 1)]), ("per-product", [(85, 1), (85, 1), (43, 1)])],
)
def test_products_with_the_most_digits_go_first(datapath, expected):
    network = quantise(create_dsp_design(None, {"datapath": datapath}))

    def list_products(count):
        plan = LayerPlan(network.layers[0], network.h, dsp_products=count)
        return [(factor, len(taps)) for factor, taps in plan.list_dsp_products("feedback")]

    assert list_products(3) == expected
    assert min(list_products(9))[0] == 3


def test_constant_taps_use_no_dsp_blocks_by_default():
    verilog = generate(create_dsp_design(None)).verilog
    assert "MULT18X18D" not in verilog
    assert generate(create_dsp_design(0)).verilog == verilog


def test_core_with_dsp_blocks_equals_the_model(dsp_core, fastest_simulator):
    assert len(dsp_core.multipliers) == 3
    assert not verify(dsp_core, IMAGE, simulator=fastest_simulator, thorough=False).failures


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        create_dsp_design(2, lanes=2),
        create_dsp_design(9, family="portable"),
        create_dsp_design(1, {"datapath": "per-product"}, core="engine", stages=1),
        create_dsp_design(1, {"frac_bits": 20}),
    ],
    ids=["lanes", "inferred", "per-product engine", "several blocks"],
)
def test_variant_equals_the_model_and_is_proved(design, fastest_simulator):
    core = generate(design)
    assert not verify(core, IMAGE, simulator=fastest_simulator, thorough=False).failures
    verdicts = {check.name: check.verdict for check in prove_cells(core)}
    assert "failed" not in verdicts.values()
    is_proved = verdicts[f"{EXACT_PRODUCTS} 1"] == "passed"
    assert is_proved == (design.fixed.frac_bits < 20)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "original", "replacement", "failed_check"),
    [
        ("_cell1", ".factor(7'h2b)", ".factor(7'h2a)", EXACT_SUMS),
        ("_multiplier1", ".SIGNEDB(1'h1)", ".SIGNEDB(1'h0)", f"{EXACT_PRODUCTS} 1"),
        ("_multiplier1", ".A0(1'h0)", ".A0(1'h1)", f"{EXACT_PRODUCTS} 1"),
        ("_multiplier1", 'OUTPUT_CLK("CLK0")', 'OUTPUT_CLK("NONE")', f"{EXACT_PRODUCTS} 1"),
    ],
)
def test_fault_fails_the_proof(dsp_core, suffix, original, replacement, failed_check):
    core = edit_module(dsp_core, suffix, lambda module: module.replace(original, replacement))
    assert list_failures(core)[0] == failed_check
