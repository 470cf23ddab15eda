"""Evaluate sweep points: one bit-accurate run each, compared with three float runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtcnn.dynamics.program import ProgramResult, execute_program
from dtcnn.dynamics.result import Result
from dtcnn.dynamics.simulate import execute_run, prepare_run, simulate_float
from dtcnn.dynamics.tolerance import compare_outputs
from dtcnn.errors import DtcnnError
from dtcnn.fixed_point.pixels import Image, to_values
from dtcnn.fixed_point.signed_digits import quantise_coefficient
from dtcnn.ir.planes import FrameInputs
from dtcnn.ir.terms import FunctionTerm
from dtcnn.limits import MAX_FRAC_BITS, MAX_STEPS
from dtcnn.progress import ignore_progress
from dtcnn.schema.design import Design
from dtcnn.schema.program import Program, list_designs
from dtcnn.studies.coefficients import fill_initial_states, list_coefficients
from dtcnn.studies.sweeps.coefficient_axes import apply_coefficients
from dtcnn.studies.sweeps.defaults import DEFAULT_MAX_STEPS
from dtcnn.studies.sweeps.grid import SweepGrid, SweepPoint, TemplateVariant
from dtcnn.studies.sweeps.point_costs import compute_cost_columns
from dtcnn.studies.sweeps.rows import SKIPPED, ResultRow
from dtcnn.studies.sweeps.task_settings import TaskSettings
from dtcnn.theory.group_energy import list_group_energies

_REFERENCE_MAX_STEPS_FACTOR = 10
_MAX_CACHED_CELLS = 2**24


@dataclass(frozen=True)
class _FloatTask:
    """One task of a float run, as a cache key. Rounded and exact coefficients compare by value."""

    coefficients: tuple[Fraction, ...]
    eta: Fraction
    steps: int | None
    max_steps: int | None
    function_formats: tuple[int | None, ...] | None = None
    """The formats to which functions are rounded, if there are any."""
    design_to_quantise: Design | None = field(default=None, compare=False)


class _FloatTasks(NamedTuple):
    """Three float runs of one task, each of which adds one source of error."""

    reference: _FloatTask
    same_eta: _FloatTask
    quantised: _FloatTask


@dataclass(frozen=True)
class _FloatOutput:
    output: NDArray[np.float64]
    status: str
    succeeded: bool


class _EnergyRises(NamedTuple):
    """The increases of W in one trace."""

    rise_count: int
    largest: Fraction
    total: Fraction


class PointEvaluator:
    """Evaluates the points of `grid`, and caches the float runs that adjacent points share."""

    def __init__(self, grid: SweepGrid) -> None:
        self._grid = grid
        random_images = grid.study.random_images
        max_cell_count = max(
            [
                random_images.width * random_images.height if random_images else 1,
                *(image.size for image in grid.images.values()),
            ]
        )
        cache_size = max(3, min(256, _MAX_CACHED_CELLS // max_cell_count))
        self._get_float_output = lru_cache(cache_size)(self._run_float)
        self._get_designs = lru_cache(4)(self._prepare_designs)
        self._get_template = lru_cache(4)(grid.get_design)
        self._get_image = lru_cache(1)(grid.get_image)
        self._get_coefficients = lru_cache(256)(self._list_coefficients)

    def __reduce__(self) -> tuple[Any, ...]:
        return PointEvaluator, (self._grid,)

    def evaluate(self, index: int) -> ResultRow:
        """Return the row of the point at `index`.

        An exception gives a `failed` row with its message and the columns computed before it.
        """
        point = self._grid.get_point(index)
        columns: dict[str, Any] = {}
        try:
            self._fill_columns(point, columns)
        except Exception as error:
            message = str(error) if isinstance(error, DtcnnError) else repr(error)
            columns["message"] = " ".join(message.split())
        return point.row._replace(**columns)

    def _fill_columns(self, point: SweepPoint, columns: dict[str, Any]) -> None:
        """A program's column has the least step size, or the widest word, of any task."""
        variant = point.variant
        height, width = self._get_image(point.image_index).shape
        tasks = {
            path: TaskSettings(
                design,
                self._grid.get_defaults(variant.template_index, path),
                point.settings,
                (width, height),
                is_template_changed=bool(variant.coefficients or variant.cell_model),
            )
            for path, design in self._get_designs(variant).items()
        }
        bounds = [task.eta_max for task in tasks.values()]
        columns["eta_max"] = None if None in bounds else min(bound or 0.0 for bound in bounds)
        for path, task in tasks.items():
            if reason := task.skip_reason:
                message = f"task {path!r}: {reason}" if path else reason
                columns |= {"status": SKIPPED, "message": message}
                return
        columns |= {
            "state_bits": max(task.state_bits for task in tasks.values()),
            "integer_bits": max(task.state_bits - task.fixed.frac_bits for task in tasks.values()),
            "eta": float(min(task.eta for task in tasks.values())),
            "eta_quantised": float(min(task.quantised.network.eta for task in tasks.values())),
            "safe_step": all(task.is_step_safe for task in tasks.values()),
            "certified": all(task.certificate.certified for task in tasks.values()),
        }
        saturation_counts: list[int] = []
        trace_rises: list[_EnergyRises] = []

        def run_task(path: str, inputs: FrameInputs) -> Result:
            task = tasks[path]
            has_energy = any(layer.symmetric for layer in task.certificate.layers)
            run = prepare_run(
                task.quantised, inputs, ignore_progress, energy=has_energy, tally=True, threads=1
            )
            result = execute_run(replace(run, stall_counts_all_cells=self._grid.format == 1))
            saturation_counts.extend(statistics.overflows for statistics in result.tallies or ())
            trace_rises.extend(_list_energy_rises(task, result))
            return result

        result = self._run_template(variant.template_index, point.image_index, run_task)
        if trace_rises:
            columns |= {
                "energy_rises": sum(rises.rise_count for rises in trace_rises),
                "largest_rise": float(max(rises.largest for rises in trace_rises)),
                "total_rise": float(sum(rises.total for rises in trace_rises)),
            }
        columns |= self._compute_error_columns(point, tasks, _get_output(result))
        if (target := self._grid.get_target(point.image_index)) is not None:
            last_design = next(reversed(tasks.values())).design
            columns |= _compute_target_columns(last_design, _get_output(result), target)
        columns |= {
            "status": result.status,
            "steps": result.steps,
            "converged_step": result.steps if result.status in ("converged", "stalled") else None,
            "saturations": sum(saturation_counts),
        }
        if self._grid.has_costs:
            template = self._get_template(variant.template_index)
            columns |= compute_cost_columns(self._grid.study, template, tasks)
        if isinstance(result, Result):
            columns |= {"period": result.period, "settled_step": result.settled_step}
        elif result.failed_task:
            periods = (run.period for run in result.results.values() if not run.succeeded)
            columns["period"] = next(periods, None)
            columns["message"] = f"task {result.failed_task!r} did not succeed"

    def _run_template(
        self, template_index: int, image_index: int, run_task: Callable[[str, FrameInputs], Result]
    ) -> Result | ProgramResult:
        """Run a design or a program. `run_task` takes a key of `list_designs`, and its images."""
        template = self._get_template(template_index)
        inputs = self._grid.create_inputs(template.image_planes, self._get_image(image_index))
        if isinstance(template, Program):
            return execute_program(
                template, inputs, lambda task, images: run_task(task.path, images)
            )
        return run_task("", inputs)

    def _create_float_tasks(
        self, variant: TemplateVariant, path: str, task: TaskSettings
    ) -> _FloatTasks:
        design = task.design
        fixed = design.fixed
        exact = self._get_coefficients(variant, path, None, None)
        rounded = self._get_coefficients(variant, path, fixed.coef_frac_bits, fixed.coef_digits)
        steps = design.steps
        max_steps = design.max_steps or DEFAULT_MAX_STEPS
        reference_eta = self._grid.study.reference_eta
        if steps is None:
            reference_max_steps = min(max_steps * _REFERENCE_MAX_STEPS_FACTOR, MAX_STEPS)
            reference = _FloatTask(exact, reference_eta, None, reference_max_steps)
        else:
            # Integrate over the same time interval with smaller steps.
            substep_count = math.ceil(task.eta / reference_eta)
            reference = _FloatTask(
                exact, task.eta / substep_count, steps * substep_count, max_steps
            )
        network = task.quantised.network
        terms = (term for layer in network.layers for term in layer.terms)
        has_functions = any(isinstance(term, FunctionTerm) for term in terms)
        formats = fixed.frac_bits, fixed.coef_frac_bits, fixed.coef_digits
        function_formats = formats if has_functions else None
        return _FloatTasks(
            reference,
            _FloatTask(exact, task.eta, steps, max_steps),
            _FloatTask(rounded, network.eta, steps, max_steps, function_formats, design),
        )

    def _compute_error_columns(
        self, point: SweepPoint, tasks: dict[str, TaskSettings], output: NDArray[np.float64]
    ) -> dict[str, Any]:
        """Return the errors between the three float runs and the bit-accurate `output`."""
        float_tasks = [
            self._create_float_tasks(point.variant, path, task) for path, task in tasks.items()
        ]
        reference, same_eta, quantised = (
            self._get_float_output(point.variant, point.image_index, run_tasks)
            for run_tasks in zip(*float_tasks, strict=True)
        )
        design = next(reversed(tasks.values())).design
        # The distance between two oscillating runs depends only on their phase.
        have_converged = same_eta.succeeded and quantised.succeeded
        difference = compare_outputs(design, output, same_eta.output)
        return {
            "float_status": same_eta.status,
            "cells": difference.cells,
            "wrong_pixels": difference.wrong_cells,
            "largest_error": difference.largest_error,
            "rms_error": _compute_rms_error(output, same_eta.output),
            "psnr_db": difference.psnr_db,
            "reference_status": reference.status,
            "step_size_error": _compute_rms_error(same_eta.output, reference.output),
            "coefficient_error": _compute_rms_error(quantised.output, same_eta.output)
            if have_converged
            else None,
            "arithmetic_error": _compute_rms_error(output, quantised.output)
            if have_converged
            else None,
            "total_error": _compute_rms_error(output, reference.output),
        }

    def _prepare_designs(self, variant: TemplateVariant) -> dict[str, Design]:
        study = self._grid.study
        designs = apply_coefficients(
            list_designs(self._get_template(variant.template_index)),
            zip(self._grid.coefficient_axes, variant.coefficients, strict=True),
        )
        return {
            path: fill_initial_states(design).replace(
                cell_model=variant.cell_model or design.cell_model,
                steps=design.steps if variant.steps is None else variant.steps,
                max_steps=study.max_steps or design.max_steps,
            )
            for path, design in designs.items()
        }

    def _list_coefficients(
        self, variant: TemplateVariant, path: str, frac_bits: int | None, max_digits: int | None
    ) -> tuple[Fraction, ...]:
        """Return the coefficients of a task: quantised, or exact if `frac_bits` is None."""
        exact = list_coefficients(self._get_designs(variant)[path])
        if frac_bits is None:
            return exact
        return tuple(
            Fraction(quantise_coefficient(value, frac_bits, max_digits), 1 << frac_bits)
            for value in exact
        )

    def _run_float(
        self, variant: TemplateVariant, image_index: int, float_tasks: tuple[_FloatTask, ...]
    ) -> _FloatOutput:
        designs = {}
        base_designs = self._get_designs(variant)
        for (path, design), task in zip(base_designs.items(), float_tasks, strict=True):
            designs[path] = task.design_to_quantise or design.replace(
                eta=task.eta,
                steps=task.steps,
                max_steps=task.max_steps,
                fixed={"eta_frac_bits": MAX_FRAC_BITS},
            )
        is_quantised = float_tasks[0].design_to_quantise is not None
        result = self._run_template(
            variant.template_index,
            image_index,
            lambda path, inputs: simulate_float(
                designs[path], inputs, quantised=is_quantised, threads=1
            ),
        )
        return _FloatOutput(_get_output(result), result.status, result.succeeded)


def _get_output(result: Result | ProgramResult) -> NDArray[np.float64]:
    return (result if isinstance(result, Result) else result.last_result).output


def _compute_target_columns(
    design: Design, output: NDArray[np.float64], target: Image
) -> dict[str, Any]:
    """Return the errors of `output` against `target`, which is read in the polarity of `design`."""
    expected = to_values(target, design.positive or "white")
    difference = compare_outputs(design, output, expected)
    return {
        "target_wrong_pixels": difference.wrong_cells,
        "target_rms_error": _compute_rms_error(output, expected),
        "target_psnr_db": difference.psnr_db,
    }


def _list_energy_rises(task: TaskSettings, result: Result) -> list[_EnergyRises]:
    """Return the increases of W in each symmetric group, after its sources have converged."""
    if not result.energy:
        return []
    scale = 1 << (2 * task.fixed.frac_bits + task.fixed.coef_frac_bits + 1)
    rises_by_group = []
    for energy in list_group_energies(task.certificate, result.energy):
        group = energy.certificate.group
        first_index = group.layer_indices[0]
        start = (0, *result.stopped_steps)[first_index]
        # `stopped_steps` does not tell when a source above the group has converged.
        has_upper_source = any(index > first_index for index in group.upstream_indices)
        if energy.certificate.symmetric and start is not None and not has_upper_source:
            changes = (current - previous for previous, current in pairwise(energy.trace[start:]))
            rises = [change for change in changes if change > 0]
            largest, total = Fraction(max(rises, default=0), scale), Fraction(sum(rises), scale)
            rises_by_group.append(_EnergyRises(len(rises), largest, total))
    return rises_by_group


def _compute_rms_error(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    return 0.0 if first is second else math.sqrt(np.mean(np.square(first - second)))
