"""Terms, functions, masks, cell models and `replicate` in each kind of core."""

import re

import numpy as np
import pytest

from dtcnn import Design, InputError
from dtcnn.ir.functions import TapFunction
from dtcnn.toolchain.tools import run_yosys
from dtcnn_rtl import build_component, generate, register_values
from dtcnn_rtl.datapath import adder_tree
from dtcnn_rtl.lib.logic import add_wire
from dtcnn_sim import verify
from support import reference
from support.components import Bench, StreamSink, StreamSource, list_video_beats

# All taps differ, so a neighbour read from a wrong offset changes the result.
SQUARE = [[0.25, -0.5, 1], [-0.75, 0.125, 0.5], [-1, 0.375, -0.25]]
COLUMN = [[0.5], [-0.25], [0], [0.125], [-1]]
ROW = [0.5, -1, 0.25, 0, 0.75, -0.5, 1]
FOUR_NEIGHBOURS = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
EIGHT_NEIGHBOURS = [[0.5, 1, 0.5], [1, 1, 1], [0.5, 1, 0.5]]
ODD = {"points": [[-1.5, 0], [-0.5, -0.5], [0.5, 0.5], [1.5, 0]]}
ODD_PRODUCT = {"points": [[-1.5, 0], [0, 0.75], [1.5, 0]], "multiply": True}
UNEVEN = {"points": [[-0.75, 0.5], [-0.25, -0.75], [0.125, 0.25], [1, 1]]}
STEP = UNEVEN | {"interpolation": "step"}


def create_term(source, taps, function=None, reference=None):
    return {"source": source, "taps": taps, "function": function, "reference": reference}


def create_layer(boundary, *terms, **keys):
    return {"a": 0.5, "initial": "input", "boundary": boundary, "terms": terms} | keys


def create_diffusion(boundary, taps=FOUR_NEIGHBOURS, function=ODD, **keys):
    return create_layer(boundary, create_term("y1", taps, function, "y1"), **keys)


def create_design(layers, size=(8, 4), *, fixed=None, keys=None, **hardware):
    return Design(
        positive="black",
        eta=0.375,
        certify=False,
        layers=layers,
        fixed={"frac_bits": 4, "coef_frac_bits": 3} | (fixed or {}),
        hardware={"width": size[0], "height": size[1]} | hardware,
        **{"steps": 2} | (keys or {}),
    )


def create_case(name, *arguments, slow=False, **keywords):
    design = create_design(*arguments, **keywords)
    return pytest.param(design, id=name, marks=[pytest.mark.slow] * slow)


SIGN = {"cell_model": "sign"}
FULL_RANGE = {"cell_model": "full-signal-range"}
STATIC_TERMS = (
    create_term("bias", SQUARE),
    create_term("second-image", [[0.5], [0], [1]], STEP, "input"),
)
CASES = [
    create_case(
        "pairs-and-mask-in-two-rows",
        [create_diffusion("zero-flux", a=1, mask=True)],
        (8, 3),
        keys=FULL_RANGE,
        lanes=4,
        rows=2,
    ),
    create_case(
        "state-and-replicate",
        [create_layer("replicate", create_term("x1", COLUMN, UNEVEN, "bias"), a=ROW)],
        (2, 3),
        ports="raw",
        slow=True,
    ),
    create_case(
        "periodic-engine-with-three-images",
        [create_diffusion("periodic", b=0.5), create_layer("periodic", *STATIC_TERMS, mask=True)],
        (4, 3),
        keys=SIGN,
        core="engine",
        stages=1,
    ),
    create_case(
        "pairs-with-constant-boundary",
        [create_diffusion(-0.5, EIGHT_NEIGHBOURS, ODD_PRODUCT)],
        (6, 3),
        lanes=2,
        runtime_size=True,
        slow=True,
    ),
    create_case(
        "coupled-layers-in-external-memory",
        [
            create_layer(0.5, create_term("y2", SQUARE), create_term("x2", 1, None, "input")),
            create_layer("zero-flux", *STATIC_TERMS, b=1, initial="second-image", mask=True),
        ],
        (4, 3),
        fixed={"state_bits": 7, "rounding": "half-even"},
        keys={"input": "binary"},
        core="engine",
        memory="axi",
        family="ecp5",
        stages=1,
        slow=True,
    ),
    create_case(
        "eight-lanes-with-recoder",
        [create_layer("replicate", create_term("y1", ROW, STEP | {"multiply": True}, "x1"))],
        (16, 1),
        fixed={"state_bits": 7},
        keys=SIGN | {"recoder": {"window": 2, "table": "+--+", "lead_in": "+"}},
        lanes=8,
        family="ice40",
        slow=True,
    ),
    *(
        create_case(
            f"programmable-{keys['cell_model']}",
            [create_layer("replicate", a=[0.5, 1, -0.75], b=0.5)],
            (4, 2),
            keys=keys | {"steps": 1},
            programmable=True,
            template_rows=1,
            slow=True,
        )
        for keys in (SIGN, FULL_RANGE)
    ),
]


@pytest.mark.parametrize("design", CASES)
def test_core_equals_the_model(design):
    result = verify(generate(design), simulator="icarus")
    assert not result.failures
    assert result.cells_compared > 0


def run_component(design, images):
    """Return the raw output rows and `settled` of a one-lane core, for raw `images` by plane."""
    dut = build_component(design)
    fields = dut.core.input_fields
    rows = reference.map_cells(
        lambda *words: sum(
            word % 2**field.bits << field.offset for word, field in zip(words, fields, strict=True)
        ),
        *(images[field.name] for field in fields),
    )
    source = StreamSource(dut.input, list_video_beats(rows))
    sink = StreamSink(dut.output)
    flags = []

    async def test(bench):
        await bench.run_until(lambda: bench.ctx.get(dut.frame_done), source, sink)
        flags.append(bench.ctx.get(dut.settled))

    Bench(dut).simulate(test)
    words = np.array([beat["data"] for beat in sink.payloads], np.uint8).view(np.int8)
    return words.reshape(len(rows), -1).tolist(), flags[0]


def compare_with_reference(design):
    u = np.random.default_rng(1).integers(-16, 17, (4, 8)).tolist()
    output, _ = run_component(design, {"input": u})
    return output == reference.compute_trajectory(design, u, design.steps)[-1][-1]


def test_comparison_detects_a_pair_that_shares_a_function_which_is_not_odd(monkeypatch):
    design = create_design([create_diffusion(0, function=UNEVEN)], keys={"steps": 1}, ports="raw")
    assert compare_with_reference(design)
    monkeypatch.setattr(TapFunction, "is_odd", lambda *_: True)
    assert not compare_with_reference(design)


@pytest.mark.parametrize(
    ("layer_keys", "keys", "mask_word", "expected"),
    [
        ({"a": 2}, {}, 0, False),
        ({"a": 2, "mask": True}, {}, 1, False),
        ({"a": 2, "mask": True}, {}, 0, True),
        ({"a": 2}, SIGN, 0, True),
        ({"a": -2}, SIGN, 0, False),
        ({"a": 2, "terms": [create_term("x1", 0.125)]}, SIGN, 0, False),
    ],
)
def test_settled_flag_of_a_cell_with_a_residual(layer_keys, keys, mask_word, expected):
    layer = create_layer(0) | layer_keys
    design = create_design([layer], (1, 1), keys=keys | {"steps": 1}, ports="raw")
    _, settled = run_component(design, {"input": [[8]], "mask": [[mask_word]]})
    assert settled == expected


@pytest.mark.parametrize(
    ("layer", "lanes", "expected_count"),
    [
        (create_diffusion("zero-flux"), 1, 2),
        (create_diffusion("zero-flux"), 4, 8),
        (create_diffusion("zero-flux", function=UNEVEN), 1, 4),
        # One more instance serves every edge.
        (create_diffusion(0.5, [[1, 1, 1], [1, 0, 1], [1, 1, 1]], ODD_PRODUCT), 1, 5),
        # Only the first lane has its western neighbour in another beat.
        (create_diffusion("periodic", [1, 0, 1]), 4, 5),
    ],
)
def test_odd_function_is_instantiated_once_for_each_pair(layer, lanes, expected_count):
    verilog = generate(create_design([layer], (64, 4), lanes=lanes)).verilog
    assert len(re.findall(r"^ +\w+_function\d+ \w+ \(", verilog, re.MULTILINE)) == expected_count


def count_chained_adders(verilog, directory):
    """Return the adders and comparators of the arithmetic modules that another one drives."""
    (directory / "core.v").write_text(verilog)
    script = """
        read_verilog core.v
        proc
        opt_clean -purge
        select -set units *_function* *_cell* *_bias*
        select -set adders t:$add t:$sub t:$neg t:$le t:$ge t:$lt t:$gt %% @units %i
        tee -q -o all.txt select -list @adders
        tee -q -o chained.txt select -list @adders %co1 @adders %d %co*:-$dff @adders %i
    """
    run_yosys(script, directory)
    assert len((directory / "all.txt").read_text().split()) > 20
    return len((directory / "chained.txt").read_text().split())


@pytest.mark.slow
def test_one_adder_lies_between_registers(monkeypatch, tmp_path):
    terms = [create_term("y1", 1, function, "bias") for function in (UNEVEN, STEP, ODD_PRODUCT)]
    design = create_design([create_layer(0, *terms, mask=True)], keys=FULL_RANGE)
    assert count_chained_adders(generate(design).verilog, tmp_path) == 0
    monkeypatch.setattr(adder_tree, "add_register", lambda m, v, name, _: add_wire(m, v, name))
    assert count_chained_adders(generate(design).verilog, tmp_path) > 0


def test_full_signal_range_stores_only_outputs():
    layer = create_layer(0, a=[[0, 1, 0], [1, 2, 1], [0, 1, 0]], z=0.5)
    cores = [
        generate(create_design([layer], keys=keys, core="engine")) for keys in ({}, FULL_RANGE)
    ]
    assert [core.stored_cell_bits for core in cores] == [8, 6]


def test_header_describes_every_term():
    layer = create_diffusion("zero-flux", mask=True)
    layer["terms"] += (create_term("bias", 0.5), create_term("input", 1, STEP))
    verilog = generate(create_design([layer], keys=SIGN)).verilog
    for text in (
        "Cell model sign",
        "mask: 1 x 8-bit pixels from bit 16",
        "B*u += [4] on bias",
        "A*y += f(v) at [0 1 0; 1 0 1; 0 1 0], v = y1 - y1",
        "f(0) = 0, slopes [-4, 8, -4] between the raw v = [-24, -8, 8, 24]",
        "levels [4, -6, 2, 8] up to the raw v = [-12, -4, 2, 16]",
        "only where the mask is positive",
    ):
        assert text in verilog


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (create_layer(0, mask=True), "mask = true"),
        (create_layer("replicate", a=ROW), 'boundary = "replicate"'),
        (create_layer(0, create_term("bias", 1)), 'plane "bias"'),
        (create_layer(0, create_term("x1", 0.25)), 'plane "x1"'),
        (create_diffusion(0), "FunctionTerm"),
    ],
)
def test_register_map_rejects_what_it_cannot_hold(layer, message):
    pattern = f"the register map does not support .*{message}"
    with pytest.raises(InputError, match=pattern):
        generate(create_design([layer], programmable=True))
    core_design = create_design([create_layer(0, a=ROW)], programmable=True)
    with pytest.raises(InputError, match=pattern):
        register_values(core_design, create_design([layer]))


def test_programmable_core_rejects_a_design_of_another_cell_model():
    core_design = create_design([create_layer(0)], keys=SIGN, programmable=True)
    with pytest.raises(InputError, match="cell_model = 'sign'"):
        register_values(core_design, create_design([create_layer(0)]))
    other_core_design = core_design.replace(cell_model="chua-yang")
    sign_id, other_id = (
        register_values(design, design).register_map.checksum
        for design in (core_design, other_core_design)
    )
    assert sign_id != other_id
