"""Run other people's code on threads, and move it to processes if it holds the GIL."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any

import joblib

from windfirm.runtime.executor import Result
from windfirm.runtime.watch import as_task

LOOK_SECONDS = 0.3
# Threads that keep less than this share of their cores busy are waiting for each other.
BUSY_SHARE = 0.7
# Processes take about a second to start.
WORTHWHILE_SECONDS = 3


def stream_foreign(
    function: Callable[..., Result],
    items: Sequence[Any],
    values: Sequence[Any],
    count: int,
    check: Callable[[], None],
) -> Iterator[tuple[int, Result]]:
    """Yield `(index, function(item, *values))` as they finish, on `count` cores."""
    threads = ThreadPoolExecutor(count, "windfirm")
    try:
        pending = {
            threads.submit(_run, i, function, item, *values): i for i, item in enumerate(items)
        }
        start, used = time.perf_counter(), time.process_time()
        while pending:
            done = wait(list(islice(pending, 2 * count)), LOOK_SECONDS, FIRST_COMPLETED).done
            for future in done:
                del pending[future]
                yield future.result()
            check()
            elapsed, finished = time.perf_counter() - start, len(items) - len(pending)
            is_held = time.process_time() - used < BUSY_SHARE * count * elapsed
            is_long = elapsed * len(pending) >= WORTHWHILE_SECONDS * finished
            if elapsed >= LOOK_SECONDS and is_held and is_long and len(pending) > count:
                moved = [pending.pop(future) for future in list(pending) if future.cancel()]
                calls = (joblib.delayed(_run)(i, function, items[i], *values) for i in moved)
                for result in joblib.Parallel(count, "loky", "generator_unordered")(calls):
                    yield result
                    check()
    finally:
        threads.shutdown(cancel_futures=True)


def _run(index: int, function: Callable[..., Result], *arguments: Any) -> tuple[int, Result]:
    return index, as_task(function, *arguments)
