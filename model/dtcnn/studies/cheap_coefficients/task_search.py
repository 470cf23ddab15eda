"""The search for the cheapest design of one task that meets the error constraint."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from fractions import Fraction
from functools import cache
from math import inf
from typing import NamedTuple

from dtcnn.dynamics.simulate import simulate, simulate_float
from dtcnn.dynamics.tolerance import compare_outputs
from dtcnn.errors import CheckError, InputError
from dtcnn.fixed_point.signed_digits import quantise_coefficient
from dtcnn.planning.layer_plan import DEFAULT_ENGINE_STAGES
from dtcnn.progress import Progress
from dtcnn.schema.design import Design
from dtcnn.studies.cheap_coefficients.candidate import Candidate
from dtcnn.studies.cheap_coefficients.error_model import ErrorSampler
from dtcnn.studies.cheap_coefficients.function_shapes import (
    iter_simplified_designs,
)
from dtcnn.studies.cheap_coefficients.moves import (
    iter_format_moves,
    iter_step_count_moves,
    iter_tap_moves,
)
from dtcnn.studies.cheap_coefficients.proposals import iter_coarse_roundings, iter_joint_roundings
from dtcnn.studies.cheap_coefficients.tap_groups import (
    TapGroup,
    iter_truncated_designs,
    list_tap_groups,
)
from dtcnn.studies.word_length.format_evaluator import FormatEvaluator
from dtcnn.theory.quantised_design import quantise

_MAX_MODEL_PARAMETERS = 128
"""The error model takes one float run for each, in each iteration of its fit."""
_MAX_EXTRA_FRAC_BITS = 2
_MAX_COSTLIER_PROPOSALS = 24
"""Proposals ascend in cost, so after this many in a row that save nothing, none will."""
_ERROR_MARGIN = 1.5
"""The error model is approximate, so proposals may exceed the constraint by this factor."""


class CoreCost(NamedTuple):
    """The estimated LUTs of a design's core, and the chain's length, or None for an engine."""

    luts: int
    chain_stages: int | None


type CostEstimator = Callable[[Design], CoreCost]
"""Raises `InputError` or `CheckError` for a design that has no core."""


class TaskSearch:
    """Lowers the LUTs of `start`, which passes `evaluator` and is its design in shorter formats.

    Args:
        evaluator: Checks the error constraint and the guarantee.
        start: The design to improve.
        estimate_cost: Gives the cost of a candidate.
        max_trials: The most candidates to simulate.
        progress: Called for each simulated candidate.
    """

    def __init__(
        self,
        evaluator: FormatEvaluator,
        start: Design,
        estimate_cost: CostEstimator,
        max_trials: int,
        progress: Progress,
    ) -> None:
        self._evaluator = evaluator
        self._estimate_cost = cache(estimate_cost)
        self._max_trials = max_trials
        self._progress = progress
        self._trials: dict[Design, bool] = {}
        self._start = start
        self._start_cost = estimate_cost(start)
        self._best = _create_candidate(start)
        self._best_design = start
        self._best_luts = self._start_cost.luts
        # These two conditions are not part of the constraint, and apply only if `start` has them.
        self._checks_depth = self._is_depth_sufficient(start)
        self._checks_tolerance = self._is_within_tolerance(start)

    @property
    def trial_count(self) -> int:
        return len(self._trials)

    def find_cheapest_design(self) -> Design:
        """Return the design with the lowest estimate that passed, which may be `start` itself."""
        if not self._max_trials:
            return self._start
        self._try_fewer_steps()
        self._try_candidates(iter_format_moves(self._best))
        self._try_joint_roundings()
        self._try_candidates(iter_coarse_roundings(self._best), self._max_trials // 4)
        previous_luts = None
        while self._best_luts != previous_luts:
            previous_luts = self._best_luts
            self._try_candidates(iter_format_moves(self._best))
            for index in range(len(self._best.groups)):
                self._try_candidates(iter_tap_moves(self._best, index))
        return self._best_design

    def _try_fewer_steps(self) -> None:
        """Shorten the chain if a larger eta allows it. The later searches start from that."""
        self._try_candidates(iter_step_count_moves(self._best))
        if (steps := self._best_design.steps) != self._start.steps:
            self._start = self._start.replace(steps=steps, eta=self._best.eta)
            self._start_cost = self._estimate_cost(self._start)

    def _try_joint_roundings(self) -> None:
        """Try the proposals of the error model, for each shape of the design's functions."""
        start = self._start
        if len(list_tap_groups(start)) > _MAX_MODEL_PARAMETERS:
            return
        self._progress("Measuring the sensitivity to each tap", 0, None)
        evaluator = self._evaluator
        sampler = ErrorSampler(start, evaluator.iter_task_inputs(start), evaluator.step_limit)
        max_error = _ERROR_MARGIN * evaluator.constraint.max_mean_square
        # The simplest come first, since their savings rule out most proposals of the others.
        designs = [
            design
            for shape in reversed(list(iter_simplified_designs(start)))
            for design in (*iter_truncated_designs(shape), shape)
        ]
        trial_limit = self._max_trials // 5
        stage_count = (
            self._start_cost.chain_stages or start.hardware.stages or DEFAULT_ENGINE_STAGES
        )
        for design in designs:
            if self.trial_count >= self._max_trials:
                return
            try:
                model = sampler.fit_model(design)
            except InputError:
                continue
            if model.floor < max_error and model.curvature.any():
                proposals = iter_joint_roundings(self._best, model, max_error, stage_count)
                self._try_candidates(proposals, trial_limit, is_ascending=True)

    def _try_candidates(
        self,
        candidates: Iterable[Candidate],
        trial_limit: int | None = None,
        *,
        is_ascending: bool = False,
    ) -> None:
        """Adopt each of `candidates` that is cheaper than the best so far, and passes."""
        last_trial = self._max_trials
        if trial_limit is not None:
            last_trial = min(last_trial, self.trial_count + trial_limit)
        costlier_count = 0
        for candidate in candidates:
            if self.trial_count >= last_trial or costlier_count > _MAX_COSTLIER_PROPOSALS:
                return
            # A more accurate candidate may need a bit fewer, and a cheaper one can afford more.
            lengths = range(-is_ascending, _MAX_EXTRA_FRAC_BITS + 1)
            widest = None
            for change in lengths:
                variant = replace(candidate, frac_bits=max(0, self._best.frac_bits + change))
                if self._count_luts(variant) >= self._best_luts:
                    break
                widest = variant
            costlier_count = 0 if widest else costlier_count + is_ascending
            if widest:
                self._adopt_shortest(widest)

    def _adopt_shortest(self, candidate: Candidate) -> None:
        """Adopt `candidate` with the fewest `frac_bits` down to which it passes, if it does."""
        while self._count_luts(candidate) <= self._best_luts:
            design = candidate.build_design()
            if not self._is_feasible(design):
                return
            self._best = candidate
            self._best_design = design
            self._best_luts = self._estimate_cost(design).luts
            if not candidate.frac_bits:
                return
            candidate = replace(candidate, frac_bits=candidate.frac_bits - 1)

    def _count_luts(self, candidate: Candidate) -> float:
        """Return the estimate, or infinity if `candidate` has no core of the original's kind."""
        try:
            cost = self._estimate_cost(candidate.build_design())
        except InputError, CheckError:
            return inf
        is_same_kind = (cost.chain_stages is None) == (self._start_cost.chain_stages is None)
        return cost.luts if is_same_kind else inf

    def _is_feasible(self, design: Design) -> bool:
        if design not in self._trials:
            if self.trial_count >= self._max_trials:
                return False
            self._progress("Trying cheaper coefficients", self.trial_count, None)
            try:
                self._trials[design] = (
                    self._passes_evaluator(design)
                    and (not self._checks_depth or self._is_depth_sufficient(design))
                    and (not self._checks_tolerance or self._is_within_tolerance(design))
                )
            except InputError:
                self._trials[design] = False
        return self._trials[design]

    def _passes_evaluator(self, design: Design) -> bool:
        evaluator = self._evaluator
        return evaluator.find_failure(design.replace(max_steps=evaluator.step_limit)) is None

    def _is_depth_sufficient(self, design: Design) -> bool:
        """Return whether a chain of the default length meets the constraint."""
        stage_count = self._estimate_cost(design).chain_stages
        if stage_count is None or design.steps or design.hardware.stages:
            return True
        return self._passes_evaluator(design.replace(steps=stage_count))

    def _is_within_tolerance(self, design: Design) -> bool:
        """Return whether `design` agrees with its own float model, as co-simulation requires."""
        design = design.replace(max_steps=self._evaluator.step_limit)
        return all(
            compare_outputs(
                design, simulate(design, frame).output, simulate_float(design, frame).output
            ).within_tolerance
            for frame in self._evaluator.iter_task_inputs(design)
        )


def _create_candidate(design: Design) -> Candidate:
    """Return `design` as a candidate, with the values that its formats give the linear taps."""
    fixed = design.fixed
    network = quantise(design)

    def round_value(group: TapGroup) -> Fraction:
        terms = design.layers[group.layer_index].terms
        if isinstance(group.key, int) and terms[group.key].function:
            return group.value
        raw = quantise_coefficient(group.value, fixed.coef_frac_bits, fixed.coef_digits)
        return Fraction(raw, 1 << fixed.coef_frac_bits)

    groups = list_tap_groups(design)
    return Candidate(
        source=design,
        groups=groups,
        values=tuple(map(round_value, groups)),
        eta=network.eta,
        frac_bits=fixed.frac_bits,
        integer_bits=max(layer.state_bits for layer in network.layers) - fixed.frac_bits,
        cell_model=design.cell_model,
    )
