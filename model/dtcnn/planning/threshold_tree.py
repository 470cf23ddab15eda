"""The rank of a sum among thresholds, for addends that each have only a few values.

Addends are merged into truth tables. A table's output encodes only as much of its partial sum as
can still change the rank. Partial sums that remain too wide for another table go to adders.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import gcd

from dtcnn.ir.value_sets import compute_sum_set
from dtcnn.planning.bits import LUT_INPUT_COUNT
from dtcnn.planning.codebook import Codebook
from dtcnn.planning.truth_tables import TableEntries
from dtcnn.planning.value_format import TimedValue, ValueFormat, count_bits, find_latest_cycle
from dtcnn.schema.hardware import Family

MAX_MERGED_BITS = 6
"""The largest index of a table that merges addends. It is one LUT of current FPGAs."""
MAX_TABLE_BITS = 8
"""The largest index of any table."""
_MAX_UNREGISTERED_ADDENDS = 3


@dataclass(frozen=True)
class TableAddend:
    """An addend as a function of the codes named by `keys`.

    `values` has an entry for each combination of codes that can occur.
    """

    keys: tuple[Hashable, ...]
    values: TableEntries

    def merge(self, other: TableAddend) -> TableAddend:
        """Return the sum of both addends. A key that they share is one input."""
        keys = tuple(dict.fromkeys(self.keys + other.keys))
        values = {}
        for codes, value in self.values.items():
            for other_codes, other_value in other.values.items():
                inputs = dict(zip(self.keys, codes, strict=True))
                pairs = zip(other.keys, other_codes, strict=True)
                if all(inputs.setdefault(key, code) == code for key, code in pairs):
                    values[tuple(inputs.values())] = value + other_value
        return TableAddend(keys, values)


def list_class_minimums(
    values: Sequence[int], remainders: set[int], thresholds: Sequence[int]
) -> tuple[int, ...]:
    """Return the least member of each class of equivalent `values`, which ascend.

    Two values are equivalent if adding any one of `remainders` gives them the same rank.
    """
    cuts = sorted({threshold - remainder for threshold in thresholds for remainder in remainders})
    minimums = {bisect_right(cuts, value): value for value in reversed(values)}
    return tuple(sorted(minimums.values()))


def space_evenly(values: Sequence[int], minimums: tuple[int, ...]) -> tuple[int, ...]:
    """Return evenly spaced values that can replace the `minimums` of the classes of `values`.

    The code of such a value is an adder's operand as it is. If that needs more bits than
    `minimums` do, they are returned instead.
    """
    if len(minimums) == 1:
        return minimums
    low = max(value for value in values if value < minimums[1])
    step = gcd(*(minimum - low for minimum in minimums[1:]))
    spaced = range(low, minimums[-1] + 1, step)
    fits = (minimums[-1] - low) // step < 1 << Codebook(minimums).format.width
    return tuple(spaced) if fits else minimums


class ThresholdTreeBuilder[T: TimedValue](ABC):
    """Builds the code of a sum's rank, with one register after each level of tables.

    Args:
        inputs: The code of each key of the addends.
        thresholds: Ascending. The index of the result is the number of them that the sum reaches.
        codebook: The codes of the result.
        name: The name of the result. The partial sums are `<name>_l<level>_<index>`.
        family: The family for which the tables are sized.
    """

    def __init__(
        self,
        inputs: Mapping[Hashable, T],
        thresholds: Sequence[int],
        codebook: Codebook,
        name: str,
        family: Family,
    ) -> None:
        self._inputs = dict(inputs)
        self._thresholds = thresholds
        self._codebook = codebook
        self._name = name
        self._level = 0
        self._has_wide_luts = family == "portable"

    @abstractmethod
    def _ensure_registered(self, value: T) -> T:
        """Return `value`, after one register if it is combinational."""

    @abstractmethod
    def _build_lookup_table(
        self, inputs: Sequence[T], entries: TableEntries, result_format: ValueFormat, name: str
    ) -> T:
        """Return `entries[inputs]`, which is combinational."""

    @abstractmethod
    def _build_sum(self, values: Sequence[T], *, is_registered: bool) -> T:
        """Return the sum of `values`, with or without a register after each adder."""

    @abstractmethod
    def _build_comparators(self, total: T, codes: Mapping[int, int]) -> T:
        """Return `codes[total]`, whose keys ascend, with one comparator for each change of code."""

    def build(self, addends: Sequence[TableAddend]) -> T:
        """Return the code for the sum of `addends`. It is combinational."""
        lut_bits = MAX_MERGED_BITS if self._has_wide_luts else LUT_INPUT_COUNT
        max_bits = lut_bits
        while len(addends := self._merge_addends(addends, max_bits)) > 1:
            self._level += 1
            classes = [self._classify_values(addends, index) for index in range(len(addends))]
            merged_bits = sum(sorted(codebook.format.width for codebook in classes)[:2])
            if merged_bits > MAX_MERGED_BITS:
                return self._build_adders(addends, classes)
            max_bits = max(lut_bits, merged_bits)
            addends = [
                self._encode_addend(addend, codebook, index)
                for index, (addend, codebook) in enumerate(zip(addends, classes, strict=True))
            ]
        (total,) = addends
        codes = {key: self._get_code(value) for key, value in total.values.items()}
        return self._build_table(total, codes, self._codebook.format, self._name)

    def _get_code(self, total: int) -> int:
        return self._codebook.first_code + bisect_right(self._thresholds, total)

    def _count_bits(self, *addends: TableAddend) -> int:
        keys = {key for addend in addends for key in addend.keys}
        return sum(count_bits(self._inputs[key]) for key in keys)

    def _merge_addends(self, addends: Sequence[TableAddend], max_bits: int) -> list[TableAddend]:
        """Pack `addends` into tables of `max_bits` inputs: the earliest first, then the widest."""

        def get_priority(addend: TableAddend) -> tuple[int, int]:
            cycle = find_latest_cycle(self._inputs[key] for key in addend.keys)
            return cycle, -self._count_bits(addend)

        tables: list[TableAddend] = []
        for addend in sorted(addends, key=get_priority):
            for index, table in enumerate(tables):
                limit = max(max_bits, self._count_bits(table), self._count_bits(addend))
                if self._count_bits(table, addend) <= limit:
                    tables[index] = table.merge(addend)
                    break
            else:
                tables.append(addend)
        return tables

    def _classify_values(self, addends: Sequence[TableAddend], index: int) -> Codebook:
        """Return one code for each class of equivalent values of `addends[index]`."""
        others = [*addends[:index], *addends[index + 1 :]]
        remainders = compute_sum_set(addend.values.values() for addend in others)
        values = sorted(set(addends[index].values.values()))
        return Codebook(list_class_minimums(values, remainders, self._thresholds))

    def _encode_addend(self, addend: TableAddend, codebook: Codebook, index: int) -> TableAddend:
        """Return `addend` as a function of one registered code, if that has fewer bits."""
        if len(codebook.values) == 1:
            return TableAddend((), {(): codebook.values[0]})
        if codebook.format.width >= self._count_bits(addend):
            return addend
        name = f"{self._name}_l{self._level}_{index}"
        codes = {key: codebook.encode(value) for key, value in addend.values.items()}
        code = self._build_table(addend, codes, codebook.format, name)
        self._inputs[name] = self._ensure_registered(code)
        values = {(key,): value for key, value in codebook.get_values_by_code().items()}
        return TableAddend((name,), values)

    def _build_table(
        self,
        addend: TableAddend,
        entries: TableEntries,
        result_format: ValueFormat,
        name: str,
    ) -> T:
        inputs = [self._inputs[key] for key in addend.keys]
        return self._build_lookup_table(inputs, entries, result_format, name)

    def _build_adders(self, addends: Sequence[TableAddend], classes: Sequence[Codebook]) -> T:
        """Add `addends` as integers, each saturated to the range in which it affects the rank."""
        offset = 0
        tables = []
        for addend, codebook in zip(addends, classes, strict=True):
            high = codebook.values[-1]
            first_code = codebook.first_code
            low = max(v for v in addend.values.values() if codebook.encode(v) == first_code)
            low = min(low, high)
            offset += low
            tables.append({key: min(max(v, low), high) - low for key, v in addend.values.items()})
        unit = gcd(*(value for table in tables for value in table.values()))
        values = []
        value_sets = []
        for index, (addend, table) in enumerate(zip(addends, tables, strict=True)):
            # Subtracting the weight of the top bit makes that bit the sign, instead of adding one.
            centre = 1 << (max(table.values()) // unit).bit_length() >> 1
            offset += centre * unit
            entries = {key: value // unit - centre for key, value in table.items()}
            value_sets.append(set(entries.values()))
            value_format = ValueFormat.from_values(value_sets[-1])
            name = f"{self._name}_l{self._level}_{index}"
            value = self._build_table(addend, entries, value_format, name)
            values.append(self._ensure_registered(value))
        # Where LUTs are wide, a short sum needs no register.
        is_short = self._has_wide_luts and len(values) <= _MAX_UNREGISTERED_ADDENDS
        total = self._build_sum(values, is_registered=not is_short)
        codes = {
            value: self._get_code(offset + value * unit)
            for value in sorted(compute_sum_set(value_sets))
        }
        if total.format.width > MAX_TABLE_BITS:
            return self._build_comparators(total, codes)
        entries = {(value,): code for value, code in codes.items()}
        return self._build_lookup_table([total], entries, self._codebook.format, self._name)
