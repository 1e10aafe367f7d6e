"""Raw memory and random bits for the tree kernels.

Indexing a pointer costs no reference count and no test for a negative index. Each function is
plain Python on arrays, for running without the compiler, with an intrinsic behind it.
"""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from windfirm.jit import inline

Function = TypeVar("Function", bound=Callable[..., Any])
Holder = TypeVar("Holder")
Emitter = Callable[..., Any]

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
BYTES = ir.IntType(8).as_pointer()


def native(result: Any, emit: Emitter) -> Callable[[Function], Function]:
    """Give a function its compiled form, `emit(context, builder, signature, *arguments)`.

    `result` is the Numba type of the result, or a function of the arguments' types.
    """

    def register(function: Function) -> Function:
        def infer(*arguments: Any) -> Any:
            return result if isinstance(result, types.Type) else result(*arguments)

        # Numba reads the parameters from the signature of the function that infers the type.
        infer.__wrapped__ = function  # type: ignore[attr-defined]
        type_callable(function)(lambda _: infer)

        @lower_builtin(function, types.VarArg(types.Any))
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = emit(context, builder, signature, *arguments)
            return context.get_dummy_value() if value is None else value

        return function

    return register


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to one of LLVM's portable intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _raw_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return types.CPointer(kind.dtype)
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([_raw_type(field) for field in kind], kind.instance_class)
    return kind


def _raw_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.BaseNamedTuple):
        fields = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        values = [_raw_value(context, builder, *field) for field in fields]
        return context.make_tuple(builder, _raw_type(kind), values)
    return value


@native(_raw_type, lambda context, builder, sig, x: _raw_value(context, builder, sig.args[0], x))
def raw(holder: Holder) -> Holder:
    """Replace a contiguous array, or those of a named tuple, by a pointer to the first item."""
    return holder.reshape(-1) if isinstance(holder, np.ndarray) else holder  # type: ignore


@native(types.none, lambda *_: None)
def keep_alive(array: Any, other: Any) -> None:
    """Keep two arrays that a kernel made from being freed before here, as pointers do not."""


def _emit_pointer(context: Any, builder: Any, signature: Any, address: Any) -> Any:
    return builder.inttoptr(address, context.get_value_type(signature.return_type))


@native(types.CPointer(types.int32), _emit_pointer)
def words_at(address: int) -> Any:
    """Point at the 32-bit integers that start at `address`."""
    return ctypes.cast(int(address), ctypes.POINTER(ctypes.c_int32))


@native(types.CPointer(types.uint16), _emit_pointer)
def shorts_at(address: int) -> Any:
    """Point at the 16-bit integers that start at `address`."""
    return ctypes.cast(int(address), ctypes.POINTER(ctypes.c_uint16))


@native(
    types.int64, lambda context, builder, sig, x: context.cast(builder, x, *sig.args, types.int64)
)
def wide(number: Any) -> int:
    """Return a 64-bit integer; in compiled code `int` leaves a narrower one narrow."""
    return int(number)


def _emit_choice(context: Any, builder: Any, signature: Any, *arguments: Any) -> Any:
    choice = builder.select(*arguments)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@native(types.int64, _emit_choice)
def choose(condition: bool, this: int, other: int) -> int:
    """Return `this` if `condition` holds, and else `other`, without a branch."""
    return this if condition else other


def _reinterpret(source: Any) -> Emitter:
    def emit(context: Any, builder: Any, signature: Any, value: Any) -> Any:
        value = context.cast(builder, value, signature.args[0], source)
        return builder.bitcast(value, context.get_value_type(signature.return_type))

    return emit


@native(types.int32, _reinterpret(types.float32))
def as_word(number: Any) -> Any:
    """Return the bits of a float32."""
    return int(np.float32(number).view(np.int32))


@native(types.float32, _reinterpret(types.int32))
def as_float(word: Any) -> Any:
    """Return the float32 that has these bits."""
    return np.int32(word).view(np.float32)


def _emit_prefetch(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> None:
    address = builder.bitcast(builder.gep(array, [index]), BYTES)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))


@native(types.none, _emit_prefetch)
def prefetch(array: Any, index: int) -> None:
    """Start to bring `array[index]` into the cache."""


_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def _emit_bits(context: Any, builder: Any, signature: Any, state: Any) -> Any:
    bits = builder.add(builder.load(state), INT64(_GOLDEN))
    builder.store(bits, state)
    for shift, factor in _ROUNDS:
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, INT64(shift))), INT64(factor))
    return builder.lshr(builder.xor(bits, builder.lshr(bits, INT64(31))), INT64(11))


@native(types.int64, _emit_bits)
def _next_bits(state: Any) -> int:
    """Draw 53 bits from the SplitMix64 generator whose state is `state[0]`."""
    state[0] = bits = (int(state[0]) + _GOLDEN) % 2**64
    for shift, factor in _ROUNDS:
        bits = (bits ^ bits >> shift) * factor % 2**64
    return (bits ^ bits >> 31) >> 11


@inline
def random_bits(state: Any) -> int:
    """Draw 32 bits."""
    return _next_bits(state) >> 21


@inline
def random_share(state: Any) -> float:
    """Draw a number from [0, 1)."""
    return _next_bits(state) * 2.0**-53
