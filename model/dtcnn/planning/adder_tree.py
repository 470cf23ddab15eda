"""The order of the shifts and additions in an exact sum of constant multiples."""

import heapq
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from dtcnn.fixed_point.signed_digits import count_signed_digits
from dtcnn.planning.bits import count_trailing_zeros
from dtcnn.planning.subexpressions import iter_signed_digits
from dtcnn.planning.value_format import TimedValue, ValueFormat


class AdderTreeBuilder[T: TimedValue](ABC):
    """Builds one sum from the registered adders of a subclass."""

    @abstractmethod
    def _ensure_registered(self, value: T) -> T:
        """Return `value`, after one register if it is combinational."""

    @abstractmethod
    def _create_constant(self, integer: int) -> T:
        """Return `integer` as a value."""

    @abstractmethod
    def _build_adder(self, left: T, right: T, sign: int, sum_format: ValueFormat) -> T:
        """Return the register of `left + sign * right`, where `sign` is 1 or -1."""

    def build(self, addends: Iterable[tuple[T, int]]) -> T:
        """Return the exact sum of each value of `addends` times its constant coefficient.

        Values whose coefficients differ only by sign and a power of two are added first, and share
        one constant multiplier.
        """
        constant = 0
        by_odd_part: dict[int, list[tuple[T, int]]] = defaultdict(list)
        for value, coefficient in addends:
            if value.format.is_constant or not coefficient:
                constant += value.format.value_range.low * coefficient
            else:
                odd_part = _get_odd_part(coefficient)
                addend = _make_unit_addend(self._ensure_registered(value), coefficient // odd_part)
                by_odd_part[odd_part].append(addend)
        leaves = by_odd_part.pop(1, [])
        for odd_part, group in by_odd_part.items():
            multiples = group
            for factor in _factor_constant(odd_part):
                total, sign = self._build_tree(multiples)
                multiples = [
                    _make_unit_addend(total, sign * digit) for digit in iter_signed_digits(factor)
                ]
            leaves += multiples
        if constant or not leaves:
            leaves.append((self._create_constant(constant), 1))
        total, sign = self._build_tree(leaves)
        if sign < 0:
            negated = ValueFormat(total.format.stored_range * -1, total.format.exponent)
            return self._build_adder(self._create_constant(0), total, sign, negated)
        return total

    def _build_tree(self, addends: list[tuple[T, int]]) -> tuple[T, int]:
        """Repeatedly add the two earliest addends. Ties go by magnitude, for narrow adders."""

        def make_heap_entry(
            index: int, addend: tuple[T, int]
        ) -> tuple[int, int, int, tuple[T, int]]:
            value, _ = addend
            return value.cycle, value.format.value_range.magnitude, index, addend

        heap = sorted(make_heap_entry(index, addend) for index, addend in enumerate(addends))
        for index in range(len(addends), 2 * len(addends) - 1):
            total = self._add_pair(heapq.heappop(heap)[-1], heapq.heappop(heap)[-1])
            heapq.heappush(heap, make_heap_entry(index, total))
        return heap[0][-1]

    def _add_pair(self, *addends: tuple[T, int]) -> tuple[T, int]:
        """Add two addends with coefficients of 1 or -1. Two of -1 give a result of -1."""
        (left, left_sign), (right, right_sign) = sorted(addends, key=lambda addend: -addend[1])
        relative_sign = left_sign * right_sign
        exponent = min(left.format.exponent, right.format.exponent)
        value_range = left.format.value_range + right.format.value_range * relative_sign
        sum_format = ValueFormat(value_range.shift_right_outward(exponent), exponent)
        return self._build_adder(left, right, relative_sign, sum_format), left_sign


def count_tree_adders(coefficients: Collection[int]) -> int:
    """Return the adders that an `AdderTreeBuilder` needs for the nonzero `coefficients`."""
    odd_parts = set(map(_get_odd_part, coefficients))
    multiplier_adders = (_count_factor_adders(_factor_constant(odd_part)) for odd_part in odd_parts)
    return len(coefficients) - 1 + sum(multiplier_adders)


def _get_odd_part(integer: int) -> int:
    return abs(integer) >> count_trailing_zeros(integer)


@lru_cache(maxsize=4096)
def _factor_constant(constant: int) -> tuple[int, ...]:
    """Return the factors of the odd `constant` whose multipliers in series need the fewest adders.

    All but the last are 2^k - 1 or 2^k + 1, which take one adder each, as in 153 = 9 * 17.
    """
    factors = ((1 << shift) + sign for shift in range(2, constant.bit_length()) for sign in (-1, 1))
    products = (
        (factor, *_factor_constant(constant // factor))
        for factor in factors
        if constant % factor == 0 and factor < constant
    )
    return min([(constant,), *products], key=_count_factor_adders)


def _count_factor_adders(factors: Iterable[int]) -> int:
    return sum(count_signed_digits(factor) - 1 for factor in factors)


def _make_unit_addend[T: TimedValue](value: T, signed_power: int) -> tuple[T, int]:
    """Return `value * signed_power` as an addend with the coefficient 1 or -1."""
    return value.shift_exponent(count_trailing_zeros(signed_power)), 1 if signed_power > 0 else -1
