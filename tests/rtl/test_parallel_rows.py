"""Several rows in one burst, on the chain and on the engine."""

import pytest

import dtcnn
from dtcnn.errors import InputError
from dtcnn.planning.memories import select_bank_depth
from dtcnn_rtl import generate
from dtcnn_sim import verify
from dtcnn_sim.scoreboard import checks

CROSS = [[0, 1, 0], [-1, 1, 0], [0, -0.5, 0]]


def create_design(layer=None, steps=None, **hardware):
    return dtcnn.Design(
        positive="white",
        eta=0.5,
        certify=False,
        steps=steps,
        layers=[{"a": CROSS, "b": 0.5, "initial": "input"} | (layer or {})],
        fixed={"frac_bits": 3, "coef_frac_bits": 1},
        hardware={"width": 8, "height": 7, "lanes": 4, "rows": 4, "stages": 2} | hardware,
    )


CASES = {
    "chain, 4 rows": create_design(),
    "chain, 8 rows at a run-time size": create_design(
        {"boundary": "zero-flux"}, lanes=8, rows=8, height=10, stages=1, runtime_size=True
    ),
    "engine, 2 rows, aligned": create_design(steps=4, core="engine", lanes=2, rows=2, height=4),
    "engine, 4 rows, B across rows and a shorter last pass": create_design(
        {"b": CROSS}, steps=3, core="engine", family="ecp5"
    ),
    "engine, 2 rows at a run-time size in external memory": create_design(
        steps=2, core="engine", lanes=2, rows=2, stages=1, runtime_size=True, memory="axi"
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_parallel_rows_match_the_model(name, fastest_simulator):
    result = verify(generate(CASES[name]), simulator=fastest_simulator, thorough=True)
    assert not result.failures
    assert result.check(checks.STATE).verdict == "passed"


@pytest.mark.parametrize(
    ("hardware", "message"),
    [
        ({"rows": 3}, "rows: should be 1, 2, 4 or 8, not 3"),
        ({"rows": 8}, "rows = 8 needs at least one lane for each row"),
        ({"core": "processor"}, 'core = "processor" needs rows = 1, not 4'),
    ],
)
def test_unsupported_row_count_is_rejected(hardware, message):
    with pytest.raises(InputError, match=message):
        generate(create_design(**hardware))


def test_vertically_periodic_engine_rejects_parallel_rows():
    with pytest.raises(InputError, match="periodic frame one row at a time, got rows = 4"):
        generate(create_design({"boundary": "periodic"}, steps=2, core="engine"))


@pytest.mark.parametrize(
    ("depth", "width", "expected"),
    [(14_400, 192, 2048), (16_384, 4, 16_384), (6000, 8, 4096), (300_000, 19, 16_384)],
)
def test_frame_buffer_banks_are_the_deepest_that_need_fewest_blocks(depth, width, expected):
    assert select_bank_depth(depth, width) == expected
