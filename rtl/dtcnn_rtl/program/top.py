# amaranth: UnusedElaboratable=no
"""The top module of a program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from amaranth import Cat, Const, Instance, Module, Signal, Value

from dtcnn.approval import Approved, approve
from dtcnn.ir.planes import ImagePlane
from dtcnn.planning.bits import round_up_to_power_of_two
from dtcnn.planning.geometry import StreamGeometry
from dtcnn.schema.design import Design, Layer
from dtcnn.schema.program import STREAM_KEYS
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.core import TaskInstance
from dtcnn_rtl.lib.counters import LevelCounter
from dtcnn_rtl.lib.fifo import StreamFifo
from dtcnn_rtl.program.fifo_depths import MIN_FIFO_DEPTH
from dtcnn_rtl.registers.parameter_source import ConstantParameters
from dtcnn_rtl.video.timing import RasterCounter
from dtcnn_rtl.video.top import VideoTop

_MAX_TRACKED_FRAMES = 64
_RESULT_PORTS = ("m_axis_tdata", "m_axis_tvalid", "m_axis_tuser", "m_axis_tlast", "frame_done")


@dataclass(frozen=True)
class _BroadcastStream:
    """A stream that is written to the FIFOs of all its consumers in the same cycle."""

    push: Value
    data: Value
    ready: Signal
    latency: int
    """Cycles from the program's first input beat to this stream's first beat."""
    fifos: list[StreamFifo] = field(default_factory=list)


def approve_port_design(task: Approved, image_planes: Sequence[ImagePlane]) -> Approved:
    """Return a design with the stream of `task` that reads `image_planes`, to define the ports."""
    layer = Layer(
        b=1,
        initial="second-image" if "second-image" in image_planes else 0,
        mask="mask" in image_planes,
        terms=[{"source": "bias", "taps": 1}] if "bias" in image_planes else [],
    )
    hardware = {key: getattr(task.design.hardware, key) for key in (*STREAM_KEYS, "family")}
    design = Design(positive="white", eta=1, layers=[layer], hardware=hardware)
    return approve(design, task.size)


def instantiate_core(
    m: Module, library: ModuleLibrary, instance: TaskInstance, wires: Mapping[str, Value]
) -> None:
    """Add the core of `instance` to `m`. `wires` has one entry for each of its ports."""
    core = instance.core
    if library.is_inline:
        core.instantiate_inline(m, instance.instance_name, wires)
    else:
        connections = ((port.direction[0], port.name, wires[port.name]) for port in core.ports)
        m.submodules[instance.instance_name] = Instance(core.top, *connections)


class ProgramTop(VideoTop):
    """Instantiates the core of each of `tasks`, with a FIFO at each of its inputs.

    The input framer repairs malformed frames, so all branches carry the same sequence of frames.
    `s_axis_tdata` has a field for each of `image_planes`.

    Attributes:
        latency: Estimated cycles from the first input beat to the first output beat.
        frame_period: The frame period of the slowest task, in cycles.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        tasks: Sequence[TaskInstance],
        geometry: StreamGeometry,
        image_planes: Sequence[ImagePlane],
    ) -> None:
        port_design = approve_port_design(tasks[0].core.approved, image_planes)
        super().__init__(library, ConstantParameters(port_design), geometry)
        m = self.m
        self.frame_period = max(instance.core.frame_period for instance in tasks)
        frames_in_flight = sum(instance.core.latency for instance in tasks) // self.frame_period + 3
        self._max_frames = min(round_up_to_power_of_two(frames_in_flight), _MAX_TRACKED_FRAMES)
        self._frame_finished = Signal(name="frame_finished")
        input_stream = self._build_input_stream()
        # The program's images are fields of one stream, so they share its handshake and its FIFOs.
        self._streams = {
            str(data_field.name): replace(
                input_stream,
                data=input_stream.data.bit_select(
                    data_field.offset, data_field.bits * geometry.lane_count
                ),
            )
            for data_field in self.input_fields
        }

        task_ports = [
            self._instantiate_task(instance, is_last=instance is tasks[-1]) for instance in tasks
        ]
        for stream in input_stream, *(self._streams[instance.task.name] for instance in tasks[:-1]):
            m.d.sync += stream.ready.eq(Cat(fifo.can_accept for fifo in stream.fifos).all())
        for name in _RESULT_PORTS:
            self.add_output(name, task_ports[-1][name])
        self.add_output("settled", self._build_settled_flag(tasks, task_ports))
        if errors := [ports["memory_error"] for ports in task_ports if "memory_error" in ports]:
            self.add_output("memory_error", Cat(errors).any())
        m.d.comb += self._frame_finished.eq(task_ports[-1]["frame_done"])
        self.connect_size_controller(self._frame_finished, Const(1))

    def _build_input_stream(self) -> _BroadcastStream:
        """Buffer the input, and stall a new frame while `_max_frames` frames are in flight."""
        m = self.m
        source = self.framer.output
        ready = Signal(name="input_stream_ready")
        fifo = self._add_fifo("input_fifo", MIN_FIFO_DEPTH, source.valid, source.payload.data)
        transfer = Signal(name="input_transfer")
        frame_start = RasterCounter(m, "input", self.framer.frame_size, transfer).frame_start
        frames_in_flight = LevelCounter(
            m,
            "program_frames_in_flight",
            self._max_frames,
            transfer & frame_start,
            self._frame_finished,
        )
        at_frame_limit = frames_in_flight.level_minus_one == self._max_frames - 1
        m.d.comb += [
            self.framer.can_accept.eq(fifo.can_accept),
            fifo.output.ready.eq(ready & ~(frame_start & at_frame_limit)),
            transfer.eq(fifo.output.valid & fifo.output.ready),
        ]
        latency = self.framer.latency + fifo.latency
        return self._register_stream("input", transfer, fifo.output.payload, ready, latency)

    def _add_fifo(self, name: str, depth: int, push: Value, data: Value) -> StreamFifo:
        fifo = StreamFifo(self.pipeline.library, len(data), depth)
        self.pipeline.library.add_component(self.m, name, fifo)
        self.m.d.comb += [
            fifo.input.valid.eq(push),
            fifo.input.payload.eq(data),
            fifo.sync_reset.eq(self.sync_reset),
        ]
        return fifo

    def _register_stream(
        self, name: str, transfer: Value, data: Value, ready: Signal, latency: int
    ) -> _BroadcastStream:
        push = self.pipeline.delay_bits(transfer, 1, resettable=True, name=f"{name}_push")
        data = self.pipeline.delay_bits(data, 1, name=f"{name}_data")
        return _BroadcastStream(push, data, ready, latency + 1)

    def _instantiate_task(self, instance: TaskInstance, *, is_last: bool) -> Mapping[str, Value]:
        """Add the core of `instance` and its input FIFOs. Return its connections by port name."""
        m = self.m
        core = instance.core
        name = instance.instance_name
        frame_size = self.framer.frame_size
        sources = [self._streams[source] for source in instance.task.sources]
        fifos: list[StreamFifo] = []
        for source, depth in zip(sources, instance.fifo_depths, strict=True):
            fifos.append(
                self._add_fifo(
                    f"{name}_input{len(fifos) + 1}_fifo", depth, source.push, source.data
                )
            )
            source.fifos.append(fifos[-1])
        input_valid = Cat(fifo.output.valid for fifo in fifos).all()
        input_transfer = Signal(name=f"{name}_input_transfer")
        position = RasterCounter(m, f"{name}_input", frame_size, input_transfer)
        if is_last:
            output_ready = self.add_input("m_axis_tready")
        else:
            output_ready = Signal(name=f"{name}_output_ready")

        wires: dict[str, Value] = {
            "aclk": self.inputs["aclk"],
            "aresetn": self.inputs["aresetn"],
            "s_axis_tdata": Cat(fifo.output.payload for fifo in fifos),
            "s_axis_tvalid": input_valid,
            "s_axis_tuser": position.frame_start,
            "s_axis_tlast": position.frame_end if self.packet_is_frame else position.line_end,
            "m_axis_tready": output_ready,
            "frame_width": Cat(Const(0, core.lanes.bit_length() - 1), frame_size.beats_per_line),
            "frame_height": frame_size.height,
        }
        for port in core.ports:
            is_memory_port = port.name.startswith("m_axi_")
            top_name = port.name.replace("m_axi_", f"{instance.bus_prefix}_")
            if port.direction == "output":
                wires[port.name] = Signal(port.bits, name=f"{name}_{port.name}")
                if is_memory_port:
                    self.add_output(top_name, wires[port.name])
            elif is_memory_port:
                wires[port.name] = self.add_input(top_name, port.bits)
        wires = {port.name: wires[port.name] for port in core.ports}
        instantiate_core(m, self.pipeline.library, instance, wires)
        m.d.comb += input_transfer.eq(input_valid & wires["s_axis_tready"])
        m.d.comb += [fifo.output.ready.eq(input_transfer) for fifo in fifos]

        latency = max(source.latency for source in sources) + fifos[0].latency + core.latency
        if is_last:
            self.latency = latency
        else:
            output_transfer = wires["m_axis_tvalid"] & output_ready
            self._streams[instance.task.name] = self._register_stream(
                name, output_transfer, wires["m_axis_tdata"], output_ready, latency
            )
        return wires

    def _build_settled_flag(
        self, tasks: Sequence[TaskInstance], task_ports: Sequence[Mapping[str, Value]]
    ) -> Value:
        """Return whether the last completed frame settled in every task that has no `steps`."""
        m = self.m
        read_index = Signal(range(self._max_frames), name="settled_read_index")
        m.d.sync += read_index.eq(read_index + self._frame_finished)
        flags = []
        for instance, ports in zip(tasks, task_ports, strict=True):
            if instance.task.design.steps is not None:
                continue
            if instance is tasks[-1]:
                flags.append(ports["settled"])
                continue
            # A circular buffer with one flag for each frame in flight.
            history = Signal(self._max_frames, name=f"{instance.instance_name}_settled_history")
            write_index = Signal.like(
                read_index, name=f"{instance.instance_name}_settled_write_index"
            )
            with m.If(ports["frame_done"]):
                m.d.sync += [
                    history.bit_select(write_index, 1).eq(ports["settled"]),
                    write_index.eq(write_index + 1),
                ]
            flags.append(history.bit_select(read_index, 1))
        return Cat(Const(1), *flags).all()
