"""Run tasks on this process's threads."""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import Any

import numpy as np

from windfirm.runtime.executor import Executor, Ref, Result, Value, in_order
from windfirm.runtime.lazy import compute_locally
from windfirm.runtime.processes import stream_foreign
from windfirm.runtime.shards import Host, ShardWork, Stepper
from windfirm.runtime.watch import Watch, as_task


@functools.cache
def _helpers(_process: int) -> ThreadPoolExecutor:
    """Starting a thread takes longer than a small job, so idle ones are kept until a fork."""
    return ThreadPoolExecutor(sys.maxsize, "windfirm")


class Threads:
    """A pool in which the calling thread works too, so that a short job waits for no wake-up."""

    def __init__(self, count: int, check: Callable[[], None] = lambda: None) -> None:
        self.count = count
        self._check = check
        self._helping: list[Future[None]] = []

    def stream(
        self, function: Callable[[Any], Result], items: Sequence[Any]
    ) -> Iterator[tuple[int, Result]]:
        """Yield `(index, function(item))` as they finish."""
        waiting = deque(enumerate(items))
        finished: SimpleQueue[tuple[int, Any, BaseException | None]] = SimpleQueue()

        def run_one() -> bool:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return False
            try:
                self._check()
                finished.put((index, as_task(function, item), None))
            except BaseException as error:
                waiting.clear()
                finished.put((index, None, error))
            return True

        def run_all() -> None:
            while run_one():
                pass

        self._helping = [helper for helper in self._helping if not helper.done()]
        for _ in range(min(self.count, len(items)) - 1):
            self._helping.append(_helpers(os.getpid()).submit(run_all))
        try:
            for _ in items:
                if finished.empty():
                    run_one()
                index, result, error = finished.get()
                if error is not None:
                    raise error
                yield index, result
        finally:
            waiting.clear()

    def map(self, function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        """Return `function(item)` for each item, in order."""
        items = list(items)
        if len(items) == 1:
            self._check()
            return [as_task(function, items[0])]
        return in_order(self.stream(function, items))

    def close(self) -> None:
        """Let running calls end, and start no others."""
        self._check = _refuse
        if running := [helper for helper in self._helping if not helper.cancel()]:
            wait(running)


def _refuse() -> None:
    raise RuntimeError("the executor is closed")


class ThreadExecutor(Executor):
    """Runs tasks in this process, where a Ref simply holds its value."""

    remote = False

    def __init__(self, watch: Watch, threads: int) -> None:
        super().__init__(watch)
        self._threads = Threads(threads, watch.check)

    @property
    def width(self) -> int:
        return self._threads.count

    def share(self, value: Value) -> Ref[Value]:
        return Ref(value)

    def adopt(self, pieces: Sequence[Any]) -> list[Ref[Any]]:
        return [Ref(value) for value in compute_locally(pieces, self.width)]

    def keep_each(
        self,
        function: Callable[..., Result],
        items: Iterable[Any],
        *arguments: Any,
        anywhere: bool = False,
    ) -> list[Ref[Result]]:
        return [Ref(value) for value in self._threads.map(_bind(function, arguments), items)]

    def keep(self, function: Callable[..., Result], *arguments: Any) -> Ref[Result]:
        return Ref(as_task(function, *_resolve(arguments)))

    def keep_everywhere(self, function: Callable[..., Result], *arguments: Any) -> Ref[Result]:
        return Ref(function(self._threads.map, *_resolve(arguments)))

    def fetch(self, ref: Ref[Value]) -> Value:
        return ref.value

    def release(self, *refs: Ref[Any]) -> None:
        for ref in refs:
            vars(ref).pop("value", None)

    def sweep(
        self, function: Callable[..., Result], refs: Sequence[Any], *arguments: Any
    ) -> list[Result]:
        return self._threads.map(_bind(function, arguments), refs)

    def close(self) -> None:
        self._threads.close()

    def _stream(
        self, function: Callable[..., Result], specs: list[Any], arguments: tuple[Any, ...]
    ) -> Iterator[tuple[int, Result]]:
        return self._threads.stream(_bind(function, arguments), specs)

    def _stream_foreign(
        self, function: Callable[..., Result], specs: list[Any], arguments: tuple[Any, ...]
    ) -> Iterator[tuple[int, Result]]:
        if self.width == 1 or len(specs) <= self.width:
            return self._stream(function, specs, arguments)
        return stream_foreign(function, specs, _resolve(arguments), self.width, self.watch.check)

    def _stream_supplied(
        self,
        function: Callable[..., Result],
        specs: list[Any],
        arguments: tuple[Any, ...],
        supply: Callable[[Any], Ref[Any]],
        window: int | None,
    ) -> Iterator[tuple[int, Result]]:
        values = _resolve(arguments)
        one_at_a_time = threading.Lock()

        def run(spec: Any) -> Result:
            with one_at_a_time:
                value = supply(spec).value
            return function(spec, value, *values)

        return self._threads.stream(run, specs)

    def _stepper(
        self, factory: Callable[..., ShardWork], parts: list[Any], arguments: tuple[Any, ...]
    ) -> Stepper:
        host = Host(factory(*_resolve(arguments)), self._threads.map, self.width)
        host.open(dict(enumerate(_resolve(parts))))
        return _LocalStepper(host, self.watch.check)


class _LocalStepper:
    def __init__(self, host: Host, check: Callable[[], None]) -> None:
        self._host, self._check = host, check

    def catch_up(self, messages: Sequence[Any]) -> tuple[Any, list[Any]]:
        for message in messages[self._host.position :]:
            self._check()
            self._host.play(_resolve(message))
        common, results = self._host.answers
        return common, list(results.values())

    def close(self) -> None:
        del self._host


def _bind(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Callable[[Any], Result]:
    values = _resolve(arguments)
    return lambda item: function(_resolve(item), *values)


_PLAIN = frozenset([int, float, bool, str, type(None), np.ndarray])


def _resolve(value: Any) -> Any:
    """Put values in the place of Refs. What holds none is returned as it is, which is quicker."""
    if isinstance(value, Ref):
        return value.value
    if type(value) is dict:
        return {key: _resolve(item) for key, item in value.items()}
    if not isinstance(value, (list, tuple)):
        return value
    items = None
    for index, item in enumerate(value):
        if type(item) not in _PLAIN and (resolved := _resolve(item)) is not item:
            items = items or list(value)
            items[index] = resolved
    if items is None:
        return value
    return tuple.__new__(type(value), items) if isinstance(value, tuple) else items
