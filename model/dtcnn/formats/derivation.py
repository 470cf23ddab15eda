"""The minimum fraction bits whose worst-case rounding errors every layer tolerates."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from itertools import pairwise

from dtcnn.fixed_point.rounding import to_fixed
from dtcnn.formats.layer_summary import LayerSummary, prove_state_magnitudes, summarise_layers
from dtcnn.formats.margins import BINARY_LEVELS, PIXEL_LEVELS
from dtcnn.formats.nonlinear import compute_nonlinear_sensitivity
from dtcnn.formats.sensitivity import (
    FLOAT_EPSILON,
    Sensitivity,
    compute_linear_gain,
    compute_switching_sensitivity,
)
from dtcnn.formats.step_size import (
    CONTINUOUS_TIME_ETA,
    STRONG_INHIBITION_ETA,
    has_strong_inhibition,
)
from dtcnn.formats.tap_summary import FunctionSummary, sum_rounding_errors
from dtcnn.ir.equation import LayerEquation
from dtcnn.ir.planes import OutputPlane, Plane, StatePlane
from dtcnn.limits import MAX_FRAC_BITS, MAX_STATE_BITS

MIN_FRAC_BITS = 10
MIN_COEF_FRAC_BITS = 8

_GRAY_LEVEL = 2 / 255
# A tap below this fraction of its template's largest tap is floating-point rounding noise.
_NEGLIGIBLE_TAP_RATIO = 2.0**-40


@dataclass(frozen=True)
class FormatProblem:
    """The keys of a design on which its derived formats depend."""

    equations: tuple[LayerEquation[Fraction], ...]
    binary_input: bool
    eta: Fraction | None
    """The step size as quantised, or None for the default."""
    time: str | None
    steps: int | None
    tolerance: Fraction
    state_bits: int | None
    extra_pixel_bits: int = 0
    """The bits by which the pixels are deeper than 8. Each halves the allowed error."""
    coef_digits: int | None = None
    rounds_products: bool = False

    @cached_property
    def layers(self) -> tuple[LayerSummary, ...]:
        return summarise_layers(self.equations)

    @cached_property
    def step_size(self) -> float:
        """`eta`, or else a Gershgorin bound on the default step, which needs the formats."""
        if self.eta:
            return float(self.eta)
        if self.time == "discrete":
            return 1.0
        is_contractive = all(
            layer.self_feedback + layer.neighbour_magnitude < 1 and layer.is_linear_in_state
            for layer in self.layers
        )
        eta = 1.0
        if self.time == "continuous" and not is_contractive:
            needs_small_step = self.steps is None and any(
                has_strong_inhibition(layer.self_feedback, layer.neighbour_taps)
                for layer in self.layers
            )
            eta = float(STRONG_INHIBITION_ETA if needs_small_step else CONTINUOUS_TIME_ETA)
        for layer in self.layers:
            decay = 1 - float(layer.self_feedback)
            coupling = layer.neighbour_magnitude + sum(
                gain for plane, gain in layer.plane_gains.items() if not isinstance(plane, str)
            )
            while eta * (decay + coupling) >= 2 or (coupling and eta * decay > 1):
                eta /= 2
        return eta

    @cached_property
    def is_exact(self) -> bool:
        """Whether no coefficient is rounded at `MIN_COEF_FRAC_BITS`."""
        return all(
            _are_exact(numbers, MIN_COEF_FRAC_BITS)
            for layer in self.layers
            for numbers in _list_coefficient_groups(layer)
        )

    @cached_property
    def is_coupled(self) -> bool:
        """Whether errors do not just pass upward through y, so that the layers share one gain."""
        return len(self.layers) > 1 and any(
            isinstance(plane, StatePlane)
            or (isinstance(plane, OutputPlane) and plane.layer_index > layer.index)
            for layer in self.layers
            for plane in layer.plane_gains
        )

    @cached_property
    def sensitivities(self) -> list[Sensitivity]:
        has_binary_outputs = self.binary_input and self.is_exact
        image_levels = BINARY_LEVELS if self.binary_input else PIXEL_LEVELS
        eta = self.step_size
        steps = self.steps
        if self.is_coupled:
            return [compute_nonlinear_sensitivity(self.layers, None, eta, steps)] * len(self.layers)
        sensitivities = []
        for layer_index, layer in enumerate(self.layers):
            levels = image_levels if layer_index == 0 else None
            if layer_index and (has_binary_outputs or layer.has_sign_output):
                levels = BINARY_LEVELS
            if not layer.is_linear_in_state:
                sensitivities.append(compute_nonlinear_sensitivity([layer], levels, eta, steps))
                continue
            gain = compute_linear_gain(layer, eta, steps)
            sensitivities.append(
                compute_switching_sensitivity(layer, levels, eta, steps, is_exact=self.is_exact)
                if gain is None
                else Sensitivity(gain)
            )
        return sensitivities

    def is_within_tolerance(
        self,
        compute_error: Callable[[LayerSummary, Sensitivity], float],
        input_error: float,
        *,
        output_fraction: float,
        margin_fraction: float,
    ) -> bool:
        """Return whether worst-case errors, propagated through all layers, are acceptable.

        `compute_error` returns a layer's error in the residual, and `input_error` is that of u.
        They may use `output_fraction` of the allowed error in y, and `margin_fraction` of a margin.
        """
        gray_level = _GRAY_LEVEL / 2**self.extra_pixel_bits
        allowed_error = output_fraction * min(3 * gray_level, float(self.tolerance) or math.inf)
        output_errors: dict[Plane, float] = {}
        for layer, sensitivity in zip(self.layers, self.sensitivities, strict=True):
            residual_error = (
                compute_error(layer, sensitivity) + layer.control_magnitude * input_error
            )
            for plane, gain in layer.plane_gains.items():
                residual_error += gain * output_errors.get(plane, 0)
            input_error = sensitivity.gain * residual_error
            if (
                input_error > allowed_error
                or residual_error >= margin_fraction * sensitivity.margin
            ):
                return False
            if sensitivity.margin < math.inf:
                # This error reaches the next layer only in the few steps before a cell saturates.
                input_error = min(input_error, residual_error)
            if self.is_coupled:
                # The shared gain covers the errors that pass between the layers.
                input_error = 0
            output_errors[OutputPlane(layer.index)] = input_error
        return True


@lru_cache(maxsize=256)
def derive_formats(problem: FormatProblem) -> dict[str, int]:
    """Return `frac_bits` and `coef_frac_bits`. Neither depends on the other being stated."""
    return {
        "frac_bits": _derive_frac_bits(problem),
        "coef_frac_bits": _derive_coef_frac_bits(problem),
    }


def _derive_coef_frac_bits(problem: FormatProblem) -> int:
    if problem.is_exact:
        return MIN_COEF_FRAC_BITS
    smallest_tap = min(
        _find_smallest_tap(taps)
        for layer in problem.layers
        for taps in _list_coefficient_groups(layer)
    )

    def is_sufficient(bits: int) -> bool:
        def compute_error(layer: LayerSummary, _: Sensitivity) -> float:
            return sum_rounding_errors(layer.coefficients, bits) + sum(
                phi.bound_coefficient_error(bits) * count for phi, count in layer.functions.items()
            )

        # Just under 1/3, since the rounded A can have a higher gain than the typed A.
        return smallest_tap >= 2.0 ** -(bits + 1) and problem.is_within_tolerance(
            compute_error, 0, output_fraction=0.33, margin_fraction=0.5
        )

    candidates = filter(is_sufficient, range(MIN_COEF_FRAC_BITS, MAX_FRAC_BITS))
    if prove_state_magnitudes(problem.equations):
        # The gain of a loop through x must not round up to 1.
        candidates = filter(partial(prove_state_magnitudes, problem.equations), candidates)
    return next(candidates, MAX_FRAC_BITS)


def _derive_frac_bits(problem: FormatProblem) -> int:
    def is_sufficient(bits: int) -> bool:
        pixel_error = 0 if problem.binary_input else 2.0 ** -(bits + 1)

        def compute_error(layer: LayerSummary, sensitivity: Sensitivity) -> float:
            error = _bound_step_error(layer, problem.step_size, bits)
            error += _bound_tap_error(layer, problem, bits)
            if problem.rounds_products:
                error += sum(not tap.is_integer() for tap in layer.feedback_taps) * 2.0**-bits
            # The initial state is a term of an uncoupled cell's sum, and grows with `steps`.
            if sensitivity.margin < math.inf and (sensitivity.gain or not layer.neighbour_taps):
                initial = layer.initial
                feedback = abs(float(layer.self_feedback) - 1) + layer.neighbour_magnitude
                error += feedback * (
                    pixel_error
                    if isinstance(initial, str)
                    else sum_rounding_errors([float(initial)], bits)
                )
            return error

        margin_fraction = 1 if problem.is_exact else 0.5
        return _are_breakpoints_resolved(problem, bits) and problem.is_within_tolerance(
            compute_error, pixel_error, output_fraction=0.66, margin_fraction=margin_fraction
        )

    # More fraction bits must not take integer bits that x needs from a word of fixed length.
    integer_bits = max(_count_integer_bits(layer, problem.coef_digits) for layer in problem.layers)
    max_bits = max((problem.state_bits or MAX_STATE_BITS) - integer_bits, MIN_FRAC_BITS)
    min_bits = MIN_FRAC_BITS + problem.extra_pixel_bits
    return next(filter(is_sufficient, range(min_bits, max_bits)), max_bits)


def _bound_step_error(layer: LayerSummary, eta: float, frac_bits: int) -> float:
    """Return the error in the residual from rounding g, dx and the boundary value."""
    unit = 2.0**-frac_bits
    error = 0.0
    inexact_taps = [tap for tap in layer.taps if not tap.phi.is_exact(frac_bits)]
    if any(tap.is_static for tap in inexact_taps) or not (
        _are_exact(layer.control_taps, 0) and _are_exact([float(layer.constant)], frac_bits)
    ):
        error += unit / 2
    if any(not tap.is_static for tap in inexact_taps) or not (
        eta == 1 and _are_exact(layer.feedback_taps, 0)
    ):
        error += unit / eta
    if isinstance(layer.boundary, Fraction):
        weight = layer.neighbour_magnitude + layer.control_magnitude
        weight += sum(layer.plane_gains.values())
        error += weight * sum_rounding_errors([float(layer.boundary)], frac_bits)
    return error


def _bound_tap_error(layer: LayerSummary, problem: FormatProblem, frac_bits: int) -> float:
    """Return the error in the sum of `layer.taps` from rounding its images and breakpoints."""
    pixel_gain = sum(
        gain
        for plane, gain in layer.plane_gains.items()
        if plane == "bias" or (isinstance(plane, str) and not problem.binary_input)
    )
    if not (layer.is_linear_in_state or problem.binary_input) and isinstance(layer.initial, str):
        pixel_gain += 1
    return pixel_gain * 2.0 ** -(frac_bits + 1) + sum(
        phi.bound_breakpoint_error(frac_bits) * count for phi, count in layer.functions.items()
    )


def _are_breakpoints_resolved(problem: FormatProblem, frac_bits: int) -> bool:
    """Return whether breakpoints stay distinct and non-zero, and thresholds between pixels.

    A negative initial state of a `sign` cell must also stay below its threshold.
    """
    for layer in problem.layers:
        initial = layer.initial
        if (
            layer.has_sign_output
            and isinstance(initial, Fraction)
            and to_fixed(initial, frac_bits) == 0 > initial
        ):
            return False
        is_gray = not problem.binary_input or "bias" in layer.plane_gains
        for phi in layer.functions:
            breakpoints = sorted({0, *phi.breakpoints})
            raw = [to_fixed(Fraction(v), frac_bits) for v in breakpoints]
            if any(low == high for low, high in pairwise(raw)):
                return False
            if not _are_thresholds_resolved(phi, frac_bits, is_gray=is_gray):
                return False
    return True


def _are_thresholds_resolved(phi: FunctionSummary, frac_bits: int, *, is_gray: bool) -> bool:
    """Return whether no pixel, or difference of two, can cross a threshold that it is not on."""
    spacing = 1 / 255 if is_gray else 2.0**-MIN_COEF_FRAC_BITS
    argument_error = 2.0**-frac_bits if is_gray else 0
    for threshold, _ in phi.thresholds:
        distance = abs(math.remainder(threshold, spacing))
        if distance < FLOAT_EPSILON:
            distance = spacing
        if argument_error + sum_rounding_errors([threshold], frac_bits) >= distance:
            return False
    return True


def _list_coefficient_groups(layer: LayerSummary) -> list[Sequence[float]]:
    """Return the numbers of A, of B, of z and of each other tap's function."""
    standard_groups = layer.feedback_taps, layer.control_taps, [float(layer.constant)]
    return [*standard_groups, *(phi.coefficients for phi in layer.functions)]


def _count_integer_bits(layer: LayerSummary, coef_digits: int | None) -> int:
    """Return the integer bits of x, sign included, with a margin for taps that round up."""
    initial = abs(float(layer.initial)) if isinstance(layer.initial, Fraction) else 1
    max_magnitude = max(layer.feedback_magnitude + layer.bias_magnitude, initial, 1)
    if layer.state_magnitude > 1:
        max_magnitude = layer.state_magnitude
    # Each signed digit leaves at most a third of the remaining error.
    margin = _GRAY_LEVEL + (3.0**-coef_digits if coef_digits else 0)
    return math.floor(max_magnitude * (1 + margin)).bit_length() + 1


def _find_smallest_tap(taps: Sequence[float]) -> float:
    magnitudes = [abs(tap) for tap in taps]
    cutoff = max(_NEGLIGIBLE_TAP_RATIO * max(magnitudes, default=0), 2.0 ** -(MAX_FRAC_BITS + 1))
    return min((magnitude for magnitude in magnitudes if magnitude > cutoff), default=math.inf)


def _are_exact(numbers: Iterable[float], frac_bits: int) -> bool:
    return not sum_rounding_errors(numbers, frac_bits)
