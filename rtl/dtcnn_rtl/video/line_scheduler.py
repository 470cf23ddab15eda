# amaranth: UnusedElaboratable=no
"""Conversion from a stream with gaps to uninterrupted row bursts."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dtcnn.fixed_point.interval import Interval
from dtcnn.planning.fifo_depths import ALMOST_FULL_MARGIN, compute_input_fifo_depth
from dtcnn.planning.geometry import SIDEBAND_LEAD_CYCLES, StreamGeometry
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.core import DataField
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.row_stream import RowStream
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.counters import DownCounter, LevelCounter, build_level_check
from dtcnn_rtl.lib.fifo import Fifo
from dtcnn_rtl.lib.logic import build_mux_tree, mask_value, split_value
from dtcnn_rtl.video.frame_size import FrameSizeSignature
from dtcnn_rtl.video.streams import create_burst_signature, create_pixel_signature, drive_bursts
from dtcnn_rtl.video.timing import build_beat_phase, build_burst_sideband, increment_index


def create_scheduled_signature(geometry: StreamGeometry, data_bits: int) -> wiring.Signature:
    """Return the signature of `LineScheduler.output`, for input beats of `data_bits` bits.

    `data` holds one input beat for each row of the burst, row 0 in the low bits. With several rows
    a beat takes one cycle for each row, and is valid in all of them; `beat_phase` counts them.
    """
    if geometry.rows_per_burst == 1:
        return create_burst_signature(geometry, data=data_bits)
    return create_burst_signature(
        geometry, data=geometry.rows_per_burst * data_bits, beat_phase=geometry.row_index_bits
    )


def unpack_field(
    geometry: StreamGeometry, bursts: wiring.PureInterface, field: DataField
) -> list[PipelineValue]:
    """Return the unconverted `field` of scheduled `bursts`, one signed value in cycle 0 a lane."""
    word_format = ValueFormat(Interval.from_word_bits(field.bits))
    beat_bits = len(bursts.data) // geometry.rows_per_burst
    values = []
    for beat in split_value(bursts.data, beat_bits, geometry.rows_per_burst):
        words = split_value(beat[field.offset :], field.bits, geometry.lane_count)
        for lane in range(geometry.lanes_per_row):
            word = words[lane]
            if geometry.rows_per_burst > 1:
                word = build_mux_tree(bursts.beat_phase, words[lane :: geometry.lanes_per_row])
            is_selected = geometry.rows_per_burst > 1
            values.append(
                PipelineValue(word.as_signed(), word_format, is_combinational=is_selected)
            )
    return values


class LineScheduler(wiring.Component):
    """Collects lines in a FIFO, and sends them as a burst once they are complete.

    If a frame has ended and the next has not arrived, flush bursts push its last rows through the
    line buffers.

    Args:
        library: Selects the RAM.
        geometry: The geometry of the bursts.
        data_bits: The width of an input beat.
        flush_row_count: The row latency of the datapath that consumes the bursts.

    Attributes:
        input: In, pixel stream.
        can_accept: Out, 1 bit. The almost-full flow control of `input`.
        frame_size: In, `FrameSize`.
        output: Out, bursts. See `create_scheduled_signature`.
        burst_allowed: In, 1 bit. High if the consumer has capacity for one more burst.
        idle: Out, 1 bit. High while no burst is in progress and no flush burst is pending.
    """

    LATENCY_CYCLES = 2 + SIDEBAND_LEAD_CYCLES
    """From the input beat that completes the rows of a burst to the first data of that burst."""

    def __init__(
        self, library: ModuleLibrary, geometry: StreamGeometry, data_bits: int, flush_row_count: int
    ) -> None:
        self._library = library
        self._geometry = geometry
        self._flush_burst_count = geometry.count_bursts(flush_row_count)
        self._depth = compute_input_fifo_depth(geometry)
        self._fifos = [
            Fifo(library, data_bits, self._depth) for _ in range(geometry.rows_per_burst)
        ]
        super().__init__(
            {
                "input": In(create_pixel_signature(data_bits)),
                "can_accept": Out(1),
                "frame_size": In(FrameSizeSignature(geometry)),
                "output": Out(create_scheduled_signature(geometry, data_bits)),
                "burst_allowed": In(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = PipelineBuilder(m, self._library)
        geometry = self._geometry
        frame_size = self.frame_size
        beat = self.input.payload
        rows_per_burst = geometry.rows_per_burst
        row_valid = Signal()
        burst_started = Signal()
        active = Signal(name="burst_active")

        column = DownCounter(m, "column", frame_size.burst_cycles, active, frame_size.changed)
        burst_done = active & row_valid & column.last
        row = DownCounter(m, "row", frame_size.burst_count, burst_done, frame_size.changed)
        flush_pending = self._count_flush_bursts(m, burst_started, row_valid)
        m.d.comb += self.idle.eq(~active & ~flush_pending)

        write_row: Value = Const(0, 1)
        line_done = self.input.valid & beat.line_end
        if rows_per_burst > 1:
            write_row = Signal(geometry.row_index_bits, name="write_row")
            next_row = mask_value(increment_index(write_row), ~beat.frame_end)
            m.d.sync += write_row.eq(Mux(line_done, next_row, write_row))
        burst_complete = line_done & ((write_row == rows_per_burst - 1) | beat.frame_end)
        max_pending_bursts = self._depth // (geometry.min_size[0] // geometry.lane_count)
        pending_bursts = LevelCounter(
            m, "pending_bursts", max_pending_bursts, burst_complete, burst_started & row_valid
        )

        period_elapsed = Const(1)
        if geometry.min_burst_period > geometry.min_burst_cycles + 1:
            delays = range(geometry.min_burst_period - 1)
            recent_starts = Cat(pipeline.delay_bits(burst_started, delay) for delay in delays)
            period_elapsed = ~recent_starts.any()
        has_burst = ~pending_bursts.empty | (row.first & flush_pending)
        start = ~active & period_elapsed & self.burst_allowed & has_burst
        m.d.sync += [active.eq(start | (active & ~column.last)), burst_started.eq(start)]
        with m.If(~active):
            m.d.sync += row_valid.eq(~pending_bursts.empty)

        sideband = build_burst_sideband(
            frame_size, row_valid, row_valid & row.first, row_valid & row.last
        )
        drive_bursts(m, self.output, RowStream(geometry, active, sideband, {}))
        bursts = RowStream(geometry, active, {"row_valid": self.output.row_valid}, {})
        self._connect_fifos(pipeline, bursts, write_row)
        return m

    def _count_flush_bursts(self, m: Module, burst_started: Value, row_valid: Value) -> Value:
        """Return whether the line buffers still hold a valid row."""
        burst_count = self._flush_burst_count
        remaining = Signal(range(-1, max(1, burst_count)), name="flush_bursts_remaining", init=-1)
        with m.If(burst_started):
            m.d.sync += remaining.eq(Mux(row_valid, burst_count - 1, remaining - 1))
        return ~remaining[-1]

    def _connect_fifos(
        self, pipeline: PipelineBuilder, bursts: RowStream, write_row: Value
    ) -> None:
        """Add the FIFO of each row of a burst. `write_row` selects among them."""
        m = pipeline.m
        read_cycles = self._fifos[0].read_latency
        beat_phase = build_beat_phase(pipeline, bursts, -read_cycles)
        levels = []
        for row_index, fifo in enumerate(self._fifos):
            self._library.add_component(m, f"row{row_index}_fifo", fifo)
            push = Signal(name=f"row{row_index}_push")
            pop = Signal(name=f"row{row_index}_pop")
            row_valid = bursts.get_valid(pipeline, row_index, -read_cycles).bits
            m.d.comb += [
                push.eq(self.input.valid & (write_row == row_index)),
                pop.eq(row_valid & beat_phase.all()),
                fifo.input.valid.eq(push),
                fifo.input.payload.eq(self.input.payload.data),
                fifo.pop.eq(pop),
            ]
            # The level lags by one cycle, so that the counter need not be placed near the RAM.
            push_q = pipeline.delay_bits(push, 1, resettable=True)
            pop_q = pipeline.delay_bits(pop, 1, resettable=True)
            levels.append(LevelCounter(m, f"row{row_index}_level", self._depth, push_q, pop_q))
        m.d.comb += self.output.data.eq(Cat(fifo.read_data for fifo in self._fifos))
        if self._geometry.rows_per_burst > 1:
            m.d.comb += self.output.beat_phase.eq(pipeline.delay_bits(beat_phase, read_cycles))
        max_level = self._depth - ALMOST_FULL_MARGIN - 1
        m.d.comb += self.can_accept.eq(build_level_check(m, levels, max_level))
