"""The choice between shared partial sums and a separate adder tree in each cell."""

from collections.abc import Mapping
from typing import NamedTuple

from dtcnn.ir.planes import Plane
from dtcnn.planning.adder_tree import count_tree_adders
from dtcnn.planning.operands import Tap
from dtcnn.planning.subexpressions import AdderGraph, StencilTap, find_adder_graph

_MAX_UNIT_LANES = 8
"""More lanes in one module save little, and lengthen its proof."""
_MAX_ADDER_RATIO = 0.9
"""Shared sums are wider and need more delay registers, so they must save a tenth of the adders."""


class SharedSums(NamedTuple):
    """The adders that sum the taps of `lane_count` adjacent lanes."""

    rows: list[tuple[Plane, int]]
    """The plane and the row offset of each input node of `graph`."""
    graph: AdderGraph
    lane_count: int


def plan_shared_sums(
    tap_weights: Mapping[Tap, int],
    input_bits: int,
    lanes_per_row: int,
    max_searches: int | None = None,
) -> SharedSums | None:
    """Return shared sums for `tap_weights`, or None if separate adder trees are about as small.

    `input_bits` and `max_searches` are those of `find_adder_graph`.
    """
    if len(tap_weights) < 2:
        return None
    lane_count = min(lanes_per_row, _MAX_UNIT_LANES)
    rows = list(dict.fromkeys((tap.plane, tap.offset[0]) for tap in tap_weights))
    stencil = tuple(
        StencilTap(rows.index((tap.plane, tap.offset[0])), tap.offset[1], weight)
        for tap, weight in tap_weights.items()
    )
    graph = find_adder_graph(stencil, lane_count, input_bits, max_searches)
    separate_adders = lane_count * count_tree_adders(tap_weights.values())
    if graph.count_adders(lane_count) > _MAX_ADDER_RATIO * separate_adders:
        return None
    return SharedSums(rows, graph, lane_count)
