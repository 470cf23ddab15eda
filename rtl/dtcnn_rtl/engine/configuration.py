"""An engine's step limit, halo and memory capacity."""

from dataclasses import replace
from operator import attrgetter

from dtcnn.approval import Approved
from dtcnn.errors import InputError
from dtcnn.limits import MAX_ENGINE_STEPS, MAX_ON_CHIP_BITS
from dtcnn.planning.geometry import StreamGeometry
from dtcnn_rtl.core import Core

LARGEST_DEVICES = {
    "ecp5": (208 * 18 * 1024, "the largest ECP5"),
    "ice40": (32 * 4 * 1024, "the largest iCE40"),
    "portable": (MAX_ON_CHIP_BITS, "a large FPGA"),
}
"""For each family, the RAM bits of its largest device, and that device's name in errors."""


def compute_step_limit(approved: Approved, stage_count: int) -> int:
    """Return the maximum number of steps that an engine of `stage_count` stages gives a frame."""
    design = approved.design
    if design.steps is not None:
        if not 1 <= design.steps <= MAX_ENGINE_STEPS:
            raise InputError(
                f"an engine takes 1 to {MAX_ENGINE_STEPS:,} steps, so steps cannot be"
                f" {design.steps:,}"
            )
        return design.steps
    # A certified design is limited only by the step counter, rounded down to complete passes.
    counter_limit = MAX_ENGINE_STEPS - MAX_ENGINE_STEPS % stage_count
    if design.max_steps or approved.certificate.certified:
        return min(design.max_steps or counter_limit, counter_limit)
    from dtcnn.dynamics.termination import DEFAULT_MAX_STEPS

    return DEFAULT_MAX_STEPS


def compute_engine_geometry(geometry: StreamGeometry, halo_rows: int) -> StreamGeometry:
    """Return `geometry` with a minimum height of `halo_rows`, up to the maximum height."""
    if halo_rows and geometry.rows_per_burst > 1:
        raise InputError(
            "an engine processes a vertically periodic frame one row at a time, got rows ="
            f" {geometry.rows_per_burst}; set rows = 1 under [hardware]"
        )
    min_width, min_height = geometry.min_size
    min_height = max(min_height, min(halo_rows, geometry.max_height))
    return replace(geometry, min_size=(min_width, min_height))


def exceeds_on_chip_memory(core: Core) -> bool:
    """Return whether the core's frame has more bits than its family's largest device has RAM."""
    capacity, _ = LARGEST_DEVICES[core.approved.design.hardware.family]
    return core.frame_buffer_bits > capacity


def check_frame_fits(core: Core, capacity_bits: int | None = None, device_name: str = "") -> None:
    """Raise `InputError` if an on-chip frame buffer of `core` exceeds `capacity_bits`.

    The capacity and `device_name` default to those of the largest device of the core's family.
    """
    if capacity_bits is None:
        capacity_bits, device_name = LARGEST_DEVICES[core.approved.design.hardware.family]
    largest = max(
        (instance.core for instance in core.instances), key=attrgetter("frame_buffer_bits")
    )
    frame_bits = largest.frame_buffer_bits
    if frame_bits <= capacity_bits:
        return
    width, height = core.size
    cell_bits = largest.stored_cell_bits
    excess_rows = -(-(frame_bits - capacity_bits) // (cell_bits * width))
    max_height = height - excess_rows
    size_hint = f"height = {max_height} or less" if max_height > 0 else "a smaller frame"
    format_keys = "images or frac_bits" if largest.kind == "processor" else "frac_bits"
    raise InputError(
        f"a frame of {width} x {height} cells at {cell_bits} bits each takes"
        f" {frame_bits:,} bits of RAM, and {device_name} has {capacity_bits:,};"
        f" use {size_hint}, lower {format_keys} or, except in a board build, set"
        ' memory = "axi" under [hardware]'
    )
