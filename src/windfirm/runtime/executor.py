"""What a driver may ask of the place where its work runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from windfirm.runtime.shards import Shards, ShardWork, Stepper
from windfirm.runtime.watch import Watch

Value = TypeVar("Value")
Result = TypeVar("Result")


class Ref(Generic[Value]):
    """A handle on a value that lives where work runs."""

    travels_as_recipe = False

    def __init__(self, value: Any = None) -> None:
        self.value = value


class Executor(ABC):
    """Runs a driver's tasks.

    A task is a module-level function that gives the same result however often it runs. Refs
    among its arguments, also inside lists, tuples and dicts, arrive as their values, which it
    must not change.
    """

    remote: bool

    def __init__(self, watch: Watch) -> None:
        self.watch = watch

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of threads: advice for splitting work, which must not change a result."""

    @property
    def n_workers(self) -> int:
        """The number of processes among which data can be divided."""
        return 1

    @abstractmethod
    def share(self, value: Value) -> Ref[Value]:
        """Offer a value of the client's to the tasks that will need it."""

    @abstractmethod
    def adopt(self, pieces: Sequence[Any]) -> list[Ref[Any]]:
        """Compute the `partitions` of Dask collections, and leave them where work runs."""

    @abstractmethod
    def keep_each(
        self,
        function: Callable[..., Result],
        items: Iterable[Any],
        *arguments: Any,
        anywhere: bool = False,
    ) -> list[Ref[Result]]:
        """Compute `function(item, *arguments)` for each item, and leave it where work runs.

        Each runs beside the first Ref in its item or, with `anywhere`, on the workers in turn.
        """

    def keep(self, function: Callable[..., Result], *arguments: Any) -> Ref[Result]:
        """Compute `function(*arguments)` beside its first argument, and leave it there."""
        return self.keep_each(function, arguments[:1], *arguments[1:])[0]

    @abstractmethod
    def keep_everywhere(self, function: Callable[..., Result], *arguments: Any) -> Ref[Result]:
        """Let each process that needs `function(spread, *arguments)` compute it, once.

        `spread(function, items)` maps over that process's threads.
        """

    @abstractmethod
    def fetch(self, ref: Ref[Value]) -> Value:
        """Bring a value to the client."""

    def neighbours(self, refs: Sequence[Ref[Any]]) -> list[list[int]]:
        """Group the indices of `refs` such that one task can take a group where it lies."""
        return [list(range(len(refs)))]

    def wait(self, refs: Sequence[Ref[Any]]) -> None:
        """Return once the values exist."""
        self.sweep(_ignore, refs)

    @abstractmethod
    def release(self, *refs: Ref[Any]) -> None:
        """Free values that no later task will be given."""

    def stream(
        self,
        function: Callable[..., Result],
        specs: Iterable[Any],
        *arguments: Any,
        label: str | None = None,
        supply: Callable[[Any], Ref[Any]] | None = None,
        window: int | None = None,
        foreign: bool = False,
    ) -> Iterator[tuple[int, Result]]:
        """Yield `(index, function(spec, *arguments))` for each spec, as they finish.

        Work with a `label` is shown as progress and kept in a job's checkpoint.

        With `supply`, the call is `function(spec, value, *arguments)`. The client asks
        `supply(spec)` for that value's Ref just in time, and releases it afterwards, so that only
        `window` of them (by default one a thread) exist at once.

        A `foreign` function runs code that may hold the GIL, so threads may give way to processes.
        """
        specs = list(specs)

        def run(due: list[Any]) -> Iterator[tuple[int, Result]]:
            if supply is None:
                return (self._stream_foreign if foreign else self._stream)(function, due, arguments)
            return self._stream_supplied(function, due, arguments, supply, window)

        return run(specs) if label is None else self._as_stage(label, specs, run)

    def map(
        self,
        function: Callable[..., Result],
        specs: Iterable[Any],
        *arguments: Any,
        label: str | None = None,
    ) -> list[Result]:
        """Return the results of `stream` in the order of the specs."""
        return in_order(self.stream(function, specs, *arguments, label=label))

    @abstractmethod
    def sweep(
        self, function: Callable[..., Result], refs: Sequence[Any], *arguments: Any
    ) -> list[Result]:
        """Return `function(block, *arguments)` for each resident block, in one round trip."""

    def shards(
        self,
        factory: Callable[..., ShardWork],
        parts: Sequence[Any],
        *arguments: Any,
        label: str = "steps",
        steps: int | None = None,
    ) -> Shards:
        """Open one shard for each part; each process serves its own with `factory(*arguments)`."""
        stepper = self._stepper(factory, list(parts), arguments)
        stage = self.watch.begin(label, steps, f"{label} {len(parts)}")
        return Shards(stepper, stage)

    def room(self) -> float:
        """The bytes that a fit may use on the smallest worker."""
        return float("inf")

    def fits(self, nbytes: float) -> bool:
        """Whether one worker has room for `nbytes`."""
        return nbytes <= self.room()

    def require(self, nbytes: float, what: str, advice: str) -> None:
        """Refuse work that one worker has no room for."""
        if not self.fits(nbytes):
            raise MemoryError(
                f"{what} needs {nbytes / 1e6:,.0f} MB on one worker, but the smallest worker has "
                f"room for {self.room() / 1e6:,.0f} MB; {advice}"
            )

    def offer_partial(self, build: Callable[[], Any]) -> None:
        """Tell a job how to make a model of the members finished so far."""
        self.watch.partial = build

    @abstractmethod
    def close(self) -> None:
        """Free everything that this executor placed."""

    @abstractmethod
    def _stream(
        self, function: Callable[..., Result], specs: list[Any], arguments: tuple[Any, ...]
    ) -> Iterator[tuple[int, Result]]: ...

    def _stream_foreign(
        self, function: Callable[..., Result], specs: list[Any], arguments: tuple[Any, ...]
    ) -> Iterator[tuple[int, Result]]:
        return self._stream(function, specs, arguments)

    @abstractmethod
    def _stepper(
        self, factory: Callable[..., ShardWork], parts: list[Any], arguments: tuple[Any, ...]
    ) -> Stepper: ...

    @abstractmethod
    def _stream_supplied(
        self,
        function: Callable[..., Result],
        specs: list[Any],
        arguments: tuple[Any, ...],
        supply: Callable[[Any], Ref[Any]],
        window: int | None,
    ) -> Iterator[tuple[int, Result]]: ...

    def _as_stage(
        self, label: str, specs: list[Any], run: Callable[[list[Any]], Iterator[tuple[int, Result]]]
    ) -> Iterator[tuple[int, Result]]:
        stage = self.watch.begin(label, len(specs), f"{label} {len(specs)}")
        missing = []
        for index in range(len(specs)):
            if stage.has(index):
                yield index, stage.recall(index)
                stage.advance()
            else:
                missing.append(index)
        for position, result in run([specs[index] for index in missing]):
            stage.record(missing[position], result)
            yield missing[position], result
            stage.advance()


def in_order(results: Iterable[tuple[int, Result]]) -> list[Result]:
    """Sort `(index, result)` pairs and drop the indices."""
    by_index = dict(results)
    return [by_index[index] for index in range(len(by_index))]


def _ignore(_: Any) -> None:
    pass
