"""Values that each worker computes for itself, because sending them would cost more."""

import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any

from distributed import get_worker

from windfirm.runtime.cluster.placement import Placed, Shared
from windfirm.runtime.threads import Threads


class _Cell:
    """Holds the value on one worker, and arrives empty at the next."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.content: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cell, ()


class Everywhere(Placed):
    """Stands in a packed call for the cell and the recipe, and is unpacked as the value."""

    travels_as_recipe = True

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._cell = Shared(_Cell())
        self._recipe = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _fill, (self._cell, *self._recipe)

    def drop(self) -> None:
        self._cell.drop()


def worker_threads() -> Threads:
    """Return as many threads as the worker that runs this task has."""
    return Threads(get_worker().state.nthreads)


def _fill(cell: _Cell, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    with cell.lock:
        if not cell.content:
            with closing(worker_threads()) as threads:
                cell.content.append(function(threads.map, *arguments))
        return cell.content[0]
