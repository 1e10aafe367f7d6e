"""Eight float64 values that compiled code handles as one, in portable LLVM vectors.

Each function's body is its plain meaning, which runs when the JIT is off. Loads and stores
index a C-contiguous array of any shape as if it were flat.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from windfirm.jit import inline, routine

LANES = 8
Floats = NDArray[np.float64]
Lanes = NDArray[np.float64]

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)
_BYTES = ir.IntType(8).as_pointer()


class LanesType(types.Type):
    """Numba's name for the vector."""

    def __init__(self) -> None:
        super().__init__(name="MedianLanes")


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = LanesType()


def _lowered(emit: Callable[..., Any], result: Any, *parameters: Any) -> Callable[[Any], Any]:
    """Make calls of a function with these parameter types compile to what `emit` builds."""

    def match(given: Any) -> Any:
        fits = len(given) == len(parameters) and all(map(isinstance, given, parameters))
        return result if fits else None

    typers = {
        1: lambda a: match((a,)),
        2: lambda a, b: match((a, b)),
        3: lambda a, b, c: match((a, b, c)),
        4: lambda a, b, c, d: match((a, b, c, d)),
    }

    def register(function: Any) -> Any:
        @lower_builtin(function, *parameters)
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value)
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, arguments, strict=True)
            ]
            return emit(builder, *values)

        type_callable(function)(lambda _: typers[len(parameters)])
        return function

    return register


def _intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return builder.call(function, values)

    return emit


def _address(builder: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [index]), _VECTOR.as_pointer())


def _pack(builder: Any, values: list[Any]) -> Any:
    vector = _VECTOR(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INDEX(lane))
    return vector


def _emit_total(builder: Any, vector: Any) -> Any:
    for distance in (4, 2, 1):
        partners = ir.VectorType(_INDEX, LANES)([lane ^ distance for lane in range(LANES)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
    return builder.extract_element(vector, _INDEX(0))


def _emit_gather(builder: Any, array: Any, row: Any, column: Any) -> Any:
    down, across = cgutils.unpack_tuple(builder, array.strides)
    last = builder.sub(builder.extract_value(array.shape, 0), builder.add(row, row.type(1)))
    offset = builder.add(builder.mul(row, down), builder.mul(column, across))
    first = builder.gep(builder.bitcast(array.data, _BYTES), [offset])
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


def _emit_pick(builder: Any, array: Any, places: Any, shift: Any) -> Any:
    first = builder.gep(array.data, [shift])
    places = cgutils.unpack_tuple(builder, places)
    return _pack(builder, [builder.load(builder.gep(first, [place])) for place in places])


def _emit_prefetch(builder: Any, array: Any, index: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INDEX, _INDEX, _INDEX])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    address = builder.bitcast(builder.gep(array.data, [index]), _BYTES)
    builder.call(function, [address, _INDEX(0), _INDEX(2), _INDEX(1)])


def _emit_store(builder: Any, array: Any, index: Any, value: Any) -> None:
    builder.store(value, _address(builder, array, index), align=8)


for _operator, _instruction in [
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
]:
    _lowered(_instruction, _LANES, LanesType, LanesType)(_operator)
_lowered(ir.IRBuilder.fneg, _LANES, LanesType)(operator.neg)


@_lowered(lambda b, a, i: b.load(_address(b, a, i), align=8), _LANES, types.Array, types.Integer)
def load(array: Floats, index: int) -> Lanes:
    """Read the values from `index` on."""
    return array.reshape(-1)[index : index + LANES].copy()


@_lowered(_emit_store, types.none, types.Array, types.Integer, LanesType)
def store(array: Floats, index: int, value: Lanes) -> None:
    """Write the values from `index` on."""
    array.reshape(-1)[index : index + LANES] = value


@_lowered(_emit_gather, _LANES, types.Array, types.Integer, types.Integer)
def gather(matrix: Floats, row: int, column: int) -> Lanes:
    """Read down a column of a matrix in any layout; past the end, the last row repeats."""
    return matrix[np.minimum(np.arange(row, row + LANES), len(matrix) - 1), column]


@_lowered(_emit_pick, _LANES, types.Array, types.UniTuple, types.Integer)
def pick(array: Floats, places: Any, shift: int) -> Lanes:
    """Read `shift` past each of eight places."""
    return array.reshape(-1)[np.add(places, shift)]


@_lowered(_emit_prefetch, types.none, types.Array, types.Integer)
def prefetch(array: Floats, index: int) -> None:
    """Start to bring a value into the cache. Any index is safe."""


@_lowered(lambda builder, value: _pack(builder, [value] * LANES), _LANES, types.Float)
def splat(value: float) -> Lanes:
    """Put one value in every lane."""
    return np.full(LANES, value)


@_lowered(_intrinsic("fmuladd"), _LANES, LanesType, LanesType, LanesType)
def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return a * b + c


@_lowered(_intrinsic("sqrt"), _LANES, LanesType)
def root(value: Lanes) -> Lanes:
    return np.sqrt(value)


@_lowered(
    lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered("<", a, b), yes, no),
    _LANES,
    *[LanesType] * 4,
)
def if_less(a: Lanes, b: Lanes, yes: Lanes, no: Lanes) -> Lanes:
    return np.where(a < b, yes, no)


@_lowered(_emit_total, types.float64, LanesType)
def total(value: Lanes) -> float:
    """Add the lanes, in a fixed order."""
    return value.sum()


@inline
def clip(value: Lanes, limit: Lanes) -> Lanes:
    value = if_less(value, limit, value, limit)
    return if_less(-limit, value, value, -limit)


@routine
def aligned(size: int) -> Floats:
    """Allocate zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(size + LANES)
    skip = -(np.int64(room.ctypes.data) // 8) % LANES
    return room[skip : skip + size]
