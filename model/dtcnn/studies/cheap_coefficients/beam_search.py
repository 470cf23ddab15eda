"""Rounding of a coefficient vector to cheap values, under a quadratic error.

The entries are fixed one at a time, and the remaining ones move to compensate. For each adder
count, the beam keeps the few assignments with the least error.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtcnn.studies.cheap_coefficients.error_model import Vector

FRAC_BITS = 12
"""The fractional bits of a rounded value."""
_MAX_DIGITS = 4
_MAX_MAGNITUDE_BITS = 7
_WIDTH_PER_COST = 6
_MAX_BEAM_WIDTH = 600
_COST_STEPS_PER_ADDER = 2
_ADDERS_PER_BIT = 1 / 8
"""A longer constant widens every adder after it."""
_MIN_GAIN = 0.02
"""The fraction of the error limit that a costlier value of an entry must save."""
_RIDGE = 1e-6


class GroupCost(NamedTuple):
    """The adders that a group needs if it is not 0, and those for each further signed digit.

    Groups with the same `sum_key` share the multiplier of values that differ by a power of two.
    `implicit_value` is the value at which the group needs no operand.
    """

    presence: float
    digit: float
    sum_key: int
    implicit_value: int = 0


class Rounded(NamedTuple):
    """A vector of cheap values, with its approximate adder count and mean squared error."""

    cost: float
    error: float
    values: Vector


def round_jointly(
    optimum: Vector,
    curvature: Vector,
    costs: Sequence[GroupCost],
    order: Sequence[int],
    max_error: float,
) -> list[Rounded]:
    """Return cheap vectors near `optimum`, whose error is `d @ curvature @ d` at a distance d.

    The entries are fixed in `order`. Each result has an error of at most `max_error`.
    """
    size = len(optimum)
    ordered = curvature[np.ix_(order, order)] + min(_RIDGE, max_error / 100) * np.eye(size)
    # Row k of this lower triangle gives the error of entry k, once the later ones have moved.
    factor = np.linalg.cholesky(ordered[::-1, ::-1] + 1e-13 * np.trace(ordered) * np.eye(size)).T[
        ::-1, ::-1
    ]
    targets = optimum[list(order)]
    values = np.zeros((1, 0))
    odd_parts = np.zeros((1, 0), np.int64)
    totals = np.zeros(1)
    errors = np.zeros(1)
    for position, index in enumerate(order):
        cost = costs[index]
        row = factor[position]
        best = targets[position] - (values - targets[:position]) @ row[:position] / row[position]
        shared = [costs[other].sum_key == cost.sum_key for other in order[:position]]
        raw = _list_cheap_integers(
            (best - cost.implicit_value) * 2**FRAC_BITS, odd_parts[:, shared]
        )
        choices = raw / 2**FRAC_BITS + cost.implicit_value
        odd = np.abs(raw) // np.maximum(raw & -raw, 1)
        is_shared = (odd[:, :, None] == odd_parts[:, None, shared]).any(axis=2)
        multiplier = (
            np.bitwise_count(3 * odd ^ odd) - 1.0 + _ADDERS_PER_BIT * np.log2(np.maximum(odd, 1))
        )
        new_totals = totals[:, None] + (raw != 0) * (
            cost.presence + ~is_shared * cost.digit * multiplier
        )
        new_errors = errors[:, None] + (row[position] * (choices - best[:, None])) ** 2
        # Each row is sorted, so equal choices are adjacent.
        is_redundant = np.diff(raw, prepend=raw[:, :1] - 1) == 0
        is_cheaper = new_totals[:, None, :] < new_totals[:, :, None]
        is_as_accurate = new_errors[:, None, :] < new_errors[:, :, None] + _MIN_GAIN * max_error
        new_errors[is_redundant | (is_cheaper & is_as_accurate).any(axis=2)] = np.inf
        kept = select_front(new_totals.ravel(), new_errors.ravel(), max_error, _WIDTH_PER_COST)
        if not len(kept):
            return []
        parents, columns = np.unravel_index(kept[:_MAX_BEAM_WIDTH], raw.shape)
        values = np.column_stack([values[parents], choices[parents, columns]])
        odd_parts = np.column_stack([odd_parts[parents], odd[parents, columns]])
        totals = new_totals[parents, columns]
        errors = new_errors[parents, columns]
    return list(
        map(Rounded, totals.tolist(), errors.tolist(), values[:, np.argsort(order)], strict=True)
    )


def select_front(costs: Vector, errors: Vector, max_error: float, width: int) -> NDArray[np.intp]:
    """Return the indices of the `width` least errors at each cost, the cheapest first."""
    levels = np.rint(costs * _COST_STEPS_PER_ADDER)
    indices = np.lexsort((errors, levels))
    indices = indices[errors[indices] <= max_error]
    ranks = np.arange(len(indices)) - np.searchsorted(levels[indices], levels[indices])
    return indices[ranks < width]


def _list_cheap_integers(targets: Vector, odd_parts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return a sorted row of cheap integers near each of `targets`.

    They are 0, the neighbours with each digit count, and the multiples of a row of `odd_parts`.
    """
    columns = [np.zeros(len(targets), np.int64)]
    for max_digits in range(1, _MAX_DIGITS + 1):
        table = _list_integers(max_digits)
        above = np.searchsorted(table, targets)
        offsets = (-2, -1, 0, 1) if max_digits == 1 else (-1, 0)
        columns += [table.take(above + offset, mode="clip") for offset in offsets]
    magnitudes = np.clip(np.abs(targets), 1, 1 << FRAC_BITS + _MAX_MAGNITUDE_BITS)
    for odd in np.maximum(odd_parts.T, 1):
        shifts = np.maximum(np.rint(np.log2(magnitudes / odd)), 0).astype(np.int64)
        columns.append(np.sign(targets).astype(np.int64) * (odd << shifts))
    return np.sort(np.column_stack(columns), axis=1)


@cache
def _list_integers(max_digits: int) -> NDArray[np.int64]:
    """Return the integers of at most `max_digits` signed digits, ascending."""
    magnitudes = np.arange(1, 1 << FRAC_BITS + _MAX_MAGNITUDE_BITS, dtype=np.int64)
    magnitudes = magnitudes[np.bitwise_count(3 * magnitudes ^ magnitudes) <= max_digits]
    return np.concatenate([-magnitudes[::-1], [0], magnitudes])
