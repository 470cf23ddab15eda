"""The circuit of a `ThresholdTreeBuilder`: lookup tables, adders and comparators."""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from operator import add, xor
from typing import override

from amaranth import Const, signed

from dtcnn.planning.codebook import Codebook
from dtcnn.planning.threshold_tree import TableAddend, ThresholdTreeBuilder
from dtcnn.planning.truth_tables import TableEntries
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.datapath.adder_tree import build_weighted_sum
from dtcnn_rtl.datapath.lookup_table import build_lookup_table
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.logic import add_wire, mask_value, resize_signed


def build_threshold_sum(
    pipeline: PipelineBuilder,
    inputs: Mapping[Hashable, PipelineValue],
    addends: Sequence[TableAddend],
    thresholds: Sequence[int],
    codebook: Codebook,
    name: str,
) -> PipelineValue:
    """Return the code in `codebook` whose index is the number of `thresholds` that the sum reaches.

    `inputs` has the code of each key of `addends`, and `thresholds` ascend. The result is the
    combinational wire `name`. The partial sums are `<name>_l<level>_<index>`.
    """
    return _TreeBuilder(pipeline, inputs, thresholds, codebook, name).build(addends)


class _TreeBuilder(ThresholdTreeBuilder[PipelineValue]):
    """Adds the tables and the adders of one `build_threshold_sum` to `pipeline`."""

    def __init__(
        self,
        pipeline: PipelineBuilder,
        inputs: Mapping[Hashable, PipelineValue],
        thresholds: Sequence[int],
        codebook: Codebook,
        name: str,
    ) -> None:
        super().__init__(inputs, thresholds, codebook, name, pipeline.library.family)
        self._pipeline = pipeline

    @override
    def _ensure_registered(self, value: PipelineValue) -> PipelineValue:
        return self._pipeline.ensure_registered(value)

    @override
    def _build_lookup_table(
        self,
        inputs: Sequence[PipelineValue],
        entries: TableEntries,
        result_format: ValueFormat,
        name: str,
    ) -> PipelineValue:
        return build_lookup_table(self._pipeline, inputs, entries, result_format, name)

    @override
    def _build_sum(self, values: Sequence[PipelineValue], *, is_registered: bool) -> PipelineValue:
        pipeline = self._pipeline
        name = f"{self._name}_sum"
        if is_registered:
            return build_weighted_sum(pipeline, [(value, 1) for value in values], name)
        values = pipeline.align_values(*values)
        sum_format = ValueFormat(reduce(add, (value.format.value_range for value in values)))
        total = reduce(add, (value.bits.shift_left(value.format.exponent) for value in values))
        bits = add_wire(pipeline.m, resize_signed(total, sum_format.width), name)
        return PipelineValue(bits, sum_format, values[0].cycle, is_combinational=True)

    @override
    def _build_comparators(self, total: PipelineValue, codes: Mapping[int, int]) -> PipelineValue:
        total = self._pipeline.ensure_registered(total)
        code_format = self._codebook.format
        previous = next(iter(codes.values()))
        toggles = [Const(previous, signed(code_format.width)).as_unsigned()]
        for value, code in codes.items():
            if code != previous:
                is_reached = total.bits >= value >> total.format.exponent
                toggles.append(
                    mask_value(Const(code ^ previous, signed(code_format.width)), is_reached)
                )
                previous = code
        bits = add_wire(self._pipeline.m, reduce(xor, toggles).as_signed(), self._name)
        return PipelineValue(bits, code_format, total.cycle, is_combinational=True)
