"""Fill lanes from scattered places in memory."""

import contextlib
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from windfirm.simd.native import INT32, INT64, call_llvm, native, permuted_lanes
from windfirm.simd.single import FLOATS, LANES, WORDS, splat
from windfirm.simd.vectors import IN_LLVM, joined, like_items, singles, words


def _one_by_one(builder: Any, kind: Any, origin: Any, indices: Any) -> Any:
    values = kind(None)
    for lane in map(INT32, range(LANES)):
        index = builder.load(builder.gep(indices, [lane]))
        value = builder.load(builder.gep(origin, [index]), align=4)
        values = builder.insert_element(values, value, lane)
    return values


@native(singles, lambda _, builder, __, *arguments: _one_by_one(builder, FLOATS, *arguments))
def gather_listed(array: Any, indices: Any) -> Any:
    """Read the floats at the first sixteen of the indices that lie in memory."""
    return array[indices[:LANES]]


def _gather(context: Any, builder: Any, kind: Any, *arguments: Any) -> Any:
    array, base, indices, chosen = arguments
    origin = builder.bitcast(builder.gep(array, [base]), kind.element.as_pointer())
    if permuted_lanes(context) < LANES:
        # LLVM would branch on each lane. Reading the first item in place of none is cheaper.
        room = cgutils.alloca_once_value(builder, builder.select(chosen, indices, WORDS(None)))
        # Loading an index is also cheaper than extracting it, so LLVM must not see through.
        builder.asm(ir.FunctionType(ir.VoidType(), [room.type]), "", "r,~{memory}", [room], True)
        return _one_by_one(builder, kind, origin, builder.bitcast(room, INT32.as_pointer()))
    places = builder.gep(origin, [indices], source_etype=kind.element)
    places.type = ir.VectorType(origin.type, LANES)  # llvmlite assumes one index, so one pointer.
    name = f"llvm.masked.gather.v16{kind.element.intrinsic_name}.v16p0"
    return call_llvm(builder, name, kind, places, INT32(4), chosen, kind(None))


def _emit_gather(context: Any, builder: Any, signature: Any, *arguments: Any) -> Any:
    return _gather(context, builder, IN_LLVM[signature.return_type], *arguments)


@native(like_items, _emit_gather)
def gather(array: Any, base: int, indices: Any, chosen: Any) -> Any:
    """Read `array[base + indices]` in the chosen lanes; the others may read `array[base]`."""
    items = [array[base + index] if on else 0 for index, on in zip(indices, chosen, strict=True)]
    return np.array(items, getattr(array, "dtype", np.int32))


def _emit_pairs(context: Any, builder: Any, signature: Any, *arguments: Any) -> Any:
    pairs = _gather(context, builder, ir.VectorType(INT64, LANES), *arguments)
    both = builder.bitcast(pairs, ir.VectorType(INT32, 2 * LANES))
    orders = (WORDS(list(range(start, 2 * LANES, 2))) for start in (0, 1))
    halves = [builder.shuffle_vector(both, both, order) for order in orders]
    return context.make_tuple(builder, signature.return_type, halves)


@native(types.UniTuple(words, 2), _emit_pairs)
def gather_pairs(array: Any, base: int, indices: Any, chosen: Any) -> tuple[Any, Any]:
    """Read the first and the second words of the given pairs of int32, with one load for both."""
    return gather(array, base, 2 * indices, chosen), gather(array, base + 1, 2 * indices, chosen)


def _emit_pick(context: Any, builder: Any, signature: Any, *arguments: Any) -> Any:
    array, base, stride, indices, count = arguments
    result = cgutils.alloca_once_value(builder, FLOATS(None))
    origin = builder.gep(array, [base])
    with contextlib.ExitStack() as nested:
        values = FLOATS(None)
        for lane in range(LANES):
            if lane in (4, 8):
                more = builder.icmp_signed(">", count, count.type(lane))
                nested.enter_context(builder.if_then(more))
            index = builder.sext(builder.extract_element(indices, INT32(lane)), stride.type)
            value = builder.load(builder.gep(origin, [builder.mul(index, stride)]))
            values = builder.insert_element(values, value, INT32(lane))
            builder.store(values, result)
    return builder.load(result)


@native(singles, _emit_pick)
def pick(array: Any, base: int, stride: int, indices: Any, count: int) -> Any:
    """Read `array[base + stride * indices]` into the first 4, 8 or 16 lanes.

    That is at least `count` of them, and the rest are zero.
    """
    values, size = splat(0), 4 if count <= 4 else 8 if count <= 8 else LANES
    values[:size] = array[base + stride * indices[:size].astype(np.int64)]
    return values


def _emit_fours(_: Any, builder: Any, __: Any, array: Any, starts: Any, out: Any, gap: Any) -> None:
    def four(lane: int) -> Any:
        place = builder.gep(array, [builder.load(builder.gep(starts, [INT32(lane)]))])
        kind = ir.VectorType(ir.FloatType(), 4)
        return builder.load(builder.bitcast(place, kind.as_pointer()), align=4)

    def woven(front: Any, back: Any, pattern: tuple[int, ...]) -> Any:
        order = [at + k % 4 + k // 4 * LANES for at in range(0, LANES, 4) for k in pattern]
        return builder.shuffle_vector(front, back, WORDS(order))

    # Each quarter of four vectors is transposed in itself, which CPUs do fastest.
    a, b, c, d = (
        joined(builder, *(joined(builder, four(k), four(k + 4)) for k in (first, first + 8)))
        for first in range(4)
    )
    for pattern in ((0, 4, 1, 5), (2, 6, 3, 7)):
        front, back = woven(a, b, pattern), woven(c, d, pattern)
        for pairs in ((0, 1, 4, 5), (2, 3, 6, 7)):
            place = builder.bitcast(out, FLOATS.as_pointer())
            builder.store(woven(front, back, pairs), place, align=4)
            out = builder.gep(out, [gap])


@native(types.none, _emit_fours)
def copy_fours(array: Any, starts: Any, out: Any, gap: int) -> None:
    """Copy the four floats at each of sixteen starts to four vectors, which lie `gap` apart."""
    for k in range(4):
        out[k * gap : k * gap + LANES] = array[starts[:LANES] + k]
