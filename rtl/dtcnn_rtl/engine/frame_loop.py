# amaranth: UnusedElaboratable=no
"""The parts of a top module that pass a stored frame through stages repeatedly."""

from abc import ABC
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from amaranth import Cat, Mux, Signal, Value
from amaranth.lib import wiring

from dtcnn.planning.geometry import SIDEBAND_LEAD_CYCLES
from dtcnn.planning.memories import FrameMemoryMap
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.datapath.row_stream import PlaneBeat, RowStream
from dtcnn_rtl.datapath.stage import (
    StageOutput,
)
from dtcnn_rtl.datapath.values import ZERO, PipelineValue
from dtcnn_rtl.engine.axi_master import AxiMaster
from dtcnn_rtl.engine.frame_buffer import FrameBuffer, get_read_latency
from dtcnn_rtl.engine.frame_reader import FrameReader
from dtcnn_rtl.engine.on_chip_buffer import OnChipFrameBuffer
from dtcnn_rtl.lib.axi import add_bus_ports
from dtcnn_rtl.lib.logic import add_register
from dtcnn_rtl.video.line_scheduler import LineScheduler
from dtcnn_rtl.video.output_fifo import OutputFifo
from dtcnn_rtl.video.top import DesignTop

WRITE_CYCLES = 3
"""From a word at the output of the stages until the frame buffer has stored or counted it."""


class PassExit(NamedTuple):
    """A stage whose output is written back to the frame buffer while `enable` is high."""

    output: StageOutput
    enable: Value


class FrameLoopTop(DesignTop, ABC):
    """A top module with a frame buffer. A subclass adds the stages and the sequencer.

    It first sets `_phase`, the wires of its sequencer's phase, and `_stored_formats`, the format of
    each plane of a frame buffer word.
    """

    _phase: wiring.PureInterface
    _stored_formats: dict[str, ValueFormat]

    def _count_load_cycles(self) -> int:
        """Return the cycles from a frame's first input beat to the end of its last burst."""
        geometry = self.geometry
        return (
            self.framer.latency
            + (geometry.first_burst_beats - 1)
            + LineScheduler.LATENCY_CYCLES
            + (geometry.count_bursts(geometry.max_height) - 1) * geometry.full_width_burst_period
            + (geometry.burst_cycles - 1)
        )

    def _add_frame_reader(
        self, memory_map: FrameMemoryMap, bursts: wiring.PureInterface, flush_row_count: int
    ) -> FrameReader:
        m = self.m
        reader = FrameReader(self.pipeline.library, memory_map, flush_row_count)
        self.pipeline.library.add_component(m, "frame_reader", reader)
        wiring.connect(m, self.framer.frame_size, reader.frame_size)
        wiring.connect(m, reader.output, wiring.flipped(bursts))
        m.d.comb += reader.pass_start.eq(self._phase.start & ~self._phase.loading)
        return reader

    def _add_frame_buffer(
        self, memory_map: FrameMemoryMap, word_bits: int, write_latency: int
    ) -> FrameBuffer:
        m = self.m
        library = self.pipeline.library
        phase = self._phase
        frame_buffer: FrameBuffer
        if self.hardware.memory == "axi":
            frame_buffer = AxiMaster(
                library,
                memory_map,
                word_bits,
                base_address=self.hardware.memory_base,
                write_latency=write_latency,
            )
            self.pipeline.library.add_component(m, "axi_master", frame_buffer)
            m.d.comb += frame_buffer.sync_reset.eq(self.sync_reset)
            add_bus_ports(self, "m_axi", frame_buffer.bus)
            self.add_output("memory_error", phase.failed)
        else:
            frame_buffer = OnChipFrameBuffer(library, memory_map, word_bits)
            self.pipeline.library.add_component(m, "frame_buffer", frame_buffer)
        wiring.connect(m, self.framer.frame_size, frame_buffer.frame_size)
        m.d.comb += [
            frame_buffer.restart.eq(phase.start | self.framer.frame_size.changed),
            frame_buffer.reads_frame.eq(~phase.loading),
            frame_buffer.bank_select.eq(phase.bank_select),
        ]
        return frame_buffer

    def _collect_unsettled_flags(
        self, exits: Sequence[PassExit], exit_streams: Sequence[RowStream]
    ) -> tuple[Value, int]:
        """Return whether any enabled exit has an unsettled cell, and the longest cycle latency."""
        pipeline = self.pipeline
        streams = [
            stream.advance_pipeline(pipeline, {"unsettled": output.unsettled})
            for (output, _), stream in zip(exits, exit_streams, strict=True)
        ]
        flags = Cat(
            stream.get_valid(pipeline, row_index).bits & flag.bits[0]
            for stream in streams
            for row_index, flag in enumerate(stream.planes["unsettled"].values)
        )
        return flags.any(), max(stream.cycle_latency for stream in streams)

    def _merge_writes(self, sources: Sequence[RowStream], frame_buffer: FrameBuffer) -> None:
        """Write the valid rows of `sources` to `frame_buffer`. At most one is valid at a time."""
        pipeline = self.pipeline
        valid_flags = []
        for index, source in enumerate(sources):
            valid = source.get_valid(pipeline, 0, -1).bits
            name = f"exit{index}_valid" if index else "load_valid"
            valid_flags.append(pipeline.delay_bits(valid, 1, resettable=True, name=name))
        data = self._pack_word(sources[-1])
        for valid, source in zip(valid_flags[:-1], sources[:-1], strict=True):
            data = Mux(valid, self._pack_word(source), data)
        write_enable = pipeline.delay_bits(
            Cat(valid_flags).any(), 1, resettable=True, name="frame_write_enable"
        )
        write_data = add_register(self.m, data, "frame_write_data")
        self.m.d.comb += frame_buffer.write.valid.eq(write_enable)
        self.m.d.comb += frame_buffer.write.payload.eq(write_data)

    def _connect_flow_control(
        self,
        sequencer: wiring.Component,
        scheduler: LineScheduler,
        reader: FrameReader,
        frame_buffer: FrameBuffer,
        output_fifo: OutputFifo,
    ) -> None:
        phase = self._phase
        accepting = Signal(init=1)
        sending = Signal()
        last_row_loading = scheduler.output.active & scheduler.output.bottom.any()
        self.m.d.sync += [
            accepting.eq((accepting & ~last_row_loading) | (phase.start & phase.loading)),
            sending.eq((sending & ~output_fifo.frame_done) | (phase.start & phase.unloading)),
            reader.burst_allowed.eq(
                Mux(phase.unloading, output_fifo.can_accept, frame_buffer.can_write_row)
            ),
        ]
        self.m.d.comb += [
            scheduler.burst_allowed.eq(accepting & frame_buffer.can_write_row),
            reader.can_read_row.eq(frame_buffer.can_read_row),
            frame_buffer.read_enable.eq(reader.read_enable),
            sequencer.busy.eq(accepting | scheduler.output.active | reader.busy | sending),
            sequencer.writes_complete.eq(frame_buffer.writes_complete),
            sequencer.memory_error.eq(frame_buffer.error),
        ]
        self.connect_size_controller(output_fifo.frame_done, scheduler.idle & accepting)

    def _pack_word(self, stream: RowStream) -> Value:
        """Return one beat of every stored plane as a frame buffer word. Absent planes are 0."""
        zeros = PlaneBeat([ZERO] * self.geometry.lane_count)
        return Cat(
            PlaneBeat.from_values(
                [
                    value.convert_format(stored_format)
                    for value in stream.planes.get(name, zeros).values
                ]
            ).bits
            for name, stored_format in self._stored_formats.items()
        )

    def _unpack_word(self, bits: Value) -> Mapping[str, list[PipelineValue]]:
        """Return the planes in the read data `bits`, timed relative to the reader's stream."""
        cycle = get_read_latency(self.hardware.family) - SIDEBAND_LEAD_CYCLES
        lane_count = self.geometry.lane_count
        planes = {}
        for name, stored_format in self._stored_formats.items():
            if stored_format.is_constant:
                constant = PipelineValue.from_constant(stored_format.value_range.low)
                planes[name] = [constant] * lane_count
            else:
                beat = PlaneBeat.from_bits(bits, stored_format, lane_count)
                planes[name] = [
                    replace(value, cycle=cycle).rename(f"stored_{name}_lane{lane}")
                    for lane, value in enumerate(beat.values)
                ]
                bits = bits[lane_count * stored_format.width :]
        return planes
