"""A grove: trees that share one encoding of features and answers. A forest has one or more."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.forest.builder import Harvest
from windfirm.forest.encoding import Encoding
from windfirm.forest.targets import Answers
from windfirm.forest.tree import Words


class Grove(NamedTuple):
    """Trees, with what is needed to feed them and to read their answers."""

    encoding: Encoding
    answers: Answers
    columns: NDArray[np.int32]  # the forest's output or class for each column of answers
    trees: tuple[Words, ...]
    seeds: NDArray[np.uint64]
    importances: NDArray[np.float64]  # summed over the trees
    calibration: NDArray[np.float64]  # for quantiles; without rows where there is none


def empty_grove(encoding: Encoding, answers: Answers, n_features: int) -> Grove:
    """Return a grove without trees."""
    columns, seeds = np.arange(len(answers.offset), dtype=np.int32), np.empty(0, np.uint64)
    return Grove(encoding, answers, columns, (), seeds, np.zeros(n_features), np.empty((0, 0)))


def add_trees(
    groves: tuple[Grove, ...], empty: Grove, harvests: Sequence[Harvest], seeds: Sequence[int]
) -> tuple[Grove, ...]:
    """Add trees grown for the `empty` grove, to the last grove if that reads data alike."""
    if not harvests:
        return groves
    grove = empty
    if groves and _equal(groves[-1][:3], empty[:3]):
        groves, grove = groves[:-1], groves[-1]
    importances = grove.importances.copy()
    for harvest in harvests:
        importances[harvest.features] += harvest.importances
    trees = (*grove.trees, *(tree for harvest in harvests for tree in harvest.trees))
    all_seeds = np.concatenate([grove.seeds, np.array(seeds, np.uint64)])
    return (*groves, empty._replace(trees=trees, seeds=all_seeds, importances=importances))


def _equal(a: Any, b: Any) -> bool:
    return all(map(_equal, a, b)) if isinstance(a, tuple) else np.array_equal(a, b)
