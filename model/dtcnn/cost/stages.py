"""The logic of the planes of g and of the stages."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from dtcnn.cost.cells import count_bias, count_cell
from dtcnn.cost.inventory import Inventory
from dtcnn.cost.operand_counter import OperandCounter
from dtcnn.cost.pipeline_counter import PipelineCounter, count_wires
from dtcnn.cost.window import PlaneFormats
from dtcnn.fixed_point.interval import Interval
from dtcnn.planning.bits import count_address_bits
from dtcnn.planning.layer_plan import LayerPlan, list_g_plane_operands, list_stage_operands
from dtcnn.planning.narrow_plan import NarrowPlan
from dtcnn.planning.stream_planes import format_g_plane, format_state_plane
from dtcnn.planning.value_format import ValueFormat

type Planes = Mapping[str, PlaneFormats]


class StageCount(NamedTuple):
    """The logic of one stage.

    Attributes:
        logic: What every stage has.
        forwarding: The delay of g and of the images, which the last stage of a chain lacks.
        unsettled: The logic of the `unsettled` flag, which only the last stage has.
    """

    logic: Inventory
    forwarding: Inventory
    unsettled: Inventory
    cycle_latency: int


def get_state_formats(plan: LayerPlan) -> PlaneFormats:
    """Return the formats of the state plane of `plan`."""
    if isinstance(plan, NarrowPlan):
        return PlaneFormats.from_value(plan.state_codebook.format)
    layer = plan.layer
    state_format = ValueFormat(layer.state_range)
    if layer.cell_model == "sign":
        signs = ValueFormat(Interval.from_magnitude(1), layer.fixed.frac_bits)
        return PlaneFormats(state_format, signs, 1)
    outputs = ValueFormat(Interval.from_magnitude(layer.one))
    return PlaneFormats(state_format, outputs, count_wires(outputs))


def count_g_planes(
    pipeline: PipelineCounter, images: Planes, layers: Sequence[LayerPlan], kept: Collection[str]
) -> tuple[dict[str, PlaneFormats], int]:
    """Count each g that depends only on `images`. Return those planes, and the latency.

    `kept` names the images that are delayed to match.
    """
    operand_sets = list_g_plane_operands(layers)
    reader = OperandCounter(pipeline, images, layers, operand_sets)
    planes = {
        format_g_plane(index): count_bias(pipeline, layers[index], reader)
        for index in (operand_set.layer_index for operand_set in operand_sets)
    }
    latency = pipeline.advance_planes([*planes.values(), *(reader.centre[name] for name in kept)])
    return {name: PlaneFormats.from_value(g.format) for name, g in planes.items()}, latency


def count_stage(parent: PipelineCounter, planes: Planes, layers: Sequence[LayerPlan]) -> StageCount:
    """Count one Euler step of `layers` on a stream of `planes`."""
    pipeline = parent.create_module()
    reader = OperandCounter(pipeline, planes, layers, list_stage_operands(layers))
    forwarded = dict(reader.centre)
    unsettled = Inventory()
    states = []
    for index, plan in enumerate(layers):
        if plan.has_g_plane:
            g = reader.centre[format_g_plane(index)]
        else:
            g = count_bias(pipeline, plan, reader)
        cell = count_cell(pipeline, plan, reader, g, forwarded.pop(format_state_plane(index)))
        states.append(cell.x_next)
        unsettled.add_instances(cell.unsettled_logic.inventory, 1)
    latency = pipeline.advance_planes(states)
    forwarding = parent.create_module()
    for value in forwarded.values():
        forwarding.delay_plane(value, latency)
    if layers[0].is_narrow and pipeline.inventory.memories:
        # The stages share one column counter, whose value is delayed with the data.
        column_bits = count_address_bits(pipeline.geometry.burst_cycles)
        pipeline.inventory.add_component("register_bits", column_bits * max(latency, 1))
    return StageCount(pipeline.inventory, forwarding.inventory, unsettled, latency)
