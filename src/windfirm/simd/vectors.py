"""Vectors that fill a cache line, and what all kinds of them can do.

Floats support `+ - * /` and comparisons, whose masks support `& | ~`. Vectors of int32 support
`+ - * & | ^ << >> < ==`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from windfirm.simd.memory import CACHE_LINE
from windfirm.simd.native import INT32, INT64, address, native, permuted_lanes


class VectorType(types.Type):
    """Numba's name for an LLVM vector."""

    def __init__(self, name: str) -> None:
        super().__init__(name)


singles, doubles, words = VectorType("singles"), VectorType("doubles"), VectorType("words")
mask, double_mask = VectorType("mask"), VectorType("double mask")
IN_LLVM = {
    singles: ir.VectorType(ir.FloatType(), 16),
    doubles: ir.VectorType(ir.DoubleType(), 8),
    words: ir.VectorType(INT32, 16),
    mask: ir.VectorType(ir.IntType(1), 16),
    double_mask: ir.VectorType(ir.IntType(1), 8),
}


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, IN_LLVM[kind])


def _define(function: Any, operand: Any, result: Any, instruction: str, *prefix: str) -> None:
    type_callable(function)(lambda _: lambda a, b: result if a == b == operand else None)
    lower_builtin(function, operand, operand)(
        lambda context, builder, _, pair: getattr(builder, instruction)(*prefix, *pair)
    )


def _define_unary(function: Any, operand: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda a: operand if a == operand else None)
    lower_builtin(function, operand)(
        lambda context, builder, _, one: getattr(builder, instruction)(*one)
    )


for _floats, _flags in ((singles, mask), (doubles, double_mask)):
    _define(operator.add, _floats, _floats, "fadd")
    _define(operator.sub, _floats, _floats, "fsub")
    _define(operator.mul, _floats, _floats, "fmul")
    _define(operator.truediv, _floats, _floats, "fdiv")
    _define(operator.lt, _floats, _flags, "fcmp_ordered", "<")
    _define(operator.ne, _floats, _flags, "fcmp_unordered", "!=")
    _define_unary(operator.neg, _floats, "fneg")
_define(operator.le, singles, mask, "fcmp_ordered", "<=")
_define(operator.eq, singles, mask, "fcmp_ordered", "==")
_define(operator.add, words, words, "add")
_define(operator.sub, words, words, "sub")
_define(operator.mul, words, words, "mul")
_define(operator.and_, words, words, "and_")
_define(operator.or_, words, words, "or_")
_define(operator.xor, words, words, "xor")
_define(operator.rshift, words, words, "ashr")
_define(operator.lshift, words, words, "shl")
_define(operator.lt, words, mask, "icmp_signed", "<")
_define(operator.eq, words, mask, "icmp_signed", "==")
_define_unary(operator.invert, mask, "not_")


def halves(builder: Any, vector: Any) -> list[Any]:
    """Emit the front and the back half of a vector."""
    half = vector.type.count // 2
    orders = (ir.VectorType(INT32, half)(list(range(at, at + half))) for at in (0, half))
    return [builder.shuffle_vector(vector, vector, order) for order in orders]


def joined(builder: Any, front: Any, back: Any) -> Any:
    """Undo `halves`."""
    count = 2 * front.type.count
    return builder.shuffle_vector(front, back, ir.VectorType(INT32, count)(list(range(count))))


def hidden(builder: Any, half: Any) -> Any:
    """Emit an AVX2 register as it is, through empty assembly, so that LLVM cannot reshape it."""
    call = builder.asm(ir.FunctionType(half.type, [half.type]), "", "=x,0", [half], False)
    call.attributes.add("readnone")
    call.attributes.add("nounwind")
    return call


def _wide_halves(builder: Any, chosen: Any) -> list[Any]:
    """Emit a mask as two AVX2 registers, which LLVM would pack into bytes."""
    count = chosen.type.count
    wide = builder.sext(chosen, ir.VectorType(ir.IntType(8 * CACHE_LINE // count), count))
    return [hidden(builder, half) for half in halves(builder, wide)]


def _define_logic(function: Any, kind: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, _: Any, pair: Any) -> Any:
        combine = getattr(builder, instruction)
        if permuted_lanes(context) != 8:
            return combine(*pair)
        wide = joined(builder, *map(combine, *(_wide_halves(builder, each) for each in pair)))
        return builder.icmp_signed("<", wide, wide.type(None))

    type_callable(function)(lambda _: lambda a, b: kind if a == b == kind else None)
    lower_builtin(function, kind, kind)(emit)


_define_logic(operator.and_, mask, "and_")
_define_logic(operator.or_, mask, "or_")
_define_logic(operator.or_, double_mask, "or_")


def broadcast(builder: Any, value: Any, count: int = 16) -> Any:
    """Emit a vector with `value` in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    first = builder.insert_element(empty, value, INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(INT32, count)(None))


def like_items(array: Any, *_: Any) -> VectorType:
    """Return the type of the vectors that an array or pointer of this type gives."""
    return {types.float32: singles, types.float64: doubles, types.int32: words}[array.dtype]


def vector_at(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    """Emit a pointer to the vector that starts at an item of the first argument."""
    kind = IN_LLVM[like_items(signature.args[0])]
    return builder.bitcast(address(context, builder, signature, array, index), kind.as_pointer())


def _emit_load(context: Any, builder: Any, *arguments: Any) -> Any:
    return builder.load(vector_at(context, builder, *arguments), align=4)


@native(like_items, _emit_load)
def load(array: Any, index: int) -> Any:
    """Read the lanes that start at `index` of a contiguous array, taken as flat."""
    return array.reshape(-1)[index : index + CACHE_LINE // array.itemsize].copy()


def _emit_store(context: Any, builder: Any, *arguments: Any) -> None:
    builder.store(arguments[-1], vector_at(context, builder, *arguments[:-1]), align=4)


@native(types.none, _emit_store)
def store(array: Any, index: int, values: Any) -> None:
    """Write the lanes to `index` and onwards."""
    array.reshape(-1)[index : index + len(values)] = values


def _emit_store_where(context: Any, builder: Any, signature: Any, *arguments: Any) -> None:
    array, index, chosen, values = arguments
    place = vector_at(context, builder, signature, array, index)
    mixed = builder.select(chosen, values, builder.load(place, align=4))
    if permuted_lanes(context) == 8:
        # LLVM would make a masked store of it, which is very slow on AMD.
        mixed = joined(builder, *(hidden(builder, half) for half in halves(builder, mixed)))
    builder.store(mixed, place, align=4)


@native(types.none, _emit_store_where)
def store_where(array: Any, index: int, chosen: Any, values: Any) -> None:
    """Replace the chosen lanes. The others are written back as they were."""
    store(array, index, np.where(chosen, values, load(array, index)))


def _emit_spilled(_: Any, builder: Any, __: Any, values: Any) -> Any:
    room = cgutils.alloca_once(builder, values.type)
    builder.store(values, room)
    return builder.bitcast(room, values.type.element.as_pointer())


@native(lambda kind: types.CPointer(types.int32 if kind == words else types.float32), _emit_spilled)
def spilled(values: Any) -> Any:
    """Point at a copy of sixteen lanes, which lasts until the calling routine returns."""
    return values.copy()


@native(lambda _, kind, __: kind, lambda _, builder, __, *arguments: builder.select(*arguments))
def where(chosen: Any, these: Any, others: Any) -> Any:
    """Take `these` in the chosen lanes and `others` in the rest."""
    return np.where(chosen, these, others)


def bits_of(builder: Any, chosen: Any) -> Any:
    """Emit `bits`."""
    return builder.zext(builder.bitcast(chosen, ir.IntType(chosen.type.count)), INT64)


@native(types.int64, lambda _, builder, __, chosen: bits_of(builder, chosen))
def bits(chosen: Any) -> int:
    """Return the mask as an integer, with the first lane in the lowest bit."""
    return int(np.sum(chosen << np.arange(len(chosen))))


@native(types.boolean, lambda context, *_: ir.IntType(1)(permuted_lanes(context) == 16))
def has_wide_registers() -> bool:
    """Whether a vector takes one register, and a shuffle one instruction. It changes no result."""
    return True


def arranging(order: Any) -> Callable[[Any, Any], Any]:
    """Return a function that takes these places from the lanes of two vectors, end to end."""

    def arrange(front: Any, back: Any) -> Any:
        return np.concatenate([front, back])[order]

    def emit(_: Any, builder: Any, __: Any, front: Any, back: Any) -> Any:
        return builder.shuffle_vector(front, back, ir.VectorType(INT32, len(order))(order.tolist()))

    return native(lambda kind, _: kind, emit)(arrange)
