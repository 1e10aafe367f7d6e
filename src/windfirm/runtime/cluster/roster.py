"""Know which workers are there, and that the scheduler still is."""

import logging
import time
import uuid
from typing import Any
from weakref import WeakKeyDictionary

from windfirm.runtime.cluster.calls import enter, pack
from windfirm.runtime.executor import Ref
from windfirm.runtime.watch import Progress, Watch

POLL_SECONDS = 0.25
_SCHEDULER_SILENCE_SECONDS = 60
_PAUSE_POLL_SECONDS = 10
_MOST_PAUSED_POLLS = 3
_GREETING = pack(Ref, bool).payload

# The workers on which each client has found its own version of windfirm.
_vetted: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


def unique_key(name: str) -> str:
    """Return a task key that no other fit has; Dask learns durations by the part before the id."""
    return f"windfirm_{name.strip('_')}-{uuid.uuid4().hex}"


class Roster:
    """The workers of a cluster, as of a moment ago."""

    def __init__(self, client: Any, watch: Watch) -> None:
        self.client = client
        self.departures = 0
        # Times that every worker has left. Dask then parks the tasks that were meant for them, and
        # gives none to a new worker, even where other workers are allowed.
        self.wipeouts = 0
        self.finished = 0  # Tasks, since the last look for paused workers.
        self._watch = watch
        self._threads: dict[str, int] = {}
        self._asked = -float("inf")
        self._greetings: dict[str, Any] = {}
        self._vetted = _vetted.setdefault(client, set())
        self._wake_up: Any = None
        self._interrupted = watch.progress
        self._looked_for_pause = time.monotonic()
        self._paused_polls = 0

    def refresh(self, force: bool = False) -> dict[str, int]:
        """Return the threads of each worker, and raise if the fit cannot go on."""
        self._watch.check()
        if self.client.status != "running":
            raise self._lost_scheduler()
        if force or time.monotonic() - self._asked > POLL_SECONDS:
            try:
                threads = self.client.nthreads(callback_timeout=_SCHEDULER_SILENCE_SECONDS)
            except OSError as error:
                raise self._lost_scheduler() from error
            self.departures += len(self._threads.keys() - threads.keys())
            self.wipeouts += bool(self._threads) and self._threads.keys().isdisjoint(threads)
            self._threads = dict(sorted(threads.items()))
            self._asked = time.monotonic()
            self._vetted.intersection_update(threads)
            self._announce_emptiness()
            self._check_for_pause()
        self._greet()
        return self._threads

    def workers(self) -> dict[str, int]:
        """Return the threads of each worker, waiting until there is one."""
        while not (threads := self.refresh()):
            time.sleep(POLL_SECONDS / 2)
        return threads

    def await_greeting(self, address: str) -> None:
        """Wait until a worker has shown that it can unpickle our data, or has gone."""
        while address not in self._vetted and address in self.refresh():
            time.sleep(0.005)

    def close(self) -> None:
        """Withdraw our own tasks."""
        for future in [*self._greetings.values(), self._wake_up]:
            if future is not None:
                future.release()

    def _greet(self) -> None:
        for address in self._threads.keys() - self._vetted - self._greetings.keys():
            self._greetings[address] = self._hello(workers=[address], priority=10)
        for address, future in list(self._greetings.items()):
            if address not in self._threads or future.cancelled():
                self._greetings.pop(address).release()
            elif future.status == "error":
                raise future.exception()
            elif future.status == "finished":
                self._vetted.add(address)
                self._greetings.pop(address).release()

    def _hello(self, **options: Any) -> Any:
        return self.client.submit(enter, None, _GREETING, key=unique_key("hello"), **options)

    def _announce_emptiness(self) -> None:
        if not self._threads and self._wake_up is None:
            # An adaptive cluster grows for a task, but not for data that waits to be scattered.
            self._wake_up = self._hello()
            self._interrupted = self._watch.progress
            self._watch.report(Progress("waiting for workers", 0, None))
            logging.getLogger("windfirm").warning(
                "windfirm: the cluster at %s has no workers, so the fit waits for one; "
                "on a batch queue, its jobs may still be pending",
                self.client.scheduler.address,
            )
        elif self._threads and self._wake_up is not None:
            self._wake_up.release()
            self._wake_up = None
            self._watch.report(self._interrupted)

    def _check_for_pause(self) -> None:
        """Dask pauses a worker that is short of memory, and waits for ever if none is freed."""
        if time.monotonic() - self._looked_for_pause < _PAUSE_POLL_SECONDS:
            return
        self._looked_for_pause = time.monotonic()
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        tasks = {a: worker["metrics"].get("task_counts", {}) for a, worker in workers.items()}
        paused = [a for a, worker in workers.items() if worker["status"] == "paused"]
        stuck = paused and not self.finished and not any(t.get("executing") for t in tasks.values())
        self._paused_polls = self._paused_polls + 1 if stuck else 0
        self.finished = 0
        if self._paused_polls >= _MOST_PAUSED_POLLS:
            raise MemoryError(
                f"nothing runs, because Dask has paused the worker {paused[0]} near its memory "
                f"limit of {workers[paused[0]]['memory_limit'] / 1e6:,.0f} MB; raise that limit, "
                "or add workers"
            )

    def _lost_scheduler(self) -> ConnectionError:
        return ConnectionError(
            "the connection to the Dask scheduler was lost or closed during the fit; "
            "wf.submit(..., checkpoint=folder) lets a fit resume on a new cluster"
        )
