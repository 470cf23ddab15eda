"""The choice of nextpnr's placer."""

from types import SimpleNamespace

import pytest

from dtcnn.cost import Resources
from dtcnn_boards.devices import find_device
from dtcnn_boards.synthesis.place_and_route import PlacerOptions


@pytest.mark.parametrize(
    ("device", "luts", "dsps", "expected"),
    [
        ("ecp5-85f", 1_000, 0, "heap"),
        ("ecp5-85f", 10_000, 0, "static"),
        ("ecp5-85f", 10_000, 64, "heap"),
        ("ecp5-85f", 50_000, 128, "static"),
        ("ice40-up5k", 5_000, 0, "heap"),
    ],
)
def test_default_placer_depends_on_the_size_and_the_dsp_blocks(device, luts, dsps, expected):
    netlist = SimpleNamespace(resources=Resources(luts, 0, 0, dsps), device=find_device(device))
    assert PlacerOptions().to_arguments(netlist) == ["--seed", "1", "--placer", expected]
    assert PlacerOptions(placer="sa").to_arguments(netlist)[-1] == "sa"


@pytest.mark.parametrize(("luts", "expected"), [(10_000, "heap"), (50_000, "static")])
def test_easy_clock_uses_the_heap_placer_unless_the_core_is_large(luts, expected):
    netlist = SimpleNamespace(resources=Resources(luts, 0, 0, 0), device=find_device("ecp5-85f"))
    assert PlacerOptions(has_slack=True).to_arguments(netlist)[-1] == expected
