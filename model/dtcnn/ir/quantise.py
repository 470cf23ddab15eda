"""Quantisation of a design's exact equations and step size to raw integers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, Protocol, assert_never

from dtcnn.errors import InputError
from dtcnn.fixed_point.rounding import to_fixed
from dtcnn.fixed_point.signed_digits import quantise_coefficient
from dtcnn.ir.equation import LayerEquation
from dtcnn.ir.functions import TapFunction
from dtcnn.ir.network import NumberFormats, QuantisedLayer
from dtcnn.ir.state_ranges import resolve_state_ranges
from dtcnn.ir.terms import ConstantTerm, FunctionTerm, LinearTerm, Taps, Term
from dtcnn.limits import MAX_STATE_BITS


class ExactNetwork(Protocol):
    """Layers with the numbers as typed, and their formats. `Design` implements it."""

    @property
    def equations(self) -> tuple[LayerEquation[Fraction], ...]: ...

    @property
    def number_formats(self) -> NumberFormats: ...


def quantise_layers(design: ExactNetwork) -> tuple[QuantisedLayer, ...]:
    """Return `quantise_equations` of the layers of `design`, in its formats."""
    return quantise_equations(design.equations, design.number_formats)


def quantise_equations(
    equations: Sequence[LayerEquation[Fraction]], fixed: NumberFormats
) -> tuple[QuantisedLayer, ...]:
    """Return the layers of a network in raw integers. This needs no step size.

    Raises:
        InputError: A state is wider than `MAX_STATE_BITS`, has no proven range and no
            `state_bits`, or cannot hold its initial value.
    """
    layers = resolve_state_ranges([_quantise_layer(layer, fixed) for layer in equations])
    for layer in layers:
        if layer.state_bits > MAX_STATE_BITS:
            raise InputError(
                f"layer {layer.index + 1} needs a state of {layer.state_bits} bits, and the limit"
                f" is {MAX_STATE_BITS}; lower frac_bits or set state_bits"
            )
        if isinstance(layer.initial, int) and layer.initial not in layer.state_range:
            raise InputError(
                f"layer[{layer.index + 1}].initial: {layer.initial / layer.one:g} does not fit in"
                f" state_bits = {layer.state_bits}"
            )
    return layers


def quantise_step(eta: Fraction, eta_frac_bits: int) -> int:
    """Return `eta` in units of 2^-eta_frac_bits, rounded down so that a safe step stays safe."""
    h = math.floor(eta * (1 << eta_frac_bits))
    if h == 0:
        raise InputError(
            f"eta = {float(eta):g} rounds down to 0 with eta_frac_bits = {eta_frac_bits};"
            " raise one of them"
        )
    return h


def _quantise_layer(equation: LayerEquation[Fraction], fixed: NumberFormats) -> QuantisedLayer:
    def quantise_value(value: object) -> Any:
        return to_fixed(value, fixed.frac_bits) if isinstance(value, Fraction) else value

    def quantise_terms(terms: tuple[Term[Fraction], ...]) -> Any:
        return tuple(_quantise_term(term, fixed) for term in terms)

    raw_equation: Any = replace(
        equation,
        bias_terms=quantise_terms(equation.bias_terms),
        feedback_terms=quantise_terms(equation.feedback_terms),
        initial=quantise_value(equation.initial),
        boundary=quantise_value(equation.boundary),
    )
    return QuantisedLayer.from_equation(raw_equation.simplify_boundary(), fixed)


def _quantise_coefficient(value: Fraction, fixed: NumberFormats) -> int:
    return quantise_coefficient(value, fixed.coef_frac_bits, fixed.coef_digits)


def _quantise_term(term: Term[Fraction], fixed: NumberFormats) -> Any:
    """Return `term` with raw coefficients. `replace` keeps every field that holds none."""
    raw: Any
    match term:
        case LinearTerm():
            rows = tuple(
                tuple(_quantise_coefficient(tap, fixed) for tap in row) for row in term.taps.rows
            )
            raw = Taps(rows).trim_zeros()
            return replace(term, taps=raw)
        case ConstantTerm():
            raw = _quantise_coefficient(term.value, fixed)
            return replace(term, value=raw)
        case FunctionTerm():
            functions = ((offset, _quantise_function(phi, fixed)) for offset, phi in term.functions)
            raw = tuple((offset, phi) for offset, phi in functions if not phi.is_zero)
            return replace(term, functions=raw)
        case _:
            assert_never(term)


def _quantise_function(function: TapFunction[Fraction], fixed: NumberFormats) -> TapFunction:
    return TapFunction(
        breakpoints=tuple(
            to_fixed(v, fixed.frac_bits) - function.is_strict for v in function.breakpoints
        ),
        slopes=tuple(_quantise_coefficient(slope, fixed) for slope in function.slopes),
        anchor=_quantise_coefficient(Fraction(function.anchor), fixed),
        levels=tuple(_quantise_coefficient(level, fixed) for level in function.levels),
        multiply=function.multiply,
        one=1 << fixed.frac_bits,
    )
