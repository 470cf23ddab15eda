"""The streaming chain: one stage for each step, between the input and the output port."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, override

from amaranth.lib import wiring

from dtcnn.approval import Approved
from dtcnn.errors import CheckError
from dtcnn.ir.planes import FrameInputs
from dtcnn.limits import MAX_STAGES
from dtcnn.planning.geometry import StreamGeometry
from dtcnn.schema.design import Design
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.core import CoreDescription, DesignCore, ExternalMemory
from dtcnn_rtl.datapath.stage import Stage, StageOutput, add_g_planes
from dtcnn_rtl.depth import ENGINE_HINT, assess_depth
from dtcnn_rtl.registers.parameter_source import ParameterSource
from dtcnn_rtl.video.top import DesignTop

if TYPE_CHECKING:
    from dtcnn.dynamics.result import Result


@dataclass(frozen=True, kw_only=True)
class ChainCore(DesignCore):
    """A core that streams each frame through its stages once."""

    kind = "chain"

    @property
    @override
    def step_limit(self) -> int:
        return self.stages

    @property
    @override
    def stops_early(self) -> bool:
        return False

    @property
    @override
    def is_multi_pass(self) -> bool:
        return False

    @property
    @override
    def frame_buffer_bits(self) -> int:
        return 0

    @property
    @override
    def external_memories(self) -> tuple[ExternalMemory, ...]:
        return ()

    @property
    @override
    def stored_cell_bits(self) -> int:
        return 0

    @property
    @override
    def in_flight_beats(self) -> int:
        beats_per_line = self.size[0] // self.lanes
        return self.latency + 2 * beats_per_line

    @override
    def count_steps(self, inputs: FrameInputs, max_steps: int | None = None) -> int:
        return self.stages

    @override
    def count_passes(self, steps: int) -> int:
        return 1

    @override
    def compute_latency(self, steps: int) -> int:
        return self.latency

    @override
    def compute_timeout_cycles(self, steps: int) -> int:
        return 0

    @override
    def limit_steps(self, steps: int) -> Design:
        return self.source

    @override
    def validate_result(self, result: Result) -> None:
        super().validate_result(result)
        if self.source.steps is not None or result.settled_step is None:
            return
        required_stages = result.settled_step + 1
        if required_stages <= self.stages:
            return
        hints = [] if self.registers or self.approved.raster else [ENGINE_HINT]
        if required_stages <= MAX_STAGES:
            hints.append(f"stages = {required_stages}")
        hint = f"set {' or '.join(hints)} under [hardware]" if hints else "set steps"
        raise CheckError(
            f"the chain is too short: the image settles at step {result.settled_step:,} and needs"
            f" {required_stages:,} stages, but the chain has {self.stages}; {hint}"
        )

    @override
    def describe(self) -> CoreDescription:
        depth = assess_depth(self.approved, self.stages)
        return self._create_description(depth.to_dict(), f"depth: {depth.message}")

    @override
    def describe_timing(self) -> list[str]:
        return [self._describe_latency()]


class ChainTop(DesignTop):
    """The top module of a chain of `stage_count` stages."""

    def __init__(
        self,
        library: ModuleLibrary,
        parameters: ParameterSource,
        geometry: StreamGeometry,
        stage_count: int,
    ) -> None:
        super().__init__(library, parameters, geometry)
        self.stage_count = stage_count
        pipeline = self.pipeline
        coefficients = parameters.create_coefficients()
        bursts = self.create_input_bursts()
        input_stream = self.build_input_planes(bursts)
        bias_units, biased_stream = add_g_planes(pipeline, input_stream, coefficients)
        initial_stream = parameters.initialise_states(pipeline, biased_stream)
        stage = Stage(library, initial_stream, coefficients)
        outputs = stage.connect_chain(pipeline, initial_stream, stage_count)
        self.arithmetic_units = stage.list_arithmetic_units(bias_units)
        self.probes = self.add_probes([initial_stream, *(output.stream for output in outputs)])
        self._connect_datapath(bursts, outputs[-1])

    def _connect_datapath(self, bursts: wiring.PureInterface, source: StageOutput) -> None:
        """Connect the datapath from `bursts` to `source` to the ports, and set the timing."""
        geometry = self.geometry
        output_fifo = self.add_output_port(source)

        row_latency = source.stream.row_latency
        scheduler = self.add_line_scheduler(bursts, row_latency)
        self.m.d.comb += scheduler.burst_allowed.eq(output_fifo.can_accept)
        self.connect_size_controller(output_fifo.frame_done, scheduler.idle)
        self.connect_parameters()

        self.frame_period = self._compute_frame_period(row_latency)
        self.latency = (
            self.framer.latency
            + (geometry.first_burst_beats - 1)
            + scheduler.LATENCY_CYCLES
            + row_latency // geometry.rows_per_burst * geometry.full_width_burst_period
            + output_fifo.latency
        )

    @override
    def create_core(self, approved: Approved) -> ChainCore:
        return ChainCore(**self._collect_core_fields(approved))

    def _compute_frame_period(self, row_latency: int) -> int:
        geometry = self.geometry
        burst_count = geometry.count_bursts(geometry.max_height)
        datapath_cycles = burst_count * geometry.full_width_burst_period
        input_cycles = geometry.beats_per_line * geometry.max_height + self.framer.size_check_cycles
        if input_cycles <= datapath_cycles:
            return datapath_cycles
        # The next frame is too late to follow directly, so any pending flush burst has started.
        return datapath_cycles + geometry.full_width_burst_period if row_latency else input_cycles
