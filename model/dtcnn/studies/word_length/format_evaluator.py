"""Check candidate number formats against an error constraint and the certificate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple, override

from dtcnn.dynamics.result import Result
from dtcnn.dynamics.simulate import execute_run, prepare_run, simulate, simulate_float
from dtcnn.dynamics.termination import DEFAULT_MAX_STEPS
from dtcnn.errors import CheckError, InputError
from dtcnn.ir.planes import FrameInputs
from dtcnn.ir.quantise import quantise_layers
from dtcnn.limits import MAX_STATE_BITS
from dtcnn.progress import Progress, ignore_progress
from dtcnn.schema.design import Design
from dtcnn.studies.coefficients import fill_initial_states
from dtcnn.studies.word_length.drift_bound import is_drift_bounded
from dtcnn.studies.word_length.error_constraint import ErrorConstraint
from dtcnn.studies.word_length.search import WordLengths
from dtcnn.theory.certificate import check
from dtcnn.theory.defaults import has_single_equilibrium

_STEP_LIMIT_FACTOR = 20
_MIN_STEP_LIMIT = 1000


class Formats(NamedTuple):
    """The word lengths that `minimize` searches, in bits."""

    coef_frac_bits: int
    eta_frac_bits: int
    frac_bits: int
    integer_bits: int
    """`state_bits - frac_bits`, which includes the sign bit."""

    def apply(self, design: Design) -> Design:
        """Return `design` with these formats, and with `initial` set where rounding requires it."""
        keys = self._asdict()
        keys["state_bits"] = self.frac_bits + keys.pop("integer_bits")
        design = design.replace(fixed=keys)
        layers = quantise_layers(design)
        return design if all(map(has_single_equilibrium, layers)) else fill_initial_states(design)


def compute_step_limit(design: Design, reference_steps: int) -> int:
    """Return the step limit of a candidate, where the float model takes `reference_steps`."""
    return design.max_steps or max(_MIN_STEP_LIMIT, _STEP_LIMIT_FACTOR * reference_steps)


def create_reference_error(status: str, label: str) -> CheckError:
    """Return the error for a float run on the input `label` that did not succeed."""
    return CheckError(
        f"the float model ends as {status} on {label}, so there is no reference output;"
        " lower eta, or set steps"
    )


class FormatEvaluator(ABC):
    """Evaluates candidate formats for `design`, and caches the results in `failures`.

    `inputs` maps labels to the images of each frame. The float model takes at most
    `reference_steps` steps on them, and a candidate fails after `step_limit`.
    """

    def __init__(
        self,
        design: Design,
        inputs: dict[str, FrameInputs],
        constraint: ErrorConstraint,
        reference_steps: int,
        progress: Progress,
    ) -> None:
        self.design = design
        self.inputs = inputs
        self.constraint = constraint
        self.reference_steps = reference_steps
        self.step_limit = compute_step_limit(design, reference_steps)
        self._progress = progress
        self.failures: dict[WordLengths, str | None] = {}
        self.sizes = sorted(
            {(frame.input.shape[1], frame.input.shape[0]) for frame in inputs.values()}
        )
        width, height = design.hardware.frame_size
        if width and height:
            self.sizes.append((width, height))
        self._certificates = [check(design, size) for size in (None, *self.sizes)]

    @abstractmethod
    def find_output_failure(self, design: Design) -> str | None:
        """Return how the output with the candidate `design` violates the constraint, or None."""

    @abstractmethod
    def iter_task_inputs(self, design: Design) -> Iterator[FrameInputs]:
        """Yield the images of each run of the candidate `design`."""

    def is_feasible(self, word_lengths: WordLengths) -> bool:
        return self.evaluate_word_lengths(word_lengths) is None

    def evaluate_word_lengths(self, word_lengths: WordLengths) -> str | None:
        """Return why `Formats(*word_lengths)` fails, or None if it passes."""
        if word_lengths not in self.failures:
            self._progress("Trying formats", len(self.failures), None)
            try:
                candidate = Formats(*word_lengths).apply(self.design)
                self.failures[word_lengths] = self.find_failure(
                    candidate.replace(max_steps=self.step_limit)
                )
            except InputError as error:
                self.failures[word_lengths] = str(error)
        return self.failures[word_lengths]

    def find_failure(self, design: Design) -> str | None:
        """Return why `design` loses a guarantee or violates the constraint, or None. Not cached."""
        return self.find_guarantee_failure(design) or self.find_output_failure(design)

    def verify_result(self, design: Design) -> str | None:
        """Return `find_failure` for a candidate that passed with `step_limit`, without it."""
        return self.find_failure(design)

    def find_guarantee_failure(self, design: Design) -> str | None:
        """Return why the candidate `design` loses a guarantee of the original, or None."""
        for original in self._certificates:
            certificate = check(design, original.size)
            if original.certified and not certificate.certified:
                return f"the guarantee is lost: {certificate.reason}"
            if certificate.forfeited and not original.forfeited:
                return f"hardware generation would reject the design: {certificate.reason}"
        return None


class DesignEvaluator(FormatEvaluator):
    """Compares the output of a single design with its float model's.

    Raises `CheckError` if the float model does not converge on one of `inputs`.
    """

    def __init__(
        self,
        design: Design,
        inputs: dict[str, FrameInputs],
        constraint: ErrorConstraint,
        progress: Progress,
    ) -> None:
        self._references: dict[str, Result] = {}
        self._output_failures: dict[Design, str | None] = {}
        for label, frame in inputs.items():
            progress("Running the float model", len(self._references), len(inputs))
            reference = simulate_float(design, frame)
            self._references[label] = reference
            if not reference.succeeded:
                raise create_reference_error(reference.status, label)
        design = constraint.widen_tolerances(design, self._references.values())
        reference_steps = max(reference.steps for reference in self._references.values())
        super().__init__(design, inputs, constraint, reference_steps, progress)
        # A smaller quantised eta needs more steps, so a sufficient chain must be rechecked.
        is_chain = design.hardware.single_pass_stages and not design.steps
        self._chain_labels = [
            label
            for label in (inputs if is_chain else ())
            if any(
                not self._find_chain_failure(run, design, label)
                for run in (simulate, simulate_float)
            )
        ]

    @override
    def find_output_failure(self, design: Design) -> str | None:
        # Without overflow, `state_bits` does not affect a run.
        can_overflow = any(layer.can_overflow for layer in quantise_layers(design))
        key = design if can_overflow else design.replace(fixed={"state_bits": MAX_STATE_BITS})
        if key not in self._output_failures:
            self._output_failures[key] = self._simulate_candidate(design)
        return self._output_failures[key]

    @override
    def verify_result(self, design: Design) -> str | None:
        # The run is the same, unless the default limit of an uncertified design ends it sooner.
        is_same_run = self.step_limit <= DEFAULT_MAX_STEPS or all(
            check(design, size).certified for size in self.sizes
        )
        return self.find_failure(
            design.replace(max_steps=self.step_limit) if is_same_run else design
        )

    def _simulate_candidate(self, design: Design) -> str | None:
        for label in self._references:
            if failure := self._find_run_failure(design, label):
                return f"{label}: {failure}"
        for label in self._chain_labels:
            if failure := self._find_chain_failure(simulate, design, label):
                return f"{label}: after stages = {design.hardware.stages}, {failure}"
        return None

    @override
    def iter_task_inputs(self, design: Design) -> Iterator[FrameInputs]:
        return iter(self.inputs.values())

    def _find_chain_failure(
        self, run: Callable[..., Result], design: Design, label: str
    ) -> str | None:
        result = run(design, self.inputs[label], design.hardware.stages)
        return self.constraint.find_violation(result, self._references[label])

    def _find_run_failure(self, design: Design, label: str) -> str | None:
        @cache
        def find_violation(result: Result) -> str | None:
            return self.constraint.find_violation(result, self._references[label])

        def needs_stall_test(result: Result) -> bool:
            return not find_violation(result) and not is_drift_bounded(
                design, result, self.design, self._references[label]
            )

        run = prepare_run(design, self.inputs[label], ignore_progress)
        result = execute_run(run, needs_stall_test=needs_stall_test)
        termination = f"the run ends as {result.status} at step {result.steps:,}"
        return find_violation(result) or (None if result.succeeded else termination)
