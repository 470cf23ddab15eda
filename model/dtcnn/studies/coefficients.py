"""The effects of rounding a design's coefficients, shared by sweeps and the word-length search."""

from fractions import Fraction

from dtcnn.fixed_point.signed_digits import quantise_coefficient
from dtcnn.schema.design import Design


def list_coefficients(design: Design, frac_bits: int | None = None) -> tuple[Fraction, ...]:
    """Return every non-zero tap and constant, rounded to `frac_bits`, or exact if that is None."""
    exact = tuple(value for equation in design.equations for value in equation.coefficients)
    if frac_bits is None:
        return exact
    digits = design.fixed.coef_digits
    return tuple(
        Fraction(quantise_coefficient(tap, frac_bits, digits), 1 << frac_bits) for tap in exact
    )


def fill_initial_states(design: Design) -> Design:
    """Return `design` with `initial = 0`, the default, stated in each layer that leaves it out.

    The key is optional where A has a single equilibrium, which rounding A can change.
    """
    layers = [layer.replace(initial=layer.initial or 0) for layer in design.layers]
    return design.replace(layers=layers)
