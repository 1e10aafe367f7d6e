"""Calibrate quantiles on rows that some extra trees never see.

The targets in a leaf vary with the signal as well as the noise, so their quantiles lie too far
apart. Where held-out targets fall among them says which level to ask for instead.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.data import Dataset
from windfirm.forest.grove import Grove
from windfirm.forest.prediction import Walker, count_trees
from windfirm.forest.quantiles import GOLDEN, draws_per_tree, pool_targets

LEVELS = np.linspace(0, 1, 201)
HELD_OUT = 2000
FOLDS = 5
FEWEST_ROWS = 50
TREES_IN_FOLD = 32


def choose_folds(n_rows: int, weight: Any, seed: int) -> tuple[NDArray[np.intp], ...]:
    """Return disjoint sets of rows to hold out: about `HELD_OUT` in all, a fifth at most each."""
    rows = np.arange(n_rows) if weight is None else np.flatnonzero(weight)
    if len(rows) < FEWEST_ROWS:
        return ()
    size = min(HELD_OUT, len(rows) // FOLDS)
    shape = min(FOLDS, round(HELD_OUT / size)), size
    return tuple(np.sort(np.random.default_rng(seed).choice(rows, shape, replace=False)))


class Tally:
    """Counts where held-out targets fall in their pools, so that no tree of a fold is kept."""

    def __init__(self, data: Dataset, folds: Sequence[NDArray[np.intp]]) -> None:
        self._blocks = [data.executor.fetch(data.take(rows)) for rows in folds]
        # For each held-out row and output: the pool's targets below it, equal to it, and in all.
        self._counts = [np.zeros((3, len(rows), data.y[0].size), np.int64) for rows in folds]

    def add(self, fold: int, grove: Grove, first_tree: int) -> None:
        """Count the pool of some of a fold's trees, from its tree number `first_tree` on."""
        block, walkers, answers = self._blocks[fold], [Walker(grove)], grove.answers
        pool = pool_targets(block.X, walkers, draws_per_tree(walkers), first_tree)
        # Targets are rounded as those in the leaves were, so that equal ones tie.
        stored = (block.y.reshape(len(pool), -1) - answers.offset) * answers.scale
        y = (stored.astype(np.float32).astype(np.float64) / answers.scale + answers.offset)[
            ..., None
        ]
        below, equal, size = self._counts[fold]
        below += np.count_nonzero(pool < y, axis=2)
        equal += np.count_nonzero(pool == y, axis=2)
        size += pool.shape[2]

    def calibration(self) -> NDArray[np.float64]:
        """Return, for each output, the level to ask of the pool to get each of `LEVELS`."""
        below, equal, size = np.concatenate(self._counts, axis=1)
        # Ties are spread evenly.
        share = (np.arange(len(below))[:, None] + 0.5) * GOLDEN % 1
        ranks = (below + share * (equal + 1)) / (size + 1)
        weights = [block.weight for block in self._blocks]
        weight = None if weights[0] is None else np.concatenate(weights)
        table = np.quantile(ranks, LEVELS, axis=0, weights=weight, method="inverted_cdf")
        table[0], table[-1] = 0, 1
        return table.T.copy()


def levels_to_ask(levels: NDArray[np.float64], walkers: Sequence[Walker]) -> NDArray[np.float64]:
    """Return the calibrated levels for each output, averaged over the trees."""
    asked = np.zeros((len(walkers[0].grove.columns), len(levels)))
    for walker in walkers:
        table = walker.grove.calibration
        found = [np.interp(levels, LEVELS, row) for row in table] if len(table) else levels
        asked += len(walker.trees) * np.asarray(found)
    return asked / count_trees(walkers)
