"""Compilation of the kernels with Numba, and the intrinsics through which the driver runs them."""

import hashlib
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dtcnn.dynamics.codegen.abi import KernelVariant, VectorFormat
from dtcnn.dynamics.codegen.fused_stencil import FusedStencilEmitter
from dtcnn.dynamics.codegen.generic_stencil import GenericStencilEmitter
from dtcnn.dynamics.codegen.kernel_cache import enable_disk_cache
from dtcnn.dynamics.codegen.kernels import (
    emit_bias_kernel,
    emit_energy_kernel,
    emit_statistics_kernel,
    emit_step_kernel,
)
from dtcnn.dynamics.codegen.lookup_kernel import emit_lookup_kernel
from dtcnn.dynamics.codegen.numba_internals import CFunc, cgutils
from dtcnn.dynamics.codegen.stencil_3x3 import Stencil3x3Emitter
from dtcnn.dynamics.codegen.term_kernels import emit_function_kernel, emit_linear_kernel
from dtcnn.dynamics.codegen.tile_emitter import KernelArguments, TileEmitter
from dtcnn.dynamics.codegen.values import INDEX, Emitter, LlvmValue
from dtcnn.errors import ToolError

if numba.config.DISABLE_JIT:
    raise ToolError("NUMBA_DISABLE_JIT is set, but the model's kernels need Numba's JIT; unset it")

SCAN_WORDS = 64
_JIT_OPTIONS = {"nogil": True, "_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
# Numba notices a change only in the file that defines a function.
_SOURCE_PATHS = sorted(Path(__file__).parent.glob("*.py"))
_SOURCE_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCE_PATHS))).hexdigest()[:12]

_KERNEL_EMITTERS: dict[str, Callable[..., LlvmValue]] = {
    "step": emit_step_kernel,
    "bias": emit_bias_kernel,
    "energy": emit_energy_kernel,
    "statistics": emit_statistics_kernel,
    "linear": emit_linear_kernel,
    "function": emit_function_kernel,
}

yield_cpu = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)


def _create_cached(create: Callable[[Any], Any], function: Any, name: str) -> Any:
    # A cache file for each variant: processes that add to a shared one can mix up its entries.
    function.__qualname__ = f"{name}_{_SOURCE_DIGEST}"
    dispatcher = create(function)
    enable_disk_cache(dispatcher)
    return dispatcher


def compile_entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that has one signature, allocates nothing and releases the GIL."""
    return cast(Function, _create_cached(numba.njit(**_JIT_OPTIONS), function, function.__name__))


def compile_internal[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled functions call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_JIT_OPTIONS)(function))


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function into its callers, since passing an array costs a dozen arguments."""
    compile_function = numba.njit(no_cpython_wrapper=True, forceinline=True, **_JIT_OPTIONS)
    return cast(Function, compile_function(function))


def _define_intrinsic(typing: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(typing)


_body_emitters: dict[str, Callable[[Emitter, KernelArguments], LlvmValue]] = {}
_address_getters: list[Any] = []
"""Each owns the machine code of a kernel."""


@_define_intrinsic
def _define_kernel(context: Any, name: Any) -> Any:
    """Return the address of a new C function, which has none of the wrappers of Numba's own."""

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        function_type = ir.FunctionType(INDEX, [INDEX] * len(KernelArguments._fields))
        function = ir.Function(builder.module, function_type, name.literal_value)
        function.linkage = "internal"
        # llvmlite omits `alignstack` if it is the only attribute.
        function.attributes.add("nounwind")
        # Vectors that are spilled to an unaligned stack straddle cache lines.
        function.attributes.alignstack = 64
        emitter = Emitter(ir.IRBuilder(function.append_basic_block()))
        arguments = KernelArguments(*(LlvmValue(emitter, raw) for raw in function.args))
        emitter.builder.ret(_body_emitters[name.literal_value](emitter, arguments).raw)
        return builder.ptrtoint(function, INDEX)

    return types.int64(name), generate_code


def _compile_kernel(
    kernel_name: str,
    options: tuple[object, ...],
    emit_body: Callable[[Emitter, KernelArguments], LlvmValue],
) -> int:
    # Numba's cache is keyed on what a function closes over, so that is a name and not the emitter.
    name = f"{kernel_name}_{hashlib.sha256(repr(options).encode()).hexdigest()[:24]}"
    _body_emitters[name] = emit_body

    def get_kernel_address() -> Any:
        return _define_kernel(name)

    create = partial(CFunc, sig=((), types.int64), locals={}, options={})
    getter = _create_cached(create, get_kernel_address, name)
    getter.compile()
    _address_getters.append(getter)
    return int(getter.ctypes())


@cache
def compile_tile_kernel(
    kernel_name: str, vector_format: VectorFormat, variant: KernelVariant, *options: int
) -> int:
    """Compile the kernel `kernel_name` of `_KERNEL_EMITTERS`, and return its address."""

    def emit_body(emitter: Emitter, arguments: KernelArguments) -> LlvmValue:
        emitter_type: type[TileEmitter]
        if variant.fused_terms:
            emitter_type = FusedStencilEmitter
        elif variant.pattern:
            emitter_type = Stencil3x3Emitter
        else:
            emitter_type = GenericStencilEmitter
        tile_emitter = emitter_type(emitter, vector_format, arguments, variant)
        return _KERNEL_EMITTERS[kernel_name](tile_emitter, *options)

    return _compile_kernel(kernel_name, (vector_format, variant, options), emit_body)


@cache
def compile_lookup_kernel(pixel_bits: int, word_bits: int) -> int:
    return _compile_kernel(
        "lookup", (pixel_bits, word_bits), partial(emit_lookup_kernel, pixel_bits, word_bits)
    )


@_define_intrinsic
def call_kernel(
    context: Any, address: Any, kernel_args: Any, tile_arguments: Any, extra: Any
) -> Any:
    """Call the kernel at `address`. `tile_arguments` holds the middle `KernelArguments`."""
    tile_arguments_type = types.UniTuple(types.int64, len(KernelArguments._fields) - 2)

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        values = [operands[1], *cgutils.unpack_tuple(builder, operands[2]), operands[3]]
        emitter = Emitter(builder)
        return emitter.call_address(
            *(LlvmValue(emitter, raw) for raw in (operands[0], *values))
        ).raw

    return types.int64(types.int64, types.int64, tile_arguments_type, types.int64), generate_code


@_define_intrinsic
def count_ones(context: Any, mask: Any) -> Any:
    """Return the number of bits that are set in the int64 `mask`."""

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.ctpop(operands[0])

    return types.int64(types.int64), generate_code


@_define_intrinsic
def find_nonzero_words(context: Any, table: Any, row: Any, column: Any) -> Any:
    """Return a bit for each of `SCAN_WORDS` elements of `table`, set if the element is not 0."""

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        array = context.make_array(table)(context, builder, operands[0])
        first = cgutils.get_item_pointer(context, builder, table, array, operands[1:])
        address = LlvmValue(Emitter(builder), builder.ptrtoint(first, INDEX))
        words = address.load(ir.VectorType(ir.IntType(table.dtype.bitwidth), SCAN_WORDS))
        return words.not_equals(0).bitcast(INDEX).raw

    return types.int64(table, types.int64, types.int64), generate_code


@_define_intrinsic
def apply_atomic(
    context: Any, operation: Any, table: Any, row: Any, column: Any, operand: Any
) -> Any:
    """Apply "load", "add" or "xchg" to an element of an int64 table, and return its old value."""

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        array = context.make_array(table)(context, builder, operands[1])
        element = cgutils.get_item_pointer(context, builder, table, array, operands[2:4])
        if operation.literal_value == "load":
            return builder.load_atomic(element, "seq_cst", 8)
        return builder.atomic_rmw(operation.literal_value, element, operands[4], "seq_cst")

    return types.int64(operation, table, *[types.int64] * 3), generate_code
