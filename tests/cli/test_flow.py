"""`dtcnn flow`."""

import re
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

import dtcnn
import dtcnn_cli.flow
from dtcnn.cost.resources import Resources
from dtcnn_sim.backends import registry


@pytest.fixture
def work_directory(examples, tmp_path, monkeypatch):
    """A directory with a space in its name, with a design and a crop of the noisy horse."""
    directory = tmp_path / "my work"
    directory.mkdir()
    monkeypatch.chdir(directory)
    shutil.copy(examples / "denoise.toml", "design.toml")
    dtcnn.write_image("in.png", dtcnn.read_image(examples / "horse-noisy.png")[100:116, 20:44])
    return directory


@pytest.fixture
def no_cocotb(monkeypatch):
    monkeypatch.setitem(sys.modules, "cocotb", None)


def edit_design(**keys):
    dtcnn.save(dtcnn.load("design.toml").replace(**keys), "design.toml")


def test_example_is_denoised_certified_and_cosimulated(cli, examples, tmp_path, no_cocotb):
    design = examples / "denoise.toml"
    image = examples / "horse-noisy.png"
    result = cli("flow", design, image, "-o", tmp_path, "--json")
    assert result.status == 0
    result_data = result.json
    assert (
        result_data["passed"]
        and result_data["certificate"]["certified"]
        and result_data["mismatches"] == 0
    )
    assert {check["verdict"] for check in result_data["checks"]} == {"passed"}
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        "output.png",
        "denoise.v",
        "report.html",
    }

    noisy = dtcnn.read_image(image)
    cleaned = dtcnn.read_image(tmp_path / "output.png")
    assert np.array_equal(cleaned, dtcnn.simulate(dtcnn.load(design), noisy).pixels)
    expected = dtcnn.read_image(examples / "horse.png") > 127
    assert np.mean((cleaned > 127) != expected) < np.mean((noisy > 127) != expected) / 10

    page = (tmp_path / "report.html").read_text()
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 8
    assert result_data["simulators"] == ["cxxrtl"]
    assert "not run" in page and "cocotb is not installed" in page
    assert "cocotb is not installed" in result_data["cocotb_skip_reason"]


def test_installed_simulator_runs_the_cocotb_testbench(cli, work_directory, monkeypatch):
    if not registry.get_backend("icarus").is_available():
        pytest.skip("Icarus Verilog is not installed")
    monkeypatch.setattr("dtcnn_sim.backends.registry.COCOTB_SIMULATORS", ("icarus",))
    result_data = cli("flow", "design.toml", "in.png", "-o", "out", "--json").json
    assert result_data["passed"] and result_data["simulators"] == ["cxxrtl", "icarus"]
    assert "cocotb on icarus" in (work_directory / "out/report.html").read_text()


def test_short_chain_fails_with_the_required_stage_count(cli, work_directory, no_cocotb):
    settled_step = dtcnn.simulate(
        dtcnn.load("design.toml"), dtcnn.read_image("in.png")
    ).settled_step
    edit_design(name="<script>alert(1)</script>", hardware={"stages": 2})
    result = cli("flow", "design.toml", "in.png", "-o", "out")
    assert result.status == 1
    page = (work_directory / "out/report.html").read_text()
    assert (
        f"needs {settled_step + 1} stages" in result.out
        and f"needs {settled_step + 1} stages" in page
    )
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_reduced_design_reports_changed_pixels_and_savings(
    cli, work_directory, examples, no_cocotb, monkeypatch
):
    def count_layers(core):
        return Resources(*[len(core.layers)] * len(Resources._fields))

    # Synthesis is too slow for this tier, so every resource count is the layer count.
    monkeypatch.setattr("dtcnn_boards.synthesis.synthesise.count_resources", count_layers)
    dtcnn.write_image("in.png", dtcnn.read_image("in.png")[:4, :8])
    design = dtcnn.load(examples / "right-edges.toml").replace(hardware={"stages": 2})
    dtcnn.save(design.replace(reduce={"preserve": "mosaic"}), "design.toml")
    result_data = cli("flow", "design.toml", "in.png", "-o", "out", "--json").json
    assert result_data["resources"]["before"]["luts"] == 3
    assert result_data["resources"]["after"]["luts"] == result_data["reduction"]["layers_after"] < 3
    page = (work_directory / "out/report.html").read_text()
    assert f"Changed pixels</th><td>{result_data['changed_pixels']} of" in page


@pytest.mark.slow
def test_injected_fault_fails_and_writes_a_waveform(cli, work_directory, no_cocotb, monkeypatch):
    original_core_for = dtcnn_cli.flow.core_for

    def generate_with_wrong_eta(design, *arguments, **options):
        core = original_core_for(design, *arguments, **options)
        faulty_design = design.replace(eta=0.5, hardware={"stages": core.stages})
        return replace(
            core, verilog=original_core_for(faulty_design, *arguments, **options).verilog
        )

    monkeypatch.setattr(dtcnn_cli.flow, "core_for", generate_with_wrong_eta)
    result = cli("flow", "design.toml", "in.png", "-o", "out", "--json")
    assert result.status == 1
    assert result.json["first_mismatch"]["step"] == 1
    assert "$enddefinitions" in (work_directory / result.json["waveform"]).read_text()

    monkeypatch.setattr(dtcnn_cli.flow, "core_for", original_core_for)
    assert cli("flow", "design.toml", "in.png", "-o", "out").status == 0
    assert not (work_directory / result.json["waveform"]).exists()


@pytest.mark.parametrize(
    ("edit", "image", "cause", "status"),
    [
        (("", ""), "absent.png", "absent.png", 2),
        (("[[layer]]", "[[layer"), "in.png", "not valid TOML", 2),
        (("eta = 0.625", "eta = 1.5"), "in.png", "eta", 2),
        (("state_bits = 12", "state_bits = 8"), "in.png", "cannot hold +1", 2),
        (("eta = 0.625", "eta = 0.75"), "in.png", "eta_max", 1),
        (("[fixed]", '[fixed]\nrounding = "floor"'), "in.png", "toward-zero", 1),
    ],
)
def test_rejection_is_one_line_and_writes_nothing(cli, work_directory, edit, image, cause, status):
    design = work_directory / "design.toml"
    design.write_text(design.read_text().replace(*edit))
    cli("flow", design, image, "-o", "out").assert_rejected(cause, status=status)
    assert {path.name for path in work_directory.iterdir()} == {"design.toml", "in.png"}


def test_interrupt_writes_no_files(cli, work_directory, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(dtcnn_cli.flow, "cosimulate_core", interrupt)
    assert cli("flow", "design.toml", "in.png", "-o", "out").status == 130
    assert {path.name for path in work_directory.iterdir()} == {"design.toml", "in.png"}


def test_input_is_never_overwritten(cli, work_directory):
    shutil.copy("in.png", "output.png")
    cli("flow", "design.toml", "output.png", "-o", ".").assert_rejected("is an input too")
    assert (work_directory / "output.png").read_bytes() == (work_directory / "in.png").read_bytes()
