"""The operations of the generator's `PipelineBuilder`, which here only count logic."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, override

from dtcnn.cost.inventory import Component, Inventory, Memory
from dtcnn.fixed_point.interval import Interval
from dtcnn.fixed_point.rounding import Rounding
from dtcnn.planning.adder_tree import AdderTreeBuilder
from dtcnn.planning.bits import LUT_INPUT_COUNT, count_address_bits, count_trailing_zeros
from dtcnn.planning.geometry import StreamGeometry
from dtcnn.planning.memories import (
    BLOCK_RAM_READ_CYCLES,
    DP16KD_DEPTH,
    LUTRAM_DEPTH,
    MAX_WORDS_PER_LUT,
    MIN_DELAY_LINE_CYCLES,
    MIN_DELAY_LINE_WIDTH,
)
from dtcnn.planning.value_format import BIT_FORMAT, ValueFormat, count_bits, find_latest_cycle
from dtcnn.schema.hardware import Family


@dataclass(slots=True)
class DelayChain:
    """The registers that delay one signal. All readers of the signal share them.

    Attributes:
        width: The flip-flops for each cycle, averaged over the lanes.
        end_cycle: The cycle in which the last register is valid.
    """

    width: float
    end_cycle: int


class CountedValue(NamedTuple):
    """A value of one lane that is valid in `cycle`."""

    format: ValueFormat
    cycle: int
    chain: DelayChain
    is_combinational: bool = False

    @staticmethod
    def from_format(
        value_format: ValueFormat, cycle: int = 0, *, is_combinational: bool = False
    ) -> CountedValue:
        """Return a new signal, with no delay registers yet."""
        chain = DelayChain(count_wires(value_format), cycle)
        return CountedValue(value_format, cycle, chain, is_combinational)

    @staticmethod
    def from_constant(integer: int) -> CountedValue:
        return CountedValue.from_format(ValueFormat.from_values([integer]))

    @property
    def is_time_invariant(self) -> bool:
        return self.format.is_constant

    def shift_exponent(self, shift: int) -> CountedValue:
        shifted = ValueFormat(self.format.stored_range, self.format.exponent + shift)
        return CountedValue(shifted, self.cycle, self.chain, self.is_combinational)


def count_wires(value_format: ValueFormat) -> int:
    """Return the bits of `value_format` that synthesis cannot replace by constants."""
    if value_format.is_constant:
        return 0
    return value_format.width - (value_format.stored_range.low >= 0)


class Quotient(NamedTuple):
    """A rounded quotient: `floor` plus the bit `carry`, which is constant if nothing is rounded."""

    floor: CountedValue
    carry: CountedValue


@dataclass
class PipelineCounter:
    """Counts the logic of one lane, and adds it to `inventory` once for each lane of `geometry`."""

    geometry: StreamGeometry
    family: Family
    inventory: Inventory = field(default_factory=Inventory)

    def add_logic(self, component: Component, amount: float) -> None:
        """Add `amount` of `component` to each lane."""
        self.inventory.add_component(component, amount * self.geometry.lane_count)

    def create_module(self) -> PipelineCounter:
        """Return a counter with the same parameters and an empty inventory."""
        return PipelineCounter(self.geometry, self.family)

    def add_register(self, value_format: ValueFormat, cycle: int) -> CountedValue:
        """Return a register whose input is valid in `cycle`."""
        register = CountedValue.from_format(value_format, cycle + 1)
        self.add_logic("register_bits", register.chain.width)
        return register

    def delay_to_cycle(self, value: CountedValue, cycle: int) -> CountedValue:
        if cycle <= value.cycle:
            return value
        chain = value.chain
        if cycle > chain.end_cycle:
            self.add_logic("register_bits", chain.width * (cycle - chain.end_cycle))
            chain.end_cycle = cycle
        return CountedValue(value.format, cycle, chain)

    def delay_plane(self, value: CountedValue, cycle: int) -> CountedValue:
        """Delay all lanes of `value` to `cycle`, through LUT RAM where the generator does."""
        cycle_count = cycle - value.cycle
        word_bits = count_bits(value) * self.geometry.lane_count
        is_long = cycle_count >= MIN_DELAY_LINE_CYCLES and word_bits >= MIN_DELAY_LINE_WIDTH
        if self.family != "ecp5" or not is_long:
            return self.delay_to_cycle(value, cycle)
        self.inventory.add_memory(Memory(cycle_count - 1, word_bits, "distributed"))
        self.inventory.add_component("counter_bits", count_address_bits(cycle_count - 1))
        return self.add_register(value.format, cycle - 1)

    def ensure_registered(self, value: CountedValue) -> CountedValue:
        return self.delay_to_cycle(value, value.cycle + value.is_combinational)

    def align_values(self, *values: CountedValue) -> int:
        """Delay `values` to the cycle of the latest, and return that cycle."""
        cycle = find_latest_cycle(values)
        for value in values:
            self.delay_to_cycle(value, cycle)
        return cycle

    def add_carry_chain(self, bit_count: int) -> None:
        # A carry cell has two bits, and synthesis builds a short adder from plain LUTs.
        is_short = bit_count <= LUT_INPUT_COUNT
        self.add_logic("adder_bits", bit_count if is_short else bit_count + bit_count % 2)

    def add_comparator(self, bit_count: int) -> None:
        """Add the comparison of `bit_count` bits with a constant."""
        if bit_count <= LUT_INPUT_COUNT:
            self.add_logic("table_luts", 1)
        else:
            self.add_logic("comparator_bits", bit_count)

    def add_adder(
        self, left: CountedValue, right: CountedValue, sign: int, sum_format: ValueFormat
    ) -> CountedValue:
        """Return the register of `left + sign * right`."""
        # The bits below a shifted operand need no logic, unless they are subtracted.
        shift = right.format.exponent - left.format.exponent
        wired_bits = abs(shift) if sign > 0 else max(0, shift)
        self.add_carry_chain(max(0, sum_format.width - wired_bits))
        return self.add_register(sum_format, self.align_values(left, right))

    def add_weighted_sum(self, addends: Iterable[tuple[CountedValue, int]]) -> CountedValue:
        """Return the exact sum of each value of `addends` times its coefficient."""
        return _AdderCounter(self).build(addends)

    def clamp_value(self, value: CountedValue, limits: Interval) -> CountedValue:
        value_range = value.format.value_range
        if value_range.low in limits and value_range.high in limits:
            return value
        self.add_logic("clamp_bits", limits.bits - 1)
        upper_bits = value_range.bits - count_trailing_zeros(limits.low)
        self.add_logic("reduction_bits", upper_bits)
        return CountedValue.from_format(ValueFormat(limits), value.cycle, is_combinational=True)

    def mask_value(self, value_format: ValueFormat, cycle: int) -> CountedValue:
        """Return a value of `value_format` that a flag can force to 0 in `cycle`."""
        self.add_logic("mask_bits", count_wires(value_format))
        masked = ValueFormat(value_format.stored_range.hull(Interval(0, 0)), value_format.exponent)
        return CountedValue.from_format(masked, cycle, is_combinational=True)

    def divide_by_power_of_two(
        self, dividend: CountedValue, shift: int, rounding: Rounding, sign_cycle: int
    ) -> Quotient:
        """Return `dividend / 2**shift`. Its sign and its ties are known from `sign_cycle`."""
        dropped_bits = shift - dividend.format.exponent
        if dropped_bits <= 0:
            return Quotient(dividend.shift_exponent(-shift), CountedValue.from_constant(0))
        stored = dividend.format.stored_range
        floor_range = Interval(stored.low >> dropped_bits, stored.high >> dropped_bits)
        floor = CountedValue.from_format(ValueFormat(floor_range), dividend.cycle)
        if rounding == "floor":
            return Quotient(floor, CountedValue.from_constant(0))
        if rounding == "half-up":
            return Quotient(floor, CountedValue.from_format(BIT_FORMAT, dividend.cycle))
        self.add_logic("reduction_bits", dropped_bits + 1)
        cycle = sign_cycle if rounding == "toward-zero" else dividend.cycle
        return Quotient(floor, self.add_register(BIT_FORMAT, cycle))

    def add_quotient(
        self, value: CountedValue, quotient: Quotient, result_range: Interval
    ) -> CountedValue:
        """Return the register of `value + quotient`."""
        self.add_carry_chain(result_range.bits + (not quotient.carry.is_time_invariant))
        return self.add_register(ValueFormat(result_range), self.align_values(value, *quotient))

    def add_rounded_quotient(
        self, dividend: CountedValue, shift: int, rounding: Rounding, result_range: Interval
    ) -> CountedValue:
        """Return `dividend / 2**shift`, which must be in `result_range`."""
        quotient = self.divide_by_power_of_two(dividend, shift, rounding, dividend.cycle)
        if quotient.carry.is_time_invariant:
            return quotient.floor
        return self.add_quotient(CountedValue.from_constant(0), quotient, result_range)

    def advance_planes(self, values: Sequence[CountedValue]) -> int:
        """Register and align `values` with their stream's sideband. Return the latency."""
        values = [self.ensure_registered(value) for value in values]
        cycle = max(0, find_latest_cycle(values))
        for value in values:
            self.delay_plane(value, cycle)
        self.add_sideband_delay(cycle)
        return cycle

    def add_sideband_delay(self, cycle_count: int) -> None:
        """Add the registers of `active`, `top`, `bottom` and each row's `row_valid`."""
        sideband_bits = 3 + self.geometry.rows_per_burst
        self.inventory.add_component("register_bits", cycle_count * sideband_bits)

    def add_block_ram(
        self, depth: int, word_bits: int, read_cycles: int = 0, *, saves_luts: bool = False
    ) -> None:
        """Add one RAM for all lanes. The arguments are those of the generator's RAMs."""
        is_primitive = self.family == "ecp5" and LUTRAM_DEPTH < depth <= DP16KD_DEPTH
        memory = Memory(depth, word_bits, "primitive" if is_primitive else "inferred")
        if saves_luts and depth > MAX_WORDS_PER_LUT and not is_primitive:
            memory = memory._replace(style="block")
        self.inventory.add_memory(memory)
        fabric_cycles = (read_cycles or BLOCK_RAM_READ_CYCLES[self.family]) - 1 - is_primitive
        self.inventory.add_component("register_bits", word_bits * fabric_cycles)


class _AdderCounter(AdderTreeBuilder[CountedValue]):
    def __init__(self, pipeline: PipelineCounter) -> None:
        self._pipeline = pipeline

    @override
    def _ensure_registered(self, value: CountedValue) -> CountedValue:
        return self._pipeline.ensure_registered(value)

    @override
    def _create_constant(self, integer: int) -> CountedValue:
        return CountedValue.from_constant(integer)

    @override
    def _build_adder(
        self, left: CountedValue, right: CountedValue, sign: int, sum_format: ValueFormat
    ) -> CountedValue:
        return self._pipeline.add_adder(left, right, sign, sum_format)
