"""Exact sums of constant multiples, as pipelined shifts and additions."""

from collections import Counter
from collections.abc import Iterable
from typing import override

from amaranth import Signal, signed

from dtcnn.planning.adder_tree import AdderTreeBuilder
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.logic import add_register

Addend = tuple[PipelineValue, int]
"""A value and its constant coefficient."""


def build_weighted_sum(
    pipeline: PipelineBuilder, addends: Iterable[Addend], name: str
) -> PipelineValue:
    """Return the exact sum of `addends`, in a format that cannot overflow.

    Each adder level takes one cycle. The last register is `name`, and the partial sums are
    `<name>_l<level>_<index>`.
    """
    adders = _AdderBuilder(pipeline, name)
    total = adders.build(addends)
    if adders.last_register is not None:
        adders.last_register.name = name
    return total


class _AdderBuilder(AdderTreeBuilder[PipelineValue]):
    """Adds the registered adders of the sum `name`, and numbers them within each tree level."""

    def __init__(self, pipeline: PipelineBuilder, name: str) -> None:
        self.last_register: Signal | None = None
        self._pipeline = pipeline
        self._name = name
        self._adder_counts: Counter[int] = Counter()
        self._levels: dict[int, int] = {}  # By the id of a register, which the module retains.

    @override
    def _ensure_registered(self, value: PipelineValue) -> PipelineValue:
        return self._pipeline.ensure_registered(value)

    @override
    def _create_constant(self, integer: int) -> PipelineValue:
        return PipelineValue.from_constant(integer)

    @override
    def _build_adder(
        self, left: PipelineValue, right: PipelineValue, sign: int, sum_format: ValueFormat
    ) -> PipelineValue:
        exponent = sum_format.exponent
        level = 1 + max(self._levels.get(id(value.bits), 0) for value in (left, right))
        left, right = self._pipeline.align_values(left, right)
        left_bits = left.bits.shift_left(max(0, left.format.exponent - exponent))
        right_bits = right.bits.shift_left(max(0, right.format.exponent - exponent))
        total = left_bits + right_bits if sign > 0 else left_bits - right_bits
        name = f"{self._name}_l{level}_{self._adder_counts[level]}"
        register = add_register(self._pipeline.m, total, name, signed(sum_format.width))
        self._adder_counts[level] += 1
        self._levels[id(register)] = level
        self.last_register = register
        return PipelineValue(register, sum_format, left.cycle + 1)
