"""The cells of a network whose planes carry codes of their value sets."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import override

from dtcnn.ir.network import Network
from dtcnn.ir.planes import OutputPlane
from dtcnn.ir.value_sets import (
    compute_output,
)
from dtcnn.planning.codebook import StateEncoding
from dtcnn.planning.narrow_plan import G_KEY, NarrowPlan, plan_narrow_layers
from dtcnn.planning.stream_planes import format_state_plane, format_stream_plane
from dtcnn.planning.value_format import BIT_FORMAT, FLAG_FORMAT, ValueFormat
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.cell import (
    MASK_PORT,
    NEXT_STATE_PORT,
    STATE_PORT,
    UNSETTLED_PORT,
    BiasUnit,
    CellUnit,
    LayerCoefficients,
)
from dtcnn_rtl.datapath.codebook import build_converter
from dtcnn_rtl.datapath.operand_reader import LaneOperands
from dtcnn_rtl.datapath.output_function import CodedOutput
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.row_stream import RowStream
from dtcnn_rtl.datapath.threshold_sum import build_threshold_sum
from dtcnn_rtl.datapath.values import PipelineValue


@dataclass(frozen=True)
class NarrowCoefficients(NarrowPlan, LayerCoefficients):
    """Builds one layer of a network whose planes carry codes."""

    @property
    @override
    def state_encoding(self) -> StateEncoding:
        return StateEncoding(self.state_codebook, self.stores_output)

    @property
    @override
    def output_function(self) -> CodedOutput:
        layer = self.layer
        outputs = self.codebooks[OutputPlane(layer.index)]
        function = partial(compute_output, layer)
        return CodedOutput(layer.fixed.frac_bits, self.state_codebook, outputs, function)

    @property
    @override
    def image_function(self) -> CodedOutput:
        codebook = self.image_codebook
        return CodedOutput(self.layer.fixed.frac_bits, codebook, codebook, int)

    @override
    def create_bias_unit(self, library: ModuleLibrary, operands: LaneOperands) -> BiasUnit:
        return NarrowBiasUnit(library, self, operands)

    @override
    def create_cell_unit(
        self, library: ModuleLibrary, operands: LaneOperands, g_format: ValueFormat, g_cycle: int
    ) -> CellUnit:
        return NarrowCellUnit(library, self, operands, g_format, g_cycle)

    def build_initial_codes(
        self, pipeline: PipelineBuilder, source: RowStream
    ) -> list[PipelineValue]:
        """Return the code of x(0) for each lane of `source`, which has the codes of the images."""
        initial = self.layer.initial or 0
        codebook = self.state_codebook
        name = f"initial_{format_state_plane(self.layer.index)}"
        if isinstance(initial, int):
            code = PipelineValue.from_constant(codebook.encode(self.get_stored_value(initial)))
            return [code.rename(name).convert_format(codebook.format)] * source.geometry.lane_count
        return [
            build_converter(
                pipeline,
                self.image_codebook,
                code,
                codebook,
                self.get_stored_value,
                f"{name}_lane{lane}",
            )
            for lane, code in enumerate(source.planes[format_stream_plane(initial)].values)
        ]


def create_narrow_coefficients(
    network: Network, *, outputs_state: bool
) -> Sequence[NarrowCoefficients] | None:
    """Return the layers of `plan_narrow_layers`, or None if `network` needs the wide datapath."""
    plans = plan_narrow_layers(network, outputs_state=outputs_state)
    if plans is None:
        return None
    return [
        NarrowCoefficients(plan.layer, plan.h, plan.values, plan.codebooks, plan.stores_output)
        for plan in plans
    ]


class NarrowBiasUnit(BiasUnit):
    """Computes the code of g for one cell per cycle, from the codes of its neighbours."""

    @override
    def _build_bias(self, coefficients: LayerCoefficients) -> PipelineValue:
        assert isinstance(coefficients, NarrowCoefficients)
        codebook = coefficients.g_codebook
        if len(codebook.values) == 1:
            return PipelineValue.from_constant(codebook.first_code)
        inputs: dict[Hashable, PipelineValue] = dict(self.taps.items())
        addends = coefficients.list_addends("bias")
        thresholds = coefficients.g_thresholds
        code = build_threshold_sum(self.pipeline, inputs, addends, thresholds, codebook, "bias")
        return self.pipeline.ensure_registered(code)


class NarrowCellUnit(CellUnit):
    """Computes one step for one cell per cycle. Its ports are those of `CellUnit`, as codes.

    `x` and `x_next` are codes of the layer's `state_codebook`.
    """

    @override
    def _build_step(self, coefficients: LayerCoefficients) -> None:
        assert isinstance(coefficients, NarrowCoefficients)
        pipeline = self.pipeline
        codebook = coefficients.state_codebook
        inputs: dict[Hashable, PipelineValue] = dict([*self.taps.items(), (G_KEY, self.g)])
        addends = coefficients.list_target_addends()
        thresholds = coefficients.state_thresholds
        x_next = build_threshold_sum(pipeline, inputs, addends, thresholds, codebook, "target")
        x_cycle = x_next.cycle + (not self.layer.mask)
        self.x = self.add_value_input(STATE_PORT, codebook.format, x_cycle)
        if self.layer.mask:
            self.mask = self.add_value_input(MASK_PORT, BIT_FORMAT, x_cycle)
            moves = PipelineValue(self.mask.bits[0], FLAG_FORMAT, x_cycle)
            x_next = pipeline.select_value(self.x, [(moves, x_next)], x_cycle, "masked_target")
        x_next = pipeline.ensure_registered(x_next)
        self._add_result(NEXT_STATE_PORT, x_next)

        states = pipeline.align_values(self.x, x_next)
        if not self.layer.is_state_read:
            states = [coefficients.output_function.apply(pipeline, state) for state in states]
        has_changed = states[0].bits != states[1].bits
        unsettled = pipeline.register_flag(has_changed, x_next.cycle, "is_unsettled")
        self._add_result(UNSETTLED_PORT, unsettled)
