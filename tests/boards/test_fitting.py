from functools import cache
from types import SimpleNamespace

import pytest

import dtcnn
from dtcnn.cost.resources import Resources
from dtcnn_boards.bitstream.clocking import select_clock
from dtcnn_boards.bitstream.project import BoardProject, generate_board_core
from dtcnn_boards.catalogue import find_board
from dtcnn_boards.devices import DEVICES
from dtcnn_boards.fitting import fitter
from dtcnn_boards.fitting.request import fit
from dtcnn_boards.reservations import BOARD_RESERVATIONS, parse_reserve, subtract_reservations
from dtcnn_boards.synthesis.estimate import ResourceEstimate, replace_stages
from dtcnn_boards.synthesis.synthesise import count_resources, synthesise
from dtcnn_boards.synthesis.video_mode import parse_video_mode
from dtcnn_rtl import generate


@pytest.fixture(scope="module")
def design(examples):
    return dtcnn.load(examples / "denoise.toml")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1080p60", ((1920, 1080), 60)),
        ("720P 29.97", ((1280, 720), 29.97)),
        ("4k30", ((3840, 2160), 30)),
        ("4Kp60", ((3840, 2160), 60)),
        ("800x600@75", ((800, 600), 75)),
    ],
)
def test_video_mode_is_parsed(text, expected):
    assert parse_video_mode(text) == expected


@pytest.mark.parametrize("text", ["", "1080p", "1080p0", "1081p60", "1080i60", "8x8@nan", "8x8@-1"])
def test_invalid_video_mode_is_rejected(text):
    with pytest.raises(dtcnn.InputError, match="1080p60"):
        parse_video_mode(text)


generate_cached = cache(generate)


@pytest.fixture
def mock_estimate(monkeypatch):
    """Estimate 500 LUTs per PE, and 8 block RAMs per stage, or 4 with `rows = 2`."""

    def create_estimate(design, device, progress):
        progress("measuring", 0, 2)
        lanes = design.hardware.lanes
        rows = design.hardware.rows
        shallow, deep = (
            Resources(500 * lanes * stages, 0, 8 // rows * stages, 0) for stages in (2, 4)
        )
        shallow_core = generate_cached(design.replace(steps=None, hardware={"stages": 2}))
        return ResourceEstimate(shallow_core, device, shallow, deep)

    monkeypatch.setattr(ResourceEstimate, "from_design", create_estimate)


@pytest.mark.parametrize(
    ("target", "steps", "expected"),
    [
        # The usable capacity is 20,644 LUTs and 56 block RAMs.
        ("1080p30", None, (14, 2, 2)),
        ("1080p30", 5, (5, 1, 1)),
        ("1080p60", 10, (10, 2, 2)),
        ("1080p120", None, (10, 4, 2)),
        (None, None, (10, 4, 2)),
        (None, 5, (5, 8, 1)),
    ],
)
def test_selected_stages_lanes_and_rows(design, mock_estimate, target, steps, expected):
    sized_design = design.replace(steps=steps, hardware={"width": 1920, "height": 1080})
    selected = fit(sized_design, "ecp5-25f", target, clock_mhz=100).design.hardware
    assert (selected.stages, selected.lanes, selected.rows) == expected


def test_infeasible_target_exits_1(cli, examples, mock_estimate):
    arguments = "fit", examples / "denoise.toml", "--device", "ecp5-25f", "--clock", 100
    outcome = cli(*arguments, "--target", "64x64@90000", "--stages", 20)
    assert (outcome.status, "block RAMs" in outcome.err) == (1, True)
    outcome = cli(*arguments, "--target", "66x64@90000")
    assert outcome.status == 1
    progress_line, error_line = outcome.err.splitlines()
    assert progress_line == "measuring..."
    assert "cannot reach" in error_line and "2 lanes" in error_line


@pytest.mark.parametrize(
    ("options", "expected_stages"),
    [
        # Each stage takes 8 of the 208 block RAMs.
        (["--device", "ecp5-85f"], 26),
        (["--board", "ulx3s-85f"], 25),
        (["--device", "ecp5-85f", "--reserve", "50%"], 13),
        (["--board", "ulx3s-85f", "--reserve", "brams=7"], 24),
    ],
)
def test_reserved_resources_stay_free(cli, examples, mock_estimate, options, expected_stages):
    fixed_options = "--size", "8x8", "--lanes", 1, "--clock", 100, "--json"
    result_data = cli("fit", examples / "denoise.toml", *options, *fixed_options).json
    assert (result_data["stages"], result_data["lanes"]) == (expected_stages, 1)


def test_reserve_is_parsed():
    capacity = Resources(1000, 2000, 30, 8)
    assert parse_reserve(" LUTs=5, brams=25%", capacity) == Resources(5, 0, 8, 0)
    for text in "", "5", "luts=-1", "rams=1", "luts=1,luts=2", "10%,dsps=1":
        with pytest.raises(dtcnn.InputError, match="reserve must be like"):
            parse_reserve(text, capacity)


@pytest.fixture
def routed_stage_counts(monkeypatch, mock_estimate):
    """Route at 200 MHz with up to five stages, and at 100 MHz with more."""
    stage_counts = []

    def route_design(design, *_, **__):
        stage_counts.append(design.hardware.stages)
        fmax_mhz = 200 if design.hardware.stages <= 5 else 100
        return SimpleNamespace(fmax_mhz=fmax_mhz, resources=Resources(1, 2, 3, 0), untimed_cells=())

    sample = SimpleNamespace(fmax_mhz=200, untimed_cells=())
    monkeypatch.setattr(ResourceEstimate, "route_shallow_core", lambda *_: sample)
    monkeypatch.setattr(fitter, "synthesise", route_design)
    return stage_counts


def test_result_is_routed_only_on_request(design, routed_stage_counts):
    estimated = fit(design, "ecp5-25f", "1080p60", lanes=1)
    assert (estimated.routed, estimated.clock_mhz, routed_stage_counts) == (False, 140, [])
    routed = fit(design, "ecp5-25f", "1080p60", lanes=1, route=True)
    assert (routed.routed, routed.clock_mhz, routed_stage_counts) == (True, 200, [7, 5])
    assert (routed.design.hardware.stages, routed.resources) == (5, (1, 2, 3, 0))


def test_rate_above_the_assumed_clock_is_decided_by_routing(design, routed_stage_counts):
    assert fit(design, "ecp5-25f", "1080p90", lanes=1, stages=2).frames_per_s > 90
    with pytest.raises(dtcnn.CheckError, match=r"200 MHz \(the routed Fmax"):
        fit(design, "ecp5-25f", "1080p100", lanes=1, stages=2)
    with pytest.raises(dtcnn.CheckError, match="block RAM's limit"):
        fit(design, "ecp5-25f", "1080p200", lanes=1, stages=2)
    assert routed_stage_counts == [2, 2]


def test_engine_keeps_its_steps_and_rejects_a_target(design, mock_estimate):
    engine = design.replace(steps=500, hardware={"core": "engine", "width": 6, "height": 6})
    selected = fit(engine, "ecp5-25f", clock_mhz=100).design
    assert (selected.steps, selected.hardware.stages, selected.hardware.rows) == (500, 7, 1)
    with pytest.raises(dtcnn.InputError, match="depends on the image"):
        fit(engine, "ecp5-25f", "64x64@60")


def test_invalid_options_are_rejected(cli, examples):
    arguments = "fit", examples / "denoise.toml", "--device", "ecp5-25f"
    cli(*arguments).assert_rejected("size is unknown")
    cli(*arguments, "--target", "0x0@60").assert_rejected("width")
    cli(*arguments, "--size", "8x8", "-o", examples / "denoise.toml").assert_rejected(
        "is an input too"
    )
    cli(*arguments, "--board", "icebreaker").assert_rejected("either --device or --board")
    cli(*arguments, "--reserve", "brams=57").assert_rejected("57 block RAMs", "--reserve")
    cli(*arguments[:2], "--board", "arty-a7", "--route").assert_rejected("omit --route")
    for clock in ("nan", 0, -1, 272):
        cli(*arguments, "--size", "8x8", "--clock", clock).assert_rejected("from 1 to 271 MHz")
    for stages in (0, -1, 10**9):
        cli(*arguments, "--size", "8x8", "--stages", stages).assert_rejected("stages")


@pytest.mark.slow
def test_estimate_is_within_15_percent_of_the_routed_core(cli, examples, tmp_path):
    options = "--device", "ecp5-25f", "--target", "720p60", "--stages", 9, "--json"
    result_data = cli(
        "fit", examples / "denoise.toml", *options, "-o", tmp_path / "fitted.toml"
    ).json
    synthesis = synthesise(dtcnn.load(tmp_path / "fitted.toml"), "ecp5-25f")
    for key, used_count in synthesis.resources.to_dict().items():
        assert result_data[key] == pytest.approx(used_count, rel=0.15)
    assert synthesis.fmax_mhz >= result_data["clock_mhz"]
    assert synthesis.passes_per_s >= result_data["frames_per_s"] >= 60


@pytest.mark.slow
def test_estimate_counts_the_deeper_output_fifo_of_a_long_chain(design):
    device = DEVICES["ecp5-25f"]
    video_design = design.replace(
        hardware={"width": 1920, "height": 8, "lanes": 2, "family": "ecp5"}
    )
    estimate = ResourceEstimate.from_design(video_design, device)
    used_count = count_resources(generate(replace_stages(video_design, 13))).brams
    assert estimate.predict_resources(13).brams == used_count
    assert estimate.find_max_stages(device.capacity._replace(brams=used_count)) == 13
    assert estimate.find_max_stages(device.capacity._replace(brams=used_count - 1)) == 12


@pytest.mark.slow
def test_board_reservation_covers_the_serial_link(design):
    board = find_board("tang-nano-9k")
    core = generate_board_core(design.replace(hardware={"stages": 1}), board, (640, 48))
    clock = select_clock(board, 1_000_000, None, is_multi_pass=False)
    total = BoardProject.from_core(board, core, clock).synthesise_netlist().resources
    remainder = subtract_reservations(total, BOARD_RESERVATIONS)
    assert remainder.is_within(count_resources(core, board.device.name))


def test_free_tasks_of_a_program_share_what_the_fixed_tasks_leave(cli, mock_estimate, tmp_path):
    (tmp_path / "program.toml").write_text(
        'task = [{ template = "edge", repeat = 2, hardware = { stages = 3 } },'
        ' { template = "paper-noise-removal", repeat = 2 }]'
    )
    options = "--device", "ecp5-85f", "--size", "8x8", "--lanes", 1, "--clock", 100, "--json"
    result_data = cli("fit", tmp_path / "program.toml", *options, "-o", tmp_path / "new.toml").json
    # Each stage takes 8 of the 208 block RAMs.
    assert (result_data["stages"], result_data["brams"]) == (26, 208)
    assert result_data["task_stages"] == {"task1": 3, "task2": 10}
    designs = dtcnn.load_any(tmp_path / "new.toml").designs.values()
    assert [design.hardware.stages for design in designs] == [3, 10]
    cli("fit", "skeleton", *options).assert_rejected("until-unchanged")


@pytest.mark.parametrize(
    ("device", "hardware", "saved_luts", "brams", "expected"),
    [
        # 20,644 usable LUTs hold 10 stages of 2,000 LUTs, and 28 DSP blocks allow 2 in each.
        ("ecp5-25f", {}, 100, 1, (11, 2)),
        ("ecp5-25f", {}, 10, 1, (10, None)),
        ("ecp5-25f", {}, 100, 7, (8, None)),
        ("ecp5-25f", {"dsp_products": 0}, 100, 1, (10, 0)),
        ("ice40-up5k", {}, 300, 1, (2, None)),
    ],
)
def test_dsp_products_are_selected_where_they_add_a_stage(
    monkeypatch, device, hardware, saved_luts, brams, expected
):
    def create_estimate(design, device, progress):
        count = design.hardware.dsp_products or 0
        stage = Resources(2000 - saved_luts * count, 0, brams, count)
        shallow, deep = (Resources(*(stages * used for used in stage)) for stages in (2, 4))
        shallow_core = generate_cached(design.replace(hardware={"stages": 2}))
        return ResourceEstimate(shallow_core, device, shallow, deep)

    monkeypatch.setattr(ResourceEstimate, "from_design", create_estimate)
    design = dtcnn.Design(
        positive="white",
        layer=[{"a": [0.31, 1.07, 0.77], "initial": "input"}],
        hardware={"width": 8, "height": 8, "core": "chain"} | hardware,
    )
    selected = fit(design, device, lanes=1, clock_mhz=40).design.hardware
    assert (selected.stages, selected.dsp_products) == expected
