"""Give a plain function a second form, as LLVM instructions."""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

Function = TypeVar("Function", bound=Callable[..., Any])
Emitter = Callable[..., Any]

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
BYTES = ir.IntType(8).as_pointer()


def native(result: Any, emit: Emitter) -> Callable[[Function], Function]:
    """Give a function its compiled form, `emit(context, builder, signature, *arguments)`.

    `result` is the Numba type of the result, or a function of the arguments' types.
    """

    def register(function: Function) -> Function:
        def infer(*arguments: Any) -> Any:
            return result if isinstance(result, types.Type) else result(*arguments)

        # Numba reads the parameters from the signature of the function that infers the type.
        infer.__wrapped__ = function  # type: ignore[attr-defined]
        type_callable(function)(lambda _: infer)

        @lower_builtin(function, types.VarArg(types.Any))
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = emit(context, builder, signature, *arguments)
            return context.get_dummy_value() if value is None else value

        # A kernel's cache entry follows this to the emitter's own source.
        function.emit = emit  # type: ignore[attr-defined]
        return function

    return register


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to one of LLVM's portable intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def permuted_lanes(context: Any) -> int:
    """Return how many words one instruction permutes: 16 with AVX-512, 8 with AVX2, or else 0."""
    _, name, features = context.codegen().magic_tuple()
    if "+avx512f" in features or name == "x86-64-v4":
        return 16
    return 8 if "+avx2" in features or name == "x86-64-v3" else 0


def address(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    """Emit the place of an item in the first argument: a pointer, or an array taken as flat."""
    if isinstance(kind := signature.args[0], types.Array):
        array = context.make_array(kind)(context, builder, array).data
    return builder.gep(array, [index])
