"""Add eight numbers at once: the one vector operation of the knot search."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

LANES = 8


def aligned(size: int) -> NDArray[np.float64]:
    """Return an array that starts on a cache line, so that no group of lanes straddles two."""
    array = np.empty(size + LANES)
    skip = -array.__array_interface__["data"][0] % 64 // 8
    return array[skip : skip + size]


def add_lanes(
    sums: NDArray[np.float64], at: Any, panel: NDArray[np.float64], row: Any, fraction: Any
) -> None:
    """Add the lanes at `panel[row]` to `sums[at]`, and `fraction` times them to the next lanes."""
    lanes = panel[row : row + LANES]
    sums[at : at + LANES] += lanes
    sums[at + LANES : at + 2 * LANES] += lanes * fraction


@intrinsic
def _add_vectors(_: Any, sums: Any, at: Any, panel: Any, row: Any, fraction: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), LANES)

        def address(position: int) -> Any:
            array = context.make_array(signature.args[position])(
                context, builder, arguments[position]
            )
            element = builder.gep(array.data, [arguments[position + 1]])
            return builder.bitcast(element, vector.as_pointer())

        lanes = builder.load(address(2), align=8, typ=vector)
        index = ir.IntType(32)
        first = builder.insert_element(vector(ir.Undefined), arguments[4], index(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(index, LANES)([0] * LANES))
        for offset, addend in enumerate([lanes, builder.fmul(lanes, repeated)]):
            target = builder.gep(address(0), [index(offset)], source_etype=vector)
            total = builder.fadd(builder.load(target, align=8, typ=vector), addend)
            builder.store(total, target, align=8)

    return types.void(sums, types.intp, panel, types.intp, types.float64), generate


@overload(add_lanes, jit_options={"forceinline": True}, strict=False)
def _compiled(*_: Any) -> Callable[..., None]:
    return lambda sums, at, panel, row, fraction: _add_vectors(sums, at, panel, row, fraction)
