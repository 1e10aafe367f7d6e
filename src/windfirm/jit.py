"""Compile kernels with Numba: one signature each, at first use, cached on disk.

A kernel's annotations are its signature. One signature keeps the disk cache safe when many
workers fill it at once, and read-only array types accept what Dask delivers.
"""

import functools
import hashlib
import inspect
import logging
import sys
import threading
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import NDArray

from windfirm.garbage import collecting_seldom

Function = TypeVar("Function", bound=Callable[..., Any])
Element = TypeVar("Element", bound=np.generic)


class Layout(NamedTuple):
    """How an array argument lies in memory."""

    ndim: int
    writable: bool = False
    order: str = "C"


Vector = Annotated[NDArray[Element], Layout(1)]
Matrix = Annotated[NDArray[Element], Layout(2)]
Strided = Annotated[NDArray[Element], Layout(2, order="A")]
OutVector = Annotated[NDArray[Element], Layout(1, writable=True)]
OutMatrix = Annotated[NDArray[Element], Layout(2, writable=True)]
OutCube = Annotated[NDArray[Element], Layout(3, writable=True)]

loaders: dict[str, Callable[[], Any]] = {}
"""For each kernel imported so far, the function that compiles it or reads it from the cache."""

_compiling = threading.RLock()
_announced: set[str] = set()


def routine(function: Any = None, **options: Any) -> Any:
    """Let compiled code call `function`, which stays a plain function for Python."""
    register = register_jitable(error_model="numpy", no_cfunc_wrapper=True, **options)
    return register if function is None else register(function)


def inline(function: Any = None, **options: Any) -> Any:
    """Make a `routine` that is always inlined into its callers."""
    return routine(function, forceinline=True, **options)


def kernel(function: Function) -> Function:
    """Turn `function` into a compiled entry point that releases the GIL.

    The result is a plain function, so workers receive it by name and use their own cache.
    """
    call: Callable[..., Any] | None = None

    def load() -> Callable[..., Any]:
        nonlocal call
        with _compiling:
            call = call or _compile(function)
        return call

    @functools.wraps(function)
    def entry(*arguments: Any) -> Any:
        return (call or load())(*arguments)

    loaders[f"{function.__module__}.{function.__name__}"] = load
    return cast(Function, entry)


def _compile(function: Any) -> Callable[..., Any]:
    if numba.config.DISABLE_JIT:
        # Compiled code wraps integers and divides by zero in silence.
        return np.errstate(all="ignore")(function)
    hints = get_type_hints(function, include_extras=True)
    parameters = [hints[name] for name in inspect.signature(function).parameters]
    signature = tuple(_numba_type(hint) for hint in parameters)

    # Numba names cache files after the function and ignores its callees' files.
    named = types.FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__qualname__}_{_digest(function)}"
    dispatcher = numba.njit(named, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    outlook = "later runs reuse them"
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        outlook = "no folder is writable to keep them, so set NUMBA_CACHE_DIR to one that is"
    notice = _Notice(f"compiling the {function.__module__.split('.')[:2][-1]} kernels; {outlook}")
    with event.install_listener("numba:compile", notice), collecting_seldom():
        _on_roomy_stack(dispatcher.compile, signature)
    dispatcher.disable_compile()

    return _adapting(dispatcher, parameters, nested=False)


def _on_roomy_stack(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


# CPython maps its stack 16 kB at a time, and unmaps a piece whenever a call returns from it. That
# takes a tenth of the compiler's time. A frame of half a megabyte gets a piece of twice its size.
_on_roomy_stack.__code__ = _on_roomy_stack.__code__.replace(co_stacksize=1 << 16)


class _Notice(event.Listener):
    """Explains the wait when a kernel is not in the cache."""

    def __init__(self, message: str) -> None:
        self.message = message

    def on_start(self, _: Any) -> None:
        if self.message not in _announced:
            _announced.add(self.message)
            logging.getLogger("windfirm").warning("windfirm: %s", self.message)

    def on_end(self, _: Any) -> None:
        pass


def _fields(hint: Any) -> list[Any]:
    return list(get_type_hints(hint, include_extras=True).values())


def _numba_type(hint: Any) -> Any:
    if hint is types.NoneType:
        return numba.types.none
    if get_origin(hint) is Annotated:
        array, layout = get_args(hint)
        element = get_args(array)[-1]
        if get_origin(element) is np.dtype:
            (element,) = get_args(element)
        return numba.types.Array(
            numba.from_dtype(np.dtype(element)),
            layout.ndim,
            layout.order,
            readonly=not layout.writable,
        )
    if issubclass(hint, tuple):
        return numba.types.BaseTuple.from_types([_numba_type(f) for f in _fields(hint)], hint)
    return numba.from_dtype(np.dtype(hint))


def _adapting(target: Any, hints: list[Any], nested: bool) -> Callable[..., Any]:
    """Wrap `target` so that its arguments are fitted to `hints`, where Numba will not do it."""
    adapters = [(i, adapt) for i, hint in enumerate(hints) if (adapt := _adapter(hint, nested))]

    def call(*arguments: Any) -> Any:
        values = list(arguments)
        for position, adapt in adapters:
            values[position] = adapt(values[position])
        return target(*values)

    return call if adapters else target


def _adapter(hint: Any, nested: bool) -> Callable[[Any], Any] | None:
    """Numba converts scalars and writable arrays as arguments, but nothing inside a tuple."""
    if get_origin(hint) is Annotated:
        layout = get_args(hint)[1]
        if layout.writable:
            return None
        if layout.order == "C":
            return _frozen if nested else _contiguous
        if nested:
            raise TypeError("a Strided array must be an argument of its own, not a tuple's field")
        return None
    if issubclass(hint, tuple):
        build = _adapting(hint, _fields(hint), nested=True)
        return None if build is hint else lambda fields: build(*fields)
    return hint if nested else None


def _contiguous(array: NDArray[Any]) -> NDArray[Any]:
    """Arrays from Dask are often unaligned. Kernels read those as they lie, as CPUs allow."""
    return array if array.flags.c_contiguous else array.copy()


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    array = _contiguous(array).view()
    array.setflags(write=False)
    return array


def _digest(function: Any) -> str:
    """Hash the source files and constants that `function` reaches."""
    parts: set[bytes] = set()
    seen = {id(function)}
    pending = [function]
    while pending:
        owner = inspect.unwrap(pending.pop())
        parts.add(_source_hash(owner.__module__))
        for value in _values_used(owner):
            if isinstance(value, int | float | tuple | np.generic):
                parts.add(repr(value).encode())
            elif callable(value) and _ours(value) and id(value) not in seen:
                seen.add(id(value))
                pending.append(value)
    return hashlib.sha256(b"\n".join(sorted(parts))).hexdigest()[:12]


def _ours(value: Any) -> bool:
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return str(name).startswith("windfirm.")


def _values_used(function: Any) -> Iterator[Any]:
    if not inspect.isfunction(function):
        return
    names = function.__code__.co_names
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    yield from vars(function).values()
    for value in (function.__globals__.get(name) for name in names):
        if inspect.ismodule(value) and _ours(value):
            yield from (vars(value).get(name) for name in names)
        else:
            yield value


@functools.cache
def _source_hash(module: str) -> bytes:
    return hashlib.sha256(Path(inspect.getfile(sys.modules[module])).read_bytes()).digest()
