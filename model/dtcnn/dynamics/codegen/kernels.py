"""The arithmetic of the model, on vectors. Integers and floats share every kernel."""

import operator
from functools import reduce
from typing import NamedTuple

from llvmlite import ir

from dtcnn.dynamics.codegen.abi import (
    ENERGY_BITS,
    EQUILIBRIUM_TEST,
    MOVED,
    NO_TEST,
    RANGE_QUANTITIES,
    SLOT_BYTES,
    TILE_ROWS,
    UNSETTLED,
    VECTOR_PARTS,
    Feature,
)
from dtcnn.dynamics.codegen.generic_stencil import GenericStencilEmitter
from dtcnn.dynamics.codegen.roundings import (
    Rounder,
    create_directed_rounder,
    create_stochastic_rounder,
    emit_rounding,
)
from dtcnn.dynamics.codegen.tile_emitter import Rows, Tile, TileEmitter
from dtcnn.dynamics.codegen.values import FLOAT, INDEX, LlvmValue, Variable, get_byte_size


class RowUpdate(NamedTuple):
    """One row of a tile in a step. `x` and `g` are cells; `r` and `dx` are sums."""

    x: LlvmValue
    g: LlvmValue
    r: LlvmValue
    dx: LlvmValue


def _create_rounder(tile_emitter: TileEmitter, tile: Tile) -> Rounder:
    if Feature.STOCHASTIC in tile_emitter.features:
        return create_stochastic_rounder(tile_emitter, tile)
    return lambda exact, prefix="", index=None: emit_rounding(tile_emitter, exact, prefix)


def _extract_sign_half(r: LlvmValue) -> LlvmValue:
    """Return 0xFFFF in each negative 32-bit lane and 0 in the others, if the top byte is a sign."""
    size = get_byte_size(r.llvm_type)
    r_bytes = r.bitcast(ir.VectorType(ir.IntType(8), size))
    indices = [index | 3 if index % 4 < 2 else size for index in range(size)]
    return r_bytes.shuffle(indices, r_bytes.coerce(0)).bitcast(r.llvm_type)


def _emit_increments(tile_emitter: TileEmitter, rs: Rows, round_rows: Rounder) -> Rows:
    """Return dx, the rounded h * r / 2^shift, for each of the residuals `rs`."""
    h = tile_emitter.load_parameter("h", tile_emitter.sum_type)
    if Feature.TRUNCATES not in tile_emitter.features:
        return round_rows([r * h for r in rs])
    shift = tile_emitter.load_parameter("shift", tile_emitter.sum_type)
    if Feature.MULTIPLIES_HIGH in tile_emitter.features and tile_emitter.vector_format.paired:
        return [r * (h << -shift + 16) + _extract_sign_half(r) >> 16 for r in rs]

    def scale_magnitude(magnitude: LlvmValue) -> LlvmValue:
        if Feature.MULTIPLIES_HIGH not in tile_emitter.features:
            return (magnitude * h).shift_right_unsigned(shift)
        fraction = magnitude.coerce(h << -shift + 16)
        return tile_emitter.emitter.call(
            "llvm.x86.avx2.pmulhu.w", magnitude.llvm_type, magnitude, fraction
        )

    return [scale_magnitude(r.maximum(-r)).transfer_sign(r) for r in rs]


def _emit_scaling(tile_emitter: TileEmitter, rows: list[LlvmValue]) -> list[LlvmValue]:
    if tile_emitter.vector_format.paired or tile_emitter.vector_format.is_float:
        return list(map(tile_emitter.scale, rows))
    # Integer taps need no scaling.
    scaled = list(map(Variable, rows))
    with tile_emitter.emitter.emit_unlikely_if(
        tile_emitter.load_parameter("scale_bits").not_equals(0)
    ):
        for row in scaled:
            row.value = tile_emitter.scale(row.value)
    return [row.value for row in scaled]


def _emit_feedback(
    tile_emitter: TileEmitter, tile: Tile, starts: Rows, round_rows: Rounder
) -> Rows:
    """Return A*y plus `starts`. A rounded product keeps its unit, so its low bits are 0."""
    if Feature.ROUNDS_PRODUCTS not in tile_emitter.features:
        return tile_emitter.correlate(tile, starts)
    assert isinstance(tile_emitter, GenericStencilEmitter)
    shift = tile_emitter.load_parameter("product_shift", tile_emitter.sum_type)

    def round_products(products: Rows, tap_number: LlvmValue) -> Rows:
        return [product << shift for product in round_rows(products, "product_", tap_number)]

    return tile_emitter.correlate(tile, starts, round_products)


def _emit_updates(
    tile_emitter: TileEmitter, tile: Tile, round_rows: Rounder | None = None
) -> list[RowUpdate]:
    round_rows = round_rows or _create_rounder(tile_emitter, tile)
    xs = tile_emitter.load_tile(tile_emitter.source, tile_emitter.word_type, tile)
    gs = tile_emitter.load_biases(tile)
    if tile_emitter.vector_format.is_float and tile_emitter.features:
        # Subtracting x last keeps a target of 0 exact, and a sign or step function depends on that.
        targets = tile_emitter.correlate(tile, tile_emitter.add_partial_sums(tile, gs))
        rs = [target - x for target, x in zip(targets, xs, strict=True)]
    else:
        starts = _emit_scaling(tile_emitter, [g - x for x, g in zip(xs, gs, strict=True)])
        starts = tile_emitter.add_partial_sums(tile, starts)
        rs = _emit_feedback(tile_emitter, tile, starts, round_rows)
    dxs = _emit_increments(tile_emitter, rs, round_rows)
    return list(map(RowUpdate, xs, gs, rs, dxs, strict=True))


def _emit_possible_updates(
    tile_emitter: TileEmitter, tile: Tile, updates: list[RowUpdate]
) -> list[list[RowUpdate]]:
    """Return outcomes of a stochastic step, such that x can change only if one of them changes it.

    A cell that happened to keep its x is then neither converged nor skipped.
    """
    rounders = [create_directed_rounder(tile_emitter, rounds_up=up) for up in (False, True)]
    if Feature.ROUNDS_PRODUCTS not in tile_emitter.features:
        rs = [update.r for update in updates]
        return [
            [
                update._replace(dx=dx)
                for update, dx in zip(
                    updates, _emit_increments(tile_emitter, rs, round_rows), strict=True
                )
            ]
            for round_rows in rounders
        ]
    lows, highs = (_emit_updates(tile_emitter, tile, round_rows) for round_rows in rounders)
    # Both extremes can wrap around to x itself, but two adjacent increments cannot.
    above_lows = [
        low._replace(dx=(low.dx + 1).minimum(high.dx))
        for low, high in zip(lows, highs, strict=True)
    ]
    return [lows, highs, above_lows]


def _emit_overflow(tile_emitter: TileEmitter, x: LlvmValue) -> LlvmValue:
    unused_bits = tile_emitter.load_parameter("wrap_shift", tile_emitter.cell_type)
    return _clip_state(tile_emitter, x << unused_bits >> unused_bits)


def _clip_state(tile_emitter: TileEmitter, x: LlvmValue) -> LlvmValue:
    min_state = tile_emitter.load_parameter("min_state", tile_emitter.cell_type)
    max_state = tile_emitter.load_parameter("max_state", tile_emitter.cell_type)
    return x.maximum(min_state).minimum(max_state)


def _emit_next_states(tile_emitter: TileEmitter, updates: list[RowUpdate], dxs: Rows) -> Rows:
    return tile_emitter.apply_feature(
        Feature.CLIPS_STATE,
        [update.x + dx for update, dx in zip(updates, dxs, strict=True)],
        lambda states: [_clip_state(tile_emitter, state) for state in states],
    )


def _is_nonzero_change(tile_emitter: TileEmitter, dx: LlvmValue) -> LlvmValue:
    if tile_emitter.vector_format.is_float:
        return dx.maximum(-dx) > tile_emitter.load_parameter("convergence_tolerance", FLOAT)
    return dx.not_equals(0)


def _is_unsettled(tile_emitter: TileEmitter, update: RowUpdate) -> LlvmValue:
    one = tile_emitter.make_zero_vector(tile_emitter.cell_type).coerce(
        tile_emitter.load_parameter("one", tile_emitter.cell_type)
    )
    x = tile_emitter.as_sums(update.x)
    target = update.r + tile_emitter.scale(update.x)
    saturated_high = (x >= tile_emitter.as_sums(one)) & (target >= tile_emitter.scale(one))
    saturated_low = (x <= tile_emitter.as_sums(-one)) & (target <= tile_emitter.scale(-one))

    def keeps_sign(_: Rows) -> Rows:
        limit = tile_emitter.load_parameter("max_negative_target", tile_emitter.sum_type)
        return [((x >= 0) & (target >= 0)) | ((x < 0) & (target < 0) & (target <= limit))]

    (keeps_output,) = tile_emitter.apply_feature(
        Feature.SIGN_SOURCE, [saturated_high | saturated_low], keeps_sign
    )
    is_saturated = keeps_output & tile_emitter.load_parameter("settles_by_output").not_equals(0)
    return (
        _is_nonzero_change(
            tile_emitter,
            tile_emitter.kernel_arguments.extra.equals(EQUILIBRIUM_TEST).select(
                update.r, update.dx
            ),
        )
        & ~is_saturated
    )


def _apply_mask(
    tile_emitter: TileEmitter, tile: Tile, rows: Rows, *, as_sums: bool = False
) -> Rows:
    """Return `rows` with 0 in the cells that the mask image holds fixed."""

    def select_unmasked(_: Rows) -> Rows:
        masks = tile_emitter.load_tile(tile_emitter.arguments["mask"], tile_emitter.word_type, tile)
        return [
            ((tile_emitter.as_sums(mask) if as_sums else mask) > 0).select(row, 0)
            for mask, row in zip(masks, rows, strict=True)
        ]

    return tile_emitter.apply_feature(Feature.MASK, rows, select_unmasked)


def _has_unsettled_cell(
    tile_emitter: TileEmitter, tile: Tile, outcomes: list[list[RowUpdate]]
) -> LlvmValue:
    unsettled = [
        reduce(operator.or_, [_is_unsettled(tile_emitter, update) for update in updates])
        & tile_emitter.make_inside_mask(tile, row, as_sums=True)
        for row, updates in enumerate(zip(*outcomes, strict=True))
    ]
    return reduce(operator.or_, _apply_mask(tile_emitter, tile, unsettled, as_sums=True)).any()


def _emit_stored_states(tile_emitter: TileEmitter, tile: Tile, updates: list[RowUpdate]) -> Rows:
    """Return x' after the mask and any overflow. Cells outside the array keep their x."""
    emitter = tile_emitter.emitter
    dxs = [tile_emitter.as_cells(update.dx) for update in updates]
    deltas = list(map(Variable, _apply_mask(tile_emitter, tile, dxs)))
    if not tile_emitter.vector_format.is_float:
        with emitter.emit_unlikely_if(tile_emitter.load_parameter("can_overflow").not_equals(0)):
            for delta, update in zip(deltas, updates, strict=True):
                delta.value = _emit_overflow(tile_emitter, update.x + delta.value) - update.x
    if not tile.is_interior:
        with emitter.emit_unlikely_if(tile_emitter.is_partial_tile(tile)):
            for row, delta in enumerate(deltas):
                delta.value = tile_emitter.make_inside_mask(tile, row).select(delta.value, 0)
    return _emit_next_states(tile_emitter, updates, [delta.value for delta in deltas])


def emit_step_kernel(tile_emitter: TileEmitter) -> LlvmValue:
    """Store x' in the back buffer. Return the dirty mask with the flags `MOVED` and `UNSETTLED`."""
    emitter = tile_emitter.emitter
    kernel_arguments = tile_emitter.kernel_arguments
    target = tile_emitter.arguments["source"] + tile_emitter.arguments["back_buffer_offset"] * (
        kernel_arguments.parity ^ 1
    )
    result_flags = Variable(kernel_arguments.extra.coerce(0))
    dirty_mask = Variable(kernel_arguments.extra.coerce(0))
    max_change = Variable(tile_emitter.make_zero_vector(tile_emitter.sum_type))
    # The first unsettled cell ends the test, so it costs little on an active array.
    is_testing = Variable(kernel_arguments.extra.not_equals(NO_TEST))
    for tile in tile_emitter.iter_tile_loops(is_testing):
        updates = _emit_updates(tile_emitter, tile)
        is_stochastic = Feature.STOCHASTIC in tile_emitter.features
        outcomes = (
            _emit_possible_updates(tile_emitter, tile, updates) if is_stochastic else [updates]
        )
        if not tile.is_interior:
            with emitter.emit_unlikely_if(is_testing.value):
                is_testing.value = ~_has_unsettled_cell(tile_emitter, tile, outcomes)
                result_flags.value |= (~is_testing.value).zero_extend() * UNSETTLED
        states = _emit_stored_states(tile_emitter, tile, updates)
        tile_emitter.store_tile(target, tile_emitter.word_type, tile, states)
        # A small dx can be absorbed by the rounding of a large float.
        applied_deltas = [
            state - update.x
            for outcome in outcomes
            for state, update in zip(
                _emit_stored_states(tile_emitter, tile, outcome) if is_stochastic else states,
                outcome,
                strict=True,
            )
        ]
        if tile_emitter.vector_format.is_float:
            change = reduce(LlvmValue.maximum, [dx.maximum(-dx) for dx in applied_deltas])
            max_change.value = max_change.value.maximum(change)
        else:
            change = reduce(operator.or_, applied_deltas)
        dirty_mask.value |= _load_dirty_bits(tile_emitter, change) << tile.index
    moved = (
        _is_nonzero_change(tile_emitter, max_change.value).any()
        if tile_emitter.vector_format.is_float
        else dirty_mask.value.not_equals(0)
    )
    return dirty_mask.value | moved.zero_extend() * MOVED | result_flags.value


def _load_dirty_bits(tile_emitter: TileEmitter, change: LlvmValue) -> LlvmValue:
    """Return dirty bits for the left neighbour, the tile and the right neighbour.

    A lane of `change` has a bit set if its column changed.
    """
    part_type = ir.IntType(8 * get_byte_size(change.llvm_type) // VECTOR_PARTS)
    unchanged_parts = change.bitcast(ir.VectorType(part_type, VECTOR_PARTS)).equals(0)
    table = tile_emitter.arguments["dirty_table"]
    return table.load(ir.IntType(8), unchanged_parts.zero_extend()).zero_extend()


def emit_bias_kernel(tile_emitter: TileEmitter) -> LlvmValue:
    """Store g = B*u + z plus the partial sums, where u is the y of the source plane."""
    offset = tile_emitter.make_zero_vector(tile_emitter.sum_type).coerce(
        tile_emitter.load_parameter("offset", tile_emitter.sum_type)
    )
    with tile_emitter.emit_tile_loop() as tile:
        starts = tile_emitter.add_partial_sums(tile, [offset] * TILE_ROWS)
        biases = emit_rounding(tile_emitter, tile_emitter.correlate(tile, starts))
        gs = list(map(tile_emitter.as_cells, biases))
        tile_emitter.store_tile(tile_emitter.arguments["bias"], tile_emitter.bias_type, tile, gs)
    return tile_emitter.kernel_arguments.extra


def emit_energy_kernel(tile_emitter: TileEmitter, product_bits: int) -> LlvmValue:
    """Add -2W, the sum of y (A*y + 2g - y), to the record, in products of `product_bits`.

    A fixed boundary belongs to I, which counts twice, so its value is doubled. The partial sums
    join A*y. A sign cell has no term y^2.
    """
    product = FLOAT if tile_emitter.vector_format.is_float else ir.IntType(product_bits)
    total = Variable(tile_emitter.make_zero_vector(product))
    with tile_emitter.emit_tile_loop(boundary_factor=2) as tile:
        xs = tile_emitter.load_tile(tile_emitter.source, tile_emitter.word_type, tile)
        ys = list(map(tile_emitter.compute_output, xs))
        gs = tile_emitter.load_biases(tile)
        differences = tile_emitter.apply_feature(
            Feature.SIGN_SOURCE, [g - y for g, y in zip(gs, ys, strict=True)], lambda _: gs
        )
        starts = [
            tile_emitter.scale(g) + tile_emitter.scale(difference)
            for g, difference in zip(gs, differences, strict=True)
        ]
        starts = tile_emitter.add_partial_sums(tile, starts)
        for row, factor in enumerate(tile_emitter.correlate(tile, starts)):
            y = tile_emitter.as_sums(tile_emitter.make_inside_mask(tile, row).select(ys[row], 0))
            total.value += y.cast(product) * factor.cast(product)
    energy_type = FLOAT if tile_emitter.vector_format.is_float else ir.IntType(ENERGY_BITS)
    record = tile_emitter.kernel_arguments.extra
    record.store(
        record.load(energy_type) + total.value.reduce_lanes(operator.add).cast(energy_type)
    )
    return record


def emit_statistics_kernel(tile_emitter: TileEmitter) -> LlvmValue:
    """Add the step's overflow count to the record, and update the ranges of x, g and r."""
    slots = [
        tile_emitter.arguments["ranges"] + SLOT_BYTES * slot_index
        for slot_index in range(2 * len(RANGE_QUANTITIES))
    ]
    bounds = [
        Variable(slot.load(tile_emitter.sum_type).broadcast(tile_emitter.vector_format.lane_count))
        for slot in slots
    ]
    reducers = [LlvmValue.minimum, LlvmValue.maximum] * len(RANGE_QUANTITIES)
    overflows = Variable(tile_emitter.make_zero_vector(tile_emitter.cell_type))
    with tile_emitter.emit_tile_loop() as tile:
        updates = _emit_updates(tile_emitter, tile)
        dxs = _apply_mask(tile_emitter, tile, [tile_emitter.as_cells(row.dx) for row in updates])
        states = _emit_next_states(tile_emitter, updates, dxs)
        for row, ((x, g, r, _), state) in enumerate(zip(updates, states, strict=True)):
            overflow_mask = _emit_overflow(tile_emitter, state).not_equals(
                state
            ) & tile_emitter.make_inside_mask(tile, row)
            overflows.value -= overflow_mask.cast(tile_emitter.cell_type)
            inside_mask = tile_emitter.make_inside_mask(tile, row, as_sums=True)
            observed = [
                value
                for value in (tile_emitter.as_sums(x), tile_emitter.as_sums(g), r)
                for _ in range(2)
            ]
            for bound, reducer, value in zip(bounds, reducers, observed, strict=True):
                bound.value = inside_mask.select(reducer(bound.value, value), bound.value)
    for slot, bound, reducer in zip(slots, bounds, reducers, strict=True):
        slot.store(bound.value.reduce_lanes(reducer))
    record = tile_emitter.kernel_arguments.extra + ENERGY_BITS // 8
    record.store(record.load(INDEX) + overflows.value.reduce_lanes(operator.add).cast(INDEX))
    return record
