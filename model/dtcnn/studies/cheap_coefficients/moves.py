"""The neighbours of a candidate in the local search: one change each."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from math import floor, log2

from dtcnn.fixed_point.signed_digits import count_signed_digits, round_to_signed_digits
from dtcnn.studies.cheap_coefficients.beam_search import FRAC_BITS
from dtcnn.studies.cheap_coefficients.candidate import Candidate
from dtcnn.studies.cheap_coefficients.tap_groups import rescale_values
from dtcnn.studies.word_length.minimize import MIN_INTEGER_BITS

_ETA_MANTISSAS = Fraction(1), Fraction(7, 8), Fraction(3, 4), Fraction(5, 8)
"""Each costs at most one adder."""


def iter_format_moves(candidate: Candidate) -> Iterator[Candidate]:
    """Yield `candidate` with another state range, or with another step size."""
    design = candidate.source
    names = [
        name
        for layer in design.layers
        for term in layer.terms
        for name in term.plane_names.values()
    ]
    is_state_used = design.hardware.ports == "raw" or any(name.startswith("x") for name in names)
    if design.cell_model == "chua-yang" and not is_state_used:
        # One clamp then serves every row, and x and y are one operand.
        yield replace(candidate, cell_model="full-signal-range", integer_bits=MIN_INTEGER_BITS)
        yield replace(candidate, cell_model="chua-yang")
    # A wider state needs no saturation.
    for bits in MIN_INTEGER_BITS, *(candidate.integer_bits + change for change in (-1, 1, 2, 3)):
        if bits >= MIN_INTEGER_BITS:
            yield replace(candidate, integer_bits=bits)
    power = Fraction(2) ** floor(log2(candidate.eta))
    for eta in Fraction(1), min(Fraction(1), 2 * power), power:
        yield replace(candidate, eta=eta)
        if (candidate.eta / eta).denominator.bit_count() == 1:
            values = rescale_values(candidate.groups, candidate.values, candidate.eta / eta)
            yield replace(candidate, values=values, eta=eta)


def iter_step_count_moves(candidate: Candidate) -> Iterator[Candidate]:
    """Yield `candidate` with fewer `steps` of a larger eta, the fewest steps first.

    Their product is the time that the network runs, and stays about the same. Stated `stages` fix
    the size of the core, so nothing is yielded then.
    """
    design = candidate.source
    if not design.steps or design.hardware.stages:
        return
    for exponent in range(-floor(log2(candidate.eta))):
        for mantissa in _ETA_MANTISSAS:
            eta = mantissa / 2**exponent
            steps = round(design.steps * candidate.eta / eta)
            if 0 < steps < design.steps:
                yield replace(candidate, source=design.replace(steps=steps), eta=eta)


def iter_tap_moves(candidate: Candidate, index: int) -> Iterator[Candidate]:
    """Yield `candidate` with a cheaper value for the group at `index`.

    Each value comes alone, and with the change of its template's centre that keeps the DC gain.
    """
    groups = candidate.groups
    group = groups[index]
    value = candidate.values[index]
    if not value:
        return
    centre_indices = [
        other_index
        for other_index, other in enumerate(groups)
        if other[:2] == group[:2] and other.is_centre and other is not group
    ]
    for cheap in _list_cheaper_values(value, candidate.values):
        values = list(candidate.values)
        values[index] = cheap
        yield replace(candidate, values=tuple(values))
        for centre_index in centre_indices:
            values[centre_index] += (value - cheap) * sum(group.signs.values())
            yield replace(candidate, values=tuple(values))


def _list_cheaper_values(value: Fraction, others: tuple[Fraction, ...]) -> list[Fraction]:
    """Return 0, `value` with fewer signed digits, and near values that share with `others`."""
    scale = 1 << FRAC_BITS
    magnitude = abs(value)
    power = Fraction(2) ** floor(log2(magnitude))
    digit_count = count_signed_digits(round(magnitude * scale))
    magnitudes = [Fraction(0), power, 2 * power]
    magnitudes += [
        Fraction(round_to_signed_digits(magnitude * scale, digits), scale)
        for digits in range(2, digit_count)
    ]
    for other in map(abs, others):
        if other:
            multiple = other * Fraction(2) ** round(log2(magnitude / other))
            if abs(multiple - magnitude) <= magnitude / 4:
                magnitudes.append(multiple)
    sign = 1 if value > 0 else -1
    return [sign * cheap for cheap in dict.fromkeys(magnitudes) if cheap != magnitude]
