"""The generated core of a program, assembled from the cores of its tasks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import override

from dtcnn.errors import DtcnnError, InputError
from dtcnn.ir.planes import FrameInputs
from dtcnn.planning.geometry import StreamGeometry
from dtcnn.schema.flat_program import FlatProgram, FlatTask, flatten_program
from dtcnn.schema.program import Program
from dtcnn_rtl.backend.identifiers import make_identifier
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.core import Core, CoreDescription, DesignCore, ExternalMemory, TaskInstance
from dtcnn_rtl.engine.configuration import LARGEST_DEVICES
from dtcnn_rtl.header import describe_raster, format_comment
from dtcnn_rtl.program.fifo_depths import compute_fifo_depths
from dtcnn_rtl.program.raster_top import RasterProgramTop, compute_input_delays
from dtcnn_rtl.program.top import ProgramTop


@dataclass(frozen=True, kw_only=True)
class ProgramCore(Core):
    """A pipeline of cores, with the ports of a single core. Counted loops are unrolled.

    `approved` is that of the last task, and `stages` is the sum over all tasks. `latency` and
    `frame_period` are estimates, for frames that every engine finishes in one pass; with native
    video they are exact. Only the cores of the tasks have probes. A step count
    is the largest among the multi-pass tasks, or 0.
    """

    kind = "program"

    program: Program
    tasks: tuple[TaskInstance, ...]

    @property
    @override
    def source(self) -> Program:
        return self.program.replace_designs(
            {instance.task.path: instance.core.approved.design for instance in self.tasks}
        )

    @property
    @override
    def instances(self) -> tuple[TaskInstance, ...]:
        return self.tasks

    @property
    @override
    def cells_per_clock(self) -> int:
        return sum(core.cells_per_clock for core in self._cores)

    @property
    @override
    def step_limit(self) -> int:
        return max((core.step_limit for core in self._cores if core.is_multi_pass), default=0)

    @property
    @override
    def is_multi_pass(self) -> bool:
        return any(core.is_multi_pass for core in self._cores)

    @property
    @override
    def frame_buffer_bits(self) -> int:
        return sum(core.frame_buffer_bits for core in self._cores)

    @property
    @override
    def external_memories(self) -> tuple[ExternalMemory, ...]:
        return tuple(
            replace(memory, bus_prefix=instance.bus_prefix)
            for instance in self.tasks
            for memory in instance.core.external_memories
        )

    @override
    def count_steps(self, inputs: FrameInputs, max_steps: int | None = None) -> int:
        if not self.is_multi_pass:
            return 0
        runs = self.run_model(inputs, max_steps)
        return max(run.steps for run in runs if run.instance.core.is_multi_pass)

    @override
    def count_passes(self, steps: int) -> int:
        return max(core.count_passes(steps) for core in self._cores)

    @override
    def compute_latency(self, steps: int) -> int | None:
        return self.latency if self.approved.raster else None

    @override
    def compute_timeout_cycles(self, steps: int) -> int:
        return sum(core.compute_timeout_cycles(steps) for core in self._cores)

    @override
    def validate_depth(self, inputs: FrameInputs) -> None:
        from dtcnn.dynamics.program import simulate_program

        results = simulate_program(unroll_program(self.source), inputs).results
        for instance in self.tasks:
            with add_task_context(instance.task):
                instance.core.validate_result(results[instance.task.name])

    @override
    def assemble(self, cores: Sequence[DesignCore]) -> ProgramCore:
        return assemble_program(self.program, cores)

    @override
    def describe(self) -> CoreDescription:
        task_fields = []
        task_lines = []
        for instance in self.tasks:
            name = instance.task.name
            stages = instance.core.stages
            json_fields, lines = instance.core.describe()
            task_fields.append({"name": name, "stages": stages} | json_fields)
            task_lines.append(f"{name}: stages {stages}; {'; '.join(lines)}")
        return CoreDescription({"tasks": task_fields}, task_lines)

    @property
    def _cores(self) -> list[DesignCore]:
        return [instance.core for instance in self.tasks]


def unroll_program(program: Program) -> FlatProgram:
    """Return the tasks that get a core. Raises `InputError` for an until-unchanged loop."""
    return flatten_program(program).unroll_loops()


def assemble_program(program: Program, cores: Sequence[DesignCore]) -> ProgramCore:
    """Connect `cores`, one for each task of `unroll_program(program)`, in one top module."""
    flat_program = unroll_program(program)
    has_raster = cores[0].approved.raster is not None
    fifo_depths = (compute_input_delays if has_raster else compute_fifo_depths)(flat_program, cores)
    tasks = tuple(
        TaskInstance(task, core, number, (f"task{number}",), f"m{number}_axi", depths)
        for number, (task, core, depths) in enumerate(
            zip(flat_program.tasks, cores, fifo_depths, strict=True), 1
        )
    )
    last_core = cores[-1]
    min_size = max(core.min_size[0] for core in cores), max(core.min_size[1] for core in cores)
    library = ModuleLibrary(make_identifier(program.name), program.hardware.family)
    geometry = StreamGeometry(
        last_core.size,
        min_size,
        last_core.lanes,
        has_runtime_size=last_core.has_port("frame_width"),
    )
    top_type = RasterProgramTop if has_raster else ProgramTop
    top = top_type(library, tasks, geometry, flat_program.image_planes)
    program_core = ProgramCore(
        top=top.name,
        verilog="\n".join([library.generate_verilog(), *(core.verilog for core in cores)]),
        top_factory=top.factory,
        primitives=frozenset(library.primitives).union(*(core.primitives for core in cores)),
        repeated_modules=frozenset().union(*(core.repeated_modules for core in cores)),
        approved=last_core.approved,
        stages=sum(core.stages for core in cores),
        lanes=last_core.lanes,
        ports=top.ports,
        input_fields=top.input_fields,
        output_field=last_core.output_field,
        latency=top.latency,
        frame_period=top.frame_period,
        min_size=min_size,
        probes=(),
        arithmetic=(),
        program=program,
        tasks=tasks,
    )
    _check_memory_fits(program_core)
    return replace(program_core, verilog=f"{_render_header(program_core)}\n{program_core.verilog}")


def _check_memory_fits(core: ProgramCore) -> None:
    """Raise `InputError` if the frame buffers and FIFOs exceed the family's largest device."""
    capacity_bits, device_name = LARGEST_DEVICES[core.program.hardware.family]
    frame_bits = core.frame_buffer_bits
    fifo_beats = sum(sum(instance.fifo_depths) for instance in core.tasks)
    fifo_bits = core.output_field.bits * core.lanes * fifo_beats
    if frame_bits + fifo_bits <= capacity_bits:
        return
    if fifo_bits < capacity_bits:
        hint = 'set memory = "axi" under [hardware]'
    else:
        join = max(core.tasks, key=lambda instance: max(instance.fifo_depths))
        hint = (
            f"task {join.task.name!r} needs a FIFO of {max(join.fifo_depths):,} beats for an input"
            " that bypasses an engine or a long chain, so split the program before that task"
        )
    raise InputError(
        f"the engines' frame buffers take {frame_bits:,} bits of RAM and the FIFOs {fifo_bits:,},"
        f" and {device_name} has {capacity_bits:,}; {hint}, or use a smaller frame"
    )


@contextmanager
def add_task_context(task: FlatTask) -> Iterator[None]:
    """Prefix the name of `task` to the message of any `DtcnnError`."""
    try:
        yield
    except DtcnnError as error:
        raise type(error)(t"task {task.name!r}: {error}") from None


def _render_header(core: ProgramCore) -> str:
    """Return the header comment. Task names come from the user, so they appear as identifiers."""
    stream_names = {instance.task.name: instance.instance_name for instance in core.tasks}
    stream_names |= {plane: plane for plane in core.input_planes}
    lines = [
        f"Pipeline {core.top}: a core for each task, generated by dtcnn {version('dtcnn')}.",
        "The cores follow the top module, each under a heading of its own.",
        *describe_raster(core),
        "",
    ]
    for instance in core.tasks:
        kind = instance.core.kind
        article = "an" if kind[0] in "aeiou" else "a"
        sources = " and ".join(stream_names[source] for source in instance.task.sources)
        lines.append(
            f"{instance.instance_name:<10} {make_identifier(instance.task.name)}:"
            f" {article} {kind} of {instance.core.stages} stages on {sources}"
        )
    return format_comment(lines)
