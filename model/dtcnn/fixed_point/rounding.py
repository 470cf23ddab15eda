"""The rounding and overflow modes, and quantisation of exact numbers."""

import math
from fractions import Fraction
from typing import Literal

Rounding = Literal["toward-zero", "floor", "half-up", "half-away", "half-even"]
"""The deterministic modes, which hardware implements."""
ModelRounding = Literal[Rounding, "stochastic"]
"""Every value of the key `rounding`."""
Overflow = Literal["saturate", "wrap"]
Datapath = Literal["exact", "per-product"]
"""Whether A*y is summed exactly, or each of its products is first rounded to `frac_bits`."""


def round_half_away(value: Fraction) -> int:
    """Return the integer nearest to `value`, with ties away from zero."""
    magnitude = math.floor(abs(value) + Fraction(1, 2))
    return -magnitude if value < 0 else magnitude


def to_fixed(value: Fraction, frac_bits: int) -> int:
    """Return `value` * 2^`frac_bits`, rounded to nearest with ties away from zero."""
    return round_half_away(value * 2**frac_bits)
