"""The operands of each lane's sums: neighbours from a window, and functions of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from dtcnn.ir.planes import Plane, StatePlane
from dtcnn.planning.operands import FunctionTap, Operand, OperandSet, Tap
from dtcnn.planning.pair_sharing import find_partner_lane, select_delayed_operands
from dtcnn.planning.plane_stencil import BoundaryCondition, PlaneStencil, create_stencils
from dtcnn.planning.stream_planes import format_stream_plane
from dtcnn.planning.value_format import FLAG_FORMAT, ValueFormat, find_latest_cycle
from dtcnn_rtl.datapath.function_unit import (
    FUNCTION_PORT,
    REFERENCE_PORT,
    SOURCE_PORT,
    FunctionUnit,
    get_function_unit,
)
from dtcnn_rtl.datapath.output_function import OutputFunction
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.product_unit import ProductUnit
from dtcnn_rtl.datapath.row_stream import RowStream
from dtcnn_rtl.datapath.sliding_window import SlidingWindow
from dtcnn_rtl.datapath.tap_sums import TapSums, build_tap_sums
from dtcnn_rtl.datapath.values import ZERO, PipelineValue

type _Lanes = list[PipelineValue]

_INSIDE_PLANE = "inside"


@dataclass(frozen=True)
class LaneOperands:
    """The operands of one sum."""

    operand_set: OperandSet
    lanes: list[dict[Operand, PipelineValue]]
    """For each lane. An operand has the same format and cycle in every lane."""
    function_units: dict[FunctionTap, FunctionUnit]
    """The module that computes each function operand."""
    tap_sums: TapSums | None = None
    """The weighted sum of the taps that are not in `lanes`."""
    product_units: dict[Operand, ProductUnit] = field(default_factory=dict)
    """The module of each tap whose value in `lanes` is its rounded product, in units of 2^-F."""

    def round_products(
        self, pipeline: PipelineBuilder, units: dict[Operand, ProductUnit]
    ) -> LaneOperands:
        """Return the operands with each tap of `units` replaced by its rounded product."""
        lanes = [dict(lane) for lane in self.lanes]
        for tap, unit in units.items():
            name = f"{self.operand_set.name}_{self.operand_set.port_names[tap]}_product"
            for index, lane in enumerate(lanes):
                lane[tap] = unit.connect_neighbour(pipeline, f"{name}_lane{index}", lane[tap])
        return replace(self, lanes=lanes, product_units=units)

    def share_tap_sums(
        self, pipeline: PipelineBuilder, weights: Mapping[Operand, int], lanes_per_row: int
    ) -> LaneOperands:
        """Return the operands with the taps replaced by their sum, if that saves logic."""
        sums = build_tap_sums(pipeline, self.operand_set, weights, self.lanes, lanes_per_row)
        if sums is None:
            return self
        lanes = [
            {operand: value for operand, value in lane.items() if operand not in sums.taps}
            for lane in self.lanes
        ]
        return replace(self, lanes=lanes, tap_sums=sums)


class OperandReader:
    """One window on `source`, from which several sums read their operands.

    Args:
        pipeline: The pipeline that receives the logic.
        source: The input stream.
        boundaries: The boundary of every set that will be passed to `build_operands`.
        outputs: The output function of each plane of `source`.
        is_narrow: See `SlidingWindow`.

    Attributes:
        centre_stream: See `SlidingWindow`. The cycles of the operands are relative to it.
    """

    def __init__(
        self,
        pipeline: PipelineBuilder,
        source: RowStream,
        boundaries: Mapping[OperandSet, BoundaryCondition],
        outputs: Mapping[str, OutputFunction],
        *,
        is_narrow: bool = False,
    ) -> None:
        self._pipeline = pipeline
        self._geometry = source.geometry
        self._delayed: dict[str, list[FunctionTap]] = {}
        self._stencils: dict[str, dict[Plane, PlaneStencil]] = {}
        self._boundaries = boundaries
        for operand_set, boundary in boundaries.items():
            formats = {
                plane: source.planes[format_stream_plane(plane)].format
                if isinstance(plane, StatePlane)
                else outputs[format_stream_plane(plane)].format
                for plane in operand_set.planes
            }
            delayed = select_delayed_operands(operand_set, boundary, formats, source.geometry)
            self._delayed[operand_set.name] = delayed
            self._stencils[operand_set.name] = create_stencils(operand_set, boundary, delayed)
        stencils = [stencil for group in self._stencils.values() for stencil in group.values()]
        self._window = SlidingWindow(pipeline, source, stencils, outputs, is_narrow=is_narrow)
        self.centre_stream = self._window.centre_stream

    def build_operands(self, operand_set: OperandSet) -> LaneOperands:
        """Return the registered value of each operand of `operand_set`."""
        taps = {
            Tap(plane, offset): lanes
            for plane, stencil in self._stencils[operand_set.name].items()
            for offset, lanes in self._window.build_neighbours(stencil).items()
        }
        boundary = self._boundaries[operand_set]
        functions = _FunctionBuilder(
            self._pipeline, self.centre_stream, operand_set, boundary, taps
        )
        function_values = functions.build_values(self._delayed[operand_set.name])
        values: dict[Operand, _Lanes] = dict([*taps.items(), *function_values.items()])
        lanes = [
            {operand: values[operand][lane] for operand in operand_set.operands}
            for lane in range(self._geometry.lane_count)
        ]
        return LaneOperands(operand_set, lanes, functions.units)


class _FunctionBuilder:
    """Instantiates the function modules of `operand_set`, on the neighbours `taps` of `stream`.

    Attributes:
        units: The module of each function operand.
    """

    def __init__(
        self,
        pipeline: PipelineBuilder,
        stream: RowStream,
        operand_set: OperandSet,
        boundary: BoundaryCondition,
        taps: Mapping[Tap, _Lanes],
    ) -> None:
        self._pipeline = pipeline
        self._stream = stream
        self._operand_set = operand_set
        self._boundary = boundary
        self._taps = taps
        self._lane_indices = range(stream.geometry.lane_count)
        self._edge_values: dict[tuple[FunctionUnit, Plane, int], PipelineValue] = {}
        self.units = {operand: self._get_unit(operand) for operand in operand_set.function_taps}

    def build_values(self, delayed: Sequence[FunctionTap]) -> dict[FunctionTap, _Lanes]:
        """Return every function operand. Those in `delayed` are earlier cells' values."""
        partners = self._operand_set.partners
        values = {
            operand: [self._build_value(operand, lane) for lane in self._lane_indices]
            for operand in self.units
            if operand not in partners
        }
        earlier_values = self._build_earlier_values(delayed, values) if delayed else {}
        for operand, partner in partners.items():
            lanes = []
            for lane in self._lane_indices:
                partner_lane = find_partner_lane(operand, lane, self._stream.geometry)
                if partner_lane is not None:
                    lanes.append(values[partner][partner_lane])
                elif operand in delayed:
                    lanes.append(earlier_values[operand][lane])
                else:
                    lanes.append(self._build_value(operand, lane))
            values[operand] = lanes
        return {operand: self._unify_lanes(lanes) for operand, lanes in values.items()}

    def _get_unit(self, operand: FunctionTap) -> FunctionUnit:
        """Return the module of `operand`. It accepts every neighbour on the same planes."""
        formats = [
            ZERO.format
            if tap is None or operand.source == operand.reference
            else _compute_common_format(
                lanes[0] for other, lanes in self._taps.items() if other.plane == tap.plane
            )
            for tap in (operand.source, operand.reference)
        ]
        return get_function_unit(self._pipeline.library, operand.function, *formats)

    def _build_value(self, operand: FunctionTap, lane: int) -> PipelineValue:
        reference = self._taps[operand.reference][lane] if operand.reference else ZERO
        name = f"{self._operand_set.name}_{self._operand_set.port_names[operand]}"
        return self._instantiate_unit(operand, lane, reference, name)

    def _instantiate_unit(
        self, operand: FunctionTap, lane: int, reference: PipelineValue, name: str
    ) -> PipelineValue:
        unit = self.units[operand]
        source, reference = self._pipeline.align_values(self._taps[operand.source][lane], reference)
        inputs = {
            SOURCE_PORT: source.convert_format(unit.source.format),
            REFERENCE_PORT: reference.convert_format(unit.reference.format),
        }
        results = unit.connect_instance(self._pipeline, f"{name}_lane{lane}", inputs)
        return results[FUNCTION_PORT].look_ahead(source.cycle)

    def _build_earlier_values(
        self, operands: Sequence[FunctionTap], values: Mapping[FunctionTap, _Lanes]
    ) -> dict[FunctionTap, _Lanes]:
        """Return each of `operands` as its partner's value at the neighbour, from a second window.

        Across a zero-flux edge the difference is 0, and so is an odd function of it.
        """
        pipeline = self._pipeline
        operand_set = self._operand_set
        boundary = self._boundary
        planes = {_INSIDE_PLANE: [PipelineValue.from_constant(1) for _ in self._lane_indices]}
        stencils = {}
        for operand in operands:
            partner = operand_set.partners[operand]
            name = f"{operand_set.name}_{operand_set.port_names[partner]}"
            planes[name] = values[partner]
            edge = boundary if boundary == "periodic" else 0
            stencils[operand] = PlaneStencil(name, (operand.offset,), edge, name, is_causal=True)
        stream = self._stream.advance_pipeline(pipeline, planes)
        cycle = stream.cycle_latency - self._stream.cycle_latency
        inside_stencils = {
            operand: replace(stencil, plane=_INSIDE_PLANE, name=f"{stencil.name}_inside")
            for operand, stencil in stencils.items()
            if isinstance(boundary, int)
        }
        window = SlidingWindow(
            pipeline,
            stream,
            [*stencils.values(), *inside_stencils.values()],
            outputs={},
            prefix=f"{operand_set.name}_pair_",
        )

        def read_lanes(stencil: PlaneStencil) -> _Lanes:
            (lanes,) = window.build_neighbours(stencil).values()
            return [value.look_ahead(cycle) for value in lanes]

        results = {operand: read_lanes(stencil) for operand, stencil in stencils.items()}
        for operand, stencil in inside_stencils.items():
            for lane, inside in enumerate(read_lanes(stencil)):
                if find_partner_lane(operand, lane, stream.geometry) is None:
                    interior = results[operand][lane]
                    results[operand][lane] = self._select_edge(operand, lane, inside, interior)
        return results

    def _select_edge(
        self, operand: FunctionTap, lane: int, inside: PipelineValue, interior: PipelineValue
    ) -> PipelineValue:
        """Return `interior` while `inside` is 1, and otherwise the value for a constant boundary.

        That value is the same in every direction, so the directions share one instance.
        """
        operand_set = self._operand_set
        assert isinstance(self._boundary, int)
        name = f"{operand_set.name}_{operand_set.port_names[operand]}"
        key = self.units[operand], operand.source.plane, lane
        if key not in self._edge_values:
            boundary = PipelineValue.from_constant(self._boundary)
            self._edge_values[key] = self._instantiate_unit(operand, lane, boundary, f"{name}_edge")
        edge = self._edge_values[key]
        flag = PipelineValue(inside.bits[0], FLAG_FORMAT, inside.cycle, label=inside.name)
        cycle = find_latest_cycle([edge, flag, interior])
        return self._pipeline.select_value(edge, [(flag, interior)], cycle, f"{name}_lane{lane}")

    def _unify_lanes(self, lanes: _Lanes) -> _Lanes:
        """Return `lanes` registered, and in one cycle and format."""
        aligned = self._pipeline.align_values(*map(self._pipeline.ensure_registered, lanes))
        common_format = _compute_common_format(aligned)
        return [value.convert_format(common_format) for value in aligned]


def _compute_common_format(values: Iterable[PipelineValue]) -> ValueFormat:
    return reduce(ValueFormat.compute_hull, (value.format for value in values))
