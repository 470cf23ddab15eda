import re
from types import SimpleNamespace

import pytest

import dtcnn
from dtcnn_boards import Resources, build, catalogue
from dtcnn_boards.bitstream import builder
from dtcnn_boards.bitstream.clocking import select_clock
from dtcnn_boards.bitstream.manifest import BuildManifest, compute_sha256
from dtcnn_boards.bitstream.packing import Packer
from dtcnn_boards.bitstream.project import BoardProject, constrain_to_board, generate_board_core
from dtcnn_boards.catalogue import find_board, list_board_names
from dtcnn_boards.synthesis.capacity import CapacityError
from dtcnn_boards.synthesis.estimate import ResourceEstimate
from dtcnn_boards.synthesis.timing_graph import TimingArc
from dtcnn_rtl import generate

SMALL_CORE_OPTIONS = "--size", "64x48", "--stages", 1


def test_help_lists_every_board(cli):
    text = "".join(cli("build", "--help").out.split())
    assert list_board_names() == ["arty-a7", "icebreaker", "tang-nano-9k", "ulx3s-85f"]
    assert all(name in text for name in list_board_names())


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--board", "ulx3s"], "ulx3s-85f"),
        (["--board", "icebreaker", "--baud", 0], "--baud must be"),
        (["--board", "ulx3s-85f", "--baud", 3_125_000], "to 3,000,000 for the USB serial bridge"),
        (["--board", "tang-nano-9k", "--baud", 3_375_000], "to 3,000,000"),
        (["--board", "tang-nano-9k", "--baud", 1200], "from 1,201"),
        (["--board", "icebreaker", "--clock", 1000], "nearest is"),
        (["--board", "icebreaker", "--clock", "nan"], "cannot generate"),
        (["--board", "arty-a7", "--clock", 50], "nearest is 100"),
        (["--board", "arty-a7", "--baud", 12_000_000], "cannot generate"),
    ],
)
def test_invalid_options_write_nothing(cli, examples, tmp_path, options, expected_text):
    cli(
        "build", examples / "denoise.toml", *SMALL_CORE_OPTIONS, "-o", tmp_path, *options
    ).assert_rejected(expected_text)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("board", "clock", "speed", "signature"),
    [
        ("icebreaker", None, None, b"\x7e\xaa\x99\x7e"),
        ("tang-nano-9k", 54, None, b"1010010111000011"),
        ("ulx3s-85f", 100, 6, b"LFE5U-85F-6CABGA381"),
    ],
)
def test_bitstream_meets_timing_and_is_cached(
    cli, examples, tmp_path, monkeypatch, forbid_synthesis_tools, board, clock, speed, signature
):
    monkeypatch.setenv("DTCNN_CACHE", str(tmp_path / "a cache"))
    monkeypatch.chdir(tmp_path)
    arguments = [
        "build",
        examples / "denoise.toml",
        "--board",
        board,
        *SMALL_CORE_OPTIONS,
        "--json",
    ]
    arguments += ["--clock", clock] if clock else []
    result_data = cli(*arguments, "-o", "my build").json
    bitstream = tmp_path / result_data["bitstream"]
    assert result_data["timing_met"] and result_data["fmax_mhz"] >= result_data["clock_mhz"]
    assert (result_data["speed_grade"], result_data["pll"]) == (speed, clock is not None)
    assert signature in bitstream.read_bytes()[:1000]
    assert (
        f"at {result_data['clock_mhz']:.2f} MHz" in (bitstream.parent / "nextpnr.log").read_text()
    )
    manifest = BuildManifest.from_directory(bitstream.parent)
    assert manifest.bitstream_sha256 == compute_sha256(bitstream)
    assert re.fullmatch("[0-9a-f]{16}", manifest.design_hash)
    assert {"dtcnn", "amaranth", "yosys"} < manifest.tools.keys()

    forbid_synthesis_tools()
    assert cli(*arguments, "-o", "again").json["bitstream_sha256"] == compute_sha256(bitstream)


@pytest.mark.slow
def test_missed_timing_exits_1_and_writes_nothing(cli, examples, tmp_path):
    options = "--board", "icebreaker", "--clock", 140, "-o", tmp_path, "--json"
    outcome = cli("build", examples / "denoise.toml", *SMALL_CORE_OPTIONS, *options)
    outcome.assert_rejected("timing was missed", "the path from", "--clock", status=1)
    assert (outcome.json["timing_met"], outcome.json["bitstream"]) == (False, None)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_engine_meets_timing_with_a_pll(tmp_path):
    design = dtcnn.load("hole-filler").replace(hardware={"core": "engine", "stages": 1})
    manifest = build(design, "icebreaker", tmp_path, size=(32, 24)).manifest
    assert (manifest.core, manifest.pll, manifest.timing_met) == ("engine", True, True)


@pytest.mark.slow
def test_oversized_design_exits_1(cli, examples, tmp_path):
    options = "--board", "icebreaker", "--size", "4096x4", "--stages", 1, "-o", tmp_path
    cli("build", examples / "denoise.toml", *options).assert_rejected(
        "block RAMs", "fewer", status=1
    )


@pytest.mark.slow
def test_vivado_project_contains_no_user_text(cli, examples, tmp_path):
    name = 'top"; [oddname] $oddname\n{'
    dtcnn.save(dtcnn.load(examples / "denoise.toml").replace(name=name), tmp_path / "design.toml")
    directory = tmp_path / "[odd] $directory"
    options = "--board", "arty-a7", "-o", directory, "--json"
    result_data = cli("build", tmp_path / "design.toml", *SMALL_CORE_OPTIONS, *options).json
    assert (result_data["bitstream"], result_data["timing_met"], result_data["design"]) == (
        None,
        None,
        name,
    )
    script = (directory / "top.tcl").read_text()
    assert "-part xc7a35ticsg324-1L" in script
    sources = re.findall(r"^(?:add_files|read_xdc) (\S+)$", script, re.MULTILINE)
    assert sorted(sources) == ["dtcnn_core.v", "top.v", "top.xdc"]
    for file in ["top.tcl", *sources]:
        assert not re.search(r"oddname|\[odd\]|\$directory", (directory / file).read_text())
    constraints = (directory / "top.xdc").read_text()
    assert re.findall(r"LOC (\w+)", constraints) == ["E3", "A9", "D10"]
    assert "-period 10.0" in constraints
    cli("board", "flash", directory).assert_rejected("vivado -mode batch")

    (directory / "top.bit").write_text("a bitstream of these sources")
    assert cli("build", tmp_path / "design.toml", *SMALL_CORE_OPTIONS, *options).status == 0
    assert (directory / "top.bit").exists()
    assert cli("build", examples / "denoise.toml", *SMALL_CORE_OPTIONS, *options).status == 0
    cli("board", "flash", directory).assert_rejected("vivado -mode batch")
    [stale_bitstream] = directory.glob("stale-*.bit")
    assert stale_bitstream.read_text() == "a bitstream of these sources"


@pytest.mark.slow
def test_board_added_as_one_module_builds(cli, examples, tmp_path, monkeypatch):
    (tmp_path / "icesugar.py").write_text(
        "from amaranth_boards.icesugar import ICESugarPlatform\n"
        "from dtcnn_boards.board import Board\n"
        "BOARD = Board(ICESugarPlatform, 'ice40-up5k', loader='ice40_generic', package='sg48')\n"
    )
    monkeypatch.setattr(catalogue, "__path__", [*catalogue.__path__, str(tmp_path)])
    options = "--board", "icesugar", "-o", tmp_path / "out", "--json"
    assert cli("build", examples / "denoise.toml", *SMALL_CORE_OPTIONS, *options).json["timing_met"]


@pytest.mark.parametrize(
    ("clock", "expected_clocks", "is_timing_met"), [(None, [30, 18], True), (30, [30], False)]
)
@pytest.mark.slow
def test_only_a_default_clock_is_lowered_after_missed_timing(
    tmp_path, monkeypatch, clock, expected_clocks, is_timing_met
):
    clocks = []
    arc = TimingArc("routing", 1, "a net")
    report_values = {
        "fmax_mhz": 20,
        "routed_mhz": 20,
        "untimed_cells": (),
        "resources": Resources(1, 1, 1, 0),
    }
    pnr_result = SimpleNamespace(directory=tmp_path, critical_path=[arc], **report_values)
    for name in ("nextpnr.log", "top.bin"):
        (tmp_path / name).touch()
    monkeypatch.setattr(Packer, "pack_bitstream", lambda *_: tmp_path / "top.bin")
    monkeypatch.setattr(
        builder,
        "_route_project",
        lambda project, *_: clocks.append(project.clock.mhz) or pnr_result,
    )
    design = dtcnn.load("hole-filler").replace(hardware={"core": "engine", "stages": 1})
    result = build(design, "icebreaker", tmp_path / "out", size=(8, 8), clock_mhz=clock)
    assert (clocks, result.manifest.timing_met, (tmp_path / "out").exists()) == (
        expected_clocks,
        is_timing_met,
        is_timing_met,
    )


@pytest.mark.parametrize(
    ("stated_keys", "luts_per_stage", "expected_stages"),
    # 3,688 of the UP5K's LUTs are usable next to the link.
    [({}, 100, 8), ({}, 600, 6), ({}, 4000, 1), ({"core": "engine", "stages": 3}, 4000, 3)],
)
@pytest.mark.slow
def test_only_a_default_engine_depth_is_lowered_to_fit(
    tmp_path, monkeypatch, stated_keys, luts_per_stage, expected_stages
):
    def create_estimate(core, device, progress):
        samples = (Resources(luts_per_stage * stages, 0, 0, 0) for stages in (2, 4))
        return ResourceEstimate(core, device, *samples)

    monkeypatch.setattr(ResourceEstimate, "from_core", create_estimate)
    monkeypatch.setattr(builder, "_write_bitstream", lambda project, *_: project.core)
    design = dtcnn.load("hole-filler").replace(hardware=stated_keys)
    core = build(design, "icebreaker", tmp_path, size=(8, 8))
    assert (core.kind, core.stages) == ("engine", expected_stages)


def test_default_engine_depth_in_a_pipeline_is_lowered_to_fit(tmp_path, monkeypatch):
    def create_estimate(design, device, progress):
        samples = (Resources(600 * stages, 0, 0, 0) for stages in (2, 4))
        return ResourceEstimate(generate(design.replace(hardware={"stages": 2})), device, *samples)

    monkeypatch.setattr(ResourceEstimate, "from_design", create_estimate)
    monkeypatch.setattr(builder, "_write_bitstream", lambda project, *_: project.core)
    designs = dtcnn.load("edge").replace(hardware={"stages": 2}), dtcnn.load("hole-filler")
    tasks = [dtcnn.Task(name=design.name, design=design) for design in designs]
    core = build(dtcnn.Program(tasks=tasks), "icebreaker", tmp_path, size=(8, 8))
    assert [instance.core.stages for instance in core.instances] == [2, 3]


@pytest.mark.parametrize(("stated_keys", "has_hint"), [({}, True), ({"stages": 2}, False)])
def test_capacity_error_of_a_default_chain_suggests_the_engine(
    tmp_path, monkeypatch, stated_keys, has_hint
):
    def raise_capacity_error(*_):
        raise CapacityError("the design does not fit")

    monkeypatch.setattr(builder, "_write_bitstream", raise_capacity_error)
    design = dtcnn.load("edge").replace(hardware=stated_keys)
    with pytest.raises(CapacityError) as raised:
        build(design, "icebreaker", tmp_path, size=(8, 8))
    assert ('core = "engine"' in str(raised.value)) == has_hint


def test_ulx3s_pulls_up_the_esp32_gpio0_pin_of_both_revisions():
    board = find_board("ulx3s-85f")
    core = generate_board_core(dtcnn.load("edge").replace(hardware={"stages": 1}), board, (8, 8))
    clock = select_clock(board, 1_000_000, None, is_multi_pass=False)
    constraints = BoardProject.from_core(board, core, clock).files["top.lpf"]
    for site in "L2", "F1":
        port = re.search(rf'COMP ("\w+") SITE "{site}"', constraints)[1]
        assert re.search(f"PORT {port} .*PULLMODE=UP", constraints)


@pytest.mark.parametrize(("board", "expected"), [("tang-nano-9k", 0), ("icebreaker", None)])
def test_default_build_avoids_untimed_dsp_blocks(board, expected):
    design = dtcnn.load("edge").replace(hardware={"programmable": True})
    assert constrain_to_board(design, find_board(board)).hardware.dsp_products == expected


@pytest.mark.parametrize(
    ("board", "hardware", "expected"),
    [
        ("ulx3s-85f", {"core": "processor"}, "ecp5"),
        ("ulx3s-85f", {"programmable": True}, "ecp5"),
        ("ulx3s-85f", {"programmable": True, "family": "portable"}, "portable"),
        ("ulx3s-85f", {}, "portable"),
        ("icebreaker", {"programmable": True}, "portable"),
    ],
)
def test_multipliers_default_to_the_primitives_of_an_ecp5_board(board, hardware, expected):
    design = dtcnn.load("edge").replace(hardware=hardware)
    assert constrain_to_board(design, find_board(board)).hardware.family == expected


@pytest.mark.slow
def test_processor_bitstream_meets_the_ulx3s_clock(tmp_path):
    design = dtcnn.load("edge").replace(
        fixed={"frac_bits": 5, "coef_frac_bits": 2},
        hardware={"core": "processor", "stages": 1, "images": 2, "instructions": 8},
    )
    result = builder.build(design, "ulx3s-85f", tmp_path, size=(16, 12))
    assert result.manifest.timing_met and result.manifest.fmax_mhz >= 75
    assert result.resources.dsps
    assert b"LFE5U-85F" in (tmp_path / "top.bit").read_bytes()[:100]


@pytest.mark.parametrize(
    ("fmax_mhz", "untimed_cells", "expected"),
    [(30, (), True), (30, ("MULT9X9",), None), (20, ("MULT9X9",), False)],
)
def test_timing_is_met_only_if_every_path_is_timed(fmax_mhz, untimed_cells, expected):
    pnr_result = SimpleNamespace(fmax_mhz=fmax_mhz, untimed_cells=untimed_cells)
    project = SimpleNamespace(display=None, clock=SimpleNamespace(mhz=27))
    assert builder._is_timing_met(project, pnr_result) is expected
