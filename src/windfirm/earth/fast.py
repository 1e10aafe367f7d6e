"""The queue of parents in FastMARS (Friedman 1993)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from windfirm.earth.shard import Findings


@dataclass
class _Record:
    gain: float = 0.0
    feature: int = -1
    searched: int = 0  # the step of its last search
    surveyed: int = 0  # the step of its last search over all features


class ParentQueue:
    """Ranks parents by their last gain, and lets those that wait rise a place a step."""

    def __init__(self, length: int, interval: int) -> None:
        self._length, self._interval = length, interval
        self._records: dict[int, _Record] = {}
        self._narrowed: set[int] = set()
        self._step = 0

    def next(self) -> list[tuple[int, int]]:
        """Return the parents to search, best first, each with its one feature or -1 for all."""
        records = self._records
        by_gain = sorted(records, key=lambda parent: (records[parent].gain, -parent))
        priority = {
            parent: rank + self._step - records[parent].searched
            for rank, parent in enumerate(by_gain)
        }
        chosen = sorted(by_gain, key=priority.__getitem__)[::-1][: self._length]
        self._narrowed = {
            parent
            for parent in chosen
            if self._step + 1 - records[parent].surveyed < self._interval and records[parent].gain
        }
        return [(p, records[p].feature if p in self._narrowed else -1) for p in chosen]

    def record(self, parents: Sequence[int], findings: Sequence[Findings]) -> bool:
        """Take in a step's results. Returns whether it searched everything."""
        self._step += 1
        gains = np.array([found.gains for found in findings])
        for position, shard in enumerate(gains.argmax(axis=0)):
            record = self._records.setdefault(parents[position], _Record())
            record.gain = float(gains[shard, position])
            record.feature = int(findings[shard].features[position])
            record.searched = self._step
            if parents[position] not in self._narrowed:
                record.surveyed = self._step
        complete = len(parents) == len(self._records) and not self._narrowed
        self._narrowed = set()
        return complete
