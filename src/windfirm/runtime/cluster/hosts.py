"""Keep shards on workers between steps, and rebuild them elsewhere when they are lost."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from distributed import get_worker

from windfirm.runtime.cluster.calls import pack
from windfirm.runtime.cluster.everywhere import worker_threads
from windfirm.runtime.cluster.placement import Placed, Placement, Shared, WorkerLost, first_ref
from windfirm.runtime.cluster.recovery import Recovery
from windfirm.runtime.cluster.roster import POLL_SECONDS, Roster
from windfirm.runtime.shards import Host, ShardWork
from windfirm.runtime.threads import Threads

# A moved shard replays every step while the others wait, so new workers must bring this much.
_WORTHWHILE_GROWTH = 1.25


@dataclass
class _Post:
    """The client's record of one host."""

    address: str
    shards: list[int]
    # A token on the host's worker. The host lives as long as Dask keeps it, so it is freed
    # with the fit's other data, even if the client dies.
    lease: Shared = field(default_factory=lambda: Shared(0))
    position: int = 0


class ClusterStepper:
    """Sends each step to one host a worker."""

    def __init__(
        self,
        roster: Roster,
        placement: Placement,
        recovery: Recovery,
        recipe: tuple[Callable[..., ShardWork], list[Any], tuple[Any, ...]],
    ) -> None:
        self._roster = roster
        self._placement = placement
        self._recovery = recovery
        factory, self._parts, arguments = recipe
        self._recipe = factory, arguments
        self._posts: list[_Post] = []

    def catch_up(self, messages: Sequence[Any]) -> tuple[Any, list[Any]]:
        self._recovery.persist(self._spread_out)
        posts = self._posts
        pins: dict[int, str] = {}

        def launch(indices: list[int]) -> list[Any]:
            for index in indices:
                self._settle(posts[index], retry=index in pins)
                pins[index] = posts[index].address
            return [self._start(posts[index], messages) for index in indices]

        answers = dict(self._recovery.collect(len(posts), launch, pins))
        results: dict[int, Any] = {}
        for index, post in enumerate(posts):
            post.position = len(messages)
            results.update(answers[index][1])
        return answers[0][0], [results[shard] for shard in range(len(self._parts))]

    def close(self) -> None:
        while self._posts:
            self._posts.pop().lease.drop()

    def _spread_out(self) -> None:
        """Give shards to workers at the start, and again when the cluster has grown."""
        workers = self._roster.workers()
        width = min(sum(workers.values()), len(self._parts))
        serving = sum(workers.get(address, 0) for address in {p.address for p in self._posts})
        if self._posts and width < _WORTHWHILE_GROWTH * serving:
            return
        owner = {shard: post for post in self._posts for shard in post.shards}
        anchors = [
            owner[shard].lease if shard in owner else first_ref(part)
            for shard, part in enumerate(self._parts)
        ]
        moved: dict[str, list[int]] = defaultdict(list)
        for shard, address in enumerate(self._placement.balance(anchors)):
            if shard in owner and owner[shard].address == address:
                continue
            if shard in owner:
                owner[shard].shards.remove(shard)
            moved[address].append(shard)
        for post in self._posts:
            if not post.shards:
                post.lease.drop()
        self._posts = [post for post in self._posts if post.shards]
        self._posts += [_Post(address, shards) for address, shards in moved.items()]

    def _settle(self, post: _Post, retry: bool) -> None:
        """Make sure that a host's worker is there and holds its lease."""
        workers = self._roster.workers()
        if post.address in workers and post.lease.present:
            # A worker that retires hands its data, the lease too, to the others.
            if not retry or self._placement.holders([post.lease])[post.lease] == [post.address]:
                return
            workers = {a: n for a, n in workers.items() if a != post.address} or workers
        if post.address not in workers:
            taken = [other.address for other in self._posts]
            post.address = min(workers, key=taken.count)
        post.lease.drop()
        post.lease, post.position = Shared(0), 0
        self._placement.ensure([(post.lease, post.address)])

    def _start(self, post: _Post, messages: Sequence[Any]) -> Any:
        """Start the task that brings a host up to date, and before it any that open its shards."""
        key, opened = post.lease.future.key, []
        # A few parts at a time, so that Dask can spill the others.
        at_once = self._roster.workers().get(post.address, 1)
        for first in range(0, 0 if post.position else len(post.shards), at_once):
            parts = {shard: self._parts[shard] for shard in post.shards[first : first + at_once]}
            opened.append(Placed())
            opened[-1].future = self._submit(post, _open, key, self._recipe, parts)
        news = list(enumerate(messages))[post.position :]
        future = self._submit(post, _serve, key, post.shards, news, opened)
        for each in opened:
            each.drop()
        return future

    def _submit(self, post: _Post, function: Callable[..., Any], *arguments: Any) -> Any:
        call = pack(Shared, function, *arguments, post.lease)
        return self._placement.submit(function.__name__, [call], [post.address], strict=True)[0]


class _Tenant:
    """A host on a worker. A task that was given up may still be running in it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.host: Host | None = None


_tenants: dict[str, _Tenant] = {}


def _open(lease: str, recipe: Any, parts: dict[int, Any], _token: Any) -> None:
    tenant = _tenants.setdefault(lease, _Tenant())
    with tenant.lock:
        if tenant.host is None:
            worker, threads = get_worker(), worker_threads()
            threading.Thread(target=_evict, args=(worker, lease, threads), daemon=True).start()
            factory, arguments = recipe
            tenant.host = Host(factory(*arguments), threads.map, threads.count)
        tenant.host.open({k: part for k, part in parts.items() if k not in tenant.host.states})


def _serve(
    lease: str, shards: list[int], news: list[tuple[int, Any]], *_awaited: Any
) -> tuple[Any, dict[int, Any]]:
    tenant = _tenants.get(lease, _Tenant())
    with tenant.lock:
        if tenant.host is None:
            raise WorkerLost("the lease has left this worker")
        host = tenant.host
        host.states = {shard: host.states[shard] for shard in shards}
        for position, message in news:
            if position == host.position:
                host.play(message)
        return host.answers


def _evict(worker: Any, lease: str, threads: Threads) -> None:
    while lease in worker.data:
        time.sleep(POLL_SECONDS)
    _tenants.pop(lease, None)
    threads.close()
