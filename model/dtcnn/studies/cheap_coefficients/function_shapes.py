"""Simpler functions for a design's terms: fewer points, and slopes with few signed digits."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np

from dtcnn.fixed_point.signed_digits import round_to_signed_digits
from dtcnn.schema.design import Design
from dtcnn.schema.terms import LayerTerm, Points, TermFunction

_RATIO_BITS = 6
"""The fractional bits of a slope or a level, relative to the largest."""
_SIMPLIFICATIONS = ((1, 3), (1, 2), (1, 1), (0.75, 1), (0.5, 2), (0.5, 1), (0.25, 1))
"""The fraction of the points that a shape keeps, and the signed digits of its ratios."""
_ARGUMENTS = np.linspace(-2, 2, 1025)
_ARGUMENT_WEIGHTS = 1 / (np.abs(_ARGUMENTS) + 1 / 16) ** 2
"""Most arguments are small, since neighbouring pixels are similar."""


def iter_simplified_designs(design: Design) -> Iterator[Design]:
    """Yield `design` with each distinct simplification of its functions, the closest first.

    The largest slope or level of each function becomes 1, and the term's taps take its factor.
    """
    designs = (
        design.replace(
            layers=[
                layer.replace(terms=[_simplify_term(term, *shape) for term in layer.terms])
                if layer.terms
                else layer
                for layer in design.layers
            ]
        )
        for shape in _SIMPLIFICATIONS
    )
    yield from dict.fromkeys(designs)


def list_breakpoints(design: Design) -> list[Fraction]:
    """Return the distinct nonzero magnitudes of v at the points of each function, in order."""
    return [
        magnitude
        for layer in design.layers
        for term in layer.terms
        if term.function
        for magnitude in _list_magnitudes(term.function)
    ]


def move_breakpoints(design: Design, magnitudes: Sequence[Fraction]) -> Design:
    """Return `design` with `magnitudes` for its `list_breakpoints`, and the same slopes."""
    remaining = iter(magnitudes)

    def move_points(term: LayerTerm) -> LayerTerm:
        if not (function := term.function):
            return term
        moves = {magnitude: next(remaining) for magnitude in _list_magnitudes(function)}
        breakpoints = [v and moves[abs(v)] * v / abs(v) for v, _ in function.points]
        phi = function.to_tap_function(Fraction(1))
        points = _build_points(
            function, breakpoints, phi.levels or phi.slopes, Fraction(phi.anchor)
        )
        return term.replace(function=function.replace(points=points))

    layers = [
        layer.replace(terms=list(map(move_points, layer.terms))) if layer.terms else layer
        for layer in design.layers
    ]
    return design.replace(layers=layers)


def _list_magnitudes(function: TermFunction) -> list[Fraction]:
    return sorted({abs(v) for v, _ in function.points if v})


def _simplify_term(term: LayerTerm, point_fraction: float, max_digits: int) -> LayerTerm:
    if not (function := term.function):
        return term
    function = _remove_points(function, max(2, round(point_fraction * len(function.points))))
    phi = function.to_tap_function(Fraction(1))
    coefficients = phi.levels or phi.slopes
    unit = max(map(abs, coefficients), default=0)
    if not unit:
        return term
    scale = 1 << _RATIO_BITS
    ratios = [
        Fraction(round_to_signed_digits(value / unit * scale, max_digits), scale)
        for value in coefficients
    ]
    points = _build_points(function, phi.breakpoints, ratios, Fraction(phi.anchor) / unit)
    taps = [[tap * unit for tap in row] for row in term.taps]
    return term.replace(taps=taps, function=function.replace(points=points))


def _build_points(
    function: TermFunction,
    breakpoints: Sequence[Fraction],
    coefficients: Sequence[Fraction],
    anchor: Fraction,
) -> Points:
    """Return points with the levels `coefficients`, or with those slopes and f(0) = `anchor`."""
    if function.interpolation != "linear":
        return tuple(zip(breakpoints, coefficients, strict=True))
    segments = list(zip(pairwise(breakpoints), coefficients, strict=True))
    zero = Fraction(0)
    rise_to_zero = sum(
        slope * (min(high, zero) - min(low, zero)) for (low, high), slope in segments
    )
    rises = (slope * (high - low) for (low, high), slope in segments)
    values = accumulate(rises, initial=anchor - rise_to_zero)
    return tuple(zip(breakpoints, values, strict=True))


def _remove_points(function: TermFunction, max_count: int) -> TermFunction:
    """Remove the least significant points, each with its mirror image, until `max_count` remain."""

    def sample_points(points: Points) -> np.ndarray:
        breakpoints, values = np.array(points, float).T
        if function.interpolation == "linear":
            return np.asarray(np.interp(_ARGUMENTS, breakpoints, values))
        return np.asarray(values[np.searchsorted(breakpoints[:-1], _ARGUMENTS)])

    exact = sample_points(function.points)
    points = function.points
    while len(points) > max_count:
        subsets = (
            tuple(point for point in points if abs(point[0]) != magnitude)
            for magnitude in sorted({abs(v) for v, _ in points})
        )
        candidates = [subset for subset in subsets if len(subset) > 1]
        if not candidates:
            break
        points = min(
            candidates, key=lambda subset: np.abs(sample_points(subset) - exact) @ _ARGUMENT_WEIGHTS
        )
    return function.replace(points=points)
