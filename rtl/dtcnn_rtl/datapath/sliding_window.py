"""The neighbourhood of each cell, with the boundary condition applied."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import assert_never

from amaranth import Cat, Mux, Signal, signed

from dtcnn.ir.planes import BoundaryRule
from dtcnn.ir.terms import Offset
from dtcnn.planning.operands import format_tap_name
from dtcnn.planning.plane_stencil import BoundaryCondition, PlaneStencil, RuntimeBoundary
from dtcnn.planning.value_format import ValueFormat, find_latest_cycle
from dtcnn_rtl.datapath.line_buffers import LineBuffers
from dtcnn_rtl.datapath.output_function import OutputFunction
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.row_stream import RowStream
from dtcnn_rtl.datapath.values import MuxCase, PipelineValue


class SlidingWindow:
    """Selects each cell's neighbours from `LineBuffers`, whose arguments it takes.

    A periodic boundary wraps each row horizontally; vertically it reads whichever rows the stream
    supplies. With `is_narrow`, no register follows a look-ahead.

    Attributes:
        centre_stream: That of the line buffers.
    """

    def __init__(
        self,
        pipeline: PipelineBuilder,
        source: RowStream,
        stencils: Sequence[PlaneStencil],
        outputs: Mapping[str, OutputFunction],
        prefix: str = "",
        *,
        is_narrow: bool = False,
    ) -> None:
        self._pipeline = pipeline
        self._geometry = source.geometry
        self._outputs = outputs
        self._is_narrow = is_narrow
        self._neighbour_rows: dict[tuple[PlaneStencil, int, int], list[PipelineValue]] = {}
        self._buffers = LineBuffers(
            pipeline, source, stencils, outputs, prefix, is_narrow=is_narrow
        )
        self.centre_stream = self._buffers.centre_stream

    def build_neighbours(self, stencil: PlaneStencil) -> dict[Offset, list[PipelineValue]]:
        """Return, for each offset of `stencil`, the neighbour of each lane.

        The values of one offset have the same format and cycle. They are registered, except that
        in a narrow window one multiplexer may follow a look-ahead.
        """
        pipeline = self._pipeline
        geometry = self._geometry
        positions = [divmod(lane, geometry.lanes_per_row) for lane in range(geometry.lane_count)]
        neighbours = {}
        for offset in stencil.offsets:
            tap_name = format_tap_name(stencil.name, offset)
            names = [f"{tap_name}_lane{lane}" for lane in range(geometry.lane_count)]
            muxes = [
                self._build_mux_inputs(stencil, row, lane, offset, name)
                for (row, lane), name in zip(positions, names, strict=True)
            ]
            lane_inputs = [[default, *(value for _, value in cases)] for default, cases in muxes]
            result_format = reduce(
                ValueFormat.compute_hull,
                (value.format for inputs in lane_inputs for value in inputs),
            )
            # Selecting in the last possible cycle lets all offsets share one row's delay registers.
            cycle = max(
                max(find_latest_cycle(inputs), 0) + (len(inputs) > 1 or inputs[0].is_combinational)
                for inputs in lane_inputs
            )
            if self._is_narrow:
                cycle = max(1, *map(find_latest_cycle, lane_inputs))
            selected = (
                pipeline.select_value(*mux, max(cycle - 1, find_latest_cycle(inputs)), name)
                for mux, inputs, name in zip(muxes, lane_inputs, names, strict=True)
            )
            neighbours[offset] = [
                pipeline.delay_to_cycle(value, cycle).convert_format(result_format)
                for value in selected
            ]
        return neighbours

    def _get_neighbour_row(
        self, stencil: PlaneStencil, row: int, row_offset: int
    ) -> list[PipelineValue]:
        """Return the row `row_offset` below centre row `row`, with the boundary applied."""
        min_height = self._geometry.min_size[1]
        row_offset = _reduce_offset(row_offset, min_height, stencil.boundary, can_wrap=False)
        key = stencil, row, row_offset
        if key in self._neighbour_rows:
            return self._neighbour_rows[key]
        direction = 1 if row_offset > 0 else -1
        edge_flags = self._buffers.sideband["bottom" if row_offset > 0 else "top"]
        crossings = []
        if stencil.boundary != "periodic":
            crossings = list(_iter_edge_crossings(0, 1, row_offset))
        flags = [edge_flags[row + direction * distance] for distance, _ in crossings]
        override_rows = {
            rule: [
                row + row_offset
                if rule == "periodic"
                else row + direction * (distance - _count_mirrored_cells(rule, overhang))
                for distance, overhang in crossings
            ]
            for rule in stencil.edge_rules
        }
        row_name = f"{format_tap_name(stencil.name, (row_offset, 0))}_row"
        values = []
        for lane in range(self._geometry.lanes_per_row):
            interior = self._buffers.get_row(stencil, row + row_offset)[lane]
            overrides = {
                rule: [self._buffers.get_row(stencil, index)[lane] for index in indices]
                for rule, indices in override_rows.items()
            }
            name = f"{row_name}_lane{row * self._geometry.lanes_per_row + lane}"
            default, cases = self._apply_boundary(stencil, interior, flags, overrides, name)
            cycle = max(find_latest_cycle([default, *(value for _, value in cases)]), 0)
            values.append(self._pipeline.select_value(default, cases, cycle, name))
        self._neighbour_rows[key] = values
        return values

    def _build_mux_inputs(
        self, stencil: PlaneStencil, row: int, lane: int, offset: Offset, name: str
    ) -> tuple[PipelineValue, list[MuxCase]]:
        """Return one cell's neighbour at `offset`, and its overrides at the left or right edge."""
        lanes_per_row = self._geometry.lanes_per_row
        min_width = self._geometry.min_size[0]
        row_offset, column_offset = offset
        column_offset = _reduce_offset(column_offset, min_width, stencil.boundary, can_wrap=True)
        is_right = column_offset > 0
        neighbour_row = self._get_neighbour_row(stencil, row, row_offset)

        def get_cell(column: int) -> PipelineValue:
            """`column` is relative to the first cell of the current beat."""
            return neighbour_row[column % lanes_per_row].look_ahead(column // lanes_per_row)

        flags = []
        overrides: dict[BoundaryRule, list[PipelineValue]] = {
            rule: [] for rule in stencil.edge_rules
        }
        for distance, overhang in _iter_edge_crossings(lane, lanes_per_row, column_offset):
            if is_right:
                flags.append(self._buffers.last_beat.look_ahead(distance))
                edge_column = (distance + 1) * lanes_per_row - 1
            else:
                flags.append(self._buffers.first_beat.look_ahead(-distance))
                edge_column = -distance * lanes_per_row
            for rule, values in overrides.items():
                if rule == "periodic":
                    wrapped_name = f"{name}_wrapped{overhang}"
                    values.append(
                        self._hold_edge_cell(
                            stencil, row + row_offset, overhang, is_right, wrapped_name
                        )
                    )
                else:
                    cell_count = _count_mirrored_cells(rule, overhang)
                    values.append(get_cell(edge_column + (-cell_count if is_right else cell_count)))
        return self._apply_boundary(stencil, get_cell(lane + column_offset), flags, overrides, name)

    def _hold_edge_cell(
        self, stencil: PlaneStencil, row: int, index: int, from_left: bool, name: str
    ) -> PipelineValue:
        """Register the cell `index` columns from one end of a row, for use at the other end."""
        pipeline = self._pipeline
        distance, lane = divmod(index, self._geometry.lanes_per_row)
        if from_left:
            value = self._buffers.get_row(stencil, row)[lane]
            capture = self._buffers.first_beat.look_ahead(-distance)
            result_cycle = distance + 2
        else:
            # The right end of this row passed with the previous burst, lower in the window.
            value = self._buffers.get_row(stencil, row + self._geometry.rows_per_burst)[-1 - lane]
            capture = self._buffers.last_beat.look_ahead(distance)
            result_cycle = 1 - distance
        capture_cycle = max(1, capture.cycle)
        register = Signal(signed(value.format.width), name=name, reset_less=True)
        enable = pipeline.delay_to_cycle(capture, capture_cycle).bits
        data = pipeline.delay_to_cycle(value, capture_cycle).bits
        pipeline.m.d.sync += register.eq(Mux(enable, data, register))
        return PipelineValue(register, value.format, result_cycle + capture_cycle - 1)

    def _apply_boundary(
        self,
        stencil: PlaneStencil,
        interior: PipelineValue,
        edge_flags: list[PipelineValue],
        overrides: Mapping[BoundaryRule, list[PipelineValue]],
        name: str,
    ) -> tuple[PipelineValue, list[MuxCase]]:
        """Return the default and the cases of the multiplexer `name`, which applies the boundary.

        For each edge rule, `overrides` has the value that replaces `interior` at each edge flag.
        """
        pipeline = self._pipeline
        boundary = stencil.boundary
        if not edge_flags:
            return interior, []
        if isinstance(boundary, int):
            is_outside = self._merge_edge_flags(edge_flags, name)
            if output := self._outputs.get(stencil.plane):
                boundary = output.encode_boundary(boundary, is_output=stencil.reads_output)
            return interior, [(is_outside, PipelineValue.from_constant(boundary))]
        # A constant fits in the lookup tables of the clamp, and a second variable input does not.
        interior = pipeline.ensure_registered(interior)
        cases = {
            rule: list(
                zip(edge_flags, map(pipeline.ensure_registered, overrides[rule]), strict=True)
            )
            for rule in stencil.edge_rules
        }
        if not isinstance(boundary, RuntimeBoundary):
            return interior, cases[boundary]
        is_fixed_value = ~Cat(enable.bits for _, enable in boundary.rule_flags).any()
        gated_cases = [(is_fixed_value, self._merge_edge_flags(edge_flags, name), boundary.value)]
        for rule, enable in boundary.rule_flags:
            gated_cases += [(enable.bits, *case) for case in cases[rule]]
        return interior, [
            (replace(flag, bits=flag.bits & enable, label=f"{name}_select{index}"), value)
            for index, (enable, flag, value) in enumerate(gated_cases)
        ]

    def _merge_edge_flags(self, flags: list[PipelineValue], name: str) -> PipelineValue:
        """Return the OR of `flags`, from the register `<name>_outside` if there are several."""
        flags = self._pipeline.align_values(*flags)
        if len(flags) == 1:
            return flags[0]
        is_outside = Cat(flag.bits for flag in flags).any()
        return self._pipeline.register_flag(is_outside, flags[0].cycle, f"{name}_outside")


def _iter_edge_crossings(lane: int, lane_count: int, offset: int) -> Iterator[tuple[int, int]]:
    """Yield (distance, overhang) for each beat in which the neighbour of `lane` is outside.

    `distance` is in beats from the edge. `overhang` is 0 for the first cell outside the edge.
    """
    cells_to_edge = lane_count - 1 - lane if offset > 0 else lane
    return enumerate(range(abs(offset) - cells_to_edge - 1, -1, -lane_count))


def _count_mirrored_cells(rule: BoundaryRule, overhang: int) -> int:
    """Return the distance from the edge cell to the cell that `rule` reads at `overhang`."""
    match rule:
        case "zero-flux" | "periodic":
            return overhang
        case "replicate":
            return 0
        case _:
            assert_never(rule)


def _reduce_offset(offset: int, length: int, boundary: BoundaryCondition, *, can_wrap: bool) -> int:
    """Return an equivalent offset that reflects or wraps at most once in `length` cells."""
    if abs(offset) <= length:
        return offset
    if boundary == "replicate":
        return length if offset > 0 else -length
    if boundary == "zero-flux":
        return (offset + length) % (2 * length) - length
    return offset % length if boundary == "periodic" and can_wrap else offset
