# amaranth: UnusedElaboratable=no
"""The FIFO in block RAM, and its form with a ready/valid output."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dtcnn.planning.memories import BLOCK_RAM_READ_CYCLES
from dtcnn_rtl.backend.library import FifoSize, ModuleLibrary
from dtcnn_rtl.lib.counters import LevelCounter, build_level_check
from dtcnn_rtl.lib.memory import WritePort, build_block_ram
from dtcnn_rtl.lib.skid_buffer import add_skid_buffer

_ALMOST_FULL_MARGIN = 8
"""Words that can still arrive after `StreamFifo.can_accept` falls."""


class Fifo(wiring.Component):
    """FIFO in block RAM with a fixed read latency.

    It has no level: the parent counts the words in the cycle that suits its timing, and prevents
    overflow and underflow. A word can be popped from the cycle after its push.

    Args:
        library: Selects the RAM, and records the size.
        width: Bits in a word.
        depth: Capacity in words. A power of two needs the least logic.

    Attributes:
        input: In, always-ready stream of `width` bits.
        pop: In, 1 bit. Removes the oldest word. It may be high only together with `read_enable`.
        read_enable: In, 1 bit, high by default. The clock enable of the read pipeline.
        read_data: Out, `width` bits. The popped word.
        read_latency: Cycles with `read_enable` high from `pop` to `read_data`.
    """

    def __init__(self, library: ModuleLibrary, width: int, depth: int) -> None:
        self._library = library
        self.depth = depth
        self.read_latency = BLOCK_RAM_READ_CYCLES[library.family]
        library.fifo_sizes.append(FifoSize(depth, width))
        super().__init__(
            {
                "input": In(stream.Signature(width, always_ready=True)),
                "pop": In(1),
                "read_enable": In(1, init=1),
                "read_data": Out(width),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        read_address = Signal(range(self.depth))
        write_address = Signal(range(self.depth))
        for address, increment in (read_address, self.pop), (write_address, self.input.valid):
            next_address = address + 1
            if self.depth.bit_count() > 1:
                next_address = Mux(address == self.depth - 1, 0, next_address)
            with m.If(increment):
                m.d.sync += address.eq(next_address)
        write_port = WritePort(self.input.valid, write_address, self.input.payload)
        m.d.comb += self.read_data.eq(
            build_block_ram(
                m, self._library, self.depth, write_port, read_address, self.read_enable
            )
        )
        return m

    def delay_sideband(self, m: Module, sideband: Value, name: str) -> Value:
        """Add registers `<name>_q<n>` to `m` that align `sideband` of a pop with `read_data`."""
        for delay in range(1, self.read_latency + 1):
            register = Signal(len(sideband), name=f"{name}_q{delay}")
            m.d.sync += register.eq(Mux(self.read_enable, sideband, register))
            sideband = register
        return sideband


class StreamFifo(wiring.Component):
    """A `Fifo` with almost-full flow control on its input, and a ready/valid output.

    Args:
        library: Selects the RAM, and records the size.
        width: Bits in a word.
        depth: Capacity of the RAM in words, more than 8.

    Attributes:
        input: In, always-ready stream of `width` bits.
        can_accept: Out, 1 bit. The writer must stop within 5 cycles after it falls.
        output: Out, stream of `width` bits.
        sync_reset: In, 1 bit. See `SkidBuffer`.
        latency: Cycles from a push into the empty FIFO to `output.valid`.
    """

    def __init__(self, library: ModuleLibrary, width: int, depth: int) -> None:
        self._library = library
        self._fifo = Fifo(library, width, depth)
        self.latency = self._fifo.read_latency + 2
        super().__init__(
            {
                "input": In(stream.Signature(width, always_ready=True)),
                "can_accept": Out(1),
                "output": Out(stream.Signature(width)),
                "sync_reset": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        fifo = self._fifo
        self._library.add_component(m, "fifo", fifo)
        skid = add_skid_buffer(
            m, self._library, "skid_buffer", len(fifo.read_data), self.sync_reset
        )
        level = LevelCounter(m, "level", fifo.depth, self.input.valid, fifo.pop)
        wiring.connect(m, wiring.flipped(self.input), fifo.input)
        wiring.connect(m, skid.output, wiring.flipped(self.output))
        read_valid = fifo.delay_sideband(m, fifo.pop, "pop")
        can_accept = build_level_check(m, [level], fifo.depth - _ALMOST_FULL_MARGIN)
        m.d.comb += [
            self.can_accept.eq(can_accept),
            fifo.read_enable.eq(skid.input.ready),
            fifo.pop.eq(skid.input.ready & ~level.empty),
            skid.input.valid.eq(read_valid),
            skid.input.payload.eq(fifo.read_data),
        ]
        return m
