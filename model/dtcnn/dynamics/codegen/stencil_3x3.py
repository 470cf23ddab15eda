"""The emitter for a 3x3 template of known tap pattern, with rows and taps unrolled."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce

from dtcnn.dynamics.codegen.abi import SEGMENT_TILES, TILE_ROWS, KernelVariant, VectorFormat
from dtcnn.dynamics.codegen.tap_patterns import UNIT_GROUP, Offset, group_offsets
from dtcnn.dynamics.codegen.tile_emitter import KernelArguments, Tile, TileEmitter
from dtcnn.dynamics.codegen.values import Emitter, LlvmValue, Variable, get_byte_size

_ROWS = range(-1, TILE_ROWS + 1)


class Stencil3x3Emitter(TileEmitter):
    """Loads and clips each neighbour directly from x, then applies the boundary at the edges.

    Clipping a cell three times is cheaper than a memory-bound copy through scratch memory.
    """

    def __init__(
        self,
        emitter: Emitter,
        vector_format: VectorFormat,
        kernel_arguments: KernelArguments,
        variant: KernelVariant,
    ) -> None:
        super().__init__(emitter, vector_format, kernel_arguments, variant)
        self._groups = group_offsets(variant.pattern)
        self._outputs: dict[Offset, Variable] = {}
        """y vectors, keyed by the row within the band and the column offset."""

    @contextmanager
    def emit_tile_loop(self, boundary_factor: int = 1) -> Iterator[Tile]:
        load_window = self.create_window_loader(boundary_factor)
        pending_mask = Variable(self.kernel_arguments.active_mask)
        with self._emit_mask_loop(pending_mask) as index:
            tile = self.make_tile(index)
            load_window(tile)
            yield tile

    def iter_tile_loops(self, is_testing: Variable) -> Iterator[Tile]:
        """Interior tiles get a loop without branches, whose vectors can stay in registers."""
        pending_mask = Variable(self.kernel_arguments.active_mask)
        border_mask = self._compute_border_mask()

        def get_checked_mask() -> LlvmValue:
            return (~is_testing.value).select(border_mask, -1)

        load_window = self.create_window_loader()
        for is_interior in (False, True):
            with self._emit_mask_loop(
                pending_mask, None if is_interior else get_checked_mask
            ) as index:
                tile = self.make_tile(index, is_interior=is_interior)
                load_window(tile)
                yield tile

    @contextmanager
    def _emit_mask_loop(
        self, pending_mask: Variable, get_filter: Callable[[], LlvmValue] | None = None
    ) -> Iterator[LlvmValue]:
        """Emit a loop that clears each bit of `pending_mask & get_filter()`; yield its index."""

        def get_mask() -> LlvmValue:
            return pending_mask.value & (get_filter() if get_filter else -1)

        with self.emitter.emit_while(lambda: get_mask().not_equals(0)):
            mask = get_mask()
            pending_mask.value ^= mask & -mask
            yield mask.count_trailing_zeros()

    def _compute_border_mask(self) -> LlvmValue:
        """Return one bit for each tile of the segment that touches an edge of the array."""
        lane_bits = self.vector_format.lane_count.bit_length() - 1
        last_index = (self.arguments["width"] - 1 - self.first_column) >> lane_bits
        right_bits = last_index.coerce(-1) << last_index.minimum(SEGMENT_TILES)
        left_bit = self.first_column.equals(0).zero_extend()
        return self._is_inner_band().select(right_bits | left_bit, -1)

    def _is_inner_band(self) -> LlvmValue:
        return (self.top_row > 0) & (self.top_row + TILE_ROWS < self.arguments["height"])

    def create_window_loader(self, boundary_factor: int = 1) -> Callable[[Tile], None]:
        """Emit the addresses of the band, and return the emitter of one tile's neighbourhood."""
        emitter = self.emitter
        width = self.arguments["width"]
        boundary = self.load_parameter("boundary", self.cell_type) * boundary_factor
        offsets = {offset for group in self._groups.values() for offset, _ in group}

        def load_window(tile: Tile) -> None:
            rows = {row: self.locate_row(self.source, self.word_type, tile, row) for row in _ROWS}
            if not tile.is_interior:
                # The first and last bands read a row of their own, and then replace it.
                last_row = (self.top_row + TILE_ROWS).minimum(self.arguments["height"] - 1)
                rows[-1] = self._locate_mapped_row(tile, self.top_row - 1)
                rows[TILE_ROWS] = self._locate_mapped_row(tile, last_row)
            self._outputs = {
                (row, column_offset): Variable(self._load_output(*rows[row], column_offset))
                for row in _ROWS
                for column_offset in (-1, 0, 1)
            }
            if tile.is_interior or offsets <= {(0, 0)}:
                return
            with emitter.emit_unlikely_if(~self._is_inner_band()):
                self._apply_boundary_rows(tile, boundary)
            with emitter.emit_unlikely_if(tile.column.equals(0)):
                self._apply_boundary_column(
                    -1, width.coerce(-1), self.make_prefix_mask(width.coerce(1)), boundary
                )
            with emitter.emit_unlikely_if(tile.column + self.vector_format.lane_count >= width):
                self._apply_boundary_column(
                    1, width, ~self.make_prefix_mask(width - 1 - tile.column), boundary
                )

        return load_window

    def get_output(self, row: int, column_offset: int) -> LlvmValue:
        """Return the source at `row` of the band, in the window that was last loaded."""
        return self._outputs[row, column_offset].value

    def _load_mapped_row(self, row: int) -> LlvmValue:
        return self.load_mapped_index("row_map", self.top_row + row)

    def _locate_mapped_row(self, tile: Tile, mapped_row: LlvmValue) -> tuple[LlvmValue, LlvmValue]:
        return self.compute_row_address(mapped_row), tile.column * get_byte_size(self.word_type)

    def _load_output(self, address: LlvmValue, offset: LlvmValue, column_offset: int) -> LlvmValue:
        displacement = column_offset * get_byte_size(self.word_type)
        return self.compute_output(self.load_cells(address, self.word_type, offset, displacement))

    def _apply_boundary_rows(self, tile: Tile, boundary: LlvmValue) -> None:
        for (row, column_offset), y in self._outputs.items():
            if row:
                mapped_index = self._load_mapped_row(row)
                inside_output = self._load_output(
                    *self._locate_mapped_row(tile, mapped_index), column_offset
                )
                y.value = (mapped_index >= 0).select(inside_output, boundary)

    def _apply_boundary_column(
        self, column_offset: int, column: LlvmValue, outside_mask: LlvmValue, boundary: LlvmValue
    ) -> None:
        mapped_index = self.load_mapped_index("column_map", column)
        boundary_vector = boundary.broadcast(self.vector_format.lane_count)
        outputs = {row: self._outputs[row, column_offset] for row in _ROWS}
        for y in outputs.values():
            y.value = outside_mask.select(boundary_vector, y.value)
        with self.emitter.emit_unlikely_if(mapped_index >= 0):
            for row, y in outputs.items():
                edge_output = self.load_broadcast_output(
                    self.compute_row_address(self._load_mapped_row(row)), mapped_index
                )
                y.value = outside_mask.select(edge_output, y.value)

    def correlate(self, tile: Tile, starts: list[LlvmValue]) -> list[LlvmValue]:
        return [sum(self._emit_products(row), start) for row, start in enumerate(starts)]

    def _emit_products(self, row: int) -> Iterator[LlvmValue]:
        def get_output(row_offset: int, column_offset: int) -> LlvmValue:
            return self.get_output(row + row_offset, column_offset)

        def load_weight(offset: Offset) -> LlvmValue:
            return self.load_parameter(f"weight{offset}", self.sum_type)

        def load_weight_pair(left: Offset, right: Offset) -> LlvmValue:
            return load_weight(left) & 0xFFFF | load_weight(right) << 16

        # Adjacent ungrouped taps are multiplied in pairs.
        ungrouped = {group[0][0] for group in self._groups.values() if len(group) == 1}
        paired: set[Offset] = set()
        for west, middle, east in ([(i, j) for j in (-1, 0, 1)] for i in (-1, 0, 1)):
            if not (self.vector_format.paired and {west, middle} <= ungrouped):
                continue
            first = load_weight_pair(west, middle)
            if east in ungrouped:
                # The vectors to the west and the east hold the middle cells too.
                yield self.multiply_pairs(
                    get_output(*west), first, get_output(*west), load_weight(west) << 16
                )
                yield self.multiply_pairs(
                    get_output(*east),
                    load_weight(east) & 0xFFFF,
                    get_output(*east),
                    load_weight_pair(middle, east),
                )
            else:
                yield self.multiply_pairs(get_output(*west), first, get_output(*middle), first)
            paired |= {west, middle, east} & ungrouped
        for group_id, group in self._groups.items():
            offset = group[0][0]
            if offset in paired:
                continue
            total = reduce(
                operator.add,
                [
                    get_output(*cell_offset) if is_added else -get_output(*cell_offset)
                    for cell_offset, is_added in group
                ],
            )
            yield (
                self.as_sums(total)
                if group_id == UNIT_GROUP
                else self.multiply(total, load_weight(offset))
            )
