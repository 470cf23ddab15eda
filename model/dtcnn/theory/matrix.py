"""A network given as a matrix T and a vector I, and the convergence paper's hypotheses on it."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dtcnn.errors import InputError
from dtcnn.exact_numbers import parse_exact_number
from dtcnn.fixed_point.signed_digits import quantise_coefficient
from dtcnn.formats.matrices import derive_matrix_coef_frac_bits
from dtcnn.ir.quantise import quantise_step
from dtcnn.limits import MAX_MATRIX_CELLS
from dtcnn.schema.design import Fixed
from dtcnn.theory.coupling import IntegerArray
from dtcnn.theory.eigenvalues import compute_definiteness
from dtcnn.theory.guarantees import Guarantee, StepSizeBound, compute_matrix_bound, report_bound

FractionArray = NDArray[Any]
"""An array of `Fraction`."""

# Far more than the margin of any eigenvalue here, relative to the largest entry.
_SIGN_DECISION_MARGIN = Fraction(1, 10**6)


def parse_exact_array(
    name: str,
    values: object,
    shape: tuple[int, ...],
    bits: int | None,
    max_digits: int | None = None,
) -> FractionArray:
    """Parse `values` exactly, broadcast to `shape` and quantised to `bits` fraction bits.

    `max_digits` then limits the signed digits of each number.
    """
    array = np.array(values, object)
    if array.shape not in (shape, ()):
        raise InputError(f"{name} must have shape {shape}, got {array.shape}")
    try:
        numbers = [parse_exact_number(value) for value in np.broadcast_to(array, shape).flat]
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    if bits is not None:
        numbers = [
            Fraction(quantise_coefficient(number, bits, max_digits), 1 << bits)
            for number in numbers
        ]
    return np.array(numbers, object).reshape(shape)


def scale_to_integers(array: FractionArray, one: int) -> IntegerArray:
    return np.array([int(value * one) for value in array.flat], object).reshape(array.shape)


def compute_common_denominator(array: FractionArray) -> int:
    return math.lcm(*{value.denominator for value in array.flat})


@dataclass(frozen=True)
class AssumptionOne:
    """The result of testing the paper's Assumption 1 for a symmetric T and a step size."""

    case: int
    """1, 2 or 3, as the least eigenvalue of T + E is above, at or below zero."""
    holds: bool
    beta: Fraction | None
    """Where it holds, Lemma 1's constant for this case, from below."""


class MatrixNetwork:
    """The network x' = x + eta (T y + I - x), with y = clip(x, -1, 1).

    Args:
        t: The square matrix T.
        i: The vector I, or one number for every cell.
        fixed: Number formats. T is then quantised like a template and I like g, and all results
            refer to the quantised numbers. An unstated `coef_frac_bits` is derived from T.
    """

    def __init__(self, t: ArrayLike, i: ArrayLike = 0, fixed: Fixed | None = None) -> None:
        shape = np.array(t, object).shape
        if len(shape) != 2 or not 1 <= shape[0] == shape[1] <= MAX_MATRIX_CELLS:
            raise InputError(
                f"T should be a square matrix of 1 to {MAX_MATRIX_CELLS} rows, not of shape {shape}"
            )
        if fixed and "coef_frac_bits" in fixed.derived_keys:
            exact_t = parse_exact_array("T", t, shape, None).astype(np.float64)
            fixed = fixed.replace(coef_frac_bits=derive_matrix_coef_frac_bits(exact_t))
        self.fixed = fixed
        self.cells: int = shape[0]
        t_format = (fixed.coef_frac_bits, fixed.coef_digits) if fixed else (None, None)
        self.t = parse_exact_array("T", t, shape, *t_format)
        self.i = parse_exact_array("I", i, shape[:1], fixed.frac_bits if fixed else None)
        self.t.flags.writeable = False
        self.i.flags.writeable = False

    def quantise_eta(self, eta: float | Fraction | str) -> Fraction:
        """Return `eta` as a run uses it: exact, or rounded down to `eta_frac_bits`."""
        step: Fraction = parse_exact_array("eta", eta, (), None).item()
        if not 0 < step <= 1:
            raise InputError(f"eta should be above 0 and at most 1, not {float(step):g}")
        if self.fixed is None:
            return step
        bits = self.fixed.eta_frac_bits
        return Fraction(quantise_step(step, bits), 1 << bits)

    @cached_property
    def _one(self) -> int:
        return compute_common_denominator(self.t)

    @cached_property
    def _raw(self) -> IntegerArray:
        return scale_to_integers(self.t, self._one)

    @cached_property
    def _bound(self) -> StepSizeBound | None:
        return compute_matrix_bound(self._raw, self._one)

    @property
    def symmetric(self) -> bool:
        return self._bound is not None and self._bound.guarantee == "symmetric"

    @property
    def lambda_min(self) -> float | None:
        """The minimum eigenvalue of T, if a guarantee depends on it."""
        return report_bound(self._bound, self._one).lambda_min

    @property
    def eta_max(self) -> float | None:
        return report_bound(self._bound, self._one).eta_max

    def guarantee(self, eta: float | Fraction | str) -> Guarantee | None:
        """Return the theorem by which every fixed-point run with `eta` converges, or None.

        Without `fixed` it applies to any format that holds T and `eta` exactly.
        """
        step = self.quantise_eta(eta)
        fixed = self.fixed or Fixed()
        if fixed.rounding != "toward-zero" or fixed.datapath != "exact" or self._bound is None:
            return None
        if fixed.overflow == "wrap" and fixed.state_bits:
            max_target = (abs(self.t).sum(axis=1) + abs(self.i)).max()
            if max_target >= 2 ** (fixed.state_bits - 1 - fixed.frac_bits):
                return None
        return self._bound.guarantee if self._bound.is_safe_eta(step) else None

    def assumption_one(self, eta: float | Fraction | str) -> AssumptionOne:
        """Test Assumption 1 for `eta` in exact arithmetic, so a singular T + E is case 2."""
        step = self.quantise_eta(eta)
        bound = self._bound
        if bound is None or not self.symmetric:
            raise InputError("Assumption 1 is about a symmetric T, and this T is not symmetric")
        case = 2 - self._compute_min_eigenvalue_sign(bound, Fraction(1))
        if self._compute_min_eigenvalue_sign(bound, 2 / step - 1) <= 0:
            return AssumptionOne(case, False, None)
        beta = (bound.compute_beta(Fraction(1)), (1 - step) / step, bound.compute_beta(step))[
            case - 1
        ]
        return AssumptionOne(case, True, max(beta, Fraction(0)))

    def _compute_min_eigenvalue_sign(self, bound: StepSizeBound, shift: Fraction) -> int:
        """Return the sign of the minimum eigenvalue of T + `shift` E."""
        if bound.lower_bound + shift > 0:
            return 1
        if bound.lower_bound + shift < -_SIGN_DECISION_MARGIN * Fraction(abs(self.t).max()):
            return -1
        identity = np.eye(self.cells, dtype=object)
        return compute_definiteness(
            self._raw * shift.denominator + identity * shift.numerator * self._one
        )
