"""Bit-level helpers, and logic structures that steer synthesis."""

from collections.abc import Sequence
from itertools import batched

from amaranth import Cat, Module, Mux, Shape, Signal, Value


def resize_signed(value: Value, width: int) -> Value:
    """Return `value` truncated or sign-extended to `width` bits, as a signed value."""
    return Cat(value[:width], value[-1].replicate(max(0, width - len(value)))).as_signed()


def split_value(value: Value, width: int, count: int) -> list[Value]:
    """Return the lowest `count` slices of `width` bits of `value`, least significant first."""
    return [value[index * width : (index + 1) * width] for index in range(count)]


def mask_value(value: Value, enable: Value) -> Value:
    """Return `value` as unsigned bits while the 1-bit `enable` is high, and 0 otherwise."""
    # A Mux would become the register's synchronous reset, whose routing is slower than a gate's.
    return (value.as_signed() & enable.as_signed()).as_unsigned()


def build_and_or_mux(select: Value, if_true: Value, if_false: Value) -> Value:
    """Return a multiplexer that synthesis does not merge into a register's enable or reset."""
    return mask_value(if_true, select) | mask_value(if_false, ~select)


def build_mux_tree(index: Value, values: Sequence[Value]) -> Value:
    """Return `values[index]`. There are 2^width of them, for the width of `index`."""
    for bit in index:
        values = [Mux(bit, odd, even) for even, odd in batched(values, 2, strict=True)]
    return values[0]


def add_wire(m: Module, value: Value, name: str) -> Signal:
    """Return a combinational signal `name` that is driven by `value`.

    Amaranth traverses an expression again for each use, so shared expressions need a signal.
    """
    signal = Signal(value.shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


def add_keep_wire(m: Module, value: Value, name: str) -> Signal:
    """Return a wire with the `keep` attribute, which synthesis cannot merge with its fan-out."""
    signal = add_wire(m, value, name)
    signal.attrs["keep"] = 1
    return signal


def add_register(m: Module, value: Value, name: str, shape: Shape | None = None) -> Signal:
    """Return `value` one cycle later, from a register with no reset and no enable.

    `shape` defaults to the shape of `value`.
    """
    signal = Signal(shape or value.shape(), name=name, reset_less=True)
    m.d.sync += signal.eq(value)
    return signal
