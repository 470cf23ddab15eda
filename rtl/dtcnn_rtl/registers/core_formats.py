"""The conversion of a design to the number formats of a core, and the check of its effect."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dtcnn.approval import Approved
from dtcnn.errors import CheckError, InputError
from dtcnn.ir.network import Size
from dtcnn.ir.planes import FrameInputs, ImagePlane
from dtcnn.schema.design import Design
from dtcnn.theory.quantised_design import QuantisedDesign

if TYPE_CHECKING:
    from dtcnn.dynamics.result import Result

TEST_IMAGE_NAME = "a test image"

_MAX_TEST_IMAGE_SIDE = 64
_MIN_BLOB_IMAGE_SIDE = 16
"""An image whose sides are both shorter can lie within one saturated blob."""
_STATE_KEYS = ("frac_bits", "state_bits", "rounding", "overflow", "datapath")


def adopt_core_formats(core: Design, task: QuantisedDesign) -> Design:
    """Return `task` with the state format, rounding, datapath and `[hardware]` table of `core`.

    Its taps, z and eta keep their quantised values.

    Raises:
        InputError: `core` has another cell model, or cannot hold a boundary or initial value; or
            the task's rounding is stochastic.
    """
    design = task.design
    _ = design.number_formats.deterministic_rounding
    if design.cell_model != core.cell_model:
        raise InputError(
            f"the core is built for cell_model = {core.cell_model!r}, and the task has"
            f" {design.cell_model!r}; set the same cell_model in both"
        )
    for layer in task.layers:
        for key, value in ("boundary", layer.boundary), ("initial", layer.initial):
            if isinstance(value, int) and (value << core.fixed.frac_bits) % layer.one:
                raise InputError(
                    f"{key} = {value / layer.one:.10g} needs more fractional bits than the core's"
                    f" frac_bits = {core.fixed.frac_bits}; build a core with frac_bits ="
                    f" {design.fixed.frac_bits}, or set the core's under the task's [fixed]"
                )
    fixed = dict(design.fixed) | {key: getattr(core.fixed, key) for key in _STATE_KEYS}
    return design.replace(fixed=fixed, eta=task.network.eta, hardware=core.hardware)


def changes_arithmetic(own: QuantisedDesign, approved: Approved) -> bool:
    """Return whether `approved`, in a core's formats, can give another state than `own`."""
    can_overflow = any(layer.can_overflow for layer in (*own.layers, *approved.network.layers))
    keys = _STATE_KEYS if can_overflow else ("frac_bits", "rounding", "datapath")
    own_fixed = own.layers[-1].fixed
    return any(getattr(own_fixed, key) != getattr(approved.network.fixed, key) for key in keys)


def check_result_tolerance(
    own: QuantisedDesign, adopted: Design, inputs: FrameInputs, result: Result, image_name: str
) -> None:
    """Raise `CheckError` unless `result`, of `adopted` on `inputs`, is in tolerance of `own`."""
    from dtcnn.dynamics.simulate import simulate
    from dtcnn.dynamics.tolerance import compare_outputs

    comparison = compare_outputs(own.design, result.output, simulate(own, inputs).output)
    if not comparison.within_tolerance:
        raise CheckError(
            f"in the core's formats, {comparison.wrong_cells:,} of {comparison.cells:,} cells of"
            f" {image_name} differ from the task's own result by more than tolerance ="
            f" {float(own.design.tolerance):g}; build a core with the task's"
            f" {_describe_differences(own.design, adopted)}"
        )


def _describe_differences(own: Design, adopted: Design) -> str:
    values = {key: getattr(own.fixed, key) for key in _STATE_KEYS}
    return " and ".join(
        f"derived {key}" if value is None else f"{key} = {value!r}"
        for key, value in values.items()
        if value != getattr(adopted.fixed, key)
    )


def create_test_images(planes: tuple[ImagePlane, ...], frame_size: Size) -> FrameInputs:
    """Return for each plane a different image of smooth blobs, saturated regions and noise."""
    width, height = (min(side, _MAX_TEST_IMAGE_SIDE) for side in frame_size)
    rows, columns = np.indices((height, width))
    images = {}
    for index, plane in enumerate(planes):
        blobs = np.sin(rows / (3 + index) + 1) * np.sin(columns / 4 + 2 * index + 1)
        noise = np.random.default_rng(index).uniform(-24, 24, blobs.shape)
        levels = 128 + 256 * blobs + noise
        if max(width, height) < _MIN_BLOB_IMAGE_SIDE:
            levels = _equalise_levels(levels)
        images[plane] = np.clip(levels, 0, 255).astype(np.uint8)
    return FrameInputs(images)


def _equalise_levels(levels: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `levels` evenly spaced in the same order, with about a tenth beyond 0 and 255 each."""
    ranks = levels.argsort(axis=None).argsort().reshape(levels.shape)
    return -32 + 320 * (ranks + 0.4) / levels.size
