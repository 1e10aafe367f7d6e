"""Vectors of sixteen float32 or int32."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from windfirm.jit import inline
from windfirm.simd.loops import steps
from windfirm.simd.native import INT32, call_llvm, native, permuted_lanes
from windfirm.simd.vectors import (
    IN_LLVM,
    bits,
    broadcast,
    halves,
    hidden,
    joined,
    load,
    mask,
    singles,
    store,
    store_where,
    where,
    words,
)

__all__ = ["bits", "load", "store", "store_where", "where"]

LANES = 16
# Float32 lanes add up this many numbers before a float64 takes over.
STRETCH = 1 << 12
FLOATS, WORDS = IN_LLVM[singles], IN_LLVM[words]


def _words(value: int) -> Any:
    return WORDS([value] * LANES)


def _place(builder: Any, array: Any, index: Any, vector: Any = FLOATS) -> Any:
    return builder.bitcast(builder.gep(array, [index]), vector.as_pointer())


def _emit_splat(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    return broadcast(builder, context.cast(builder, value, signature.args[0], types.float32))


@native(singles, _emit_splat)
def splat(value: Any) -> Any:
    """Put `value` in every lane."""
    return np.full(LANES, value, np.float32)


def _emit_load_splat(context: Any, builder: Any, _: Any, array: Any, index: Any) -> Any:
    value = builder.load(builder.gep(array, [index]))
    if permuted_lanes(context) != 8:
        return broadcast(builder, value)
    # For two registers, LLVM would load the number first and spread it with a shuffle.
    half = hidden(builder, broadcast(builder, value, 8))
    return joined(builder, half, half)


@native(singles, _emit_load_splat)
def load_splat(array: Any, index: int) -> Any:
    """Read one float32 into every lane."""
    return splat(array[index])


def _emit_whole(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    return broadcast(builder, context.cast(builder, value, signature.args[0], types.int32))


@native(words, _emit_whole)
def whole(value: int) -> Any:
    """Put `value` in every lane of a vector of int32."""
    return np.full(LANES, value, np.int32)


@native(singles, lambda _, builder, __, values: builder.bitcast(values, FLOATS))
def as_floats(values: Any) -> Any:
    """Return the float32 lanes that have these bits."""
    return values.view(np.float32)


@native(words, lambda _, builder, __, values: builder.bitcast(values, WORDS))
def as_words(values: Any) -> Any:
    """Return the bits of float32 lanes."""
    return values.view(np.int32)


def _emit_load_where(_: Any, builder: Any, __: Any, array: Any, index: Any, chosen: Any) -> Any:
    place = _place(builder, array, index)
    name = "llvm.masked.load.v16f32.p0"
    return call_llvm(builder, name, FLOATS, place, INT32(4), chosen, FLOATS(None))


@native(singles, _emit_load_where)
def load_where(array: Any, index: int, chosen: Any) -> Any:
    """Read only the chosen lanes; the others are zero and may lie beyond the array."""
    values = splat(0)
    values[chosen] = array[index + np.flatnonzero(chosen)]
    return values


@native(singles, lambda _, builder, __, values: builder.sitofp(values, FLOATS))
def as_numbers(values: Any) -> Any:
    """Convert int32 lanes to float32."""
    return values.astype(np.float32)


@native(words, lambda _, builder, __, values: builder.fptosi(values, WORDS))
def truncated(values: Any) -> Any:
    """Return the whole parts of lanes that fit int32."""
    return values.astype(np.int32)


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


def _emit_add_where(context: Any, builder: Any, _: Any, chosen: Any, total: Any, more: Any) -> Any:
    if permuted_lanes(context) == LANES:
        return builder.select(chosen, builder.fadd(total, more), total)
    # Without mask registers, clearing lanes is cheaper than choosing between two vectors.
    return builder.fadd(total, builder.select(chosen, more, FLOATS(None)))


@native(singles, _emit_add_where)
def add_where(chosen: Any, total: Any, more: Any) -> Any:
    """Add the chosen lanes of `more` to `total`, which must hold no negative zero."""
    return np.where(chosen, total + more, total)


@native(types.int64, lambda _, builder, __, number: builder.cttz(number, ir.IntType(1)(0)))
def lowest_bit(number: int) -> int:
    """Return the place of an int64's lowest set bit."""
    return (number & -number).bit_length() - 1


def _emit_highest(_: Any, builder: Any, __: Any, number: Any) -> Any:
    return builder.sub(number.type(63), builder.ctlz(number, ir.IntType(1)(0)))


@native(types.int64, _emit_highest)
def highest_bit(number: int) -> int:
    """Return the place of a positive int64's highest set bit."""
    return number.bit_length() - 1


@inline
def first(chosen: Any) -> int:
    """Return the first of the chosen lanes, of which there must be one."""
    return lowest_bit(bits(chosen))


@native(types.int64, lambda _, builder, __, number: builder.ctpop(number))
def count_bits(number: Any) -> int:
    """Count the set bits of a 64-bit integer that is not negative."""
    return int(number).bit_count()


@inline
def number_of(chosen: Any) -> int:
    """Count the chosen lanes."""
    return count_bits(bits(chosen))


def _folding(combine: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        while values.type.count > 1:
            values = combine(builder, *halves(builder, values))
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


@native(words, lambda *_: WORDS(list(range(LANES))))
def lane_numbers() -> Any:
    """Return 0, 1, ..., 15."""
    return np.arange(LANES, dtype=np.int32)


def _emit_power(_: Any, builder: Any, __: Any, values: Any) -> Any:
    return builder.bitcast(builder.and_(builder.bitcast(values, WORDS), _words(255 << 23)), FLOATS)


@native(singles, _emit_power)
def power_below(values: Any) -> Any:
    """Round positive lanes down to a power of two."""
    return (values.view(np.int32) & 255 << 23).view(np.float32)


def _emit_exponent(_: Any, builder: Any, __: Any, values: Any) -> Any:
    biased = builder.ashr(builder.bitcast(values, WORDS), _words(23))
    return builder.sitofp(builder.sub(biased, _words(127)), FLOATS)


@native(singles, _emit_exponent)
def exponent(values: Any) -> Any:
    """Return the whole part of the binary logarithm of positive lanes."""
    return ((values.view(np.int32) >> 23) - 127).astype(np.float32)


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


def mask_of(builder: Any, number: Any) -> Any:
    """Emit `from_bits`."""
    return builder.bitcast(builder.trunc(number, ir.IntType(LANES)), IN_LLVM[mask])


@native(mask, lambda _, builder, __, number: mask_of(builder, number))
def from_bits(number: int) -> Any:
    """Undo `bits`."""
    return number >> np.arange(LANES) & 1 == 1


@inline
def sum_between(array: Any, start: int, end: int) -> float:
    """Sum a stretch of float32, past which a vector can be read."""
    if end - start <= LANES:
        return np.float64(total_of(where(below(end - start), load(array, start), splat(0))))
    total = 0.0
    for stretch in steps(start, end, STRETCH):
        sums = splat(0)
        for j in steps(stretch, min(stretch + STRETCH, end), LANES):
            sums = add_where(below(end - j), sums, load(array, j))
        total += np.float64(total_of(sums))
    return total
