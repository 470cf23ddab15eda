"""The logic of the module that computes a term's function."""

from collections.abc import Sequence
from itertools import pairwise
from math import gcd

from dtcnn.cost.pipeline_counter import CountedValue, PipelineCounter
from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.functions import Piece, TapFunction
from dtcnn.planning.bits import LUT_INPUT_COUNT, count_trailing_zeros
from dtcnn.planning.function_pieces import decompose_slopes, list_pieces, needs_multiplier
from dtcnn.planning.value_format import BIT_FORMAT, ValueFormat


def count_function_unit(
    pipeline: PipelineCounter, function: TapFunction, source: ValueFormat, reference: ValueFormat
) -> CountedValue:
    """Count `function(source - reference)`, for inputs in cycle 0, and return the result."""
    arguments = source.value_range - reference.value_range
    result_range = function.compute_range(arguments)
    if result_range.low == result_range.high:
        return CountedValue.from_constant(result_range.low)
    v = pipeline.add_weighted_sum(
        [(CountedValue.from_format(source), 1), (CountedValue.from_format(reference), -1)]
    )
    pieces = list_pieces(function, arguments)
    if not needs_multiplier(function):
        return _count_pieces(pipeline, v, pieces)
    product = _count_product(pipeline, v, pieces)
    shift = count_trailing_zeros(function.one)
    quotient = pipeline.add_rounded_quotient(product, shift, "toward-zero", result_range)
    return _narrow_value(quotient, result_range)


def _count_pieces(
    pipeline: PipelineCounter, v: CountedValue, pieces: Sequence[Piece]
) -> CountedValue:
    for _ in pieces[1:]:
        pipeline.add_comparator(v.format.width)
        pipeline.add_register(BIT_FORMAT, v.cycle)
    flag_cycle = v.cycle + 1
    addends = [(_count_table(pipeline, [piece.intercept for piece in pieces], flag_cycle), 1)]
    for piece_mask, weight in decompose_slopes([piece.slope for piece in pieces]).items():
        if all(piece_mask):
            addends.append((v, weight))
            continue
        selected = [piece for piece, bit in zip(pieces, piece_mask, strict=True) if bit]
        arguments = Interval(min(0, selected[0].low), max(0, selected[-1].high))
        operand = _narrow_value(v, arguments)
        if not operand.is_time_invariant:
            pipeline.delay_to_cycle(operand, flag_cycle)
            addends.append((pipeline.mask_value(operand.format, flag_cycle), weight))
    values = [slope * end + intercept for *ends, slope, intercept in pieces for end in ends]
    return _narrow_value(pipeline.add_weighted_sum(addends), Interval(min(values), max(values)))


def _count_table(pipeline: PipelineCounter, entries: Sequence[int], cycle: int) -> CountedValue:
    """Count the table that gives each piece's entry from the comparators' flags."""
    table = CountedValue.from_format(ValueFormat.from_values(entries), cycle, is_combinational=True)
    changes = [left ^ right for left, right in pairwise(entries)]
    exponent = table.format.exponent
    # Bits that depend on the same flags share their logic and their register.
    columns = {
        tuple(change >> index & 1 for change in changes)
        for index in range(exponent, exponent + table.format.width)
    }
    table.chain.width = sum(map(any, columns))
    lut_counts = (-(-(sum(column) - 1) // (LUT_INPUT_COUNT - 1)) for column in columns)
    pipeline.add_logic("table_luts", sum(lut_counts))
    return table


def _count_product(
    pipeline: PipelineCounter, v: CountedValue, pieces: Sequence[Piece]
) -> CountedValue:
    divisor = gcd(*(number for piece in pieces for number in (piece.slope, piece.intercept)))
    reduced_pieces = [
        Piece(low, high, slope // divisor, intercept // divisor)
        for low, high, slope, intercept in pieces
    ]
    factor = _count_pieces(pipeline, v, reduced_pieces)
    if factor.is_time_invariant:
        return pipeline.add_weighted_sum([(v, factor.format.value_range.low * divisor)])
    cycle = pipeline.align_values(v, factor)
    narrow, wide = sorted((v.format, factor.format), key=lambda operand: operand.width)
    weights = [1 << index for index in range(narrow.width - 1)]
    if narrow.stored_range.low < 0:
        weights.append(-1 << len(weights))
    product = pipeline.add_weighted_sum(
        [(pipeline.mask_value(wide, cycle), weight) for weight in weights]
    )
    return pipeline.add_weighted_sum([(product.shift_exponent(narrow.exponent), divisor)])


def _narrow_value(value: CountedValue, value_range: Interval) -> CountedValue:
    """Return `value` without the high bits that an integer in `value_range` does not need."""
    exponent = value.format.exponent
    narrowed = ValueFormat(value_range.shift_right_outward(exponent), exponent)
    return CountedValue.from_format(narrowed, value.cycle, is_combinational=value.is_combinational)
