"""The circuit of a term's function: comparators, constant tables, and one adder tree."""

from collections.abc import Sequence
from itertools import pairwise
from math import gcd

from amaranth import Cat, Const

from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.functions import Piece, TapFunction
from dtcnn.planning.bits import count_trailing_zeros
from dtcnn.planning.function_pieces import decompose_slopes, list_pieces, needs_multiplier
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.adder_tree import Addend, build_weighted_sum
from dtcnn_rtl.datapath.arithmetic_unit import ArithmeticUnit
from dtcnn_rtl.datapath.multipliers import build_partial_products
from dtcnn_rtl.datapath.rounding import build_rounded_quotient
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.logic import add_wire, mask_value

# The ports of a `FunctionUnit`, which the proofs look up by name.
SOURCE_PORT = "source"
REFERENCE_PORT = "reference"
FUNCTION_PORT = "phi"


class FunctionUnit(ArithmeticUnit):
    """Computes `phi = function(source - reference)` for one cell per cycle.

    Args:
        library: The library that receives the module.
        suffix: The module's name after the name of the top module.
        function: The function.
        source_format: The format of the input `source`, which is valid in cycle 0.
        reference_format: That of `reference`. The constant 0 if the term has no reference.

    Attributes:
        source: The input `source`. A constant input has no port.
        reference: The input `reference`.
        result: The output `phi`. Its `cycle` is the latency.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        suffix: str,
        function: TapFunction,
        source_format: ValueFormat,
        reference_format: ValueFormat,
    ) -> None:
        super().__init__(library, suffix)
        self.function = function
        self.source = self.add_value_input(SOURCE_PORT, source_format, 0)
        self.reference = self.add_value_input(REFERENCE_PORT, reference_format, 0)
        argument_range = source_format.value_range - reference_format.value_range
        result_range = function.compute_range(argument_range)
        if result_range.low == result_range.high:
            self.result = PipelineValue.from_constant(result_range.low)
        else:
            v = build_weighted_sum(self.pipeline, [(self.source, 1), (self.reference, -1)], "v")
            pieces = list_pieces(function, argument_range)
            if needs_multiplier(function):
                product = self._build_product(v, pieces)
                shift = count_trailing_zeros(function.one)
                quotient = build_rounded_quotient(
                    self.pipeline, product, shift, "toward-zero", result_range, "quotient"
                )
                self.result = _narrow_value(quotient, result_range)
            else:
                self.result = self._build_pieces(v, pieces, "phi_sum")
        self._add_result(FUNCTION_PORT, self.result)

    def _build_pieces(self, v: PipelineValue, pieces: Sequence[Piece], name: str) -> PipelineValue:
        """Return `slope * v + intercept` of the piece that contains `v`."""
        pipeline = self.pipeline
        flags = [
            pipeline.register_flag(
                v.bits <= piece.high >> v.format.exponent, v.cycle, f"up_to_piece{index}"
            )
            for index, piece in enumerate(pieces[:-1])
        ]
        intercept = self._build_table(flags, [piece.intercept for piece in pieces], "intercept")
        addends: list[Addend] = [(intercept, 1)]
        slope_weights = decompose_slopes([piece.slope for piece in pieces])
        for index, (piece_mask, weight) in enumerate(slope_weights.items()):
            if all(piece_mask):
                addends.append((v, weight))
                continue
            enable = self._build_table(flags, piece_mask, f"slope{index}_enable")
            selected = (piece for piece, bit in zip(pieces, piece_mask, strict=True) if bit)
            ends = [0, *(end for piece in selected for end in (piece.low, piece.high))]
            arguments = Interval(min(ends), max(ends))
            operand = _narrow_value(pipeline.delay_to_cycle(v, enable.cycle), arguments)
            if not operand.format.is_constant:
                bits = mask_value(operand.bits, enable.bits[0]).as_signed()
                label = f"slope{index}_argument"
                masked = PipelineValue(bits, operand.format, enable.cycle, True, label=label)
                addends.append((masked, weight))
        total = build_weighted_sum(pipeline, addends, name)
        end_values = [
            slope * end + intercept for low, high, slope, intercept in pieces for end in (low, high)
        ]
        return _narrow_value(total, Interval(min(end_values), max(end_values)))

    def _build_product(self, v: PipelineValue, pieces: Sequence[Piece]) -> PipelineValue:
        """Return the piecewise value times `v`. The pieces' common factor is applied last."""
        pipeline = self.pipeline
        divisor = gcd(*(number for piece in pieces for number in (piece.slope, piece.intercept)))
        reduced_pieces = [
            Piece(low, high, slope // divisor, intercept // divisor)
            for low, high, slope, intercept in pieces
        ]
        factor = self._build_pieces(v, reduced_pieces, "factor")
        if factor.format.is_constant:
            weight = factor.format.value_range.low * divisor
            return build_weighted_sum(pipeline, [(v, weight)], "product")
        narrow, wide = sorted(pipeline.align_values(v, factor), key=lambda value: len(value.bits))
        product = build_weighted_sum(pipeline, build_partial_products(narrow, wide), "raw_product")
        product = product.shift_exponent(narrow.format.exponent + wide.format.exponent)
        return build_weighted_sum(pipeline, [(product, divisor)], "product")

    def _build_table(
        self, flags: Sequence[PipelineValue], entries: Sequence[int], name: str
    ) -> PipelineValue:
        """Return the entry of the first high flag, or else the last entry. It is combinational.

        Every flag after a high flag is high too, so each applies the change from the next entry.
        """
        if len(set(entries)) == 1:
            return PipelineValue.from_constant(entries[0])
        exponent = count_trailing_zeros(gcd(*entries))
        words = [entry >> exponent for entry in entries]
        table_format = ValueFormat(Interval(min(words), max(words)), exponent)
        changes = [word ^ next_word for word, next_word in pairwise(words)]
        word_bits = [
            Cat(
                Const(words[-1] >> index & 1, 1),
                *(
                    flag.bits
                    for flag, change in zip(flags, changes, strict=True)
                    if change >> index & 1
                ),
            ).xor()
            for index in range(table_format.width)
        ]
        bits = add_wire(self.m, Cat(word_bits).as_signed(), name)
        return PipelineValue(bits, table_format, flags[0].cycle, is_combinational=True)


def get_function_unit(
    library: ModuleLibrary,
    function: TapFunction,
    source_format: ValueFormat,
    reference_format: ValueFormat,
) -> FunctionUnit:
    """Return the module of `library` with these parameters, which is added on first use."""
    key = function, source_format, reference_format
    if key not in library.functions:
        suffix = f"function{len(library.functions) + 1}"
        library.functions[key] = FunctionUnit(library, suffix, *key)
    unit: FunctionUnit = library.functions[key]
    return unit


def _narrow_value(value: PipelineValue, value_range: Interval) -> PipelineValue:
    """Return `value` without the high bits that an integer in `value_range` does not need."""
    exponent = value.format.exponent
    stored_range = value_range.shift_right_outward(exponent)
    if stored_range.low == stored_range.high:
        return PipelineValue.from_constant(value_range.low)
    return value.convert_format(ValueFormat(stored_range, exponent))
