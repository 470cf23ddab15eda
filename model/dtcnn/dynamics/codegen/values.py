"""Python operators over LLVM's integers, floats and vectors, for writing Numba intrinsics.

Numba widens every integer to 64 bits, and its auto-vectoriser can silently fall back to scalar
code. Values here keep their type, and vector operations are explicit.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from dtcnn.dynamics.codegen.numba_internals import cgutils

LlvmType = Any
"""An LLVM type."""

INDEX = ir.IntType(64)
FLOAT = ir.DoubleType()


def get_element_type(llvm_type: LlvmType) -> LlvmType:
    return llvm_type.element if isinstance(llvm_type, ir.VectorType) else llvm_type


def get_byte_size(llvm_type: LlvmType) -> int:
    """Return the size of a scalar or vector type in bytes."""
    if isinstance(llvm_type, ir.VectorType):
        return int(llvm_type.count * get_byte_size(llvm_type.element))
    return 8 if llvm_type == FLOAT else int(llvm_type.width // 8)


def _make_operator(
    integer_instruction: str, float_instruction: str = ""
) -> Callable[[LlvmValue, Operand], LlvmValue]:
    def apply(self: LlvmValue, other: Operand) -> LlvmValue:
        instruction = getattr(
            self.emitter.builder, float_instruction if self.is_float else integer_instruction
        )
        return LlvmValue(self.emitter, instruction(self.raw, self.coerce(other).raw))

    return apply


def _make_comparison(symbol: str) -> Callable[[LlvmValue, Operand], LlvmValue]:
    def apply(self: LlvmValue, other: Operand) -> LlvmValue:
        builder = self.emitter.builder
        compare = builder.fcmp_ordered if self.is_float else builder.icmp_signed
        return LlvmValue(self.emitter, compare(symbol, self.raw, self.coerce(other).raw))

    return apply


class LlvmValue:
    """A signed integer that wraps, a float, or a vector of either. Addresses are integers."""

    def __init__(self, emitter: Emitter, raw: Any) -> None:
        self.emitter = emitter
        self.raw = raw
        self.llvm_type = raw.type
        self.is_float = get_element_type(raw.type) == FLOAT

    __add__ = _make_operator("add", "fadd")
    __sub__ = _make_operator("sub", "fsub")
    __mul__ = _make_operator("mul", "fmul")
    __and__ = _make_operator("and_")
    __or__ = _make_operator("or_")
    __xor__ = _make_operator("xor")
    __lshift__ = _make_operator("shl")
    __rshift__ = _make_operator("ashr")
    shift_right_unsigned = _make_operator("lshr")
    __lt__, __le__, __gt__, __ge__ = (_make_comparison(symbol) for symbol in ("<", "<=", ">", ">="))
    equals = _make_comparison("==")
    not_equals = _make_comparison("!=")

    def __invert__(self) -> LlvmValue:
        return self ^ -1

    def __neg__(self) -> LlvmValue:
        return self.coerce(0) - self

    def coerce(self, other: Operand) -> LlvmValue:
        """Convert `other` to this value's type, broadcasting a scalar to every lane."""
        if not isinstance(other, LlvmValue):
            other = self.emitter.make_constant(get_element_type(self.llvm_type), other)
        return other if other.llvm_type == self.llvm_type else other.broadcast(self.llvm_type.count)

    def broadcast(self, lane_count: int) -> LlvmValue:
        """Return a vector of `lane_count` copies of this scalar."""
        empty = ir.Constant(ir.VectorType(self.llvm_type, lane_count), None)
        first = self.emitter.builder.insert_element(empty, self.raw, INDEX(0))
        return LlvmValue(self.emitter, first).shuffle([0] * lane_count)

    def shuffle(self, indices: Sequence[int], tail: LlvmValue | None = None) -> LlvmValue:
        """Return the lanes at `indices` of this vector concatenated with `tail`."""
        order = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), list(indices))
        shuffled = self.emitter.builder.shuffle_vector(self.raw, (tail or self).raw, order)
        return LlvmValue(self.emitter, shuffled)

    def cast(self, element: LlvmType) -> LlvmValue:
        """Convert each lane to the type `element`, by sign extension or truncation for integers."""
        current_type = get_element_type(self.llvm_type)
        builder = self.emitter.builder
        if current_type == element:
            return self
        llvm_type = (
            element
            if current_type == self.llvm_type
            else ir.VectorType(element, self.llvm_type.count)
        )
        if element == FLOAT and current_type.width > 64:
            # LLVM would call a library function that Numba does not link.
            high = (self >> 32).cast(ir.IntType(current_type.width - 32)).cast(FLOAT)
            return high * 2.0**32 + (self & 0xFFFF_FFFF).cast(INDEX).cast(FLOAT)
        if element == FLOAT:
            return LlvmValue(self.emitter, builder.sitofp(self.raw, llvm_type))
        convert = builder.sext if element.width > current_type.width else builder.trunc
        return LlvmValue(self.emitter, convert(self.raw, llvm_type))

    def zero_extend(self) -> LlvmValue:
        """Return the bits of a narrow scalar or of a mask vector as a 64-bit integer."""
        if isinstance(self.llvm_type, ir.VectorType):
            return self.bitcast(
                ir.IntType(self.llvm_type.count * self.llvm_type.element.width)
            ).zero_extend()
        return LlvmValue(self.emitter, self.emitter.builder.zext(self.raw, INDEX))

    def bitcast(self, llvm_type: LlvmType) -> LlvmValue:
        return LlvmValue(self.emitter, self.emitter.builder.bitcast(self.raw, llvm_type))

    def select(self, if_true: LlvmValue, if_false: Operand) -> LlvmValue:
        """Return `if_true` in the lanes where this condition holds, and `if_false` elsewhere."""
        selected = self.emitter.builder.select(self.raw, if_true.raw, if_true.coerce(if_false).raw)
        return LlvmValue(self.emitter, selected)

    def maximum(self, low: Operand) -> LlvmValue:
        return (self > low).select(self, low)

    def minimum(self, high: Operand) -> LlvmValue:
        return (self < high).select(self, high)

    def transfer_sign(self, signs: LlvmValue) -> LlvmValue:
        """Return each lane times the sign of that of `signs`, for 16- or 32-bit lanes on AVX2."""
        lane_count = self.llvm_type.count
        if get_byte_size(self.llvm_type) == 32:
            suffix = "w" if lane_count == 16 else "d"
            return self.emitter.call(f"llvm.x86.avx2.psign.{suffix}", self.llvm_type, self, signs)
        first, second = (
            self.shuffle(half).transfer_sign(signs.shuffle(half))
            for half in (range(lane_count // 2), range(lane_count // 2, lane_count))
        )
        return first.shuffle(range(lane_count), second)

    def any(self) -> LlvmValue:
        return self.zero_extend().not_equals(0)

    def reduce_lanes(self, combine: Callable[[LlvmValue, LlvmValue], LlvmValue]) -> LlvmValue:
        """Reduce the lanes to one scalar with the binary operation `combine`."""
        half = self.llvm_type.count // 2
        if not half:
            return LlvmValue(self.emitter, self.emitter.builder.extract_element(self.raw, INDEX(0)))
        return combine(self.shuffle(range(half)), self.shuffle(range(half, 2 * half))).reduce_lanes(
            combine
        )

    def count_trailing_zeros(self) -> LlvmValue:
        return LlvmValue(self.emitter, self.emitter.builder.cttz(self.raw, cgutils.false_bit))

    def load(self, llvm_type: LlvmType, *offsets: Operand) -> LlvmValue:
        pointer = self.make_pointer(llvm_type, *offsets)
        return LlvmValue(self.emitter, self.emitter.builder.load(pointer, align=1))

    def store(self, value: LlvmValue, *offsets: Operand) -> None:
        self.emitter.builder.store(value.raw, self.make_pointer(value.llvm_type, *offsets), align=1)

    def make_pointer(self, llvm_type: LlvmType, *offsets: Operand) -> Any:
        """Return a pointer to this address plus `offsets` in bytes.

        LLVM reassociates a sum of integers, but keeps these in the addressing mode.
        """
        builder = self.emitter.builder
        pointer = builder.inttoptr(self.raw, ir.IntType(8).as_pointer())
        for offset in offsets:
            pointer = builder.gep(pointer, [self.coerce(offset).raw])
        return builder.bitcast(pointer, llvm_type.as_pointer())


Operand = LlvmValue | int | float


class Variable:
    """A mutable local variable: a stack slot that LLVM promotes to a register."""

    def __init__(self, initial: LlvmValue) -> None:
        self._emitter = initial.emitter
        self._slot = cgutils.alloca_once(initial.emitter.builder, initial.llvm_type)
        self.value = initial

    @property
    def value(self) -> LlvmValue:
        return LlvmValue(self._emitter, self._emitter.builder.load(self._slot))

    @value.setter
    def value(self, value: LlvmValue) -> None:
        self._emitter.builder.store(value.raw, self._slot)


class Emitter:
    """Emits constants, calls and control flow into one LLVM function."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder
        self.in_unlikely_block = False
        """Whether the insertion point is inside an `emit_unlikely_if` block."""

    def make_constant(self, llvm_type: LlvmType, number: Any) -> LlvmValue:
        return LlvmValue(self, ir.Constant(llvm_type, number))

    def call(self, name: str, return_type: LlvmType, *arguments: LlvmValue) -> LlvmValue:
        signature = ir.FunctionType(return_type, [argument.llvm_type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return LlvmValue(
            self, self.builder.call(function, [argument.raw for argument in arguments])
        )

    def call_address(self, address: LlvmValue, *arguments: LlvmValue) -> LlvmValue:
        """Call the function at `address`, whose arguments and result are 64-bit integers."""
        function = address.make_pointer(ir.FunctionType(INDEX, [INDEX] * len(arguments)))
        return LlvmValue(
            self, self.builder.call(function, [argument.raw for argument in arguments])
        )

    @contextmanager
    def emit_unlikely_if(self, condition: LlvmValue) -> Iterator[None]:
        """Emit a conditional block with a branch hint that `condition` is usually false."""
        previous = self.in_unlikely_block
        self.in_unlikely_block = True
        with self.builder.if_then(condition.raw, likely=False):
            yield
        self.in_unlikely_block = previous

    @contextmanager
    def emit_while(
        self, condition: Callable[[], LlvmValue], *, unroll: bool = False
    ) -> Iterator[None]:
        """Emit a loop that runs while `condition()` holds. `unroll` lets LLVM unroll it."""
        builder = self.builder
        head, body, end = (builder.append_basic_block(name) for name in ("head", "body", "end"))
        builder.branch(head)
        builder.position_at_end(head)
        builder.cbranch(condition().raw, body, end)
        builder.position_at_end(body)
        yield
        back_edge = builder.branch(head)
        if not unroll:
            back_edge.set_metadata("llvm.loop", self._make_no_unroll_metadata())
        builder.position_at_end(end)

    @contextmanager
    def emit_for(
        self, start: Operand, stop: LlvmValue, stride: int = 1, *, unroll: bool = False
    ) -> Iterator[LlvmValue]:
        """Emit a loop over `range(start, stop, stride)`, and yield its index."""
        index = Variable(stop.coerce(start))
        with self.emit_while(lambda: index.value < stop, unroll=unroll):
            yield index.value
            index.value += stride

    def _make_no_unroll_metadata(self) -> Any:
        # Unrolling these short loops would slow both the compiler and the loops.
        module = self.builder.module
        hint = module.add_metadata(["llvm.loop.disable_nonforced"])
        loop = ir.values.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, hint)
        return loop
