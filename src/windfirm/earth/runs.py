"""Take the knot search's passes over many rows in runs, which threads can share.

The rows and levels alone fix the runs, since they show in the last bits of the sums.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from windfirm.earth.hinges import Spans
from windfirm.earth.pairs import SUMS_AT, TAKEN, Features, Pairs, Room, room_for_sums
from windfirm.earth.search import plan_passes, take_sums
from windfirm.earth.tally import sum_run
from windfirm.jit import OutCube, OutMatrix, kernel
from windfirm.runtime import Spares, Spread, even_runs, in_turn

# Each run has sums of its own to clear and add up, so it needs many more rows than there are bins.
SHORTEST_RUN, ROWS_A_LEVEL = 1 << 16, 128
MOST_RUNS = 16
# Threads share this many runs of passes before they meet.
WAVE = 32

_plan_passes, _sum_run = kernel(plan_passes), kernel(sum_run)


def count_runs(n_rows: int, most_levels: int) -> int:
    """Return a power of two, which most numbers of threads divide."""
    count = min(MOST_RUNS, n_rows // max(SHORTEST_RUN, ROWS_A_LEVEL * most_levels))
    return 1 << max(count.bit_length() - 1, 0)


class Runs:
    """The runs of a shard's rows, and room for their sums."""

    def __init__(self, features: Features, count: int, spread: Spread) -> None:
        n_features, n_rows = features.codes.shape
        self._runs, self._spread = even_runs(n_rows, count), spread
        n_passes = 1 if spread is in_turn else WAVE // count
        self._plans = np.empty((n_passes, TAKEN + n_features), np.int64)
        self._sums = room_for_sums(n_passes * count, features.layout[-1, SUMS_AT])

    def catch_up(
        self, features: Features, pairs: Pairs, spans: Spans, make_room: Callable[[], Room]
    ) -> None:
        """Take every pass that the wanted caches are due."""
        runs, plans, sums, rooms = self._runs, self._plans, self._sums, Spares[Room]()

        def add(task: tuple[int, int]) -> None:
            number, index = task
            run, own = runs[index], sums[number * len(runs) + index]
            with rooms.lend(make_room) as room:
                _sum_run(features, pairs, room, plans[number], run.start, run.stop, own)

        def take(group: slice) -> None:
            with rooms.lend(make_room) as room:
                due = plans[:count], sums, len(runs)
                _take_passes(features, pairs, room.work, *due, spans, group.start, group.stop)

        while count := _plan_passes(features, pairs, plans):
            self._spread(add, product(range(count), range(len(runs))))
            self._spread(take, even_runs(len(features.codes), len(runs)))


@kernel
def _take_passes(
    features: Features,
    pairs: Pairs,
    work: OutMatrix[np.float64],
    plans: OutMatrix[np.int64],
    sums: OutCube[np.float64],
    n_runs: int,
    spans: Spans,
    start: int,
    stop: int,
) -> None:
    for number in range(len(plans)):
        own = sums[number * n_runs : (number + 1) * n_runs]
        take_sums(features, pairs, work, plans[number], own, spans, start, stop)
