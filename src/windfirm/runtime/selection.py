"""Choose between local threads and the active Dask client."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

import joblib

from windfirm.runtime.executor import Executor
from windfirm.runtime.threads import ThreadExecutor
from windfirm.runtime.watch import Watch, current_watch, inside_task

# A job's client (or None), fixed when it was submitted: the active one may change while it runs.
job_client: ContextVar[Any] = ContextVar("job_client")


@contextmanager
def open_executor(
    n_jobs: int | None = None, verbose: Any = False, local: bool = False
) -> Iterator[Executor]:
    """Give the executor for one fit, and free what the fit placed however it ends."""
    nested = _inside_worker()
    threads = _count_threads(n_jobs, nested)
    watch = current_watch() or Watch()
    client = None if local or nested else active_client()
    executor: Executor
    if client is None:
        executor = ThreadExecutor(watch, threads)
    else:
        from windfirm.runtime.cluster.executor import ClusterExecutor

        executor = ClusterExecutor(watch, client)
    try:
        if verbose and not inside_task.get():
            from windfirm.runtime.progress import show_progress

            with show_progress(watch):
                yield executor
        else:
            yield executor
    finally:
        executor.close()


def active_client() -> Any:
    """Return the client that Dask itself would compute with, or None."""
    if (client := job_client.get(False)) is not False:
        return client
    if "distributed" not in sys.modules:
        return None
    import dask
    from distributed import Client

    scheduler = dask.config.get("scheduler", None)
    if isinstance(scheduler, Client):
        return scheduler
    if scheduler not in (None, "distributed", "dask.distributed"):
        return None
    try:
        return Client.current()
    except ValueError:
        return None


def _inside_worker() -> bool:
    if inside_task.get() or joblib.parallel.get_active_backend()[0].nesting_level:
        return True
    if "distributed" not in sys.modules:
        return False
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


@functools.cache
def _cores() -> int:
    return joblib.cpu_count()


def _count_threads(n_jobs: int | None, nested: bool) -> int:
    if n_jobs is None:
        return 1 if nested else _cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))
