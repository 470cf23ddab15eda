"""The division of an array into tiles, and the index maps that implement its boundary."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtcnn.dynamics.codegen.abi import SEGMENT_TILES, TILE_ROWS, VECTOR_PARTS
from dtcnn.dynamics.codegen.jit import SCAN_WORDS
from dtcnn.dynamics.lowering.kernel_config import KernelConfig
from dtcnn.dynamics.runtime.driver import (
    ALWAYS_ACTIVE_PLANE,
    PLANE_COUNT,
    VALID_PLANE,
    Int64Array,
    TileMasks,
)
from dtcnn.ir.boundary import fold_indices
from dtcnn.ir.planes import BoundaryRule
from dtcnn.limits import MAX_RADIUS

_MAP_MARGIN = MAX_RADIUS + TILE_ROWS


def divide_round_up(length: int, divisor: int) -> int:
    return -(-length // divisor)


def compute_padded_shape(shape: tuple[int, ...], lane_count: int) -> tuple[int, int]:
    """Return the rows and columns of the complete tiles that cover an array."""
    height, width = shape
    return height + -height % TILE_ROWS, width + -width % lane_count


@lru_cache(maxsize=64)
def build_index_map(length: int, edge: BoundaryRule | None) -> tuple[Int64Array, int]:
    """Return the boundary map of an axis of `length` cells, and the address of its index 0.

    An entry is the cell that a position reads, or -1 for a fixed boundary.
    """
    indices = np.arange(-_MAP_MARGIN, length + _MAP_MARGIN, dtype=np.int64)
    padded = fold_indices(indices, length, edge)
    return padded, padded[_MAP_MARGIN:].ctypes.data


@cache
def build_dirty_table(column_radius: int, lane_count: int) -> tuple[NDArray[np.uint8], int]:
    """Return the dirty bits for each mask of unchanged parts of a vector, and their address.

    The bits are the left neighbour, the tile and the right neighbour. A neighbour is dirty if a
    part within `column_radius` of the shared edge changed.
    """
    edge_part_count = min(VECTOR_PARTS, divide_round_up(column_radius * VECTOR_PARTS, lane_count))
    left_edge = (1 << edge_part_count) - 1
    all_parts = (1 << VECTOR_PARTS) - 1
    part_masks = left_edge, all_parts, left_edge << VECTOR_PARTS - edge_part_count
    table = np.zeros(all_parts + 1, np.uint8)
    for bit, part_mask in enumerate(part_masks):
        table[~np.arange(len(table)) & part_mask != 0] |= 1 << bit
    return table, table.ctypes.data


class MaskLayout(NamedTuple):
    """The fields of the driver's `RUN_STATE` that locate a segment in the tile masks."""

    band_count: int
    band_pitch: int
    band_radius: int


def compute_mask_layout(config: KernelConfig, height: int, width: int) -> MaskLayout:
    return MaskLayout(
        band_count=divide_round_up(height, TILE_ROWS),
        band_pitch=1 + divide_round_up(width, config.vector_format.lane_count * SEGMENT_TILES),
        band_radius=divide_round_up(config.row_radius, TILE_ROWS),
    )


def build_tile_masks(
    config: KernelConfig, height: int, width: int, *, skip_inactive: bool
) -> TileMasks:
    """Return the driver's masks, indexed by plane and word, with every tile dirty."""
    periodic = any(layer.edge == "periodic" for layer in config.layers)
    # Dirty bits do not wrap around the edges, so tiles on a periodic border are always active.
    border = (config.row_radius, config.column_radius) if periodic else (0, 0)
    if not (skip_inactive and config.can_skip_inactive_tiles):
        border = height, width
    layout = compute_mask_layout(config, height, width)
    return _build_masks(layout, height, width, config.vector_format.lane_count, *border).copy()


def estimate_active_fraction(masks: TileMasks, parity: int) -> float:
    """Return the fraction of tiles that are dirty or always active in a step of `parity`."""
    valid = masks[VALID_PLANE]
    active = (masks[parity] | masks[ALWAYS_ACTIVE_PLANE]) & valid
    return float(np.bitwise_count(active).sum() / np.bitwise_count(valid).sum())


@lru_cache(maxsize=64)
def _build_masks(
    layout: MaskLayout,
    height: int,
    width: int,
    lane_count: int,
    border_rows: int,
    border_columns: int,
) -> TileMasks:
    band_count, band_pitch, band_radius = layout
    segment_count = band_pitch - 1
    left_columns = np.arange(segment_count * SEGMENT_TILES).reshape(segment_count, -1) * lane_count
    top_rows = np.arange(0, height, TILE_ROWS)
    bits = np.where(left_columns < width, 1 << np.arange(SEGMENT_TILES, dtype=np.int64), 0)

    def overlaps_border(
        starts: Int64Array, size: int, length: int, border: int
    ) -> NDArray[np.bool_]:
        return (starts < border) | (np.minimum(starts + size, length) > length - border)

    # The driver scans past the last band.
    row_count = band_count + 2 * band_radius + divide_round_up(SCAN_WORDS, band_pitch)
    masks = np.zeros((PLANE_COUNT, row_count, band_pitch), np.uint32)
    segment_masks = masks[:, band_radius : band_radius + band_count, 1:]
    segment_masks[[0, VALID_PLANE]] = bits.sum(axis=1)
    segment_masks[ALWAYS_ACTIVE_PLANE] = np.where(
        overlaps_border(top_rows, TILE_ROWS, height, border_rows)[:, None],
        bits.sum(axis=1),
        (bits * overlaps_border(left_columns, lane_count, width, border_columns)).sum(axis=1),
    )
    return masks.reshape(PLANE_COUNT, -1)
