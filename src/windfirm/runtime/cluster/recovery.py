"""Collect the results of tasks, and start again those that a lost worker took with it."""

import asyncio
import functools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from distributed import KilledWorker
from distributed.client import FutureCancelledError

from windfirm.runtime.cluster.placement import Placement, WorkerLost
from windfirm.runtime.cluster.roster import POLL_SECONDS, Roster

Result = TypeVar("Result")

_LOSSES = (FutureCancelledError, KilledWorker, WorkerLost)
# Rounds of worker deaths with no task finished between them; KilledWorker, which Dask raises
# after several deaths, counts for two.
_MOST_SETBACKS = 5
# Dask blames every task queued on a worker that dies, so one KilledWorker proves nothing.
_MOST_BLAME = 3


class _Task(NamedTuple):
    number: int
    wipeouts: int  # The roster's count when the task started; a later one strands it.


class Recovery:
    """Waits for one fit's tasks."""

    def __init__(self, roster: Roster, placement: Placement) -> None:
        self._roster = roster
        self._placement = placement
        self._setbacks = 0
        self._departures = 0
        self._flights: dict[Any, Any] = {}

    def persist(self, action: Callable[[], Result]) -> Result:
        """Repeat `action`, which places data or starts tasks, until no loss interrupts it."""
        while True:
            try:
                result = action()
            except _LOSSES as loss:
                self._recover(loss)
            except Exception:
                self._roster.refresh()  # A lost scheduler is the better explanation.
                raise
            else:
                self._placement.tidy()
                return result

    def collect(
        self,
        count: int,
        launch: Callable[[list[int]], Sequence[Any]],
        pins: Mapping[int, str] | None = None,
        window: Callable[[], int] | None = None,
    ) -> Iterator[tuple[int, Any]]:
        """Yield `(index, result)` for `count` tasks, as they arrive.

        `launch` starts the tasks with the given indices and returns their futures. `pins` names
        the worker of each task that can run nowhere else. `window` gives the number of tasks
        that may be under way at once.
        """
        arrivals: SimpleQueue[tuple[Any, Any, BaseException | None]] = SimpleQueue()
        pending: dict[Any, _Task] = {}
        blame: Counter[int] = Counter()
        due = list(range(count))
        wipeouts = self._roster.wipeouts

        def start(batch: list[int]) -> dict[Any, _Task]:
            self._roster.workers()  # A wipeout that this wait sees is over before the tasks start.
            tasks = [_Task(index, self._roster.wipeouts) for index in batch]
            return dict(zip(launch(batch), tasks, strict=True))

        try:
            while due or pending:
                room = max(0, window() - len(pending)) if window else len(due)
                batch, due = due[:room], due[room:]
                if batch:
                    for future, task in self.persist(functools.partial(start, batch)).items():
                        pending[future] = task
                        self._download(future, arrivals)
                lost: dict[int, BaseException] = {}
                for future, result, error in _drain(arrivals):
                    if future not in pending:
                        continue
                    index = pending.pop(future).number
                    self._abandon(future)
                    if error is None:
                        self._setbacks = 0
                        self._roster.finished += 1
                        yield index, result
                    elif isinstance(error, _LOSSES):
                        lost[index] = error
                    else:
                        self._roster.refresh()
                        raise error
                workers = self._roster.refresh()
                wiped, wipeouts = wipeouts != self._roster.wipeouts, self._roster.wipeouts
                for future, task in list(pending.items()) if wiped or pins else ():
                    if task.wipeouts != wipeouts or (pins and pins[task.number] not in workers):
                        lost[pending.pop(future).number] = WorkerLost()
                        self._abandon(future)
                if lost:
                    killed = [index for index in lost if isinstance(lost[index], KilledWorker)]
                    blame.update(killed)
                    if any(blame[index] >= _MOST_BLAME for index in killed):
                        raise _deadly_task() from lost[killed[0]]
                    self._recover(lost[(killed or list(lost))[0]])
                due = sorted(lost) + due
        finally:
            for future in pending:
                self._abandon(future)

    def close(self) -> None:
        """Withdraw the tasks of streams that were left unfinished."""
        for future in list(self._flights):
            self._abandon(future)

    def _download(self, future: Any, arrivals: SimpleQueue[Any]) -> None:
        # On the client's event loop, so that this thread stays free to notice losses and Ctrl-C.
        async def receive() -> None:
            try:
                arrivals.put((future, await future, None))
            except Exception as error:
                arrivals.put((future, None, error))

        loop = self._roster.client.loop.asyncio_loop
        self._flights[future] = asyncio.run_coroutine_threadsafe(receive(), loop)

    def _abandon(self, future: Any) -> None:
        if self._flights.pop(future, None) is not None:
            future.release()

    def _recover(self, loss: BaseException) -> None:
        time.sleep(POLL_SECONDS / 5)  # One death brings many messages.
        self._roster.refresh(force=True)
        if isinstance(loss, KilledWorker):
            self._setbacks += 2
        elif self._roster.departures > self._departures:
            self._setbacks += 1
        self._departures = self._roster.departures
        if self._setbacks > _MOST_SETBACKS:
            raise _deadly_task() from loss
        self._placement.audit()


def _drain(arrivals: SimpleQueue[Result]) -> Iterator[Result]:
    try:
        yield arrivals.get(timeout=POLL_SECONDS)
        while True:
            yield arrivals.get_nowait()
    except Empty:
        return


def _deadly_task() -> RuntimeError:
    return RuntimeError(
        "workers keep dying while they run a task of this fit, most often because they run out "
        "of memory; see the workers' logs, and give each more memory or fewer threads"
    )
