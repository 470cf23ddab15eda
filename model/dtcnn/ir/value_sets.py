"""The values that each plane of a network can hold, in any step and for any frame.

The analysis starts from the initial values, and applies the step to every combination of values
until no new one appears. It keeps the relation between a cell's own x, y and constant g, and treats
all other cells as independent. So a set contains every reachable value, and may contain others.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import assert_never

import numpy as np

from dtcnn.fixed_point.array_rounding import apply_overflow, shift_right_rounded
from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.network import Network, QuantisedLayer
from dtcnn.ir.planes import OutputPlane, Plane, StatePlane
from dtcnn.ir.terms import ConstantTerm, FunctionTerm, LinearTerm, Offset, Term, sum_linear_terms

MAX_PLANE_VALUES = 32
"""The size limit of the set of y, and of the set of x unless y determines the future."""
MAX_SUM_VALUES = 2048
"""The size limit of the set of a sum of terms."""
_MAX_TRANSITIONS = 1 << 17
"""The limit on the combinations of x, g and feedback that one iteration evaluates for a layer."""
_CENTRE = (0, 0)

type ValueSet = tuple[int, ...]
"""Raw values, distinct and ascending."""
type _Planes = Mapping[Plane, Iterable[int]]


class ValueSetOverflowError(Exception):
    """A set exceeds its size limit, or depends on a plane that has no set."""


@dataclass(frozen=True)
class LayerValues:
    """The closed sets of one layer.

    Attributes:
        states_by_g: For each value of g, ascending, the values of x in a cell that has that g.
        states: The values of x.
        outputs: The values of y.
        is_exact: Whether eta = 1 and dx is never rounded, so that x + dx is the target. The target
            sums the products after `round_products`.
        is_output_sufficient: Whether y determines the future, so that x need not be stored. Then
            a cell is settled exactly if y' = y.
    """

    states_by_g: Mapping[int, ValueSet]
    states: ValueSet
    outputs: ValueSet
    is_exact: bool = False
    is_output_sufficient: bool = False


@dataclass(frozen=True)
class ValueSets:
    """The value sets of a network. They exclude a constant boundary, which no cell holds.

    Attributes:
        planes: The set of each image, output and state that has one.
        layers: The sets of each layer, or None if they do not close within the size limits.
    """

    planes: Mapping[Plane, ValueSet]
    layers: tuple[LayerValues | None, ...]


@lru_cache(maxsize=64)
def derive_value_sets(network: Network) -> ValueSets:
    """Return the value sets of `network`, for frames that start from each layer's `initial`."""
    one = network.layers[0].one
    planes: dict[Plane, ValueSet] = {}
    if network.binary_input:
        planes = {"input": (-one, one), "second-image": (-one, one)}
    layers: dict[int, LayerValues] = {}

    def update_layer(layer: QuantisedLayer, values: LayerValues | None) -> None:
        for plane in OutputPlane(layer.index), StatePlane(layer.index):
            planes.pop(plane, None)
        layers.pop(layer.index, None)
        if values:
            layers[layer.index] = values
            planes[OutputPlane(layer.index)] = values.outputs
            planes[StatePlane(layer.index)] = values.states

    for layer in network.layers:
        update_layer(layer, _create_initial_values(layer, planes))
    previous_layers = None
    while layers != previous_layers:
        previous_layers = dict(layers)
        for index, values in previous_layers.items():
            layer = network.layers[index]
            try:
                update_layer(layer, _extend_values(layer, network.h, values, planes))
            except ValueSetOverflowError:
                update_layer(layer, None)
    return ValueSets(planes, tuple(layers.get(layer.index) for layer in network.layers))


def compute_output(layer: QuantisedLayer, state: int) -> int:
    """Return the raw y of the raw x `state`."""
    match layer.cell_model:
        case "chua-yang" | "full-signal-range":
            return max(-layer.one, min(state, layer.one))
        case "sign":
            return layer.one if state >= 0 else -layer.one
        case _:
            assert_never(layer.cell_model)


def round_products(layer: QuantisedLayer, products: Iterable[int]) -> list[int]:
    """Return `products` of A*y as the layer's datapath sums them, in units of 2^-(F+C)."""
    shift = layer.product_shift
    rounding = layer.fixed.deterministic_rounding
    return list(shift_right_rounded(_to_array(products), shift, rounding) << shift)


def compute_rounded_range(layer: QuantisedLayer, products: Interval) -> Interval:
    """Return the exact range of `round_products` over `products`, divided by 2^`product_shift`."""
    bounds = round_products(layer, (products.low, products.high))
    return Interval(*(bound >> layer.product_shift for bound in bounds))


def compute_sum_set(addends: Iterable[Iterable[int]]) -> set[int]:
    """Return every sum of one value from each of `addends`.

    Raises:
        ValueSetOverflowError: There are more than `MAX_SUM_VALUES`.
    """
    sums = {0}
    for values in addends:
        sums = {total + value for value in set(values) for total in sums}
        if len(sums) > MAX_SUM_VALUES:
            raise ValueSetOverflowError(f"a sum has more than {MAX_SUM_VALUES} values")
    return sums


def _create_initial_values(layer: QuantisedLayer, planes: _Planes) -> LayerValues | None:
    """Return the sets of x(0), before any g is known, or None if `layer` cannot have sets."""
    if layer.find_extension_field(("mask", "cell_model", "is_state_read", "replicate")):
        return None
    if layer.fixed.is_stochastic:
        return None
    states = planes.get(layer.initial) if isinstance(layer.initial, str) else [layer.initial or 0]
    if states is None:
        return None
    outputs = {compute_output(layer, state) for state in states}
    return LayerValues({}, _sort_values(states), _sort_values(outputs))


def _extend_values(
    layer: QuantisedLayer, h: int, values: LayerValues, planes: _Planes
) -> LayerValues:
    """Return `values`, with every value that one step can produce from them and from `planes`."""
    fixed = layer.fixed
    scale = 1 << fixed.coef_frac_bits
    drives = compute_sum_set(_iter_addend_values(layer, layer.bias_terms, planes, {}))
    g_values = shift_right_rounded(_to_array(drives), fixed.coef_frac_bits, "half-away")
    has_constant_g = all(
        isinstance(plane, str)
        for term in layer.bias_terms
        if not isinstance(term, ConstantTerm)
        for plane in term.planes
    )
    known_states = values.states_by_g if has_constant_g else {}

    # States that the feedback terms cannot distinguish share one set of sums.
    output_plane = OutputPlane(layer.index)
    state_plane = StatePlane(layer.index)
    centre_values = {
        state: (compute_output(layer, state), state * layer.is_state_read)
        for state in values.states
    }
    feedback_sums = {}
    for output, state in set(centre_values.values()):
        centre: dict[Plane, int] = {output_plane: output, state_plane: state}
        addends = _iter_addend_values(layer, layer.feedback_terms, planes, centre)
        if layer.product_shift:
            addends = (round_products(layer, products) for products in addends)
        feedback_sums[output, state] = _to_array(compute_sum_set(addends))
    is_exact = h == 1 << fixed.eta_frac_bits and not any(
        (sums % scale).any() for sums in feedback_sums.values()
    )

    states_by_g = {}
    transition_count = 0
    for g in _sort_values(g_values):
        states = set(known_states.get(g, values.states))
        # An exact step moves x to its target, so one x represents all that have the same sums.
        origins = {centre_values[state]: state for state in states}.values() if is_exact else states
        for state in list(origins):
            targets = feedback_sums[centre_values[state]] + g * scale
            transition_count += len(targets)
            if transition_count > _MAX_TRANSITIONS:
                raise ValueSetOverflowError(f"a step has more than {_MAX_TRANSITIONS} transitions")
            states.update(_compute_next_states(layer, h, state, targets))
        states_by_g[g] = _sort_values(states)

    all_states = _sort_values(state for states in states_by_g.values() for state in states)
    outputs = _sort_values(compute_output(layer, state) for state in all_states)
    is_output_sufficient = is_exact and not layer.is_state_read and not layer.wraps
    if len(outputs if is_output_sufficient else all_states) > MAX_PLANE_VALUES:
        raise ValueSetOverflowError(f"a plane has more than {MAX_PLANE_VALUES} values")
    if not has_constant_g:
        states_by_g = dict.fromkeys(states_by_g, all_states)
    return LayerValues(states_by_g, all_states, outputs, is_exact, is_output_sufficient)


def _iter_addend_values(
    layer: QuantisedLayer, terms: Iterable[Term], planes: _Planes, centre: Mapping[Plane, int]
) -> Iterator[Iterable[int]]:
    """Yield the values of each addend of `terms`, in a cell whose own values include `centre`."""

    def get_values(plane: Plane, offset: Offset) -> list[int]:
        if plane not in planes:
            raise ValueSetOverflowError(f'the plane "{plane}" has no value set')
        if offset == _CENTRE:
            return [centre[plane]] if plane in centre else list(planes[plane])
        return [*planes[plane], *([layer.boundary] if isinstance(layer.boundary, int) else [])]

    linear_terms = []
    for term in terms:
        match term:
            case LinearTerm():
                linear_terms.append(term)
            case ConstantTerm(value):
                yield [value * layer.one]
            case FunctionTerm():
                references = get_values(term.reference, _CENTRE) if term.reference else [0]
                for offset, function in term.functions:
                    sources = get_values(term.source, offset)
                    arguments = {source - value for source in sources for value in references}
                    yield map(function.evaluate, arguments)
            case _:
                assert_never(term)
    for plane, taps in sum_linear_terms(linear_terms).items():
        for offset, tap in taps.nonzero.items():
            yield [tap * value for value in get_values(plane, offset)]


def _compute_next_states(
    layer: QuantisedLayer, h: int, state: int, targets: np.ndarray
) -> list[int]:
    """Return x' of the x `state`, for each of `targets`, which are in units of 2^-(F+C)."""
    fixed = layer.fixed
    products = (targets - (state << fixed.coef_frac_bits)) * h
    shift = fixed.coef_frac_bits + fixed.eta_frac_bits
    states = shift_right_rounded(products, shift, fixed.deterministic_rounding) + state
    if layer.cell_model == "full-signal-range":
        return list(np.clip(states, -layer.one, layer.one))
    return list(apply_overflow(states, layer.state_bits, fixed.overflow))


def _to_array(values: Iterable[int]) -> np.ndarray:
    """Return `values` as Python integers, since a product can exceed 64 bits."""
    return np.array(list(values), dtype=object)


def _sort_values(values: Iterable[int]) -> ValueSet:
    return tuple(sorted(set(values)))
