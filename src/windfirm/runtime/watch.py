"""What an onlooker sees of a fit and may do to it: progress, cancelling, a checkpoint."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from windfirm.runtime.checkpoint import Checkpoint


class Progress(NamedTuple):
    """How far the current stage of a fit has come; `total` is None where it is unknown."""

    stage: str
    done: int
    total: int | None

    @property
    def fraction(self) -> float:
        """The finished part of this stage, from 0 to 1."""
        return min(1.0, self.done / self.total) if self.total else 0.0


class Watch:
    """Links a running fit to its job and its progress bars."""

    def __init__(self) -> None:
        self.checkpoint: Checkpoint | None = None
        self.cancelled = False
        self.partial: Callable[[], Any] | None = None
        self.progress = Progress("starting", 0, None)
        self.listeners: list[Callable[[Progress], None]] = []
        self._begun: dict[str, int] = {}

    def check(self) -> None:
        """Raise if the fit has been cancelled."""
        if self.cancelled:
            raise CancelledError("the fit was cancelled")

    def report(self, progress: Progress) -> None:
        """Tell every listener."""
        self.progress = progress
        for listener in self.listeners:
            listener(progress)

    def begin(self, label: str, total: int | None, identity: str) -> "Stage":
        """Start a stage; `identity` sets its results apart from other stages' in a checkpoint."""
        self.report(Progress(label, 0, total))
        self._begun[identity] = count = self._begun.get(identity, 0) + 1
        return Stage(self, f"{identity} {count}")


class Stage:
    """A run of numbered results."""

    def __init__(self, watch: Watch, name: str) -> None:
        self._watch = watch
        self._name = name
        self._progress = watch.progress
        self._kept = watch.checkpoint.kept(name) if watch.checkpoint else frozenset()

    def has(self, index: int) -> bool:
        """Whether an earlier run left this result in the checkpoint."""
        return index in self._kept

    def recall(self, index: int) -> Any:
        """Read a result from the checkpoint."""
        assert self._watch.checkpoint
        return self._watch.checkpoint.read(self._name, index)

    def record(self, index: int, result: Any) -> None:
        """Keep a result, if there is a checkpoint."""
        if self._watch.checkpoint:
            self._watch.checkpoint.write(self._name, index, result)

    def advance(self) -> None:
        """Count one result as done."""
        label, done, total = self._progress
        self._progress = Progress(label, done + 1, total)
        self._watch.report(self._progress)


job_watch: ContextVar[Watch | None] = ContextVar("job_watch", default=None)
inside_task: ContextVar[bool] = ContextVar("inside_task", default=False)


def as_task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` such that a fit inside it stays local and on one thread."""
    token = inside_task.set(True)
    try:
        return function(*arguments)
    finally:
        inside_task.reset(token)


def current_watch() -> Watch | None:
    """The watch of the job that this thread drives; a fit inside a task is no part of it."""
    return None if inside_task.get() else job_watch.get()


def root_seed(random_state: Any) -> np.random.SeedSequence:
    """Return the seed from which all of a fit's seeds are spawned.

    As in scikit-learn, None draws from NumPy's global generator. A checkpoint keeps the seed of
    its first run.
    """
    if isinstance(random_state, int | np.integer) and random_state >= 0:
        return np.random.SeedSequence(int(random_state))
    source = np.random if random_state is None else random_state
    if not hasattr(source, "bytes"):
        raise ValueError(
            "random_state must be None, an integer of 0 or more, a RandomState or a Generator, "
            f"not {random_state!r}"
        )
    entropy = int.from_bytes(source.bytes(16))
    watch = current_watch()
    if watch and watch.checkpoint:
        stage = watch.begin("starting", None, "seed")
        if stage.has(0):
            entropy = stage.recall(0)
        else:
            stage.record(0, entropy)
    return np.random.SeedSequence(entropy)
