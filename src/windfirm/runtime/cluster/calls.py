"""Pack a call for the journey to a worker, and run it there."""

import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from windfirm import __version__
from windfirm.runtime.executor import Ref
from windfirm.runtime.watch import as_task

# Larger arrays are data, and data stays out of the task graph.
_LARGEST_INLINE_ARRAY = 100_000


class Call(NamedTuple):
    """A pickled function and arguments, with holes for the values of `refs`."""

    payload: bytes
    refs: list[Any]


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, share: Callable[[Any], Ref[Any]]) -> None:
        super().__init__(file)
        self._share = share
        self.holes: dict[int, tuple[int, Ref[Any]]] = {}

    def persistent_id(self, value: Any) -> int | None:
        is_data = isinstance(value, np.ndarray) and value.nbytes > _LARGEST_INLINE_ARRAY
        if not (is_data or (isinstance(value, Ref) and not value.travels_as_recipe)):
            return None
        if id(value) not in self.holes:
            self.holes[id(value)] = len(self.holes), self._share(value) if is_data else value
        return self.holes[id(value)][0]


class _Unpacker(pickle.Unpickler):
    def __init__(self, payload: bytes, values: Sequence[Any]) -> None:
        super().__init__(io.BytesIO(payload))
        self._values = values

    def persistent_load(self, hole: int) -> Any:
        return self._values[hole]


def pack(share: Callable[[Any], Ref[Any]], *content: Any) -> Call:
    """Pickle `content` as bytes, which Dask neither searches for keys nor needs windfirm for."""
    file = io.BytesIO()
    packer = _Packer(file, share)
    packer.dump(content)
    return Call(file.getvalue(), [ref for _, ref in packer.holes.values()])


def run(payload: bytes, values: Sequence[Any], specs: Sequence[bytes] | None) -> Any:
    """Make a packed call; with `specs`, make it once for each, as its first argument."""
    function, *arguments = _Unpacker(payload, values).load()
    if specs is None:
        return as_task(function, *arguments)
    return [as_task(function, *pickle.loads(spec), *arguments) for spec in specs]


def _make_entry(version: str) -> Callable[..., Any]:
    # Nested, so that it travels by value and can explain itself where windfirm is missing.
    def enter(specs: Sequence[bytes] | None, payload: bytes, *values: Any) -> Any:
        import socket

        try:
            import windfirm

            found = f"has windfirm {windfirm.__version__}"
        except ImportError:
            found = "does not have windfirm"
        if found != f"has windfirm {version}":
            raise RuntimeError(
                f"a worker on {socket.gethostname()} {found}, but the client has {version}; "
                "install the same version on every worker"
            )
        from windfirm.runtime.cluster.calls import run

        return run(payload, values, specs)

    return enter


enter = _make_entry(__version__)
