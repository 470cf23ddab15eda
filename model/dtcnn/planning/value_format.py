"""The wires that a fixed-point value needs, from its range."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import gcd
from typing import Protocol, Self

from dtcnn.fixed_point.interval import Interval
from dtcnn.planning.bits import count_trailing_zeros


@dataclass(frozen=True)
class ValueFormat:
    """The integers `n * 2**exponent` for n in `stored_range`. Only n occupies wires."""

    stored_range: Interval
    exponent: int = 0

    @staticmethod
    def from_values(values: Collection[int]) -> ValueFormat:
        """Return the narrowest format that represents each of `values`."""
        exponent = count_trailing_zeros(gcd(*values))
        return ValueFormat(Interval(min(values) >> exponent, max(values) >> exponent), exponent)

    @property
    def is_constant(self) -> bool:
        return self.stored_range.low == self.stored_range.high

    @property
    def width(self) -> int:
        """Bits of n in two's complement."""
        return self.stored_range.bits

    @property
    def value_range(self) -> Interval:
        """The range of `n * 2**exponent`."""
        return self.stored_range * (1 << self.exponent)

    def compute_hull(self, other: ValueFormat) -> ValueFormat:
        """Return the narrowest format that represents every value of this one and of `other`."""
        exponent = min(self.exponent, other.exponent)
        value_range = self.value_range.hull(other.value_range)
        return ValueFormat(value_range.shift_right_outward(exponent), exponent)


FLAG_FORMAT = ValueFormat(Interval(0, 1))
BIT_FORMAT = ValueFormat(Interval(-1, 0))
"""A flag that is stored, and therefore has no sign bit of its own."""


class TimedValue(Protocol):
    """A value in a pipeline: its wires in the generator, and only their count in an estimate."""

    @property
    def format(self) -> ValueFormat: ...
    @property
    def cycle(self) -> int: ...
    @property
    def is_time_invariant(self) -> bool: ...
    def shift_exponent(self, shift: int) -> Self: ...


def find_latest_cycle(values: Iterable[TimedValue]) -> int:
    """Return the largest `cycle` among the values that are not time-invariant, or 0 if none."""
    return max((value.cycle for value in values if not value.is_time_invariant), default=0)


def count_bits(value: TimedValue) -> int:
    """Return the number of wires that `value` adds to the index of a table."""
    return 0 if value.format.is_constant else value.format.width
