"""Share the passes over a long series among local threads. Their number changes no result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from windfirm.runtime import Spread, even_runs, in_turn, open_executor

# A shorter run is done before a thread has woken.
SHORTEST_RUN = 1 << 15


class Crew(NamedTuple):
    """Threads, and their number."""

    spread: Spread = in_turn
    size: int = 1

    def runs(self, length: int) -> list[slice]:
        """Cover `range(length)` with a run for each thread, or fewer."""
        return even_runs(length, min(self.size, length // SHORTEST_RUN)) or [slice(0, length)]

    def over(self, length: int, function: Callable[[slice], Any]) -> list[Any]:
        """Apply `function` to each of those runs."""
        return self.spread(function, self.runs(length))

    def sorted_in_place(self, values: Any) -> Any:
        """Sort along the last axis, and return the array."""
        if self.size == 1:
            values.sort()
            return values
        parts = [values]
        while len(parts) < self.size and parts[0].shape[-1] >= 2 * SHORTEST_RUN:
            parts = [half for halves in self.spread(_halved, parts) for half in halves]
        self.spread(lambda part: part.sort(), parts)
        return values

    def take(self, values: Any, order: Any) -> Any:
        """Return `values[..., order]`."""
        taken = np.empty((*values.shape[:-1], len(order)), values.dtype)
        self.over(len(order), lambda run: values.take(order[run], -1, taken[..., run], "clip"))
        return taken


ALONE = Crew()


@contextmanager
def open_crew(n_jobs: int | None, length: int) -> Iterator[Crew]:
    """Give the local threads that `n_jobs` asks for, if a series of this length can use them."""
    if length < 2 * SHORTEST_RUN and n_jobs is None:
        yield ALONE
        return
    with open_executor(n_jobs, local=True) as executor:
        yield Crew(executor.map, executor.width)


def _halved(values: Any) -> tuple[Any, Any]:
    half = values.shape[-1] // 2
    values.partition(half)
    return values[..., :half], values[..., half:]
