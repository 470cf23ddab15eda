"""Candidates that change every coefficient at once: rescaled, and rounded together."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from math import floor, log2
from typing import NamedTuple

import numpy as np

from dtcnn.fixed_point.rounding import to_fixed
from dtcnn.fixed_point.signed_digits import count_signed_digits
from dtcnn.ir.equation import CellModel
from dtcnn.schema.design import Design
from dtcnn.studies.cheap_coefficients.beam_search import (
    FRAC_BITS,
    GroupCost,
    round_jointly,
    select_front,
)
from dtcnn.studies.cheap_coefficients.candidate import Candidate
from dtcnn.studies.cheap_coefficients.error_model import ErrorModel, to_fractions
from dtcnn.studies.cheap_coefficients.tap_groups import TapGroup, rescale_values

_MAX_SCALES = 16
_PROPOSALS_PER_COST = 5
_BOUNDARY_ADDERS = 0.7
"""The multiplexers of one neighbour."""
_FUNCTION_ADDERS = 4
_MIN_BIAS_WEIGHT = 0.25


class _Scaling(NamedTuple):
    """A factor for `rescale_values`, and the step sizes to try with it."""

    scale: Fraction
    etas: list[Fraction]


def iter_joint_roundings(
    start: Candidate, model: ErrorModel, max_error: float, stage_count: int
) -> Iterator[Candidate]:
    """Yield cheap coefficients for `model` in the formats of `start`, the cheapest first.

    `model` predicts a mean squared error of at most `max_error` for each.
    """
    groups = model.groups
    eta = model.design.eta
    assert eta is not None
    curvature = model.curvature
    direction = np.array(
        [value - group.origin for group, value in zip(groups, model.optimum, strict=True)], float
    )
    scalings = [_Scaling(eta / cheap_eta, [cheap_eta]) for cheap_eta in _list_cheap_etas(eta)]
    # At an equilibrium, doubling the scale of the equation changes nothing.
    if direction.any() and direction @ curvature @ direction < max_error:
        # The search would otherwise scale every coefficient to 0, where the model has no error.
        curvature = curvature + np.outer(direction, direction) * (
            4 * max_error / (direction @ direction) ** 2
        )
        scalings = [
            _Scaling(scale, _list_safe_etas(eta / scale)) for scale in _list_scales(direction)
        ]
    costs = [
        _estimate_group_cost(model.design, start.cell_model, group, stage_count) for group in groups
    ]
    # The outer taps come first, so that they can vanish. The centres then restore the DC gain.
    order = sorted(
        range(len(groups)),
        key=lambda index: (
            groups[index].origin,
            groups[index].key == "z",
            -groups[index].square_distance,
            abs(direction[index]),
        ),
    )
    proposals = []
    for scale, etas in scalings:
        optimum = np.array(rescale_values(groups, model.optimum, scale), float)
        results = round_jointly(
            optimum, curvature / float(scale) ** 2, costs, order, max_error - model.floor
        )
        eta_adders = count_signed_digits(etas[0].numerator) - 1
        proposals += [
            (result.cost + eta_adders, result.error, result.values, etas) for result in results
        ]
    totals, errors = np.array([proposal[:2] for proposal in proposals]).reshape(-1, 2).T
    for index in select_front(totals, errors, max_error, _PROPOSALS_PER_COST):
        _, _, vector, etas = proposals[index]
        values = to_fractions(vector, FRAC_BITS)
        for cheap_eta in etas:
            yield replace(start, source=model.design, groups=groups, values=values, eta=cheap_eta)


def iter_coarse_roundings(start: Candidate) -> Iterator[Candidate]:
    """Yield multiples of the original equation with integer taps, then halves, then quarters.

    These suit a binary output, which has no gradient and tolerates large changes.
    """
    groups = start.groups
    values = tuple(group.value for group in groups)
    direction = np.array([group.value - group.origin for group in groups], float)
    for frac_bits in range(3):
        for scale in _list_scales(direction):
            # z has one more bit, so that it can lie between two sums of the taps.
            bit_counts = (frac_bits + (group.key == "z") for group in groups)
            rounded = tuple(
                Fraction(to_fixed(value, bits), 1 << bits)
                for value, bits in zip(
                    rescale_values(groups, values, scale), bit_counts, strict=True
                )
            )
            for eta in _list_safe_etas((start.source.eta or start.eta) / scale):
                yield replace(start, values=rounded, eta=eta)


def _list_cheap_etas(eta: Fraction) -> list[Fraction]:
    """Return the step sizes of one or two signed digits from half of `eta` to 1."""
    exponent = floor(log2(eta))
    etas = (odd * Fraction(2) ** shift for odd in (1, 3, 5, 7) for shift in range(exponent - 3, 1))
    return [cheap for cheap in etas if eta / 2 <= cheap <= 1 and (cheap <= 8 * eta or cheap == 1)]


def _list_safe_etas(eta: Fraction) -> list[Fraction]:
    """Return 1, and the power of two below `eta` in case 1 has no guarantee."""
    power = Fraction(2) ** min(0, floor(log2(eta)))
    return list(dict.fromkeys([Fraction(1), power]))


def _list_scales(direction: np.ndarray) -> list[Fraction]:
    """Return 1, 2, and factors up to 4 that make an entry of `direction` a power of two."""
    scales = [Fraction(1), Fraction(2)]
    for shift in (1, 0, 2):
        for magnitude in to_fractions(sorted(np.abs(direction), reverse=True), 40):
            if magnitude:
                scales.append(Fraction(2) ** (floor(log2(magnitude)) + shift) / magnitude)
    return list(dict.fromkeys(scales))[:_MAX_SCALES]


def _estimate_group_cost(
    design: Design, cell_model: CellModel, group: TapGroup, stage_count: int
) -> GroupCost:
    """Return the adders of `group` in one stage. The terms of g are built once for all stages."""
    layer = design.layers[group.layer_index]
    term = layer.terms[group.key] if isinstance(group.key, int) else None
    is_static = (
        term.is_static if term else group.key == "z" or (group.key == "b" and not group.layer_index)
    )
    weight = max(1 / stage_count, _MIN_BIAS_WEIGHT) if is_static else 1
    tap_adders = 1 + _BOUNDARY_ADDERS * (not group.is_centre)
    if term and term.function:
        tap_adders += _FUNCTION_ADDERS
    # Where y = x, the centre of A merges with the -x of the residual.
    implicit_value = group.origin if cell_model == "full-signal-range" else 0
    return GroupCost(
        presence=weight * tap_adders * len(group.signs),
        digit=0 if group.key == "z" else weight,
        sum_key=2 * group.layer_index + is_static,
        implicit_value=implicit_value,
    )
