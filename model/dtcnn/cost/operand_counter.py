"""The logic between a stage's input and its cells: windows, functions and shared sums."""

from collections.abc import Mapping, Sequence
from functools import reduce

from dtcnn.cost.functions import count_function_unit
from dtcnn.cost.pipeline_counter import CountedValue, PipelineCounter
from dtcnn.cost.products import count_separate_products
from dtcnn.cost.window import PlaneFormats, WindowCounter
from dtcnn.ir.planes import StatePlane
from dtcnn.planning.layer_plan import LayerPlan
from dtcnn.planning.operands import FunctionTap, Operand, OperandSet, Tap
from dtcnn.planning.pair_sharing import find_partner_lane, select_delayed_operands
from dtcnn.planning.plane_stencil import PlaneStencil, create_stencils
from dtcnn.planning.shared_sums import SharedSums, plan_shared_sums
from dtcnn.planning.stream_planes import format_stream_plane
from dtcnn.planning.subexpressions import StencilTap
from dtcnn.planning.value_format import ValueFormat

_SEARCH_INPUT_BITS = 10
"""The width for which shared sums are planned. With one width, a sweep reuses its searches."""
_ZERO_FORMAT = ValueFormat.from_values([0])


class OperandCounter:
    """Counts one window on `planes`, from which `operand_sets` of `layers` read their operands.

    Attributes:
        centre: The centre cell of each plane.
    """

    def __init__(
        self,
        pipeline: PipelineCounter,
        planes: Mapping[str, PlaneFormats],
        layers: Sequence[LayerPlan],
        operand_sets: Sequence[OperandSet],
    ) -> None:
        self._pipeline = pipeline
        self._layers = layers
        self._delayed: dict[str, list[FunctionTap]] = {}
        self._stencils = {}
        for operand_set in operand_sets:
            boundary = layers[operand_set.layer_index].layer.boundary
            formats = {
                plane: planes[name].value if isinstance(plane, StatePlane) else planes[name].output
                for plane in operand_set.planes
                for name in [format_stream_plane(plane)]
            }
            delayed = []
            if operand_set.function_taps:
                delayed = select_delayed_operands(operand_set, boundary, formats, pipeline.geometry)
            self._delayed[operand_set.name] = delayed
            self._stencils[operand_set.name] = create_stencils(operand_set, boundary, delayed)
        stencils = [stencil for group in self._stencils.values() for stencil in group.values()]
        self._window = WindowCounter(pipeline, planes, stencils, is_narrow=layers[0].is_narrow)
        self.centre = self._window.centre

    def count_taps(self, operand_set: OperandSet) -> dict[Tap, CountedValue]:
        """Return each neighbour that `operand_set` reads from the window."""
        return {
            Tap(plane, offset): value
            for plane, stencil in self._stencils[operand_set.name].items()
            for offset, value in self._window.count_neighbours(stencil).items()
        }

    def count_addends(
        self, operand_set: OperandSet
    ) -> tuple[list[tuple[CountedValue, int]], CountedValue]:
        """Return the weighted operands of `operand_set`, and the shared sum of the rest, or 0."""
        layer_plan = self._layers[operand_set.layer_index]
        weights = layer_plan.get_constant_weights(operand_set)
        assert weights is not None
        taps = self.count_taps(operand_set)
        values: dict[Operand, CountedValue] = dict(
            [*taps.items(), *self._count_functions(operand_set, taps).items()]
        )
        separate_operands = layer_plan.list_separate_operands(operand_set.group)
        addends = count_separate_products(self._pipeline, layer_plan, operand_set, values)
        tap_weights = {}
        for operand in operand_set.operands:
            if operand in separate_operands:
                continue
            if isinstance(operand, Tap) and not taps[operand].is_time_invariant:
                tap_weights[operand] = weights[operand]
            else:
                addends.append((values[operand], weights[operand]))
        lanes_per_row = self._pipeline.geometry.lanes_per_row
        if plan := plan_shared_sums(tap_weights, _SEARCH_INPUT_BITS, lanes_per_row, max_searches=2):
            return addends, self._count_shared_sums(plan, taps)
        addends += [(taps[tap], weight) for tap, weight in tap_weights.items()]
        return addends, CountedValue.from_constant(0)

    def _count_shared_sums(
        self, plan: SharedSums, taps: Mapping[Tap, CountedValue]
    ) -> CountedValue:
        """Count each subexpression once, times the columns in which the lanes need it."""
        pipeline = self._pipeline
        graph = plan.graph
        columns = graph.list_columns(plan.lane_count)
        # A node that is needed in several columns has one delay chain for each.
        copies = [len(node_columns) / plan.lane_count for node_columns in columns]
        nodes = []
        for node, (plane, row_offset) in enumerate(plan.rows):
            row = [
                value
                for tap, value in taps.items()
                if tap.plane == plane and tap.offset[0] == row_offset
            ]
            latest = max(row, key=lambda value: value.cycle)
            nodes.append(CountedValue.from_format(latest.format, latest.cycle))
            nodes[-1].chain.width *= copies[node]

        def count_sum(addends: Sequence[StencilTap], copy_count: float) -> CountedValue:
            operands = [(nodes[tap.node], tap.weight) for tap in addends]
            module = pipeline.create_module()
            if len(operands) > 1:
                cycle = pipeline.align_values(*(value for value, _ in operands))
                operands = [
                    (CountedValue.from_format(value.format, cycle), weight)
                    for value, weight in operands
                ]
            total = module.add_weighted_sum(operands)
            for component, amount in module.inventory.components.items():
                pipeline.inventory.add_component(component, amount * copy_count)
            total = CountedValue.from_format(total.format, total.cycle)
            total.chain.width *= copy_count
            return total

        for subexpression in graph.subexpressions:
            nodes.append(count_sum(subexpression, copies[len(nodes)]))
        return count_sum(graph.addends, 1)

    def _count_functions(
        self, operand_set: OperandSet, taps: Mapping[Tap, CountedValue]
    ) -> dict[FunctionTap, CountedValue]:
        """Return each function operand. A pair of neighbours computes its common value once."""
        if not operand_set.function_taps:
            return {}
        pipeline = self._pipeline
        geometry = pipeline.geometry
        partners = operand_set.partners
        delayed = self._delayed[operand_set.name]
        units: dict[object, tuple[PipelineCounter, CountedValue]] = {}

        def add_instances(operand: FunctionTap, lane_fraction: float) -> CountedValue:
            """Add the module of `operand` to `lane_fraction` of the lanes. Return its output."""
            source, reference = (
                _ZERO_FORMAT
                if tap is None or operand.source == operand.reference
                else reduce(
                    ValueFormat.compute_hull,
                    (value.format for other, value in taps.items() if other.plane == tap.plane),
                )
                for tap in (operand.source, operand.reference)
            )
            key = operand.function, source, reference
            if key not in units:
                module = pipeline.create_module()
                units[key] = module, count_function_unit(module, *key)
            module, result = units[key]
            for component, amount in module.inventory.components.items():
                pipeline.inventory.add_component(component, amount * lane_fraction)
            cycle = pipeline.align_values(*(taps[tap] for tap in operand.taps if tap in taps))
            return CountedValue.from_format(
                result.format, cycle + result.cycle, is_combinational=result.is_combinational
            )

        def compute_lane_fraction(operand: FunctionTap) -> float:
            """Return the fraction of the lanes that cannot take `operand` from another lane."""
            if operand not in partners:
                return 1
            lanes = range(geometry.lanes_per_row)
            return sum(find_partner_lane(operand, i, geometry) is None for i in lanes) / len(lanes)

        values = {
            operand: pipeline.ensure_registered(
                add_instances(operand, compute_lane_fraction(operand))
            )
            for operand in operand_set.function_taps
            if operand not in delayed
        }
        if not delayed:
            return values
        boundary = self._layers[operand_set.layer_index].layer.boundary
        sources = {operand: values[partners[operand]] for operand in delayed}
        values |= self._count_pair_window(sources, is_periodic=boundary == "periodic")
        if isinstance(boundary, int):
            # All directions share one more module for the frame's edge.
            for operand in {operand.function: operand for operand in delayed}.values():
                add_instances(operand, compute_lane_fraction(operand))
            for operand in delayed:
                value = values[operand]
                pipeline.add_logic("mux_bits", value.format.width * compute_lane_fraction(operand))
                values[operand] = pipeline.add_register(value.format, value.cycle)
        return values

    def _count_pair_window(
        self, sources: Mapping[FunctionTap, CountedValue], *, is_periodic: bool
    ) -> dict[FunctionTap, CountedValue]:
        """Return each key of `sources` as its value at the neighbour, from a second window."""
        pipeline = self._pipeline
        cycle = pipeline.advance_planes(list(sources.values()))
        stencils = {
            operand: PlaneStencil(
                str(index), (operand.offset,), "periodic" if is_periodic else 0, is_causal=True
            )
            for index, operand in enumerate(sources)
        }
        planes = {
            stencils[operand].plane: PlaneFormats.from_value(value.format)
            for operand, value in sources.items()
        }
        window = WindowCounter(pipeline, planes, list(stencils.values()))
        return {
            operand: CountedValue.from_format(value.format, value.cycle + cycle)
            for operand, stencil in stencils.items()
            for value in window.count_neighbours(stencil).values()
        }
