import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

import dtcnn
from dtcnn.cost.devices import PARTS
from dtcnn.cost.resources import Resources
from dtcnn_boards.devices import DEVICES, find_device
from dtcnn_boards.synthesis.netlist import (
    CORE_MODULE,
    Netlist,
    list_core_read_commands,
    synthesise_netlist,
)
from dtcnn_boards.synthesis.place_and_route import (
    REPORT_FILENAME,
    PnrResult,
    RouterMonitor,
    place_and_route,
)
from dtcnn_boards.synthesis.synthesise import count_resources, synthesise
from dtcnn_boards.synthesis.wrapper import synthesise_wrapped_core
from dtcnn_rtl import generate

SMALL_CORE_OPTIONS = "--size", "64x48", "--stages", 1


@pytest.fixture(scope="module")
def design(examples):
    keys = {"width": 64, "height": 48, "stages": 1}
    return dtcnn.load(examples / "denoise.toml").replace(hardware=keys)


@pytest.mark.slow
def test_results_match_the_nextpnr_log_and_are_cached(cli, examples, forbid_synthesis_tools):
    arguments = "synth", examples / "denoise.toml", "--device", "ice40-up5k", *SMALL_CORE_OPTIONS
    result_data = cli(*arguments, "--json").json
    log = Path(result_data["log"]).read_text()
    assert result_data["luts"] == int(re.search(r"ICESTORM_LC: +(\d+)", log)[1])
    assert result_data["brams"] == int(re.search(r"ICESTORM_RAM: +(\d+)", log)[1]) > 0
    assert result_data["fmax_mhz"] == float(re.findall(r"Max frequency.*?([\d.]+) MHz", log)[-1])
    assert result_data["ffs"] > result_data["wrapper"]["ffs"] > result_data["dsps"] == 0
    assert result_data["frames_per_s"] == pytest.approx(result_data["fmax_mhz"] * 1e6 / (65 * 48))
    assert result_data["cell_updates_per_s"] == pytest.approx(result_data["frames_per_s"] * 64 * 48)
    delay = sum(arc["delay_ns"] for arc in result_data["critical_path"])
    assert 1000 / delay == pytest.approx(result_data["fmax_mhz"], rel=0.01)

    forbid_synthesis_tools()
    table = cli(*arguments, "--path").out
    for expected_text in (
        "LUTs",
        "flip-flops",
        "block RAMs",
        "DSP",
        "Fmax",
        "frames/s",
        "clk-to-q",
    ):
        assert expected_text in table


def test_wrapper_prevents_logic_from_being_optimised_away(design):
    core = generate(design)
    device = find_device("ice40-up5k")
    read_commands = [*list_core_read_commands(core, device), "rename -top top"]
    unwrapped = synthesise_netlist(
        {f"{CORE_MODULE}.v": core.verilog}, read_commands, device
    ).resources
    wrapped = count_resources(core, device.name)
    assert (wrapped.ffs, wrapped.brams) == (unwrapped.ffs, unwrapped.brams)
    assert wrapped.luts == pytest.approx(unwrapped.luts, rel=0.05)


def create_pnr_result(
    directory, mhz, *, brams=1, has_read_first_ram=False, speed=8, missing_key=None
):
    sites = {"TRELLIS_COMB": 9, "TRELLIS_FF": 8, "DP16KD": brams, "MULT18X18D": 0}
    report = {
        "fmax": {} if missing_key == "fmax" else {"clk": {"achieved": mhz}},
        "utilization": {
            site: {"used": count} for site, count in sites.items() if site != missing_key
        },
    }
    (directory / REPORT_FILENAME).write_text(json.dumps(report))
    modules = {"top": Resources(1, 1, brams, 0)}
    return PnrResult(
        Netlist(directory, find_device("ecp5-25f", speed), modules, has_read_first_ram), directory
    )


@pytest.mark.parametrize(
    ("mhz", "keys", "expected"),
    [
        (300, {}, 271),
        (250, {}, 250),
        (300, {"speed": 6}, 212),
        (300, {"has_read_first_ram": True}, 214),
        (300, {"brams": 0}, 300),
    ],
)
def test_block_ram_limit_caps_fmax(tmp_path, mhz, keys, expected):
    assert create_pnr_result(tmp_path, mhz, **keys).fmax_mhz == expected


def test_missing_report_value_is_an_error(tmp_path):
    with pytest.raises(dtcnn.ToolError, match="no clock frequency"):
        _ = create_pnr_result(tmp_path, 100, missing_key="fmax").fmax_mhz
    with pytest.raises(dtcnn.ToolError, match="no count of block RAMs"):
        _ = create_pnr_result(tmp_path, 100, missing_key="DP16KD").resources


def test_capacity_error_names_the_resource(cli, examples):
    wide_options = "--size", "4096x4", "--stages", 1
    outcome = cli("synth", examples / "denoise.toml", "--device", "ice40-up5k", *wide_options)
    outcome.assert_rejected("does not fit", "block RAMs", "has 30", "fewer stages", status=1)


@pytest.mark.slow
def test_oversized_core_is_rejected_before_synthesis(cli, examples):
    deep_options = "--size", "64x48", "--stages", 1000
    outcome = cli("synth", examples / "denoise.toml", "--device", "ice40-up5k", *deep_options)
    outcome.assert_rejected("does not fit", "needs about", "use at most", status=1)


def test_oversized_frame_buffer_is_rejected():
    keys = {"core": "engine", "stages": 1, "width": 256, "height": 256}
    with pytest.raises(dtcnn.CheckError, match=r"does not fit: a frame of 256 x 256.*block RAM"):
        synthesise(dtcnn.load("hole-filler").replace(hardware=keys), "ice40-up5k")


@pytest.mark.slow
def test_program_with_an_engine_is_multi_pass(cli, tmp_path):
    tasks = '[[task]]\nname = "a"\ntemplate = "edge"\n[[task]]\nname = "b"\n'
    (tmp_path / "two.toml").write_text(tasks + 'template = "hole-filler"\nhardware.core = "engine"')
    result_data = cli(
        "synth", tmp_path / "two.toml", "--device", "xc7a35t", *SMALL_CORE_OPTIONS, "--json"
    ).json
    assert (result_data["pes"], result_data["one_pass_assumed"]) == (2, True)
    assert result_data["luts"] > 0


def test_overflow_after_packing_is_a_capacity_error(design, monkeypatch):
    device = find_device("ice40-up5k")
    netlist = synthesise_wrapped_core(generate(design), device)
    # With a smaller part, nextpnr itself runs out of logic cells.
    capacity = Resources(netlist.resources.luts, 5280, 30, 8)
    monkeypatch.setitem(PARTS, device.name, PARTS[device.name]._replace(capacity=capacity))
    small_device = replace(device, part_arguments=("--lp384",), package="qn32")
    with pytest.raises(dtcnn.CheckError, match=r"does not fit: it needs [\d,]+ LUTs"):
        place_and_route(replace(netlist, device=small_device), [], {})


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--device", "ecp5"], "ecp5-25f"),
        (["--device", "ecp5-25f", "--speed", 5], "6, 7 or 8"),
        (["--device", "ice40-up5k", "--speed", 8], "only to the ECP5"),
        (["--device", "ecp5-25f", "--seed", -1], "seed"),
        (["--device", "ecp5-25f", "--placer", "best"], "heap"),
        (["--device", "ecp5-25f", "--lanes", 3], "1, 2, 4 or 8"),
    ],
)
def test_invalid_options_are_rejected(cli, examples, options, expected_text):
    cli("synth", examples / "denoise.toml", *SMALL_CORE_OPTIONS, *options).assert_rejected(
        expected_text
    )


def test_primitives_of_another_family_are_rejected(design):
    with pytest.raises(dtcnn.InputError, match='family = "ecp5"'):
        synthesise(design.replace(hardware={"family": "ecp5", "width": 640}), "ice40-up5k")


def test_help_lists_every_device(cli):
    text = "".join(cli("synth", "--help").out.split())
    assert all(name in text for name in DEVICES)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["ecp5-25f", "gowin-gw1nr-9", "xc7a35t"])
def test_ecp5_gowin_and_xilinx_synthesise(design, device):
    # ALU is also the name of a Gowin cell.
    result = synthesise(design.replace(name="ALU", hardware={"width": 640}), device)
    assert min(result.resources[:3]) > 0 == result.resources.dsps
    assert (result.fmax_mhz is None) == (device == "xc7a35t")
    if result.critical_path:
        assert any(arc.name.startswith("core.") for arc in result.critical_path)


def test_stalled_router_is_aborted():
    monitor = RouterMonitor(lambda *_: None)
    report_line = (
        "Info:    2863000 |  2854041       7892 | 1000     0 |      {}|       0.22     580.06|"
    )
    monitor.parse_line("Info: Routing 9000 arcs.")
    for unrouted_count in range(8000, 3390, -2):
        monitor.parse_line(report_line.format(unrouted_count))
    with pytest.raises(dtcnn.CheckError, match="stalled with 3,390"):
        for _ in range(1000):
            monitor.parse_line(report_line.format(3390))
