"""Exact integer polynomials in the input ports of a module."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce

from dtcnn.fixed_point.interval import Interval
from dtcnn.planning.bits import count_trailing_zeros
from dtcnn_rtl.datapath.multipliers import compute_product_range

type Monomial = tuple[str, ...]
"""The sorted names of the ports in a product. The empty product is the constant 1."""


@dataclass(frozen=True)
class Polynomial:
    """A polynomial with integer coefficients. `coefficients` has no entry of 0."""

    coefficients: Mapping[Monomial, int] = field(default_factory=dict)

    @staticmethod
    def from_port(name: str) -> Polynomial:
        """Return the value of the input port `name`."""
        return Polynomial({(name,): 1})

    @staticmethod
    def from_constant(value: int) -> Polynomial:
        """Return the constant `value`."""
        return Polynomial({(): value} if value else {})

    def __add__(self, other: Polynomial) -> Polynomial:
        sums = {
            monomial: self.coefficients.get(monomial, 0) + other.coefficients.get(monomial, 0)
            for monomial in {*self.coefficients, *other.coefficients}
        }
        return Polynomial({monomial: total for monomial, total in sums.items() if total})

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            other = Polynomial.from_constant(other)
        terms = (
            Polynomial({tuple(sorted(left + right)): left_coefficient * right_coefficient})
            for left, left_coefficient in self.coefficients.items()
            for right, right_coefficient in other.coefficients.items()
        )
        return sum(terms, Polynomial())

    def __str__(self) -> str:
        terms = (
            f"{coefficient:+} {'*'.join(monomial)}".strip()
            for monomial, coefficient in sorted(self.coefficients.items())
        )
        return " ".join(terms) or "0"

    @property
    def trailing_zero_count(self) -> int:
        """The number of low bits that are 0 for every input."""
        return min(map(count_trailing_zeros, self.coefficients.values()), default=0)

    def compute_range(self, port_ranges: Mapping[str, Interval]) -> Interval:
        """Return an interval that contains the value for all inputs within `port_ranges`."""
        terms = (
            reduce(compute_product_range, (port_ranges[port] for port in monomial), Interval(1, 1))
            * coefficient
            for monomial, coefficient in self.coefficients.items()
        )
        return sum(terms, Interval(0, 0))
