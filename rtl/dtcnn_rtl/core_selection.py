"""Selection of the core type and stage count, where the design does not state them."""

from dataclasses import replace
from typing import NamedTuple

from dtcnn.approval import Approved, approve
from dtcnn.errors import CheckError, InputError, Keyword
from dtcnn.ir.planes import FrameInputs
from dtcnn.limits import MAX_STAGES
from dtcnn.planning.layer_plan import DEFAULT_ENGINE_STAGES, wraps_vertically
from dtcnn.schema.hardware import CoreKind, is_multi_pass_kind
from dtcnn.schema.program import Program
from dtcnn.theory.settling import has_local_dynamics
from dtcnn.theory.waves import is_wave
from dtcnn_rtl.depth import ENGINE_HINT, compute_proven_depth
from dtcnn_rtl.model_run import simulate_image

DEFAULT_PROCESSOR_STAGES = 4
"""With the default formats, their products fit the DSP blocks of an ECP5 85F."""
MAX_DEFAULT_CHAIN_STAGES = 256
"""A longer chain exceeds the supported devices, so the default is then the engine."""


class CoreSelection(NamedTuple):
    approved: Approved
    """Its design states `core = "engine"` where the engine was selected."""
    stages: int


def select_core(approved: Approved, inputs: FrameInputs | None = None) -> CoreSelection:
    """Return the core that the design states, or else one that is deep enough.

    `inputs` gives the stage count only where none is proven, its images have the frame's size,
    and its run converges.
    """
    approved = apply_default_core(approved)
    design = approved.design
    if is_multi_pass_design(approved):
        return _select_pass_stages(approved)
    _validate_chain_boundaries(approved)
    if design.steps is not None or design.hardware.stages:
        return CoreSelection(approved, _get_stated_stages(approved))

    can_use_engine = is_core_unconstrained(approved)
    max_stages = MAX_DEFAULT_CHAIN_STAGES if can_use_engine else MAX_STAGES
    depth = compute_proven_depth(approved)
    if depth and (inputs is None or not depth.error_lsb):
        return CoreSelection(approved, depth.default_stages)
    if inputs is None:
        cause = "no worst case is proven for this template, and no image was given"
    else:
        result = simulate_image(approved, inputs)
        if result.status != "converged" or result.settled_step is None:
            cause = f"the image does not settle (status {result.status!r} at step {result.steps:,})"
        elif depth and result.settled_step < depth.default_stages:
            return CoreSelection(approved, depth.default_stages)
        elif result.settled_step >= max_stages:
            cause = f"the image does not settle within the limit of {max_stages} stages"
        elif inputs.input.shape[::-1] != approved.size:
            cause = "the image is {} x {} and the frame is {} x {}".format(
                *inputs.input.shape[::-1], *approved.size
            )
        else:
            return CoreSelection(approved, result.settled_step + 1)
    if can_use_engine:
        return _select_pass_stages(_state_engine(approved))
    hint = "set steps, or stages under [hardware]"
    if not (design.hardware.programmable or approved.raster):
        hint += f", or {ENGINE_HINT}"
    error_type = (
        InputError if inputs is None or inputs.input.shape[::-1] != approved.size else CheckError
    )
    raise error_type(t"the number of stages is unknown: {cause}; pass {Keyword('stages')}, {hint}")


def state_task_cores(program: Program, max_engine_stages: int = DEFAULT_ENGINE_STAGES) -> Program:
    """Return `program` with the core and the stage count of `select_core` stated in each task.

    `max_engine_stages` limits each engine whose task states no stage count.
    """
    designs = {}
    for path, design in program.designs.items():
        selected, stages = select_core(approve(design))
        if is_multi_pass_design(selected) and design.hardware.stages is None:
            stages = min(stages, max_engine_stages)
        designs[path] = design.replace(hardware={"core": get_core_kind(selected), "stages": stages})
    return program.replace_designs(designs)


def is_core_unconstrained(approved: Approved) -> bool:
    """Return whether the design leaves both the core type and the depth to their defaults."""
    hardware = approved.design.hardware
    is_chain_only = hardware.programmable or hardware.rows > 1 or hardware.bus == "video"
    return approved.design.steps is None and not (hardware.core or hardware.stages or is_chain_only)


def get_core_kind(approved: Approved) -> CoreKind:
    """Return the stated kind of core, or else the simplest that implements the boundaries."""
    if kind := approved.design.hardware.core:
        return kind
    if approved.raster:
        return "chain"
    return "engine" if any(map(wraps_vertically, approved.network.layers)) else "chain"


def is_multi_pass_design(approved: Approved) -> bool:
    """Return `Core.is_multi_pass` for `get_core_kind`, without generating the core."""
    return is_multi_pass_kind(get_core_kind(approved))


def apply_default_core(approved: Approved) -> Approved:
    """Return `approved`, with `core = "engine"` stated if no image makes a chain the default."""
    if get_core_kind(approved) == "chain" and _requires_engine(approved):
        return _state_engine(approved)
    return approved


def _requires_engine(approved: Approved) -> bool:
    """Return whether the default core is the engine, whatever image is given."""
    if not is_core_unconstrained(approved):
        return False
    if approved.certificate.certified and has_local_dynamics(approved.network):
        depth = compute_proven_depth(approved)
        return depth is None or depth.default_stages > MAX_DEFAULT_CHAIN_STAGES
    return is_wave(approved.network)


def _state_engine(approved: Approved) -> Approved:
    return replace(approved, design=approved.design.replace(hardware={"core": "engine"}))


def _select_pass_stages(approved: Approved) -> CoreSelection:
    design = approved.design
    if design.hardware.core == "processor":
        return CoreSelection(approved, design.hardware.stages or DEFAULT_PROCESSOR_STAGES)
    step_limit = design.steps or design.max_steps or DEFAULT_ENGINE_STAGES
    stages = design.hardware.stages or min(step_limit, DEFAULT_ENGINE_STAGES)
    return CoreSelection(approved, stages)


def _validate_chain_boundaries(approved: Approved) -> None:
    for layer_number, layer in enumerate(approved.network.layers, 1):
        if wraps_vertically(layer):
            bus_hint = ', and remove bus = "video"' if approved.raster else ""
            raise InputError(
                f"layer {layer_number} wraps from the bottom row to the top, which a chain cannot"
                f" stream; set {ENGINE_HINT} under [hardware]{bus_hint}"
            )


def _get_stated_stages(approved: Approved) -> int:
    stages = approved.design.hardware.stages
    steps = approved.design.steps
    if steps is None:
        assert stages is not None
        return stages
    if stages not in (None, steps):
        raise InputError(
            t"steps = {steps} and stages = {stages} disagree; each stage takes one step, so pass"
            t" {Keyword('stages', steps)} or remove steps"
        )
    if not 1 <= steps <= MAX_STAGES:
        raise InputError(f"a chain has 1 to {MAX_STAGES} stages, so steps cannot be {steps}")
    return steps
