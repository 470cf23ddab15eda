import math

import numpy as np
import pytest

import dtcnn
import dtcnn_boards
import dtcnn_rtl
from dtcnn_boards import Resources, lut_minimization

BLUR = dtcnn.Design(
    eta=0.35,
    steps=3,
    layers=[
        {
            "a": "[.07 .14 .07; .14 .16 .14; .07 .14 .07]",
            "initial": "input",
            "boundary": "zero-flux",
        }
    ],
)


@pytest.fixture
def image(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = dtcnn.read_image(examples / "camera.png")[80:208:4, 160:288:4]
    dtcnn.write_image("image.png", pixels)
    dtcnn.save(BLUR, "blur.toml")
    return pixels


def test_synthesis_overrules_the_estimate(image, monkeypatch):
    def count_reversed(core, device):
        """Report that only the typed taps in short formats are small."""
        design = core.source
        is_small = design.layers == BLUR.layers and design.fixed != BLUR.fixed
        return Resources(100 if is_small else 200, 0, 0, 0)

    monkeypatch.setattr(lut_minimization, "count_resources", count_reversed)
    result = dtcnn_boards.minimize_luts(BLUR, image, min_psnr=40, trials=20)
    assert result.design == dtcnn.minimize(BLUR, image, min_psnr=40, trials=20).design
    assert (result.luts_before, result.luts_after) == (200, 100)


def test_bad_options_are_rejected_before_the_search(cli, image):
    command = "minimize", "blur.toml", "image.png", "-o", "new.toml"
    cli(*command, "--device", "ecp5-25f").assert_rejected("--objective luts")
    cli(*command, "--objective", "area").assert_rejected("area")
    cli(*command, "--objective", "luts", "--device", "ecp6").assert_rejected("unknown device")
    for hardware, message in (
        ({"programmable": True}, "taps are registers"),
        ({"family": "ecp5"}, "primitives"),
        ({"lanes": 8, "width": 20}, "do not divide"),
    ):
        dtcnn.save(BLUR.replace(hardware=hardware), "blur.toml")
        cli(*command, "--objective", "luts", "--device", "xc7a35t").assert_rejected(message)


@pytest.mark.slow
def test_command_writes_a_smaller_design_with_the_same_output(cli, image):
    options = "--objective", "luts", "--device", "ecp5-25f", "--min-psnr", 40, "--json"
    outcome = cli("minimize", "blur.toml", "image.png", "-o", "new.toml", *options)
    summary = outcome.json
    new = dtcnn.load("new.toml")
    errors = dtcnn.simulate(new, image).output - dtcnn.simulate_float(BLUR, image).output
    assert 10 * math.log10(4 / np.mean(errors**2)) >= 40
    assert summary["guarantee"] == dtcnn.check(new).guarantee == "symmetric"
    for key, design in ("luts_before", BLUR), ("luts_after", new):
        assert (
            summary[key] == dtcnn_boards.count_resources(dtcnn_rtl.generate(design, (32, 32))).luts
        )
    assert summary["luts_formats_only"] > 1.2 * summary["luts_after"]
    assert "Synthesising" in outcome.err
