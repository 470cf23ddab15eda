"""Bit counts of constants, addresses and lookup tables."""

LUT_INPUT_COUNT = 4
"""Inputs of one lookup table on the supported devices."""


def count_trailing_zeros(integer: int) -> int:
    """Return the number of zero bits below the lowest set bit of `integer`, or 0 for 0."""
    return (integer & -integer).bit_length() - 1 if integer else 0


def count_address_bits(depth: int) -> int:
    """Return the address width of a memory of `depth` words, which is at least 1."""
    return max(1, (depth - 1).bit_length())


def round_up_to_power_of_two(minimum: int) -> int:
    """Return the smallest power of two that is at least `minimum` and at least 2."""
    return 1 << count_address_bits(minimum)
