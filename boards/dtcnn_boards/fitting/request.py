"""The entry point `fit`, which validates its arguments and states them in the design."""

from typing import get_args

from dtcnn.approval import approve, resolve_frame_size
from dtcnn.cost.resources import Resources
from dtcnn.errors import InputError, Keyword
from dtcnn.io.design_reader import resolve_document
from dtcnn.ir.network import Size
from dtcnn.progress import Progress, ignore_progress
from dtcnn.schema.design import Design
from dtcnn.schema.hardware import Family
from dtcnn.schema.overrides import override_hardware, state_hardware
from dtcnn.schema.program import Program, list_designs, replace_designs
from dtcnn.schema.video_timing import StandardMode
from dtcnn.text_files import AnyPath
from dtcnn_boards.bitstream.project import constrain_to_board
from dtcnn_boards.catalogue import find_board
from dtcnn_boards.devices import Device, find_device
from dtcnn_boards.display.configuration import Display
from dtcnn_boards.display.resources import estimate_display_resources
from dtcnn_boards.fitting.clock import start_clock_estimate
from dtcnn_boards.fitting.fitter import Fitter
from dtcnn_boards.fitting.options import USER_LOGIC, FitOptions
from dtcnn_boards.fitting.result import Fit
from dtcnn_boards.reservations import (
    BOARD_RESERVATIONS,
    Reservations,
    parse_reserve,
    subtract_reservations,
)
from dtcnn_boards.synthesis.capacity import compute_usable_capacity
from dtcnn_boards.synthesis.fit_search import FitSearch
from dtcnn_boards.synthesis.video_mode import VideoMode, parse_video_mode
from dtcnn_rtl.core_selection import apply_default_core, is_core_unconstrained, is_multi_pass_design
from dtcnn_rtl.depth import compute_proven_depth
from dtcnn_rtl.generator import generate_single_stage
from dtcnn_rtl.program.core import add_task_context, unroll_program

_MAX_CLOCK_MHZ = 1000


def fit(
    design: Design | Program | AnyPath,
    device: str | None = None,
    target: str | None = None,
    *,
    board: str | None = None,
    display: str | StandardMode | None = None,
    reserve: str | Resources | None = None,
    stages: int | None = None,
    lanes: int | None = None,
    speed: int | None = None,
    clock_mhz: float | None = None,
    route: bool = False,
    progress: Progress = ignore_progress,
) -> Fit:
    """Select the deepest core that meets `target`, or else the most cell updates per second.

    Args:
        design: A network or a program. Without `target`, its `[hardware]` table must state the
            frame size. The tasks whose depth is not fixed all get the same stage count.
        device: A device name, such as "ecp5-25f".
        target: A video mode, such as "1080p60". An engine does not accept one.
        board: A board name, in place of `device`. Its serial link's resources are kept free.
        display: A video mode, as for `build`, whose resources are kept free on `board`. The result
            is routed if the pixel clock leaves little margin.
        reserve: Resources to keep free for other logic, such as "luts=2000,brams=4" or "20%".
        stages: The stage count. The default is a chain's `steps`, or else its proven worst case,
            or else the result of the search. By default a wave gets the engine.
        lanes: The lane count. The default is the result of the search.
        speed: The ECP5 speed grade: 6, 7 or 8 (the default).
        clock_mhz: The clock to assume. The default is derived from routing a two-stage core.
        route: Route the result, as `build` does with `board` and `synthesise` otherwise.
        progress: Called as the search advances.

    Raises:
        CheckError: The design does not fit, or cannot meet `target`.
    """
    design = resolve_document(design)
    if (device is None) == (board is None):
        raise InputError(t"give either {Keyword('device')} or {Keyword('board')}")
    if board is not None and speed is not None:
        raise InputError(t"{Keyword('board')} determines the speed grade; omit {Keyword('speed')}")
    target_board = None if board is None else find_board(board)
    target_device = target_board.device if target_board else find_device(str(device), speed)
    if route and target_device.family.router is None:
        raise InputError(t"no open tool routes the {target_device.name}; omit {Keyword('route')}")
    video_mode = None if target is None else parse_video_mode(target)
    max_mhz = min(_MAX_CLOCK_MHZ, target_device.ram_mhz)
    if clock_mhz is not None and not 1 <= clock_mhz <= max_mhz:
        raise InputError(
            t"{Keyword('clock_mhz')} must be from 1 to {max_mhz:g} MHz, got {clock_mhz:g}"
        )
    board_parts: Reservations = {}
    board_display = None
    if display is not None:
        if target_board is None:
            raise InputError(t"{Keyword('display')} needs {Keyword('board')}")
        for name, value in ("target", target), ("clock_mhz", clock_mhz):
            if value is not None:
                raise InputError(t"{Keyword('display')} sets the rate; omit {Keyword(name)}")
        board_display = Display.from_mode(target_board, display)
        screen = board_display.mode.raster
        design = constrain_to_board(design, target_board, screen)
        size = _get_frame_size(design)
        board_parts = estimate_display_resources(screen, size, target_device.capacity)
    elif target_board:
        design = constrain_to_board(design, target_board)
        board_parts = BOARD_RESERVATIONS
    if lanes is None and design.hardware.bus == "video":
        lanes = 1
    reserved = _collect_reservations(target_device, board_parts, reserve)
    design = _constrain_source(design, target_device, video_mode, stages)
    if lanes is not None:
        # Rejects an invalid lane count before any tool runs.
        for task_design in list_designs(override_hardware(design, lanes=lanes)).values():
            generate_single_stage(approve(task_design))
    options = FitOptions(
        target_device, target_board, board_display, reserved, video_mode, clock_mhz, progress
    )
    search = FitSearch(design, target_device, lanes, progress)
    with start_clock_estimate(search.base_estimate, options) as get_clock:
        return Fitter(search, options, get_clock).select_fit(route=route)


def _collect_reservations(
    device: Device, board_parts: Reservations, reserve: str | Resources | None
) -> Reservations:
    reserved = dict(board_parts)
    if reserve is not None:
        reserved[USER_LOGIC] = parse_reserve(reserve, device.capacity)
    usable_capacity = compute_usable_capacity(device)
    remainder = subtract_reservations(usable_capacity, reserved)
    for resource in remainder.iter_utilisation(usable_capacity):
        if resource.used < 0:
            raise InputError(
                t"{resource.available - resource.used:,} {resource.title} are reserved and the"
                t" {device.name} has {resource.available:,} usable; lower {Keyword('reserve')}"
            )
    return reserved


def _get_frame_size(source: Design | Program) -> Size:
    return resolve_frame_size(next(iter(list_designs(source).values())), None)


def _constrain_source(
    source: Design | Program, device: Device, video_mode: VideoMode | None, stages: int | None
) -> Design | Program:
    """Return `source` with its frame size, family, core types and any fixed stage counts stated."""
    width, height = video_mode.size if video_mode else _get_frame_size(source)
    family = device.family.name if device.family.name in get_args(Family) else "portable"
    source = state_hardware(source, {"width": width, "height": height, "family": family})
    if isinstance(source, Design):
        return _constrain_depth(source, video_mode, stages)
    designs = {}
    for task in unroll_program(source).tasks:
        with add_task_context(task):
            task_stages = stages or task.design.hardware.stages
            designs[task.path] = _constrain_depth(task.design, video_mode, task_stages)
    return replace_designs(source, designs)


def _constrain_depth(design: Design, video_mode: VideoMode | None, stages: int | None) -> Design:
    hardware: dict[str, object] = {}
    approved = approve(design)
    selected = apply_default_core(approved) if stages is None else approved
    if is_multi_pass_design(selected):
        if video_mode:
            raise InputError(
                t"this design needs an engine, whose frame rate depends on the image; give a frame"
                t" size instead of {Keyword('target')}"
            )
        if kind := selected.design.hardware.core:
            hardware["core"] = kind
    elif design.steps is not None:
        if stages not in (None, design.steps):
            raise InputError(t"steps = {design.steps} and {Keyword('stages', stages)} disagree")
        stages = design.steps
    elif stages is None and is_core_unconstrained(approved):
        depth = compute_proven_depth(approved)
        stages = depth.default_stages if depth else None
    return design.replace(hardware=hardware | {"stages": stages})
