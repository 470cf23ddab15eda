"""Fixed-point values in a pipeline, each with its range and the cycle in which it is valid."""

from dataclasses import dataclass, replace

from amaranth import Const, Value, signed

from dtcnn.fixed_point.interval import Interval
from dtcnn.planning.bits import count_trailing_zeros
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.datapath.naming import derive_name, remove_delay_suffix
from dtcnn_rtl.lib.logic import resize_signed


@dataclass(frozen=True, eq=False)
class PipelineValue:
    """An integer or a flag that is valid on `bits` `cycle` cycles after its beat entered.

    Beats are consecutive, so one cycle later `bits` carries the value of the next beat.
    """

    bits: Value
    format: ValueFormat
    cycle: int = 0
    is_combinational: bool = False
    """Whether logic drives `bits`, in which case it needs a register before an adder."""
    is_static: bool = False
    """Whether it is configuration, which changes only while the core is empty."""
    label: str = ""
    """Replaces the name that is derived from `bits`."""

    @property
    def name(self) -> str:
        """What the value holds. The registers that delay it are `<name>_q1`, `<name>_q2`, ..."""
        return self.label or derive_name(self.bits)

    @property
    def stem(self) -> str:
        """`name` without its delay, as the prefix of the names of values computed from this one."""
        return remove_delay_suffix(self.name)

    @property
    def is_time_invariant(self) -> bool:
        """Whether the value is valid in every cycle, and therefore needs no delay."""
        return self.is_static or self.format.is_constant

    @staticmethod
    def from_constant(integer: int) -> PipelineValue:
        exponent = count_trailing_zeros(integer)
        odd_part = integer >> exponent
        value_format = ValueFormat(Interval(odd_part, odd_part), exponent)
        return PipelineValue(Const(odd_part, signed(value_format.width)), value_format)

    def rename(self, name: str) -> PipelineValue:
        """Return the same value with the name `name`. It adds no logic."""
        return replace(self, label=name)

    def look_ahead(self, beat_count: int) -> PipelineValue:
        """Return the value of the beat `beat_count` beats after this one. It adds no logic."""
        return replace(self, cycle=self.cycle + beat_count)

    def shift_exponent(self, shift: int) -> PipelineValue:
        """Return the value times `2**shift`. It adds no logic."""
        exponent = self.format.exponent + shift
        return replace(self, format=replace(self.format, exponent=exponent))

    def convert_format(self, target_format: ValueFormat) -> PipelineValue:
        """Return the same integer in `target_format`, which must be able to represent it."""
        if target_format == self.format:
            return self
        shifted = self.bits.shift_left(self.format.exponent - target_format.exponent)
        bits = resize_signed(shifted, target_format.width)
        return replace(self, bits=bits, format=target_format, label=f"{self.stem}_resized")


ZERO = PipelineValue.from_constant(0)

MuxCase = tuple[PipelineValue, PipelineValue]
"""A flag, and the value that is selected while the flag is high."""
