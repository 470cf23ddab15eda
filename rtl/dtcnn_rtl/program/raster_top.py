# amaranth: UnusedElaboratable=no
"""The top module of a program with native video ports."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, override

from amaranth import Cat, Const, Signal, Value

from dtcnn.ir.planes import ImagePlane
from dtcnn.planning.geometry import StreamGeometry
from dtcnn.schema.flat_program import FlatProgram
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.core import DesignCore, TaskInstance
from dtcnn_rtl.lib.delay_line import add_delay
from dtcnn_rtl.program.top import approve_port_design, instantiate_core
from dtcnn_rtl.registers.parameter_source import ConstantParameters
from dtcnn_rtl.video.streams import RASTER_SIGNALS
from dtcnn_rtl.video.top import VideoTop


class _RasterStream(NamedTuple):
    signals: Mapping[str, Value]
    """By the names in `RASTER_SIGNALS`."""
    latency: int
    """Cycles from the program's input."""


def compute_input_delays(
    program: FlatProgram, cores: Sequence[DesignCore]
) -> list[tuple[int, ...]]:
    """Return the delay in cycles at each input of each task that aligns it with the latest."""
    latencies = {str(plane): 0 for plane in program.image_planes}
    delays = []
    for task, core in zip(program.tasks, cores, strict=True):
        input_latency = max(latencies[name] for name in task.sources)
        delays.append(tuple(input_latency - latencies[name] for name in task.sources))
        latencies[task.name] = input_latency + core.latency
    return delays


class RasterProgramTop(VideoTop):
    """Connects the native video core of each of `tasks`. A delay line aligns each earlier input.

    Attributes:
        latency: Cycles from the input pins to the output pins.
        frame_period: Cycles in one frame of the raster.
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
        self.frame_period = tasks[0].core.frame_period
        pins = {name: self.inputs[f"vid_in_{name}"] for name in RASTER_SIGNALS}
        self._streams = {
            str(field.name): _RasterStream(
                pins | {"data": pins["data"].bit_select(field.offset, field.bits)}, 0
            )
            for field in self.input_fields
        }
        task_ports = [self._instantiate_task(instance) for instance in tasks]
        result = self._streams[tasks[-1].task.name]
        self.latency = result.latency
        for name, signal in result.signals.items():
            self.add_output(f"vid_out_{name}", signal)
        settled_flags = [
            self._delay_settled_flag(instance, ports["settled"])
            for instance, ports in zip(tasks, task_ports, strict=True)
            if instance.task.design.steps is None
        ]
        self.add_output("frame_done", task_ports[-1]["frame_done"])
        self.add_output("settled", Cat(Const(1), *settled_flags).all())
        self.add_output("frame_error", task_ports[0]["frame_error"])

    @override
    def _add_input_port(self) -> None:
        self.add_raster_inputs()

    def _instantiate_task(self, instance: TaskInstance) -> Mapping[str, Value]:
        """Add the core of `instance` and its delay lines. Return its connections by port name."""
        library = self.pipeline.library
        name = instance.instance_name
        sources = [self._streams[source] for source in instance.task.sources]
        latest = max(sources, key=lambda source: source.latency)
        fields = [
            add_delay(
                self.m, library, f"{name}_input{index + 1}_delay", source.signals["data"], delay
            )
            for index, (source, delay) in enumerate(zip(sources, instance.fifo_depths, strict=True))
        ]
        wires: dict[str, Value] = {
            **{f"vid_in_{signal_name}": signal for signal_name, signal in latest.signals.items()},
            "vid_in_data": Cat(fields),
            "aclk": self.inputs["aclk"],
            "aresetn": self.inputs["aresetn"],
        }
        for port in instance.core.ports:
            if port.direction == "output":
                wires[port.name] = Signal(port.bits, name=f"{name}_{port.name}")
        instantiate_core(self.m, library, instance, wires)
        self._streams[instance.task.name] = _RasterStream(
            {signal_name: wires[f"vid_out_{signal_name}"] for signal_name in RASTER_SIGNALS},
            latest.latency + instance.core.latency,
        )
        return wires

    def _delay_settled_flag(self, instance: TaskInstance, settled: Value) -> Value:
        """Return `settled` of `instance`, aligned with the program's `frame_done`."""
        cycle_count = self.latency - self._streams[instance.task.name].latency
        name = f"{instance.instance_name}_settled_delay"
        max_changes = cycle_count // self.frame_period + 1
        return add_delay(self.m, self.pipeline.library, name, settled, cycle_count, max_changes)
