"""The candidates of `minimize --objective luts`, which the caller then synthesises."""

from typing import NamedTuple

from dtcnn.progress import Progress
from dtcnn.schema.design import Design
from dtcnn.schema.program import Program
from dtcnn.studies.cheap_coefficients.task_search import CostEstimator, TaskSearch
from dtcnn.studies.word_length.format_evaluator import DesignEvaluator
from dtcnn.studies.word_length.minimize import minimize_formats
from dtcnn.studies.word_length.problem import Problem
from dtcnn.studies.word_length.task_evaluator import TaskEvaluator


class Finalists(NamedTuple):
    """Designs or programs that meet the error constraint and keep the guarantee.

    Attributes:
        shortest: The result of `minimize`.
        cheapest: The one with the lowest estimate.
        is_original_feasible: Whether the original, in its own formats, is a third.
        trials: The candidates that the search for `cheapest` simulated.
    """

    shortest: Design | Program
    cheapest: Design | Program
    is_original_feasible: bool
    trials: int


def find_finalists(
    problem: Problem, estimate_cost: CostEstimator, max_trials: int, progress: Progress
) -> Finalists:
    """Minimise the formats, then lower `estimate_cost` in up to `max_trials` for each task."""
    checker = problem.create_checker(progress)
    shortest = minimize_formats(checker, max_trials, progress).design
    if isinstance(checker, DesignEvaluator):
        assert isinstance(shortest, Design) and isinstance(problem.design, Design)
        search = TaskSearch(checker, shortest, estimate_cost, max_trials, progress)
        cheapest = search.find_cheapest_design()
        if checker.verify_result(cheapest):
            cheapest = shortest
        is_original_feasible = checker.find_failure(problem.design) is None
        return Finalists(shortest, cheapest, is_original_feasible, search.trial_count)
    assert isinstance(shortest, Program)
    designs = shortest.designs
    trial_count = 0
    for path, design in shortest.designs.items():
        evaluator = TaskEvaluator(checker, path, designs, progress)
        search = TaskSearch(evaluator, design, estimate_cost, max_trials, progress)
        designs[path] = search.find_cheapest_design()
        trial_count += search.trial_count
    program = shortest if checker.find_failure(designs) else shortest.replace_designs(designs)
    is_original_feasible = checker.find_failure(checker.program.designs) is None
    return Finalists(shortest, program, is_original_feasible, trial_count)
