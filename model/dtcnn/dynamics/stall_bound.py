"""A proof that few outputs can change after convergence, which spares the stall test's float run.

A cell is held if it is saturated and its target lies beyond the saturation, or if its residual is
zero. The other cells are free. Starting from them, a cell is freed whenever some outputs of its
free neighbours would not hold it. By induction over the steps, no other output ever changes.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from dtcnn.dynamics.lowering.kernel_terms import collect_kernel_terms
from dtcnn.dynamics.result import State
from dtcnn.ir.boundary import fold_indices
from dtcnn.ir.network import Network, QuantisedLayer
from dtcnn.ir.planes import OutputPlane
from dtcnn.ir.terms import Offset
from dtcnn.limits import MAX_RADIUS
from dtcnn.schema.design import Design

type _Indices = NDArray[np.int64]
"""Cells, as indices into the flattened array."""

# The float run computes a zero residual exactly only if the sums fit in its mantissa.
_MAX_SUM_BITS = 48
# Beyond these limits, the float run is cheaper than the proof.
_MAX_ROUND_COUNT = 64
_MIN_CELLS_PER_EXAMINED_CELL = 8
_CHUNK_CELLS = 2**17


def is_stall_excluded(
    design: Design, network: Network, state: State, bias: State, counts_all_cells: bool
) -> bool:
    """Return True only if `is_stalled` would return False for the converged raw `state`.

    `bias` is the raw g, and `counts_all_cells` is as in `is_stalled`.
    """
    layer, *upper_layers = network.layers
    feedback = collect_kernel_terms(layer).feedback
    if feedback.function_terms or len(feedback.taps) > 1 or upper_layers or layer.product_shift:
        return False
    magnitudes = layer.target_range.hull(layer.residual_range)
    if layer.cell_model == "sign" or layer.wraps or magnitudes.bits > _MAX_SUM_BITS:
        return False
    # At convergence a target is within the dead band of its x, so a larger |x| is held.
    limit = layer.one + math.ceil(1 / network.eta)
    max_examined_count = state.size / _MIN_CELLS_PER_EXAMINED_CELL
    if not (candidates := _find_cells_within(state, limit, max_examined_count)):
        return False
    cells, high_count = candidates
    # Whatever the median is, all cells at +1 or all cells at -1 are foreground.
    min_foreground_count = min(high_count, state.size - len(cells) - high_count)
    fraction = design.tolerance_cells
    if counts_all_cells:
        max_free_count = math.floor(fraction * state.size)
    elif design.tolerance < 1:
        # The free cells may leave the foreground.
        max_free_count = math.floor(fraction * min_foreground_count / (1 + fraction))
    else:
        return False
    region = _FreeRegion(layer, dict(feedback.taps[OutputPlane(0)]), state, bias)
    free_count = 0
    examined_count = 0
    for _ in range(_MAX_ROUND_COUNT):
        examined_count += len(cells)
        if examined_count > max_examined_count:
            break
        freed_cells = region.free_unheld_cells(cells)
        free_count += len(freed_cells)
        if free_count > max_free_count:
            break
        if not len(freed_cells):
            return True
        cells = region.find_held_neighbours(freed_cells)
    return False


def _find_cells_within(state: State, limit: int, max_count: float) -> tuple[_Indices, int] | None:
    """Return the cells with |x| <= `limit`, and the number with x > `limit`.

    Returns None as soon as more than `max_count` are found, since an index is larger than a cell.
    """
    x = state.ravel()
    chunks = []
    cell_count = 0
    high_count = 0
    for start in range(0, len(x), _CHUNK_CELLS):
        chunk = x[start : start + _CHUNK_CELLS]
        is_high = chunk > limit
        high_count += int(np.count_nonzero(is_high))
        chunks.append(np.flatnonzero(is_high ^ (chunk >= -limit)) + start)
        cell_count += len(chunks[-1])
        if cell_count > max_count:
            return None
    return np.concatenate(chunks), high_count


def _list_reader_offsets(taps: Iterable[Offset]) -> list[Offset]:
    """Return the offsets from a cell to every other cell that may read it through `taps`."""
    # A boundary rule can reverse or shorten each component of an offset.
    offsets = {
        (row, column)
        for i, j in taps
        for row in range(-abs(i), abs(i) + 1)
        for column in range(-abs(j), abs(j) + 1)
    }
    return sorted(offsets - {(0, 0)})


class _FreeRegion:
    """The cells whose output may change, in a `layer` whose only feedback is `taps`."""

    def __init__(
        self, layer: QuantisedLayer, taps: dict[Offset, int], state: State, bias: State
    ) -> None:
        self._layer = layer
        self._taps = taps
        self._reader_offsets = _list_reader_offsets(taps)
        self._state = state.ravel()
        self._width = state.shape[1]
        self._bias = bias.view(f"i{bias.itemsize}")
        self._is_free = np.zeros(state.size, bool)
        row_map, column_map = (
            fold_indices(np.arange(-MAX_RADIUS, length + MAX_RADIUS), length, layer.boundary_rule)
            for length in state.shape
        )
        # The sum of two entries is a cell, or is negative in a constant boundary.
        self._row_map = np.where(row_map < 0, -state.size, row_map * self._width)
        self._column_map = np.where(column_map < 0, -state.size, column_map)

    def _split_indices(self, cells: _Indices) -> tuple[_Indices, _Indices]:
        """Return the rows and columns of `cells`, several times faster than `np.divmod`."""
        rows = cells // self._width
        return rows, cells - rows * self._width

    def _find_neighbours(self, cells: _Indices, offsets: list[Offset]) -> _Indices:
        """Return the cell at each offset, by offset and cell. A constant boundary is negative."""
        rows, columns = self._split_indices(cells)
        neighbours = np.empty((len(offsets), len(cells)), np.int64)
        for index, (i, j) in enumerate(offsets):
            neighbours[index] = self._row_map[MAX_RADIUS + i :].take(rows)
            neighbours[index] += self._column_map[MAX_RADIUS + j :].take(columns)
        return neighbours

    def free_unheld_cells(self, cells: _Indices) -> _Indices:
        """Free each of `cells` that is not held for all outputs of free cells, and return those."""
        layer = self._layer
        one = layer.one
        scale = 1 << layer.fixed.coef_frac_bits
        weights = np.array(list(self._taps.values()), np.int64)[:, None]
        neighbours = self._find_neighbours(cells, list(self._taps))
        is_free = self._is_free.take(neighbours, mode="clip") & (neighbours >= 0)
        outputs = self._state.take(neighbours, mode="clip").astype(np.int64).clip(-one, one)
        if isinstance(layer.boundary, int):
            outputs[neighbours < 0] = layer.boundary
        biases = self._bias[self._split_indices(cells)].astype(np.int64)
        targets = (outputs * ~is_free * weights).sum(axis=0) + biases * scale
        uncertainties = (is_free * np.abs(weights)).sum(axis=0) * one
        x = self._state.take(cells).astype(np.int64)
        is_held = (np.abs(x) >= one) & (np.sign(x) * targets - uncertainties > one * scale)
        is_held |= (targets == x * scale) & (uncertainties == 0)
        freed_cells: _Indices = cells[~is_held]
        self._is_free[freed_cells] = True
        return freed_cells

    def find_held_neighbours(self, cells: _Indices) -> _Indices:
        """Return every cell that is not free and may read one of `cells`, which are free."""
        neighbours = self._find_neighbours(cells, self._reader_offsets)
        is_held = (neighbours >= 0) & ~self._is_free.take(neighbours, mode="clip")
        # `np.unique` hashes, which takes several times as long as this.
        held_neighbours: _Indices = np.sort(neighbours[is_held])
        return held_neighbours[np.diff(held_neighbours, prepend=-1) > 0]
