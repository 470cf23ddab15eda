"""A point of the search: a design's functions, with other coefficients and formats."""

from dataclasses import dataclass
from fractions import Fraction

from dtcnn.ir.equation import CellModel
from dtcnn.schema.design import Design
from dtcnn.studies.cheap_coefficients.tap_groups import TapGroup, Values, build_layers
from dtcnn.studies.coefficients import list_coefficients
from dtcnn.studies.word_length.format_evaluator import Formats

_MAX_EXACT_BITS = 24


@dataclass(frozen=True)
class Candidate:
    """`source` with `values` for its `groups`. `eta` must be a binary fraction."""

    source: Design
    groups: list[TapGroup]
    values: Values
    eta: Fraction
    frac_bits: int
    integer_bits: int
    cell_model: CellModel

    def build_design(self) -> Design:
        """Return the design, with formats that hold eta and each binary coefficient exactly.

        Other coefficients keep at least the `coef_frac_bits` of `source`.
        """
        source = self.source
        changes = {"cell_model": self.cell_model} if self.cell_model != source.cell_model else {}
        layers = build_layers(source, self.groups, self.values)
        design = source.replace(layers=layers, eta=self.eta, **changes)
        coef_frac_bits = max(
            count_frac_bits(value, source.fixed.coef_frac_bits)
            for value in list_coefficients(design)
        )
        eta_frac_bits = count_frac_bits(self.eta, source.fixed.eta_frac_bits)
        return Formats(coef_frac_bits, eta_frac_bits, self.frac_bits, self.integer_bits).apply(
            design
        )


def count_frac_bits(value: Fraction, default: int) -> int:
    """Return the fractional bits that hold `value` exactly, or `default` if no short word does."""
    bits = value.denominator.bit_length() - 1
    return bits if value.denominator == 1 << bits and bits <= _MAX_EXACT_BITS else default
