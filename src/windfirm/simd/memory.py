"""Raw memory: indexing a pointer costs no reference count and no test for a negative index."""

import ctypes
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from windfirm.jit import routine
from windfirm.simd.native import BYTES, INT32, Emitter, address, call_llvm, native

Holder = TypeVar("Holder")

CACHE_LINE = 64


@routine
def aligned(size: int, dtype: Any) -> Any:
    """Allocate items of 4 or 8 bytes so that no vector of them straddles two cache lines."""
    room = np.empty(size + CACHE_LINE // 4, dtype)
    skip = -np.int64(room.ctypes.data) % CACHE_LINE // room.itemsize
    return room[skip : skip + size]


class RawTuple(types.NamedTuple):
    """Numba's name for a named tuple of numbers and pointers."""


@register_model(RawTuple)
class _RawTupleModel(models.StructModel):
    """Passed whole and never searched for references, which spares the compiler much code."""

    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, list(zip(kind.fields, kind.types, strict=True)))

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value

    def traverse(self, builder: Any) -> list[Any]:
        return []


def _raw_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return types.CPointer(kind.dtype)
    if isinstance(kind, types.BaseNamedTuple):
        return RawTuple([_raw_type(field) for field in kind], kind.instance_class)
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


@native(lambda pointer, _: pointer, address)
def shifted(pointer: Any, index: int) -> Any:
    """Point at the item `index` places on."""
    return pointer[index:]


@native(types.none, lambda *_: None)
def keep_alive(array: Any, other: Any) -> None:
    """Keep two arrays that a kernel made from being freed before here, as pointers do not."""


def _emit_pointer(context: Any, builder: Any, signature: Any, number: Any) -> Any:
    return builder.inttoptr(number, context.get_value_type(signature.return_type))


@native(types.CPointer(types.int32), _emit_pointer)
def words_at(place: int) -> Any:
    """Point at the 32-bit integers that start at `place`."""
    return ctypes.cast(int(place), ctypes.POINTER(ctypes.c_int32))


@native(types.CPointer(types.uint16), _emit_pointer)
def shorts_at(place: int) -> Any:
    """Point at the 16-bit integers that start at `place`."""
    return ctypes.cast(int(place), ctypes.POINTER(ctypes.c_uint16))


@native(types.CPointer(types.float64), _emit_pointer)
def doubles_at(place: int) -> Any:
    """Point at the float64 that start at `place`."""
    return ctypes.cast(int(place), ctypes.POINTER(ctypes.c_double))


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


def _emit_prefetch(context: Any, builder: Any, *arguments: Any) -> None:
    place = builder.bitcast(address(context, builder, *arguments), BYTES)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), place, INT32(0), INT32(3), INT32(1))


@native(types.none, _emit_prefetch)
def prefetch(array: Any, index: int) -> None:
    """Start to bring an item into the cache. Any index is safe."""
