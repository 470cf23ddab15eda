# amaranth: UnusedElaboratable=no
"""The top module of a processor: the engine's frame loop, with several images in each word."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

from amaranth import Cat, Const, Signal, Value
from amaranth.lib import wiring

from dtcnn.approval import Approved
from dtcnn.errors import InputError
from dtcnn.fixed_point.interval import Interval
from dtcnn.planning.bits import round_up_to_power_of_two
from dtcnn.planning.fifo_depths import MAX_BURST_BEATS
from dtcnn.planning.geometry import SIDEBAND_LEAD_CYCLES, StreamGeometry
from dtcnn.planning.layer_plan import count_halo_rows
from dtcnn.planning.memories import FrameMemoryMap
from dtcnn.planning.stream_planes import format_state_plane, format_stream_plane
from dtcnn.planning.value_format import FLAG_FORMAT, ValueFormat
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.cell import BiasUnit, LayerCoefficients
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.row_stream import PlaneBeat, RowStream
from dtcnn_rtl.datapath.stage import Stage, StageOutput, add_g_planes
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.engine.axi_master import compute_bus_bits
from dtcnn_rtl.engine.configuration import compute_engine_geometry, compute_step_limit
from dtcnn_rtl.engine.core import EngineInfo
from dtcnn_rtl.engine.frame_loop import WRITE_CYCLES, FrameLoopTop, PassExit
from dtcnn_rtl.engine.sequencer import create_phase_signature
from dtcnn_rtl.lib.fifo import Fifo
from dtcnn_rtl.lib.logic import add_register, add_wire, mask_value
from dtcnn_rtl.processor.core import ProcessorCore, TaskWires
from dtcnn_rtl.processor.instruction_set import MAX_WORD, SOURCE_FIELDS
from dtcnn_rtl.processor.parameter_source import InstructionParameters
from dtcnn_rtl.video.line_scheduler import unpack_field
from dtcnn_rtl.video.streams import create_burst_signature, create_row_stream

_STATE_PLANE = format_state_plane(0)
_STORED_STATE_PLANE = f"stored_{_STATE_PLANE}"
_PIXEL_BITS = 8
_PIXEL_FORMAT = ValueFormat(Interval.from_word_bits(_PIXEL_BITS))
_PIXELS_PLANE = "pixels"


class ProcessorTop(FrameLoopTop):
    """The top module of a processor with `stage_count` stages.

    A word of the frame buffer holds every image and x. Each pass stores the previous task's result,
    selects the current instruction's images, computes g from them, and steps x. The images go round
    the stages through a FIFO. A stage that must take no step gets eta = 0.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        parameters: InstructionParameters,
        geometry: StreamGeometry,
        stage_count: int,
    ) -> None:
        if geometry.rows_per_burst > 1:
            raise InputError(
                f"a processor takes one row at a time, got rows = {geometry.rows_per_burst};"
                " set rows = 1 under [hardware]"
            )
        halo_rows = count_halo_rows(parameters.approved.network, stage_count)
        geometry = compute_engine_geometry(geometry, halo_rows)
        super().__init__(library, parameters, geometry)
        m = self.m
        pipeline = self.pipeline
        self.stage_count = stage_count
        self._parameters = parameters
        instruction_set = parameters.instruction_set
        is_external = self.hardware.memory == "axi"
        memory_map = FrameMemoryMap(geometry, halo_rows, MAX_BURST_BEATS if is_external else 1)
        phase = create_phase_signature(MAX_WORD).create(path=("phase",))
        read_bursts = create_burst_signature(geometry).create(path=("read",))
        self._phase = phase
        self._current = parameters.create_pass_wires()
        self._image_planes = [f"image{index}" for index in range(instruction_set.image_count)]
        self._stored_formats = dict.fromkeys(self._image_planes, _PIXEL_FORMAT)
        self._stored_formats[_STATE_PLANE] = ValueFormat(self.network.layers[0].state_range)
        # These parts need other values of some configuration inputs than the instruction's fields.
        result_pipeline = PipelineBuilder(m, library)
        stage_pipelines = [PipelineBuilder(m, library) for _ in range(stage_count)]

        # From the input port to the frame buffer.
        load_bursts = self.create_input_bursts()
        scheduler = self.add_line_scheduler(load_bursts, flush_row_count=0)
        load_stream = self._build_load_stream(load_bursts)

        # From the frame buffer through the stages.
        read_data = Signal(len(self._pack_word(load_stream)), name="frame_read_data")
        read_stream = create_row_stream(geometry, read_bursts).advance_pipeline(
            pipeline, self._unpack_word(read_data)
        )
        stored_stream, result_wires = self._store_result(read_stream, result_pipeline)
        source_stream = self._select_sources(stored_stream)
        stepping_stream = source_stream.gate_rows(phase.stepping)
        coefficients = parameters.create_coefficients()
        bias_units, stage_input = self._build_stage_input(stepping_stream, coefficients)
        stage = Stage(library, stage_input, coefficients)
        outputs = []
        stream = stage_input
        for step, stage_pipeline in enumerate(stage_pipelines, 1):
            outputs.append(stage.connect_instance(stage_pipeline, f"stage{step}", stream))
            stream = outputs[-1].stream
        exit_stream = self._bypass_stages(self._copy_image(stepping_stream), stream)
        reader = self._add_frame_reader(memory_map, read_bursts, stream.row_latency)
        unsettled, flag_latency = self._select_unsettled_flag(outputs)
        max_latency = max(exit_stream.cycle_latency, flag_latency)
        drain_cycles = max_latency + SIDEBAND_LEAD_CYCLES + WRITE_CYCLES

        sequencer = parameters.add_sequencer(pipeline, drain_cycles)
        wiring.connect(m, sequencer.phase, wiring.flipped(phase))
        wiring.connect(m, sequencer.current, wiring.flipped(self._current))
        m.d.sync += sequencer.unsettled.eq(unsettled)
        m.d.sync += sequencer.differs.eq(self._compare_sources(stepping_stream))
        parameters.drive_config_inputs(
            result_pipeline, "result", {"positive": self._current.result_positive}
        )
        self._configure_stages(stage_pipelines)
        frame_buffer = self._add_frame_buffer(memory_map, len(read_data), drain_cycles)
        self._merge_writes([load_stream, exit_stream], frame_buffer)

        # From the frame buffer to the output port.
        frame_unsettled = PipelineValue(add_wire(m, ~phase.settled, "frame_unsettled"), FLAG_FORMAT)
        unload_stream = source_stream.gate_rows(phase.unloading)
        output_fifo = self.add_result_port(
            StageOutput(unload_stream, [frame_unsettled]), unload_stream.planes["input"].values
        )
        self.add_output("steps", sequencer.reported_steps)
        m.d.comb += read_data.eq(frame_buffer.read_data)
        self._connect_flow_control(sequencer, scheduler, reader, frame_buffer, output_fifo)

        self.arithmetic_units = stage.list_arithmetic_units(bias_units)
        enables = zip(outputs, self._current.stage_enables, strict=True)
        self.probes = self.add_probes(
            [
                stage_input.gate_rows(self._current.first_pass),
                *(output.stream.gate_rows(enable) for output, enable in enables),
            ]
        )
        self._task_wires = TaskWires(
            *result_wires,
            done=add_wire(m, sequencer.task_done, "task_done").name,
            settled=add_wire(m, sequencer.task_settled, "task_settled").name,
            steps=add_wire(m, phase.step_count, "task_steps").name,
        )
        self.connect_parameters()

        own_design = instruction_set.approved
        self._engine_info = EngineInfo(
            step_limit=compute_step_limit(own_design, stage_count=1),
            stops_early=own_design.design.steps is None,
            word_count=memory_map.word_count,
            word_bits=len(read_data),
            bus_bits=compute_bus_bits(len(read_data)) if is_external else None,
        )
        row_period = geometry.beats_per_line + reader.gap_cycles
        turnaround_cycles = drain_cycles + sequencer.PASS_LATENCY_CYCLES + reader.LATENCY_CYCLES
        pass_rows = halo_rows + geometry.max_height + stream.row_latency
        self.frame_period = pass_rows * row_period - reader.gap_cycles + turnaround_cycles - 1
        self._instruction_cycles = sequencer.instruction_cycles
        boot_cycles = len(parameters.boot_program.instructions) * self._instruction_cycles
        load_cycles = self._count_load_cycles() + turnaround_cycles
        unload_latency = halo_rows * row_period + output_fifo.latency
        self.latency = load_cycles + boot_cycles + self.frame_period + unload_latency

    @override
    def create_core(self, approved: Approved) -> ProcessorCore:
        core_fields = self._collect_core_fields(approved)
        # The parameters are fields of instructions, and have no addresses of their own.
        core_fields["registers"] = None
        return ProcessorCore(
            engine=self._engine_info,
            boot_program=self._parameters.boot_program,
            task_wires=self._task_wires,
            instruction_cycles=self._instruction_cycles,
            **core_fields,
        )

    def _build_load_stream(self, bursts: wiring.PureInterface) -> RowStream:
        """Return the stream of `bursts` with each input field as the image of its index."""
        planes = {
            name: unpack_field(self.geometry, bursts, field)
            for name, field in zip(self._image_planes, self.input_fields, strict=False)
        }
        return create_row_stream(self.geometry, bursts).advance_pipeline(self.pipeline, planes)

    def _select_lanes(
        self,
        default: Sequence[PipelineValue],
        cases: Sequence[tuple[Value, Sequence[PipelineValue]]],
        name: str,
    ) -> list[PipelineValue]:
        """Return the lanes of the case whose condition is high, or else `default`.

        The conditions are constant during a pass, and all lanes are valid in cycle 0.
        """
        flags = [
            PipelineValue(
                add_register(self.m, condition, f"{name}_select{index}"),
                FLAG_FORMAT,
                is_static=True,
            )
            for index, (condition, _) in enumerate(cases)
        ]
        return [
            self.pipeline.select_value(
                value,
                [(flag, lanes[lane]) for flag, (_, lanes) in zip(flags, cases, strict=True)],
                0,
                f"{name}_lane{lane}",
            )
            for lane, value in enumerate(default)
        ]

    def _replace_image(
        self, source: RowStream, select: Value, plane: str, prefix: str
    ) -> dict[str, list[PipelineValue]]:
        """Return the images of `source`, with `plane` in the one that `select` has a bit for."""
        return {
            name: self._select_lanes(
                source.planes[name].values,
                [(is_selected, source.planes[plane].values)],
                f"{prefix}_{name}",
            )
            for name, is_selected in zip(self._image_planes, select, strict=True)
        }

    def _store_result(
        self, source: RowStream, result_pipeline: PipelineBuilder
    ) -> tuple[RowStream, tuple[str, str]]:
        """Return `source` with the previous task's result in its image.

        Also return the names of the wires that show that result: its valid flag and its pixels.
        """
        pipeline = self.pipeline
        planes = {name: plane.values for name, plane in source.planes.items()}
        pixels = [
            self.parameters.encode_output_pixel(result_pipeline, x) for x in planes[_STATE_PLANE]
        ]
        stream = source.advance_pipeline(pipeline, planes | {_PIXELS_PLANE: pixels})
        select = self._current.store_select
        valid = stream.get_valid(pipeline, 0).bits & select.any() & ~self.domain.rst
        wires = (
            add_wire(self.m, valid, "task_result_valid").name,
            add_wire(self.m, stream.planes[_PIXELS_PLANE].bits, "task_result").name,
        )
        images = self._replace_image(stream, select, _PIXELS_PLANE, "updated")
        states = {_STATE_PLANE: stream.planes[_STATE_PLANE].values}
        return stream.advance_pipeline(pipeline, images | states), wires

    def _select_sources(self, source: RowStream) -> RowStream:
        """Return `source`, and under the name of each image plane the pixels of its image."""
        planes = {name: plane.values for name, plane in source.planes.items()}
        first_image, *other_images = (planes[name] for name in self._image_planes)
        for plane, field_name in SOURCE_FIELDS.items():
            field = getattr(self._current.fields, field_name)
            cases = [(field == index, lanes) for index, lanes in enumerate(other_images, 1)]
            planes[plane] = self._select_lanes(first_image, cases, field_name)
        return source.advance_pipeline(self.pipeline, planes)

    def _copy_image(self, source: RowStream) -> RowStream:
        """Return only the images of `source`, after any copy."""
        images = self._replace_image(source, self._current.copy_select, "input", "copied")
        return source.advance_pipeline(self.pipeline, images)

    def _compare_sources(self, source: RowStream) -> Value:
        """Return, one cycle late, whether a valid beat differs between input and second image."""
        pipeline = self.pipeline
        lanes = zip(
            source.planes["input"].values, source.planes["second-image"].values, strict=True
        )
        differences = Cat(first.bits != second.bits for first, second in lanes)
        differs = add_register(self.m, differences, "lane_differs").any()
        return differs & source.get_valid(pipeline, 0, 1).bits

    def _build_stage_input(
        self, source: RowStream, coefficients: Sequence[LayerCoefficients]
    ) -> tuple[dict[int, BiasUnit], RowStream]:
        """Return the bias module, and the stream of g, the mask, and x or else x(0)."""
        pipeline = self.pipeline
        limits = Interval.from_magnitude(self.network.layers[0].one)
        planes = {
            format_stream_plane(plane): [
                self.parameters.decode_input(pipeline, plane, pixel, limits)
                for pixel in source.planes[plane].values
            ]
            for plane in SOURCE_FIELDS
        }
        planes[_STORED_STATE_PLANE] = source.planes[_STATE_PLANE].values
        decoded = source.advance_pipeline(pipeline, planes)
        bias_units, stream = add_g_planes(pipeline, decoded, coefficients)
        stream = self.parameters.initialise_states(pipeline, stream)
        planes = {name: plane.values for name, plane in stream.planes.items()}
        initial = self._current.first_pass, planes[_STATE_PLANE]
        planes[_STATE_PLANE] = self._select_lanes(
            planes.pop(_STORED_STATE_PLANE), [initial], "pass_state"
        )
        return bias_units, stream.advance_pipeline(pipeline, planes)

    def _bypass_stages(self, images: RowStream, stepped: RowStream) -> RowStream:
        """Return x of `stepped`, with the same cells of `images`, which wait in a FIFO."""
        m = self.m
        pipeline = self.pipeline
        geometry = self.geometry
        data = Cat(plane.bits for plane in images.planes.values())
        in_flight_beats = stepped.row_latency * geometry.beats_per_line + stepped.cycle_latency
        frame_beats = geometry.max_height * geometry.beats_per_line
        depth = round_up_to_power_of_two(min(in_flight_beats, frame_beats))
        fifo = Fifo(pipeline.library, len(data), depth)
        pipeline.library.add_component(m, "image_fifo", fifo)
        push = images.get_valid(pipeline, 0, -1).bits
        pop = stepped.get_valid(pipeline, 0, -2).bits
        m.d.comb += [
            fifo.input.valid.eq(pipeline.delay_bits(push, 1, resettable=True, name="image_push")),
            fifo.input.payload.eq(data),
            fifo.pop.eq(pipeline.delay_bits(pop, 1, resettable=True, name="image_pop")),
            fifo.read_enable.eq(1),
        ]
        planes = {_STATE_PLANE: stepped.planes[_STATE_PLANE].values}
        for index, name in enumerate(images.planes):
            bits = fifo.read_data.word_select(index, _PIXEL_BITS * geometry.lane_count)
            beat = PlaneBeat.from_bits(bits, _PIXEL_FORMAT, geometry.lane_count)
            planes[name] = [
                replace(value, cycle=fifo.read_latency - 1).rename(f"delayed_{name}_lane{lane}")
                for lane, value in enumerate(beat.values)
            ]
        return stepped.advance_pipeline(pipeline, planes)

    def _select_unsettled_flag(self, outputs: Sequence[StageOutput]) -> tuple[Value, int]:
        """Return the unsettled flag of the last enabled stage, and its maximum cycle latency."""
        enables = self._current.stage_enables
        is_last = add_register(self.m, enables & ~(enables >> 1), "last_enabled_stage")
        unsettled: Value = Const(0)
        for step, (output, enable) in enumerate(zip(outputs, is_last, strict=True), 1):
            flag, latency = self._collect_unsettled_flags(
                [PassExit(output, enable)], [output.stream]
            )
            # The stages are far apart, so the flag passes through a register at each.
            unsettled = add_register(
                self.m, unsettled | (flag & enable), f"unsettled_to_stage{step}"
            )
        return unsettled, latency + 1

    def _configure_stages(self, stage_pipelines: Sequence[PipelineBuilder]) -> None:
        """Pass the instruction along the stages, through one register for each."""
        fields = self._current.fields
        for step, stage_pipeline in enumerate(stage_pipelines, 1):
            drivers = {
                name: self.pipeline.delay_bits(getattr(fields, name), step)
                for name in stage_pipeline.config_inputs
            }
            eta = mask_value(drivers["eta"], self._current.stage_enables[step - 1])
            drivers["eta"] = add_register(self.m, eta, f"stage{step}_step_size")
            self._parameters.drive_config_inputs(stage_pipeline, f"stage{step}", drivers)
