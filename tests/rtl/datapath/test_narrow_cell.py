"""The choice of the narrow datapath, and its tables against plain arithmetic."""

import random
from bisect import bisect_right
from itertools import product

import pytest
from amaranth import Module, Signal, signed
from amaranth.sim import Simulator

import dtcnn
from dtcnn.planning.codebook import Codebook
from dtcnn.planning.threshold_tree import TableAddend
from dtcnn_rtl import generate
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.narrow_cell import create_narrow_coefficients
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.threshold_sum import build_threshold_sum
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.engine.configuration import check_frame_fits

HOLE_FILLER = dtcnn.load("hole-filler")


def create_layers(design, outputs_state=False):
    network = dtcnn.approve(design.replace(certify=False), (8, 4)).network
    return create_narrow_coefficients(network, outputs_state=outputs_state)


@pytest.mark.parametrize("family", ["portable", "ecp5"])
@pytest.mark.parametrize("max_weight", [1, 9, 300])
def test_threshold_sum_equals_the_rank_of_the_sum(family, max_weight):
    rng = random.Random(max_weight)
    weights = [rng.choice([-1, 1]) * rng.randint(1, max_weight) for _ in range(5)]
    thresholds = [-max_weight, 0, 1]
    ternary = Codebook((-1, 0, 1))
    result_codebook = Codebook((0, 1, 2, 3))
    m = Module()
    pipeline = PipelineBuilder(m, ModuleLibrary("top", family))
    inputs = {
        key: PipelineValue(Signal(signed(ternary.format.width)), ternary.format) for key in range(5)
    }
    values = ternary.get_values_by_code()
    addends = [
        TableAddend((key,), {(code,): weight * value for code, value in values.items()})
        for key, weight in enumerate(weights)
    ]
    code = build_threshold_sum(pipeline, inputs, addends, thresholds, result_codebook, "rank")
    code = pipeline.ensure_registered(code)

    async def check_every_input(context):
        for outputs in product((-1, 0, 1), repeat=5):
            for key, output in enumerate(outputs):
                context.set(inputs[key].bits, ternary.encode(output))
            await context.tick().repeat(code.cycle)
            total = sum(weight * output for weight, output in zip(weights, outputs, strict=True))
            assert context.get(code.bits) == result_codebook.encode(bisect_right(thresholds, total))

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(check_every_input)
    simulator.run()


def test_hole_filling_at_720p_fits_the_ram_of_an_ecp5():
    core = generate(
        HOLE_FILLER.replace(hardware={"family": "ecp5", "stages": 1, "core": "engine"}), (1280, 720)
    )
    assert core.stored_cell_bits == 3
    check_frame_fits(core)


def test_values_of_g_that_give_the_same_output_share_a_code():
    (layer,) = create_layers(dtcnn.load("edge"))
    assert len(layer.g_codebook.values) <= 5 < len(layer.values.states_by_g)


def test_raw_ports_keep_x():
    (pixels,) = create_layers(HOLE_FILLER)
    (raw,) = create_layers(HOLE_FILLER, outputs_state=True)
    assert pixels.state_codebook.values == pixels.values.outputs
    assert raw.state_codebook.values == raw.values.states


@pytest.mark.parametrize(
    "keys",
    [
        {"eta": 0.5},
        {"input": "grey"},
        {"fixed": {"frac_bits": 4, "state_bits": 6, "overflow": "wrap"}},
    ],
    ids=["rounded step", "grey input", "wrapping state"],
)
def test_other_designs_use_the_wide_datapath(keys):
    assert create_layers(HOLE_FILLER.replace(**keys)) is None
