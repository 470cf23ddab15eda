"""Check candidate number formats for one task against the output of its whole program."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import override

from dtcnn.dynamics.program import ProgramResult, TaskRunner, execute_program
from dtcnn.dynamics.result import Result
from dtcnn.dynamics.simulate import simulate, simulate_float
from dtcnn.dynamics.tolerance import compare_outputs
from dtcnn.errors import CheckError
from dtcnn.ir.planes import FrameInputs
from dtcnn.progress import Progress
from dtcnn.schema.design import Design
from dtcnn.schema.flat_program import FlatTask, flatten_program
from dtcnn.schema.program import Program
from dtcnn.studies.word_length.error_constraint import ErrorConstraint
from dtcnn.studies.word_length.format_evaluator import (
    FormatEvaluator,
    compute_step_limit,
    create_reference_error,
)


class ProgramChecker:
    """Compares a program, with other designs for its tasks, against its float model.

    `inputs` maps labels to the images of each frame. Raises `CheckError` if the float model does
    not succeed on one of them.

    Attributes:
        designs: The design of each task by path, with tolerances that accept `constraint`.
        reference_steps: The most steps that the float model takes in each task.
    """

    def __init__(
        self,
        program: Program,
        inputs: dict[str, FrameInputs],
        constraint: ErrorConstraint,
        progress: Progress,
    ) -> None:
        self.program = program
        self.inputs = inputs
        self.constraint = constraint
        self._flat_program = flatten_program(program)
        self.designs = program.designs
        self.reference_steps: dict[str, int] = defaultdict(int)

        def run_float(task: FlatTask, images: FrameInputs) -> Result:
            result = simulate_float(task.design, images)
            self.reference_steps[task.path] = max(self.reference_steps[task.path], result.steps)
            self.designs[task.path] = constraint.widen_tolerances(self.designs[task.path], [result])
            return result

        self._references: dict[str, Result] = {}
        for label in inputs:
            progress("Running the float model", len(self._references), len(inputs))
            reference = self.run_program(label, run_float)
            if not reference.succeeded:
                raise create_reference_error(
                    f"{reference.status} in task {reference.failed_task!r}", label
                )
            self._references[label] = reference.last_result

    def run_program(self, label: str, run_task: TaskRunner) -> ProgramResult:
        """Run the program on the frame `label`, with `run_task` for each task."""
        return execute_program(self._flat_program, self.inputs[label], run_task)

    def find_failure(self, designs: Mapping[str, Design]) -> str | None:
        """Return why the program with `designs` violates the constraint or a tolerance, or None."""
        for label, reference in self._references.items():
            result = self.run_program(
                label, lambda task, images: simulate(designs[task.path], images)
            )
            if not result.succeeded:
                return f"{label}: task {result.failed_task!r} ends as {result.status}"
            if failure := self.constraint.find_violation(result.last_result, reference):
                return f"{label}: {failure}"
        # This needs a float run for each task, so only the few remaining candidates reach it.
        for label in self.inputs:
            try:
                self.run_program(
                    label, lambda task, images: _check_task(task, designs[task.path], images)
                )
            except CheckError as error:
                return f"{label}: {error}"
        return None


def _check_task(task: FlatTask, design: Design, images: FrameInputs) -> Result:
    """Run `design` for `task`. Raises `CheckError` where co-simulation of the task would fail."""
    result = simulate(design, images)
    reference = simulate_float(design, images)
    if not compare_outputs(design, result.output, reference.output).within_tolerance:
        raise CheckError(f"task {task.name!r} exceeds its tolerance against the float model")
    stages = design.hardware.single_pass_stages

    def fits_chain(run: Result) -> bool:
        return not stages or (run.settled_step is not None and run.settled_step < stages)

    if not (design.steps or fits_chain(result)) and fits_chain(simulate(task.design, images)):
        raise CheckError(f"task {task.name!r} does not settle within stages = {stages}")
    return result


class TaskEvaluator(FormatEvaluator):
    """Evaluates candidate formats for the task at `path`. The other tasks have `designs`."""

    def __init__(
        self, checker: ProgramChecker, path: str, designs: Mapping[str, Design], progress: Progress
    ) -> None:
        super().__init__(
            checker.designs[path],
            checker.inputs,
            checker.constraint,
            checker.reference_steps[path],
            progress,
        )
        self._checker = checker
        self._path = path
        self._designs = {
            other_path: design.replace(
                max_steps=compute_step_limit(
                    checker.designs[other_path], checker.reference_steps[other_path]
                )
            )
            for other_path, design in designs.items()
        }

    @override
    def find_output_failure(self, design: Design) -> str | None:
        return self._checker.find_failure(self._designs | {self._path: design})

    @override
    def iter_task_inputs(self, design: Design) -> Iterator[FrameInputs]:
        designs = self._designs | {self._path: design}
        frames: list[FrameInputs] = []

        def run_task(task: FlatTask, images: FrameInputs) -> Result:
            if task.path == self._path:
                frames.append(images)
            return simulate(designs[task.path], images)

        for label in self.inputs:
            self._checker.run_program(label, run_task)
            yield from frames
            frames.clear()
