"""The proven ranges of a design's quantities, beside those that its inputs reach."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from dtcnn.dynamics.result import LayerStatistics
from dtcnn.dynamics.simulate import execute_run, prepare_run
from dtcnn.errors import InputError
from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.quantise import quantise_layers
from dtcnn.progress import ignore_progress
from dtcnn.schema.design import Design
from dtcnn.studies.word_length.format_evaluator import FormatEvaluator

_MAX_OBSERVED_STEPS = 8192
"""A run with statistics is several times slower, and extremes occur early in a long one."""


@dataclass(frozen=True)
class QuantityRange:
    """The minimum and maximum of x, g or the residual r in one layer."""

    layer: int
    quantity: str
    proven: tuple[float, float]
    """For any input. The range of x assumes a state word that never overflows, if any can."""
    observed: tuple[float, float]
    """For the given inputs, with the same assumption for x."""


def remove_state_limit(design: Design, **formats: int) -> Design | None:
    """Return `design` with `formats` and no overflow of x, or None if x is unbounded."""
    try:
        unlimited = design.replace(fixed={**formats, "state_bits": None})
        quantise_layers(unlimited)
    except InputError:
        return None
    return unlimited


class RangeReport(NamedTuple):
    """The result of `measure_ranges`. The fields are those of `Minimized`."""

    ranges: tuple[QuantityRange, ...]
    overflows: int
    observed_steps: int | None


def measure_ranges(design: Design, evaluator: FormatEvaluator) -> RangeReport:
    """Return the proven and observed ranges of `design`, and its overflow count on the inputs."""
    # The overflow count needs every step, unless x cannot overflow.
    can_overflow = any(layer.can_overflow for layer in quantise_layers(design))
    is_limited = (
        not can_overflow and (design.steps or evaluator.reference_steps) > _MAX_OBSERVED_STEPS
    )
    observed_steps = _MAX_OBSERVED_STEPS if is_limited else None

    def collect_statistics(variant: Design) -> list[tuple[LayerStatistics, ...]]:
        """Return the statistics by layer, then by image."""
        runs = (
            prepare_run(variant, frame, ignore_progress, tally=True)
            for frame in evaluator.iter_task_inputs(design)
        )
        results = (
            execute_run(run, observed_steps, needs_stall_test=lambda _: False) for run in runs
        )
        return list(zip(*(result.tallies or () for result in results), strict=True))

    clamped = collect_statistics(design)
    overflow_count = sum(run.overflows for runs in clamped for run in runs)
    unclamped = clamped
    if overflow_count:
        unlimited = remove_state_limit(design) or design
        unclamped = collect_statistics(unlimited.replace(max_steps=evaluator.step_limit))
    ranges = []
    for index, layer in enumerate(quantise_layers(design)):
        residual_scale = layer.one << design.fixed.coef_frac_bits
        for quantity, proven, observed, scale in (
            ("x", layer.unclamped_range, [run.observed for run in unclamped[index]], layer.one),
            ("g", layer.g_range, [run.observed_g for run in clamped[index]], layer.one),
            ("r", layer.residual_range, [run.observed_r for run in clamped[index]], residual_scale),
        ):
            bounds = (
                (interval.low / scale, interval.high / scale)
                for interval in (proven, reduce(Interval.hull, observed))
            )
            ranges.append(QuantityRange(index + 1, quantity, *bounds))
    return RangeReport(tuple(ranges), overflow_count, observed_steps)
