"""What the kernels that grow a tree are told, and the memory that they work in."""

from typing import NamedTuple

import numpy as np

from windfirm.jit import OutVector, Vector
from windfirm.simd.items import narrowest
from windfirm.simd.memory import aligned
from windfirm.simd.single import LANES

# A draft is a node that waits to be split, with its stretch of `Work.rows`. Once it is split, it
# has the row at which its right child starts; twice its feature, plus one if missing values go
# left; and either its threshold or the rows on both sides of that.
NODE, DEPTH, SEED, START, END, MIDDLE, QUESTION, BELOW, ABOVE, DRAFT = range(10)

# Drafts wait on the first shelf that takes their number of rows, or else in a stack.
SHELVES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
STACK, TALLEST = len(SHELVES), SHELVES[-1]
# A shelf is cleared once it can fill the lanes, and by then it has up to twice as many more.
SHELF = 3 * LANES + 1
# Twigs are small nodes that are searched side by side. They try at most so many drawn features.
MOST_TURNS = 4 * LANES

# The columns of `Work.amounts` that travel with the rows. Several outputs have a target each.
ROW, WEIGHT, TARGET = range(3)

# In `Work.progress`: trees finished and nodes made.
TREE, MADE = range(2)
# In `Work.scales`: the tree's total weight, and a weight of 1 as it is stored.
TOTAL, UNIT = range(2)
# In `Work.waiting`, for each node that has been searched.
FALL, FEATURE, THRESHOLD, MISSING, KEPT_DEPTH, KEPT_SEED, KEPT = range(7)

AHEAD = 96  # short rows are prefetched from so far on, and long ones from a third of that
PADDING = AHEAD + 2 * LANES
TILE = 1 << 17
CHUNK = TILE // LANES  # rows that are summed in float32 before their sums are added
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
    max_features: int
    max_depth: int
    max_leaves: int  # 0 for no limit
    min_split: int
    min_leaf: int
    min_weight: float  # like `min_decrease`, for a total weight of 1
    min_decrease: float
    even: bool = False  # every row has a weight of 1


class Targets(NamedTuple):
    """What a tree predicts: one class label a row, or `width` numbers a row."""

    labelled: bool
    width: int
    labels: Vector[np.int32]
    values: Vector[np.float32]


class Dense(NamedTuple):
    """Rows of `row_size` words: `n_numbers` of float32, then any bit fields.

    A category is a code, which `Work.positions` places in the tree's order.
    """

    values: Vector[np.float32]
    n_features: int  # those that are searched
    n_numbers: int
    row_size: int
    has_levels: bool
    spots: Vector[np.int32]  # where in a row each feature lies
    first_level: Vector[np.int32]  # for each feature its start in `Work.positions`, or -1


class Sparse(NamedTuple):
    """Sparse features by row, and sorted by column and value, with scratch memory for a search."""

    n_features: int
    column_start: Vector[np.int32]
    entries: Vector[np.int64]  # keys of value and row
    row_start: Vector[np.int32]
    row_feature: Vector[np.int32]
    row_value: Vector[np.float32]
    hits: OutVector[np.int64]  # the candidates' entries in the node's rows, then room to sort
    found: OutVector[np.int64]  # their keys, by feature
    digits: OutVector[np.int32]
    drawn: OutVector[np.uint8]  # by feature: whether it is a candidate
    tally: OutVector[np.int32]  # by feature, all zero between nodes
    listed: OutVector[np.int32]  # the candidates
    bounds: OutVector[np.int32]  # their stretches of `found`
    place: OutVector[np.int32]  # by row: its place in the node, or -1
    channel: OutVector[np.int32]  # by place: its class's channel
    running: OutVector[np.float64]  # by channel
    queue: OutVector[np.float64]  # by lane: the feature, threshold and missing side of a cut


class Crop(NamedTuple):
    """The trees that one task grows, and where they go."""

    n_trees: int
    n_rows: int
    n_features: int
    n_positions: int
    order: Vector[np.int32]  # with labels: the rows, grouped by class
    seeds: Vector[np.uint64]
    weights: Vector[np.float32]  # by tree and row, unless they are even
    exponents: Vector[np.int64]  # true weights are the stored ones times 2 to this power
    positions: Vector[np.uint16]  # by tree and code
    words: OutVector[np.int32]  # one tree after another
    starts: OutVector[np.int64]
    importances: OutVector[np.float64]  # each tree's shares, summed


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
    spread: float  # how far a target lies from their centre, which is 0 in a pure node
    key: int  # of its random choices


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
    progress: OutVector[np.int64]
    scales: OutVector[np.float64]
    drafts: OutVector[np.int32]
    falls: OutVector[np.float64]  # by draft
    shelf_for: OutVector[np.int32]  # by number of rows
    filled: OutVector[np.int32]  # by shelf
    shift: int  # as in a stored tree, but 0 where the tree might outgrow it
    questions: OutVector[np.int32]  # in that case, by pair of children
    waiting: OutVector[np.float64]  # best-first growth: a tournament, then a split for each node
    importances: OutVector[np.float64]
    features: OutVector[np.int32]  # those searched, in order until a node draws its candidates
    swaps: OutVector[np.int32]  # by turn and lane
    positions: OutVector[np.uint16]
    # `amounts` has columns `stride` apart. The first `n_carried` are kept in order of node, then
    # of class. The others hold what rows add to channels, until the search is over.
    stride: int
    n_carried: int
    amounts: OutVector[np.float32]
    rows: OutVector[np.int32]  # the first column, as integers
    column: OutVector[np.float32]  # the first of the others: the splitting feature in the node
    sides: OutVector[np.int32]  # a bit for each of the node's rows: whether it goes left
    # By channel: its stretch of the node's rows and its place in `amounts`; its total; and its
    # mean in each lane, as it is in `amounts` and before centring.
    first: OutVector[np.int64]
    last: OutVector[np.int64]
    place: OutVector[np.int64]
    total: OutVector[np.float64]
    centre: OutVector[np.float32]
    mean: OutVector[np.float32]
    # By lane: the candidates' values, their range, and whether some are missing.
    tile_size: int
    tile: OutVector[np.float32]
    low: OutVector[np.float32]
    high: OutVector[np.float32]
    gaps: OutVector[np.float32]
    cuts: OutVector[np.float32]
    left: OutVector[np.float32]  # by group of lanes, channel, vector of cuts and lane
    buckets: OutVector[np.int32]
    counts: OutVector[np.float32]  # histograms, all zero between nodes
    # Twigs: the most rows that they have; by row and lane, where the table holds it; and by
    # channel, row and lane, what it adds.
    twig_rows: int
    starts: OutVector[np.int32]
    shares: OutVector[np.float32]


def allocate(
    n_rows: int,
    n_features: int,
    n_positions: int,
    shift: int,
    twig_rows: int,
    targets: Targets,
    rules: Rules,
) -> Work:
    """Make the scratch memory for trees on up to `n_rows` rows. Unused pages cost nothing."""
    channels = targets.width + 2
    n_carried, stride = TARGET + (1 if targets.labelled else targets.width), n_rows + PADDING
    amounts = np.empty(2 * n_carried * stride, np.float32)
    groups = WIDEST_BATCH // LANES
    cuts = 2 * groups if rules.random else groups * (FEW_ROWS + 4)
    counts = aligned(0 if rules.random else channels * (MOST_BUCKETS + 1) * LANES, np.float32)
    counts.fill(0)
    # Holding a few candidates of every row spares two passes over the table. That pays where rows
    # are far longer.
    pitch = narrowest(rules.max_features)
    spares_a_pass = rules.max_features <= LANES and (4 if rules.random else 8) * pitch <= n_features
    tile_size = max(min(TILE, n_rows * WIDEST_BATCH), n_rows * pitch * spares_a_pass)
    n_drafts = STACK * SHELF + n_rows // LANES + 2
    shelf_for = np.searchsorted(SHELVES, np.arange(TALLEST + 2)).astype(np.int32)
    shelf_for[max(LANES, twig_rows) + 1 :] = STACK
    return Work(
        random=np.empty(1, np.uint64),
        progress=np.zeros(2, np.int64),
        scales=np.empty(2),
        drafts=np.empty(n_drafts * DRAFT, np.int32),
        falls=np.empty(n_drafts),
        shelf_for=shelf_for,
        filled=np.zeros(LANES, np.int32),
        shift=shift,
        questions=np.empty(n_rows, np.int32),
        waiting=np.empty(2 * rules.max_leaves * (2 + KEPT)),
        importances=np.empty(n_features),
        features=np.arange(n_features + LANES, dtype=np.int32),
        swaps=aligned(MOST_TURNS * LANES, np.int32),
        positions=np.empty(n_positions, np.uint16),
        stride=stride,
        n_carried=n_carried,
        amounts=amounts,
        rows=amounts[:stride].view(np.int32),
        column=amounts[n_carried * stride :],
        sides=np.empty(stride // LANES, np.int32),
        first=np.empty(channels, np.int64),
        last=np.empty(channels, np.int64),
        place=np.empty(channels, np.int64),
        total=np.empty(channels),
        centre=aligned(channels * LANES, np.float32),
        mean=aligned(channels * LANES, np.float32),
        tile_size=tile_size,
        tile=aligned(tile_size + LANES * LANES, np.float32),
        low=aligned(WIDEST_BATCH, np.float32),
        high=aligned(WIDEST_BATCH, np.float32),
        gaps=aligned(WIDEST_BATCH, np.float32),
        cuts=aligned(cuts * LANES, np.float32),
        left=aligned(cuts * channels * LANES, np.float32),
        buckets=aligned((BUCKET_ROWS + 1) * LANES, np.int32),
        counts=counts,
        twig_rows=twig_rows,
        starts=aligned(TALLEST * LANES, np.int32),
        shares=aligned((min(channels, TALLEST + 2) + 1) * twig_rows * LANES, np.float32),
    )


def narrowed(work: Work, n_rows: int) -> Work:
    """Lay the columns of a tree on so many rows end to end, so that they touch fewer pages."""
    stride = n_rows + PADDING
    return work._replace(stride=stride, column=work.amounts[work.n_carried * stride :])
