"""`minimize`: the smallest number formats that preserve a design's output and guarantee."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from dtcnn.errors import CheckError, InputError, Keyword
from dtcnn.fixed_point.pixels import Image
from dtcnn.io.design_reader import save
from dtcnn.ir.quantise import quantise_layers
from dtcnn.limits import MAX_STATE_BITS
from dtcnn.progress import Progress, ignore_progress
from dtcnn.schema.design import Design
from dtcnn.schema.program import Program
from dtcnn.studies.coefficients import list_coefficients
from dtcnn.studies.word_length.error_constraint import ErrorConstraint
from dtcnn.studies.word_length.format_evaluator import DesignEvaluator, FormatEvaluator, Formats
from dtcnn.studies.word_length.observed_ranges import (
    QuantityRange,
    measure_ranges,
    remove_state_limit,
)
from dtcnn.studies.word_length.problem import load_problem
from dtcnn.studies.word_length.search import WordLengths, find_min_word_lengths
from dtcnn.studies.word_length.task_evaluator import ProgramChecker, TaskEvaluator
from dtcnn.text_files import AnyPath
from dtcnn.theory.certificate import check

DEFAULT_TRIALS = 500
_MAX_SEARCHED_FRAC_BITS = 40
MIN_INTEGER_BITS = 2


@dataclass(frozen=True)
class Minimized:
    """The result of `minimize`. The fields match the keys of `dtcnn minimize --json`."""

    design: Design
    goal: ErrorConstraint
    formats: Formats
    one_bit_fewer: dict[str, str]
    """For each field of `formats`, the failure when only that field is reduced by one bit."""
    ranges: tuple[QuantityRange, ...]
    overflows: int
    """The number of cell updates on the given inputs that saturated or wrapped."""
    guarantee: str | None
    exhaustive: bool
    """Whether every combination with a smaller total was evaluated and failed."""
    trials: int
    """The number of combinations that were evaluated."""
    observed_steps: int | None = None
    """The first steps of each run that `ranges` covers, or None if it covers all."""


@dataclass(frozen=True)
class MinimizedProgram:
    """The result of `minimize` for a program."""

    design: Program
    goal: ErrorConstraint
    tasks: dict[str, Minimized]
    """By path. Each describes one task while the others keep their minimised formats."""


def minimize(
    design: Design | Program | AnyPath,
    inputs: Sequence[Image | AnyPath] | Image | AnyPath,
    output: AnyPath | None = None,
    *,
    initial: Image | AnyPath | None = None,
    bias: Image | AnyPath | None = None,
    mask: Image | AnyPath | None = None,
    max_error: float | str | None = None,
    max_wrong: float | str | None = None,
    min_psnr: float | str | None = None,
    trials: int = DEFAULT_TRIALS,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> Minimized | MinimizedProgram:
    """Find the formats with the fewest total bits that meet an error constraint on `inputs`.

    The total is `state_bits + coef_frac_bits + eta_frac_bits`. Raises `CheckError` if no candidate
    meets the constraint, or if the float model does not converge.

    In a program, the constraint applies to the last output. Each task gets its own formats, and
    stays within its tolerance.

    Args:
        design: A design or a program, the path of its file, a template file, or a catalogue name.
        inputs: Images, as arrays or as paths of files or directories.
        output: The path at which to save the minimised design, if any.
        initial: The image for a layer with `initial = "second-image"`.
        bias: The bias image.
        mask: The mask image.
        max_error: The maximum error in y of a correct cell. By default, 8-bit pixels must match.
        max_wrong: The fraction of all cells that may be wrong.
        min_psnr: The minimum PSNR against the float model, in dB.
        trials: The number of combinations to try that trade bits between a design's formats.
        force: Allow `output` to replace a file that is not a design.
        progress: Called with the task name, the completed count and the total count.
    """
    constraint = ErrorConstraint(max_error=max_error, max_wrong=max_wrong, min_psnr=min_psnr)
    problem = load_problem(design, inputs, (initial, bias, mask), constraint, trials, output, force)
    result = minimize_formats(problem.create_checker(progress), trials, progress)
    if output is not None:
        save(result.design, output, force=force)
    return result


def minimize_formats(
    checker: DesignEvaluator | ProgramChecker, max_trials: int, progress: Progress
) -> Minimized | MinimizedProgram:
    """Return the result of `minimize` for the design or the program of `checker`."""
    if isinstance(checker, DesignEvaluator):
        return _minimize_design(checker, max_trials)
    return _minimize_program(checker, max_trials, progress)


def _minimize_design(evaluator: DesignEvaluator, max_trials: int) -> Minimized:
    choices = _list_choices(evaluator.design)
    candidates = _list_start_candidates(evaluator.design, choices)
    start = _find_feasible_start(
        candidates, evaluator.evaluate_word_lengths, evaluator.constraint, [evaluator.design]
    )
    return _search_formats(evaluator, start, choices, max_trials)


def _minimize_program(
    checker: ProgramChecker, max_trials: int, progress: Progress
) -> MinimizedProgram:
    """Minimise one task at a time, until a pass over all of them changes no format."""
    constraint = checker.constraint
    paths = list(checker.designs)
    choices = {path: _list_choices(checker.designs[path]) for path in paths}

    def create_evaluator(path: str, lengths: Mapping[str, WordLengths]) -> TaskEvaluator:
        designs = {key: Formats(*lengths[key]).apply(checker.designs[key]) for key in paths}
        return TaskEvaluator(checker, path, designs, progress)

    def evaluate_all_tasks(lengths: Mapping[str, WordLengths]) -> str | None:
        try:
            failures = (
                create_evaluator(path, lengths).evaluate_word_lengths(lengths[path])
                for path in paths
            )
            return next(filter(None, failures), None)
        except InputError as error:
            return str(error)

    task_candidates = (_list_start_candidates(checker.designs[key], choices[key]) for key in paths)
    candidates = [dict(zip(paths, row, strict=True)) for row in zip(*task_candidates, strict=True)]
    lengths = _find_feasible_start(
        candidates, evaluate_all_tasks, constraint, checker.designs.values()
    )
    tasks: dict[str, Minimized] = {}
    previous_lengths = None
    while lengths != previous_lengths:
        previous_lengths = dict(lengths)
        for path in paths:
            earlier_trials = tasks[path].trials if path in tasks else 0
            evaluator = create_evaluator(path, lengths)
            trial_limit = 0 if earlier_trials else max_trials
            result = _search_formats(evaluator, lengths[path], choices[path], trial_limit)
            tasks[path] = replace(result, trials=earlier_trials + result.trials)
            lengths[path] = tuple(result.formats)
    designs = {path: result.design for path, result in tasks.items()}
    return MinimizedProgram(checker.program.replace_designs(designs), constraint, tasks)


def _search_formats(
    evaluator: FormatEvaluator, start: WordLengths, choices: list[list[int]], max_trials: int
) -> Minimized:
    best, is_exhaustive = find_min_word_lengths(start, choices, evaluator.is_feasible, max_trials)
    formats = Formats(*best)
    design = formats.apply(evaluator.design)
    if failure := evaluator.verify_result(design):
        raise CheckError(f"{formats} passed during the search but failed verification: {failure}")
    one_bit_fewer = {
        key: _explain_one_bit_fewer(evaluator, formats, key) for key in Formats._fields
    }
    ranges, overflow_count, observed_steps = measure_ranges(design, evaluator)
    guarantees = [check(design, size).guarantee for size in evaluator.sizes]
    return Minimized(
        design=design,
        goal=evaluator.constraint,
        formats=formats,
        one_bit_fewer=one_bit_fewer,
        ranges=ranges,
        overflows=overflow_count,
        guarantee=guarantees[0] if all(guarantees) else None,
        exhaustive=is_exhaustive,
        trials=len(evaluator.failures),
        observed_steps=observed_steps,
    )


def _list_choices(design: Design) -> list[list[int]]:
    """Return the candidate lengths of each format, without those that change no rounded value."""

    def list_distinct_lengths(round_values: Callable[[int], Hashable]) -> list[int]:
        return [
            bits
            for bits in frac_lengths
            if bits == 0 or round_values(bits) != round_values(bits - 1)
        ]

    frac_lengths = list(range(_MAX_SEARCHED_FRAC_BITS + 1))
    eta = Fraction(design.eta or 0)
    coef_lengths = list_distinct_lengths(lambda bits: list_coefficients(design, bits))
    eta_lengths = list_distinct_lengths(lambda bits: Fraction(eta * 2**bits // 1, 2**bits))
    max_integer_bits = max(
        _count_integer_bits(design, bits, frac_bits)
        for frac_bits in (0, 8)
        for bits in coef_lengths
    )
    nonzero_eta_lengths = [bits for bits in eta_lengths if eta * 2**bits >= 1] or eta_lengths
    return [
        coef_lengths,
        nonzero_eta_lengths,
        frac_lengths,
        list(range(MIN_INTEGER_BITS, max_integer_bits + 1)),
    ]


def _count_integer_bits(design: Design, coef_frac_bits: int, frac_bits: int) -> int:
    """Return the integer bits that x needs in these formats. If unbounded, those of `design`."""
    variant = (
        remove_state_limit(design, coef_frac_bits=coef_frac_bits, frac_bits=frac_bits) or design
    )
    return max(layer.state_bits for layer in quantise_layers(variant)) - variant.fixed.frac_bits


def _list_start_candidates(design: Design, choices: list[list[int]]) -> list[WordLengths]:
    """Return formats whose fraction lengths increase together, and then those of `design`."""
    coef_lengths, eta_lengths, frac_lengths, integer_lengths = choices

    def floor_length(lengths: list[int], bits: int) -> int:
        return max((length for length in lengths if length <= bits), default=lengths[0])

    def clamp_formats(coef: int, eta: int, frac: int, integer: int) -> WordLengths:
        return (
            floor_length(coef_lengths, coef),
            floor_length(eta_lengths, eta),
            frac,
            min(integer, MAX_STATE_BITS - frac),
        )

    fixed = design.fixed
    integer_bits = max(layer.state_bits for layer in quantise_layers(design)) - fixed.frac_bits
    original = clamp_formats(
        fixed.coef_frac_bits, fixed.eta_frac_bits, fixed.frac_bits, integer_bits
    )
    candidates = [clamp_formats(bits, bits, bits, integer_lengths[-1]) for bits in frac_lengths]
    return [*candidates, original]


def _find_feasible_start[T](
    candidates: Sequence[T],
    find_failure: Callable[[T], str | None],
    constraint: ErrorConstraint,
    designs: Iterable[Design],
) -> T:
    """Return the first of `candidates` that passes. The last but one is the widest."""
    for candidate in candidates:
        if find_failure(candidate) is None:
            return candidate
    limits_digits = any(design.fixed.coef_digits for design in designs)
    digits_hint = "raise or remove coef_digits, or " if limits_digits else ""
    raise CheckError(
        t"no candidate formats give {constraint};"
        t" with {_MAX_SEARCHED_FRAC_BITS} fraction bits, {find_failure(candidates[-2])};"
        t" {digits_hint}increase {Keyword('max_error')} or {Keyword('max_wrong')}"
    )


def _explain_one_bit_fewer(evaluator: FormatEvaluator, formats: Formats, key: str) -> str:
    bits = getattr(formats, key) - 1
    if key == "integer_bits" and bits < MIN_INTEGER_BITS:
        return "the state word cannot hold +1"
    if bits < 0:
        return "the length is already 0"
    if failure := evaluator.evaluate_word_lengths(tuple(formats._replace(**{key: bits}))):
        return failure
    raise CheckError(f"internal error: the result is not minimal, since {key} = {bits} passes")
