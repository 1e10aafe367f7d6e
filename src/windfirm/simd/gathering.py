"""Fill lanes from scattered places in memory."""

import contextlib
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from windfirm.jit import inline
from windfirm.simd.loops import steps
from windfirm.simd.native import INT32, INT64, call_llvm, native
from windfirm.simd.single import FLOATS, LANES, WORDS, load, splat, where, whole
from windfirm.simd.vectors import IN_LLVM, like_items, singles, words


def _gather(builder: Any, kind: Any, array: Any, base: Any, indices: Any, chosen: Any) -> Any:
    origin = builder.bitcast(builder.gep(array, [base]), kind.element.as_pointer())
    places = builder.gep(origin, [indices], source_etype=kind.element)
    places.type = ir.VectorType(origin.type, LANES)  # llvmlite assumes one index, so one pointer.
    name = f"llvm.masked.gather.v16{kind.element.intrinsic_name}.v16p0"
    return call_llvm(builder, name, kind, places, INT32(4), chosen, kind(None))


@native(
    like_items, lambda _, builder, sig, *rest: _gather(builder, IN_LLVM[sig.return_type], *rest)
)
def gather(array: Any, base: int, indices: Any, chosen: Any) -> Any:
    """Read `array[base + indices]` in the chosen lanes; the others are zero."""
    items = [array[base + index] if on else 0 for index, on in zip(indices, chosen, strict=True)]
    return np.array(items, getattr(array, "dtype", np.int32))


def _emit_pairs(context: Any, builder: Any, signature: Any, *arguments: Any) -> Any:
    pairs = _gather(builder, ir.VectorType(INT64, LANES), *arguments)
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


def _has_permutes(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


def _emit_shuffle(context: Any, builder: Any, _: Any, values: Any, order: Any) -> Any:
    if _has_permutes(context):
        # LLVM finds this instruction by itself only where `order` is made in the same block.
        name = "llvm.x86.avx512.permvar.si.512"
        moved = call_llvm(builder, name, WORDS, builder.bitcast(values, WORDS), order)
        return builder.bitcast(moved, values.type)
    result, order = values.type(ir.Undefined), builder.and_(order, WORDS([LANES - 1] * LANES))
    for lane in map(INT32, range(LANES)):
        value = builder.extract_element(values, builder.extract_element(order, lane))
        result = builder.insert_element(result, value, lane)
    return result


@native(lambda kind, _: kind, _emit_shuffle)
def shuffle(values: Any, order: Any) -> Any:
    """Return `values[order % 16]`."""
    return values[order % LANES]


@native(types.boolean, lambda context, *_: ir.IntType(1)(_has_permutes(context)))
def shuffle_is_quick() -> bool:
    """Whether `shuffle` is one instruction on this CPU. It changes no result."""
    return True


@inline
def look_up(array: Any, base: int, size: int, indices: Any) -> Any:
    """Read `array[base + indices]` from a short table, past which a vector can be read."""
    found = shuffle(load(array, base), indices)
    for at in steps(LANES, size, LANES):
        found = where(indices < whole(at), found, shuffle(load(array, base + at), indices))
    return found
