"""Loops that the compiler leaves as they are written.

Most nodes hold a handful of rows. Unrolling or vectorising a loop over them adds branches on its
length, which are mispredicted and cost more than the loop does.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from windfirm.simd.native import native


class StepsType(types.SimpleIteratorType):
    """Numba's name for the iterator."""


_steps = StepsType("steps", types.int64)


@register_model(StepsType)
class _StepsModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        counter = types.EphemeralPointer(types.int64)
        fields = [("counter", counter), ("stop", types.int64), ("step", types.int64)]
        super().__init__(manager, kind, fields)


def _emit_steps(context: Any, builder: Any, signature: Any, *bounds: Any) -> Any:
    pairs = zip(bounds, signature.args, strict=True)
    start, stop, step = (context.cast(builder, *pair, types.int64) for pair in pairs)
    state = context.make_helper(builder, _steps)
    state.counter, state.stop, state.step = cgutils.alloca_once_value(builder, start), stop, step
    return state._getvalue()


@native(_steps, _emit_steps)
def steps(start: int, stop: int, step: int) -> range:
    """Count from `start` up to `stop`."""
    return range(start, stop, step)


@lower_builtin("iternext", StepsType)
@iternext_impl(RefType.UNTRACKED)
def _emit_next(context: Any, builder: Any, _: Any, arguments: Any, result: Any) -> None:
    state = context.make_helper(builder, _steps, arguments[0])
    count = builder.load(state.counter)
    result.set_valid(builder.icmp_signed("<", count, state.stop))
    result.yield_(count)
    builder.store(builder.add(count, state.step, flags=["nsw"]), state.counter)
    # LLVM reshapes no loop that holds assembly, even an empty string of it.
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


def _emit_never(_: Any, builder: Any, __: Any) -> None:
    # A routine inherits Numba's `forceinline` from its caller.
    builder.function.attributes.discard("alwaysinline")
    builder.function.attributes.add("noinline")


@native(types.none, _emit_never)
def never_inline() -> None:
    """Keep the calling routine apart, so that its loop has the registers to itself."""
