"""The design hash, which identifies the function that a bitstream computes."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, assert_never

from dtcnn.approval import Approved, approve, resolve_frame_size
from dtcnn.errors import CheckError, DtcnnError, InputError, Keyword
from dtcnn.ir.fingerprint import serialise_network
from dtcnn.ir.network import Size
from dtcnn.ir.quantise import quantise_layers
from dtcnn.planning.layer_plan import DEFAULT_ENGINE_STAGES
from dtcnn.schema.design import Design
from dtcnn.schema.entry_variants import apply_variant_eta
from dtcnn.schema.program import Program
from dtcnn.theory.certificate import check
from dtcnn.theory.defaults import compute_default_eta
from dtcnn_boards.link.protocol import Identity
from dtcnn_rtl.core import Core
from dtcnn_rtl.core_selection import (
    get_core_kind,
    is_core_unconstrained,
    is_multi_pass_design,
    state_task_cores,
)
from dtcnn_rtl.engine.configuration import compute_step_limit
from dtcnn_rtl.processor.instruction_set import InstructionSet
from dtcnn_rtl.program.core import ProgramCore, unroll_program


def compute_design_hash(approved: Approved, stages: int) -> bytes:
    """Return 8 bytes that cover all that determines the output image of `stages` stages.

    The name, the lane count and the board do not affect it.
    """
    recoder = approved.recoder
    description = serialise_network(approved.network) | {
        "recoder": recoder and [recoder.table, recoder.lead_in],
        "size": approved.size,
        "stages": stages,
        **_describe_termination(approved, stages),
    }
    return _hash_description(description)


def compute_core_hash(core: Core) -> bytes:
    """Return the design hash of `core`, which may be a pipeline."""
    if isinstance(core, ProgramCore):
        task_cores = [(instance.core.approved, instance.core.stages) for instance in core.tasks]
        return _compute_pipeline_hash(core.program, task_cores)
    return compute_design_hash(core.approved, core.stages)


def _compute_pipeline_hash(program: Program, task_cores: Sequence[tuple[Approved, int]]) -> bytes:
    """Return a hash of the design and the stage count of each core, and of their connections."""
    tasks = unroll_program(program).tasks
    task_indices = {task.name: index for index, task in enumerate(tasks)}
    description = [
        [
            compute_design_hash(*task_core).hex(),
            [task_indices.get(source, source) for source in task.sources],
        ]
        for task, task_core in zip(tasks, task_cores, strict=True)
    ]
    return _hash_description(description)


def _hash_description(description: object) -> bytes:
    return hashlib.sha256(json.dumps(description).encode()).digest()[:8]


def _describe_termination(approved: Approved, stages: int) -> dict[str, Any]:
    """Return what decides the step count of a frame, besides `stages`."""
    match kind := get_core_kind(approved):
        case "chain":
            return {"engine": False}
        case "engine":
            return {"engine": [approved.design.steps, compute_step_limit(approved, stages)]}
        case "processor":
            return {
                "processor": InstructionSet.from_approved(approved).checksum,
                "engine": [approved.design.steps, compute_step_limit(approved, stage_count=1)],
            }
        case _:
            assert_never(kind)


def match_bitstream(design: Design, identity: Identity, port_name: str) -> Approved:
    """Return `design` with the defaults that the bitstream with `identity` was built with.

    Raises `InputError` if the frame sizes differ, and `CheckError` if it holds another design.
    """
    approved = approve(design)
    _validate_frame_size(approved.size, identity, port_name)
    stated_stages = design.hardware.stages or (
        None if is_multi_pass_design(approved) else design.steps
    )
    stages = stated_stages or identity.stages
    hardware_variants = [{}, {"core": "engine"}] if is_core_unconstrained(approved) else [{}]
    for variant in _iter_arithmetic_defaults(design):
        for hardware in hardware_variants:
            with suppress(DtcnnError):
                candidate = approve(variant.replace(hardware=hardware))
                if compute_design_hash(candidate, stages) == identity.design_hash:
                    return candidate
    raise _create_mismatch_error(compute_design_hash(approved, stages), stages, identity, port_name)


def match_pipeline_bitstream(program: Program, identity: Identity, port_name: str) -> Program:
    """Return `program` with the core and the depth of each task stated as in the bitstream.

    The errors are those of `match_bitstream`.
    """
    first_design = next(iter(program.designs.values()))
    _validate_frame_size(resolve_frame_size(first_design, None), identity, port_name)
    errors = []
    # `build` lowers the default depth of the engines until they fit.
    for max_engine_stages in range(DEFAULT_ENGINE_STAGES, 0, -1):
        candidate = state_task_cores(program, max_engine_stages)
        task_cores = [
            (approve(task.design), task.design.hardware.stages or 0)
            for task in unroll_program(candidate).tasks
        ]
        design_hash = _compute_pipeline_hash(candidate, task_cores)
        if design_hash == identity.design_hash:
            return candidate
        total_stages = sum(stages for _, stages in task_cores)
        errors.append(_create_mismatch_error(design_hash, total_stages, identity, port_name))
    raise errors[0]


def _validate_frame_size(size: Size, identity: Identity, port_name: str) -> None:
    if (identity.width, identity.height) != size:
        raise InputError(
            t"the bitstream on {port_name} takes frames of {identity.width}x{identity.height}, and"
            t" the image is {size[0]}x{size[1]}; build it with that {Keyword('size')}"
        )


def _create_mismatch_error(
    design_hash: bytes, stages: int, identity: Identity, port_name: str
) -> CheckError:
    return CheckError(
        f"the bitstream on {port_name} was built from another design (hash"
        f" {identity.design_hash.hex()}, {identity.stages} stages) than this one (hash"
        f" {design_hash.hex()}, {stages} stages); build and flash it again"
    )


def _iter_arithmetic_defaults(design: Design) -> Iterator[Design]:
    """Yield `design`, then `design` with the default formats and eta of the first release."""
    yield design
    design = apply_variant_eta(design)
    released = design.replace(
        fixed={"frac_bits": 10, "coef_frac_bits": 8} | design.fixed.stated_keys
    )
    with suppress(DtcnnError):
        if design.eta is None and (eta := compute_default_eta(quantise_layers(released))):
            released = released.replace(eta=eta)
            # That release did not certify a step equal to the bound.
            if any(layer.beta == 0 for layer in check(released).layers):
                released = released.replace(eta=eta / 2)
        yield released
