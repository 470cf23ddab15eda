"""Rounded division of vectors by a power of two, in the deterministic modes and stochastically."""

from typing import Protocol

from llvmlite import ir

from dtcnn.dynamics.codegen.abi import TILE_ROWS
from dtcnn.dynamics.codegen.tile_emitter import Rows, Tile, TileEmitter
from dtcnn.dynamics.codegen.values import LlvmValue, Variable
from dtcnn.fixed_point.random_words import RANDOM_BITS, hash_words

_RANDOM_WORD = ir.IntType(RANDOM_BITS)


class Rounder(Protocol):
    def __call__(self, exact: Rows, prefix: str = "", index: LlvmValue | None = None) -> Rows:
        """Return each row divided by 2^shift, with the parameters whose names have `prefix`.

        `index` counts the products of a cell from 1, and is None for dx.
        """


def _load_vector(tile_emitter: TileEmitter, name: str) -> LlvmValue:
    value = tile_emitter.load_parameter(name, tile_emitter.sum_type)
    return value.broadcast(tile_emitter.vector_format.lane_count)


def emit_rounding(tile_emitter: TileEmitter, exact: Rows, prefix: str = "") -> Rows:
    """Return each sum divided by 2^shift. The deterministic modes differ only in the addend."""
    if tile_emitter.vector_format.is_float:
        return exact
    shift, if_positive, if_negative = (
        _load_vector(tile_emitter, prefix + name)
        for name in ("shift", "add_if_positive", "add_if_negative")
    )
    biased = [Variable((value < 0).select(value + if_negative, value)) for value in exact]
    ties_to_even = tile_emitter.load_parameter(f"{prefix}ties_to_even", tile_emitter.sum_type)
    positive_addend = tile_emitter.load_parameter(f"{prefix}add_if_positive", tile_emitter.sum_type)
    with tile_emitter.emitter.emit_unlikely_if((positive_addend | ties_to_even).not_equals(0)):
        for total, value in zip(biased, exact, strict=True):
            total.value += (value >= 0).select(if_positive, 0) + (value >> shift & ties_to_even)
    return [total.value >> shift for total in biased]


def create_directed_rounder(tile_emitter: TileEmitter, *, rounds_up: bool) -> Rounder:
    """Return the rounder that gives the largest or the smallest stochastic result."""

    def round_rows(exact: Rows, prefix: str = "", index: LlvmValue | None = None) -> Rows:
        shift = _load_vector(tile_emitter, f"{prefix}shift")
        addend = (shift.coerce(1) << shift) - 1 if rounds_up else 0
        return [value + addend >> shift for value in exact]

    return round_rows


def create_stochastic_rounder(tile_emitter: TileEmitter, tile: Tile) -> Rounder:
    """Return the rounder that adds each cell's random fraction, and then rounds down."""
    emitter = tile_emitter.emitter
    vector_format = tile_emitter.vector_format
    step_key = hash_words(
        tile_emitter.kernel_arguments.step.cast(_RANDOM_WORD),
        key=tile_emitter.load_parameter("random_key", _RANDOM_WORD),
    )
    top_row = tile_emitter.top_row.cast(_RANDOM_WORD)
    row_keys = [hash_words(top_row + row, key=step_key) for row in range(TILE_ROWS)]
    lanes = emitter.make_constant(
        tile_emitter.make_vector_type(_RANDOM_WORD), list(range(vector_format.lane_count))
    )
    columns = lanes + tile.column.cast(_RANDOM_WORD)
    wide_type = ir.IntType(max(RANDOM_BITS, vector_format.sum_bits))

    def round_rows(exact: Rows, prefix: str = "", index: LlvmValue | None = None) -> Rows:
        shift = _load_vector(tile_emitter, f"{prefix}shift")
        rounding_index = step_key.coerce(index.cast(_RANDOM_WORD) if index else 0)
        quotients = []
        for value, row_key in zip(exact, row_keys, strict=True):
            words = hash_words(rounding_index, columns, key=row_key)
            fractions = words.cast(wide_type) << wide_type.width - RANDOM_BITS
            # Two shifts keep the top `shift` bits, since one by the whole width is undefined.
            addends = fractions.shift_right_unsigned(1).shift_right_unsigned(
                -shift.cast(wide_type) + (wide_type.width - 1)
            )
            quotients.append(value + addends.cast(tile_emitter.sum_type) >> shift)
        return quotients

    return round_rows
