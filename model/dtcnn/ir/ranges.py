"""The range of a sum of quantised terms, over all values of the planes that they read."""

from collections.abc import Iterable
from typing import assert_never

from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.planes import OutputPlane, Plane, StatePlane
from dtcnn.ir.terms import (
    ConstantTerm,
    FunctionTerm,
    LinearTerm,
    Offset,
    Term,
    sum_linear_terms,
)

type StateRanges = tuple[tuple[StatePlane, Interval], ...]
"""The raw range of each state plane that a layer reads."""


def compute_sum_range(
    terms: Iterable[Term], one: int, state_ranges: StateRanges = (), product_shift: int = 0
) -> Interval:
    """Return the range of the sum of `terms`, in units of 2^-(frac_bits + coef_frac_bits).

    `one` is +1 as a raw value of a plane. Each linear product may be rounded, in any mode, to a
    multiple of 2^`product_shift`.
    """
    total = Interval(0, 0)
    linear_terms = []
    for term in terms:
        match term:
            case LinearTerm():
                linear_terms.append(term)
            case ConstantTerm(value):
                total += Interval(value, value) * one
            case FunctionTerm():
                for offset, function in term.functions:
                    arguments = compute_argument_range(term, offset, one, state_ranges)
                    total += function.compute_range(arguments)
            case _:
                assert_never(term)
    for plane, taps in sum_linear_terms(linear_terms).items():
        plane_range = get_plane_range(plane, one, state_ranges)
        for tap in taps.nonzero.values():
            total += (plane_range * tap).shift_right_outward(product_shift) * (1 << product_shift)
    return total


def compute_argument_range(
    term: FunctionTerm, offset: Offset, one: int, state_ranges: StateRanges = ()
) -> Interval:
    """Return the raw range of v, the source less the reference, at the tap `offset` of `term`."""
    if offset == (0, 0) and term.reference == term.source:
        return Interval(0, 0)
    source_range = get_plane_range(term.source, one, state_ranges)
    if term.reference is None:
        return source_range
    return source_range - get_plane_range(term.reference, one, state_ranges)


def get_plane_range(plane: Plane, one: int, state_ranges: StateRanges = ()) -> Interval:
    """Return the raw values that a term can read from `plane`, boundary included."""
    match plane:
        case "input" | "second-image" | "bias" | "mask" | OutputPlane():
            return Interval.from_magnitude(one)
        case StatePlane():
            return dict(state_ranges)[plane]
        case _:
            assert_never(plane)
