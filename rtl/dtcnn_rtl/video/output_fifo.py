# amaranth: UnusedElaboratable=no
"""Conversion from row bursts to an AXI4-Stream output with backpressure."""

from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dtcnn.planning.fifo_depths import compute_output_fifo_limits
from dtcnn.planning.geometry import StreamGeometry
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.lib.counters import LevelCounter, build_level_check
from dtcnn_rtl.lib.fifo import Fifo
from dtcnn_rtl.lib.logic import (
    add_keep_wire,
    add_wire,
    build_and_or_mux,
    build_mux_tree,
    mask_value,
)
from dtcnn_rtl.lib.skid_buffer import add_skid_buffer
from dtcnn_rtl.video.frame_size import FrameSizeSignature
from dtcnn_rtl.video.streams import (
    create_burst_signature,
    create_row_stream,
    create_video_signature,
)
from dtcnn_rtl.video.timing import RasterCounter, build_beat_phase, increment_index


class OutputFifo(wiring.Component):
    """Buffers row bursts, and sends them as complete frames in raster order.

    Args:
        library: Selects the RAM.
        geometry: The geometry of the bursts.
        data_bits: The width of a beat.
        cycle_latency: Cycles from the start of a burst at its source to its start at `input`.
        row_latency: Rows that the line buffers since that source hold back.
        packet_is_frame: Whether `last` ends a frame instead of a line.

    Attributes:
        input: In, bursts. `data` has `data_bits` bits, and `unsettled` has one bit for each row.
        can_accept: Out, 1 bit. One more burst fits, in addition to all beats in flight.
        frame_size: In, `FrameSize`.
        output: Out, video stream.
        sync_reset: In, 1 bit. Clears `output.valid` and `frame_done`. See `SkidBuffer`.
        frame_done: Out, 1 bit. Pulses in the cycle after the transfer of a frame's last beat.
        settled: Out, 1 bit. No `unsettled` flag was high in the last completed frame.
        latency: Cycles from the first data at the source of the bursts to the first output beat.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        geometry: StreamGeometry,
        data_bits: int,
        *,
        cycle_latency: int,
        row_latency: int,
        packet_is_frame: bool,
    ) -> None:
        rows_per_burst = geometry.rows_per_burst
        self._library = library
        self._geometry = geometry
        self._packet_is_frame = packet_is_frame
        self._first_row = row_latency % rows_per_burst
        depth, self._max_level = compute_output_fifo_limits(geometry, cycle_latency)
        self._fifos = [Fifo(library, data_bits + 1, depth) for _ in range(rows_per_burst)]
        self.latency = cycle_latency + rows_per_burst - 1 + self._fifos[0].read_latency + 2
        bursts = create_burst_signature(geometry, data=data_bits, unsettled=rows_per_burst)
        super().__init__(
            {
                "input": In(bursts),
                "can_accept": Out(1),
                "frame_size": In(FrameSizeSignature(geometry)),
                "output": Out(create_video_signature(data_bits)),
                "sync_reset": In(1),
                "frame_done": Out(1),
                "settled": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        fifos = self._fifos
        has_several_rows = self._geometry.rows_per_burst > 1
        flag_bits = dict.fromkeys(("frame_start", "line_end", "frame_end", "unsettled"), 1)
        beat_layout = data.StructLayout(flag_bits | {"data": len(self.input.data)})
        skid = add_skid_buffer(m, self._library, "skid_buffer", beat_layout, self.sync_reset)
        read_row: Value = Const(0, 1)
        if has_several_rows:
            read_row = Signal(self._geometry.row_index_bits, name="read_row", init=self._first_row)
        self._connect_fifos(m, skid.input.ready, read_row)

        any_pop = add_keep_wire(m, Cat(fifo.pop for fifo in fifos).any(), "any_pop")
        position = RasterCounter(m, "position", self.frame_size, any_pop)
        if has_several_rows:
            next_row = build_and_or_mux(
                position.frame_end, Const(self._first_row, len(read_row)), increment_index(read_row)
            )
            toggled_bits = mask_value(read_row ^ next_row, position.line_end)
            toggled_bits = add_keep_wire(m, toggled_bits, "read_row_toggled_bits")
            m.d.sync += read_row.eq(read_row ^ mask_value(toggled_bits, any_pop))
        position_flags = Cat(position.frame_start, position.line_end, position.frame_end)
        valid = fifos[0].delay_sideband(m, any_pop, "any_pop")
        position_flags = fifos[0].delay_sideband(m, position_flags, "position_flags")
        word = fifos[0].read_data
        if has_several_rows:
            word_row = fifos[0].delay_sideband(m, read_row, "read_row")
            word = build_mux_tree(word_row, [fifo.read_data for fifo in fifos])

        beat = skid.output.payload
        m.d.comb += [
            skid.input.valid.eq(valid),
            skid.input.payload.eq(Cat(position_flags, word)),
            skid.output.ready.eq(self.output.ready),
            self.output.valid.eq(skid.output.valid),
            self.output.payload.data.eq(beat.data),
            self.output.payload.user.eq(beat.frame_start),
            self.output.payload.last.eq(beat.frame_end if self._packet_is_frame else beat.line_end),
        ]
        self._build_frame_status(m, beat.frame_end, beat.unsettled)
        return m

    def _connect_fifos(self, m: Module, read_enable: Value, read_row: Value) -> None:
        """Add the FIFO of each row of a burst, and pop the one that `read_row` selects."""
        pipeline = PipelineBuilder(m, self._library)
        bursts = create_row_stream(self._geometry, self.input)
        beat_end = build_beat_phase(pipeline, bursts, -1).all()
        levels = []
        for row_index, fifo in enumerate(self._fifos):
            name = f"row{row_index}"
            self._library.add_component(m, f"{name}_fifo", fifo)
            row_valid = bursts.get_valid(pipeline, row_index, -1).bits
            beat_valid = add_wire(m, row_valid & beat_end, f"{name}_beat_valid")
            push = pipeline.delay_bits(beat_valid, 1, resettable=True)
            word = self._pack_row(pipeline, row_index)
            levels.append(LevelCounter(m, f"{name}_level", fifo.depth, push, fifo.pop))
            m.d.comb += [
                fifo.input.valid.eq(push),
                fifo.input.payload.eq(word),
                fifo.read_enable.eq(read_enable),
                fifo.pop.eq(read_enable & (read_row == row_index) & ~levels[-1].empty),
            ]
        m.d.comb += self.can_accept.eq(build_level_check(m, levels, self._max_level))

    def _pack_row(self, pipeline: PipelineBuilder, row_index: int) -> Value:
        """Return one FIFO word: the unsettled flag in bit 0, and then a complete beat."""
        rows_per_burst = self._geometry.rows_per_burst
        row_data = self.input.data.word_select(row_index, len(self.input.data) // rows_per_burst)
        unsettled = self.input.unsettled[row_index]
        delays = range(rows_per_burst - 1, -1, -1)
        name = f"row{row_index}"
        parts = [pipeline.delay_bits(row_data, delay, name=f"{name}_data") for delay in delays]
        flags = [
            pipeline.delay_bits(unsettled, delay, name=f"{name}_unsettled") for delay in delays
        ]
        return Cat(Cat(flags).any(), *parts)

    def _build_frame_status(self, m: Module, frame_end: Value, unsettled: Value) -> None:
        any_unsettled = Signal()
        transfer = self.output.valid & self.output.ready
        m.d.sync += self.frame_done.eq(transfer & frame_end & ~self.sync_reset)
        with m.If(transfer):
            m.d.sync += any_unsettled.eq((any_unsettled | unsettled) & ~frame_end)
            with m.If(frame_end):
                m.d.sync += self.settled.eq(~(any_unsettled | unsettled))
