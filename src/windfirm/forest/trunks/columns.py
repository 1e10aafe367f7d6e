"""Copy a small table by column, with the rows of each class in whole vectors of their own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.forest.reading import values_at
from windfirm.forest.state import Dense, Rules, Sparse, Targets
from windfirm.jit import OutVector, Vector, kernel
from windfirm.simd.loops import steps
from windfirm.simd.memory import aligned, raw
from windfirm.simd.single import LANES, load, store

# Smaller tables have no large nodes, and larger ones would be held twice.
FEWEST_ROWS, MOST_VALUES = 1 << 12, 1 << 20
# Fetching a row takes as long as sweeping this many values.
ROW_COST = 25


class Columns(NamedTuple):
    """A mask has a word for each vector, and a bit for each of its lanes."""

    n_vectors: int
    least: int  # the rows of the smallest node that is swept
    first_vector: Vector[np.int64]  # by class
    rows: Vector[np.int32]
    everything: Vector[np.int32]  # the mask of all rows
    values: Vector[np.float32]


def by_column(
    data: Dense | Sparse, targets: Targets, rules: Rules, order: NDArray[np.int32]
) -> Columns | None:
    """Return the columns, if trees that take each row once can use them."""
    if isinstance(data, Sparse) or data.has_levels or not (targets.labelled and rules.random):
        return None
    if rules.max_leaves or rules.max_features > min(LANES, data.n_features - 1):
        return None
    if not max(FEWEST_ROWS, LANES * targets.width) <= len(order) <= MOST_VALUES // data.n_features:
        return None
    sizes = np.bincount(targets.labels, minlength=targets.width)
    first_vector = np.cumsum([0, *-(-sizes // LANES)])
    spare = np.repeat(np.cumsum(sizes), -sizes % LANES)
    rows, taken = np.insert(order, spare, 0), np.insert(np.ones(len(order), bool), spare, False)
    values = aligned(len(rows) * data.n_features, np.float32)
    _transpose(data, rows, values)
    if np.isnan(values.min()):
        return None
    everything = np.packbits(taken, bitorder="little").view("<u2").astype(np.int32)
    least = max(len(order) * rules.max_features // ROW_COST, 4 * LANES)
    return Columns(len(everything), least, first_vector, rows, everything, values)


@kernel
def _transpose(features: Dense, rows: Vector[np.int32], values: OutVector[np.float32]) -> None:
    data = raw(features)
    for at in steps(0, len(rows), LANES):
        for feature in steps(0, data.n_features, 1):
            store(values, feature * len(rows) + at, values_at(data, load(rows, at), feature))
