"""The weighted sum of a cell's neighbours, from partial sums that taps and lanes share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from dtcnn.ir.planes import Plane
from dtcnn.planning.operands import Operand, OperandSet, Tap, format_tap_name
from dtcnn.planning.shared_sums import plan_shared_sums
from dtcnn.planning.subexpressions import AdderGraph, StencilTap
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.adder_tree import build_weighted_sum
from dtcnn_rtl.datapath.arithmetic_unit import ArithmeticUnit
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import PipelineValue

TAP_SUM_PORT = "tap_sum"
"""The input of a bias or cell module that replaces the shared taps."""

type _Lanes = Sequence[Mapping[Operand, PipelineValue]]


class TapSumUnit(ArithmeticUnit):
    """Computes the exact sum of `weights` times the taps, for each of several adjacent lanes.

    An input is a `Tap` of lane 0, so lane k reads the inputs k columns further right. The sum of
    lane k is the result `sum_ports[k]`; all sums have the same format and cycle.

    Args:
        library: The library that receives the module.
        operand_set: Names the module and its ports.
        rows: The plane and the row offset of each input node of `graph`.
        graph: The adders.
        neighbours: For each input, a value with its format and cycle.
        lane_count: The number of sums.

    Attributes:
        taps: The inputs.
        port_names: The port of each of `taps`.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        operand_set: OperandSet,
        rows: Sequence[tuple[Plane, int]],
        graph: AdderGraph,
        neighbours: Mapping[Tap, PipelineValue],
        lane_count: int,
    ) -> None:
        super().__init__(library, f"{operand_set.name}_sums")
        self.port_names = {
            tap: format_tap_name(operand_set.format_neighbour_prefix(tap.plane), tap.offset)
            for tap in neighbours
        }
        self.taps = {
            tap: self.add_value_input(self.port_names[tap], value.format, value.cycle)
            for tap, value in neighbours.items()
        }
        nodes = {
            (rows.index((tap.plane, tap.offset[0])), tap.offset[1]): value
            for tap, value in self.taps.items()
        }

        def build_sum(taps: Sequence[StencilTap], column: int, name: str) -> PipelineValue:
            addends = [(nodes[tap.node, tap.column + column], tap.weight) for tap in taps]
            return build_weighted_sum(self.pipeline, addends, name)

        columns = graph.list_columns(lane_count)
        for index, taps in enumerate(graph.subexpressions):
            node = graph.input_count + index
            for column in columns[node]:
                name = format_tap_name(f"shared{index + 1}", (0, column))
                nodes[node, column] = build_sum(taps, column, name)
        sums = [build_sum(graph.addends, lane, f"total_lane{lane}") for lane in range(lane_count)]
        sum_format = reduce(ValueFormat.compute_hull, (value.format for value in sums))
        self.sum_ports = [f"sum_lane{lane}" for lane in range(lane_count)]
        for port, value in zip(self.sum_ports, self.pipeline.align_values(*sums), strict=True):
            self._add_result(port, value.convert_format(sum_format))


@dataclass(frozen=True)
class TapSums:
    """The sum of the operands `taps` in each lane, and the module that computes it."""

    unit: TapSumUnit
    taps: frozenset[Tap]
    lanes: list[PipelineValue]


class _Source(NamedTuple):
    """A lane, counted from the first of a module, and one of its taps."""

    lane: int
    tap: Tap


def build_tap_sums(
    pipeline: PipelineBuilder,
    operand_set: OperandSet,
    weights: Mapping[Operand, int],
    lanes: _Lanes,
    lanes_per_row: int,
) -> TapSums | None:
    """Sum the taps among the operands `lanes` that have constant `weights`.

    Return None, and add no logic, if a separate adder tree in each cell is about as small.
    """
    tap_weights = {
        operand: weights[operand]
        for operand, value in lanes[0].items()
        if isinstance(operand, Tap) and operand in weights and not value.format.is_constant
    }
    input_bits = max((lanes[0][tap].format.width for tap in tap_weights), default=0)
    plan = plan_shared_sums(tap_weights, input_bits, lanes_per_row)
    if plan is None:
        return None
    rows, graph, lane_count = plan

    # Lanes that read the same cell get the same value, also beyond an edge. The earliest is used.
    sources: dict[Tap, _Source] = {}
    for tap in sorted(tap_weights, key=lambda tap: lanes[0][tap].cycle):
        row_offset, column_offset = tap.offset
        for lane in range(lane_count):
            cell = Tap(tap.plane, (row_offset, column_offset + lane))
            sources.setdefault(cell, _Source(lane, tap))
    prototypes = {cell: lanes[lane][tap] for cell, (lane, tap) in sources.items()}
    unit = TapSumUnit(pipeline.library, operand_set, rows, graph, prototypes, lane_count)
    sums = []
    for first_lane in range(0, len(lanes), lane_count):
        inputs = {
            unit.port_names[cell]: lanes[first_lane + lane][tap]
            for cell, (lane, tap) in sources.items()
        }
        instance_name = f"{operand_set.name}_sums_lane{first_lane}"
        results = unit.connect_instance(pipeline, instance_name, inputs)
        sums += [results[port] for port in unit.sum_ports]
    return TapSums(unit, frozenset(tap_weights), sums)
