"""The validated arguments of a minimisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dtcnn.errors import InputError, Keyword
from dtcnn.fixed_point.pixels import Image, as_image
from dtcnn.io.design_output import check_design_output
from dtcnn.io.design_reader import resolve_document
from dtcnn.io.images import list_image_paths, read_image
from dtcnn.io.sources import list_source_files, resolve_image
from dtcnn.ir.planes import FrameInputs
from dtcnn.progress import Progress
from dtcnn.schema.design import Design
from dtcnn.schema.program import Program, list_designs, replace_designs
from dtcnn.studies.word_length.error_constraint import ErrorConstraint
from dtcnn.studies.word_length.format_evaluator import DesignEvaluator
from dtcnn.studies.word_length.task_evaluator import ProgramChecker
from dtcnn.text_files import AnyPath
from dtcnn.theory.quantised_design import quantise


@dataclass(frozen=True)
class Problem:
    """A design or a program that states each eta, and its frames by label."""

    design: Design | Program
    frames: dict[str, FrameInputs]
    constraint: ErrorConstraint

    def create_checker(self, progress: Progress) -> DesignEvaluator | ProgramChecker:
        """Run the float model, and return what compares candidates with its output."""
        if isinstance(self.design, Design):
            return DesignEvaluator(self.design, self.frames, self.constraint, progress)
        return ProgramChecker(self.design, self.frames, self.constraint, progress)


def load_problem(
    design: Design | Program | AnyPath,
    inputs: Sequence[Image | AnyPath] | Image | AnyPath,
    shared_images: Sequence[Image | AnyPath | None],
    constraint: ErrorConstraint,
    trials: int,
    output: AnyPath | None,
    force: bool,
) -> Problem:
    """Read and validate the arguments of `minimize`. `shared_images` is (initial, bias, mask)."""
    if trials < 0:
        raise InputError(t"{Keyword('trials')} must be at least 0, got {trials}")
    input_paths = list_source_files(design, *shared_images)
    design = resolve_document(design)
    images = _read_inputs(inputs, input_paths)
    arrays = [None if image is None else resolve_image(image) for image in shared_images]
    if output is not None:
        check_design_output(Path(output), input_paths, force=force)
    frames = {label: FrameInputs.from_arguments(image, *arrays) for label, image in images.items()}
    designs = {path: _state_eta(task) for path, task in list_designs(design).items()}
    return Problem(replace_designs(design, designs), frames, constraint)


def _state_eta(design: Design) -> Design:
    """The default eta depends on the formats, so it is resolved before they change."""
    return design.replace(eta=design.eta or quantise(design).eta)


def _read_inputs(inputs: Any, input_paths: list[Path]) -> dict[str, Image]:
    """Return the images of `inputs` by label, and append the files read to `input_paths`."""
    items = inputs if isinstance(inputs, list | tuple) else [inputs]
    if not items:
        raise InputError("inputs must contain at least one image")
    images = {}
    for position, item in enumerate(items, 1):
        if isinstance(item, np.ndarray):
            images[f"input {position}"] = as_image(item)
        else:
            paths = list_image_paths([item])
            images |= {str(path): read_image(path) for path in paths}
            input_paths += paths
    return images
