"""Functions of a few narrow values, as truth tables."""

from collections.abc import Mapping, Sequence

from amaranth import Cat, Const, Value

from dtcnn.planning.truth_tables import TableEntries, index_table_words, minimise_support
from dtcnn.planning.value_format import ValueFormat, count_bits, find_latest_cycle
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.logic import add_wire


def build_lookup_table(
    pipeline: PipelineBuilder,
    inputs: Sequence[PipelineValue],
    entries: TableEntries,
    result_format: ValueFormat,
    name: str,
) -> PipelineValue:
    """Return `entries[inputs]` as the wire `name`, in the cycle of the latest input.

    The result is combinational, and is arbitrary for inputs that are not a key of `entries`.
    """
    inputs = pipeline.align_values(*inputs)
    index_bits = Cat(value.bits for value in inputs if count_bits(value))
    index = add_wire(pipeline.m, index_bits, f"{name}_index")
    words = index_table_words(inputs, entries, result_format)
    bits = Cat(
        _build_table_bit(index, {address: word >> bit & 1 for address, word in words.items()})
        for bit in range(result_format.width)
    )
    wire = add_wire(pipeline.m, bits.as_signed(), name)
    return PipelineValue(wire, result_format, find_latest_cycle(inputs), is_combinational=True)


def _build_table_bit(index: Value, entries: Mapping[int, int]) -> Value:
    """Return `entries[index]`, from as few bits of `index` as the missing entries allow."""
    positions, entries = minimise_support(entries, len(index))
    if not positions:
        return Const(entries[0], 1)
    compact_entries = {
        sum((address >> position & 1) << rank for rank, position in enumerate(positions)): bit
        for address, bit in entries.items()
    }
    table = Const(_fill_table(compact_entries, len(positions)), 1 << len(positions))
    return table.bit_select(Cat(index[position] for position in positions), 1)


def _fill_table(entries: Mapping[int, int], address_bits: int) -> int:
    """Return a truth table with `entries`. Its two halves are equal wherever they can be."""
    if len(set(entries.values())) == 1:
        return next(iter(entries.values())) * ((1 << (1 << address_bits)) - 1)
    half = 1 << (address_bits - 1)
    low = {address: bit for address, bit in entries.items() if address < half}
    high = {address - half: bit for address, bit in entries.items() if address >= half}
    if all(low.get(address, bit) == bit for address, bit in high.items()):
        low = high = low | high
    return _fill_table(low, address_bits - 1) | _fill_table(high, address_bits - 1) << half
