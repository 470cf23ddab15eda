"""Building a board's bitstream, or a Vivado project, from a design."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from dtcnn.cost.resources import Resources
from dtcnn.errors import CheckError, InputError, Keyword, OverwriteError
from dtcnn.io.atomic_output import atomic_outputs
from dtcnn.io.design_reader import resolve_document
from dtcnn.io.output_targets import translate_write_errors
from dtcnn.io.overwrite_policy import OverwritePolicy
from dtcnn.ir.network import Size
from dtcnn.progress import Progress, ignore_progress
from dtcnn.schema.design import Design
from dtcnn.schema.overrides import override_hardware
from dtcnn.schema.program import Program
from dtcnn.schema.video_timing import StandardMode
from dtcnn.text_files import AnyPath
from dtcnn_boards.bitstream.clocking import find_fastest_clock, select_clock
from dtcnn_boards.bitstream.display_project import create_display_project
from dtcnn_boards.bitstream.manifest import (
    MANIFEST_FILENAME,
    BuildManifest,
    ClockTiming,
    DisplayManifest,
    compute_sha256,
)
from dtcnn_boards.bitstream.packing import PACKERS, VIVADO_BITSTREAM_FILENAME, Packer
from dtcnn_boards.bitstream.project import BoardProject, generate_board_core
from dtcnn_boards.catalogue import find_board
from dtcnn_boards.design_hash import compute_core_hash
from dtcnn_boards.devices import Device
from dtcnn_boards.display.resources import count_frame_store_rams
from dtcnn_boards.display.serialisers import MAX_CROSSING_CYCLES, SERIALISERS
from dtcnn_boards.link.protocol import DEFAULT_BAUD
from dtcnn_boards.reservations import BOARD_RESERVATIONS, subtract_reservations
from dtcnn_boards.synthesis.capacity import (
    CapacityError,
    check_capacity,
    compute_usable_capacity,
    explain_default_depth,
)
from dtcnn_boards.synthesis.estimate import ResourceEstimate, check_estimated_fit
from dtcnn_boards.synthesis.netlist import CORE_MODULE
from dtcnn_boards.synthesis.pipeline_estimate import PipelineEstimate, compute_stage_share
from dtcnn_boards.synthesis.place_and_route import (
    LOG_FILENAME,
    PlacerOptions,
    PnrResult,
    place_and_route,
)
from dtcnn_boards.synthesis.synthesise import get_tool_versions
from dtcnn_rtl.core import Core, DesignCore
from dtcnn_rtl.core_selection import state_task_cores
from dtcnn_rtl.generator import generate_approved, generate_program
from dtcnn_rtl.program.core import ProgramCore

# A different clock gives a different placement, whose Fmax may be slightly lower.
_RETRY_FMAX_DERATING = 0.9
_VIVADO_FILENAMES = ("top.tcl", "top.xdc", "top.v", f"{CORE_MODULE}.v")


@dataclass(frozen=True)
class Build:
    """The result of `build`."""

    manifest: BuildManifest
    resources: Resources
    capacity: Resources
    bitstream: Path | None = None
    vivado_script: Path | None = None
    error: CheckError | None = None
    """If timing was missed, the cause and a hint. No file has been written in that case."""
    stale_bitstream: Path | None = None
    """The new path of a bitstream that Vivado built from the previous sources."""
    frame_store_error: CheckError | None = None
    """Why a display has only the test pattern, if it has no frame store."""

    def to_dict(self) -> dict[str, object]:
        return self.manifest.model_dump(exclude={"format"}) | {
            "bitstream": self.bitstream and str(self.bitstream),
            "vivado_script": self.vivado_script and str(self.vivado_script),
            "error": self.error and str(self.error),
        }


@dataclass(frozen=True)
class _BuildOptions:
    design_name: str
    output_directory: Path
    overwrite_policy: OverwritePolicy
    placer_options: PlacerOptions
    can_lower_clock: bool
    progress: Progress


def build(
    design: Design | Program | AnyPath,
    board: str,
    output_directory: AnyPath,
    *,
    size: Size | None = None,
    baud: int = DEFAULT_BAUD,
    clock_mhz: float | None = None,
    display: str | StandardMode | None = None,
    seed: int = 1,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> Build:
    """Write a bitstream and its manifest, or a Vivado project for a Xilinx board.

    Args:
        design: A network or a program, with its `[hardware]` table. An engine's default stage count
            is lowered if the core would not fit.
        board: The name of a board in the catalogue.
        output_directory: Created if it does not exist.
        size: (width, height) in cells, used where `[hardware]` states no frame size.
        baud: The baud rate of the serial link.
        clock_mhz: The system clock. The default depends on the board and the core, and is
            lowered once if it misses timing.
        display: A video mode, such as "720p60", in which to show the input beside the result over
            DVI. The default frame size is then half of the screen, and the clock is the mode's.
        seed: The placer's random seed.
        force: Also replace files that dtcnn did not write.
        progress: Called as the build advances.

    Raises:
        CheckError: The design does not fit. Missed timing is returned in `Build.error` instead.
    """
    design = resolve_document(design)
    target_board = find_board(board)
    directory = Path(output_directory)
    policy = OverwritePolicy(force=force)
    policy.check_outputs(list_output_paths(board, directory))
    packer = PACKERS.get(target_board.device.family.name)
    vivado_bitstream = directory / VIVADO_BITSTREAM_FILENAME
    if not (packer or force or (directory / MANIFEST_FILENAME).exists()) and (
        vivado_bitstream.is_file()
    ):
        raise OverwriteError(f"{vivado_bitstream} exists and belongs to no dtcnn build")
    options = _BuildOptions(
        design_name=design.name,
        output_directory=directory,
        overwrite_policy=policy,
        placer_options=PlacerOptions(seed, has_slack=True),
        can_lower_clock=clock_mhz is None and display is None,
        progress=progress,
    )
    progress("generating the core", 0, None)
    if display is not None:
        if clock_mhz is not None:
            raise InputError(t"{Keyword('display')} sets the clock; omit {Keyword('clock_mhz')}")
        project = create_display_project(design, target_board, display, size, baud)
        return _write_display_bitstream(project, options)
    core = generate_board_core(design, target_board, size)
    clock = select_clock(target_board, baud, clock_mhz, is_multi_pass=core.is_multi_pass)
    if core.is_multi_pass:
        core = _limit_engine_stages(core, target_board.device, progress)
    with explain_default_depth(design, core):
        check_estimated_fit(core, target_board.device, progress)
        project = BoardProject.from_core(target_board, core, clock)
        if packer is None:
            return _write_vivado_project(project, options)
        return _write_bitstream(project, packer, options)


def list_output_paths(board: str, output_directory: Path) -> list[Path]:
    """Return the files that `build` writes for the board named `board`."""
    packer = PACKERS.get(find_board(board).device.family.name)
    filenames = (packer.bitstream_filename, LOG_FILENAME) if packer else _VIVADO_FILENAMES
    return [output_directory / filename for filename in (*filenames, MANIFEST_FILENAME)]


def _limit_engine_stages(core: Core, device: Device, progress: Progress) -> Core:
    """Return `core` with at most the stages that fit on `device` next to the link.

    Only an engine with a default stage count changes. It takes more passes to the same equilibrium.
    """
    capacity = subtract_reservations(compute_usable_capacity(device), BOARD_RESERVATIONS)
    if isinstance(core, ProgramCore):
        return _limit_pipeline_stages(core, capacity, device, progress)
    assert isinstance(core, DesignCore)
    if core.source.hardware.stages:
        return core
    max_stages = ResourceEstimate.from_core(core, device, progress).find_max_stages(capacity)
    if max_stages >= core.stages:
        return core
    return generate_approved(core.approved, max(1, max_stages))


def _limit_pipeline_stages(
    core: ProgramCore, capacity: Resources, device: Device, progress: Progress
) -> ProgramCore:
    program = override_hardware(core.program, core.size)
    engine_paths = {instance.task.path for instance in core.tasks if instance.core.is_multi_pass}
    free_paths = [path for path in engine_paths if program.designs[path].hardware.stages is None]
    if not free_paths:
        return core
    stated = state_task_cores(program)
    free_program = stated.replace_designs(
        {path: stated.designs[path].replace(hardware={"stages": None}) for path in free_paths}
    )
    estimate = PipelineEstimate.from_program(free_program, device, progress)
    max_stages = compute_stage_share(free_program, estimate.find_max_stages(capacity))
    return generate_program(state_task_cores(program, max_stages))


def _write_display_bitstream(project: BoardProject, options: _BuildOptions) -> Build:
    """Build `project` with a frame store if that fits and meets timing, and otherwise without."""
    board = project.board
    core = project.core
    packer = PACKERS[board.device.family.name]
    assert project.display is not None
    check_estimated_fit(core, board.device, options.progress)
    ram_count = count_frame_store_rams(core.size)
    error: CheckError | None = CapacityError(
        f"the image alone needs {ram_count} block RAMs and the {board.device.name} has"
        f" {board.device.capacity.brams}"
    )
    if ram_count < board.device.capacity.brams:
        display = project.display._replace(has_frame_store=True)
        store_project = BoardProject.from_core(board, core, project.clock, display)
        try:
            result = _write_bitstream(store_project, packer, options)
        except CapacityError as capacity_error:
            error = capacity_error
        else:
            if not (error := result.error):
                return result
    return replace(_write_bitstream(project, packer, options), frame_store_error=error)


def _write_bitstream(project: BoardProject, packer: Packer, options: _BuildOptions) -> Build:
    board = project.board
    pnr_result = _route_project(project, packer, options)
    if pnr_result.fmax_mhz < project.clock.mhz and options.can_lower_clock:
        max_mhz = _RETRY_FMAX_DERATING * pnr_result.fmax_mhz
        if slower_clock := find_fastest_clock(board, project.clock.baud, max_mhz):
            project = BoardProject.from_core(board, project.core, slower_clock)
            pnr_result = _route_project(project, packer, options)
    resources = pnr_result.resources
    if _is_timing_met(project, pnr_result) is False:
        manifest = _create_manifest(project, options, resources, pnr_result)
        error = _create_timing_error(project, pnr_result)
        return Build(manifest, resources, board.device.capacity, error=error)

    options.progress("packing the bitstream", 0, None)
    cached_bitstream = packer.pack_bitstream(pnr_result)
    manifest = _create_manifest(project, options, resources, pnr_result, cached_bitstream)
    directory = options.output_directory
    with atomic_outputs(options.overwrite_policy) as transaction:
        for path in (cached_bitstream, pnr_result.directory / LOG_FILENAME):
            transaction.write(directory / path.name, path.read_bytes())
        transaction.write(directory / MANIFEST_FILENAME, manifest.to_json())
    return Build(manifest, resources, board.device.capacity, directory / cached_bitstream.name)


def _route_project(project: BoardProject, packer: Packer, options: _BuildOptions) -> PnrResult:
    options.progress("synthesising", 0, None)
    netlist = project.synthesise_netlist()
    # Without --freq, a clock that nextpnr cannot trace to a constraint is placed for 12 MHz.
    arguments = [
        *packer.router_arguments,
        "--freq",
        f"{project.clock.mhz:g}",
        *options.placer_options.to_arguments(netlist),
    ]
    constraints = project.select_files(packer.constraints_suffix)
    pnr_result = place_and_route(netlist, arguments, constraints, options.progress)
    if project.display:
        return replace(
            pnr_result, secondary_clock=SERIALISERS[netlist.device.family.name].clock_net
        )
    return pnr_result


def _list_clock_timings(project: BoardProject, pnr_result: PnrResult) -> list[ClockTiming]:
    """Return the timing of each clock domain, the core's first."""
    domains = [("pixel" if project.display else "system", project.clock.mhz, pnr_result.fmax_mhz)]
    if project.display:
        fmax_mhz = SERIALISERS[project.board.device.family.name].max_mhz
        if pnr_result.secondary_clock:
            fmax_mhz = min(fmax_mhz, pnr_result.compute_secondary_mhz(MAX_CROSSING_CYCLES))
        domains.append(("serial", round(project.display.clocks.serial_mhz, 3), fmax_mhz))
    return [ClockTiming(name=name, mhz=mhz, fmax_mhz=round(fmax, 3)) for name, mhz, fmax in domains]


def _create_timing_error(project: BoardProject, pnr_result: PnrResult) -> CheckError:
    missed = next(clock for clock in _list_clock_timings(project, pnr_result) if not clock.is_met)
    if missed.name == "serial":
        bottleneck = "the serialiser"
    elif pnr_result.fmax_mhz < pnr_result.routed_mhz:
        bottleneck = "the block RAM"
    else:
        path = pnr_result.critical_path
        first_arc = next((arc for arc in path if arc.kind == "routing"), path[0])
        bottleneck = f"the path from {first_arc.name}"
    if project.display:
        return CheckError(
            t"timing was missed: the {missed.name} clock is {missed.mhz:g} MHz and {bottleneck}"
            t" allows {missed.fmax_mhz:.1f} MHz; choose a slower {Keyword('display')}, use fewer"
            t" stages or frac_bits, or try another {Keyword('seed')}"
        )
    if slower_clock := find_fastest_clock(project.board, project.clock.baud, pnr_result.fmax_mhz):
        hint = t"set {Keyword('clock_mhz')} to {slower_clock.mhz:g} or less"
    else:
        hint = t"lower {Keyword('baud')}"
    return CheckError(
        t"timing was missed: the clock is {project.clock.mhz:g} MHz and {bottleneck} allows"
        t" {pnr_result.fmax_mhz:.1f} MHz; {hint}, use fewer lanes or frac_bits, or try another"
        t" {Keyword('seed')}"
    )


def _write_vivado_project(project: BoardProject, options: _BuildOptions) -> Build:
    options.progress("synthesising", 0, None)
    resources = project.synthesise_netlist().resources
    device = project.board.device
    check_capacity(resources, device)
    manifest = _create_manifest(project, options, resources)
    directory = options.output_directory
    contents = {directory / name: project.files[name].encode() for name in _VIVADO_FILENAMES}
    contents[directory / MANIFEST_FILENAME] = manifest.to_json().encode()
    is_unchanged = all(
        path.is_file() and path.read_bytes() == content for path, content in contents.items()
    )
    with atomic_outputs(options.overwrite_policy) as transaction:
        for path, content in contents.items():
            transaction.write(path, content)
    return Build(
        manifest,
        resources,
        device.capacity,
        vivado_script=directory / "top.tcl",
        stale_bitstream=None if is_unchanged else _rename_stale_bitstream(directory),
    )


def _rename_stale_bitstream(directory: Path) -> Path | None:
    """Rename Vivado's bitstream, if any: the manifest has no hash that would show it is stale."""
    path = directory / VIVADO_BITSTREAM_FILENAME
    if not path.is_file():
        return None
    with translate_write_errors(path):
        return path.replace(path.with_stem(f"stale-{compute_sha256(path)[:12]}"))


def _is_timing_met(project: BoardProject, pnr_result: PnrResult) -> bool | None:
    """Return whether every path meets its clock, or None if that depends on untimed paths."""
    if not all(clock.is_met for clock in _list_clock_timings(project, pnr_result)):
        return False
    return None if pnr_result.untimed_cells else True


def _create_manifest(
    project: BoardProject,
    options: _BuildOptions,
    resources: Resources,
    pnr_result: PnrResult | None = None,
    bitstream_path: Path | None = None,
) -> BuildManifest:
    core = project.core
    clock = project.clock
    device = project.board.device
    tool_versions = {name: version(name) for name in ("dtcnn", "amaranth", "amaranth-boards")}
    tool_versions |= get_tool_versions(device)
    if packer := PACKERS.get(device.family.name):
        tool_versions[packer.tool.title] = packer.tool.get_version()
    display = project.display and DisplayManifest(
        width=project.display.mode.raster.width,
        height=project.display.mode.raster.height,
        frames_per_s=round(project.display.frames_per_s, 3),
        frame_store=project.display.has_frame_store,
    )
    return BuildManifest(
        design=options.design_name,
        design_hash=compute_core_hash(core).hex(),
        board=project.board.name,
        device=device.name,
        speed_grade=device.speed,
        core=core.kind,
        width=core.size[0],
        height=core.size[1],
        stages=core.stages,
        lanes=core.lanes,
        baud=None if display and not display.frame_store else clock.baud,
        clock_mhz=clock.mhz,
        pll=clock.pll_parameters is not None,
        seed=options.placer_options.seed,
        **resources.to_dict(),
        fmax_mhz=round(pnr_result.fmax_mhz, 2) if pnr_result else None,
        clocks=tuple(_list_clock_timings(project, pnr_result)) if pnr_result else (),
        display=display,
        timing_met=_is_timing_met(project, pnr_result) if pnr_result else None,
        untimed_cells=pnr_result.untimed_cells if pnr_result else (),
        bitstream_sha256=compute_sha256(bitstream_path) if bitstream_path else None,
        tools=tool_versions,
    )
