"""The protocol that every kind of generated core implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, override

from amaranth import Module, Value

from dtcnn.approval import Approved
from dtcnn.fixed_point.pixels import Image
from dtcnn.ir.network import QuantisedLayer, Size
from dtcnn.ir.planes import FrameInputs, ImagePlane
from dtcnn.planning.codebook import StateEncoding
from dtcnn.schema.design import Design
from dtcnn.schema.flat_program import FlatTask
from dtcnn.schema.program import Program
from dtcnn_rtl.backend.library import FifoSize, ModuleBuilder, ModuleLibrary, read_simulation_models
from dtcnn_rtl.datapath.cell import BiasUnit, CellUnit
from dtcnn_rtl.datapath.multipliers import Multiplier
from dtcnn_rtl.model_run import simulate_image, validate_settled
from dtcnn_rtl.registers.export import render_register_files
from dtcnn_rtl.registers.register_map import RegisterMap

if TYPE_CHECKING:
    from dtcnn.dynamics.result import Result


@dataclass(frozen=True)
class Port:
    """A port of the top module."""

    name: str
    direction: Literal["input", "output"]
    bits: int


@dataclass(frozen=True)
class DataField[Name: str = str]:
    """One image in a data port. Lane i is the `bits` bits from bit `offset + i * bits`.

    Lane 0 is the leftmost cell. A pixel is unsigned, and a raw word is in two's complement,
    sign-extended to a multiple of 8 bits.
    """

    name: Name
    """The image plane of an input field, or "result"."""
    offset: int
    bits: int
    signed: bool


@dataclass(frozen=True)
class Probe:
    """The names of the wires in the top module that carry x(`step`), for a simulator to monitor.

    In each cycle in which `valid` is high, each wire of `states` holds `lanes` words of its layer's
    `state_bits`, with the leftmost cell in the low bits. The words come in raster order over the
    rows `first_row::row_stride` of each frame. In other cycles the wires are undefined, or X.
    """

    step: int
    valid: str
    states: tuple[str, ...]
    """One wire for each layer."""
    lanes: int
    first_row: int
    row_stride: int
    encodings: tuple[StateEncoding | None, ...] = ()
    """For each layer, None if its words are x, or else the meaning of the codes that they are."""


@dataclass(frozen=True)
class ExternalMemory:
    """The region that one AXI4 master accesses: `word_count` beats from the byte `base_address`."""

    bus_prefix: str
    """The prefix of the master's ports in the top module, such as `m_axi`."""
    base_address: int
    word_count: int
    bus_bits: int

    @property
    def byte_count(self) -> int:
        return self.word_count * self.bus_bits // 8


class CoreDescription(NamedTuple):
    """What a report adds about a core to its size, stages, lanes and timing."""

    json_fields: dict[str, Any]
    """For JSON."""
    lines: list[str]
    """The same information as text."""


@dataclass(frozen=True)
class TaskInstance:
    """One network in a core: a task of a program, or the whole core of a design."""

    task: FlatTask
    core: DesignCore
    number: int = 1
    """The task's position in the program, counted from 1."""
    hierarchy: tuple[str, ...] = ()
    """The instance names from the top module down to `core`. Empty if `core` is the top module."""
    bus_prefix: str = "m_axi"
    """The prefix of the top module's ports that connect to `m_axi` of `core`."""
    fifo_depths: tuple[int, ...] = ()
    """The depth in beats of the FIFO at each of its inputs."""

    @property
    def instance_name(self) -> str:
        """`hierarchy` as a Verilog hierarchical name."""
        return ".".join(self.hierarchy)


@dataclass(frozen=True, eq=False)
class InstanceRun:
    """The images that reach an instance, and the integer model after the steps that it takes."""

    instance: TaskInstance
    inputs: FrameInputs
    steps: int
    result: Result


@dataclass(frozen=True, kw_only=True)
class Core(ABC):
    """Generated Verilog, with its interface, its timing and the model of what it computes.

    Users of a core need only these members, and never its class. The fields come from the
    generator, and each kind of core implements the abstract members.
    """

    kind: ClassVar[str]
    """The name of the kind of core, for reports and manifests."""

    top: str
    """The name of the top module, and the prefix of every other module's name."""
    verilog: str = field(repr=False)
    top_factory: Callable[[ModuleLibrary], ModuleBuilder] = field(repr=False, compare=False)
    """Builds the top module that `verilog` was converted from."""
    primitives: frozenset[str]
    """The device primitives that `verilog` instantiates. A portable core has none."""
    repeated_modules: frozenset[str]
    """The datapath modules with several instances. No combinational loop passes through one."""
    approved: Approved
    stages: int
    lanes: int
    ports: tuple[Port, ...]
    input_fields: tuple[DataField[ImagePlane], ...]
    output_field: DataField
    latency: int
    """Cycles from the transfer of a frame's first input beat to that of its first output beat.

    It applies to an empty core, a frame of the maximum size, and no stall on either port.
    """
    frame_period: int
    """Cycles from one frame of the maximum size to the next, if neither port stalls."""
    min_size: Size
    """The smallest frame that the core accepts. Without `runtime_size` it equals `size`."""
    probes: tuple[Probe, ...]
    """For the steps from 0 to `stages`."""
    arithmetic: tuple[tuple[BiasUnit, CellUnit], ...] = field(repr=False, compare=False)
    """The modules that compute g and x for each layer, for the proofs."""
    registers: RegisterMap | None = field(default=None, repr=False)
    """The registers behind the AXI4-Lite port, or None for a core without that port."""
    multipliers: tuple[Multiplier, ...] = field(default=(), repr=False, compare=False)
    fifo_sizes: tuple[FifoSize, ...] = field(default=(), repr=False)
    """The FIFOs in block RAM. Some hold every beat in flight, so they grow with `stages`."""

    @property
    @abstractmethod
    def source(self) -> Design | Program:
        """The design or the program as it was built, after any reduction."""

    @property
    @abstractmethod
    def instances(self) -> tuple[TaskInstance, ...]:
        """The networks in the core, each after those that feed it. The last gives the output."""

    @property
    @abstractmethod
    def cells_per_clock(self) -> int:
        """The number of processing elements, each of which updates one cell per cycle."""

    @property
    @abstractmethod
    def step_limit(self) -> int:
        """The maximum of `count_steps`."""

    @property
    @abstractmethod
    def is_multi_pass(self) -> bool:
        """Whether a frame can pass through some stages more than once."""

    @property
    @abstractmethod
    def frame_buffer_bits(self) -> int:
        """The size of the frame buffers in on-chip RAM."""

    @property
    @abstractmethod
    def external_memories(self) -> tuple[ExternalMemory, ...]:
        """One entry for each AXI4 master."""

    @abstractmethod
    def count_steps(self, inputs: FrameInputs, max_steps: int | None = None) -> int:
        """Return the steps that the core takes on `inputs`.

        The search for the settling step ends after `max_steps`, so a larger count is a lower bound.
        """

    @abstractmethod
    def count_passes(self, steps: int) -> int:
        """Return the maximum number of passes through a stage for a frame of `steps` steps."""

    @abstractmethod
    def compute_latency(self, steps: int) -> int | None:
        """Return `latency` for a frame of `steps` steps, or None if it is not exactly known."""

    @abstractmethod
    def compute_timeout_cycles(self, steps: int) -> int:
        """Return a bound on the cycles that the passes over a frame of `steps` steps add."""

    @abstractmethod
    def validate_depth(self, inputs: FrameInputs) -> None:
        """Raise `CheckError` unless the core finishes the frame `inputs`."""

    @abstractmethod
    def assemble(self, cores: Sequence[DesignCore]) -> Core:
        """Return a core of the same structure, with one of `cores` for each of `instances`."""

    @abstractmethod
    def describe(self) -> CoreDescription:
        """Return the report fields that are specific to this kind of core."""

    @property
    def simulation_models(self) -> str:
        """Verilog models of `primitives`, which a simulator needs in addition to `verilog`."""
        return read_simulation_models(self.primitives)

    @property
    def layers(self) -> tuple[QuantisedLayer, ...]:
        """The layers that size the datapath: in a programmable core, the worst-case layers."""
        return self.registers.layers if self.registers else self.approved.network.layers

    @property
    def size(self) -> Size:
        """The maximum frame size, as (width, height) in cells."""
        return self.approved.size

    @property
    def input_planes(self) -> tuple[ImagePlane, ...]:
        """The plane of each of `input_fields`."""
        return tuple(data_field.name for data_field in self.input_fields)

    @property
    def files(self) -> dict[str, str]:
        """The text of the Verilog, any simulation models and any register map, by file name."""
        texts = {f"{self.top}.v": self.verilog}
        if self.primitives:
            texts[f"{self.top}_models.v"] = self.simulation_models
        return texts | (render_register_files(self.registers) if self.registers else {})

    def has_port(self, name: str) -> bool:
        """Return whether the top module has the port `name`."""
        return any(port.name == name for port in self.ports)

    def instantiate_inline(self, m: Module, instance_name: str, wires: Mapping[str, Value]) -> None:
        """Add a copy of the circuit to `m` as plain Amaranth. `wires` are keyed by port name."""
        library = ModuleLibrary(self.top, self.approved.design.hardware.family, is_inline=True)
        self.top_factory(library).add_to_parent(m, instance_name, wires)

    def run_model(self, inputs: FrameInputs, max_steps: int | None = None) -> Iterator[InstanceRun]:
        """Run the integer model of each instance. The parameters are those of `count_steps`."""
        from dtcnn.dynamics.port_images import decode_port_inputs, encode_result, select_task_inputs
        from dtcnn.dynamics.simulate import simulate

        inputs = decode_port_inputs(self.instances[0].task, inputs)
        # A task reads an input port by the name of its plane.
        images: dict[str, Image] = {str(plane): image for plane, image in inputs.items()}
        for instance in self.instances:
            task = instance.task
            task_inputs = select_task_inputs(task, images)
            steps = instance.core.count_steps(task_inputs, max_steps)
            result = simulate(instance.core.approved.quantised, task_inputs, steps)
            images[task.name] = encode_result(result, task.design.hardware.pixel_bits)
            yield InstanceRun(instance, task_inputs, steps, result)


@dataclass(frozen=True, kw_only=True)
class DesignCore(Core):
    """The core of a single design. It is its own only instance, and can be a task of a program."""

    @property
    @abstractmethod
    def stops_early(self) -> bool:
        """Whether a frame that has settled takes fewer than `step_limit` steps."""

    @property
    @abstractmethod
    def stored_cell_bits(self) -> int:
        """The bits of each cell in the frame buffer, or 0 without one."""

    @property
    @abstractmethod
    def in_flight_beats(self) -> int:
        """The maximum by which the input beats must lead the output beats."""

    @abstractmethod
    def limit_steps(self, steps: int) -> Design:
        """Return the design, with the step limit of its passes lowered to at most `steps`."""

    @abstractmethod
    def describe_timing(self) -> list[str]:
        """Return the lines of the Verilog header that state the timing."""

    @property
    @override
    def source(self) -> Design:
        return self.approved.design

    @property
    @override
    def instances(self) -> tuple[TaskInstance, ...]:
        return (TaskInstance(FlatTask.from_design(self.top, self.source), self),)

    @property
    @override
    def cells_per_clock(self) -> int:
        return self.stages * self.lanes * len(self.approved.network.layers)

    @override
    def validate_depth(self, inputs: FrameInputs) -> None:
        # Without every image that the design reads, the input gives only the frame size.
        if inputs.has_planes(self.source.image_planes):
            self.validate_result(simulate_image(self.approved, inputs))

    def validate_result(self, result: Result) -> None:
        """Raise `CheckError` unless the core finishes the image whose model run is `result`.

        A design with `steps` asks for no equilibrium, and always passes.
        """
        if self.source.steps is None:
            validate_settled(result)

    @override
    def assemble(self, cores: Sequence[DesignCore]) -> DesignCore:
        (core,) = cores
        return core

    def _create_description(self, json_fields: dict[str, Any], line: str) -> CoreDescription:
        """Return `json_fields` and `line`, between the guarantee and any reduction."""
        guarantee = self.approved.certificate.guarantee
        json_fields = {"core": self.kind, "guarantee": guarantee} | json_fields
        lines = [f"guarantee: {guarantee or 'none; this network may never settle'}", line]
        if reduction := self.approved.reduction:
            json_fields["reduction"] = reduction.to_dict()
            lines.append(f"reduction: {reduction.reason}")
        return CoreDescription(json_fields, lines)

    def _describe_latency(self) -> str:
        return (
            f"Latency    {self.latency} clocks from a frame's first beat in to its first beat out"
        )
