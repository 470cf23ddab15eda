"""The logic of a sliding window: line buffers, and the multiplexers of the boundary condition."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dtcnn.cost.pipeline_counter import CountedValue, PipelineCounter, count_wires
from dtcnn.ir.terms import Offset
from dtcnn.planning.bits import count_address_bits
from dtcnn.planning.memories import BLOCK_RAM_READ_CYCLES, UNREGISTERED_READ_CYCLES
from dtcnn.planning.plane_stencil import PlaneStencil
from dtcnn.planning.value_format import ValueFormat


class PlaneFormats(NamedTuple):
    """The format of a plane's words, and that of the outputs that terms read from them.

    Attributes:
        output_wires: The bits of an output that are not constant.
    """

    value: ValueFormat
    output: ValueFormat
    output_wires: int

    @staticmethod
    def from_value(value_format: ValueFormat) -> PlaneFormats:
        """Return the formats of a plane that terms read as it is."""
        return PlaneFormats(value_format, value_format, count_wires(value_format))


class WindowCounter:
    """Counts one window on `planes`, by stream plane name, from which `stencils` read.

    Attributes:
        centre: The centre cell of each plane.
    """

    def __init__(
        self,
        pipeline: PipelineCounter,
        planes: Mapping[str, PlaneFormats],
        stencils: Sequence[PlaneStencil],
        *,
        is_narrow: bool = False,
    ) -> None:
        self._pipeline = pipeline
        self._planes = planes
        self._is_narrow = is_narrow
        self._rows: dict[tuple[str, int, bool], CountedValue] = {}
        self._neighbours: dict[PlaneStencil, dict[Offset, CountedValue]] = {}
        self.centre = {name: self._get_row(name, 0, reads_output=False) for name in planes}
        rows_per_burst = pipeline.geometry.rows_per_burst
        self._row_latency = max(
            (stencil.compute_row_latency(rows_per_burst) for stencil in stencils), default=0
        )
        cell_bits = sum(
            self._count_stored_bits(name, [item for item in stencils if item.plane == name])
            for name in planes
        )
        if cell_bits:
            self._count_line_ram(cell_bits * pipeline.geometry.lanes_per_row)

    def count_neighbours(self, stencil: PlaneStencil) -> dict[Offset, CountedValue]:
        """Return the neighbour at each offset of `stencil`."""
        if stencil not in self._neighbours:
            row_offsets = dict.fromkeys(row_offset for row_offset, _ in stencil.offsets)
            rows = {offset: self._count_row_mux(stencil, offset) for offset in row_offsets}
            self._neighbours[stencil] = {
                offset: self._count_column_mux(stencil, rows[offset[0]], offset[1])
                for offset in stencil.offsets
            }
        return self._neighbours[stencil]

    def _count_stored_bits(self, name: str, stencils: Sequence[PlaneStencil]) -> int:
        """Return the line buffer bits in one column of the plane `name`."""
        formats = self._planes[name]
        rows_above = max((stencil.rows_above for stencil in stencils), default=0)
        value_rows_above = max(
            (stencil.rows_above for stencil in stencils if not stencil.reads_output), default=0
        )
        if rows_above > value_rows_above:
            self._get_row(name, 0, reads_output=True)
        value_bits = (self._row_latency + value_rows_above) * count_wires(formats.value)
        return value_bits + (rows_above - value_rows_above) * formats.output_wires

    def _count_line_ram(self, word_bits: int) -> None:
        pipeline = self._pipeline
        depth = pipeline.geometry.burst_cycles
        latencies = UNREGISTERED_READ_CYCLES if self._is_narrow else BLOCK_RAM_READ_CYCLES
        read_cycles = latencies[pipeline.family]
        pipeline.add_block_ram(depth, word_bits, read_cycles, saves_luts=self._is_narrow)
        inventory = pipeline.inventory
        inventory.add_component("windows")
        if not self._is_narrow:
            inventory.add_component("counter_bits", 2 * count_address_bits(depth))
            inventory.add_component("register_bits", word_bits)

    def _get_row(self, name: str, row: int, *, reads_output: bool) -> CountedValue:
        """Return a cell of the row `row`. The first request for an output counts its logic."""
        formats = self._planes[name]
        reads_output &= formats.output != formats.value
        key = name, row, reads_output
        if key not in self._rows:
            value = CountedValue.from_format(formats.output if reads_output else formats.value)
            if reads_output:
                value.chain.width = formats.output_wires
            if reads_output and row >= 0 and formats.output_wires > 1:
                state = CountedValue.from_format(formats.value)
                value = self._pipeline.clamp_value(state, formats.output.value_range)
            self._rows[key] = value
        return self._rows[key]

    def _count_row_mux(self, stencil: PlaneStencil, row_offset: int) -> CountedValue:
        """Return the cell `row_offset` rows below the centre, with the boundary applied."""
        pipeline = self._pipeline
        rows_per_burst = pipeline.geometry.rows_per_burst
        # The rows of a burst are each other's neighbours, so only the outer ones add a row.
        fraction = min(abs(row_offset), rows_per_burst) / rows_per_burst
        row = self._get_row(stencil.plane, row_offset, reads_output=stencil.reads_output)
        if not row_offset or stencil.boundary == "periodic":
            return row
        if stencil.edge_rules:
            centre = self._get_row(stencil.plane, 0, reads_output=stencil.reads_output)
            cycle = pipeline.align_values(*map(pipeline.ensure_registered, (row, centre)))
            row = pipeline.delay_to_cycle(row, cycle)
        return self._count_boundary_mux(stencil, row, abs(row_offset) * fraction)

    def _count_column_mux(
        self, stencil: PlaneStencil, row: CountedValue, column_offset: int
    ) -> CountedValue:
        """Return the registered cell of `row` that is `column_offset` columns to the right."""
        pipeline = self._pipeline
        if not column_offset:
            return (
                pipeline.delay_to_cycle(row, 1)
                if self._is_narrow
                else pipeline.ensure_registered(row)
            )
        lanes_per_row = pipeline.geometry.lanes_per_row
        beat_count = -(-abs(column_offset) // lanes_per_row)
        fraction = min(abs(column_offset), lanes_per_row) / lanes_per_row
        if stencil.edge_rules:
            row = pipeline.ensure_registered(row)
        is_right = column_offset > 0
        if stencil.edge_rules or not is_right:
            pipeline.delay_to_cycle(row, row.cycle + beat_count)
        if fraction < 1:
            pipeline.delay_to_cycle(row, row.cycle + beat_count + 1)
        if stencil.boundary == "periodic":
            pipeline.add_logic("register_bits", row.chain.width * fraction)
        selected = self._count_boundary_mux(stencil, row, beat_count * fraction)
        cycle = row.cycle + is_right * beat_count
        # The other lanes share the registers of their row.
        selected.chain.width *= fraction
        selected.chain.end_cycle = cycle
        selected = selected._replace(cycle=cycle)
        if self._is_narrow:
            return pipeline.delay_to_cycle(selected, 1)._replace(is_combinational=False)
        return pipeline.ensure_registered(selected)

    def _count_boundary_mux(
        self, stencil: PlaneStencil, interior: CountedValue, override_count: float
    ) -> CountedValue:
        """Return `interior`, which has `override_count` overrides in the average lane."""
        value_format = interior.format
        wire_count = interior.chain.width
        if isinstance(stencil.boundary, int):
            if not self._is_narrow and stencil.boundary:
                value_format = value_format.compute_hull(
                    ValueFormat.from_values([stencil.boundary])
                )
            self._pipeline.add_logic("mask_bits", wire_count * min(override_count, 1))
        else:
            self._pipeline.add_logic("mux_bits", wire_count * override_count)
        result = CountedValue.from_format(value_format, interior.cycle, is_combinational=True)
        result.chain.width = wire_count
        return result
