"""Calibrate quantiles on rows that some extra trees never see.

The targets in a leaf vary with the signal as well as the noise, so their quantiles lie too far
apart. Where held-out targets fall among them says which level to ask for instead.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.data import Block, Dataset
from windfirm.forest.grove import Grove
from windfirm.forest.prediction import Walker, count_trees
from windfirm.forest.quantiles import draws_per_tree, pool_targets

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


def calibrate(data: Dataset, folds: Sequence[Any], groves: Sequence[Grove]) -> NDArray[np.float64]:
    """Return, for each output, the level to ask of the pool to get each of `LEVELS`."""
    pairs = zip(folds, groves, strict=True)
    ranks = np.concatenate([_ranks(data.executor.fetch(data.take(rows)), g) for rows, g in pairs])
    weight = None if data.weight is None else data.weight[np.concatenate(folds)]
    table = np.quantile(ranks, LEVELS, axis=0, weights=weight, method="inverted_cdf").T.copy()
    table[:, 0], table[:, -1] = 0, 1
    return table


def _ranks(block: Block, grove: Grove) -> NDArray[np.float64]:
    """Return where each target falls in its pool, from 0 to 1, with ties spread evenly."""
    walkers, answers = [Walker(grove)], grove.answers
    pool = pool_targets(block.X, walkers, draws_per_tree(walkers))
    # Targets are rounded as those in the leaves were, so that equal ones tie.
    stored = ((block.y.reshape(len(pool), -1) - answers.offset) * answers.scale).astype(np.float32)
    y = (stored.astype(np.float64) / answers.scale + answers.offset)[..., None]
    share = (np.arange(len(pool))[:, None] + 0.5) * 0.6180339887498949 % 1
    below, equal = np.count_nonzero(pool < y, axis=2), np.count_nonzero(pool == y, axis=2)
    return (below + share * (equal + 1)) / (pool.shape[2] + 1)


def levels_to_ask(levels: NDArray[np.float64], walkers: Sequence[Walker]) -> NDArray[np.float64]:
    """Return the calibrated levels for each output, averaged over the trees."""
    asked = np.zeros((len(walkers[0].grove.columns), len(levels)))
    for walker in walkers:
        table = walker.grove.calibration
        found = [np.interp(levels, LEVELS, row) for row in table] if len(table) else levels
        asked += len(walker.trees) * np.asarray(found)
    return asked / count_trees(walkers)
