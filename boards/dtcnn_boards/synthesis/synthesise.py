"""Measurement of a core's resource usage and clock frequency on a device."""

from dataclasses import dataclass
from pathlib import Path

from dtcnn.cost.resources import Resources
from dtcnn.io.design_reader import resolve_document
from dtcnn.ir.network import Size
from dtcnn.progress import Progress, ignore_progress
from dtcnn.schema.design import Design
from dtcnn.schema.program import Program
from dtcnn.text_files import AnyPath
from dtcnn.toolchain.tools import YOSYS, YowaspTool
from dtcnn_boards.devices import Device, find_device
from dtcnn_boards.synthesis.capacity import check_capacity, explain_default_depth
from dtcnn_boards.synthesis.estimate import check_estimated_fit
from dtcnn_boards.synthesis.netlist import CORE_MODULE, TOP_MODULE
from dtcnn_boards.synthesis.place_and_route import LOG_FILENAME, PlacerOptions
from dtcnn_boards.synthesis.timing_graph import TimingPath
from dtcnn_boards.synthesis.wrapper import route_wrapped_core, synthesise_wrapped_core
from dtcnn_rtl import generate
from dtcnn_rtl.core import Core


@dataclass(frozen=True)
class Synthesis:
    """The result of `synthesise`. The timing values are None if no open tool routes the device."""

    core: Core
    device: Device
    resources: Resources
    """The totals that the tools report, which include `wrapper`."""
    wrapper: Resources
    log: Path
    seed: int | None = None
    fmax_mhz: float | None = None
    routed_mhz: float | None = None
    """The routed Fmax, before it is capped by the block RAM's limit."""
    critical_path: TimingPath = ()
    untimed_cells: tuple[str, ...] = ()
    """The cell types with unknown delays. With any, frequencies and rates are upper bounds."""

    @property
    def passes_per_s(self) -> float | None:
        """The rate at which frames pass through the stages, at `fmax_mhz`."""
        return None if self.fmax_mhz is None else self.fmax_mhz * 1e6 / self.core.frame_period

    @property
    def cell_updates_per_s(self) -> float | None:
        pass_rate = self.passes_per_s
        return None if pass_rate is None else pass_rate * count_updates_per_pass(self.core)

    def to_dict(self) -> dict[str, object]:
        return {
            "device": self.device.name,
            "speed_grade": self.device.speed,
            "width": self.core.size[0],
            "height": self.core.size[1],
            "stages": self.core.stages,
            "lanes": self.core.lanes,
            "pes": self.core.cells_per_clock,
            **self.resources.to_dict(),
            "wrapper": self.wrapper.to_dict(),
            "available": self.device.capacity.to_dict(),
            "routed": self.fmax_mhz is not None,
            "seed": self.seed,
            "fmax_mhz": self.fmax_mhz,
            "routed_mhz": self.routed_mhz,
            "timing_complete": self.fmax_mhz is not None and not self.untimed_cells,
            "untimed_cells": self.untimed_cells,
            "frames_per_s": self.passes_per_s,
            "one_pass_assumed": self.core.is_multi_pass,
            "cell_updates_per_s": self.cell_updates_per_s,
            "critical_path": [arc._asdict() for arc in self.critical_path],
            "log": str(self.log),
            "tools": get_tool_versions(self.device),
        }


def count_updates_per_pass(core: Core) -> int:
    """Return the cell updates in one pass of a maximum-size frame through all stages of `core`."""
    width, height = core.size
    return width * height * core.cells_per_clock // core.lanes


def get_tool_versions(device: Device) -> dict[str, str]:
    """Return the versions of Yosys and of the router for `device`, by tool name."""
    tools = [YOSYS, *([YowaspTool.from_name(device.family.router)] if device.family.router else [])]
    return {tool.title: tool.get_version() for tool in tools}


def synthesise(
    design: Design | Program | AnyPath,
    device: str,
    *,
    size: Size | None = None,
    speed: int | None = None,
    seed: int = 1,
    placer: str | None = None,
    progress: Progress = ignore_progress,
) -> Synthesis:
    """Generate the core of `design`, and synthesise, place and route it.

    Args:
        design: A network or a program, with its `[hardware]` table.
        device: A device name, such as "ecp5-25f".
        size: (width, height) in cells, used where `[hardware]` states no frame size.
        speed: The ECP5 speed grade: 6, 7 or 8 (the default).
        seed: The placer's random seed.
        placer: "heap", "static" or "sa". The default depends on the device and the netlist.
        progress: Called as the run advances.

    Raises:
        CheckError: The core does not fit, or the router stalls.
    """
    design = resolve_document(design)
    target_device = find_device(device, speed)
    placer_options = PlacerOptions(seed, placer)
    progress("generating the core", 0, None)
    core = generate(design, size)
    with explain_default_depth(design, core):
        return _measure_core(core, target_device, placer_options, progress)


def _measure_core(
    core: Core, device: Device, placer_options: PlacerOptions, progress: Progress
) -> Synthesis:
    check_estimated_fit(core, device, progress)
    progress("synthesising", 0, None)
    netlist = synthesise_wrapped_core(core, device)
    wrapper = netlist.module_resources[TOP_MODULE]
    if device.family.router is None:
        check_capacity(netlist.resources, device)
        return Synthesis(core, device, netlist.resources, wrapper, netlist.directory / "yosys.log")
    pnr_result = route_wrapped_core(netlist, placer_options, progress=progress)
    return Synthesis(
        core=core,
        device=device,
        resources=pnr_result.resources,
        wrapper=wrapper,
        log=pnr_result.directory / LOG_FILENAME,
        seed=placer_options.seed,
        fmax_mhz=round(pnr_result.fmax_mhz, 2),
        routed_mhz=round(pnr_result.routed_mhz, 2),
        critical_path=pnr_result.critical_path,
        untimed_cells=pnr_result.untimed_cells,
    )


def count_resources(core: Core, device: str = "ecp5-25f") -> Resources:
    """Return Yosys's resource counts for `core` alone. It is not placed, so it need not fit."""
    return synthesise_wrapped_core(core, find_device(device)).module_resources[CORE_MODULE]
