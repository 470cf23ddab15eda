"""A one-row layer as a rule on local patterns, in exact arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from itertools import product

from dtcnn.errors import InputError
from dtcnn.exact_numbers import Matrix
from dtcnn.fixed_point.signed_digits import quantise_coefficient
from dtcnn.ir.equation import LayerEquation
from dtcnn.ir.planes import BoundaryRule
from dtcnn.layers.budget import check_budget
from dtcnn.layers.shifts.automata import Word, format_signs
from dtcnn.schema.design import Design

SparseRow = tuple[tuple[int, Fraction], ...]
"""The non-zero taps, as (cell offset, tap) pairs."""


class TheoryNotApplicableError(InputError):
    """A design is not a stack of one-row templates A, B and z on Chua-Yang cells.

    Conjugacy in two dimensions is undecidable in general.
    """


@dataclass(frozen=True)
class BasicSet:
    """The admissible windows, from `left` cells before a cell to `right` cells after it."""

    left: int
    right: int
    reads_input: bool
    """Without a B, the patterns hold y alone."""
    patterns: frozenset[Word]


@dataclass(frozen=True)
class LayerRule:
    """The templates, bias and boundary of a one-row layer, as exact fractions."""

    a: SparseRow
    b: SparseRow
    z: Fraction
    boundary: Fraction | BoundaryRule = Fraction(0)
    bias_bits: int | None = None
    """The fraction bits to which B*u + z is rounded, as the circuit rounds it."""

    @property
    def extent(self) -> tuple[int, int]:
        """The largest tap distance to the left and to the right, in cells."""
        offsets = [0, *(offset for offset, _ in self.a + self.b)]
        return -min(offsets), max(offsets)

    def compute_feedback(self, y: Sequence[Fraction | int], centre: int) -> Fraction:
        """Return A*y at index `centre` of the row `y`."""
        return sum((tap * y[centre + offset] for offset, tap in self.a), Fraction(0))

    def compute_bias(self, u: Sequence[Fraction | int], centre: int) -> Fraction:
        """Return B*u + z at index `centre` of the row `u`, rounded to `bias_bits`."""
        bias = sum((tap * u[centre + offset] for offset, tap in self.b), self.z)
        return bias if self.bias_bits is None else _round_to_bits(bias, self.bias_bits)

    def round_coefficients(self, bits: int, max_digits: int | None = None) -> LayerRule:
        """Return the rule with A, B and z rounded to `bits` fraction bits and `max_digits`."""

        def round_row(taps: SparseRow) -> SparseRow:
            return tuple(
                (offset, rounded_tap)
                for offset, tap in taps
                if (rounded_tap := _round_to_bits(tap, bits, max_digits))
            )

        return replace(
            self,
            a=round_row(self.a),
            b=round_row(self.b),
            z=_round_to_bits(self.z, bits, max_digits),
        )


def _round_to_bits(value: Fraction, bits: int, max_digits: int | None = None) -> Fraction:
    return Fraction(quantise_coefficient(value, bits, max_digits), 1 << bits)


def to_sparse_row(row: Sequence[Fraction]) -> SparseRow:
    """Return the non-zero taps of a `row` of odd length, by offset from its centre."""
    return tuple((k - len(row) // 2, tap) for k, tap in enumerate(row) if tap)


def extract_rules(
    design: Design, *, exact: bool, round_bias: bool = False
) -> tuple[LayerRule, ...]:
    """Return the rule of each layer of `design`: as typed if `exact`, else as quantised.

    With `round_bias`, a quantised rule rounds B*u + z as the circuit does.
    """

    def extract_middle_row(layer_number: int, template: Matrix) -> SparseRow:
        middle = len(template) // 2
        if any(map(any, template[:middle] + template[middle + 1 :])):
            raise TheoryNotApplicableError(
                f"the theory of layers does not apply: layer {layer_number} has a two-dimensional"
                " template, and the theory covers templates of one row"
            )
        return to_sparse_row(template[middle])

    def quantise_rule(rule: LayerRule) -> LayerRule:
        bits = design.fixed.frac_bits
        boundary = rule.boundary
        return replace(
            rule.round_coefficients(design.fixed.coef_frac_bits, design.fixed.coef_digits),
            boundary=boundary if isinstance(boundary, str) else _round_to_bits(boundary, bits),
            bias_bits=bits if round_bias else None,
        )

    def extract_rule(equation: LayerEquation[Fraction]) -> LayerRule:
        # A term names its layers by number, so even a linear one would not survive a reduction.
        has_terms = bool(design.layers[equation.index].terms)
        if feature := "a [[layer.term]]" if has_terms else equation.find_extension_field():
            raise TheoryNotApplicableError(
                f"the theory of layers does not apply: layer {equation.index + 1} has {feature},"
                " which it does not model"
            )
        templates = equation.get_templates("the theory of layers")
        return LayerRule(
            extract_middle_row(equation.index + 1, templates.feedback.rows),
            extract_middle_row(equation.index + 1, templates.control.rows),
            templates.constant,
            equation.boundary,
        )

    if design.fixed.datapath != "exact" and not exact:
        raise TheoryNotApplicableError(
            f'the theory of layers does not apply: with datapath = "{design.fixed.datapath}", A*y'
            " is not the exact sum that it models"
        )
    rules = tuple(map(extract_rule, design.equations))
    return rules if exact else tuple(map(quantise_rule, rules))


@lru_cache(maxsize=32)
def _compute_excesses(
    rule: LayerRule, left: int, right: int, reads_input: bool
) -> dict[Word, Fraction]:
    """Return y (a.y + b.u + z) - 1 for every pattern. It is positive for admissible ones."""
    check_budget((4 if reads_input else 2) ** (left + right + 1))
    rows = list(product((0, 1), repeat=left + right + 1))
    biases = {
        u: rule.compute_bias([2 * bit - 1 for bit in u], left)
        for u in (rows if reads_input else rows[:1])
    }
    excesses = {}
    for y in rows:
        check_budget()
        feedback = rule.compute_feedback([2 * bit - 1 for bit in y], left)
        for u, bias in biases.items():
            pattern = tuple(2 * input_bit + bit for input_bit, bit in zip(u, y, strict=True))
            excesses[pattern] = (feedback + bias if y[left] else -feedback - bias) - 1
    return excesses


def compute_admissible_patterns(
    rule: LayerRule, left: int, right: int, reads_input: bool
) -> BasicSet:
    """Return the basic set of `rule` in the window from `left` to `right` cells.

    The window may be wider than the taps. With `reads_input`, the patterns hold u as well as y.
    """
    excesses = _compute_excesses(rule, left, right, reads_input)
    patterns = frozenset(pattern for pattern, excess in excesses.items() if excess > 0)
    return BasicSet(left, right, reads_input, patterns)


@lru_cache(maxsize=4096)
def compute_basic_set(rule: LayerRule) -> BasicSet:
    """Return the basic set of `rule` in the smallest window that holds its taps."""
    return compute_admissible_patterns(rule, *rule.extent, bool(rule.b))


@lru_cache(maxsize=4096)
def compute_margin(rule: LayerRule) -> tuple[Fraction, str]:
    """Return the minimum distance of a pattern from the threshold, and that pattern as y/u."""
    excesses = _compute_excesses(rule, *rule.extent, bool(rule.b))
    pattern = min(excesses, key=lambda window: abs(excesses[window]))
    return abs(excesses[pattern]), format_signs(pattern) + (
        f"/{format_signs(pattern, 1)}" if rule.b else ""
    )


def compute_min_coef_bits(rule: LayerRule) -> int | None:
    """Return the minimum `coef_frac_bits` from which on rounding keeps the basic set.

    Returns None at a margin of 0.
    """
    margin, _ = compute_margin(rule)
    if not margin:
        return None
    # Each rounded number moves a sum by at most 2^-(bits + 1).
    bits = ((len(rule.a) + len(rule.b) + 1) // (2 * margin)).bit_length()
    window = (*rule.extent, bool(rule.b))
    while bits and compute_admissible_patterns(
        rule.round_coefficients(bits - 1), *window
    ) == compute_basic_set(rule):
        bits -= 1
    return bits
