"""The supported FPGA devices, and the tool settings of each device family."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from dtcnn.cost.devices import find_part
from dtcnn.cost.resources import Resources as Resources
from dtcnn.errors import InputError, Keyword

type CellCosts = Mapping[str, float]
"""Maps a regular expression for a cell type to the amount of a resource that one cell uses."""


@dataclass(frozen=True)
class DeviceFamily:
    """How to run nextpnr for a family, and how to read its reports and Yosys's."""

    name: str
    """The family's name in `dtcnn.toolchain.synthesis`."""
    cell_costs: Mapping[str, CellCosts]
    """For each field of `Resources`, the cells of a Yosys netlist that use the resource."""
    ram_bits: int = 18 * 1024
    """The capacity of one block RAM."""
    ram_port_bits: int = 36
    """The maximum word width of one block RAM."""
    router: str | None = None
    """The nextpnr executable, or None if no open tool routes the family."""
    sites: Mapping[str, str] = field(default_factory=dict)
    """For each resource that nextpnr counts, the site type in its report."""
    placer: str = "heap"
    """The placer that gives the fastest shift-add cores. With DSP blocks, heap is better."""
    extra_lut_sites: tuple[str, ...] = ()
    """Site types that occupy a LUT, but that nextpnr reports separately."""

    def count_block_rams(self, depth: int, word_bits: int) -> int:
        """Return the block RAM count of a memory of `depth` words, which is a power of 2."""
        port_bits = min(self.ram_port_bits, max(1, self.ram_bits // depth))
        return math.ceil(word_bits / port_bits) * math.ceil(depth / self.ram_bits)

    def count_resources(self, cell_counts: Mapping[str, int]) -> Resources:
        """Return the resources of a netlist with `cell_counts` cells of each type."""

        def sum_costs(costs: CellCosts) -> int:
            return math.ceil(
                sum(
                    cost * count
                    for pattern, cost in costs.items()
                    for cell_type, count in cell_counts.items()
                    if re.fullmatch(pattern, cell_type)
                )
            )

        return Resources(**{key: sum_costs(costs) for key, costs in self.cell_costs.items()})


ICE40 = DeviceFamily(
    name="ice40",
    cell_costs={
        "luts": {"SB_LUT4": 1},
        "ffs": {"SB_DFF.*": 1},
        "brams": {"SB_RAM40_4K.*": 1},
        "dsps": {"SB_MAC16": 1},
    },
    ram_bits=4 * 1024,
    ram_port_bits=16,
    router="nextpnr-ice40",
    # A flip-flop occupies its logic cell's LUT even if it needs no logic.
    sites={"luts": "ICESTORM_LC", "brams": "ICESTORM_RAM", "dsps": "ICESTORM_DSP"},
)
ECP5 = DeviceFamily(
    name="ecp5",
    cell_costs={
        "luts": {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        "ffs": {"TRELLIS_FF": 1},
        "brams": {"DP16KD|PDPW16KD": 1},
        "dsps": {"MULT18X18D": 1},
    },
    router="nextpnr-ecp5",
    placer="static",
    sites={"luts": "TRELLIS_COMB", "ffs": "TRELLIS_FF", "brams": "DP16KD", "dsps": "MULT18X18D"},
)
GOWIN = DeviceFamily(
    name="gowin",
    cell_costs={
        "luts": {r"LUT\d|ALU": 1, r"RAM16SDP\d": 4},
        "ffs": {"DFF.*": 1},
        "brams": {"(SP|DP|SDP|pROM)(X9)?B?": 1},
        "dsps": {"MULT9X9": 0.5, "MULT18X18": 1, "MULT(ADD)?ALU.*": 2, "MULT36X36": 4},
    },
    router="nextpnr-himbaechel-gowin",
    sites={"luts": "LUT4", "ffs": "DFF", "brams": "BSRAM"},
    extra_lut_sites=("ALU",),
)
XILINX7 = DeviceFamily(
    name="xilinx7",
    cell_costs={
        "luts": {
            r"LUT\d|INV|SRLC?\d+E|RAM(32|64)X1S": 1,
            "RAM(32|64)X1D|RAM128X1S": 2,
            "RAM(32|64)M|RAM128X1D|RAM256X1S": 4,
        },
        "ffs": {"FD[RSCP]E.*": 1},
        "brams": {"RAMB18E1": 1, "RAMB36E1": 2},
        "dsps": {"DSP48E1": 1},
    },
)


@dataclass(frozen=True)
class Device:
    """An FPGA part."""

    name: str
    family: DeviceFamily
    part_arguments: tuple[str, ...] = ()
    """The nextpnr arguments that select the part."""
    package: str | None = None
    speed: int | None = None
    """The speed grade, for a family that offers a choice."""
    ram_mhz: float = math.inf
    """The maximum clock frequency of the block RAM, which nextpnr does not check."""
    read_first_ram_mhz: float = math.inf
    """The same limit for a block RAM in read-before-write mode."""
    wrapper_constraints: str | None = None
    """Pin constraints for the synthesis wrapper, if nextpnr cannot assign pins itself."""

    @property
    def capacity(self) -> Resources:
        return find_part(self.name).capacity

    @property
    def title(self) -> str:
        return self.name if self.speed is None else f"{self.name} (speed grade {self.speed})"

    @property
    def router_arguments(self) -> list[str]:
        options = {"--package": self.package, "--speed": self.speed}
        return [
            *self.part_arguments,
            *(f"{flag}={value}" for flag, value in options.items() if value),
        ]

    def select_speed_grade(self, speed: int) -> Device:
        """Return this device at speed grade `speed`: 6, 7 or 8, on an ECP5 only."""
        keyword = Keyword("speed")
        if self.family is not ECP5:
            raise InputError(t"{keyword} applies only to the ECP5, not to the {self.name}")
        if speed not in _ECP5_RAM_MHZ:
            raise InputError(t"{keyword} must be 6, 7 or 8, got {speed}")
        ram_mhz, read_first_ram_mhz = _ECP5_RAM_MHZ[speed]
        return replace(self, speed=speed, ram_mhz=ram_mhz, read_first_ram_mhz=read_first_ram_mhz)


# From the DP16KD's minimum pulse widths in Project Trellis's timing database.
_ECP5_RAM_MHZ = {6: (212, 154), 7: (254, 193), 8: (271, 214)}


def _create_ecp5(kiloluts: int) -> Device:
    device = Device(f"ecp5-{kiloluts}f", ECP5, (f"--{kiloluts}k",), "CABGA381")
    return device.select_speed_grade(8)


DEVICES = {
    device.name: device
    for device in (
        Device(
            "ice40-up5k",
            ICE40,
            ("--up5k",),
            package="sg48",
            ram_mhz=150,
        ),
        _create_ecp5(25),
        _create_ecp5(45),
        _create_ecp5(85),
        Device(
            "gowin-gw1nr-9",
            GOWIN,
            ("--device", "GW1NR-LV9QN88PC6/I5", "--vopt", "family=GW1N-9C"),
            ram_mhz=170,
            wrapper_constraints=(
                'IO_LOC "clk" 52;\nIO_LOC "serial_in" 18;\nIO_LOC "serial_out" 17;\n'
            ),
        ),
        Device("xc7a35t", XILINX7),
        Device("xc7a100t", XILINX7),
        Device("xc7z020", XILINX7),
    )
}


def find_device(name: str, speed: int | None = None) -> Device:
    """Return the device called `name`, ignoring case, at speed grade `speed` if given."""
    device = DEVICES[find_part(name).name]
    return device if speed is None else device.select_speed_grade(speed)
