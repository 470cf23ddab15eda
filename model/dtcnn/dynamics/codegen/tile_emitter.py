"""The base class of the code emitters that loop over the tiles of a segment."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from llvmlite import ir

from dtcnn.dynamics.codegen.abi import (
    ARGUMENT_BLOCK_BYTES,
    ARGUMENT_FIELDS,
    PARAMETER_FIELDS,
    SEGMENT_TILES,
    SLOT_BYTES,
    TILE_ROWS,
    Feature,
    KernelVariant,
    VectorFormat,
)
from dtcnn.dynamics.codegen.values import (
    FLOAT,
    INDEX,
    Emitter,
    LlvmType,
    LlvmValue,
    Operand,
    Variable,
    get_byte_size,
)

_MULTIPLY_PAIRS = {
    8: "llvm.x86.sse2.pmadd.wd",
    16: "llvm.x86.avx2.pmadd.wd",
    32: "llvm.x86.avx512.pmaddw.d.512",
}


type Rows = list[LlvmValue]
"""One vector for each row of a tile."""


class KernelArguments(NamedTuple):
    """The arguments of every kernel."""

    argument_block: LlvmValue
    step: LlvmValue
    band: LlvmValue
    segment: LlvmValue
    active_mask: LlvmValue
    """One bit per tile of the segment; tiles with a 0 are skipped."""
    scratch: LlvmValue
    """Scratch memory for the outputs y that the tiles read."""
    extra: LlvmValue
    """The convergence test of the step kernel, or the address of the record to accumulate into."""

    @property
    def parity(self) -> LlvmValue:
        """The buffer of x that the step reads."""
        return self.step & 1


@dataclass
class Tile:
    index: LlvmValue
    """The index within the segment."""
    column: LlvmValue
    offset: LlvmValue
    """The offset of the top left cell from the start of the array, in cells."""
    is_interior: bool = False
    """Whether the tile needs no boundary, is not partial, and needs no convergence test."""


class TileEmitter(ABC):
    """Emits the loads, stores and arithmetic that all kernels share.

    There are three types: words in memory, cells for y, and sums for products. In a paired format a
    vector of sums holds its even cells first, then its odd cells.
    """

    def __init__(
        self,
        emitter: Emitter,
        vector_format: VectorFormat,
        kernel_arguments: KernelArguments,
        variant: KernelVariant,
    ) -> None:
        self.emitter = emitter
        self.vector_format = vector_format
        self.kernel_arguments = kernel_arguments
        self.features = variant.features
        self._constants = dict(variant.constants)
        self.word_type, self.cell_type, self.sum_type = (
            FLOAT if vector_format.is_float else ir.IntType(bits)
            for bits in (vector_format.word_bits, vector_format.cell_bits, vector_format.sum_bits)
        )
        self.bias_type = ir.IntType(vector_format.bias_bits) if vector_format.bias_bits else FLOAT
        self.arguments = {
            name: (kernel_arguments.argument_block + 8 * index).load(INDEX)
            for index, name in enumerate(ARGUMENT_FIELDS)
        }
        self.source = (
            self.arguments["source"]
            + self.arguments["back_buffer_offset"] * kernel_arguments.parity
        )
        self.top_row = kernel_arguments.band * TILE_ROWS
        self.first_column = kernel_arguments.segment * (SEGMENT_TILES * vector_format.lane_count)
        self.call_preceding_kernel()
        self._entry_block = emitter.builder.append_basic_block("parameters")
        emitter.builder.branch(self._entry_block)
        body = emitter.builder.append_basic_block("body")
        emitter.builder.position_at_end(self._entry_block)
        emitter.builder.branch(body)
        emitter.builder.position_at_end(body)

    def call_preceding_kernel(self) -> None:
        """Emit the call that stores the partial sums, before parameters occupy the registers."""
        if not self.features & (Feature.PARTIAL_SUMS | Feature.DYNAMIC):
            return
        features = self._get_parameter_address("features").load(INDEX)
        with self.emitter.builder.if_then((features & int(Feature.PARTIAL_SUMS)).not_equals(0).raw):
            block = self.kernel_arguments.argument_block - ARGUMENT_BLOCK_BYTES
            kernel = (block + 8 * ARGUMENT_FIELDS.index("kernel")).load(INDEX)
            self.emitter.call_address(kernel, *self.kernel_arguments._replace(argument_block=block))

    def apply_feature(
        self, feature: Feature, values: Rows, transform: Callable[[Rows], Rows]
    ) -> Rows:
        """Return `transform(values)` if the kernel has `feature`, and otherwise `values`."""
        if Feature.DYNAMIC not in self.features:
            return transform(values) if feature in self.features else values
        variables = list(map(Variable, values))
        is_enabled = (self.load_parameter("features") & int(feature)).not_equals(0)
        with self.emitter.builder.if_then(is_enabled.raw):
            for variable, value in zip(variables, transform(values), strict=True):
                variable.value = value
        return [variable.value for variable in variables]

    def _get_parameter_address(self, name: str) -> LlvmValue:
        return self.arguments["parameters"] + SLOT_BYTES * PARAMETER_FIELDS.index(name)

    def get_entries_address(self) -> LlvmValue:
        """Return the address of the taps or function groups, which follow the parameters."""
        return self.arguments["parameters"] + SLOT_BYTES * len(PARAMETER_FIELDS)

    def load_parameter(self, name: str, llvm_type: LlvmType = INDEX) -> LlvmValue:
        if name in self._constants:
            return self.emitter.make_constant(llvm_type, self._constants[name])
        # Hoist the load to the entry block, since LLVM cannot prove that no store aliases it.
        # Hoisting out of an unlikely block would slow down every call.
        with (
            nullcontext()
            if self.emitter.in_unlikely_block
            else self.emitter.builder.goto_block(self._entry_block)
        ):
            return self._get_parameter_address(name).load(llvm_type)

    def make_vector_type(self, element: LlvmType) -> LlvmType:
        return ir.VectorType(element, self.vector_format.lane_count)

    def make_zero_vector(self, element: LlvmType) -> LlvmValue:
        return self.emitter.make_constant(self.make_vector_type(element), None)

    def load_cells(self, address: LlvmValue, element: LlvmType, *offsets: Operand) -> LlvmValue:
        return address.load(self.make_vector_type(element), *offsets).cast(self.cell_type)

    def locate_row(
        self, array: LlvmValue, element: LlvmType, tile: Tile, row: int
    ) -> tuple[LlvmValue, LlvmValue]:
        """Return the address of `tile` in `array`, and the offset of its `row` in bytes.

        All arrays share the offsets, so a tile's rows need few registers.
        """
        size = get_byte_size(element)
        return array + tile.offset * size, self.arguments["stride"] * (row * size)

    def load_tile(self, array: LlvmValue, element: LlvmType, tile: Tile) -> Rows:
        locations = [self.locate_row(array, element, tile, row) for row in range(TILE_ROWS)]
        return [self.load_cells(address, element, offset) for address, offset in locations]

    def store_tile(self, array: LlvmValue, element: LlvmType, tile: Tile, rows: Rows) -> None:
        for row, cells in enumerate(rows):
            address, offset = self.locate_row(array, element, tile, row)
            address.store(cells.cast(element), offset)

    def load_biases(self, tile: Tile) -> Rows:
        return self.apply_feature(
            Feature.CONSTANT_BIAS,
            self.load_tile(self.arguments["bias"], self.bias_type, tile),
            lambda gs: [g.coerce(self.load_parameter("constant_bias", self.cell_type)) for g in gs],
        )

    def _compute_partial_sum_addresses(self, tile: Tile) -> Rows:
        size = get_byte_size(self.make_vector_type(self.sum_type))
        first = self.kernel_arguments.scratch - self.vector_format.partial_sum_bytes
        return [first + (tile.index * TILE_ROWS + row) * size for row in range(TILE_ROWS)]

    def store_partial_sums(self, tile: Tile, sums: Rows) -> None:
        for address, total in zip(self._compute_partial_sum_addresses(tile), sums, strict=True):
            address.store(total)

    def load_partial_sums(self, tile: Tile) -> Rows:
        vector_type = self.make_vector_type(self.sum_type)
        return [address.load(vector_type) for address in self._compute_partial_sum_addresses(tile)]

    def add_partial_sums(self, tile: Tile, sums: Rows) -> Rows:
        """Return `sums` plus those of the preceding terms, if there are any."""
        return self.apply_feature(
            Feature.PARTIAL_SUMS,
            sums,
            lambda _: list(map(operator.add, sums, self.load_partial_sums(tile), strict=True)),
        )

    def as_sums(self, cells: LlvmValue) -> LlvmValue:
        if not self.vector_format.paired:
            return cells
        pairs = cells.bitcast(ir.VectorType(self.sum_type, self.vector_format.lane_count // 2))
        return (pairs << 16 >> 16).shuffle(range(self.vector_format.lane_count), pairs >> 16)

    def as_cells(self, sums: LlvmValue) -> LlvmValue:
        if not self.vector_format.paired:
            return sums
        half = self.vector_format.lane_count // 2
        even = sums.shuffle(range(half))
        odd = sums.shuffle(range(half, 2 * half))
        return (even & 0xFFFF | odd << 16).bitcast(self.make_vector_type(self.cell_type))

    def multiply(self, cells: LlvmValue, weight: LlvmValue) -> LlvmValue:
        """Return `cells * weight` in the sum type."""
        if self.vector_format.paired:
            return self.multiply_pairs(cells, weight & 0xFFFF, cells, weight << 16)
        return cells * weight

    def scale(self, cells: LlvmValue) -> LlvmValue:
        """Return `cells * 2^C` in the sum type."""
        if self.vector_format.is_float:
            return cells
        bits = self.load_parameter("scale_bits", self.sum_type)
        return (
            self.multiply(cells, bits.coerce(1) << bits)
            if self.vector_format.paired
            else cells << bits
        )

    def multiply_pairs(
        self, even: LlvmValue, even_weights: LlvmValue, odd: LlvmValue, odd_weights: LlvmValue
    ) -> LlvmValue:
        count = self.vector_format.lane_count
        first, second = (
            self.emitter.call(
                _MULTIPLY_PAIRS[count],
                ir.VectorType(self.sum_type, count // 2),
                cells,
                weights.broadcast(count // 2).bitcast(cells.llvm_type),
            )
            for cells, weights in ((even, even_weights), (odd, odd_weights))
        )
        return first.shuffle(range(count), second)

    def is_partial_tile(self, tile: Tile) -> LlvmValue:
        """Return whether `tile` extends past the right or bottom edge of the array."""
        is_full_band = self.top_row + TILE_ROWS <= self.arguments["height"]
        return tile.column > is_full_band.select(
            self.arguments["width"] - self.vector_format.lane_count, -1
        )

    def make_inside_mask(self, tile: Tile, row: int, *, as_sums: bool = False) -> LlvmValue:
        """Return the mask of the lanes in `row` of `tile` that lie inside the array."""
        columns = (self.top_row + row < self.arguments["height"]).select(
            self.arguments["width"] - tile.column, 0
        )
        return self.make_prefix_mask(columns, as_sums=as_sums)

    def make_prefix_mask(self, count: LlvmValue, *, as_sums: bool = False) -> LlvmValue:
        order = list(range(self.vector_format.lane_count))
        if as_sums and self.vector_format.paired:
            order = order[::2] + order[1::2]
        llvm_type = ir.IntType(
            min(self.vector_format.sum_bits if as_sums else self.vector_format.cell_bits, 64)
        )
        return self.emitter.make_constant(self.make_vector_type(llvm_type), order) < count.minimum(
            len(order)
        ).cast(llvm_type)

    def make_tile(self, index: LlvmValue, *, is_interior: bool = False) -> Tile:
        column = self.first_column + index * self.vector_format.lane_count
        return Tile(index, column, self.top_row * self.arguments["stride"] + column, is_interior)

    def load_mapped_index(self, name: str, position: LlvmValue) -> LlvmValue:
        """Return the row or column that the boundary maps `position` to, or -1 if it is fixed."""
        return (self.arguments[name] + position * 8).load(INDEX)

    def compute_row_address(self, mapped_row: LlvmValue) -> LlvmValue:
        return self.source + mapped_row.maximum(0) * self.arguments["stride"] * get_byte_size(
            self.word_type
        )

    def apply_sign(self, x: LlvmValue, feature: Feature) -> LlvmValue:
        """Return the output of a sign cell if the kernel has `feature`, and otherwise `x`."""

        def compute_sign(_: Rows) -> Rows:
            one = x.coerce(self.load_parameter("one", self.cell_type))
            return [(x < 0).select(-one, one)]

        return self.apply_feature(feature, [x], compute_sign)[0]

    def compute_output(
        self,
        x: LlvmValue,
        sign_feature: Feature = Feature.SIGN_SOURCE,
        limit_name: str = "source_limit",
    ) -> LlvmValue:
        """Return the value that the words `x` give to a term: y, or x itself under a wide limit."""
        limit = self.load_parameter(limit_name, self.cell_type)
        return self.apply_sign(x, sign_feature).maximum(-limit).minimum(limit)

    def load_broadcast_output(self, row_start: LlvmValue, column: LlvmValue) -> LlvmValue:
        """Load one y into every lane. A scalar clip would compile to unpredictable branches."""
        x = (
            (row_start + column * get_byte_size(self.word_type))
            .load(self.word_type)
            .cast(self.cell_type)
        )
        return self.compute_output(x.broadcast(self.vector_format.lane_count))

    def iter_tile_loops(self, is_testing: Variable) -> Iterator[Tile]:
        """Emit loops that together visit each active tile once, and yield the tile of each loop.

        No tile is interior while `is_testing` holds.
        """
        with self.emit_tile_loop() as tile:
            yield tile

    @abstractmethod
    def emit_tile_loop(self, boundary_factor: int = 1) -> AbstractContextManager[Tile]:
        """Emit a loop over the active tiles, with a fixed boundary scaled by `boundary_factor`."""

    @abstractmethod
    def correlate(self, tile: Tile, starts: list[LlvmValue]) -> list[LlvmValue]:
        """Return the correlation of the template with each row of `tile`, added to `starts`."""
