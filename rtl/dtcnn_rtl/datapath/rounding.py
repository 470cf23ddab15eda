"""Rounded division by a power of two."""

from dataclasses import dataclass

from amaranth import Cat, Const, signed

from dtcnn.fixed_point.interval import Interval
from dtcnn.fixed_point.rounding import Rounding
from dtcnn.planning.value_format import FLAG_FORMAT, ValueFormat
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import ZERO, PipelineValue
from dtcnn_rtl.lib.logic import add_register, resize_signed


@dataclass(frozen=True)
class RoundedQuotient:
    """The integer `floor + carry`. The 1-bit `carry` becomes the carry input of the next adder."""

    floor: PipelineValue
    carry: PipelineValue


def divide_by_power_of_two(
    pipeline: PipelineBuilder,
    dividend: PipelineValue,
    shift: int,
    rounding: Rounding,
    sign_source: PipelineValue,
    name: str,
) -> RoundedQuotient:
    """Return `dividend / 2**shift`, rounded in the mode `rounding`, as `<name>_floor` and so on.

    `sign_source` is `dividend` itself, or an earlier value such that the stored bits of `dividend`
    are an odd positive multiple of its stored bits. The sign and ties are then detected while
    `dividend` is still being computed. The carry is valid at most one cycle after `dividend`.
    """
    dropped_bits = shift - dividend.format.exponent
    if dropped_bits <= 0:
        return RoundedQuotient(dividend.shift_exponent(-shift), ZERO)
    stored_range = dividend.format.stored_range
    floor_range = Interval(stored_range.low >> dropped_bits, stored_range.high >> dropped_bits)
    floor_format = ValueFormat(floor_range)
    # A constant is never delayed, so it must not be wires that also carry other beats.
    if floor_format.is_constant:
        bits = Const(floor_range.low, signed(floor_format.width))
    else:
        bits = dividend.bits.shift_right(dropped_bits)
    floor = PipelineValue(
        resize_signed(bits, floor_format.width), floor_format, dividend.cycle, label=f"{name}_floor"
    )
    round_bit = dividend.bits.shift_right(dropped_bits - 1)[0]
    half = PipelineValue(round_bit, FLAG_FORMAT, dividend.cycle, label=f"{name}_half")
    carry_name = f"{name}_carry"
    round_up_name = f"{name}_round_up"
    is_negative = sign_source.bits[-1]
    sticky_bit = sign_source.bits[: dropped_bits - 1].any()
    match rounding:
        case "floor":
            carry = ZERO
        case "toward-zero":
            is_inexact = sign_source.bits[:dropped_bits].any()
            carry = pipeline.register_flag(is_negative & is_inexact, sign_source.cycle, carry_name)
        case "half-up":
            carry = half
        case "half-away":
            round_up = PipelineValue(
                sticky_bit | ~is_negative, FLAG_FORMAT, sign_source.cycle, label=round_up_name
            )
            half, round_up = pipeline.align_values(half, round_up)
            carry = pipeline.register_flag(half.bits & round_up.bits, half.cycle, carry_name)
        case "half-even":
            round_up = PipelineValue(
                sticky_bit, FLAG_FORMAT, sign_source.cycle, label=round_up_name
            )
            half, round_up = pipeline.align_values(half, round_up)
            carry = pipeline.register_flag(
                half.bits & (round_up.bits | floor.bits[0]), half.cycle, carry_name
            )
    return RoundedQuotient(floor, carry)


def build_rounded_quotient(
    pipeline: PipelineBuilder,
    dividend: PipelineValue,
    shift: int,
    rounding: Rounding,
    result_range: Interval,
    name: str,
) -> PipelineValue:
    """Return `dividend / 2**shift`, rounded by `rounding`, which must be in `result_range`."""
    quotient = divide_by_power_of_two(pipeline, dividend, shift, rounding, dividend, name)
    if quotient.carry is ZERO:
        return quotient.floor
    return add_quotient(pipeline, ZERO, quotient, result_range, name)


def add_quotient(
    pipeline: PipelineBuilder,
    value: PipelineValue,
    quotient: RoundedQuotient,
    result_range: Interval,
    name: str,
) -> PipelineValue:
    """Return `value + quotient`, truncated to `result_range`, from the register `name`."""
    value, floor, carry = pipeline.align_values(value, quotient.floor, quotient.carry)
    result_format = ValueFormat(result_range)
    # An extra low bit in both operands makes `carry` the carry input of a single adder.
    left = Cat(Const(1), value.convert_format(result_format).bits)
    right = Cat(carry.bits[0], floor.convert_format(result_format).bits)
    register = add_register(pipeline.m, (left + right)[1:], name, signed(result_format.width))
    return PipelineValue(register, result_format, value.cycle + 1)
