# amaranth: UnusedElaboratable=no
"""The top module of a frame engine: a chain of stages in a loop through a frame buffer."""

from dataclasses import replace
from itertools import zip_longest
from typing import override

from amaranth import Mux, Signal
from amaranth.lib import wiring

from dtcnn.approval import Approved
from dtcnn.planning.fifo_depths import MAX_BURST_BEATS
from dtcnn.planning.geometry import SIDEBAND_LEAD_CYCLES, StreamGeometry
from dtcnn.planning.layer_plan import count_halo_rows, list_dropped_images, list_g_plane_operands
from dtcnn.planning.memories import FrameMemoryMap
from dtcnn.planning.plane_stencil import PlaneStencil, create_stencils
from dtcnn.planning.stream_planes import format_g_plane
from dtcnn.planning.value_format import FLAG_FORMAT, ValueFormat
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.cell import BiasUnit
from dtcnn_rtl.datapath.row_stream import PlaneBeat, RowStream
from dtcnn_rtl.datapath.sliding_window import SlidingWindow
from dtcnn_rtl.datapath.stage import Stage, StageOutput, add_g_planes
from dtcnn_rtl.datapath.values import ZERO, PipelineValue
from dtcnn_rtl.engine.axi_master import compute_bus_bits
from dtcnn_rtl.engine.configuration import compute_engine_geometry, compute_step_limit
from dtcnn_rtl.engine.core import EngineCore, EngineInfo
from dtcnn_rtl.engine.frame_loop import WRITE_CYCLES, FrameLoopTop, PassExit
from dtcnn_rtl.engine.sequencer import Sequencer, count_last_pass_stages, create_phase_signature
from dtcnn_rtl.lib.logic import add_register, mask_value
from dtcnn_rtl.registers.parameter_source import ParameterSource
from dtcnn_rtl.video.streams import create_burst_signature, create_row_stream


class EngineTop(FrameLoopTop):
    """The top module of an engine with `stage_count` stages.

    The frame buffer holds the planes that a stage reads. If a plane of g depends on other rows of
    an image, the first pass computes every plane of g, and until then their fields hold the images.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        parameters: ParameterSource,
        geometry: StreamGeometry,
        stage_count: int,
    ) -> None:
        approved = parameters.approved
        halo_rows = count_halo_rows(approved.network, stage_count)
        geometry = compute_engine_geometry(geometry, halo_rows)
        super().__init__(library, parameters, geometry)
        self.stage_count = stage_count
        pipeline = self.pipeline
        is_external = self.hardware.memory == "axi"
        step_limit = compute_step_limit(approved, stage_count)
        stops_early = approved.design.steps is None
        memory_map = FrameMemoryMap(geometry, halo_rows, MAX_BURST_BEATS if is_external else 1)
        # The sequencer and the reader depend on the latency of the logic that they drive.
        phase = create_phase_signature(step_limit).create(path=("phase",))
        read_bursts = create_burst_signature(geometry).create(path=("read",))
        self._phase = phase
        self._coefficients = parameters.create_coefficients()
        self._g_ranges = {
            format_g_plane(index): coefficients.g_range
            for index, coefficients in enumerate(self._coefficients)
            if coefficients.has_g_plane
        }
        self._first_pass_fields = self._assign_first_pass_fields()

        # From the input port to the frame buffer.
        load_bursts = self.create_input_bursts()
        scheduler = self.add_line_scheduler(load_bursts, flush_row_count=0)
        bias_units, load_stream = self._build_load_stream(load_bursts)
        self._stored_formats = {name: plane.format for name, plane in load_stream.planes.items()}
        for name in self._g_ranges.keys() & self._first_pass_fields:
            g_format = ValueFormat(self._g_ranges[name])
            self._stored_formats[name] = self._stored_formats[name].compute_hull(g_format)

        # From the frame buffer through the stages.
        read_data = Signal(len(self._pack_word(load_stream)), name="frame_read_data")
        read_stream = create_row_stream(geometry, read_bursts).advance_pipeline(
            pipeline, self._unpack_word(read_data)
        )
        stage_input = read_stream.gate_rows(phase.stepping)
        if self._first_pass_fields:
            bias_units, stage_input = self._add_first_pass_bias(stage_input, load_stream)
        stage = Stage(library, stage_input, self._coefficients)
        outputs, exits = self._connect_stages(
            stage, stage_input, count_last_pass_stages(stage_count, step_limit)
        )
        exit_streams = [output.stream.gate_rows(enable) for output, enable in exits]
        write_streams = [
            self._align_rows(stream, f"exit{number}_")
            for number, stream in enumerate(exit_streams, 1)
        ]
        row_latency = write_streams[-1].row_latency
        reader = self._add_frame_reader(memory_map, read_bursts, row_latency)
        unsettled, exit_latency = self._collect_unsettled_flags(exits, exit_streams)
        max_latency = max(load_stream.cycle_latency, exit_latency)
        drain_cycles = max_latency + SIDEBAND_LEAD_CYCLES + WRITE_CYCLES
        sequencer = Sequencer(stage_count, step_limit, drain_cycles, stops_early=stops_early)
        self.pipeline.library.add_component(self.m, "sequencer", sequencer)
        wiring.connect(self.m, sequencer.phase, wiring.flipped(phase))
        self.m.d.sync += sequencer.unsettled.eq(unsettled)

        frame_buffer = self._add_frame_buffer(memory_map, len(read_data), drain_cycles)
        write_streams.insert(0, load_stream)
        if is_external and geometry.rows_per_burst > 1:
            write_streams = list(map(self._clear_unused_rows, write_streams))
        self._merge_writes(write_streams, frame_buffer)

        # From the frame buffer to the output port.
        frame_unsettled = PipelineValue(~phase.settled | phase.failed, FLAG_FORMAT)
        unload_stream = read_stream.gate_rows(phase.unloading)
        row_flags = [frame_unsettled] * geometry.rows_per_burst
        output_fifo = self.add_output_port(StageOutput(unload_stream, row_flags))
        self.add_output("steps", sequencer.reported_steps)
        self.m.d.comb += read_data.eq(frame_buffer.read_data)
        self._connect_flow_control(sequencer, scheduler, reader, frame_buffer, output_fifo)

        self.arithmetic_units = stage.list_arithmetic_units(bias_units)
        self.probes = self.add_probes([load_stream, *(output.stream for output in outputs)])
        self.connect_parameters()

        self._engine_info = EngineInfo(
            step_limit=step_limit,
            stops_early=stops_early,
            word_count=memory_map.word_count,
            word_bits=len(read_data),
            bus_bits=compute_bus_bits(len(read_data)) if is_external else None,
        )

        burst_period = geometry.burst_cycles + reader.gap_cycles
        turnaround_cycles = drain_cycles + sequencer.LATENCY_CYCLES + reader.LATENCY_CYCLES
        pass_bursts = geometry.count_bursts(halo_rows + geometry.max_height + row_latency)
        self.frame_period = pass_bursts * burst_period - reader.gap_cycles + turnaround_cycles - 1
        load_cycles = self._count_load_cycles() + turnaround_cycles
        unload_latency = halo_rows * burst_period + output_fifo.latency
        self.latency = load_cycles + self.frame_period + unload_latency

    @override
    def create_core(self, approved: Approved) -> EngineCore:
        return EngineCore(engine=self._engine_info, **self._collect_core_fields(approved))

    def _align_rows(self, stream: RowStream, prefix: str) -> RowStream:
        """Return `stream` delayed so that a frame starts in row 0 of a burst, as it is stored."""
        row_count = -stream.row_latency % self.geometry.rows_per_burst
        if not row_count:
            return stream
        # A window delays every plane by the rows that a stencil needs below its centre.
        stencil = PlaneStencil(plane="", offsets=((row_count, 0),), boundary=0)
        return SlidingWindow(self.pipeline, stream, [stencil], {}, prefix).centre_stream

    def _clear_unused_rows(self, stream: RowStream) -> RowStream:
        """Return `stream` with zeros after a frame's last row, so that no bus carries X."""
        geometry = self.geometry
        valid_flags = [
            stream.get_valid(self.pipeline, lane // geometry.lanes_per_row).bits
            for lane in range(geometry.lane_count)
        ]
        planes = {
            name: PlaneBeat(
                [
                    replace(value, bits=mask_value(value.bits, valid).as_signed())
                    for value, valid in zip(plane.values, valid_flags, strict=True)
                ]
            )
            for name, plane in stream.planes.items()
            if not plane.format.is_constant
        }
        return replace(stream, planes={**stream.planes, **planes})

    def _assign_first_pass_fields(self) -> dict[str, str | None]:
        """Return the image that each field of the frame buffer holds until the first pass, if any.

        The fields are the planes of g, and one more for each further image. The result is empty if
        no g needs a line buffer, in which case g is computed while the frame loads.
        """
        stencils = [
            stencil
            for operands in list_g_plane_operands(self._coefficients)
            for stencil in create_stencils(
                operands, self.network.layers[operands.layer_index].boundary
            ).values()
        ]
        if not any(stencil.compute_row_latency(rows_per_burst=1) for stencil in stencils):
            return {}
        read_planes = {stencil.plane for stencil in stencils}
        images = [name for name in list_dropped_images(self.network) if name in read_planes]
        return {
            g_plane or f"first_pass_{image}": image
            for g_plane, image in zip_longest(self._g_ranges, images)
        }

    def _build_load_stream(
        self, bursts: wiring.PureInterface
    ) -> tuple[dict[int, BiasUnit], RowStream]:
        """Return the bias modules, unless the first pass has them, and the stream to store."""
        stream = self.build_input_planes(bursts)
        bias_units: dict[int, BiasUnit] = {}
        if self._first_pass_fields:
            zeros = PlaneBeat([ZERO] * self.geometry.lane_count)
            fields = {
                name: stream.planes[image] if image else zeros
                for name, image in self._first_pass_fields.items()
            }
            stream = replace(stream, planes={**stream.planes, **fields})
        else:
            bias_units, stream = add_g_planes(self.pipeline, stream, self._coefficients)
        return bias_units, self.parameters.initialise_states(self.pipeline, stream)

    def _add_first_pass_bias(
        self, source: RowStream, load_stream: RowStream
    ) -> tuple[dict[int, BiasUnit], RowStream]:
        """Compute the planes of g during the first pass, and pass them through afterwards."""
        first_pass = add_register(self.m, self._phase.step_count == 0, "first_pass")
        planes = dict(source.planes)
        for name, image in self._first_pass_fields.items():
            stored = planes.pop(name)
            if name in self._g_ranges:
                planes[f"stored_{name}"] = stored
            if image:
                image_format = load_stream.planes[name].format
                planes[image] = PlaneBeat.from_values(
                    [value.convert_format(image_format) for value in stored.values]
                )
        bias_units, stream = add_g_planes(
            self.pipeline, replace(source, planes=planes), self._coefficients
        )
        values = {
            name: stream.planes[name].values for name in source.planes if name in stream.planes
        }
        for name in self._g_ranges:
            if stream.planes[name].format.is_constant:
                continue
            pairs = zip(values[name], stream.planes[f"stored_{name}"].values, strict=True)
            values[name] = [
                PipelineValue(
                    Mux(first_pass, computed.bits, stored.convert_format(computed.format).bits),
                    computed.format,
                    is_combinational=True,
                    label=f"{name}_lane{lane}",
                )
                for lane, (computed, stored) in enumerate(pairs)
            ]
        return bias_units, stream.advance_pipeline(self.pipeline, values)

    def _connect_stages(
        self, stage: Stage, stream: RowStream, last_pass_stages: int
    ) -> tuple[list[StageOutput], list[PassExit]]:
        """Instantiate the stages. Return all their outputs, and those at which a pass can end."""
        phase = self._phase
        outputs = []
        exits = []
        for step in range(1, self.stage_count + 1):
            outputs.append(stage.connect_instance(self.pipeline, f"stage{step}", stream))
            stream = outputs[-1].stream
            if step == last_pass_stages < self.stage_count:
                exits.append(PassExit(outputs[-1], phase.last_pass))
                stream = stream.gate_rows(~phase.last_pass)
        return outputs, [*exits, PassExit(outputs[-1], phase.stepping)]
