# amaranth: UnusedElaboratable=no
"""A frame buffer in external memory, behind an AXI4 master."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dtcnn.errors import InputError
from dtcnn.planning.bits import round_up_to_power_of_two
from dtcnn.planning.fifo_depths import (
    AXI_ALMOST_FULL_MARGIN,
    MAX_BURST_BEATS,
    compute_axi_fifo_limits,
)
from dtcnn.planning.memories import FrameMemoryMap
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.engine.address_generator import AddressGenerator
from dtcnn_rtl.engine.frame_buffer import FrameBuffer
from dtcnn_rtl.lib.axi import create_axi_signature
from dtcnn_rtl.lib.counters import LevelCounter, build_level_check
from dtcnn_rtl.lib.fifo import Fifo
from dtcnn_rtl.lib.logic import add_register, add_wire
from dtcnn_rtl.lib.skid_buffer import add_skid_buffer

_MIN_BUS_BITS = 32
_MAX_BUS_BITS = 1024
_BURST_INCR = 0b01
_CACHE_BUFFERABLE_MODIFIABLE = 0b0011


def compute_bus_bits(word_bits: int) -> int:
    """Return the width of the narrowest AXI4 data bus that carries `word_bits` in one beat."""
    if word_bits > _MAX_BUS_BITS:
        raise InputError(
            f"a word of the frame has {word_bits:,} bits, and an AXI4 beat has at most"
            f" {_MAX_BUS_BITS:,}; lower lanes or frac_bits"
        )
    return max(round_up_to_power_of_two(word_bits), _MIN_BUS_BITS)


class AxiMaster(FrameBuffer):
    """A `FrameBuffer` behind an AXI4 master that never stalls the bus.

    It requests a write burst only when all of its data is buffered, and a read burst only when
    FIFO capacity is reserved for all of its data. Each word takes one beat.

    Args:
        library: Selects the RAM of the FIFOs.
        memory_map: The layout of the frame, aligned to `MAX_BURST_BEATS`.
        word_bits: The width of a word.
        base_address: The byte address of word 0.
        write_latency: Maximum cycles from the start of a row to the write of its first word.

    Attributes:
        bus: Out, AXI4 with `compute_bus_bits(word_bits)` data bits, and 32 or 64 address bits.
        sync_reset: In, 1 bit. Clears `valid` of the request channels. See `SkidBuffer`.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        memory_map: FrameMemoryMap,
        word_bits: int,
        *,
        base_address: int,
        write_latency: int,
    ) -> None:
        bus_bits = compute_bus_bits(word_bits)
        self._library = library
        self._base_address = base_address
        self._beat_bytes = bus_bits // 8
        write_depth, read_depth, self._write_headroom = compute_axi_fifo_limits(
            memory_map.geometry, write_latency
        )
        self._write_fifo = Fifo(library, word_bits, write_depth)
        self._read_fifo = Fifo(library, word_bits, read_depth)

        end_address = base_address + memory_map.word_count * self._beat_bytes
        address_fields = {
            "id": 1,
            "addr": 32 if end_address <= 1 << 32 else 64,
            "len": 8,
            "size": 3,
            "burst": 2,
            "cache": 4,
            "prot": 3,
        }
        bus = create_axi_signature(
            {
                "aw": address_fields,
                "w": {"data": bus_bits, "strb": self._beat_bytes, "last": 1},
                "b": {"id": 1, "resp": 2},
                "ar": address_fields,
                "r": {"id": 1, "resp": 2, "last": 1, "data": bus_bits},
            }
        )
        super().__init__(memory_map, word_bits, bus=Out(bus), sync_reset=In(1))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = PipelineBuilder(m, self._library)
        write_error = self._build_write_channels(pipeline)
        read_error = self._build_read_channels(pipeline)
        m.d.comb += self.error.eq(write_error | read_error)
        return m

    def _build_write_channels(self, pipeline: PipelineBuilder) -> Value:
        """Drive AW, W and B, and return a pulse for each error response."""
        m = pipeline.m
        fifo = self._write_fifo
        self._library.add_component(m, "write_fifo", fifo)
        wiring.connect(m, wiring.flipped(self.write), fifo.input)
        push = self.write.valid
        pop = fifo.pop
        reserve = Signal(name="w_reserve")

        unreserved_words = LevelCounter(m, "w_unreserved_words", fifo.depth, push, reserve)
        burst_issued, _ = self._build_address_channel(m, "aw", ~unreserved_words.empty, reserve)

        burst_end = _build_burst_end_flag(AddressGenerator(m, "w", self, pop, is_read=False))
        pending_bursts = LevelCounter(
            m, "w_pending_bursts", fifo.depth, burst_issued, pop & burst_end
        )
        valid = fifo.delay_sideband(m, pop, "w_valid")
        last = fifo.delay_sideband(m, burst_end, "w_last")
        skid = add_skid_buffer(
            m, self._library, "w_skid_buffer", 1 + len(fifo.read_data), self.sync_reset
        )
        channel = self.bus.w
        m.d.comb += [
            fifo.read_enable.eq(skid.input.ready),
            pop.eq(skid.input.ready & ~pending_bursts.empty),
            skid.input.valid.eq(valid),
            skid.input.payload.eq(Cat(last, fifo.read_data)),
            skid.output.ready.eq(channel.ready),
            channel.valid.eq(skid.output.valid),
            channel.payload.data.eq(skid.output.payload[1:]),
            channel.payload.strb.eq(-1),
            channel.payload.last.eq(skid.output.payload[0]),
        ]

        response, error = self._build_response_channel(pipeline, "b")
        max_bursts = self.memory_map.word_count // MAX_BURST_BEATS + 1
        outstanding_bursts = LevelCounter(
            m, "w_outstanding_bursts", max_bursts, burst_issued, response
        )
        level = LevelCounter(m, "w_level", fifo.depth, push, pop)
        can_write_row = build_level_check(m, [level], fifo.depth - self._write_headroom)
        m.d.comb += [
            self.can_write_row.eq(can_write_row),
            self.writes_complete.eq(unreserved_words.empty & outstanding_bursts.empty),
        ]
        return error

    def _build_read_channels(self, pipeline: PipelineBuilder) -> Value:
        """Drive AR and R, and return a pulse for each error response."""
        m = pipeline.m
        fifo = self._read_fifo
        self._library.add_component(m, "read_fifo", fifo)
        pop = self.read_enable
        reserve = Signal(name="r_reserve")
        read_pending = Signal()

        reserved_words = LevelCounter(m, "r_reserved_words", fifo.depth, reserve, pop)
        has_capacity = build_level_check(m, [reserved_words], fifo.depth - AXI_ALMOST_FULL_MARGIN)
        _, addresses = self._build_address_channel(m, "ar", read_pending & has_capacity, reserve)
        still_pending = read_pending & ~(reserve & addresses.last)
        m.d.sync += read_pending.eq(Mux(self.restart, self.reads_frame, still_pending))

        push, error = self._build_response_channel(pipeline, "r")
        word = add_register(m, self.bus.r.payload.data[: len(self.read_data)], "r_data")
        read_word = pipeline.delay_bits(add_wire(m, fifo.read_data, "read_word"), 2)
        m.d.comb += [
            fifo.input.valid.eq(push),
            fifo.input.payload.eq(word),
            fifo.pop.eq(pop),
            self.read_data.eq(read_word),
        ]
        level_minus_one = LevelCounter(m, "r_level", fifo.depth, push, pop).level_minus_one
        line_beats = self.frame_size.burst_cycles
        m.d.sync += self.can_read_row.eq(
            Mux(pop, level_minus_one >= line_beats, level_minus_one >= line_beats - 1)
        )
        return error

    def _build_address_channel(
        self, m: Module, name: str, word_available: Value, reserve: Signal
    ) -> tuple[Value, AddressGenerator]:
        """Drive the channel `name`, which adds one word per cycle to a burst and then issues it.

        `reserve` is driven high for each word that joins a burst, which needs `word_available`.
        Return a pulse for each complete burst, and the address generator.
        """
        channel = getattr(self.bus, name)
        addresses = AddressGenerator(m, name, self, reserve, is_read=name == "ar")
        log2_beat_bytes = self._beat_bytes.bit_length() - 1
        valid = channel.valid
        burst_start = Signal(name=f"{name}_burst_start", init=1)
        address = Signal(len(channel.payload.addr), name=f"{name}_address")
        length = Signal(range(MAX_BURST_BEATS), name=f"{name}_length")
        burst_end = _build_burst_end_flag(addresses)
        m.d.sync += valid.eq(((reserve & burst_end) | (valid & ~channel.ready)) & ~self.sync_reset)
        with m.If(reserve):
            m.d.sync += [burst_start.eq(burst_end), length.eq(Mux(burst_start, 0, length + 1))]
        with m.If(reserve & burst_start):
            byte_offset = addresses.address.shift_left(log2_beat_bytes)
            m.d.sync += address.eq(self._base_address + byte_offset)
        m.d.comb += [
            reserve.eq(word_available & ~valid),
            channel.payload.addr.eq(address),
            channel.payload.len.eq(length),
            channel.payload.size.eq(log2_beat_bytes),
            channel.payload.burst.eq(_BURST_INCR),
            channel.payload.cache.eq(_CACHE_BUFFERABLE_MODIFIABLE),
        ]
        return reserve & burst_end, addresses

    def _build_response_channel(self, pipeline: PipelineBuilder, name: str) -> tuple[Value, Value]:
        """Return a pulse for each response on channel `name`, and one for each SLVERR or DECERR."""
        channel = getattr(self.bus, name)
        pipeline.m.d.comb += channel.ready.eq(1)
        valid_q = pipeline.delay_bits(channel.valid, 1, resettable=True)
        is_error = add_register(pipeline.m, channel.payload.resp[1], f"{name}_is_error")
        return valid_q, valid_q & is_error


def _build_burst_end_flag(addresses: AddressGenerator) -> Value:
    """Return whether the current word of `addresses` is the last of its burst."""
    at_alignment_boundary = addresses.word_index[: MAX_BURST_BEATS.bit_length() - 1].all()
    return at_alignment_boundary | addresses.wraps | addresses.last
