"""Automatic latency matching for a pipeline that never stalls."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Signal, Value, signed

from dtcnn.fixed_point.interval import Interval
from dtcnn.planning.bits import LUT_INPUT_COUNT, count_trailing_zeros
from dtcnn.planning.value_format import FLAG_FORMAT, ValueFormat, find_latest_cycle
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.naming import derive_name, format_delayed_name
from dtcnn_rtl.datapath.values import ZERO, MuxCase, PipelineValue
from dtcnn_rtl.lib.logic import (
    add_keep_wire,
    add_register,
    add_wire,
    build_and_or_mux,
    mask_value,
    resize_signed,
)


class PipelineBuilder:
    """Adds pipeline registers to one module. They have no enable, and equal delays are shared.

    Args:
        m: The module that receives the logic.
        library: The library that `m` belongs to.
        input_ports: For a submodule, its input ports, to which each configuration input is added.

    Attributes:
        config_inputs: The configuration values requested so far, which the parent must drive.
    """

    def __init__(
        self, m: Module, library: ModuleLibrary, input_ports: dict[str, Signal] | None = None
    ) -> None:
        self.m = m
        self.library = library
        self.config_inputs: dict[str, PipelineValue] = {}
        self._input_ports = {} if input_ports is None else input_ports
        # Amaranth values are not hashable. Each entry holds its source, so no id is ever reused.
        self._delay_registers: dict[tuple[int, bool], tuple[Value, Signal]] = {}

    def get_config_input(self, name: str, value_format: ValueFormat) -> PipelineValue:
        """Return the static value `name`, which software sets. Its port is added on first use."""
        if value_format.is_constant:
            return PipelineValue.from_constant(value_format.value_range.low)
        if name not in self.config_inputs:
            port = Signal(signed(value_format.width), name=name)
            self._input_ports[name] = port
            self.config_inputs[name] = PipelineValue(port, value_format, is_static=True)
        return self.config_inputs[name]

    def delay_bits(
        self, bits: Value, cycle_count: int, *, resettable: bool = False, name: str = ""
    ) -> Value:
        """Return `bits` delayed by `cycle_count` cycles. Reset clears `resettable` registers.

        The registers are `<name>_q1`, `<name>_q2`, ... `name` defaults to `derive_name(bits)`.
        """
        if cycle_count < 0:
            raise ValueError(f"cycle_count must be non-negative, got {cycle_count} for {bits!r}")
        for _ in range(cycle_count):
            key = id(bits), resettable
            if key not in self._delay_registers:
                register_name = format_delayed_name(name or derive_name(bits))
                register = Signal(bits.shape(), name=register_name, reset_less=not resettable)
                self.m.d.sync += register.eq(bits)
                self._delay_registers[key] = bits, register
            _, bits = self._delay_registers[key]
            name = ""
        return bits

    def delay_to_cycle(self, value: PipelineValue, cycle: int) -> PipelineValue:
        """Return `value` delayed so that it is valid in `cycle`."""
        if value.is_time_invariant:
            return replace(value, cycle=cycle)
        if cycle == value.cycle:
            return value
        bits = self.delay_bits(value.bits, cycle - value.cycle, name=value.label)
        return PipelineValue(bits, value.format, cycle)

    def ensure_registered(self, value: PipelineValue) -> PipelineValue:
        """Return `value`, after one register if it is combinational."""
        return self.delay_to_cycle(value, value.cycle + value.is_combinational)

    def align_values(self, *values: PipelineValue) -> list[PipelineValue]:
        """Return `values`, all delayed to the cycle of the latest."""
        cycle = find_latest_cycle(values)
        return [self.delay_to_cycle(value, cycle) for value in values]

    def register_flag(self, condition: Value, cycle: int, name: str) -> PipelineValue:
        """Register the 1-bit `condition`, which is valid in `cycle`, as `name`."""
        return PipelineValue(add_register(self.m, condition, name), FLAG_FORMAT, cycle + 1)

    def select_value(
        self, default: PipelineValue, cases: Sequence[MuxCase], cycle: int, name: str
    ) -> PipelineValue:
        """Return the value of the case whose flag is high, or else `default`, as `name`.

        At most one flag may be high. The multiplexer is combinational, and operates in `cycle`.
        """
        if not cases:
            return default
        values = [default, *(value for _, value in cases)]
        result_format = reduce(ValueFormat.compute_hull, (value.format for value in values))
        flags = [self.delay_to_cycle(flag, cycle).bits for flag, _ in cases]
        is_default = ~(flags[0] if len(flags) == 1 else Cat(flags).any())
        masked_values = [
            mask_value(self.delay_to_cycle(value, cycle).convert_format(result_format).bits, select)
            for select, value in zip([is_default, *flags], values, strict=True)
            if value is default or value.format != ZERO.format
        ]
        result = add_wire(self.m, reduce(or_, masked_values).as_signed(), name)
        return PipelineValue(result, result_format, cycle, is_combinational=True)

    def clamp_value(self, value: PipelineValue, limits: Interval) -> PipelineValue:
        """Return `value` saturated to `limits`, which must contain 0. It is combinational."""
        value_range = value.format.value_range
        if value_range.low in limits and value_range.high in limits:
            return value
        operand = value.convert_format(ValueFormat(value_range)).bits
        result_format = ValueFormat(limits)
        shift = count_trailing_zeros(limits.low)
        if limits.low == -(1 << shift) and limits.high + limits.low in (0, -1):
            in_range_flags = self._build_equal_bits_flags(operand[shift:], f"{value.stem}_in_range")
        else:
            in_range_flags = Cat(operand >= limits.low, operand <= limits.high)
        low = Const(limits.low, signed(result_format.width))
        high = Const(limits.high, signed(result_format.width))
        limit = add_wire(self.m, build_and_or_mux(operand[-1], low, high), f"{value.stem}_limit")
        bits = resize_signed(operand, limits.bits)
        for in_range in in_range_flags:
            bits = build_and_or_mux(in_range, bits, limit)
        name = f"{value.stem}_clamped"
        bits = Cat(add_wire(self.m, bits, name)[:-1], operand[-1]).as_signed()
        return PipelineValue(bits, result_format, value.cycle, is_combinational=True, label=name)

    def build_or_tree(self, flags: Sequence[PipelineValue], name: str) -> PipelineValue:
        """Return the OR of `flags`, with one lookup table and one register for each tree level.

        The last register is `name`, and the others are `<name>_l<level>_<index>`.
        """
        level = 0
        while len(flags) > 1:
            level += 1
            groups = [
                self.align_values(*flags[start : start + LUT_INPUT_COUNT])
                for start in range(0, len(flags), LUT_INPUT_COUNT)
            ]
            flags = [
                self.register_flag(
                    Cat(flag.bits for flag in group).any(),
                    group[0].cycle,
                    name if len(groups) == 1 else f"{name}_l{level}_{index}",
                )
                for index, group in enumerate(groups)
            ]
        return flags[0]

    def _build_equal_bits_flags(self, bits: Value, name: str) -> Value:
        """Return flags that are all high only if all of `bits` are equal.

        Unless they have `keep` and are applied one by one, Yosys makes the clamp up to twice as
        deep.
        """
        starts = range(0, len(bits) - 1, LUT_INPUT_COUNT - 1)
        groups = [bits[start : start + LUT_INPUT_COUNT] for start in starts]
        flags = Cat(group.all() | ~group.any() for group in groups)
        return add_keep_wire(self.m, flags, name)
