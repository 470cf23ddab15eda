"""Simulation of a matrix network and of the Brain-State-in-a-Box model, keeping every state."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from dtcnn.dynamics.result import RunStatus, State, to_outputs
from dtcnn.errors import InputError
from dtcnn.fixed_point.array_rounding import apply_overflow, shift_right_rounded
from dtcnn.fixed_point.interval import Interval
from dtcnn.fixed_point.random_words import RANDOM_BITS, hash_words
from dtcnn.limits import MAX_KEPT_STEPS
from dtcnn.schema.design import Fixed
from dtcnn.theory.matrix import FractionArray, MatrixNetwork, parse_exact_array, scale_to_integers
from dtcnn.theory.symbol import FloatArray

_CONVERGENCE_TOLERANCE = 1e-9
_FLOAT_NOISE = 1e-12


@dataclass(frozen=True, eq=False)
class Trajectory:
    network: MatrixNetwork
    states: State
    """x(k) in row k: floats, or raw integers in fixed point."""
    status: RunStatus
    steps: int
    """The step at which the run converged, entered its cycle or was stopped."""
    period: int | None

    @property
    def _frac_bits(self) -> int:
        return self.network.fixed.frac_bits if self.network.fixed else 0

    @cached_property
    def values(self) -> FloatArray:
        """The states as real numbers."""
        return np.ldexp(self.states.astype(np.float64), -self._frac_bits)

    @cached_property
    def outputs(self) -> FloatArray:
        return to_outputs(self.values, None)

    @cached_property
    def _raw_outputs(self) -> State:
        one = 1 << self._frac_bits
        return np.clip(self.states, -one, one)

    @cached_property
    def energy(self) -> FloatArray | FractionArray:
        """W at every step: floats, or exact fractions in fixed point."""
        network = self.network
        y = self._raw_outputs
        one = 1 << self._frac_bits
        if network.fixed is None:
            scale = 1
            t = network.t.astype(np.float64)
            i = network.i.astype(np.float64)
        else:
            scale = 1 << network.fixed.coef_frac_bits
            t = scale_to_integers(network.t, scale)
            i = scale_to_integers(network.i, one * scale)
        doubled = -(y * (y @ t.T - y * scale + 2 * i)).sum(axis=1)
        energy: FloatArray | FractionArray = doubled / (
            Fraction(2 * scale * one**2) if network.fixed else 2
        )
        return energy

    def lemma_one_violations(self, beta: float | Fraction = 0) -> list[int]:
        """Return each k with W(k+1) - W(k) > -beta |y(k+1) - y(k)|^2; with beta 0, where W rises.

        The test is exact in fixed point. In floats it ignores differences within rounding error.
        """
        squared_changes = (np.diff(self._raw_outputs, axis=0) ** 2).sum(axis=1)
        if self.network.fixed:
            excess = np.diff(self.energy) + squared_changes * (Fraction(beta) / 4**self._frac_bits)
        else:
            terms = abs(self.network.t).sum() + abs(self.network.i).sum() + self.network.cells
            excess = (
                np.diff(self.energy) + squared_changes * float(beta) - _FLOAT_NOISE * float(terms)
            )
        return [int(step) for step in np.flatnonzero(excess > 0)]


def simulate_matrix(
    network: MatrixNetwork,
    initial: ArrayLike,
    eta: float | Fraction | str,
    steps: int | None = None,
    *,
    tolerance: float = 0.05,
) -> Trajectory:
    """Simulate `network` until it converges or completes a cycle, or for exactly `steps`.

    Args:
        network: The matrix T and vector I, with optional number formats.
        initial: x(0), one value per cell.
        eta: The step size, in (0, 1].
        steps: The step count, or None to stop at convergence.
        tolerance: A fixed-point run has stalled if continuing it in floats changes an output by
            more than this.
    """
    step = network.quantise_eta(eta)
    fixed = network.fixed
    start = parse_exact_array(
        "initial", initial, (network.cells,), fixed.frac_bits if fixed else None
    )
    t = network.t.astype(np.float64)
    i = network.i.astype(np.float64)
    h = float(step)

    def advance(x: State, _: int) -> State:
        next_state: State = x + h * (t @ x.clip(-1, 1) + i - x)
        return next_state

    if fixed is None:
        return _record_trajectory(network, advance, start.astype(np.float64), steps)
    words = scale_to_integers(start, 1 << fixed.frac_bits)
    if fixed.state_bits and any(
        word not in Interval.from_word_bits(fixed.state_bits) for word in words
    ):
        raise InputError(f"initial does not fit in state_bits = {fixed.state_bits}")
    integer_step = _IntegerStep(network, fixed, step)
    is_fixed_point = integer_step.is_fixed_point if fixed.rounding == "stochastic" else None
    run = _record_trajectory(network, integer_step.advance, words, steps, is_fixed_point)
    if run.status == "converged" and steps is None:
        float_outputs = _record_trajectory(network, advance, run.values[-1], None).states.clip(
            -1, 1
        )
        if np.abs(float_outputs - run.outputs[-1]).max() > tolerance:
            return Trajectory(network, run.states, "stalled", run.steps, None)
    return run


def simulate_bsb(
    a: ArrayLike, initial: ArrayLike, eta: float | Fraction | str, steps: int | None = None
) -> Trajectory:
    """The Brain-State-in-a-Box model, X' = clip(X + eta A X, -1, 1), in floats. eta may pass 1.

    The result's `network` has T = A + E: it takes the same steps inside the box, and its W is
    this model's energy -X'AX / 2.
    """
    weights = MatrixNetwork(a).t
    network = MatrixNetwork(weights + np.eye(len(weights), dtype=object))
    start = parse_exact_array("initial", initial, (network.cells,), None).astype(np.float64)
    step = float(parse_exact_array("eta", eta, (), None).item())
    if step <= 0:
        raise InputError(f"eta should be above 0, not {step:g}")
    if np.abs(start).max() > 1:
        raise InputError("initial should lie in the box, from -1 to 1")
    gain = step * weights.astype(np.float64)
    return _record_trajectory(network, lambda x, _: np.clip(x + gain @ x, -1, 1), start, steps)


class _IntegerStep:
    """The step of `network` in raw integers. Its cells are one row, and T's entries their taps."""

    def __init__(self, network: MatrixNetwork, fixed: Fixed, step: Fraction) -> None:
        self._fixed = fixed
        self._t = scale_to_integers(network.t, 1 << fixed.coef_frac_bits)
        self._g = scale_to_integers(network.i, 1 << fixed.frac_bits)
        self._h = int(step * 2**fixed.eta_frac_bits)

    def advance(self, x: State, step_index: int) -> State:
        """Return x(`step_index` + 1)."""
        fixed = self._fixed
        product_words: State | int = 0
        dx_words: State | int = 0
        if fixed.rounding == "stochastic":
            key = hash_words(fixed.seed, 0, step_index, 0)
            columns = np.arange(len(x), dtype=object)
            dx_words = hash_words(0, columns, key=key)
            if fixed.datapath == "per-product":
                tap_numbers = (self._t != 0).cumsum(axis=1).astype(object)
                product_words = hash_words(tap_numbers, columns[:, None], key=key)
        return self._add_increments(x, self._compute_increments(x, product_words, dx_words))

    def is_fixed_point(self, x: State) -> bool:
        """Return whether no outcome of stochastic rounding changes `x`."""
        low, high = (self._compute_increments(x, word, word) for word in (0, 2**RANDOM_BITS - 1))
        outcomes = low, np.minimum(low + 1, high), high
        return all((self._add_increments(x, dx) == x).all() for dx in outcomes)

    def _compute_increments(
        self, x: State, product_words: State | int, dx_words: State | int
    ) -> State:
        fixed = self._fixed
        bits = fixed.coef_frac_bits
        y = np.clip(x, -1 << fixed.frac_bits, 1 << fixed.frac_bits)
        if fixed.datapath == "per-product":
            feedback = self._round(self._t * y, bits, product_words).sum(axis=1) << bits
        else:
            feedback = self._t @ y
        residual = feedback + (self._g - x << bits)
        return self._round(self._h * residual, bits + fixed.eta_frac_bits, dx_words)

    def _round(self, values: State, shift: int, random_words: State | int) -> State:
        if self._fixed.rounding != "stochastic":
            return shift_right_rounded(values, shift, self._fixed.rounding)
        quotients: State = values + (random_words << shift >> RANDOM_BITS) >> shift
        return quotients

    def _add_increments(self, x: State, dx: State) -> State:
        state_bits = self._fixed.state_bits
        total: State = x + dx
        return apply_overflow(total, state_bits, self._fixed.overflow) if state_bits else total


def _record_trajectory(
    network: MatrixNetwork,
    advance: Callable[[State, int], State],
    start: State,
    steps: int | None,
    is_fixed_point: Callable[[State], bool] | None = None,
) -> Trajectory:
    """`advance` maps x(k) and k to x(k+1). If it is random, only `is_fixed_point` ends the run."""
    if steps is not None and not 0 <= steps <= MAX_KEPT_STEPS:
        raise InputError(f"steps should be from 0 to {MAX_KEPT_STEPS:,}, not {steps}")
    step_limit = MAX_KEPT_STEPS if steps is None else steps
    states = [start]
    step_by_state: dict[object, int] = {}
    termination: tuple[RunStatus, int, int | None] | None = None
    for k in range(step_limit + 1):
        x = states[k]
        next_state = advance(x, k)
        first_step = step_by_state.setdefault(tuple(x) if x.dtype == object else x.tobytes(), k)
        is_unchanged = np.abs(next_state - x).max() <= _CONVERGENCE_TOLERANCE
        if termination is None and is_unchanged and (not is_fixed_point or is_fixed_point(x)):
            termination = "converged", k, None
        if termination is None and first_step < k and not is_fixed_point:
            termination = "cycle", first_step, k - first_step
        if k == step_limit or (termination and steps is None):
            break
        states.append(next_state)
    return Trajectory(network, np.array(states), *(termination or ("step-limit", step_limit, None)))
