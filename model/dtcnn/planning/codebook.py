"""Planes that carry the index of each value in a small set, instead of the value."""

from bisect import bisect_right
from dataclasses import dataclass

from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.value_sets import ValueSet
from dtcnn.planning.value_format import ValueFormat


@dataclass(frozen=True)
class Codebook:
    """Consecutive codes for `values`, from the most negative word of at least one bit."""

    values: ValueSet

    @property
    def first_code(self) -> int:
        return -(1 << (max(2, len(self.values)) - 1).bit_length() - 1)

    @property
    def format(self) -> ValueFormat:
        """The format of a code."""
        return ValueFormat(
            Interval(self.first_code, max(0, self.first_code + len(self.values) - 1))
        )

    def encode(self, value: int) -> int:
        """Return the code of the largest of `values` that is at most `value`, or the first."""
        return self.first_code + max(0, bisect_right(self.values, value) - 1)

    def encode_boundary(self, boundary: int) -> int:
        """Return the code of a constant `boundary`: the next one, if no cell has that value."""
        if boundary in self.values:
            return self.encode(boundary)
        return self.first_code + len(self.values)

    def get_values_by_code(self, boundary: object = None) -> dict[int, int]:
        """Return the value of each code, including that of `boundary` if it is a constant."""
        values = dict(enumerate(self.values, self.first_code))
        if isinstance(boundary, int):
            values[self.encode_boundary(boundary)] = boundary
        return values


@dataclass(frozen=True)
class StateEncoding:
    """A layer's state plane holds codes of `codebook`: for y if `is_output`, and else for x."""

    codebook: Codebook
    is_output: bool
