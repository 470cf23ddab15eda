"""The usable capacity of a device, and the errors for a design that exceeds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from dtcnn.cost.resources import Resources
from dtcnn.errors import CheckError, Keyword
from dtcnn.schema.design import Design
from dtcnn.schema.program import Program
from dtcnn_boards.devices import Device
from dtcnn_rtl.core import Core
from dtcnn_rtl.core_selection import is_core_unconstrained

MAX_LOGIC_UTILISATION = 0.85
"""The fraction of the LUTs and flip-flops above which placement is slow or fails."""

OVERRIDE_HINT = t" (see {Keyword('size')}, {Keyword('stages')} and {Keyword('lanes')})"
_LOGIC_HINT = "use fewer stages or lanes, fewer frac_bits, or a larger device"
CAPACITY_HINTS = {
    "luts": _LOGIC_HINT,
    "ffs": _LOGIC_HINT,
    "brams": "use fewer stages, a smaller frame, fewer frac_bits, or a larger device",
    "dsps": "use fewer stages or lanes, fixed taps, or a larger device",
}


class CapacityError(CheckError):
    """A design needs more resources than the device has."""


def compute_usable_capacity(device: Device) -> Resources:
    """Return the capacity of `device`, with its logic limited to `MAX_LOGIC_UTILISATION`."""
    capacity = device.capacity
    return capacity._replace(
        luts=int(capacity.luts * MAX_LOGIC_UTILISATION),
        ffs=int(capacity.ffs * MAX_LOGIC_UTILISATION),
    )


def check_capacity(required: Resources, device: Device) -> None:
    """Raise `CapacityError` if `required` exceeds the capacity of `device`."""
    if not required.is_within(device.capacity):
        resource = required.find_bottleneck(device.capacity)
        raise CapacityError(
            t"the design does not fit: it needs {resource.used:,} {resource.title} and the"
            t" {device.name} has {resource.available:,}; {CAPACITY_HINTS[resource.key]}"
            t"{OVERRIDE_HINT}"
        )


@contextmanager
def explain_default_depth(design: Design | Program, core: Core) -> Iterator[None]:
    """Extend the hint of a `CapacityError` if `core` has the default type and depth of `design`.

    Stating fewer stages alone would select a chain that is too short for the template.
    """
    try:
        yield
    except CapacityError as error:
        if isinstance(design, Program) or core.stages == 1:
            raise
        if not is_core_unconstrained(replace(core.approved, design=design)):
            raise
        raise CapacityError(
            t"{error}; the default is {core.stages} stages, and with fewer this template needs"
            t' core = "engine" under [hardware]'
        ) from None
