"""What the kernels that grow a tree are told, and the memory that they work in."""

from typing import NamedTuple

import numpy as np

from windfirm.forest.lanes import LANES
from windfirm.jit import OutVector, Vector, inline

# A draft node is four words. A leaf, or a node not yet split, has no child and keeps its depth
# and its stretch of `Work.rows`. A split keeps twice its feature, plus one if missing values go
# left, and either its threshold or the rows on both sides of it.
DRAFT = 4
CHILD, DEPTH, START, END = range(DRAFT)
QUESTION, BELOW, ABOVE = DEPTH, START, END

# The columns of `Work.amounts` that travel with the rows. Several outputs have a target each.
ROW, WEIGHT, TARGET = range(3)

MADE, STACKED = range(2)

AHEAD = 32  # rows are prefetched from so far on
TILE = 1 << 19
WIDEST_BATCH = 16 * LANES
BUCKET_BATCH = 2 * LANES
MOST_BUCKETS = 256
BUCKET_ROWS = 64
FEW_ROWS = 32


class Rules(NamedTuple):
    """How to split and when to stop."""

    random: bool  # one random threshold a feature, not the best one
    logarithmic: bool  # entropy or Poisson deviance, not Gini or squared error
    positive: bool  # each child needs a positive sum of targets
    counting: bool  # weights differ, so `min_leaf` needs a count of its own
    max_features: int
    max_depth: int
    max_leaves: int  # 0 for depth-first growth
    min_split: int
    min_leaf: int
    min_weight: float
    min_decrease: float
    unit_weight: float = 1.0  # a weight of 1 as it is stored


class Targets(NamedTuple):
    """What a tree predicts: one class label a row, or `width` numbers a row."""

    labelled: bool
    width: int
    labels: Vector[np.int32]
    values: Vector[np.float32]


class Dense(NamedTuple):
    """Row-major features. A category is a code, which `positions` places in this tree's order."""

    values: Vector[np.float32]
    n_features: int
    has_missing: bool
    has_levels: bool
    first_level: Vector[np.int32]  # for each feature its start in `positions`, or -1
    positions: Vector[np.uint16]


class Sparse(NamedTuple):
    """Sparse features as entries sorted by column and value, with scratch memory for a search."""

    n_features: int
    column_start: Vector[np.int32]
    entry_row: Vector[np.int32]
    entry_feature: Vector[np.int32]
    entry_value: Vector[np.float32]
    row_start: Vector[np.int32]
    row_feature: Vector[np.int32]
    row_entry: Vector[np.int32]
    found: OutVector[np.int32]  # the candidates' entries in the node, and as much again to sort
    digits: OutVector[np.int32]
    drawn: OutVector[np.int32]  # by feature: whether it is a candidate
    place: OutVector[np.int32]  # by row: its place in the node, if it is there
    channel: OutVector[np.int32]  # by place: its class's channel
    running: OutVector[np.float64]  # by channel
    queue: OutVector[np.float64]  # by lane: the feature, threshold and missing side of a cut


class Node(NamedTuple):
    """The rows being split. Its channels are in `Work`.

    A channel is a sum to be taken over the rows left of a threshold: first one for each class
    present, or for each output and then the weight; last, if needed, the count.
    """

    start: int
    end: int
    n_sums: int
    n_channels: int
    weight: float
    spread: float  # how far a target lies from the first row's, which is 0 in a pure node


class Split(NamedTuple):
    """The best split so far. Scores are gains with ties broken at random; none is negative."""

    score: float
    gain: float
    feature: int
    threshold: float
    missing: int
    at_hand: bool  # `Work.column` holds the feature's values in the node


MISSING_RIGHT, MISSING_LEFT, NONE_MISSING = range(3)


class Work(NamedTuple):
    """Scratch memory for growing one tree at a time."""

    random: OutVector[np.uint64]
    progress: OutVector[np.int64]  # nodes made, nodes on the stack
    drafts: OutVector[np.int32]
    stack: OutVector[np.int32]
    waiting: OutVector[np.float64]  # best-first growth: a tournament, then a split for each node
    importances: OutVector[np.float64]
    features: OutVector[np.int32]  # a permutation, from which candidates are drawn
    # `amounts` has columns `stride` apart. The first `n_carried` are kept in order of node, then
    # of class. As many more hold what rows add to channels, and rows on their way to the right.
    stride: int
    n_carried: int
    amounts: OutVector[np.float32]
    rows: OutVector[np.int32]  # the first column, as integers
    column: OutVector[np.float32]  # the splitting feature, in the node's rows
    # By channel: its stretch of the node's rows and its place in `amounts`; its total; and its
    # mean, as it is in `amounts` and before centring.
    first: OutVector[np.int64]
    last: OutVector[np.int64]
    place: OutVector[np.int64]
    total: OutVector[np.float64]
    centre: OutVector[np.float32]
    mean: OutVector[np.float32]
    # By lane: the candidates' values, their range, and whether some are missing.
    tile_size: int
    tile: OutVector[np.float32]
    buckets: OutVector[np.int32]
    low: OutVector[np.float32]
    high: OutVector[np.float32]
    gaps: OutVector[np.float32]
    cuts: OutVector[np.float32]
    left: OutVector[np.float32]  # by group of lanes, channel, cut and lane


@inline
def narrowest(used: int) -> int:
    """Return the room that a row of so many candidates takes in a group of the tile."""
    return 4 if used <= 4 else 8 if used <= 8 else LANES


def _aligned(size: int, dtype: type) -> np.ndarray:
    """Allocate 32-bit items so that no vector of lanes straddles two cache lines."""
    padded: np.ndarray = np.empty(size + LANES, dtype)
    return padded[-padded.ctypes.data % 64 // 4 :][:size]


def allocate(n_rows: int, n_features: int, targets: Targets, rules: Rules) -> Work:
    """Make the scratch memory for trees on up to `n_rows` rows. Unused pages cost nothing."""
    channels = targets.width + 2
    n_carried, stride = TARGET + (1 if targets.labelled else targets.width), n_rows + AHEAD + LANES
    amounts = np.empty(2 * n_carried * stride, np.float32)
    groups = WIDEST_BATCH // LANES
    cuts = max(groups * (FEW_ROWS + 4), 4 * (MOST_BUCKETS + 1)) if not rules.random else 2 * groups
    # Holding a few candidates of every row spares a second pass over the far larger table.
    pitch = narrowest(rules.max_features)
    spares_a_pass = rules.max_features <= LANES and 4 * pitch <= n_features
    tile_size = max(min(TILE, n_rows * WIDEST_BATCH), n_rows * pitch * spares_a_pass)
    return Work(
        random=np.empty(1, np.uint64),
        progress=np.empty(2, np.int64),
        drafts=np.empty(2 * n_rows * DRAFT, np.int32),
        stack=np.empty(n_rows + 1, np.int32),
        waiting=np.empty(2 * rules.max_leaves * 6),
        importances=np.empty(n_features),
        features=np.empty(n_features + LANES, np.int32),
        stride=stride,
        n_carried=n_carried,
        amounts=amounts,
        rows=amounts[:stride].view(np.int32),
        column=np.empty(stride, np.float32),
        first=np.empty(channels, np.int64),
        last=np.empty(channels, np.int64),
        place=np.empty(channels, np.int64),
        total=np.empty(channels),
        centre=np.empty(channels, np.float32),
        mean=np.empty(channels, np.float32),
        tile_size=tile_size,
        tile=_aligned(tile_size + LANES * LANES, np.float32),
        buckets=_aligned(BUCKET_ROWS * LANES, np.int32),
        low=_aligned(WIDEST_BATCH, np.float32),
        high=_aligned(WIDEST_BATCH, np.float32),
        gaps=_aligned(WIDEST_BATCH, np.float32),
        cuts=_aligned(max(cuts, 1) * LANES, np.float32),
        left=_aligned(cuts * channels * LANES, np.float32),
    )
