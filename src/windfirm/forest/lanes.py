"""A vector of sixteen float32 lanes for compiled code, in portable LLVM IR.

The split search keeps one candidate feature in each lane. Lanes support `+ - * /` and
comparisons; the masks that those give support `& | ~`. Vectors of int32 support
`+ * & ^ >> <`. Without the compiler all are arrays.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from windfirm.forest.pointers import INT32, call_llvm, native
from windfirm.jit import inline

LANES = 16
FLOATS = ir.VectorType(ir.FloatType(), LANES)
WORDS = ir.VectorType(INT32, LANES)
FLAGS = ir.VectorType(ir.IntType(1), LANES)


class LanesType(types.Type):
    """Numba's name for an LLVM vector."""

    def __init__(self, name: str) -> None:
        super().__init__(name)


lanes, words, mask = LanesType("lanes"), LanesType("words"), LanesType("mask")
VECTORS = {lanes: FLOATS, words: WORDS, mask: FLAGS}


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTORS[kind])


def _define(function: Any, operand: Any, result: Any, instruction: str, *prefix: str) -> None:
    type_callable(function)(lambda _: lambda a, b: result if a == b == operand else None)
    lower_builtin(function, operand, operand)(
        lambda context, builder, _, pair: getattr(builder, instruction)(*prefix, *pair)
    )


_define(operator.add, lanes, lanes, "fadd")
_define(operator.sub, lanes, lanes, "fsub")
_define(operator.mul, lanes, lanes, "fmul")
_define(operator.truediv, lanes, lanes, "fdiv")
_define(operator.lt, lanes, mask, "fcmp_ordered", "<")
_define(operator.le, lanes, mask, "fcmp_ordered", "<=")
_define(operator.eq, lanes, mask, "fcmp_ordered", "==")
_define(operator.ne, lanes, mask, "fcmp_unordered", "!=")
_define(operator.add, words, words, "add")
_define(operator.mul, words, words, "mul")
_define(operator.and_, words, words, "and_")
_define(operator.xor, words, words, "xor")
_define(operator.rshift, words, words, "ashr")
_define(operator.lt, words, mask, "icmp_signed", "<")
_define(operator.and_, mask, mask, "and_")
_define(operator.or_, mask, mask, "or_")
type_callable(operator.invert)(lambda _: lambda a: mask if a == mask else None)
lower_builtin(operator.invert, mask)(lambda context, builder, _, one: builder.not_(*one))


def broadcast(builder: Any, value: Any) -> Any:
    """Emit a vector with `value` in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(empty, value, INT32(0)), empty, WORDS(None)
    )


def _words(value: int) -> Any:
    return WORDS([value] * LANES)


def _place(builder: Any, array: Any, index: Any, vector: Any = FLOATS) -> Any:
    return builder.bitcast(builder.gep(array, [index]), vector.as_pointer())


def _emit_splat(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    return broadcast(builder, context.cast(builder, value, signature.args[0], types.float32))


@native(lanes, _emit_splat)
def splat(value: Any) -> Any:
    """Put `value` in every lane."""
    return np.full(LANES, value, np.float32)


def _emit_whole(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    return broadcast(builder, context.cast(builder, value, signature.args[0], types.int32))


@native(words, _emit_whole)
def whole(value: int) -> Any:
    """Put `value` in every lane of a vector of int32."""
    return np.full(LANES, value, np.int32)


@native(lanes, lambda _, builder, __, values: builder.bitcast(values, FLOATS))
def as_floats(values: Any) -> Any:
    """Return the float32 lanes that have these bits."""
    return values.view(np.float32)


def like_items(array: Any, *_: Any) -> LanesType:
    """Return the type of the vectors that a pointer of this type gives."""
    return words if array.dtype == types.int32 else lanes


def _emit_load(_: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    return builder.load(_place(builder, array, index, VECTORS[signature.return_type]), align=4)


@native(like_items, _emit_load)
def load(array: Any, index: int) -> Any:
    """Read the lanes that start at `array[index]`."""
    return array[index : index + LANES].copy()


def _emit_load_where(_: Any, builder: Any, __: Any, array: Any, index: Any, chosen: Any) -> Any:
    place = _place(builder, array, index)
    name = "llvm.masked.load.v16f32.p0"
    return call_llvm(builder, name, FLOATS, place, INT32(4), chosen, FLOATS(None))


@native(lanes, _emit_load_where)
def load_where(array: Any, index: int, chosen: Any) -> Any:
    """Read only the chosen lanes; the others are zero and may lie beyond the array."""
    values = splat(0)
    values[chosen] = array[index + np.flatnonzero(chosen)]
    return values


def _emit_store(_: Any, builder: Any, __: Any, array: Any, index: Any, values: Any) -> None:
    builder.store(values, _place(builder, array, index, values.type), align=4)


@native(types.none, _emit_store)
def store(array: Any, index: int, values: Any) -> None:
    """Write the lanes to `array[index]` and onwards."""
    array[index : index + LANES] = values


def _emit_store_slots(_: Any, builder: Any, __: Any, array: Any, index: Any, values: Any) -> None:
    whole = builder.mul(builder.fptosi(values, WORDS), _words(LANES))
    slots = builder.add(whole, WORDS(list(range(LANES))))
    builder.store(slots, _place(builder, array, index, WORDS), align=4)


@native(types.none, _emit_store_slots)
def store_slots(array: Any, index: int, values: Any) -> None:
    """Write, as int32, where each lane lies in an array of vectors when its value is the index."""
    array[index : index + LANES] = values.astype(np.int32) * LANES + np.arange(LANES)


def _emit_add_pair(_: Any, builder: Any, __: Any, array: Any, index: Any, *amounts: Any) -> None:
    pair = ir.VectorType(ir.FloatType(), 2)(ir.Undefined)
    for lane, amount in enumerate(amounts):
        pair = builder.insert_element(pair, amount, INT32(lane))
    place = _place(builder, array, index, pair.type)
    builder.store(builder.fadd(builder.load(place, align=4), pair), place, align=4)


@native(types.none, _emit_add_pair)
def add_pair(array: Any, index: int, one: np.float32, other: np.float32) -> None:
    """Add to two neighbouring float32 with one load and one store."""
    array[index : index + 2] += (one, other)


def _emit_unzip(context: Any, builder: Any, signature: Any, *halves: Any) -> Any:
    orders = (WORDS(list(range(start, 2 * LANES, 2))) for start in (0, 1))
    parts = [builder.shuffle_vector(*halves, order) for order in orders]
    return context.make_tuple(builder, signature.return_type, parts)


@native(types.UniTuple(lanes, 2), _emit_unzip)
def unzip(front: Any, back: Any) -> tuple[Any, Any]:
    """Return the first and the second numbers of the pairs in two vectors."""
    both = np.concatenate([front, back])
    return both[::2], both[1::2]


def _exchanging(distance: int) -> Any:
    order = WORDS([lane ^ distance for lane in range(LANES)])
    return native(
        lanes, lambda _, builder, __, values: builder.shuffle_vector(values, values, order)
    )


@_exchanging(8)
def other_half(values: Any) -> Any:
    """Exchange the two halves."""
    return values[np.arange(LANES) ^ 8]


@_exchanging(4)
def other_quarter(values: Any) -> Any:
    """Exchange the two quarters of each half."""
    return values[np.arange(LANES) ^ 4]


@native(lambda _, kind, __: kind, lambda _, builder, __, *arguments: builder.select(*arguments))
def where(chosen: Any, these: Any, others: Any) -> Any:
    """Take `these` in the chosen lanes and `others` in the rest."""
    return np.where(chosen, these, others)


def _emit_bits(_: Any, builder: Any, __: Any, chosen: Any) -> Any:
    return builder.zext(builder.bitcast(chosen, ir.IntType(LANES)), ir.IntType(64))


@native(types.int64, _emit_bits)
def bits(chosen: Any) -> int:
    """Return the mask as an integer, with the first lane in the lowest bit."""
    return int(np.sum(chosen << np.arange(LANES)))


def _emit_first(context: Any, builder: Any, signature: Any, chosen: Any) -> Any:
    return builder.cttz(_emit_bits(context, builder, signature, chosen), ir.IntType(1)(0))


@native(types.int64, _emit_first)
def first(chosen: Any) -> int:
    """Return the first of the chosen lanes, of which there must be one."""
    return int(np.argmax(chosen))


def _emit_count(context: Any, builder: Any, signature: Any, chosen: Any) -> Any:
    return builder.ctpop(_emit_bits(context, builder, signature, chosen))


@native(types.int64, _emit_count)
def number_of(chosen: Any) -> int:
    """Count the chosen lanes."""
    return int(np.count_nonzero(chosen))


def _folding(combine: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        for half in (8, 4, 2, 1):
            kind = ir.VectorType(INT32, half)
            parts = (kind(list(range(start, start + half))) for start in (0, half))
            values = combine(builder, *(builder.shuffle_vector(values, values, p) for p in parts))
        return builder.extract_element(values, INT32(0))

    return emit


@native(types.float32, _folding(lambda ir, a, b: ir.select(ir.fcmp_ordered("<", a, b), b, a)))
def largest(values: Any) -> Any:
    """Return the largest lane. None may be NaN."""
    return values.max()


@native(types.float32, _folding(lambda builder, a, b: builder.fadd(a, b)))
def total_of(values: Any) -> Any:
    """Return the sum of the lanes."""
    return values.sum()


@native(types.float32, lambda _, builder, __, values, lane: builder.extract_element(values, lane))
def lane_of(values: Any, lane: int) -> Any:
    """Return one of the lanes."""
    return values[lane]


def _emit_compress(_: Any, builder: Any, __: Any, values: Any, chosen: Any) -> Any:
    name = f"llvm.experimental.vector.compress.v16{values.type.element.intrinsic_name}"
    return call_llvm(builder, name, values.type, values, chosen, values.type(ir.Undefined))


@native(lambda kind, _: kind, _emit_compress)
def compress(values: Any, chosen: Any) -> Any:
    """Move the chosen lanes to the front; the others then hold anything."""
    return values[np.argsort(~chosen, kind="stable")]


def _emit_store_where(_: Any, builder: Any, __: Any, array: Any, at: Any, *rest: Any) -> None:
    (values, chosen), place = rest, _place(builder, array, at)
    call_llvm(
        builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), values, place, INT32(4), chosen
    )


@native(types.none, _emit_store_where)
def store_where(array: Any, index: int, values: Any, chosen: Any) -> None:
    """Write only the chosen lanes."""
    array[index + np.flatnonzero(chosen)] = values[chosen]


@native(words, lambda *_: WORDS(list(range(LANES))))
def lane_numbers() -> Any:
    """Return 0, 1, ..., 15."""
    return np.arange(LANES, dtype=np.int32)


def _emit_power(_: Any, builder: Any, __: Any, values: Any) -> Any:
    return builder.bitcast(builder.and_(builder.bitcast(values, WORDS), _words(255 << 23)), FLOATS)


@native(lanes, _emit_power)
def power_below(values: Any) -> Any:
    """Round positive lanes down to a power of two."""
    return (values.view(np.int32) & 255 << 23).view(np.float32)


def _emit_exponent(_: Any, builder: Any, __: Any, values: Any) -> Any:
    biased = builder.ashr(builder.bitcast(values, WORDS), _words(23))
    return builder.sitofp(builder.sub(biased, _words(127)), FLOATS)


@native(lanes, _emit_exponent)
def exponent(values: Any) -> Any:
    """Return the whole part of the binary logarithm of positive lanes."""
    return ((values.view(np.int32) >> 23) - 127).astype(np.float32)


_STEPS = (np.arange(LANES, dtype=np.uint32) * np.uint32(0x9E3779B9)).view(np.int32)
_ROUNDS = ((16, 0x7FEB352D), (15, 0x046CA68B))


def _emit_uniform(_: Any, builder: Any, __: Any, seed: Any) -> Any:
    words = builder.add(broadcast(builder, builder.trunc(seed, INT32)), WORDS(_STEPS.tolist()))
    for shift, factor in _ROUNDS:
        words = builder.mul(builder.xor(words, builder.lshr(words, _words(shift))), _words(factor))
    whole = builder.sitofp(builder.lshr(words, _words(8)), FLOATS)
    return builder.fmul(whole, FLOATS([2.0**-24] * LANES))


@native(lanes, _emit_uniform)
def uniform(seed: int) -> Any:
    """Hash 32 random bits into a number from [0, 1) in each lane."""
    words = _STEPS.view(np.uint32) + np.uint32(seed)
    for shift, factor in _ROUNDS:
        words = (words ^ words >> shift) * np.uint32(factor)
    return (words >> 8).astype(np.float32) * np.float32(2.0**-24)


@inline
def lesser(known: Any, new: Any) -> Any:
    """Return the smaller of each pair, or `known` where `new` is NaN."""
    return where(new < known, new, known)


@inline
def greater(known: Any, new: Any) -> Any:
    """Return the larger of each pair, or `known` where `new` is NaN."""
    return where(known < new, new, known)


def _emit_below(_: Any, builder: Any, __: Any, count: Any) -> Any:
    limit = broadcast(builder, builder.trunc(count, INT32))
    return builder.icmp_signed("<", WORDS(list(range(LANES))), limit)


@native(mask, _emit_below)
def below(count: int) -> Any:
    """Choose the first `count` lanes."""
    return np.arange(LANES) < count
