"""The executor's three patterns as Dask tasks."""

import functools
import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import dask.bag
from distributed import futures_of

from windfirm.runtime.cluster.calls import Call, enter, pack
from windfirm.runtime.cluster.everywhere import Everywhere
from windfirm.runtime.cluster.hosts import ClusterStepper
from windfirm.runtime.cluster.placement import Adopted, Kept, Placed, Placement, Shared, first_ref
from windfirm.runtime.cluster.recovery import Recovery
from windfirm.runtime.cluster.roster import Roster
from windfirm.runtime.executor import Executor, Ref, Result, Value, in_order
from windfirm.runtime.shards import ShardWork, Stepper
from windfirm.runtime.watch import Watch

# Enough partitions that the last ones end together, and that workers who come late find some.
_PARTITIONS_A_THREAD = 12
_FEWEST_PARTITIONS = 48
# A task needs all its blocks in memory at once, while Dask can spill the others.
_MOST_IN_TASK = 32
# Dask pauses a worker at this share of its limit, and our libraries take some of that.
_USABLE_MEMORY = 0.8
_LIBRARY_BYTES = 400e6


class ClusterExecutor(Executor):
    """Runs tasks through a Dask client."""

    remote = True

    def __init__(self, watch: Watch, client: Any) -> None:
        super().__init__(watch)
        self._client = client
        self._roster = Roster(client, watch)
        self._placement = Placement(self._roster)
        self._recovery = Recovery(self._roster, self._placement)
        self._room: float | None = None

    @property
    def width(self) -> int:
        return sum(self._roster.workers().values())

    @property
    def n_workers(self) -> int:
        return len(self._roster.workers())

    def share(self, value: Value) -> Ref[Value]:
        return Shared(value)

    def adopt(self, pieces: Sequence[Any]) -> list[Ref[Any]]:
        return self._place([Adopted(piece) for piece in pieces])

    def keep_each(
        self,
        function: Callable[..., Result],
        items: Iterable[Any],
        *arguments: Any,
        anywhere: bool = False,
    ) -> list[Ref[Result]]:
        items = list(items)
        share = _share_once()
        calls = [pack(share, function, item, *arguments) for item in items]
        homes = self._recovery.persist(
            lambda: self._homes([None] * len(items) if anywhere else items)
        )
        name = _name(function)
        return self._place([Kept(name, *pair) for pair in zip(calls, homes, strict=True)])

    def keep_everywhere(self, function: Callable[..., Result], *arguments: Any) -> Ref[Result]:
        return Everywhere(function, arguments)

    def fetch(self, ref: Ref[Value]) -> Value:
        return ref.value if isinstance(ref, Shared) else self.sweep(_itself, [ref])[0]

    def release(self, *refs: Ref[Any]) -> None:
        for ref in refs:
            assert isinstance(ref, Placed)
            ref.released = True
            ref.drop()

    def sweep(
        self, function: Callable[..., Result], refs: Sequence[Any], *arguments: Any
    ) -> list[Result]:
        batches = self._batches(refs, self._roster.workers())
        share = _share_once()
        calls = [
            pack(share, _each, [refs[i] for i in indices], function, arguments)
            for _, indices in batches
        ]
        return in_order(
            pair
            for batch, results in self._run(_name(function), calls, [home for home, _ in batches])
            for pair in zip(batches[batch][1], results, strict=True)
        )

    def neighbours(self, refs: Sequence[Ref[Any]]) -> list[list[int]]:
        return [indices for _, indices in self._batches(refs, {})]

    def on_each_worker(self, function: Callable[[], Result]) -> dict[str, Result]:
        """Return the result of `function` on each worker that is there now."""
        homes = list(self._roster.workers())
        calls = [pack(Shared, function)] * len(homes)
        return {homes[index]: result for index, result in self._run("visit", calls, homes)}

    def room(self) -> float:
        while self._room is None:
            self._roster.workers()
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
            if limits := [worker["memory_limit"] or math.inf for worker in workers]:
                self._room = max(_USABLE_MEMORY * min(limits) - _LIBRARY_BYTES, min(limits) / 4)
        return self._room

    def close(self) -> None:
        self._recovery.close()
        self._placement.close()
        self._roster.close()

    def _stream(
        self, function: Callable[..., Result], specs: list[Any], arguments: tuple[Any, ...]
    ) -> Iterator[tuple[int, Result]]:
        if not specs:
            return
        share = _share_once()
        packed = [pack(share, spec) for spec in specs]
        if any(spec.refs for spec in packed):
            # Specs with data of their own run beside it.
            calls = [pack(share, function, spec, *arguments) for spec in specs]
            homes = self._recovery.persist(lambda: self._homes(specs))
            yield from self._run(_name(function), calls, homes)
            return
        call = pack(share, function, *arguments)
        size = max(1, len(specs) // max(_PARTITIONS_A_THREAD * self.width, _FEWEST_PARTITIONS))
        runs = [range(len(specs))[start : start + size] for start in range(0, len(specs), size)]

        holds: list[Placed] = []

        def launch(indices: list[int]) -> list[Any]:
            self._placement.ensure((ref, None) for ref in call.refs)
            if not holds or not all(each.present for each in holds):
                self.release(*holds)
                holds[:] = self._placement.hold(call.refs)
            # Dask alone would leave every partition beside the data. It still moves them from
            # busy workers to idle and new ones.
            started: dict[int, Any] = {}
            for home, places in self._by_worker([None] * len(indices)).items():
                own = [indices[place] for place in places]
                payloads = [packed[spec].payload for index in own for spec in runs[index]]
                bag = dask.bag.from_sequence(payloads, partition_size=size)
                started.update(
                    zip(own, self._map_bag(bag, _name(function), call, home), strict=True)
                )
            return [started[index] for index in indices]

        for index, results in self._recovery.collect(len(runs), launch):
            yield from zip(runs[index], results, strict=True)
        self.release(*holds)

    def _stream_supplied(
        self,
        function: Callable[..., Result],
        specs: list[Any],
        arguments: tuple[Any, ...],
        supply: Callable[[Any], Ref[Any]],
        window: int | None,
    ) -> Iterator[tuple[int, Result]]:
        share = _share_once()

        def launch(indices: list[int]) -> list[Any]:
            refs = [supply(specs[index]) for index in indices]
            calls = [
                pack(share, function, specs[index], ref, *arguments)
                for index, ref in zip(indices, refs, strict=True)
            ]
            futures = self._placement.submit(_name(function), calls, self._homes(refs))
            self.release(*refs)
            return futures

        return self._recovery.collect(len(specs), launch, window=lambda: window or self.width)

    def _map_bag(self, bag: Any, name: str, call: Call, home: str) -> list[Any]:
        """Start `call` on each partition of a bag of specs."""
        # A pickle ignores what follows its end; the tail gives this bag keys of its own.
        payload = call.payload + uuid.uuid4().bytes
        futures = [ref.future for ref in call.refs]
        mapped = bag.map_partitions(enter, payload, *futures, token=f"windfirm_{name}")
        started = self._client.persist(
            mapped, workers=[home], allow_other_workers=True, rename_fused_keys=False
        )
        return sorted(futures_of(started), key=lambda future: future.key[1])

    def _stepper(
        self, factory: Callable[..., ShardWork], parts: list[Any], arguments: tuple[Any, ...]
    ) -> Stepper:
        recipe = factory, parts, arguments
        return ClusterStepper(self._roster, self._placement, self._recovery, recipe)

    def _batches(self, items: Sequence[Any], least: dict[str, int]) -> list[tuple[str, list[int]]]:
        """Split each worker's items among tasks, of which `least` gives the number to reach."""
        batches = []
        for home, indices in self._by_worker(items).items():
            count = max(min(least.get(home, 1), len(indices)), -(-len(indices) // _MOST_IN_TASK))
            batches += [(home, indices[start::count]) for start in range(count)]
        return batches

    def _by_worker(self, items: Sequence[Any]) -> dict[str, list[int]]:
        by_worker: dict[str, list[int]] = defaultdict(list)
        for index, home in enumerate(self._recovery.persist(lambda: self._homes(items))):
            by_worker[home].append(index)
        return by_worker

    def _homes(self, items: Sequence[Any]) -> list[str]:
        return self._placement.balance([first_ref(item) for item in items])

    def _place(self, refs: list[Any]) -> list[Ref[Any]]:
        self._recovery.persist(lambda: self._placement.ensure((ref, None) for ref in refs))
        return refs

    def _run(self, name: str, calls: list[Call], homes: list[str]) -> Iterator[tuple[int, Any]]:
        def launch(indices: list[int]) -> list[Any]:
            workers = self._roster.workers()
            orphans = [index for index in indices if homes[index] not in workers]
            for index, home in zip(
                orphans, self._placement.balance([None] * len(orphans)), strict=True
            ):
                homes[index] = home
            return self._placement.submit(
                name, [calls[index] for index in indices], [homes[index] for index in indices]
            )

        return self._recovery.collect(len(calls), launch)


def _share_once() -> Callable[[Any], Ref[Any]]:
    """Return a `share` that sends an array once, however many calls name it."""
    refs: dict[int, Ref[Any]] = {}
    return lambda value: refs.setdefault(id(value), Shared(value))


def _name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", "task").strip("_<>")


def _each(items: list[Any], function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Any]:
    return [function(item, *arguments) for item in items]


def _itself(value: Any) -> Any:
    return value
