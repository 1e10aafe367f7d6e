"""Grow one tree as a draft: depth first, or best first when leaves are limited."""

from typing import Any

import numpy as np
from numba.extending import overload

from windfirm.forest import dense, sparse
from windfirm.forest.channels import describe
from windfirm.forest.criteria import decrease
from windfirm.forest.lanes import LANES
from windfirm.forest.pointers import raw, wide
from windfirm.forest.state import (
    CHILD,
    DEPTH,
    DRAFT,
    END,
    MISSING_LEFT,
    NONE_MISSING,
    QUESTION,
    START,
    Dense,
    Rules,
    Sparse,
    Split,
    Targets,
    Work,
)
from windfirm.jit import Vector, inline, kernel

# A kernel returns after visiting about this many values, so that Ctrl-C is heard.
EFFORT = 1 << 28
INLINED = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@kernel
def plant(order: Vector[np.int32], seed: np.uint64, work: Work) -> None:
    """Make a root of the rows in `order` that have weight."""
    size = 0
    for row in order:
        work.rows[size] = row
        size += int(work.weight[row] > 0)
    for j in range(size, size + 2 * LANES):
        work.rows[j] = 0
    n_features = len(work.importances)
    for i in range(n_features):
        work.features[i], work.importances[i] = i, 0
    for i in range(LANES):
        work.features[n_features + i] = 0
    for i in range(len(work.waiting)):
        work.waiting[i] = -1
    work.random[0] = seed
    work.progress[0] = work.progress[1] = 1
    work.stack[0] = 0
    _draft_leaf(work, 0, 0, 0, size)


@kernel
def grow_dense(data: Dense, targets: Targets, rules: Rules, work: Work) -> bool:
    """Go on growing the planted tree, and tell whether it is finished."""
    return _grow(raw(data), raw(targets), rules, raw(work))


@kernel
def grow_sparse(data: Sparse, targets: Targets, rules: Rules, work: Work) -> bool:
    """The same as `grow_dense`, for sparse features."""
    return _grow(raw(data), raw(targets), rules, raw(work))


def _search(data: Any, *arguments: Any) -> Split:
    return (dense.search if isinstance(data, Dense) else sparse.search)(data, *arguments)


def _partition(data: Any, *arguments: Any) -> int:
    return (dense.partition if isinstance(data, Dense) else sparse.partition)(data, *arguments)


def _choose_by_layout(function: Any, for_dense: Any, for_sparse: Any) -> None:
    @overload(function, strict=False, jit_options=INLINED)
    def choose(data: Any, *arguments: Any) -> Any:
        return for_dense if data.instance_class is Dense else for_sparse


_choose_by_layout(_search, dense.search, sparse.search)
_choose_by_layout(_partition, dense.partition, sparse.partition)


@inline
def _grow(data: Any, targets: Targets, rules: Rules, work: Work) -> bool:
    n_nodes, n_stacked = work.progress[0], work.progress[1]
    room = 2 * rules.max_leaves
    effort = 0
    while effort < EFFORT:
        if n_stacked:
            n_stacked -= 1
            index = wide(work.stack[n_stacked])
        elif n_nodes < room - 1 and work.waiting[1] >= 0:
            index = _take_best(work, room)
        else:
            return True
        draft = index * DRAFT
        depth = work.drafts[draft + DEPTH]
        start, end = wide(work.drafts[draft + START]), wide(work.drafts[draft + END])
        effort += (end - start) * (rules.max_features + LANES)

        kept = 2 * room + 4 * index
        if room and work.waiting[kept] >= 0:
            fall, threshold = work.waiting[kept], work.waiting[kept + 2]
            feature, missing = int(work.waiting[kept + 1]), int(work.waiting[kept + 3])
            split = Split(0.0, 0.0, feature, threshold, missing)
        else:
            if depth >= rules.max_depth or end - start < rules.min_split:
                continue
            node = describe(targets, rules, work, start, end)
            if node.spread == 0:
                continue
            split = _search(data, rules, work, node, targets.labelled)
            fall = decrease(rules, node, split.gain)
            if split.score < 0 or fall < rules.min_decrease:
                continue
            if room:
                work.waiting[kept], work.waiting[kept + 1] = fall, split.feature
                work.waiting[kept + 2], work.waiting[kept + 3] = split.threshold, split.missing
                _enter(work, room + index, fall)
                continue

        middle = _partition(data, rules, work, start, end, split, draft)
        for j in range(end - middle):
            work.rows[middle + j] = work.spill[j]
        # A missing value that the node never saw follows most of the rows.
        missing_left = (split.missing == MISSING_LEFT) | (
            (split.missing == NONE_MISSING) & (middle - start > end - middle)
        )
        work.drafts[draft + CHILD] = n_nodes
        work.drafts[draft + QUESTION] = 2 * split.feature + int(missing_left)
        work.importances[split.feature] += fall
        _draft_leaf(work, n_nodes, depth + 1, start, middle)
        _draft_leaf(work, n_nodes + 1, depth + 1, middle, end)
        work.stack[n_stacked] = n_nodes + 1
        n_stacked += int(end - middle > 1)
        work.stack[n_stacked] = n_nodes
        n_stacked += int(middle - start > 1)
        n_nodes += 2
        work.progress[0] = n_nodes
    work.progress[1] = n_stacked
    return False


@inline
def _draft_leaf(work: Work, index: int, depth: int, start: int, end: int) -> None:
    draft = index * DRAFT
    work.drafts[draft + CHILD], work.drafts[draft + DEPTH] = 0, depth
    work.drafts[draft + START], work.drafts[draft + END] = start, end


@inline
def _enter(work: Work, seat: int, fall: float) -> None:
    """Seat a node in the tournament, where each pair's parent holds the larger fall."""
    work.waiting[seat] = fall
    while seat > 1:
        work.waiting[seat >> 1] = max(work.waiting[seat], work.waiting[seat ^ 1])
        seat >>= 1


@inline
def _take_best(work: Work, room: int) -> int:
    seat = 1
    while seat < room:
        seat = 2 * seat + int(work.waiting[2 * seat] < work.waiting[seat])
    _enter(work, seat, -1.0)
    return seat - room
