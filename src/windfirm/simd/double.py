"""Vectors of eight float64."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from windfirm.jit import inline, routine
from windfirm.simd.memory import aligned
from windfirm.simd.native import BYTES, INT32, Emitter, address, call_llvm, native
from windfirm.simd.vectors import IN_LLVM, arranging, broadcast, doubles, load, store, where

__all__ = ["load", "store"]

LANES = 8
Floats = NDArray[np.float64]
Lanes = NDArray[np.float64]

_VECTOR = IN_LLVM[doubles]


def _intrinsic(name: str) -> Emitter:
    return lambda _, builder, __, *values: call_llvm(
        builder, f"llvm.{name}.v{LANES}f64", _VECTOR, *values
    )


def _pack(builder: Any, values: list[Any]) -> Any:
    vector = _VECTOR(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, INT32(lane))
    return vector


def _emit_gather(context: Any, builder: Any, signature: Any, *arguments: Any) -> Any:
    matrix, row, column = arguments
    array = context.make_array(signature.args[0])(context, builder, matrix)
    down, across = cgutils.unpack_tuple(builder, array.strides)
    last = builder.sub(builder.extract_value(array.shape, 0), builder.add(row, row.type(1)))
    offset = builder.add(builder.mul(row, down), builder.mul(column, across))
    first = builder.gep(builder.bitcast(array.data, BYTES), [offset])
    result = cgutils.alloca_once(builder, _VECTOR)

    def read(steps: list[Any]) -> None:
        addresses = [builder.gep(first, [builder.mul(step, down)]) for step in steps]
        values = [builder.load(builder.bitcast(at, array.data.type)) for at in addresses]
        builder.store(_pack(builder, values), result)

    lanes = [last.type(lane) for lane in range(LANES)]
    with builder.if_else(builder.icmp_signed(">=", last, lanes[-1]), likely=True) as (whole, end):
        with whole, builder.if_else(builder.icmp_signed("==", down, down.type(8))) as (run, apart):
            with run:
                vector = builder.load(builder.bitcast(first, _VECTOR.as_pointer()), align=8)
                builder.store(vector, result)
            with apart:
                read(lanes)
        with end:
            read([builder.select(builder.icmp_signed("<", i, last), i, last) for i in lanes])
    return builder.load(result)


@native(doubles, _emit_gather)
def gather(matrix: Floats, row: int, column: int) -> Lanes:
    """Read down a column of a matrix in any layout; past the end, the last row repeats."""
    return matrix[np.minimum(np.arange(row, row + LANES), len(matrix) - 1), column]


def _emit_pick(context: Any, builder: Any, signature: Any, *arguments: Any) -> Any:
    array, places, shift = arguments
    first = address(context, builder, signature, array, shift)
    places = cgutils.unpack_tuple(builder, places)
    return _pack(builder, [builder.load(builder.gep(first, [place])) for place in places])


@native(doubles, _emit_pick)
def pick(array: Floats, places: Any, shift: int) -> Lanes:
    """Read `shift` past each of eight places."""
    return array.reshape(-1)[np.add(places, shift)]


@native(doubles, lambda _, builder, __, value: broadcast(builder, value, LANES))
def splat(value: float) -> Lanes:
    """Put one value in every lane."""
    return np.full(LANES, value)


@native(doubles, _intrinsic("fmuladd"))
def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return `a * b + c`, in one step where the CPU can."""
    return a * b + c


@native(doubles, _intrinsic("sqrt"))
def root(value: Lanes) -> Lanes:
    """Return the square roots."""
    return np.sqrt(value)


def _emit_total(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    for distance in (4, 2, 1):
        partners = ir.VectorType(INT32, LANES)([lane ^ distance for lane in range(LANES)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
    return builder.extract_element(vector, INT32(0))


@native(types.float64, _emit_total)
def total(value: Lanes) -> float:
    """Add the lanes, in a fixed order."""
    return value.sum()


@inline
def clip(value: Lanes, limit: Lanes) -> Lanes:
    """Keep each lane within `limit` of zero."""
    value = where(value < limit, value, limit)
    return where(-limit < value, value, -limit)


_evens, _odds = (arranging(2 * np.arange(LANES) + odd) for odd in (0, 1))


@inline
def transposed(vectors: Any) -> Any:
    """Exchange the lanes of eight vectors with their places in the tuple."""
    for _ in range(3):
        a, b, c, d, e, f, g, h = vectors
        evens = _evens(a, b), _evens(c, d), _evens(e, f), _evens(g, h)
        vectors = evens + (_odds(a, b), _odds(c, d), _odds(e, f), _odds(g, h))  # noqa: RUF005
    return vectors


@routine
def zeros(size: int) -> Floats:
    """Allocate zeros that start on a cache line."""
    room = aligned(size, np.float64)
    for i in range(size):
        room[i] = 0.0
    return room
