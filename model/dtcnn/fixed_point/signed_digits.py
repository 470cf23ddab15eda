"""Quantisation to sums of few signed powers of two, whose products need few adders."""

import math
from fractions import Fraction

from dtcnn.fixed_point.rounding import round_half_away


def count_signed_digits(integer: int) -> int:
    """Return the fewest signed powers of two that sum to `integer`."""
    return (3 * abs(integer) ^ abs(integer)).bit_count()


def round_to_signed_digits(value: Fraction, max_digits: int) -> int:
    """Return the integer nearest to `value` that has at most `max_digits` signed digits.

    Ties go away from zero. `max_digits` must be at least 1.
    """
    magnitude = abs(value)
    below = math.floor(magnitude)
    above = math.ceil(magnitude)
    # Each integer that a step skips has at least as many digits as the one that it starts from.
    while count_signed_digits(below) > max_digits:
        below -= below & -below
    while count_signed_digits(above) > max_digits:
        above += above & -above
    nearest = below if magnitude - below < above - magnitude else above
    return -nearest if value < 0 else nearest


def quantise_coefficient(value: Fraction, frac_bits: int, max_digits: int | None = None) -> int:
    """Return `value` in units of 2^-`frac_bits`, with at most `max_digits` signed digits if set."""
    scaled = value * 2**frac_bits
    return round_to_signed_digits(scaled, max_digits) if max_digits else round_half_away(scaled)
