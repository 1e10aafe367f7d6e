"""What the knot search's kernels work on.

There is one cache for each pair of a parent and a feature. It depends only on that pair and the
basis, not on when it was opened or which pairs shared its passes, so every sharding agrees.
"""

from typing import NamedTuple

import numpy as np

from windfirm.jit import OutCube, OutMatrix, OutVector
from windfirm.simd.double import LANES
from windfirm.simd.memory import aligned

BLOCK_ROWS = 2048
UNOPENED = -1
# The columns of `layout`, which has a row a feature and a last row that ends the offsets.
N_BINS, SHIFT, KIND, KNOTS_AT, SUMS_AT, CACHE_AT = range(6)
NUMBER, LINEAR_ONLY, CATEGORY = range(3)
# The columns of `parents`.
TERM, SLOT, ENDSPAN, LEAST_ROWS = range(4)

# A plan describes one pass over the rows. Each lane multiplies a parent, its owner, by a vector,
# and reads that parent's values where the lane of its source wrote them. A plan without lanes
# opens caches of the first owner. Last, each feature has a bit for each lane that it takes.
OWNERS, VECTORS, SOURCES, N_LANES = range(0, 4 * LANES, LANES)
TAKEN = N_LANES + 1


class Features(NamedTuple):
    """The binned features of a shard, and their caches."""

    codes: OutMatrix[np.uint32]
    layout: OutMatrix[np.int64]
    knots: OutVector[np.float64]
    caches: OutMatrix[np.float64]  # a row, or slot, for each parent
    seen: OutMatrix[np.int64]  # how many vectors each cache has taken in, or is planned to


class Pairs(NamedTuple):
    """The parents, how to evaluate them, the features wanted under each, and the basis."""

    parents: OutMatrix[np.int64]
    wanted: OutMatrix[np.bool_]
    factors: OutCube[np.float64]
    members: OutVector[np.bool_]
    columns: OutMatrix[np.float64]
    vectors: OutMatrix[np.float64]
    projections: OutMatrix[np.float64]


class Room(NamedTuple):
    """One thread's scratch memory."""

    work: OutMatrix[np.float64]
    panel: OutVector[np.float64]
    values: OutMatrix[np.float64]
    rows: OutVector[np.uint32]


def make_room(n_rows: int, widest: int) -> Room:
    """Allocate for caches whose records have up to `widest` entries."""
    block = min(BLOCK_ROWS, n_rows)
    panel = aligned(LANES * block, np.float64)
    return Room(np.empty((3, widest)), panel, np.empty((LANES, block)), np.empty(block, np.uint32))


def room_for_sums(count: int, n_bins: int) -> OutCube[np.float64]:
    """Allocate `count` tables with two vectors for each bin."""
    return aligned(count * n_bins * 2 * LANES, np.float64).reshape(count, n_bins, -1)
