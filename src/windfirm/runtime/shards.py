"""Shards that keep state between steps, and the host that serves them in one process."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

from windfirm.runtime.spreading import Spread, in_turn
from windfirm.runtime.watch import Stage


class Stepper(Protocol):
    """An executor's side of sharded work."""

    def catch_up(self, messages: Sequence[Any]) -> tuple[Any, list[Any]]:
        """Take the shards through the messages that they lack; give their answers to the last."""

    def close(self) -> None:
        """Free the shards."""


class ShardWork(Protocol):
    """A method's side of sharded work. All state must follow from the parts and the messages."""

    def open(self, part: Any, spread: Spread, /) -> Any:
        """Return the state of one shard. `spread` has threads only for a process's lone shard."""

    def advance(self, message: Any, spread: Spread, /) -> Any:
        """Update what the shards of this process share; `spread` maps over its threads."""

    def step(self, state: Any, message: Any, spread: Spread, /) -> Any:
        """Update one shard and return its small result."""


class Shards:
    """The driver's handle on all shards."""

    def __init__(self, stepper: Stepper, stage: Stage) -> None:
        self._stepper = stepper
        self._stage = stage
        self._messages: list[Any] = []

    def step(self, message: Any) -> tuple[Any, list[Any]]:
        """Send `message` to every shard; return the common answer and each shard's own."""
        index = len(self._messages)
        self._messages.append(message)
        if self._stage.has(index):
            answers = self._stage.recall(index)
        else:
            answers = self._stepper.catch_up(self._messages)
            self._stage.record(index, answers)
        self._stage.advance()
        return answers

    def close(self) -> None:
        """Free the shards' state before the fit ends."""
        self._stepper.close()


class Host:
    """The shards of one process."""

    def __init__(self, work: ShardWork, spread: Spread, n_threads: int) -> None:
        self._work = work
        self._spread = spread
        self._lone_spread = spread if n_threads > 1 else in_turn
        self.states: dict[int, Any] = {}
        self.position = 0
        self.answers: tuple[Any, dict[int, Any]] = (None, {})

    def open(self, parts: dict[int, Any]) -> None:
        """Add shards, before the first message."""
        self.states.update(zip(parts, self._each(self._work.open, parts.values()), strict=True))

    def play(self, message: Any) -> None:
        """Take every shard through the next message."""
        common = self._work.advance(message, self._spread)
        results = self._each(self._work.step, self.states.values(), message)
        self.answers = common, dict(zip(self.states, results, strict=True))
        self.position += 1

    def _each(self, call: Callable[..., Any], items: Collection[Any], *rest: Any) -> list[Any]:
        if len(items) == 1:
            return [call(*items, *rest, self._lone_spread)]
        return self._spread(lambda item: call(item, *rest, in_turn), items)
