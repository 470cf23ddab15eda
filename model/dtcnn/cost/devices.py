"""The family and the capacity of each supported FPGA."""

from typing import NamedTuple

from dtcnn.cost.resources import Resources
from dtcnn.errors import InputError


class Part(NamedTuple):
    """An FPGA. `family` is its family's name in `dtcnn.toolchain.synthesis`."""

    name: str
    family: str
    capacity: Resources


PARTS = {
    part.name: part
    for part in (
        Part("ice40-up5k", "ice40", Resources(5280, 5280, 30, 8)),
        Part("ecp5-25f", "ecp5", Resources(24288, 24288, 56, 28)),
        Part("ecp5-45f", "ecp5", Resources(43848, 43848, 108, 72)),
        Part("ecp5-85f", "ecp5", Resources(83640, 83640, 208, 156)),
        Part("gowin-gw1nr-9", "gowin", Resources(8640, 6480, 26, 20)),
        Part("xc7a35t", "xilinx7", Resources(20800, 41600, 100, 90)),
        Part("xc7a100t", "xilinx7", Resources(63400, 126800, 270, 240)),
        Part("xc7z020", "xilinx7", Resources(53200, 106400, 280, 220)),
    )
}
DEFAULT_DEVICE = "ecp5-25f"


def find_part(name: str) -> Part:
    """Return the part called `name`, ignoring case, or raise `InputError`."""
    part = PARTS.get(name.strip().lower())
    if part is None:
        raise InputError(f"unknown device {name!r}; the choices are {', '.join(PARTS)}")
    return part
