"""The per-product datapath and `coef_digits` in hardware: co-simulation, proofs and faults."""

from dataclasses import replace

import numpy as np
import pytest

from dtcnn import CheckError, InputError
from dtcnn_rtl import generate
from dtcnn_rtl.generator import generate_processor
from dtcnn_rtl.registers.register_set import register_values
from dtcnn_sim import verify
from dtcnn_sim.proofs.arithmetic import DIRECTION, EXACT_SUMS, ROUNDED_PRODUCTS, STEP_LENGTH
from dtcnn_sim.proofs.narrow_cells import NARROW_CELLS
from dtcnn_sim.proofs.prove import prove_cells
from support.faults import inject_fault
from support.general_designs import create_design
from support.processor_designs import create_processor_design
from support.strategies import ROUNDINGS

IMAGE = np.random.default_rng(1).integers(0, 256, (4, 6), np.uint8)
LAYER = {"a": [[0, 0.3, 0], [-0.45, 0.7, 1], [0, 0.3, 0]], "b": 0.4}
PER_PRODUCT = {"datapath": "per-product"}


def create_per_product_design(layer=LAYER, fixed=(), hardware=(), **keys):
    design = create_design(layer, certify=False, **keys)
    return design.replace(fixed=PER_PRODUCT | dict(fixed), hardware=dict(hardware))


NARROW = create_per_product_design(
    {"a": [[0.6, 1.1, 0.6]], "b": 4, "boundary": 0.5}, {"frac_bits": 1}, input="binary", eta=1
)
DESIGNS = {
    **{mode: create_per_product_design(fixed={"rounding": mode}) for mode in ROUNDINGS},
    "lanes": create_per_product_design(hardware={"lanes": 2, "rows": 2, "family": "ecp5"}),
    "engine": create_per_product_design(hardware={"core": "engine", "stages": 1}),
    "full-signal-range": create_per_product_design(cell_model="full-signal-range"),
    "sign": create_per_product_design(fixed={"frac_bits": 2}, cell_model="sign"),
    "programmable": create_per_product_design(
        {"a": [[0.3, 0.7, -0.45]]}, hardware={"programmable": True, "template_rows": 1}
    ),
    "narrow": NARROW,
}


@pytest.fixture(scope="module")
def per_product_core():
    return generate(DESIGNS["toward-zero"])


@pytest.fixture
def list_failures(fastest_simulator, tmp_path):
    def run(core):
        options = {"simulator": fastest_simulator, "waveform": tmp_path / "fault.vcd"}
        return verify(core, IMAGE, thorough=False, **options).failures

    return run


def get_verdicts(core):
    return {check.name: check.verdict for check in prove_cells(core)}


def test_core_equals_the_model_and_not_the_exact_datapath(per_product_core, list_failures):
    assert not list_failures(per_product_core)
    exact_core = generate(DESIGNS["toward-zero"].replace(fixed={"datapath": "exact"}))
    assert list_failures(replace(exact_core, approved=per_product_core.approved))


@pytest.mark.slow
@pytest.mark.parametrize("name", DESIGNS)
def test_variant_equals_the_model_and_is_proved(name, list_failures):
    core = generate(DESIGNS[name])
    assert not list_failures(core)
    verdicts = get_verdicts(core)
    assert {verdicts.pop(check) for check in (DIRECTION, STEP_LENGTH)} == {"not applicable"}
    assert set(verdicts.values()) == {"passed"}
    assert ROUNDED_PRODUCTS in verdicts
    assert (NARROW_CELLS in verdicts) == (name == "narrow")


@pytest.mark.slow
def test_one_wrong_product_fails_the_proof_and_the_simulation(per_product_core, list_failures):
    core = inject_fault(
        per_product_core, "rounded_product", "original ^ (original == 3)", suffix="_cell1_product1"
    )
    assert [name for name, verdict in get_verdicts(core).items() if verdict == "failed"] == [
        ROUNDED_PRODUCTS
    ]
    assert list_failures(core)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fixed", "failed_check"),
    [({"datapath": "exact"}, EXACT_SUMS), ({"rounding": "floor"}, ROUNDED_PRODUCTS)],
)
def test_core_with_other_arithmetic_fails_the_proof(fixed, failed_check, per_product_core):
    core = generate(DESIGNS["toward-zero"].replace(fixed=fixed))
    assert get_verdicts(replace(core, approved=per_product_core.approved))[failed_check] == "failed"


def test_generation_needs_certify_false():
    with pytest.raises(CheckError, match=r'"per-product" can cause.*certify = false'):
        generate(create_design({"a": 0.3}).replace(fixed=PER_PRODUCT))


def test_coef_digits_gives_the_verilog_of_the_rounded_taps():
    powers = {"a": [[0, 0.25, 0], [-0.5, 0.5, 1], [0, 0.25, 0]], "b": 0.5}
    design = create_design(LAYER).replace(fixed={"coef_digits": 1})
    assert generate(design).verilog == generate(create_design(powers)).verilog


def test_register_set_is_bound_to_the_datapath_of_its_core():
    core = DESIGNS["programmable"].replace(hardware={"width": 16, "height": 16})
    exact_core = core.replace(fixed={"datapath": "exact"})
    rounded, exact = (register_values(design, core) for design in (core, exact_core))
    assert rounded.set_id != exact.set_id
    assert not exact.approved.network.fixed.rounds_products
    with pytest.raises(CheckError, match="build a core with the task's datapath = 'exact'"):
        register_values(core, exact_core.replace(tolerance=0.001))
    with pytest.raises(InputError, match="only in the model"):
        register_values(core, core.replace(fixed={"rounding": "stochastic"}))


@pytest.mark.slow
def test_processor_runs_a_task_with_rounded_products(fastest_simulator):
    task = DESIGNS["toward-zero"].replace(fixed={"coef_digits": 2})
    design = create_processor_design(fixed=PER_PRODUCT | {"frac_bits": 6}, stages=1)
    core = generate_processor(design.replace(certify=False, max_steps=8)).load_program(task)
    assert not verify(core, simulator=fastest_simulator, thorough=False).failures
