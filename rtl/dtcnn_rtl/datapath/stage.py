"""One Euler step of the whole network on a row stream, and a chain of such steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from amaranth import Cat, Const, Signal

from dtcnn.planning.bits import count_address_bits
from dtcnn.planning.geometry import SIDEBAND_LEAD_CYCLES
from dtcnn.planning.layer_plan import (
    list_g_plane_operands,
    list_stage_operands,
)
from dtcnn.planning.operands import OperandSet
from dtcnn.planning.stream_planes import (
    IMAGE_STREAM_PLANES,
    format_g_plane,
    format_state_plane,
)
from dtcnn.planning.value_format import FLAG_FORMAT
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.cell import (
    BIAS_PORT,
    MASK_PORT,
    NEXT_STATE_PORT,
    STATE_PORT,
    UNSETTLED_PORT,
    BiasUnit,
    CellUnit,
    LayerCoefficients,
)
from dtcnn_rtl.datapath.operand_reader import LaneOperands, OperandReader
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.row_stream import RowStream, delay_lanes
from dtcnn_rtl.datapath.submodule import Submodule
from dtcnn_rtl.datapath.values import PipelineValue


def add_g_planes(
    pipeline: PipelineBuilder, source: RowStream, layers: Sequence[LayerCoefficients]
) -> tuple[dict[int, BiasUnit], RowStream]:
    """Compute each g that depends only on the images in `source`, once for all stages.

    Return the bias modules by layer index, and a stream of each g and the planes of `source`.
    """
    reader = _create_reader(pipeline, source, layers, list_g_plane_operands(layers))
    planes = {name: plane.values for name, plane in reader.centre_stream.planes.items()}
    bias_units = {}
    for operand_set in list_g_plane_operands(layers):
        index = operand_set.layer_index
        operands = _build_operands(pipeline, reader, layers[index], operand_set)
        bias_units[index], planes[format_g_plane(index)] = _build_bias_lanes(
            pipeline, layers[index], operands
        )
    return bias_units, reader.centre_stream.advance_pipeline(pipeline, planes)


@dataclass(frozen=True)
class StageOutput:
    """The outputs of one instance of a stage."""

    stream: RowStream
    unsettled: list[PipelineValue]
    """For each row of the burst, whether a cell of this beat was unsettled before the step.

    It is undefined while the row is not valid.
    """


class Stage(Submodule):
    """Applies one Euler step to every layer, at one beat per cycle.

    The ports `in_*` and `out_*` are row streams. They have the planes of g from `add_g_planes`, the
    images that a stage reads, and one state plane for each layer, in that layer's state range. The
    output `unsettled` has one bit for each row of a burst.

    Args:
        library: The library that receives the module.
        prototype: A stream with the geometry and the formats of the input.
        layers: The coefficients of each layer.
        suffix: The module's name after the name of the top module.

    Attributes:
        cell_units: The cell module of each layer.
        bias_units: The bias module of each layer that has no plane of g, by layer index.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        prototype: RowStream,
        layers: Sequence[LayerCoefficients],
        suffix: str = "stage",
    ) -> None:
        super().__init__(library, suffix)
        pipeline = self.pipeline
        geometry = prototype.geometry
        self.cell_units: list[CellUnit] = []
        self.bias_units: dict[int, BiasUnit] = {}
        self._add_local_reset()

        # Delaying a column index through a short pipeline costs less than two counters.
        self._shares_column = layers[0].is_narrow
        if self._shares_column:
            prototype = replace(
                prototype, column=Const(0, count_address_bits(geometry.burst_cycles))
            )
        source = prototype.add_input_ports(self)
        reader = _create_reader(pipeline, source, layers, list_stage_operands(layers))
        planes = {name: plane.values for name, plane in reader.centre_stream.planes.items()}
        unsettled: list[list[PipelineValue]] = [[] for _ in range(geometry.rows_per_burst)]
        for index, coefficients in enumerate(layers):
            operands = _build_operands(
                pipeline, reader, coefficients, coefficients.feedback_operands
            )
            if coefficients.has_g_plane:
                g = planes[format_g_plane(index)]
            else:
                inputs = _build_operands(pipeline, reader, coefficients, coefficients.bias_operands)
                self.bias_units[index], g = _build_bias_lanes(pipeline, coefficients, inputs)
            results = self._build_cell_lanes(coefficients, operands, g, planes)
            planes[format_state_plane(index)] = [result[NEXT_STATE_PORT] for result in results]
            for lane, result in enumerate(results):
                unsettled[lane // geometry.lanes_per_row].append(result[UNSETTLED_PORT])

        self._output_stream = reader.centre_stream.advance_pipeline(pipeline, planes)
        for name, wire in self._output_stream.wires.items():
            self.add_output(f"out_{name}", wire)
        row_flags = [
            pipeline.build_or_tree(flags, f"row{row}_unsettled")
            for row, flags in enumerate(unsettled)
        ]
        self._unsettled_cycle = row_flags[0].cycle - self._output_stream.cycle_latency
        self.add_output("unsettled", Cat(flag.bits for flag in row_flags))

    def connect_instance(
        self,
        parent: PipelineBuilder,
        instance_name: str,
        source: RowStream,
        config_delay_cycles: int = 0,
    ) -> StageOutput:
        """Add an instance to `parent` that reads `source`, and return its outputs.

        The configuration inputs reach the instance through `config_delay_cycles` registers.
        """
        if self._shares_column and source.column is None:
            column = source.get_column(parent, -SIDEBAND_LEAD_CYCLES, f"{instance_name}_column")
            source = replace(source, column=column)
        wires = source.mask_constant_sideband().wires
        inputs = {f"in_{name}": wire for name, wire in wires.items()}
        inputs |= self.forward_config_inputs(parent, config_delay_cycles)
        outputs = self.instantiate(parent.m, instance_name, inputs)
        stream = replace(
            source.replace_wires(outputs, "out_"),
            cycle_latency=source.cycle_latency + self._output_stream.cycle_latency,
            row_latency=source.row_latency + self._output_stream.row_latency,
        )
        unsettled = [
            PipelineValue(bit, FLAG_FORMAT, self._unsettled_cycle) for bit in outputs["unsettled"]
        ]
        return StageOutput(stream, unsettled)

    def connect_chain(
        self, parent: PipelineBuilder, source: RowStream, stage_count: int
    ) -> list[StageOutput]:
        """Add `stage_count` instances in series to `parent`, and return the outputs of each.

        The configuration passes through one register per stage, which keeps it ahead of the data.
        Synthesis removes the logic of every `unsettled` flag that is not used.
        """
        outputs = []
        for step in range(1, stage_count + 1):
            outputs.append(self.connect_instance(parent, f"stage{step}", source, step))
            source = outputs[-1].stream
        return outputs

    def list_arithmetic_units(
        self, g_plane_units: Mapping[int, BiasUnit]
    ) -> tuple[tuple[BiasUnit, CellUnit], ...]:
        """Return the bias and the cell module of each layer, given those from `add_g_planes`."""
        bias_units = {**g_plane_units, **self.bias_units}
        return tuple((bias_units[index], unit) for index, unit in enumerate(self.cell_units))

    def _add_local_reset(self) -> None:
        """Register `rst` in each instance to keep its net short. `rst` must last two cycles."""
        self.domain.rst.name = "stage_reset"
        reset = Signal(name="stage_reset_register", reset_less=True)
        # The feedback prevents synthesis from merging the registers of all instances into one.
        self.m.d.sync += reset.eq(self.add_input("rst") & ~reset)
        self.m.d.comb += self.domain.rst.eq(reset)

    def _build_cell_lanes(
        self,
        coefficients: LayerCoefficients,
        operands: LaneOperands,
        g: Sequence[PipelineValue],
        planes: Mapping[str, Sequence[PipelineValue]],
    ) -> list[dict[str, PipelineValue]]:
        """Instantiate one layer's cell module for each lane, and return each lane's results."""
        pipeline = self.pipeline
        first_cycle = min((value.cycle for value in operands.lanes[0].values()), default=0)
        g_cycle = max(g[0].cycle, first_cycle)
        unit = coefficients.create_cell_unit(pipeline.library, operands, g[0].format, g_cycle)
        self.cell_units.append(unit)
        x = planes[format_state_plane(coefficients.layer.index)]
        results = []
        for lane, state in enumerate(delay_lanes(pipeline, x, unit.x.cycle)):
            inputs = {STATE_PORT: state, BIAS_PORT: pipeline.delay_to_cycle(g[lane], g_cycle)}
            if unit.mask:
                mask = planes[IMAGE_STREAM_PLANES["mask"]][lane]
                inputs[MASK_PORT] = pipeline.delay_to_cycle(mask, unit.mask.cycle)
            results.append(unit.connect_lane(pipeline, operands, lane, **inputs))
        return results


def _create_reader(
    pipeline: PipelineBuilder,
    source: RowStream,
    layers: Sequence[LayerCoefficients],
    operand_sets: Sequence[OperandSet],
) -> OperandReader:
    """Return a window on `source` that supplies `operand_sets`, which belong to `layers`."""
    boundaries = {
        operand_set: layers[operand_set.layer_index].get_boundary(pipeline)
        for operand_set in operand_sets
    }
    outputs = dict.fromkeys(source.planes, layers[0].image_function)
    for index, coefficients in enumerate(layers):
        outputs[format_state_plane(index)] = coefficients.output_function
    return OperandReader(pipeline, source, boundaries, outputs, is_narrow=layers[0].is_narrow)


def _build_operands(
    pipeline: PipelineBuilder,
    reader: OperandReader,
    coefficients: LayerCoefficients,
    operand_set: OperandSet,
) -> LaneOperands:
    """Return `operand_set` from `reader`, after any rounded products and shared partial sums."""
    operands = reader.build_operands(operand_set)
    if operand_set.group == "feedback":
        units = coefficients.create_product_units(pipeline.library, operands)
        operands = operands.round_products(pipeline, units)
    weights = coefficients.get_constant_weights(operand_set)
    if weights is None:
        return operands
    separate_operands = coefficients.list_separate_operands(operand_set.group)
    weights = {key: weight for key, weight in weights.items() if key not in separate_operands}
    return operands.share_tap_sums(pipeline, weights, reader.centre_stream.geometry.lanes_per_row)


def _build_bias_lanes(
    pipeline: PipelineBuilder, coefficients: LayerCoefficients, operands: LaneOperands
) -> tuple[BiasUnit, list[PipelineValue]]:
    """Instantiate one layer's bias module for each lane. Return the module, and each lane's g."""
    unit = coefficients.create_bias_unit(pipeline.library, operands)
    lanes = range(len(operands.lanes))
    return unit, [unit.connect_lane(pipeline, operands, lane)[BIAS_PORT] for lane in lanes]
