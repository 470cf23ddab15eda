"""The contents of a lookup table, by address."""

from collections.abc import Mapping, Sequence
from typing import Any

from dtcnn.planning.value_format import TimedValue, ValueFormat, count_bits

type TableEntries = Mapping[Any, int]
"""A table's result, by the tuple of its inputs."""


def index_table_words(
    inputs: Sequence[TimedValue], entries: TableEntries, result_format: ValueFormat
) -> dict[int, int]:
    """Return the words of `entries` by address, which has the first of `inputs` in its low bits."""
    variables = [(position, value) for position, value in enumerate(inputs) if count_bits(value)]
    words = {}
    for key, result in entries.items():
        address = 0
        for position, value in reversed(variables):
            width = value.format.width
            address = address << width | (key[position] >> value.format.exponent) % (1 << width)
        words[address] = result >> result_format.exponent
    return words


def minimise_support(
    entries: Mapping[int, int], address_bits: int
) -> tuple[list[int], Mapping[int, int]]:
    """Return the address bits that `entries` needs, ascending, and the entries with the rest 0."""
    positions = []
    for position in reversed(range(address_bits)):
        merged: dict[int, int] = {}
        mask = ~(1 << position)
        if all(merged.setdefault(address & mask, bit) == bit for address, bit in entries.items()):
            entries = merged
        else:
            positions.append(position)
    return positions[::-1], entries
