"""Divide a task's own work among the threads that it has."""

from collections.abc import Callable, Iterable
from typing import Any

Spread = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]


def in_turn(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Be the `Spread` of a task that has one thread."""
    return [function(item) for item in items]


def even_runs(length: int, count: int) -> list[slice]:
    """Cut a range into `count` runs, or fewer if it is shorter."""
    count = min(count, length)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
