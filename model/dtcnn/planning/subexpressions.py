"""Common subexpression elimination over the signed digits of a stencil's taps.

Every lane computes the same sum, one column further right. A subexpression is therefore a row of
values, like an input row, and its occurrences may differ by a shift, a sign and a column offset.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, combinations
from operator import attrgetter
from typing import NamedTuple

from dtcnn.fixed_point.signed_digits import count_signed_digits
from dtcnn.planning.bits import count_trailing_zeros

_MAX_GROUP_DIGITS = 96
"""The search is cubic in the number of digits, so a larger stencil is searched in groups."""
_SEARCH_EFFORT = 40_000
"""The searches for each lane, times the digits of the stencil, times those of one group."""
_MIN_EFFORT = 900
"""A stencil of fewer than 30 digits has few solutions, and gets no more searches."""
_SEARCHES_PER_TREE = 12
"""Adder trees take longer to plan, so only the searches with the fewest adders get them."""
_SCORE_NOISE = 0.15
"""The fraction by which a search may prefer a pair that saves less."""
_FLIP_FLOP_COST = 0.125
"""In lookup tables. Most flip-flops follow an adder, and so take no further logic cell."""


class StencilTap(NamedTuple):
    """`weight` times the node `node`, `column` columns to the right. Nodes are numbered rows."""

    node: int
    column: int
    weight: int


type Subexpression = tuple[StencilTap, StencilTap]
"""The sum of two taps whose weights are 1 and a signed power of two."""


@dataclass(frozen=True)
class AdderGraph:
    """The sum of `addends`, whose weights are signed powers of two.

    The first `input_count` nodes are input rows, and the others are `subexpressions`, in order.
    """

    input_count: int
    subexpressions: tuple[Subexpression, ...]
    addends: tuple[StencilTap, ...]

    def list_columns(self, lane_count: int) -> list[list[int]]:
        """Return, for each node, the columns at which the lanes 0 to `lane_count` - 1 need it."""
        columns: list[set[int]] = [set() for _ in range(self.input_count)]
        columns += [set() for _ in self.subexpressions]
        for tap in self.addends:
            columns[tap.node].update(range(tap.column, tap.column + lane_count))
        for node, taps in reversed(list(enumerate(self.subexpressions, self.input_count))):
            for tap in taps:
                columns[tap.node].update(column + tap.column for column in columns[node])
        return [sorted(node_columns) for node_columns in columns]

    def count_adders(self, lane_count: int) -> int:
        """Return the adders of all `lane_count` lanes."""
        shared_columns = self.list_columns(lane_count)[self.input_count :]
        return sum(map(len, shared_columns)) + lane_count * (len(self.addends) - 1)

    def estimate_cost(self, lane_count: int, input_bits: int) -> float:
        """Return the size of all lanes in lookup tables, for inputs of `input_bits` bits."""
        sizes = [_NodeSize(1, 0)] * self.input_count
        cost = 0.0
        columns = self.list_columns(lane_count)
        for taps in self.subexpressions:
            adder_cost, size = _estimate_adder(taps, [sizes[tap.node] for tap in taps], input_bits)
            cost += len(columns[len(sizes)]) * adder_cost
            sizes.append(size)
        # A sum with no positive addend needs a negation.
        is_negated = all(tap.weight < 0 for tap in self.addends)
        final_adder_count = len(self.addends) - 1 + is_negated
        return cost + lane_count * final_adder_count * (input_bits + sizes[-1].gain.bit_length())


class _NodeSize(NamedTuple):
    """A node's range as a multiple of an input's, and the adder levels that precede it."""

    gain: int
    depth: int


def _estimate_adder(
    taps: Subexpression, sizes: Sequence[_NodeSize], input_bits: int
) -> tuple[float, _NodeSize]:
    """Return the cost in lookup tables of adding `taps`, which have `sizes`, and the sum's size."""
    low, high = sizes
    weight = taps[1].weight
    result = _NodeSize(low.gain + high.gain * abs(weight), max(low.depth, high.depth) + 1)
    width = input_bits - 1 + result.gain.bit_length()
    # The bits below the shifted operand need no logic, because they are never subtracted.
    chain_bits = width - count_trailing_zeros(weight)
    delay_bits = sum(
        (result.depth - 1 - size.depth) * (input_bits - 1 + size.gain.bit_length())
        for size in sizes
    )
    # A carry cell has two bits.
    return chain_bits + chain_bits % 2 + _FLIP_FLOP_COST * (width + delay_bits), result


def iter_signed_digits(integer: int) -> Iterator[int]:
    """Yield the canonical signed digits of `integer`: signed powers of two that sum to it."""
    while integer:
        power = integer & -integer
        digit = -power if integer & power << 1 else power
        yield digit
        integer -= digit


@lru_cache(maxsize=64)
def find_adder_graph(
    taps: tuple[StencilTap, ...], lane_count: int, input_bits: int, max_searches: int | None = None
) -> AdderGraph:
    """Return a small graph for the sum of `taps` in `lane_count` adjacent lanes.

    It is the best of several greedy searches, with seeded choices of digits and of ties. The inputs
    have `input_bits` bits, and at most one tap has the same node and column. A low
    `max_searches` gives a slightly larger graph sooner.
    """
    digit_count = sum(count_signed_digits(tap.weight) for tap in taps)
    effort = digit_count * min(digit_count, _MAX_GROUP_DIGITS)
    search_count = max(1, lane_count * _SEARCH_EFFORT // max(effort, _MIN_EFFORT))
    search_count = min(search_count, max_searches or search_count)
    searches = [_GreedySearch(taps, lane_count, input_bits, seed) for seed in range(search_count)]
    searches.sort(key=lambda search: search.create_graph().count_adders(lane_count))
    graphs = (search.build_trees() for search in searches[: 1 + search_count // _SEARCHES_PER_TREE])
    return min(graphs, key=lambda graph: graph.estimate_cost(lane_count, input_bits))


class _Digit(NamedTuple):
    """`sign * 2**shift` times the node `node` at `column`."""

    node: int
    column: int
    shift: int
    sign: int


type _DigitPair = tuple[_Digit, _Digit]


class _Tree(NamedTuple):
    """A candidate adder tree. `root` is its digit with the lowest shift, in whose units it sums."""

    cost: float
    root: _Digit
    size: _NodeSize
    branches: tuple[_Tree, ...]


class _GreedySearch:
    """Repeatedly replaces the pair of digits whose sharing saves the most logic."""

    def __init__(
        self, taps: Sequence[StencilTap], lane_count: int, input_bits: int, seed: int
    ) -> None:
        self._taps = taps
        self._lane_count = lane_count
        self._input_bits = input_bits
        self._rng = random.Random(seed)
        self._input_count = 1 + max(tap.node for tap in taps)
        self._sizes = [_NodeSize(1, 0)] * self._input_count
        self._subexpressions: list[Subexpression] = []
        self._groups = [
            set(group)
            for group in batched(self._draw_tap_digits(), _MAX_GROUP_DIGITS, strict=False)
        ]
        for group in self._groups:
            while pairs := self._find_best_pairs(sorted(group)):
                self._replace_pairs(group, pairs)

    def create_graph(self) -> AdderGraph:
        """Return the graph whose addends are the remaining digits."""
        addends = tuple(
            StencilTap(node, column, sign << shift)
            for group in self._groups
            for node, column, shift, sign in sorted(group)
        )
        return AdderGraph(self._input_count, tuple(self._subexpressions), addends)

    def build_trees(self) -> AdderGraph:
        """Replace the remaining digits of each group by their sum, and return the graph."""
        self._groups = [{self._build_tree(group)} for group in self._groups]
        return self.create_graph()

    def _draw_tap_digits(self) -> list[_Digit]:
        # Equal weights get equal digits, or they would have no pair in common.
        magnitudes = sorted({abs(tap.weight) for tap in self._taps})
        powers = {magnitude: list(self._draw_digits(magnitude)) for magnitude in magnitudes}
        return [
            _Digit(node, column, count_trailing_zeros(power), 1 if power * weight > 0 else -1)
            for node, column, weight in self._taps
            for power in powers[abs(weight)]
        ]

    def _draw_digits(self, integer: int) -> Iterator[int]:
        """Yield one of the shortest lists of signed powers of two that sum to `integer`."""
        while integer:
            digit = next(iter_signed_digits(integer))
            is_tie = count_signed_digits(integer + digit) == count_signed_digits(integer - digit)
            if is_tie and self._rng.random() < 0.5:
                digit = -digit
            yield digit
            integer -= digit

    def _find_best_pairs(self, digits: Sequence[_Digit]) -> list[_DigitPair]:
        """Return the disjoint occurrences of the best pair, or none if no pair saves logic."""
        occurrences: dict[tuple[int, ...], list[_DigitPair]] = defaultdict(list)
        for left, right in combinations(digits, 2):
            offsets = right.column - left.column, right.shift - left.shift
            occurrences[left.node, right.node, *offsets, left.sign * right.sign].append(
                (left, right)
            )
        best_pairs: list[_DigitPair] = []
        best_score = 0.0
        for candidates in occurrences.values():
            if len(candidates) > 1:
                pairs = _select_disjoint_pairs(candidates)
                score = self._estimate_saved_bits(pairs) * (1 + _SCORE_NOISE * self._rng.random())
                if score > best_score:
                    best_pairs = pairs
                    best_score = score
        return best_pairs

    def _estimate_saved_bits(self, pairs: Sequence[_DigitPair]) -> float:
        lanes = range(self._lane_count)
        use_count = len(pairs) * len(lanes)
        adder_count = len({left.column + lane for left, _ in pairs for lane in lanes})
        left, right = pairs[0]
        # A shift widens the subexpression, and about every second adder that reads it.
        extra_bits = abs(right.shift - left.shift) / 2
        return (use_count - adder_count) * (self._input_bits + 2) - use_count * extra_bits

    def _replace_pairs(self, digits: set[_Digit], pairs: Sequence[_DigitPair]) -> None:
        node = self._add_subexpression(*pairs[0]).node
        for pair in pairs:
            digits.difference_update(pair)
            digits.add(min(pair, key=attrgetter("shift"))._replace(node=node))

    def _add_subexpression(self, *digits: _Digit) -> _Digit:
        """Add a node for the sum of two `digits`, and return the digit that equals that sum."""
        low, high = sorted(digits, key=attrgetter("shift"))
        taps = _normalise_pair(low, high)
        _, size = _estimate_adder(taps, [self._sizes[tap.node] for tap in taps], self._input_bits)
        self._subexpressions.append(taps)
        self._sizes.append(size)
        return low._replace(node=len(self._sizes) - 1)

    def _build_tree(self, digits: Iterable[_Digit]) -> _Digit:
        """Add the cheapest tree that sums `digits` in order of magnitude, and return its root."""
        leaves = sorted(digits, key=lambda leaf: (self._sizes[leaf.node].gain << leaf.shift, leaf))
        trees = {
            (index, index + 1): _Tree(0, leaf, self._sizes[leaf.node], ())
            for index, leaf in enumerate(leaves)
        }
        for length in range(2, len(leaves) + 1):
            for start in range(len(leaves) - length + 1):
                end = start + length
                splits = (
                    self._join_trees(trees[start, middle], trees[middle, end])
                    for middle in range(start + 1, end)
                )
                trees[start, end] = min(splits, key=attrgetter("cost"))

        def add_tree(tree: _Tree) -> _Digit:
            if not tree.branches:
                return tree.root
            return self._add_subexpression(*map(add_tree, tree.branches))

        return add_tree(trees[0, len(leaves)])

    def _join_trees(self, *branches: _Tree) -> _Tree:
        low, high = sorted(branches, key=lambda branch: branch.root.shift)
        taps = _normalise_pair(low.root, high.root)
        cost, size = _estimate_adder(taps, [low.size, high.size], self._input_bits)
        return _Tree(low.cost + high.cost + cost, low.root, size, (low, high))


def _normalise_pair(low: _Digit, high: _Digit) -> Subexpression:
    """Return `low` + `high` in units of `low`, whose shift is not the larger one."""
    weight = low.sign * high.sign << high.shift - low.shift
    return StencilTap(low.node, 0, 1), StencilTap(high.node, high.column - low.column, weight)


def _select_disjoint_pairs(pairs: Sequence[_DigitPair]) -> list[_DigitPair]:
    """Return each of `pairs` that has no digit in common with an earlier selected one."""
    used_digits: set[_Digit] = set()
    selected = []
    for pair in pairs:
        if used_digits.isdisjoint(pair):
            used_digits.update(pair)
            selected.append(pair)
    return selected
