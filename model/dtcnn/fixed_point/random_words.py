"""The random numbers of stochastic rounding: a hash of their position, so they need no order.

The word of a rounding is the hash of its seed, layer index, step, row, rounding index and column.
The rounding index is 0 for dx, and k for the product of the kth non-zero tap in row-major order.
"""

from typing import Any

RANDOM_BITS = 32
"""A word w stands for the fraction w / 2^`RANDOM_BITS`, which is added before rounding down."""
_WORD_MASK = 2**RANDOM_BITS - 1


def hash_words(*words: Any, key: Any = 0) -> Any:
    """Return the hash of the words that gave `key`, followed by `words`.

    They may be Python integers, arrays of them, or 32-bit LLVM values. The mixer is lowbias32,
    and its masks make each shift logical.
    """
    for word in words:
        key = word + key + 0x9E37_79B9 & _WORD_MASK
        key = (key ^ key >> 16 & 0xFFFF) * 0x7FEB_352D & _WORD_MASK
        key = (key ^ key >> 15 & 0x1_FFFF) * 0x846C_A68B & _WORD_MASK
        key = key ^ key >> 16 & 0xFFFF
    return key
