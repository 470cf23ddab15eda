# amaranth: UnusedElaboratable=no
"""The native video input, which converts a raster to row bursts at a fixed latency."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dtcnn.planning.geometry import SIDEBAND_LEAD_CYCLES, StreamGeometry
from dtcnn.schema.video_timing import Raster
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.lib.counters import DownCounter
from dtcnn_rtl.lib.logic import add_register, mask_value
from dtcnn_rtl.video.streams import create_burst_signature


def count_drain_cycles(raster: Raster, latency: int) -> int:
    """Return the vertical blanking, in cycles, in which a core of `latency` changes registers."""
    return max(latency - raster.blanking.h_blank, 1) + 2


class RasterScheduler(wiring.Component):
    """Starts one burst in every line period, so that the datapath's latency is constant.

    A frame starts at the first rising edge of `de` after a leading edge of `vsync`, which also
    sets the phase of the bursts. It ends after its last line, or at the next `vsync`. Pixels that
    the source leaves out are 0, and the bursts between frames are flush bursts.

    Args:
        library: The library that the parent belongs to.
        geometry: The geometry of the bursts, with one lane.
        raster: The expected timing.
        data_bits: The width of a pixel.
        latency: Cycles from the core's input to its output.

    Attributes:
        data: In, `data_bits` bits.
        de, vsync: In, 1 bit, active high.
        output: Out, bursts.
        error: Out, 1 bit. High from a cycle in which `de` differs from `raster` until the end of
            the next frame without one.
        apply_pending: In, 1 bit. New parameters are waiting for `core_empty`.
        core_empty: Out, 1 bit. No pixel that reaches the output unmasked is in the datapath.
        masked: Out, 1 bit, `MASK_LATENCY_CYCLES` after the input. High for a frame during which
            the parameters change, because the vertical blanking is too short to drain the core.
    """

    MASK_LATENCY_CYCLES = 2
    LATENCY_CYCLES = 3 + SIDEBAND_LEAD_CYCLES
    """From a pixel on `data` to that pixel on `output`."""

    def __init__(
        self,
        library: ModuleLibrary,
        geometry: StreamGeometry,
        raster: Raster,
        data_bits: int,
        latency: int,
    ) -> None:
        self._library = library
        self._raster = raster
        self._drain_cycles = count_drain_cycles(raster, latency)
        super().__init__(
            {
                "data": In(data_bits),
                "de": In(1),
                "vsync": In(1),
                "output": Out(create_burst_signature(geometry, data=data_bits)),
                "error": Out(1),
                "apply_pending": In(1),
                "core_empty": Out(1),
                "masked": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = PipelineBuilder(m, self._library)
        raster = self._raster
        output = self.output
        de = pipeline.delay_bits(self.de, 1)
        vsync = pipeline.delay_bits(self.vsync, 1)
        vsync_edge = vsync & ~pipeline.delay_bits(vsync, 1, resettable=True)

        frame_expected = Signal()
        frame_start = Signal()
        is_first_pixel = frame_expected & de & ~pipeline.delay_bits(de, 1)
        m.d.sync += [
            frame_expected.eq(vsync_edge | (frame_expected & ~is_first_pixel)),
            frame_start.eq(is_first_pixel),
        ]

        line = DownCounter(m, "line", Const(raster.line_cycles), Const(1), frame_start)
        line_start = frame_start | line.last
        column = DownCounter(m, "column", Const(raster.width), output.active, line_start)
        row = DownCounter(m, "row", Const(raster.height), line_start, frame_start)
        # A frame in another phase cuts the current burst short, to leave the idle cycle.
        is_in_burst = line_start | (output.active & ~column.last)
        m.d.sync += output.active.eq(is_in_burst & ~is_first_pixel)
        frame_end = row.last | pipeline.delay_bits(frame_expected, 1)
        with m.If(line_start):
            m.d.sync += output.row_valid.eq(frame_start | (output.row_valid & ~frame_end))
        data = add_register(m, mask_value(pipeline.delay_bits(self.data, 1), de), "pixel")
        m.d.comb += [
            output.top.eq(output.row_valid & row.first),
            output.bottom.eq(output.row_valid & row.last),
            output.data.eq(pipeline.delay_bits(data, self.LATENCY_CYCLES - 2)),
        ]

        self._build_error_flag(m, pipeline.delay_bits(de, 2), frame_start, column.last)
        self._build_drain_timer(m, frame_start)
        return m

    def _build_error_flag(
        self, m: Module, de: Value, frame_start: Value, is_last_column: Value
    ) -> None:
        """`de` is aligned with `output.active`."""
        output = self.output
        is_locked = Signal()
        frame_has_error = Signal()
        is_wrong = is_locked & (de != (output.active & output.row_valid))
        is_last_pixel = output.active & output.bottom & is_last_column
        m.d.sync += [
            is_locked.eq(is_locked | frame_start),
            frame_has_error.eq((frame_has_error | is_wrong) & ~frame_start),
            self.error.eq(is_wrong | (self.error & ~(is_last_pixel & ~frame_has_error))),
        ]

    def _build_drain_timer(self, m: Module, frame_start: Value) -> None:
        reload_value = self._drain_cycles - 3
        remaining = Signal(range(-1, reload_value + 1), name="drain_cycles_remaining", init=-1)
        is_drained = remaining[-1]
        was_empty = Signal(init=1)
        was_masked = Signal()
        has_unmasked_row = self.output.row_valid & ~was_masked
        with m.If(has_unmasked_row):
            m.d.sync += remaining.eq(reload_value)
        with m.Elif(~is_drained):
            m.d.sync += remaining.eq(remaining - 1)
        m.d.comb += [
            self.core_empty.eq(is_drained & ~has_unmasked_row & ~frame_start),
            self.masked.eq(Mux(frame_start, self.apply_pending & ~was_empty, was_masked)),
        ]
        m.d.sync += [was_empty.eq(self.core_empty), was_masked.eq(self.masked)]
