"""Put values on workers, and put them back when their workers are lost."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakSet

from dask.sizeof import sizeof

from windfirm.runtime.cluster.calls import Call, enter, pack
from windfirm.runtime.cluster.roster import Roster, unique_key
from windfirm.runtime.executor import Ref

# Sending copies what is not contiguous, and the scheduler holds what passes through it.
_SCATTER_BYTES = 128e6


class Placed(Ref[Any]):
    """A value on the cluster, with what it takes to make it again."""

    future: Any = None
    home: str | None = None
    released = False

    @property
    def present(self) -> bool:
        """Whether Dask has the value, or is on the way to having it."""
        return self.future is not None and self.future.status not in ("cancelled", "error")

    def drop(self) -> None:
        """Let the cluster forget the value."""
        if self.future is not None:
            self.future.release()
            self.future = None


class Shared(Placed):
    """`value` is the client's copy."""


class Adopted(Placed):
    """`value` is a partition of a Dask collection."""


class Kept(Placed):
    """The result of `call`."""

    def __init__(self, name: str, call: Call, home: str) -> None:
        self.name = name
        self.call = call
        self.home = home


def first_ref(item: Any) -> Placed | None:
    """Return the value beside which a task on `item` should run, if it names one."""
    return item if isinstance(item, Placed) else next(iter(pack(Shared, item).refs), None)


class Placement:
    """Everything that one fit has on the cluster."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._client = roster.client
        self._placed: WeakSet[Placed] = WeakSet()
        self._turn = 0
        self._wipeouts = 0

    def submit(
        self, name: str, calls: Sequence[Call], homes: Sequence[str], strict: bool = False
    ) -> list[Any]:
        """Start each call on its worker; unless `strict`, Dask may move it."""
        self.ensure(
            (ref, home) for call, home in zip(calls, homes, strict=True) for ref in call.refs
        )
        return [self._start(name, *pair, strict) for pair in zip(calls, homes, strict=True)]

    def ensure(self, wanted: Iterable[tuple[Placed, str | None]]) -> None:
        """Place the values that are absent, each near the worker that first wants it."""
        absent: dict[Placed, None] = {}
        workers = self._roster.workers()
        if self._wipeouts != self._roster.wipeouts:
            self._wipeouts = self._roster.wipeouts
            self.close()

        def visit(ref: Placed, home: str | None) -> None:
            if ref.present or ref in absent:
                return
            if type(ref) is Placed:
                raise WorkerLost("a task that cannot be repeated on its own was lost")
            ref.drop()
            if ref.home not in workers:
                ref.home = home or self._next_worker()
            if isinstance(ref, Kept):
                for source in ref.call.refs:
                    visit(source, ref.home)
            absent[ref] = None

        for ref, home in wanted:
            visit(ref, home)
        self._placed.update(absent)
        self._scatter([ref for ref in absent if isinstance(ref, Shared)])
        if adopted := [ref for ref in absent if isinstance(ref, Adopted)]:
            futures = self._client.compute([ref.value for ref in adopted])
            for ref, future in zip(adopted, futures, strict=True):
                ref.future = future
        for ref in absent:
            if isinstance(ref, Kept):
                ref.future = self._start(ref.name, ref.call, ref.home)

    def hold(self, refs: Sequence[Placed]) -> list[Placed]:
        """Keep every worker's copy of `refs` until the returned tasks are dropped.

        Dask keeps one copy for each task that waits for a value. Without these, which never run,
        a worker that ran out of work would lose its copy, and fetch it again to help another.
        """
        n_workers = len(self._roster.workers())
        if n_workers == 1 or not refs:
            return []
        never = self._client.submit(bool, key=unique_key("never"), resources={"windfirm-never": 1})
        holds = [Placed() for _ in range(n_workers)]
        for each in holds:
            futures = (ref.future for ref in refs)
            each.future = self._client.submit(max, never, *futures, key=unique_key("hold"))
        never.release()
        self._placed.update(holds)
        return holds

    def balance(self, refs: Sequence[Placed | None]) -> list[str]:
        """Choose a worker for each item: one that holds it, unless that has its share already."""
        workers = self._roster.workers()
        if len(workers) == 1:
            return [*workers] * len(refs)
        total = sum(workers.values())
        quota = {address: len(refs) * threads / total for address, threads in workers.items()}
        holders = self.holders([ref for ref in refs if ref is not None])
        load: Counter[str] = Counter()
        homes: list[str | None] = [None] * len(refs)
        # Whole shares first, so that remainders do not leave a worker with nothing.
        spare = len(refs) - sum(math.floor(share) for share in quota.values())
        for index, ref in enumerate(refs):
            for address in holders.get(ref, ()):
                if address in quota and load[address] < quota[address]:
                    extra = load[address] + 1 > quota[address]
                    if extra and not spare:
                        continue
                    spare -= extra
                    homes[index] = address
                    load[address] += 1
                    break
        turn = self._turn % len(workers)
        self._turn += homes.count(None)
        order = [*workers][turn:] + [*workers][:turn]
        for index, home in enumerate(homes):
            if home is None:
                homes[index] = address = max(order, key=lambda a: quota[a] - load[a])
                load[address] += 1
        return [home for home in homes if home]

    def holders(self, refs: Sequence[Placed]) -> dict[Placed | None, list[str]]:
        """Return the workers that hold each value, or are meant to."""
        futures = [ref.future for ref in refs if ref.present]
        found = self._client.who_has(futures) if futures else {}
        holders: dict[Placed | None, list[str]] = {}
        for ref in refs:
            addresses = found.get(ref.future.key) if ref.present else None
            holders[ref] = sorted(
                addresses or filter(None, [ref.home]), key=lambda a: a != ref.home
            )
        return holders

    def audit(self) -> None:
        """Notice scattered values whose loss the client has not heard of."""
        shared = [ref for ref in self._placed if isinstance(ref, Shared) and ref.present]
        found = self._client.who_has([ref.future for ref in shared]) if shared else {}
        for ref in shared:
            if not found.get(ref.future.key):
                ref.drop()

    def tidy(self) -> None:
        """Drop released values that a recovery had to bring back."""
        for ref in list(self._placed):
            if ref.released:
                ref.drop()
                self._placed.discard(ref)

    def close(self) -> None:
        """Drop everything."""
        for ref in list(self._placed):
            ref.drop()

    def _next_worker(self) -> str:
        workers = list(self._roster.workers())
        self._turn += 1
        return workers[self._turn % len(workers)]

    def _start(self, name: str, call: Call, home: str | None, strict: bool = False) -> Any:
        return self._client.submit(
            enter,
            None,
            call.payload,
            *[ref.future for ref in call.refs],
            key=unique_key(name),
            workers=[home],
            allow_other_workers=not strict,
        )

    def _scatter(self, refs: Sequence[Shared]) -> None:
        batches: dict[tuple[Any, int], list[Shared]] = defaultdict(list)
        sent: Counter[str | None] = Counter()
        for ref in refs:
            batches[ref.home, int(sent[ref.home] // _SCATTER_BYTES)].append(ref)
            sent[ref.home] += sizeof(ref.value)
        for (home, _), batch in batches.items():
            self._roster.await_greeting(home)
            values = {unique_key("data"): ref.value for ref in batch}
            try:
                futures = self._client.scatter(values, workers=[home], hash=False, timeout=1)
            except (OSError, KeyError) as error:
                # Dask raises KeyError for a worker that left while it received the data.
                for ref in batch:
                    ref.home = self._next_worker()
                raise WorkerLost from error
            for ref, key in zip(batch, values, strict=True):
                ref.future = futures[key]


class WorkerLost(Exception):
    """A worker that was needed has gone, or takes no data."""
