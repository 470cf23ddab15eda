"""The synthesised netlist of a top level, and its resource counts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dtcnn.cost.resources import Resources
from dtcnn.errors import InputError, ToolError
from dtcnn.toolchain.synthesis import run_synthesis
from dtcnn_boards.devices import ECP5, Device
from dtcnn_rtl.core import Core

CORE_MODULE = "dtcnn_core"
"""The core's name in every netlist. A design's own name could collide with a vendor cell's."""
TOP_MODULE = "top"


@dataclass(frozen=True)
class Netlist:
    """A synthesised netlist in the cache."""

    directory: Path
    """Contains the sources, `top.json` and `yosys.log`."""
    device: Device
    module_resources: Mapping[str, Resources]
    """The resources of each module, excluding its submodules."""
    has_read_first_ram: bool
    """Whether a block RAM is in the slower read-before-write mode."""

    @property
    def resources(self) -> Resources:
        return Resources(*map(sum, zip(*self.module_resources.values(), strict=True)))

    @property
    def clock_limit_mhz(self) -> float | None:
        """The maximum clock frequency of the block RAMs, or None if there are none."""
        if not self.resources.brams:
            return None
        return self.device.read_first_ram_mhz if self.has_read_first_ram else self.device.ram_mhz


def list_core_read_commands(core: Core, device: Device) -> list[str]:
    """Return the Yosys commands that read `dtcnn_core.v` as `CORE_MODULE`. They must run first."""
    if core.primitives and device.family is not ECP5:
        raise InputError(
            f'family = "ecp5" uses primitives that the {device.name} does not have;'
            " remove that key from [hardware]"
        )
    return [
        f"read_verilog {CORE_MODULE}.v",
        f"hierarchy -top {core.top}",
        f"rename -top {CORE_MODULE}",
    ]


def synthesise_netlist(
    sources: Mapping[str, str], read_commands: Sequence[str], device: Device
) -> Netlist:
    """Synthesise `TOP_MODULE` for `device`, and apply the netlist passes of its family.

    `sources` maps file names to their text, and the Yosys commands `read_commands` read them.
    """
    directory = run_synthesis(sources, read_commands, device.family.name, TOP_MODULE)
    try:
        report = json.loads((directory / "cells.json").read_text(encoding="utf-8"))
        module_resources = {
            name.removeprefix("\\"): device.family.count_resources(module["num_cells_by_type"])
            for name, module in report["modules"].items()
        }
    except KeyError, ValueError:
        raise ToolError(f"Yosys reported no cell counts in {directory / 'cells.json'}") from None
    has_read_first_ram = (directory / "read-first.txt").stat().st_size > 0
    return Netlist(directory, device, module_resources, has_read_first_ram)
