"""Search a group of features for the best candidate, keeping the caches between steps."""

import functools
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.earth import grid, hinges, pairs, subsets
from windfirm.earth.basis import Basis
from windfirm.earth.candidate import Candidate, read_candidate
from windfirm.earth.rules import Rules
from windfirm.earth.runs import Runs, count_runs
from windfirm.earth.search import search_pairs
from windfirm.earth.targets import Targets
from windfirm.earth.terms import with_room
from windfirm.runtime import Spread

CACHE_BYTES = 2**30  # for all shards together; parents beyond it are worked out afresh each step
_CALL_CELLS = 2**29  # row and feature visits in one kernel call, so that Ctrl-C is heard
_MOST_PLANS = 32


class Findings(NamedTuple):
    """A shard's answer to one step: each searched parent's best, and the best of those."""

    gains: NDArray[np.float64]
    features: NDArray[np.int64]
    best: Candidate | None
    best_gain: float = 0.0


class Shard:
    """Binned features, from `first` on, and a slot of caches for each parent that fits."""

    def __init__(
        self,
        X: NDArray[Any],
        first: int,
        rules: Rules,
        spans: hinges.Spans,
        targets: Targets,
        spread: Spread,
    ) -> None:
        self.first, self.stop = first, first + X.shape[1]
        self._rules, self._spans = rules, spans
        n_outputs = self._n_outputs = len(targets.shift)
        kinds = rules.kinds[first : self.stop].tolist()
        categories = [kind == pairs.CATEGORY for kind in kinds]
        codes, bins = grid.bin_features(
            X, targets.rows, categories, len(rules.kinds) > grid.WIDE, spread
        )
        self._codes, self._bins = codes, bins
        self._capacity = 0
        n_rows = codes.shape[1]

        minspan = rules.minspan or hinges.auto_minspan(rules.minspan_odds, n_rows) - 1
        most_knots = n_rows // max(minspan, 1) + 2
        layout, knots_at, sums_at = [], 0, 0
        self._sizes = []
        for own, kind in zip(bins, kinds, strict=True):
            layout.append((own.size, own.shift, kind, knots_at, sums_at, 0))
            knots_at, sums_at = knots_at + len(own.knots), sums_at + own.size + 1
            entries = hinges.FIRST_KNOT + min(own.size, most_knots) * (kind == pairs.NUMBER)
            self._sizes.append(0 if kind == pairs.CATEGORY else entries * (hinges.DOT + n_outputs))
        self._layout = np.array([*layout, (0, 0, 0, knots_at, sums_at, 0)], np.int64)
        self._knots = np.concatenate([grid.scaled_knots(own) for own in bins])

        self._sums = pairs.room_for_sums(1, sums_at)
        self._n_runs = count_runs(n_rows, rules.most_levels)
        self._runs: Runs | None = None
        n_plans = max(1, min(_MOST_PLANS, _CALL_CELLS // codes.size))
        self._plans = np.empty((n_plans, pairs.TAKEN + len(bins)), np.int64)

    def search(
        self,
        basis: Basis,
        numbers: list[int],
        parents: NDArray[np.int64],
        wanted: NDArray[np.bool_],
        spread: Spread,
    ) -> Findings:
        """Score the `wanted` features under the parents with these numbers and descriptions."""
        if basis.size > self._capacity:
            self._reset(basis.size)
        gains, features = np.empty(len(numbers)), np.empty(len(numbers), np.int64)
        best: Candidate | None = None
        start, best_gain = 0, 0.0
        while start < len(numbers):
            slots = self._claim(numbers, start)
            batch = slice(start, start + len(slots))
            described, own = parents[batch].copy(), gains[batch]
            described[:, pairs.SLOT] = slots
            self._score(basis, described, wanted[batch], own, features[batch], spread)
            # Read the winner now: the next batch may take its slot.
            winner = int(own.argmax())
            if (gain := own.item(winner)) > best_gain:
                j, best_gain = features.item(start + winner), gain
                cache = self._features.caches[slots[winner], self._ends[j] : self._ends[j + 1]]
                best = read_candidate(numbers[start + winner], self.first + j, cache, self._bins[j])
            start = batch.stop
        return Findings(gains, features + self.first if self.first else features, best, best_gain)

    def _reset(self, n_terms: int) -> None:
        """Lay out empty caches, in which categories have room for `n_terms` and more."""
        has_levels = 0 in self._sizes
        self._capacity = self._rules.max_terms
        if has_levels:
            self._capacity = min(self._capacity, max(64, 4 * n_terms))
        record = subsets.DOTS + self._n_outputs + self._capacity
        sizes = zip(self._sizes, self._bins, strict=True)
        lengths = [hinges.HEAD + (size or own.size * record) for size, own in sizes]
        self._layout[:, pairs.CACHE_AT] = self._ends = ends = [*accumulate(lengths, initial=0)]
        share = CACHE_BYTES * len(self._bins) // len(self._rules.kinds)
        self._most_slots = max(1, share // (8 * ends[-1]))
        self._slots: dict[int, int] = {}
        width = max(max(own.size for own in self._bins) + hinges.FIRST_KNOT, record * has_levels)
        caches, seen = np.empty((1, ends[-1])), np.empty((1, len(self._bins)), np.int64)
        self._features = pairs.Features(self._codes, self._layout, self._knots, caches, seen)
        self._make_room = functools.partial(pairs.make_room, self._codes.shape[1], width)
        self._room = self._make_room()

    def _claim(self, numbers: list[int], start: int) -> list[int]:
        """Give slots to as many parents from `start` on as can have one at the same time."""
        slots, claimed = self._slots, []
        for position in range(start, len(numbers)):
            number = numbers[position]
            if number not in slots:
                if len(slots) < self._most_slots:
                    slot = self._new_slot()
                else:
                    # Take from a parent that is not searched; else keep reusing the newest slot.
                    victim = min(slots.keys() - numbers, default=next(reversed(slots)))
                    if slots[victim] in claimed:
                        break
                    slot = slots.pop(victim)
                slots[number] = slot
                self._features.seen[slot] = pairs.UNOPENED
            claimed.append(slots[number])
        return claimed

    def _new_slot(self) -> int:
        slot, features = len(self._slots), self._features
        if slot == len(features.caches):
            self._features = features._replace(
                caches=with_room(features.caches, slot, self._most_slots),
                seen=with_room(features.seen, slot, self._most_slots),
            )
        return slot

    def _score(
        self,
        basis: Basis,
        parents: NDArray[np.int64],
        wanted: NDArray[np.bool_],
        gains: NDArray[np.float64],
        best: NDArray[np.int64],
        spread: Spread,
    ) -> None:
        table, vectors = basis.table, basis.vectors[: basis.n_outputs + basis.size]
        due = pairs.Pairs(
            parents, wanted, table.factors, table.members, basis.columns, vectors, basis.projections
        )
        if self._n_runs > 1:
            self._runs = self._runs or Runs(self._features, self._n_runs, spread)
            self._runs.catch_up(self._features, due, self._spans, self._make_room)
        arguments = (
            self._features, due, self._room, self._plans, self._sums, *self._spans,
            self._rules.max_terms - basis.size, basis.rss / basis.n_rows, gains, best,
        )  # fmt: skip
        while not search_pairs(*arguments):
            pass
