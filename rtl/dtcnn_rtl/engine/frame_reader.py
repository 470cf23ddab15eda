"""Reads the stored frame as row bursts."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dtcnn.planning.memories import FrameMemoryMap
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.lib.counters import DownCounter
from dtcnn_rtl.lib.logic import add_register
from dtcnn_rtl.video.frame_size import FrameSizeSignature
from dtcnn_rtl.video.streams import create_burst_signature
from dtcnn_rtl.video.timing import build_burst_sideband


class FrameReader(wiring.Component):
    """Schedules one pass: the upper halo, the frame, the lower halo, and then flush rows.

    Only the rows of the frame itself are valid. The halos repeat its last and first rows, and keep
    their `top` and `bottom` flags for the layers that are not periodic. With several rows in a
    burst there is no halo, and each "row" that this block counts is one burst.

    Args:
        library: The library that the parent belongs to.
        memory_map: Provides the geometry and the height of the halo.
        flush_row_count: The row latency of the stages, which is at least the height of the halo.

    Attributes:
        frame_size: In, `FrameSize`.
        pass_start: In, 1 bit. Pulses to start a pass.
        burst_allowed: In, 1 bit. The consumer has capacity for one more row.
        can_read_row: In, 1 bit. The frame buffer can supply a complete row.
        read_enable: Out, 1 bit. Reads the next word from the frame buffer.
        output: Out, bursts without data.
        busy: Out, 1 bit. A pass is in progress.
        gap_cycles: Idle cycles after each burst.
    """

    LATENCY_CYCLES = 3
    """From `pass_start` to the first cycle of the first burst."""

    def __init__(
        self, library: ModuleLibrary, memory_map: FrameMemoryMap, flush_row_count: int
    ) -> None:
        geometry = memory_map.geometry
        self._library = library
        self._memory_map = memory_map
        self._flush_burst_count = geometry.count_bursts(flush_row_count)
        self.gap_cycles = geometry.min_burst_period - geometry.min_burst_cycles
        super().__init__(
            {
                "frame_size": In(FrameSizeSignature(geometry)),
                "pass_start": In(1),
                "burst_allowed": In(1),
                "can_read_row": In(1),
                "read_enable": Out(1),
                "output": Out(create_burst_signature(geometry)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = PipelineBuilder(m, self._library)
        burst_start = Signal()
        burst_active = Signal()
        rows_pending = Signal()
        next_is_top, next_is_bottom = self._count_frame_rows(m, burst_start)
        next_is_valid, next_is_stored, next_is_final = self._count_pass_rows(m, burst_start)

        recently_active = Cat(
            pipeline.delay_bits(burst_active, delay, resettable=True)
            for delay in range(self.gap_cycles)
        ).any()
        burst_cycles = self.frame_size.burst_cycles
        column = DownCounter(m, "column", burst_cycles, burst_active, self.pass_start)
        has_data = self.can_read_row | ~next_is_stored
        pass_start_q = pipeline.delay_bits(self.pass_start, 1, resettable=True)
        m.d.sync += [
            burst_active.eq(burst_start | (burst_active & ~column.last)),
            rows_pending.eq(pass_start_q | (rows_pending & ~(burst_start & next_is_final))),
        ]

        is_stored = Signal()
        sideband = build_burst_sideband(
            self.frame_size,
            next_is_valid,
            next_is_stored & next_is_top,
            next_is_stored & next_is_bottom,
        )
        with m.If(~burst_active):
            m.d.sync += [getattr(self.output, name).eq(bits) for name, bits in sideband.items()]
            m.d.sync += is_stored.eq(next_is_stored)
        m.d.comb += [
            burst_start.eq(rows_pending & ~recently_active & self.burst_allowed & has_data),
            self.output.active.eq(burst_active),
            self.read_enable.eq(burst_active & is_stored),
            self.busy.eq(burst_active | rows_pending),
        ]
        return m

    def _count_frame_rows(self, m: Module, burst_start: Value) -> tuple[Value, Value]:
        """Return whether the next row is the frame's first row, and whether it is its last."""
        memory_map = self._memory_map
        height = self.frame_size.burst_count
        frame_row = Signal(range(memory_map.geometry.max_height))
        next_is_top = add_register(m, frame_row == 0, "next_is_top")
        next_is_bottom = add_register(m, frame_row == height - 1, "next_is_bottom")
        with m.If(self.pass_start):
            first_row = height - memory_map.read_start_rows if memory_map.halo_rows else 0
            m.d.sync += frame_row.eq(first_row)
        with m.Elif(burst_start):
            m.d.sync += frame_row.eq(Mux(next_is_bottom, 0, frame_row + 1))
        return next_is_top, next_is_bottom

    def _count_pass_rows(self, m: Module, burst_start: Value) -> tuple[Value, Value, Value]:
        """Return whether the next row is valid, is read from memory, and ends the pass."""
        halo_rows = self._memory_map.halo_rows
        max_height = self._memory_map.geometry.max_height
        height = self.frame_size.burst_count
        next_is_valid = Signal()
        next_is_stored = Signal()
        next_is_final = Signal()
        # The index of the next row, in which the upper halo is negative.
        row_index = Signal(range(-halo_rows - 1, max_height + self._flush_burst_count + 1))
        with m.If(self.pass_start | burst_start):
            m.d.sync += row_index.eq(Mux(self.pass_start, Const(-halo_rows), row_index + 1))
        m.d.sync += [
            next_is_valid.eq((row_index >= 0) & (row_index < height)),
            next_is_stored.eq(row_index < height + halo_rows),
            next_is_final.eq(row_index == height + (self._flush_burst_count - 1)),
        ]
        return next_is_valid, next_is_stored, next_is_final
