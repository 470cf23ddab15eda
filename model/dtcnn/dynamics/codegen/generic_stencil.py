"""The emitter for a template of any size and tap pattern."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dtcnn.dynamics.codegen.abi import (
    SLOT_BYTES,
    TILE_ROWS,
    WINDOW_MARGIN,
    WINDOW_STRIDE,
    Feature,
)
from dtcnn.dynamics.codegen.tile_emitter import Rows, Tile, TileEmitter
from dtcnn.dynamics.codegen.values import INDEX, LlvmValue, Variable, get_byte_size


class GenericStencilEmitter(TileEmitter):
    """Copies y with its boundary to scratch memory, and loops over a run-time list of taps."""

    def _compute_scratch_address(self, column: LlvmValue) -> LlvmValue:
        """Return the address of `column` in the first row of scratch memory."""
        return (
            self.kernel_arguments.scratch
            + WINDOW_MARGIN
            + (column - self.first_column) * get_byte_size(self.cell_type)
        )

    @contextmanager
    def _emit_run_loop(self) -> Iterator[tuple[LlvmValue, LlvmValue]]:
        """Emit a loop over runs of consecutive active tiles, and yield (first, stop) indices."""
        pending_mask = Variable(self.kernel_arguments.active_mask)
        with self.emitter.emit_while(lambda: pending_mask.value.not_equals(0)):
            first = pending_mask.value.count_trailing_zeros()
            stop = first + (~(pending_mask.value >> first)).count_trailing_zeros()
            pending_mask.value = pending_mask.value >> stop << stop
            yield first, stop

    @contextmanager
    def emit_tile_loop(self, boundary_factor: int = 1) -> Iterator[Tile]:
        boundary = self.load_parameter("boundary", self.cell_type) * boundary_factor
        with self._emit_run_loop() as (first, stop):
            self._fill_scratch(self.make_tile(first).column, self.make_tile(stop).column, boundary)
            with self.emitter.emit_for(first, stop) as index:
                yield self.make_tile(index)

    def _fill_scratch(self, start: LlvmValue, stop: LlvmValue, boundary: LlvmValue) -> None:
        """Copy y to scratch for the columns `start` to `stop` of the band, with their halo."""
        emitter = self.emitter
        limit = self.load_parameter("source_limit", self.cell_type)
        row_radius = self.load_parameter("row_radius")
        column_radius = self.load_parameter("column_radius")
        end = stop.minimum(self.arguments["width"])
        with emitter.emit_for(0, row_radius * 2 + TILE_ROWS) as scratch_row:
            row = self.load_mapped_index("row_map", self.top_row - row_radius + scratch_row)
            row_start = self.compute_row_address(row)
            row_offset = scratch_row * WINDOW_STRIDE
            low, high = ((row < 0).select(boundary, bound) for bound in (-limit, limit))
            with emitter.emit_for(start, stop, self.vector_format.lane_count) as column:
                x = self.load_cells(
                    row_start, self.word_type, column * get_byte_size(self.word_type)
                )
                y = self.apply_sign(x, Feature.SIGN_SOURCE).maximum(low).minimum(high)
                (self._compute_scratch_address(column) + row_offset).store(y)
            with emitter.emit_for(0, column_radius) as distance:
                for column in (start - 1 - distance, end + distance):
                    mapped_column = self.load_mapped_index("column_map", column)
                    y = self.load_broadcast_output(row_start, mapped_column.maximum(0))
                    y = ((row | mapped_column) >= 0).select(y, boundary)
                    (self._compute_scratch_address(column) + row_offset).store(y.shuffle([0]))

    def load_neighbours(self, tile: Tile, scratch_offset: LlvmValue) -> list[LlvmValue]:
        """Load the source of each row of `tile`, displaced by a tap's `scratch_offset` in bytes."""
        first_row = self._compute_scratch_address(tile.column) + scratch_offset
        vector_type = self.make_vector_type(self.cell_type)
        return [(first_row + row * WINDOW_STRIDE).load(vector_type) for row in range(TILE_ROWS)]

    def correlate(
        self,
        tile: Tile,
        starts: list[LlvmValue],
        round_products: Callable[[Rows, LlvmValue], Rows] = lambda products, _: products,
    ) -> list[LlvmValue]:
        """In unpaired lanes, `round_products` maps a tap's products and its number, from 1."""
        sums = [Variable(start) for start in starts]
        taps = self.get_entries_address()
        with self.emitter.emit_for(
            taps, taps + self.load_parameter("entry_count") * 2 * SLOT_BYTES, 2 * SLOT_BYTES
        ) as tap:
            scratch_offset = tap.load(INDEX)
            weight = (tap + SLOT_BYTES).load(self.sum_type)
            ys = self.load_neighbours(tile, scratch_offset)
            if self.vector_format.paired:
                next_ys = self.load_neighbours(tile, scratch_offset + get_byte_size(self.cell_type))
                for total, even, odd in zip(sums, ys, next_ys, strict=True):
                    total.value += self.multiply_pairs(even, weight, odd, weight)
            else:
                tap_number = (tap - taps >> (2 * SLOT_BYTES).bit_length() - 1) + 1
                products = round_products([y * weight for y in ys], tap_number)
                for total, product in zip(sums, products, strict=True):
                    total.value += product
        return [total.value for total in sums]
