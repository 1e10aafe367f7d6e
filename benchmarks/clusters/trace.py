"""Record a fit on one thread as phases: what is serial, what is parallel, and what would travel."""

import time
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

from dask.sizeof import sizeof

from windfirm.runtime import Ref, in_turn
from windfirm.runtime.threads import ThreadExecutor


@dataclass
class Phase:
    """The client works for `client` seconds, and then waits for one round of tasks."""

    client: float
    kind: str  # "stream", "sweep" or "step"
    tasks: list[float] = field(default_factory=list)
    # What every worker does first: alone, and spread over its threads.
    each_alone: float = 0.0
    each_spread: float = 0.0
    scattered: int = 0  # bytes that go from the client to a worker
    broadcast: list[int] = field(default_factory=list)  # what then goes to all others, by value
    returned: int = 0


class Recorder(ThreadExecutor):
    """Lets drivers split their work for `cores`, and runs the pieces one after another."""

    remote = True

    def __init__(self, watch, cores, phases):
        super().__init__(watch, 1)
        self._cores, self._phases = cores, phases
        self._sizes, self._sent = {}, set()
        self._prepared = Phase(0, "")
        self.idle_since = time.perf_counter()

    @property
    def width(self):
        return self._cores

    @property
    def n_workers(self):
        return self._cores

    def share(self, value):
        ref = super().share(value)
        self._sizes[ref] = sizeof(value)
        return ref

    def keep_each(self, function, items, *arguments, anywhere=False):
        values = self._round("sweep", function, list(items), arguments)
        self._phases[-1].returned = 0
        return [Ref(value) for value in values]

    def keep_everywhere(self, function, *arguments):
        phase = self._prepared
        phase.broadcast += self._send(arguments, "all")
        start = time.perf_counter()
        ref = Ref(
            self._on_each_worker(phase, lambda spread: self._call(function, spread, arguments))
        )
        self.idle_since += time.perf_counter() - start
        return ref

    def sweep(self, function, refs, *arguments):
        return self._round("sweep", function, refs, arguments)

    def _stream(self, function, specs, arguments):
        return enumerate(self._round("stream", function, specs, arguments))

    def _stepper(self, factory, parts, arguments):
        opened = []

        def step(messages):
            phase = self._begin("step", parts, (arguments, messages[-1]))
            if not opened:
                work = self._call(lambda _, *values: factory(*values), None, arguments)
                opened.extend(
                    [
                        work,
                        self._timed(phase, lambda p: self._call(work.open, p, (in_turn,)), parts),
                    ]
                )
                opening, phase.tasks = phase.tasks, []
            else:
                opening = [0.0] * len(parts)
            work, states = opened
            message = self._call(lambda value: value, messages[-1], ())
            common = self._on_each_worker(phase, lambda spread: work.advance(message, spread))
            results = self._timed(phase, lambda state: work.step(state, message, in_turn), states)
            phase.tasks = [a + b for a, b in zip(phase.tasks, opening, strict=True)]
            phase.returned = sizeof(results)
            self.idle_since = time.perf_counter()
            return common, results

        return SimpleNamespace(catch_up=step, close=opened.clear)

    def _call(self, function, item, arguments):
        return super().sweep(function, [item], *arguments)[0]

    def _round(self, kind, function, items, arguments):
        phase = self._begin(kind, items, arguments)
        results = self._timed(phase, lambda item: self._call(function, item, arguments), items)
        phase.returned = sizeof(results)
        self.idle_since = time.perf_counter()
        return results

    def _begin(self, kind, items, arguments):
        phase, self._prepared = self._prepared, Phase(0, "")
        phase.client, phase.kind = time.perf_counter() - self.idle_since, kind
        phase.scattered = sum(self._send([items, arguments], "one"))
        phase.broadcast += self._send(arguments, "all") if len(items) > 1 else []
        self._phases.append(phase)
        return phase

    def _send(self, value, whom):
        """Return the sizes of those values that have not yet gone to one worker, or to all."""
        if isinstance(value, list | tuple):
            return [size for item in value for size in self._send(item, whom)]
        if not isinstance(value, Ref) or (value, whom) in self._sent:
            return []
        self._sent.add((value, whom))
        return [self._sizes.get(value, 0)]

    @staticmethod
    def _timed(phase, function, items):
        results = []
        for item in items:
            start = time.perf_counter()
            results.append(function(item))
            phase.tasks.append(time.perf_counter() - start)
        return results

    def _on_each_worker(self, phase, work):
        inner = Phase(0, "")
        start = time.perf_counter()
        result = work(lambda function, items: self._timed(inner, function, items))
        phase.each_spread += sum(inner.tasks)
        phase.each_alone += time.perf_counter() - start - sum(inner.tasks)
        return result


def record(fit, cores):
    """Return the phases of `fit()`; the last has no tasks."""
    phases, recorders = [], []

    def outermost(watch, threads):
        if recorders:
            return ThreadExecutor(watch, 1)
        recorders.append(Recorder(watch, cores, phases))
        return recorders[0]

    with mock.patch("windfirm.runtime.selection.ThreadExecutor", outermost):
        fit()
    return [*phases, Phase(time.perf_counter() - recorders[0].idle_since, "sweep")]
