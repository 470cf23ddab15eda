# amaranth: UnusedElaboratable=no
"""The native video output, which combines row bursts with the delayed syncs."""

from typing import Any

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dtcnn.planning.geometry import SIDEBAND_LEAD_CYCLES, StreamGeometry
from dtcnn.schema.video_timing import Raster
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.lib.delay_line import add_delay
from dtcnn_rtl.lib.logic import mask_value
from dtcnn_rtl.video.raster_scheduler import RasterScheduler
from dtcnn_rtl.video.streams import create_burst_signature, create_row_stream


class RasterOutput(wiring.Component):
    """Drives the output pins, all from registers.

    Args:
        library: Selects the RAM.
        geometry: The geometry of the bursts, with one lane.
        raster: The timing, which gives the sync polarities and sizes their delay.
        data_bits: The width of a pixel.
        latency: Cycles from `source_hsync` and `source_vsync` to `hsync` and `vsync`.
        can_mask: Whether `masked` is used.

    Attributes:
        input: In, bursts. `data` has `data_bits` bits, and `unsettled` has one.
        source_hsync, source_vsync: In, 1 bit. The input pins of the core.
        masked: In, 1 bit. See `RasterScheduler`.
        sync_reset: In, 1 bit. Clears `de` and `frame_done` before the domain's reset does.
        data: Out, `data_bits` bits. It is 0 in the blanking and in a masked frame.
        de, hsync, vsync: Out, 1 bit. The syncs are inactive for `latency` cycles after a reset.
        frame_done: Out, 1 bit. Pulses in the cycle after a frame's last pixel.
        settled: Out, 1 bit. No `unsettled` flag was high in the last completed frame.
    """

    LATENCY_CYCLES = 1
    """From a pixel on `input` to that pixel on `data`."""

    def __init__(
        self,
        library: ModuleLibrary,
        geometry: StreamGeometry,
        raster: Raster,
        data_bits: int,
        *,
        latency: int,
        can_mask: bool,
    ) -> None:
        self._library = library
        self._geometry = geometry
        self._raster = raster
        self._latency = latency
        self._can_mask = can_mask
        super().__init__(
            {
                "input": In(create_burst_signature(geometry, data=data_bits, unsettled=1)),
                "source_hsync": In(1),
                "source_vsync": In(1),
                "masked": In(1),
                "sync_reset": In(1),
                "data": Out(data_bits),
                "de": Out(1),
                "hsync": Out(1, init=raster.blanking.hsync_polarity == "low"),
                "vsync": Out(1, init=raster.blanking.vsync_polarity == "low"),
                "frame_done": Out(1),
                "settled": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = PipelineBuilder(m, self._library)
        raster = self._raster
        idle_levels = Const(self.hsync.init | self.vsync.init << 1, 2)
        lead_cycles = RasterScheduler.MASK_LATENCY_CYCLES
        pulses = Cat(self.source_hsync, self.source_vsync) ^ idle_levels
        pulses = pipeline.delay_bits(pulses, lead_cycles, name="sync_pulses")
        cycle_count = self._latency - lead_cycles - self.LATENCY_CYCLES
        line_count = cycle_count // raster.line_cycles + 2
        frame_count = cycle_count // raster.frame_cycles + 2
        delayed = add_delay(
            m,
            self._library,
            "sync_delay",
            Cat(pulses, self.masked) if self._can_mask else pulses,
            cycle_count,
            max_changes=2 * line_count + 3 * frame_count,
        )
        is_masked = delayed[2:].any()

        bursts = create_row_stream(self._geometry, self.input)
        valid = bursts.get_valid(pipeline, 0).bits
        m.d.sync += [
            Cat(self.hsync, self.vsync).eq(delayed[:2] ^ idle_levels),
            self.de.eq(valid & ~self.sync_reset),
            self.data.eq(mask_value(self.input.data, valid & ~is_masked)),
        ]

        any_unsettled = Signal()
        is_top = pipeline.delay_bits(self.input.top, SIDEBAND_LEAD_CYCLES)
        was_bottom = pipeline.delay_bits(self.input.bottom, SIDEBAND_LEAD_CYCLES + 1)
        is_first_pixel = is_top & ~self.de
        with m.If(valid):
            unsettled = self.input.unsettled | is_masked
            m.d.sync += any_unsettled.eq(unsettled | (any_unsettled & ~is_first_pixel))
        frame_end = self.de & ~valid & was_bottom
        m.d.sync += self.frame_done.eq(frame_end & ~self.sync_reset)
        with m.If(frame_end):
            m.d.sync += self.settled.eq(~any_unsettled)
        return m
