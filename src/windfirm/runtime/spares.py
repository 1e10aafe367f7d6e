"""Hand scratch memory from task to task, since fresh pages are slow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

Scratch = TypeVar("Scratch")


class Spares(Generic[Scratch]):
    """Holds what no task is using: at most one for each thread."""

    def __init__(self) -> None:
        self._idle: list[Scratch] = []

    @contextmanager
    def lend(self, make: Callable[[], Scratch]) -> Iterator[Scratch]:
        """Give a spare or a new one. One whose task fails is in no known state, and is dropped."""
        try:
            scratch = self._idle.pop()
        except IndexError:
            scratch = make()
        yield scratch
        self._idle.append(scratch)
