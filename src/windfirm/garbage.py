"""Rest the garbage collector during work that makes many lasting objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_SELDOM = 100_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """The collector would take a sixth of the time of importing, and of compiling."""
    youngest, *older = gc.get_threshold()
    # Only the caller that raised the threshold lowers it, so threads may overlap in any order.
    if not 0 < youngest < _SELDOM:
        yield
        return
    gc.set_threshold(_SELDOM, *older)
    try:
        yield
    finally:
        gc.set_threshold(youngest, *older)
