"""The float model's mean squared error as a quadratic form in a design's coefficients.

The form contains what the output depends on, such as the DC gain and the diffusion constant, and
what it does not, such as the scale of the whole equation at an equilibrium.
"""

from collections.abc import Iterable
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtcnn.dynamics.simulate import simulate_float
from dtcnn.errors import InputError
from dtcnn.ir.planes import FrameInputs
from dtcnn.schema.design import Design
from dtcnn.studies.cheap_coefficients.function_shapes import list_breakpoints, move_breakpoints
from dtcnn.studies.cheap_coefficients.tap_groups import (
    TapGroup,
    Values,
    build_layers,
    list_tap_groups,
)
from dtcnn.studies.coefficients import fill_initial_states

type Vector = NDArray[np.float64]

_MAX_SAMPLE_SIDE = 192
_MAX_SAMPLE_FRAMES = 3
_VALUE_BITS = 24
_BREAKPOINT_BITS = 8
_DIFFERENCE_STEP = 2.0**-12
_MAX_FITTED_BREAKPOINTS = 6
"""Each takes a float run in each iteration, and a function of many points gains little."""
_FIT_ITERATIONS = 6
_DAMPING = 1e-4


class ErrorModel(NamedTuple):
    """The error is `floor + d @ curvature @ d`, where d is the groups' values less `optimum`."""

    design: Design
    groups: list[TapGroup]
    optimum: Values
    curvature: Vector
    floor: float


def to_fractions(vector: Iterable[float], frac_bits: int = _VALUE_BITS) -> Values:
    """Return `vector`, rounded to `frac_bits` fractional bits."""
    return tuple(Fraction(round(value * 2**frac_bits), 2**frac_bits) for value in vector)


class ErrorSampler:
    """Compares designs with `original` in the float model, on the centres of a few `frames`."""

    def __init__(self, original: Design, frames: Iterable[FrameInputs], max_steps: int) -> None:
        self._frames = [frame.map_images(_crop) for frame in islice(frames, _MAX_SAMPLE_FRAMES)]
        self._max_steps = max_steps
        self._reference = self._compute_outputs(original)

    def fit_model(self, design: Design) -> ErrorModel:
        """Return the model for `design`, whose functions may differ from those of the original.

        Its taps and breakpoints are first moved to their least squared error.
        """
        groups = list_tap_groups(design)
        group_count = len(groups)
        breakpoints = list_breakpoints(design)
        if len(breakpoints) > _MAX_FITTED_BREAKPOINTS:
            breakpoints = []

        def compute_errors(parameters: Vector) -> Vector:
            moved = design
            if breakpoints:
                moved = move_breakpoints(design, to_fractions(parameters[group_count:]))
            layers = build_layers(moved, groups, to_fractions(parameters[:group_count]))
            errors = self._compute_outputs(moved.replace(layers=layers)) - self._reference
            return np.asarray(errors / np.sqrt(errors.size))

        def differentiate(parameters: Vector, errors: Vector, count: int) -> Vector:
            """Return the Jacobian for the first `count` parameters."""
            steps = _DIFFERENCE_STEP * np.eye(len(parameters))[:count]
            columns = [compute_errors(parameters + step) - errors for step in steps]
            return np.array(columns).T / _DIFFERENCE_STEP

        values = tuple(group.value for group in groups)
        parameters = np.array([*values, *breakpoints], float)
        errors = compute_errors(parameters)
        is_exact = errors @ errors < _DIFFERENCE_STEP**4
        for _ in range(0 if is_exact else _FIT_ITERATIONS):
            jacobian = differentiate(parameters, errors, len(parameters))
            normal = jacobian.T @ jacobian + _DAMPING * np.eye(len(parameters))
            step = np.linalg.solve(normal, -jacobian.T @ errors)
            for fraction in (1, 1 / 2, 1 / 8):
                try:
                    trial = compute_errors(parameters + fraction * step)
                except InputError:
                    continue  # Two breakpoints crossed.
                if trial @ trial < errors @ errors:
                    parameters += fraction * step
                    errors = trial
                    break
            else:
                break
        if not is_exact:
            values = to_fractions(parameters[:group_count])
        if breakpoints and not is_exact:
            design = move_breakpoints(
                design, to_fractions(parameters[group_count:], _BREAKPOINT_BITS)
            )
        jacobian = differentiate(parameters, errors, group_count)
        return ErrorModel(design, groups, values, jacobian.T @ jacobian, float(errors @ errors))

    def _compute_outputs(self, design: Design) -> Vector:
        design = fill_initial_states(design).replace(max_steps=self._max_steps)
        return np.concatenate(
            [simulate_float(design, frame).output.ravel() for frame in self._frames]
        )


def _crop(image: NDArray[np.generic]) -> NDArray[np.generic]:
    top, left = (max(0, side - _MAX_SAMPLE_SIDE) // 2 for side in image.shape)
    return np.ascontiguousarray(image[top : top + _MAX_SAMPLE_SIDE, left : left + _MAX_SAMPLE_SIDE])
