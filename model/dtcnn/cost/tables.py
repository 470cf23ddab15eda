"""The logic of the lookup tables in a narrow cell."""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from operator import add
from typing import override

from dtcnn.cost.pipeline_counter import CountedValue, PipelineCounter
from dtcnn.planning.bits import LUT_INPUT_COUNT
from dtcnn.planning.codebook import Codebook
from dtcnn.planning.threshold_tree import ThresholdTreeBuilder
from dtcnn.planning.truth_tables import TableEntries, index_table_words, minimise_support
from dtcnn.planning.value_format import ValueFormat, count_bits


class ThresholdTreeCounter(ThresholdTreeBuilder[CountedValue]):
    """Counts the tables and the adders that give the rank of a sum among `thresholds`."""

    def __init__(
        self,
        pipeline: PipelineCounter,
        inputs: Mapping[Hashable, CountedValue],
        thresholds: Sequence[int],
        codebook: Codebook,
    ) -> None:
        super().__init__(inputs, thresholds, codebook, "rank", pipeline.family)
        self._pipeline = pipeline

    @override
    def _ensure_registered(self, value: CountedValue) -> CountedValue:
        return self._pipeline.ensure_registered(value)

    @override
    def _build_lookup_table(
        self,
        inputs: Sequence[CountedValue],
        entries: TableEntries,
        result_format: ValueFormat,
        name: str,
    ) -> CountedValue:
        words = index_table_words(inputs, entries, result_format)
        address_bits = sum(map(count_bits, inputs))
        for bit in range(result_format.width):
            column = {address: word >> bit & 1 for address, word in words.items()}
            positions, _ = minimise_support(column, address_bits)
            # Each input beyond those of one LUT doubles the table.
            extra_inputs = max(0, len(positions) - LUT_INPUT_COUNT)
            self._pipeline.add_logic("table_luts", (len(positions) > 1) << extra_inputs)
        cycle = self._pipeline.align_values(*inputs)
        return CountedValue.from_format(result_format, cycle, is_combinational=True)

    @override
    def _build_sum(self, values: Sequence[CountedValue], *, is_registered: bool) -> CountedValue:
        pipeline = self._pipeline
        if is_registered:
            return pipeline.add_weighted_sum((value, 1) for value in values)
        sum_format = ValueFormat(reduce(add, (value.format.value_range for value in values)))
        for _ in values[1:]:
            pipeline.add_carry_chain(sum_format.width)
        cycle = pipeline.align_values(*values)
        return CountedValue.from_format(sum_format, cycle, is_combinational=True)

    @override
    def _build_comparators(self, total: CountedValue, codes: Mapping[int, int]) -> CountedValue:
        total = self._pipeline.ensure_registered(total)
        for left, right in pairwise(codes.values()):
            if left != right:
                self._pipeline.add_comparator(total.format.width)
        return CountedValue.from_format(self._codebook.format, total.cycle, is_combinational=True)
