import pytest

import dtcnn
import dtcnn_rtl
from dtcnn.cost import estimate_resources
from dtcnn.cost.estimate import take_inventory
from dtcnn.cost.families import COST_MODELS
from dtcnn.cost.inventory import Inventory, Memory
from dtcnn_boards import count_resources

SIZE = 320, 240
CROSS = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
CLIPPED_DIFFERENCE = {
    "source": "y1",
    "reference": "y1",
    "taps": CROSS,
    "function": {"points": [[-0.3, -0.06], [0.3, 0.06]]},
}


def create_design(*layers, fixed=(), eta=0.6, **hardware):
    layers = layers or [{"a": "[.05 .13 .05; .13 .21 .13; .05 .13 .05]", "b": 0.07}]
    return dtcnn.Design(
        positive="white",
        eta=eta,
        certify=False,
        layers=[{"initial": "input", "boundary": "zero-flux"} | layer for layer in layers],
        fixed={"frac_bits": 7, "coef_frac_bits": 7} | dict(fixed),
        hardware={"stages": 2} | hardware,
    )


def estimate_design(design, size=SIZE, **options):
    network = dtcnn.approve(design, size).network
    return estimate_resources(network, design.hardware, size, **options)


def test_each_stage_adds_the_same_logic():
    one, two, nine = (estimate_design(create_design(stages=count)) for count in (1, 2, 9))
    assert two.luts - one.luts > 200
    assert nine.luts - two.luts == pytest.approx(7 * (two.luts - one.luts), rel=0.02)
    assert nine.brams - two.brams == 7 * (two.brams - one.brams) > 0


@pytest.mark.parametrize(
    "cheaper",
    [
        create_design(fixed={"frac_bits": 5}),
        create_design(fixed={"coef_digits": 1}),
        create_design(eta=0.5),
        create_design(dsp_products=2),
    ],
)
def test_cheaper_arithmetic_has_fewer_luts(cheaper):
    assert estimate_design(cheaper).luts < 0.95 * estimate_design(create_design()).luts


def test_rounded_products_cost_more_than_an_exact_sum():
    rounded = create_design(fixed={"datapath": "per-product"})
    assert estimate_design(rounded).luts > 1.1 * estimate_design(create_design()).luts


def test_narrow_cells_are_a_fraction_of_wide_ones():
    narrow = dtcnn.load("hole-filler").replace(hardware={"stages": 8, "lanes": 4})
    assert estimate_design(narrow.replace(eta=0.5)).luts > 4 * estimate_design(narrow).luts


@pytest.mark.parametrize(
    "hardware", [{}, {"lanes": 4, "rows": 2}, {"core": "engine", "memory": "axi"}]
)
def test_fifos_are_those_of_the_generated_core(hardware):
    design = create_design({"a": 0.5, "b": 0.5}, **hardware)
    inventory = take_inventory(dtcnn.approve(design, SIZE).network, design.hardware, SIZE)
    actual = sorted(memory[:2] for memory in inventory.memories.elements())
    assert actual == sorted(dtcnn_rtl.generate(design, SIZE).fifo_sizes)


@pytest.mark.parametrize(
    ("memory", "expected_luts", "expected_brams"),
    [
        (Memory(16, 8, "inferred"), 12, 0),
        (Memory(512, 36, "inferred"), 0, 1),
        (Memory(640, 36, "inferred"), 0, 2),
        (Memory(80, 2, "block"), 0, 1),
        (Memory(2048, 10, "primitive"), 0, 2),
    ],
)
def test_memory_maps_to_the_cheapest_cells(memory, expected_luts, expected_brams):
    inventory = Inventory()
    inventory.add_memory(memory)
    mapped = COST_MODELS["ecp5"].map_memories(inventory)
    assert (mapped.ram_luts, mapped.brams) == (expected_luts, expected_brams)


def test_stated_size_and_stages_take_precedence():
    stated = create_design(width=640, height=480, stages=5)
    expected = estimate_design(create_design(stages=None), (640, 480), stages=5)
    assert estimate_design(stated, stages=9) == expected


def test_vertically_periodic_layer_gets_the_engine():
    layer = {"a": "[0 .2 0; .2 0 .2; 0 .2 0]", "boundary": "periodic"}
    expected = estimate_design(create_design(layer, core="engine", stages=8))
    assert estimate_design(create_design(layer, stages=None)) == expected


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        (create_design(), {"device": "ecp6"}, "unknown device 'ecp6'"),
        (create_design(), {"device": "xc7a35t"}, "xc7a35t has no resource estimate"),
        (create_design(programmable=True), {}, "programmable has no resource estimate"),
        (create_design(stages=None), {}, "stages must be at least 1"),
        (create_design(lanes=8), {"size": (20, 20)}, "8 lanes do not divide"),
    ],
)
def test_core_without_an_estimate_is_rejected(design, options, message):
    with pytest.raises(dtcnn.InputError, match=message):
        estimate_design(design, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        pytest.param(create_design(lanes=2), id="shared sums"),
        pytest.param(create_design(core="engine", width=48, height=40), id="engine"),
        pytest.param(create_design({"a": 1, "term": [CLIPPED_DIFFERENCE]}), id="function"),
        pytest.param(
            create_design(fixed={"datapath": "per-product"}, family="ecp5", dsp_products=2),
            id="rounded DSP products",
        ),
        pytest.param(dtcnn.load("recall").replace(hardware={"stages": 3}), id="second image"),
        pytest.param(
            dtcnn.load("hole-filler").replace(hardware={"stages": 6, "lanes": 4}), id="narrow"
        ),
    ],
)
def test_estimate_is_within_20_percent_of_synthesis(design):
    expected = count_resources(dtcnn_rtl.generate(design, SIZE))
    assert estimate_design(design) == pytest.approx(expected, rel=0.2)
