"""Worst-case step counts that hold for every input and array size. See docs/proofs.md."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction

from dtcnn.fixed_point.interval import Interval
from dtcnn.fixed_point.rounding import round_half_away
from dtcnn.ir.network import Network, QuantisedLayer
from dtcnn.ir.planes import get_input_plane
from dtcnn.ir.terms import ConstantTerm, LinearTerm, Taps, sum_linear_terms, sum_taps
from dtcnn.limits import MAX_STAGES
from dtcnn.theory.coupling import Coupling, has_only_template_feedback

_MAX_ENUMERATED_SUMS = 4096
_TRANSIENT_LSB = Fraction(1, 2)
"""A contractive layer is stepped until what remains of its initial error is at most this."""


@dataclass(frozen=True)
class SettlingBound:
    """An upper bound on the steps that a network needs, in its fixed-point arithmetic."""

    step_count: int
    error_lsb: int
    """The most by which a raw output at `step_count` or later differs from any other such output.

    With 0, x(`step_count`) is settled. Otherwise rounding can still pass moves from cell to cell.
    """


@dataclass(frozen=True)
class _LayerBound:
    step_count: int
    error: Fraction = Fraction(0)
    """The distance of raw y from a constant image, from `step_count` on."""
    has_binary_output: bool = False


def compute_settling_bound(
    network: Network, *, max_steps: int = MAX_STAGES, arbitrary_initial: bool = False
) -> SettlingBound | None:
    """Return the worst case of a network whose layers are each uncoupled or contractive.

    Returns None for any other network, and where the bound exceeds `max_steps`. With
    `arbitrary_initial`, a second image may hold any state, as on raw ports.
    """
    if not network.fixed.only_shortens_moves or any(layer.wraps for layer in network.layers):
        return None
    if not all(map(has_only_template_feedback, network.layers)):
        return None
    step_count = 0
    below = _LayerBound(0, has_binary_output=network.binary_input)
    for layer_index, layer in enumerate(network.layers):
        # An upper layer's bound counts from the step at which the layer below meets its own.
        is_arbitrary = layer_index > 0 or (arbitrary_initial and layer.initial == "second-image")
        initial_range = layer.state_range if is_arbitrary else _get_initial_range(layer)
        step_limit = max_steps - step_count
        coupling = Coupling.from_layer(layer, None)
        bound: _LayerBound | None
        if layer.cell_model == "sign":
            if not is_local_layer(layer):
                return None
            # The target is constant until y changes, and the cell is settled from then on.
            bound = _bound_decay(layer, 0, network.eta, initial_range, step_limit)
        elif coupling.neighbours or below.error:
            bound = _bound_contraction(layer, network.eta, initial_range, below.error, step_limit)
        elif coupling.centre < 1 << layer.fixed.coef_frac_bits:
            bound = _bound_decay(layer, coupling.centre, network.eta, initial_range, step_limit)
        else:
            biases = _enumerate_biases(layer) if below.has_binary_output else None
            is_binary = network.binary_input and not is_arbitrary
            bound = _bound_growth(layer, network.eta, initial_range, is_binary, biases, step_limit)
        if bound is None or bound.step_count > step_limit:
            return None
        step_count += bound.step_count
        below = bound
    return SettlingBound(step_count, math.floor(2 * below.error))


def has_local_dynamics(network: Network) -> bool:
    """Return whether every layer is uncoupled or contractive."""
    return all(map(is_local_layer, network.layers))


def is_local_layer(layer: QuantisedLayer) -> bool:
    """Return whether A is uncoupled or contractive, so that a disturbance decays with distance."""
    if not has_only_template_feedback(layer):
        return False
    coupling = Coupling.from_layer(layer, None)
    if layer.cell_model == "sign":
        return not coupling.neighbours and coupling.centre >= 0
    return (
        not coupling.neighbours
        or coupling.compute_max_disc_edge() < 1 << layer.fixed.coef_frac_bits
    )


def get_control_template(layer: QuantisedLayer) -> tuple[Taps, int] | None:
    """Return B and z, or None if g has any other term."""
    control = []
    constant = 0
    for term in layer.bias_terms:
        if isinstance(term, ConstantTerm):
            constant += term.value
        elif isinstance(term, LinearTerm) and term.source == get_input_plane(layer.index):
            control.append(term.taps)
        else:
            return None
    return sum_taps(control, 0), constant


def _compute_input_gain(layer: QuantisedLayer) -> int:
    """Return the sum of B's magnitudes, in an upper layer. Its other bias terms are static."""
    terms = (term for term in layer.bias_terms if isinstance(term, LinearTerm))
    return sum_linear_terms(terms)[get_input_plane(layer.index)].total_magnitude


def _get_initial_range(layer: QuantisedLayer) -> Interval:
    if isinstance(layer.initial, str):
        return Interval.from_magnitude(layer.one)
    return Interval(layer.initial or 0, layer.initial or 0)


def _enumerate_biases(layer: QuantisedLayer) -> set[int] | None:
    """Return a superset of the raw values of g on a binary input, or None if they are unknown."""
    if (template := get_control_template(layer)) is None:
        return None
    control, constant = template
    sums = {constant * layer.one}
    for offset, tap in control.nonzero.items():
        levels = {-layer.one, layer.one}
        if offset != (0, 0) and isinstance(layer.boundary, int):
            levels.add(layer.boundary)
        sums = {partial_sum + tap * level for partial_sum in sums for level in levels}
        if len(sums) > _MAX_ENUMERATED_SUMS:
            return None
    scale = 1 << layer.fixed.coef_frac_bits
    return {round_half_away(Fraction(total, scale)) for total in sums}


def _bound_growth(
    layer: QuantisedLayer,
    eta: Fraction,
    initial_range: Interval,
    has_binary_initial: bool,
    biases: Collection[int] | None,
    step_limit: int,
) -> _LayerBound:
    """Bound an uncoupled layer with a >= 1, whose cells accelerate toward saturation (Theorem 7).

    `biases` holds every reachable raw g, where they are known. Counting stops past `step_limit`.
    """
    one = layer.one
    scale = 1 << layer.fixed.coef_frac_bits
    growth = Coupling.from_layer(layer, None).centre - scale
    min_moving_residual = math.ceil(scale / eta)

    entry_steps = 0
    gap = initial_range.magnitude - one
    while gap > 0 and entry_steps <= step_limit:
        gap -= max(1, math.floor(eta * gap))
        entry_steps += 1

    is_constant = initial_range.low == initial_range.high
    max_start = min(one, initial_range.magnitude)
    if growth:
        # A cell moves away from the unstable equilibrium at -g / (a - 1).
        max_start = min(max_start, layer.g_range.magnitude * scale // growth)
    # Each crossing is a pair of the residual's magnitude and the distance to saturation.
    crossings = {(min_moving_residual, one + max_start)}
    has_binary_output = False
    if biases is not None and (
        growth == 0 or (not entry_steps and (is_constant or has_binary_initial))
    ):
        starts = (initial_range.low,) if is_constant and not entry_steps else (-one, one)
        cells = [(start, growth * start + scale * bias) for start in starts for bias in biases]
        crossings = {
            (abs(residual), one - start if residual > 0 else one + start)
            for start, residual in cells
            if abs(residual) >= min_moving_residual
        }
        has_binary_output = not layer.mask and all(
            abs(residual) >= min_moving_residual for _, residual in cells
        )

    crossing_steps = 0
    for distance in {distance for _, distance in crossings}:
        residual = min(residual for residual, length in crossings if length == distance)
        position = 0
        step_count = 0
        while position < distance and step_count <= step_limit:
            position += math.floor(eta * (residual + growth * position) / scale)
            step_count += 1
        crossing_steps = max(crossing_steps, step_count)
    return _LayerBound(entry_steps + crossing_steps, has_binary_output=has_binary_output)


def _bound_decay(
    layer: QuantisedLayer, centre: int, eta: Fraction, initial_range: Interval, step_limit: int
) -> _LayerBound:
    """Bound an uncoupled layer with a < 1, whose residual decays into the dead band (Theorem 8).

    `centre` is the raw slope of the target in x while the cell is unsaturated. Counting stops past
    `step_limit`.
    """
    scale = 1 << layer.fixed.coef_frac_bits
    min_slope, max_slope = sorted((scale, scale - centre))
    residual = (layer.target_range - initial_range * scale).magnitude
    step_count = 0
    while (move := math.floor(eta * residual / scale)) and step_count <= step_limit:
        min_residual_of_move = math.ceil(move * scale / eta)
        residual = max(
            residual - min_slope * move,
            min_residual_of_move - 1 - min_slope * (move - 1),
            max_slope * move - math.floor(move * scale / eta),
        )
        step_count += 1
    return _LayerBound(step_count)


def _bound_contraction(
    layer: QuantisedLayer,
    eta: Fraction,
    initial_range: Interval,
    input_error: Fraction,
    step_limit: int,
) -> _LayerBound | None:
    """Bound a layer that contracts in the maximum norm (Theorem 9), or return None.

    `input_error` is the error of the layer below, in LSBs. Counting stops past `step_limit`.
    """
    scale = 1 << layer.fixed.coef_frac_bits
    coupling = Coupling.from_layer(layer, None)
    damping = max(-coupling.centre, 0)
    max_slope = 1 + Fraction(damping, scale)
    gain = Fraction(coupling.disc_radius + max(coupling.centre, 0), scale + damping)
    rate = max(1 - eta * (1 - gain), eta * max_slope * (1 + gain) - 1)
    if rate >= 1:
        return None
    bias_error = input_error and input_error * _compute_input_gain(layer) / scale + Fraction(1, 2)
    transient = (layer.state_range - initial_range).magnitude
    # Rounding up to a fine grid keeps the denominators small, and the result an upper bound.
    grid = 1 << 32
    transient *= grid
    step_count = 0
    while transient > _TRANSIENT_LSB * grid and step_count <= step_limit:
        transient = math.ceil(rate * transient)
        step_count += 1
    return _LayerBound(step_count, (1 + eta * bias_error) / (1 - rate) + _TRANSIENT_LSB)
