"""Move lanes to places that are known only at run time.

LLVM's own code for this goes through memory a lane at a time, unless the CPU has AVX-512. So x86
CPUs get their permutations by name. The result is the same on any CPU.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from windfirm.jit import inline
from windfirm.simd.loops import steps
from windfirm.simd.native import INT32, INT64, call_llvm, native, permuted_lanes
from windfirm.simd.single import LANES, WORDS, from_bits, load, mask_of, where, whole
from windfirm.simd.vectors import bits_of, broadcast, halves, joined, vector_at, words

HALF = LANES // 2
_BYTE, _HALF_WORDS = ir.IntType(8), ir.VectorType(INT32, HALF)


def _permute(context: Any, builder: Any, values: Any, order: Any) -> Any:
    """Emit `values[order % n]` for vectors of n words."""
    count = values.type.count
    if count == permuted_lanes(context):
        name = "llvm.x86.avx512.permvar.si.512" if count == LANES else "llvm.x86.avx2.permd"
        return call_llvm(builder, name, values.type, values, order)
    if permuted_lanes(context) == HALF:
        sources, moved = halves(builder, values), []
        for part in halves(builder, order):
            front, back = (_permute(context, builder, source, part) for source in sources)
            sign = builder.shl(part, _HALF_WORDS([28] * HALF))
            far = builder.icmp_signed("<", sign, _HALF_WORDS(None))
            moved.append(builder.select(far, back, front))
        return joined(builder, *moved)
    result, order = values.type(ir.Undefined), builder.and_(order, order.type([count - 1] * count))
    for lane in map(INT32, range(count)):
        value = builder.extract_element(values, builder.extract_element(order, lane))
        result = builder.insert_element(result, value, lane)
    return result


def _emit_shuffle(context: Any, builder: Any, _: Any, values: Any, order: Any) -> Any:
    moved = _permute(context, builder, builder.bitcast(values, WORDS), order)
    return builder.bitcast(moved, values.type)


@native(lambda kind, _: kind, _emit_shuffle)
def shuffle(values: Any, order: Any) -> Any:
    """Return `values[order % 16]`."""
    return values[order % LANES]


def _emit_shuffle_halves(context: Any, builder: Any, _: Any, values: Any, order: Any) -> Any:
    source = builder.bitcast(values, WORDS)
    if permuted_lanes(context) == LANES:
        own = WORDS([lane & HALF for lane in range(LANES)])
        moved = _permute(context, builder, source, builder.or_(order, own))
    else:
        pairs = zip(halves(builder, source), halves(builder, order), strict=True)
        moved = joined(builder, *(_permute(context, builder, *pair) for pair in pairs))
    return builder.bitcast(moved, values.type)


@native(lambda kind, _: kind, _emit_shuffle_halves)
def shuffle_halves(values: Any, order: Any) -> Any:
    """Shuffle each half of a vector in itself, by an order of numbers below 8."""
    return values[order + (np.arange(LANES) & HALF)]


def _emit_shuffle_fours(context: Any, builder: Any, _: Any, values: Any, order: Any) -> Any:
    if permuted_lanes(context) != HALF:
        own = builder.or_(order, WORDS([lane & -4 for lane in range(LANES)]))
        return _emit_shuffle(context, builder, _, values, own)
    pairs = zip(halves(builder, values), halves(builder, order), strict=True)
    name = "llvm.x86.avx.vpermilvar.ps.256"
    return joined(builder, *(call_llvm(builder, name, pair[0].type, *pair) for pair in pairs))


@native(lambda kind, _: kind, _emit_shuffle_fours)
def shuffle_fours(values: Any, order: Any) -> Any:
    """Shuffle each quarter of a vector of floats in itself, by an order of numbers below 4."""
    return values[order + (np.arange(LANES) & -4)]


@inline
def look_up(array: Any, base: int, size: int, indices: Any) -> Any:
    """Read `array[base + indices]` from a short table, past which a vector can be read."""
    found = shuffle(load(array, base), indices)
    for at in steps(LANES, size, LANES):
        found = where(indices < whole(at), found, shuffle(load(array, base + at), indices))
    return found


# For each choice among eight lanes, a byte for each chosen lane's number, and then zeros.
_ORDERS = [
    int.from_bytes(bytes(lane for lane in range(HALF) if choice >> lane & 1), "little")
    for choice in range(1 << HALF)
]


def _orders(context: Any, builder: Any, chosen: Any) -> list[tuple[Any, Any]]:
    """Emit, for each half of sixteen bits, its entry of `_ORDERS` and the number that are set."""
    table = ir.ArrayType(INT64, len(_ORDERS))(_ORDERS)
    table = context.insert_unique_const(builder.module, "orders", table)
    choices = (builder.and_(builder.lshr(chosen, INT64(at)), INT64(255)) for at in (0, HALF))
    return [(builder.load(builder.gep(table, [INT64(0), c])), builder.ctpop(c)) for c in choices]


def _widened(builder: Any, number: Any) -> Any:
    """Emit a word for each byte of an integer."""
    count = number.type.width // 8
    lanes = builder.bitcast(number, ir.VectorType(_BYTE, count))
    return builder.zext(lanes, ir.VectorType(INT32, count))


def _compress(builder: Any, values: Any, chosen: Any) -> Any:
    name = f"llvm.experimental.vector.compress.v16{values.type.element.intrinsic_name}"
    return call_llvm(builder, name, values.type, values, chosen, values.type(ir.Undefined))


def _emit_store_chosen(context: Any, builder: Any, signature: Any, *arguments: Any) -> None:
    array, index, values, chosen = arguments
    chosen = context.cast(builder, chosen, signature.args[-1], types.int64)
    if permuted_lanes(context) == LANES:
        place = vector_at(context, builder, signature, array, index)
        builder.store(_compress(builder, values, mask_of(builder, chosen)), place, align=4)
        return
    parts = halves(builder, builder.bitcast(values, WORDS))
    for half, (order, count) in zip(parts, _orders(context, builder, chosen), strict=True):
        place = builder.bitcast(builder.gep(array, [index]), _HALF_WORDS.as_pointer())
        builder.store(_permute(context, builder, half, _widened(builder, order)), place, align=4)
        index = builder.add(index, count)


@native(types.none, _emit_store_chosen)
def store_chosen(array: Any, index: int, values: Any, chosen: int) -> None:
    """Write the lanes whose bits are set from `index` on, and anything up to sixteen places."""
    array[index : index + LANES] = values[np.argsort(~from_bits(chosen), kind="stable")]


def _emit_chosen_first(context: Any, builder: Any, _: Any, chosen: Any) -> Any:
    lanes, others = WORDS(list(range(LANES))), builder.not_(chosen)
    if permuted_lanes(context) == LANES:
        count = builder.trunc(builder.ctpop(bits_of(builder, chosen)), INT32)
        later = builder.sub(lanes, broadcast(builder, count))
        rest = _permute(context, builder, _compress(builder, lanes, others), later)
        front = builder.icmp_signed("<", later, WORDS(None))
        return builder.select(front, _compress(builder, lanes, chosen), rest)
    # Each entry is written over the spare bytes that end the one before it.
    room = cgutils.alloca_once(builder, _BYTE, LANES + HALF)
    at = room
    both = bits_of(builder, chosen)
    for side in (both, builder.not_(both)):
        for first, (order, count) in zip((0, HALF), _orders(context, builder, side), strict=True):
            order = builder.or_(order, INT64(first * 0x0101010101010101))
            builder.store(order, builder.bitcast(at, INT64.as_pointer()), align=1)
            at = builder.gep(at, [count])
    room = builder.bitcast(room, ir.IntType(8 * LANES).as_pointer())
    return _widened(builder, builder.load(room, align=1))


@native(words, _emit_chosen_first)
def chosen_first(chosen: Any) -> Any:
    """Return the numbers of the chosen lanes, and then those of the others."""
    return np.argsort(~chosen, kind="stable").astype(np.int32)
