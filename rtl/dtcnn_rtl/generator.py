"""Generation of the core of a design or a program."""

from dataclasses import replace
from typing import assert_never, overload

from dtcnn.approval import Approved, approve
from dtcnn.errors import InputError
from dtcnn.fixed_point.pixels import Image, as_image
from dtcnn.io.design_reader import resolve_document, resolve_program
from dtcnn.io.sources import read_inputs, read_optional_inputs
from dtcnn.ir.network import Size
from dtcnn.ir.planes import FrameInputs
from dtcnn.planning.geometry import StreamGeometry, compute_geometry
from dtcnn.schema.design import Design
from dtcnn.schema.flat_program import flatten_program
from dtcnn.schema.program import Program
from dtcnn.text_files import AnyPath
from dtcnn_rtl.backend.identifiers import make_identifier
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.chain import ChainTop
from dtcnn_rtl.core import Core, DesignCore
from dtcnn_rtl.core_selection import (
    CoreSelection,
    apply_default_core,
    get_core_kind,
    is_core_unconstrained,
    select_core,
)
from dtcnn_rtl.engine.configuration import check_frame_fits, exceeds_on_chip_memory
from dtcnn_rtl.engine.top import EngineTop
from dtcnn_rtl.header import render_header
from dtcnn_rtl.processor.core import ProcessorCore
from dtcnn_rtl.processor.instruction_set import InstructionSet, require_processor
from dtcnn_rtl.processor.parameter_source import InstructionParameters
from dtcnn_rtl.processor.top import ProcessorTop
from dtcnn_rtl.program.core import (
    ProgramCore,
    add_task_context,
    assemble_program,
    unroll_program,
)
from dtcnn_rtl.raster_chain import RasterChainTop
from dtcnn_rtl.registers.parameter_source import create_parameter_source
from dtcnn_rtl.video.top import DesignTop

_PAGE_BYTES = 4096


@overload
def generate(
    design: Design,
    image_size: Size | None = None,
    *,
    image: Image | FrameInputs | AnyPath | None = None,
    initial: Image | AnyPath | None = None,
    bias: Image | AnyPath | None = None,
    mask: Image | AnyPath | None = None,
) -> DesignCore: ...
@overload
def generate(
    design: Design | Program | AnyPath,
    image_size: Size | None = None,
    *,
    image: Image | FrameInputs | AnyPath | None = None,
    initial: Image | AnyPath | None = None,
    bias: Image | AnyPath | None = None,
    mask: Image | AnyPath | None = None,
) -> Core: ...
def generate(
    design: Design | Program | AnyPath,
    image_size: Size | None = None,
    *,
    image: Image | FrameInputs | AnyPath | None = None,
    initial: Image | AnyPath | None = None,
    bias: Image | AnyPath | None = None,
    mask: Image | AnyPath | None = None,
) -> Core:
    """Certify `design` and generate its core.

    Args:
        design: A network or a program, with its `[hardware]` table.
        image_size: (width, height) in cells, used where `[hardware]` states no frame size.
        image: Replaces `image_size`, and helps `select_core` choose an unstated core and depth.
        initial: The second image that goes with `image`.
        bias: Likewise, the bias image.
        mask: Likewise, the mask image.

    Raises:
        InputError: The design cannot be built as stated.
        CheckError: The design is not certified, or `image` does not settle in a chain.
    """
    design = resolve_document(design)
    inputs = read_optional_inputs(image, initial, bias, mask)
    if isinstance(design, Program):
        return generate_program(design, image_size, image=inputs)
    if inputs:
        inputs = inputs.map_images(as_image)
        # Without its second image, `image` still gives the frame size.
        inputs.validate_planes(
            [plane for plane in design.image_planes if plane != "second-image" or plane in inputs]
        )
        image_size = inputs.input.shape[1], inputs.input.shape[0]
    approved = approve(design, image_size)
    return _build_selected_core(approved, select_core(approved, inputs))


def generate_program(
    program: Program | AnyPath,
    image_size: Size | None = None,
    *,
    image: Image | FrameInputs | AnyPath | None = None,
) -> ProgramCore:
    """Certify every task of `program`, and generate all their cores as one Verilog text.

    Each round of a counted loop gets its own cores.

    Args:
        program: The tasks and their shared `[hardware]` table.
        image_size: (width, height) in cells, used where `[hardware]` states no frame size.
        image: Replaces `image_size`. Each task's core is selected as a design's is, with the image
            that reaches that task.

    Raises:
        InputError: A task cannot be built as stated, a loop is until-unchanged, or the pipeline
            needs too much RAM.
        CheckError: A task is not certified, or its image does not settle in a chain.
    """
    program = resolve_program(program)
    tasks = unroll_program(program).tasks
    if image is not None:
        height, width = as_image(read_inputs(image).input).shape
        image_size = width, height
    # Every task is validated before the first simulation.
    approved_designs = {}
    for task in flatten_program(program).tasks:
        with add_task_context(task):
            if task.design.hardware.programmable:
                raise InputError("a pipeline's templates are fixed; leave out programmable")
            if task.design.hardware.core == "processor":
                raise InputError(
                    'core = "processor" belongs in the design file of the core; remove it here, and'
                    " load this program into that core"
                )
            approved_designs[task.path] = approve(task.design, image_size).design
    approved_program = program.replace_designs(approved_designs)
    images = {}
    if image is not None:
        from dtcnn.dynamics.program import simulate_program

        images = simulate_program(unroll_program(approved_program), image).pictures

    top_name = make_identifier(program.name)
    cores = []
    next_free_address = 0
    for task_number, task in enumerate(tasks, 1):
        # Engines can share one external memory, so their frame buffers must not overlap.
        base_address = max(task.design.hardware.memory_base, next_free_address)
        design = task.design.replace(hardware={"memory_base": base_address})
        design = design.model_copy(update={"name": f"{top_name}_task{task_number}"})
        inputs = task.select_inputs(images) if images else None
        with add_task_context(task):
            core = generate(design, image_size, image=inputs)
        cores.append(core)
        for memory in core.external_memories:
            page_count = -(-memory.byte_count // _PAGE_BYTES)
            next_free_address = memory.base_address + page_count * _PAGE_BYTES
    return assemble_program(program, cores)


def generate_processor(
    design: Design | Program | AnyPath, image_size: Size | None = None
) -> ProcessorCore:
    """Return `generate` of `design`, or raise `InputError` if it is not a processor's design."""
    design = resolve_document(design)
    core = generate(require_processor(design), image_size)
    assert isinstance(core, ProcessorCore)
    return core


def generate_approved(approved: Approved, stages: int) -> DesignCore:
    """Generate a core with `stages` stages for a design that has passed `approve`."""
    core = _build_core(approved, stages)
    check_frame_fits(core)
    return core


def generate_single_stage(approved: Approved) -> DesignCore:
    """Generate one stage of the kind of core that `generate` selects without an image."""
    return _build_selected_core(approved, CoreSelection(apply_default_core(approved), 1))


def _build_selected_core(approved: Approved, selection: CoreSelection) -> DesignCore:
    """Build `selection`, with external memory if it needs that and `approved` leaves it open."""
    selected, stages = selection
    core = _build_core(selected, stages)
    can_select_memory = (
        is_core_unconstrained(approved) and "memory" not in approved.design.hardware.stated_keys
    )
    if can_select_memory and exceeds_on_chip_memory(core):
        external = selected.design.replace(hardware={"memory": "axi"})
        core = _build_core(replace(selected, design=external), stages)
    check_frame_fits(core)
    return core


def _build_core(approved: Approved, stage_count: int) -> DesignCore:
    design = approved.design
    library = ModuleLibrary(make_identifier(design.name), design.hardware.family)
    core = _build_top(library, approved, stage_count).create_core(approved)
    return replace(core, verilog=f"{render_header(core)}\n{core.verilog}")


def _build_top(library: ModuleLibrary, approved: Approved, stage_count: int) -> DesignTop:
    match kind := get_core_kind(approved):
        case "chain" | "engine":
            parameters = create_parameter_source(approved)
            geometry = _compute_geometry(parameters.approved)
            chain_type = RasterChainTop if approved.raster else ChainTop
            top_type = chain_type if kind == "chain" else EngineTop
            return top_type(library, parameters, geometry, stage_count)
        case "processor":
            source = InstructionParameters(InstructionSet.from_approved(approved), stage_count)
            return ProcessorTop(library, source, _compute_geometry(source.approved), stage_count)
        case _:
            assert_never(kind)


def _compute_geometry(approved: Approved) -> StreamGeometry:
    return compute_geometry(approved.network, approved.design.hardware, approved.size)
