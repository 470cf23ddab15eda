# amaranth: UnusedElaboratable=no
"""The base of every top module: clock, reset and the two AXI4-Stream video ports."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any, assert_never, override

from amaranth import Cat, Elaboratable, ResetInserter, Signal, Value
from amaranth.lib import wiring

from dtcnn.approval import Approved
from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.network import Network
from dtcnn.ir.planes import ImagePlane
from dtcnn.planning.geometry import StreamGeometry
from dtcnn.planning.stream_planes import format_state_plane, format_stream_plane
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.backend.library import ModuleBuilder, ModuleLibrary
from dtcnn_rtl.core import DataField, DesignCore, Port, Probe
from dtcnn_rtl.datapath.cell import BiasUnit, CellUnit
from dtcnn_rtl.datapath.conversion import (
    apply_recoder,
    decode_mask,
)
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.row_stream import RowStream
from dtcnn_rtl.datapath.stage import StageOutput
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.counters import LevelCounter
from dtcnn_rtl.lib.logic import add_wire, resize_signed, split_value
from dtcnn_rtl.registers.parameter_source import FrameEvents, ParameterSource
from dtcnn_rtl.registers.register_map import SIDEBAND_PORT
from dtcnn_rtl.video.frame_size import DIMENSION_BITS, MAX_FRAMES_IN_FLIGHT
from dtcnn_rtl.video.input_framer import InputFramer
from dtcnn_rtl.video.line_scheduler import LineScheduler, create_scheduled_signature, unpack_field
from dtcnn_rtl.video.output_fifo import OutputFifo
from dtcnn_rtl.video.pixel_formats import extract_grey_level, pack_grey_level
from dtcnn_rtl.video.streams import RASTER_SIGNALS, create_row_stream, drive_bursts


class VideoTop(ModuleBuilder):
    """A top module with its input port. A subclass adds the datapath and the output port.

    Args:
        library: The library that receives the module.
        parameters: The source of the parameters. Its design determines the ports and the formats.
        geometry: The frame size and the parallelism.

    Attributes:
        sync_reset: The inverse of `aresetn`. Only the handshake registers use it directly.
        input_bits: The width of `s_axis_tdata`, with any sideband port as its upper half.
        framer: The AXI4-Stream input port. A top module with native video ports has none.
        input_ranges: The range of the raw words of each image, by the name of its stream plane.
        input_fields: The position of each of those planes in `s_axis_tdata`.
        output_field: The format of `m_axis_tdata`.
    """

    framer: InputFramer

    def __init__(
        self, library: ModuleLibrary, parameters: ParameterSource, geometry: StreamGeometry
    ) -> None:
        super().__init__(library)
        self.pipeline = PipelineBuilder(self.m, library)
        self.parameters = parameters
        approved = parameters.approved
        self.geometry = geometry
        self.network = approved.network
        self.hardware = approved.design.hardware
        self.has_raw_ports = self.hardware.ports == "raw"
        self.packet_is_frame = self.hardware.tlast == "frame"

        self.input_ranges: dict[str, Interval] = {}
        self.input_fields: tuple[DataField[ImagePlane], ...] = ()
        offset = 0
        for plane in parameters.port_planes:
            limits = _compute_input_range(self.network, plane)
            self.input_ranges[format_stream_plane(plane)] = limits
            bits = self._count_field_bits(limits.bits)
            self.input_fields += (DataField(plane, offset, bits, self.has_raw_ports),)
            offset += bits * geometry.lane_count
        result_bits = self._count_field_bits(self.network.layers[-1].state_bits)
        self.output_field = DataField[str]("result", 0, result_bits, self.has_raw_ports)

        self.input_bits = sum(field.bits for field in self.input_fields) * geometry.lane_count

        self.sync_reset = self._add_clock_and_reset()
        self._add_input_port()

    @property
    def ports(self) -> tuple[Port, ...]:
        return (
            *(Port(name, "input", len(signal)) for name, signal in self.inputs.items()),
            *(Port(name, "output", len(signal)) for name, signal in self.outputs.items()),
        )

    def create_input_bursts(self) -> wiring.PureInterface:
        """Return wires for the output of the line scheduler, which depends on the datapath."""
        return create_scheduled_signature(self.geometry, self.input_bits).create(path=("load",))

    def build_input_planes(self, bursts: wiring.PureInterface) -> RowStream:
        """Return the stream of `bursts` with one decoded plane for each of `input_ranges`."""
        pipeline = self.pipeline
        planes: dict[str, list[PipelineValue]] = {}
        for (name, limits), field in zip(self.input_ranges.items(), self.input_fields, strict=True):
            planes[name] = []
            for lane, word in enumerate(unpack_field(self.geometry, bursts, field)):
                word = pipeline.ensure_registered(word.rename(f"{name}_word_lane{lane}"))
                if not self.has_raw_ports:
                    word = extract_grey_level(pipeline, self.hardware, word)
                if field.name == "mask":
                    value = decode_mask(self.network, word, is_raw=self.has_raw_ports)
                else:
                    value = self.parameters.decode_input(pipeline, field.name, word, limits)
                planes[name].append(value)
        return create_row_stream(self.geometry, bursts).advance_pipeline(pipeline, planes)

    def add_line_scheduler(
        self, bursts: wiring.PureInterface, flush_row_count: int
    ) -> LineScheduler:
        """Add the scheduler that converts the frames of the input port to `bursts`."""
        m = self.m
        scheduler = LineScheduler(
            self.pipeline.library, self.geometry, self.input_bits, flush_row_count
        )
        self.pipeline.library.add_component(m, "line_scheduler", scheduler)
        wiring.connect(m, self.framer.output, scheduler.input)
        wiring.connect(m, self.framer.frame_size, scheduler.frame_size)
        wiring.connect(m, scheduler.output, wiring.flipped(bursts))
        m.d.comb += self.framer.can_accept.eq(scheduler.can_accept)
        return scheduler

    def add_output_port(self, source: StageOutput) -> OutputFifo:
        """Add `m_axis_*`, `frame_done` and `settled`, for the last layer's state in `source`."""
        return self.add_result_port(source, self.encode_results(source))

    def encode_results(self, source: StageOutput) -> list[PipelineValue]:
        """Return the grey level or the raw word of each lane of the last layer in `source`."""
        pipeline = self.pipeline
        plane = format_state_plane(len(self.network.layers) - 1)
        stream = self.parameters.decode_states(pipeline, source.stream)
        values = stream.planes[plane].values
        if recoder := self.parameters.approved.recoder:
            values = apply_recoder(pipeline, recoder, stream, self.network.layers[-1])
        if self.has_raw_ports:
            state_format = ValueFormat(self.network.layers[-1].state_range)
            values = [value.convert_format(state_format) for value in values]
        else:
            values = [self.parameters.encode_output_pixel(pipeline, value) for value in values]
        return values

    def format_output_lane(self, lane: Value) -> Value:
        """Return the bits on the output port for one value of `encode_results`."""
        if self.has_raw_ports:
            return resize_signed(lane, self.output_field.bits).as_unsigned()
        return pack_grey_level(self.hardware, lane)

    def add_raster_inputs(self) -> None:
        """Add `vid_in_*`, the input port of native video."""
        for name in RASTER_SIGNALS:
            self.add_input(f"vid_in_{name}", self.input_bits if name == "data" else 1)

    def add_result_port(self, source: StageOutput, values: Sequence[PipelineValue]) -> OutputFifo:
        """Add the same ports for `values`, which are the pixels or raw words of each lane."""
        pipeline = self.pipeline
        planes = {"result": values, "unsettled": source.unsettled}
        fifo = self._add_output_fifo(source.stream.advance_pipeline(pipeline, planes))
        beat = fifo.output.payload
        lanes = split_value(beat.data, values[0].format.width, self.geometry.lane_count)
        data = Cat(map(self.format_output_lane, lanes))
        self.add_output("m_axis_tdata", data)
        self.add_output("m_axis_tvalid", fifo.output.valid)
        self.add_output("m_axis_tuser", beat.user)
        self.add_output("m_axis_tlast", beat.last)
        self.add_output("frame_done", fifo.frame_done)
        self.add_output("settled", fifo.settled)
        self.m.d.comb += fifo.output.ready.eq(self.add_input("m_axis_tready"))
        return fifo

    def connect_size_controller(self, frame_finished: Value, datapath_idle: Value) -> None:
        """Drive the inputs from which the framer knows when a run-time size may change."""
        self.m.d.comb += self.framer.frame_finished.eq(frame_finished)
        self.m.d.comb += self.framer.datapath_idle.eq(datapath_idle)

    def connect_parameters(self) -> None:
        """Connect the parameter source. Call it once the datapath and the output port exist."""
        frames = FrameEvents(
            self._build_empty_flag, self.outputs["frame_done"], self.sync_reset, self.framer.hold
        )
        self.parameters.connect(self, self.pipeline, frames)

    def add_probes(self, streams: Sequence[RowStream]) -> tuple[Probe, ...]:
        """Add named wires for the states in `streams`, in which index k holds x(k)."""
        return tuple(
            self._add_probe(step, stream, row_index)
            for step, stream in enumerate(streams)
            for row_index in range(self.geometry.rows_per_burst)
        )

    def _build_empty_flag(self) -> Value:
        started = self.framer.frame_started
        frames_in_flight = LevelCounter(
            self.m, "frames_in_flight", MAX_FRAMES_IN_FLIGHT, started, self.outputs["frame_done"]
        )
        return frames_in_flight.empty & ~started

    def _add_probe(self, step: int, stream: RowStream, row_index: int) -> Probe:
        lanes_per_row = self.geometry.lanes_per_row
        rows_per_burst = self.geometry.rows_per_burst
        prefix = f"step{step}_row{row_index}" if rows_per_burst > 1 else f"step{step}"
        state_wires = []
        for layer_index, layer in enumerate(self.network.layers):
            plane = format_state_plane(layer_index)
            states = stream.planes[plane].values[row_index * lanes_per_row :][:lanes_per_row]
            bits = Cat(resize_signed(x.bits, layer.state_bits) for x in states)
            state_wires.append(add_wire(self.m, bits, f"{prefix}_{plane}").name)
        valid = stream.get_valid(self.pipeline, row_index).bits & ~self.domain.rst
        return Probe(
            step=step,
            valid=add_wire(self.m, valid, f"{prefix}_valid").name,
            states=tuple(state_wires),
            encodings=tuple(
                layer.state_encoding for layer in self.parameters.create_coefficients()
            ),
            lanes=lanes_per_row,
            first_row=(row_index - stream.row_latency) % rows_per_burst,
            row_stride=rows_per_burst,
        )

    def _count_field_bits(self, value_bits: int) -> int:
        """Return the width of one lane of `tdata`. A raw word is extended to a multiple of 8."""
        return -(-value_bits // 8) * 8 if self.has_raw_ports else self.hardware.pixel_field_bits

    def _add_clock_and_reset(self) -> Value:
        """Add `aclk` and `aresetn`, and return the inverse of `aresetn`."""
        self.inputs["aclk"] = self.domain.clk
        self.domain.clk.name = "aclk"
        sync_reset = add_wire(self.m, ~self.add_input("aresetn"), "sync_reset")
        # The domain's reset is registered, and lasts one cycle longer than the port's.
        domain_reset = Signal(name="domain_reset", init=1, reset_less=True)
        self.m.d.sync += domain_reset.eq(sync_reset | self.pipeline.delay_bits(sync_reset, 1))
        self.m.d.comb += self.domain.rst.eq(domain_reset)
        return sync_reset

    @override
    def _get_inline_logic(self) -> Elaboratable:
        return ResetInserter(self.domain.rst)(self.m)

    def _add_input_port(self) -> None:
        m = self.m
        framer = InputFramer(
            self.pipeline.library,
            self.geometry,
            self.input_bits,
            packet_is_frame=self.packet_is_frame,
        )
        self.pipeline.library.add_component(m, "input_framer", framer)
        sideband_bits = self.input_bits // 2 if self.parameters.has_sideband else 0
        data: Value = self.add_input("s_axis_tdata", self.input_bits - sideband_bits)
        if sideband_bits:
            data = Cat(data, self.add_input(SIDEBAND_PORT, sideband_bits))
        m.d.comb += [
            framer.input.payload.data.eq(data),
            framer.input.valid.eq(self.add_input("s_axis_tvalid")),
            framer.input.payload.user.eq(self.add_input("s_axis_tuser")),
            framer.input.payload.last.eq(self.add_input("s_axis_tlast")),
            framer.sync_reset.eq(self.sync_reset),
        ]
        if self.geometry.has_runtime_size:
            m.d.comb += [
                framer.frame_width.eq(self.add_input("frame_width", DIMENSION_BITS)),
                framer.frame_height.eq(self.add_input("frame_height", DIMENSION_BITS)),
            ]
        self.add_output("s_axis_tready", framer.input.ready)
        self.add_output("frame_error", framer.error)
        self.framer = framer

    def _add_output_fifo(self, source: RowStream) -> OutputFifo:
        """Add the FIFO for the planes `result` (one value a lane) and `unsettled` (one a row)."""
        m = self.m
        data = Cat(value.bits for value in source.planes["result"].values)
        unsettled = Cat(flag.bits[0] for flag in source.planes["unsettled"].values)
        fifo = OutputFifo(
            self.pipeline.library,
            self.geometry,
            len(data),
            cycle_latency=source.cycle_latency,
            row_latency=source.row_latency,
            packet_is_frame=self.packet_is_frame,
        )
        self.pipeline.library.add_component(m, "output_fifo", fifo)
        drive_bursts(m, fifo.input, source)
        wiring.connect(m, self.framer.frame_size, fifo.frame_size)
        m.d.comb += [
            fifo.input.data.eq(data),
            fifo.input.unsettled.eq(unsettled),
            fifo.sync_reset.eq(self.sync_reset),
        ]
        return fifo


class DesignTop(VideoTop, ABC):
    """The top module of a single design. A subclass sets the attributes in its constructor.

    Attributes:
        stage_count: The number of stages.
        arithmetic_units: The bias and the cell module of each layer.
        probes: The wires that show x(0) and the output of each stage.
        latency: See `Core.latency`.
        frame_period: See `Core.frame_period`.
    """

    stage_count: int
    arithmetic_units: tuple[tuple[BiasUnit, CellUnit], ...]
    probes: tuple[Probe, ...]
    latency: int
    frame_period: int

    @abstractmethod
    def create_core(self, approved: Approved) -> DesignCore:
        """Convert the module to Verilog, and return it as the core of `approved`."""

    def _collect_core_fields(self, approved: Approved) -> dict[str, Any]:
        """Return the fields that every `DesignCore` has, by name."""
        library = self.pipeline.library
        return {
            "top": self.name,
            "verilog": library.generate_verilog(),
            "top_factory": self.factory,
            "primitives": frozenset(library.primitives),
            "repeated_modules": frozenset(
                name for name, count in library.instance_counts.items() if count > 1
            ),
            "approved": approved,
            "stages": self.stage_count,
            "lanes": self.geometry.lane_count,
            "ports": self.ports,
            "input_fields": self.input_fields[: -1 if self.parameters.has_sideband else None],
            "output_field": self.output_field,
            "latency": self.latency,
            "frame_period": self.frame_period,
            "min_size": self.geometry.min_size,
            "probes": self.probes,
            "arithmetic": self.arithmetic_units,
            "registers": self.parameters.register_map,
            "multipliers": tuple(library.multipliers.values()),
            "fifo_sizes": tuple(library.fifo_sizes),
        }


def _compute_input_range(network: Network, plane: ImagePlane) -> Interval:
    """Return the range of the raw words of `plane`."""
    unit_range = Interval.from_magnitude(network.layers[0].one)
    match plane:
        case "input" | "bias" | "mask":
            return unit_range
        case "second-image":
            ranges = (layer.state_range for layer in network.layers if layer.initial == plane)
            return reduce(Interval.hull, ranges, unit_range)
        case _:
            assert_never(plane)
