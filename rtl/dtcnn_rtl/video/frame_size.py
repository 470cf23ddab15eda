"""The size of a frame, and the controller that changes it at run time."""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dtcnn.planning.geometry import StreamGeometry
from dtcnn_rtl.lib.counters import LevelCounter

MAX_FRAMES_IN_FLIGHT = 1 << 20
"""A bound for any core: each frame in it occupies a FIFO entry, a buffered row or a register."""
DIMENSION_BITS = 16
"""The width of a port for a frame's width or height."""


class FrameSizeSignature(wiring.Signature):
    """The signature of a `FrameSize`. It has no members unless `geometry.has_runtime_size`."""

    def __init__(self, geometry: StreamGeometry) -> None:
        self.geometry = geometry
        members = {
            "beats_per_line": Out(
                DIMENSION_BITS - _count_lane_bits(geometry), init=geometry.beats_per_line
            ),
            "height": Out(DIMENSION_BITS, init=geometry.max_height),
            "changed": Out(1, init=1),
        }
        super().__init__(members if geometry.has_runtime_size else {})

    def create(self, *, path: tuple[str, ...] | None = None, src_loc_at: int = 0) -> FrameSize:
        return FrameSize(self, path)


class FrameSize(wiring.PureInterface):
    """The current frame size, which changes only while the core is empty.

    With a fixed size every attribute is a `Const`, so that counters are sized for it.

    Attributes:
        beats_per_line: The width in beats.
        height: The height in rows.
        changed: Pulses after each change, and restarts the counters that depend on the size.
    """

    def __init__(self, signature: FrameSizeSignature, path: tuple[str, ...] | None) -> None:
        super().__init__(signature, path=path)
        geometry = signature.geometry
        if not geometry.has_runtime_size:
            self.beats_per_line = Const(geometry.beats_per_line)
            self.height = Const(geometry.max_height)
            self.changed = Const(0)

    @property
    def burst_cycles(self) -> Value:
        """The length of one burst."""
        shift = self.signature.geometry.row_index_bits
        if not shift:
            return self.beats_per_line
        return map_dimension(self.beats_per_line, lambda beats: beats << shift)

    @property
    def burst_count(self) -> Value:
        """The number of bursts in a frame. The last one may have unused rows."""
        shift = self.signature.geometry.row_index_bits
        if not shift:
            return self.height
        return map_dimension(self.height, lambda height: height + ((1 << shift) - 1) >> shift)


def map_dimension(dimension: Value, function: Callable[[Value], Value]) -> Value:
    """Return `function(dimension)`, folded to a `Const` if `dimension` is one."""
    return Const(function(dimension.value)) if isinstance(dimension, Const) else function(dimension)


class FrameSizeController(wiring.Component):
    """Validates each frame's run-time size. A new size takes effect once the core is empty.

    Args:
        geometry: The minimum and maximum size, and the lane count, which must divide the width.

    Attributes:
        width, height: In, `DIMENSION_BITS` bits. The requested size in cells.
        request: In, 1 bit. High while the first beat of a frame waits for a decision.
        frame_started: In, 1 bit. Pulses for each frame that enters the core.
        frame_finished: In, 1 bit. Pulses for each frame that leaves the core.
        datapath_idle: In, 1 bit. High while no burst is in progress or pending.
        accepted: Out, 1 bit. The requested size is valid, and is the current size.
        rejected: Out, 1 bit. The requested size is invalid.
        frame_size: Out, `FrameSize`. The maximum size after reset.
    """

    LATENCY_CYCLES = 2
    """From `request` to `rejected`, or to `accepted` if the size is unchanged."""

    def __init__(self, geometry: StreamGeometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "width": In(DIMENSION_BITS),
                "height": In(DIMENSION_BITS),
                "request": In(1),
                "frame_started": In(1),
                "frame_finished": In(1),
                "datapath_idle": In(1),
                "accepted": Out(1),
                "rejected": Out(1),
                "frame_size": Out(FrameSizeSignature(geometry)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        geometry = self._geometry
        current = self.frame_size
        lane_bits = _count_lane_bits(geometry)
        beats_per_line = self.width[lane_bits:]
        frames_in_flight = LevelCounter(
            m, "frames_in_flight", MAX_FRAMES_IN_FLIGHT, self.frame_started, self.frame_finished
        )

        compared = Signal()
        is_unchanged = Signal()
        is_valid = Signal()
        bounds = zip((self.width, self.height), geometry.min_size, geometry.max_size, strict=True)
        in_bounds = [(side >= minimum) & (side <= maximum) for side, minimum, maximum in bounds]
        load = compared & is_valid & ~is_unchanged & frames_in_flight.empty & self.datapath_idle
        m.d.sync += [
            compared.eq(self.request),
            is_unchanged.eq(
                (beats_per_line == current.beats_per_line) & (self.height == current.height)
            ),
            is_valid.eq(Cat(in_bounds).all() & ~self.width[:lane_bits].any()),
            self.accepted.eq(self.request & compared & is_valid & is_unchanged),
            self.rejected.eq(self.request & compared & ~is_valid),
            current.changed.eq(load),
        ]
        with m.If(load):
            m.d.sync += [current.beats_per_line.eq(beats_per_line), current.height.eq(self.height)]
        return m


def _count_lane_bits(geometry: StreamGeometry) -> int:
    return geometry.lane_count.bit_length() - 1
