"""`minimize_luts`: the design with the fewest LUTs that preserves an output, by synthesis."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from dtcnn.approval import approve
from dtcnn.cost import DEFAULT_DEVICE, Resources, estimate_resources
from dtcnn.errors import InputError
from dtcnn.fixed_point.pixels import Image
from dtcnn.io.design_reader import save
from dtcnn.ir.network import Size
from dtcnn.progress import Progress, ignore_progress
from dtcnn.schema.design import Design
from dtcnn.schema.program import Program, list_designs
from dtcnn.studies.cheap_coefficients.search import find_finalists
from dtcnn.studies.cheap_coefficients.task_search import CoreCost
from dtcnn.studies.word_length.error_constraint import ErrorConstraint
from dtcnn.studies.word_length.minimize import DEFAULT_TRIALS
from dtcnn.studies.word_length.problem import load_problem
from dtcnn.text_files import AnyPath
from dtcnn.theory.certificate import check
from dtcnn_boards.devices import find_device
from dtcnn_boards.synthesis.netlist import list_core_read_commands
from dtcnn_boards.synthesis.synthesise import count_resources
from dtcnn_rtl import generate
from dtcnn_rtl.core_selection import is_multi_pass_design, select_core


@dataclass(frozen=True)
class MinimizedLuts:
    """The result of `minimize_luts`. Every count is from synthesis, for frames of `size`.

    Attributes:
        design: The smallest design or program that meets `goal`.
        before: The resources of the given design.
        formats_only: The resources of the result of `dtcnn.minimize`.
        after: The resources of `design`.
        trials: The number of coefficient sets that were simulated.
    """

    design: Design | Program
    goal: ErrorConstraint
    device: str
    size: Size
    before: Resources
    formats_only: Resources
    after: Resources
    trials: int

    @property
    def luts_before(self) -> int:
        return self.before.luts

    @property
    def luts_after(self) -> int:
        return self.after.luts

    @property
    def guarantee(self) -> str | None:
        """The guarantee of `design` at `size`. A program needs one in every task."""
        tasks = list_designs(self.design).values()
        guarantees = [check(task, self.size).guarantee for task in tasks]
        return guarantees[0] if all(guarantees) else None

    def to_dict(self) -> dict[str, object]:
        return {
            "goal": str(self.goal),
            "guarantee": self.guarantee,
            "device": self.device,
            "width": self.size[0],
            "height": self.size[1],
            "luts_before": self.luts_before,
            "luts_formats_only": self.formats_only.luts,
            "luts_after": self.luts_after,
            "resources": self.after.to_dict(),
            "trials": self.trials,
        }


def minimize_luts(
    design: Design | Program | AnyPath,
    inputs: Sequence[Image | AnyPath] | Image | AnyPath,
    output: AnyPath | None = None,
    *,
    device: str = DEFAULT_DEVICE,
    initial: Image | AnyPath | None = None,
    bias: Image | AnyPath | None = None,
    mask: Image | AnyPath | None = None,
    max_error: float | str | None = None,
    max_wrong: float | str | None = None,
    min_psnr: float | str | None = None,
    trials: int = DEFAULT_TRIALS,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> MinimizedLuts:
    """Find taps, a step size and formats that meet an error constraint with few LUTs on `device`.

    The error is measured against the float model of `design`, and its guarantee is kept. The
    result never has more LUTs than that of `dtcnn.minimize`, which describes the other arguments.
    Where `[hardware]` states no frame size, it is that of the first input.

    Raises:
        InputError: The design has no core, or its core is programmable.
        CheckError: No formats meet the constraint, or the design is not certified.
    """
    target_device = find_device(device)
    constraint = ErrorConstraint(max_error=max_error, max_wrong=max_wrong, min_psnr=min_psnr)
    problem = load_problem(design, inputs, (initial, bias, mask), constraint, trials, output, force)
    original = problem.design
    for task in list_designs(original).values():
        _validate_task(task)
    height, width = next(iter(problem.frames.values())).input.shape
    core = generate(original, (width, height))
    list_core_read_commands(core, target_device)

    finalists = find_finalists(problem, partial(_estimate_cost, size=core.size), trials, progress)
    progress("Synthesising the given design", 0, None)
    resources = {original: count_resources(core, target_device.name)}
    for title, candidate in (
        ("the shortest formats", finalists.shortest),
        ("the cheapest coefficients", finalists.cheapest),
    ):
        if candidate not in resources:
            progress(f"Synthesising {title}", 0, None)
            resources[candidate] = count_resources(
                generate(candidate, core.size), target_device.name
            )
    feasible = [
        finalists.shortest,
        finalists.cheapest,
        *[original] * finalists.is_original_feasible,
    ]
    best = min(feasible, key=lambda candidate: resources[candidate].luts)
    if output is not None:
        save(best, output, force=force)
    return MinimizedLuts(
        design=best,
        goal=constraint,
        device=target_device.name,
        size=core.size,
        before=resources[original],
        formats_only=resources[finalists.shortest],
        after=resources[best],
        trials=finalists.trials,
    )


def _validate_task(design: Design) -> None:
    hardware = design.hardware
    if hardware.programmable or hardware.core == "processor":
        key = "programmable" if hardware.programmable else 'core = "processor"'
        raise InputError(f"with {key} the taps are registers, so their values save no LUTs")
    if design.reduce:
        raise InputError("the design has a [reduce] table; minimise the output of dtcnn reduce")


def _estimate_cost(design: Design, size: Size) -> CoreCost:
    """Estimate the core that `generate` selects. The ECP5's model ranks for every device."""
    approved, stage_count = select_core(approve(design, size))
    resources = estimate_resources(
        approved.network, approved.design.hardware, size, stages=stage_count
    )
    return CoreCost(resources.luts, None if is_multi_pass_design(approved) else stage_count)
