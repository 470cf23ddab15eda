"""The linear pieces of a term's function, from which its circuit is built."""

from collections import Counter
from collections.abc import Sequence

from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.functions import Piece, TapFunction
from dtcnn.planning.subexpressions import iter_signed_digits

type _PieceMask = tuple[int, ...]
"""For each piece, 1 if it is selected and otherwise 0."""


def estimate_function_luts(function: TapFunction, argument_range: Interval) -> int:
    """Return the approximate lookup tables of a `FunctionUnit`: one for each bit of each adder."""
    pieces = list_pieces(function, argument_range)
    word_count = len(pieces) + _count_slope_words(decompose_slopes([p.slope for p in pieces]))
    if needs_multiplier(function):
        word_count += 2 * argument_range.bits
    return word_count * argument_range.bits


def needs_multiplier(function: TapFunction) -> bool:
    """Return whether phi is quadratic. A step function times v is only piecewise linear."""
    return function.multiply and not function.levels


def list_pieces(function: TapFunction, argument_range: Interval) -> list[Piece]:
    """Return the maximal linear pieces of phi, or of its factor if it needs a multiplier."""
    pieces: list[Piece] = []
    for low, high, slope, intercept in function.iter_pieces(argument_range):
        is_scaled_step = function.multiply and function.levels
        line = (intercept // function.one, 0) if is_scaled_step else (slope, intercept)
        is_collinear = pieces and (pieces[-1].slope, pieces[-1].intercept) == line
        pieces.append(Piece(pieces.pop().low if is_collinear else low, high, *line))
    return pieces


def decompose_slopes(slopes: Sequence[int]) -> dict[_PieceMask, int]:
    """Return weights such that each slope is the sum of those whose mask selects its piece.

    There is one mask for each distinct slope, or for each bit position if that takes less logic.
    """
    by_value = {tuple(int(other == slope) for other in slopes): slope for slope in slopes if slope}
    by_bit: Counter[_PieceMask] = Counter()
    width = Interval(min(slopes), max(slopes)).bits
    for index in range(width):
        piece_mask = tuple(slope >> index & 1 for slope in slopes)
        if any(piece_mask):
            by_bit[piece_mask] += -(1 << index) if index == width - 1 else 1 << index
    return min(by_value, dict(by_bit), key=_count_slope_words)


def _count_slope_words(weights: dict[_PieceMask, int]) -> int:
    """Return the number of masked copies of the argument and of adders that `weights` take."""
    return sum(
        (not all(piece_mask)) + len(list(iter_signed_digits(weight)))
        for piece_mask, weight in weights.items()
    )
