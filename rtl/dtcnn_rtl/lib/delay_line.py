# amaranth: UnusedElaboratable=no
"""Long, fixed delays: one that stores every cycle, and one that stores only the changes."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dtcnn.planning.bits import round_up_to_power_of_two
from dtcnn.planning.memories import BLOCK_RAM_READ_CYCLES
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.lib.fifo import StreamFifo
from dtcnn_rtl.lib.logic import mask_value
from dtcnn_rtl.lib.memory import WritePort, build_block_ram

MAX_SAMPLED_CYCLES = 2048
"""Up to this delay a `DelayLine` of two bits fits the smallest block RAM."""
_MAX_REGISTER_CYCLES = 8
_MIN_CHANGE_CAPACITY = 256
_CHANGE_CAPACITY_MARGIN = 16


class DelayLine(wiring.Component):
    """Delays any signal by `cycle_count` cycles, which is at least 1, in a circular buffer.

    Attributes:
        input: In, `width` bits.
        output: Out, `width` bits, from a register. It is 0 for `cycle_count` cycles after a reset.
    """

    def __init__(self, library: ModuleLibrary, width: int, cycle_count: int) -> None:
        self._library = library
        self._cycle_count = cycle_count
        super().__init__({"input": In(width), "output": Out(width)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        if self._cycle_count <= _MAX_REGISTER_CYCLES:
            m.d.sync += self.output.eq(_delay(m, self.input, self._cycle_count - 1, "input"))
            return m
        read_cycles = BLOCK_RAM_READ_CYCLES[self._library.family]
        depth = self._cycle_count - read_cycles
        read_address = Signal(range(depth))
        write_address = Signal(range(depth), init=depth - 1)
        is_last_address = Signal()
        is_filled = Signal()
        m.d.sync += [
            is_last_address.eq(read_address == depth - 2),
            read_address.eq(Mux(is_last_address, 0, read_address + 1)),
            write_address.eq(read_address),
            is_filled.eq(is_filled | is_last_address),
        ]
        write_port = WritePort(Const(1), write_address, self.input)
        data = build_block_ram(m, self._library, depth, write_port, read_address)
        is_valid = _delay(m, is_filled, read_cycles - 1, "is_filled")
        m.d.sync += self.output.eq(mask_value(data, is_valid))
        return m


class ChangeDelay(wiring.Component):
    """Delays a slowly changing signal by `cycle_count` cycles, as a FIFO of timestamped changes.

    Changes may come in consecutive cycles. While the FIFO is full they are recorded late or not at
    all; every change that is recorded in time is exact, so no error outlasts `cycle_count`.

    Args:
        library: Selects the RAM.
        width: Bits in the signal.
        cycle_count: The delay, more than 8.
        max_changes: The most changes in `cycle_count` cycles that must be delayed exactly.

    Attributes:
        input: In, `width` bits.
        output: Out, `width` bits, from a register. It is 0 for `cycle_count` cycles after a reset.
    """

    def __init__(
        self, library: ModuleLibrary, width: int, cycle_count: int, max_changes: int
    ) -> None:
        self._library = library
        self._cycle_count = cycle_count
        self._time_bits = cycle_count.bit_length()
        depth = round_up_to_power_of_two(max_changes + _CHANGE_CAPACITY_MARGIN)
        self._fifo = StreamFifo(library, width + self._time_bits, max(depth, _MIN_CHANGE_CAPACITY))
        super().__init__({"input": In(width), "output": Out(width)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        fifo = self._fifo
        self._library.add_component(m, "fifo", fifo)
        time_bits = self._time_bits
        # A change is pushed one cycle after `input`, and popped one cycle before `output`.
        input_time = Signal(time_bits)
        output_time = Signal(time_bits, init=(2 - self._cycle_count) % (1 << time_bits))
        recorded = Signal.like(self.input, name="recorded")
        m.d.sync += [
            input_time.eq(input_time + 1),
            output_time.eq(output_time + 1),
            fifo.input.valid.eq(fifo.can_accept & (self.input != recorded)),
            recorded.eq(Mux(fifo.can_accept, self.input, recorded)),
        ]
        is_due = fifo.output.payload[:time_bits] == output_time
        m.d.comb += [fifo.input.payload.eq(Cat(input_time, recorded)), fifo.output.ready.eq(is_due)]
        with m.If(fifo.output.valid & is_due):
            m.d.sync += self.output.eq(fifo.output.payload[time_bits:])
        return m


def add_delay(
    m: Module,
    library: ModuleLibrary,
    name: str,
    value: Value,
    cycle_count: int,
    max_changes: int | None = None,
) -> Value:
    """Return `value` delayed by `cycle_count` cycles, through the submodule `name` of `m`.

    `max_changes` bounds the changes of `value` in that time, so that a long delay needs less RAM.
    """
    if not cycle_count:
        return value
    delay = (
        ChangeDelay(library, len(value), cycle_count, max_changes)
        if max_changes and cycle_count > MAX_SAMPLED_CYCLES
        else DelayLine(library, len(value), cycle_count)
    )
    library.add_component(m, name, delay)
    m.d.comb += delay.input.eq(value)
    return delay.output


def _delay(m: Module, value: Value, cycle_count: int, name: str) -> Value:
    for delay in range(1, cycle_count + 1):
        register = Signal(len(value), name=f"{name}_q{delay}")
        m.d.sync += register.eq(value)
        value = register
    return value
