"""Grow one tree as a draft: depth first, or best first when leaves are limited."""

from typing import Any

import numpy as np
from numba.extending import overload

from windfirm.forest import dense, sparse
from windfirm.forest.channels import describe
from windfirm.forest.criteria import decrease
from windfirm.forest.lanes import LANES
from windfirm.forest.loops import steps
from windfirm.forest.parting import part_rows
from windfirm.forest.pointers import as_word, raw, wide
from windfirm.forest.state import (
    ABOVE,
    AHEAD,
    BELOW,
    CHILD,
    DEPTH,
    DRAFT,
    END,
    MADE,
    MISSING_LEFT,
    NONE_MISSING,
    QUESTION,
    STACKED,
    START,
    TARGET,
    WEIGHT,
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
def plant(
    order: Vector[np.int32],
    weights: Vector[np.float32],
    targets: Targets,
    seed: np.uint64,
    work: Work,
) -> None:
    """Make a root of the rows in `order` that have weight."""
    size = _carry(raw(order), len(order), raw(weights), raw(targets), raw(work))
    n_features = len(work.importances)
    for i in range(n_features):
        work.features[i], work.importances[i] = i, 0
    for i in range(LANES):
        work.features[n_features + i] = 0
    for i in range(len(work.waiting)):
        work.waiting[i] = -1
    work.random[0] = seed
    work.progress[MADE] = work.progress[STACKED] = 1
    work.stack[0] = 0
    _draft_leaf(work, 0, 0, 0, size)


@inline
def _carry(order: Any, n_rows: int, weights: Any, targets: Targets, work: Work) -> int:
    size = 0
    for i in steps(0, n_rows, 1):
        work.rows[size], work.amounts[WEIGHT * work.stride + size] = order[i], weights[order[i]]
        size += int(weights[order[i]] > 0)
    for j in steps(size, size + AHEAD + LANES, 1):
        work.rows[j] = 0
    for c in steps(0, work.n_carried - TARGET, 1):
        place = (TARGET + c) * work.stride
        for j in steps(0, size, 1):
            if targets.labelled:
                work.amounts[place + j] = targets.labels[work.rows[j]]
            else:
                work.amounts[place + j] = targets.values[work.rows[j] * targets.width + c]
    return size


@kernel
def grow_dense(data: Dense, targets: Targets, rules: Rules, work: Work) -> bool:
    """Go on growing the planted tree, and tell whether it is finished."""
    return _grow(raw(data), raw(targets), rules, raw(work))


@kernel
def grow_sparse(data: Sparse, targets: Targets, rules: Rules, work: Work) -> bool:
    """The same as `grow_dense`, for sparse features."""
    return _grow(raw(data), raw(targets), rules, raw(work))


def _search(data: Any, *arguments: Any) -> Any:
    return (dense.search if isinstance(data, Dense) else sparse.search)(data, *arguments)


def _fetch(data: Any, *arguments: Any) -> Any:
    return (dense.fetch if isinstance(data, Dense) else sparse.fetch)(data, *arguments)


def _split_pair(data: Any, *arguments: Any) -> Any:
    return (dense.split_pair if isinstance(data, Dense) else sparse.split_pair)(data, *arguments)


def _choose_by_layout(function: Any, for_dense: Any, for_sparse: Any) -> None:
    @overload(function, strict=False, jit_options=INLINED)
    def choose(data: Any, *arguments: Any) -> Any:
        return for_dense if data.instance_class is Dense else for_sparse


_choose_by_layout(_search, dense.search, sparse.search)
_choose_by_layout(_fetch, dense.fetch, sparse.fetch)
_choose_by_layout(_split_pair, dense.split_pair, sparse.split_pair)


@inline
def _grow(data: Any, targets: Targets, rules: Rules, work: Work) -> bool:
    room = 2 * rules.max_leaves
    # Then two rows with different targets are always split, and their gain has a short formula.
    limited = rules.logarithmic or room or rules.min_weight or rules.min_decrease
    pairs = not limited and work.n_carried == TARGET + 1
    effort = 0
    while effort < EFFORT:
        if work.progress[STACKED]:
            work.progress[STACKED] -= 1
            index = wide(work.stack[work.progress[STACKED]])
        elif work.progress[MADE] < room - 1 and work.waiting[1] >= 0:
            index = _take_best(work, room)
        else:
            return True
        draft = index * DRAFT
        start, end = wide(work.drafts[draft + START]), wide(work.drafts[draft + END])
        effort += (end - start) * (rules.max_features + LANES)
        if work.drafts[draft + DEPTH] >= rules.max_depth or end - start < rules.min_split:
            continue
        if pairs and end - start == 2 and _settle_pair(data, targets, rules, work, start, draft):
            continue

        kept = 2 * room + 4 * index
        if room and work.waiting[kept] >= 0:
            fall, threshold = work.waiting[kept], work.waiting[kept + 2]
            feature, missing = int(work.waiting[kept + 1]), int(work.waiting[kept + 3])
            split = Split(0.0, 0.0, feature, threshold, missing, False)
        else:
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

        work.drafts[draft + BELOW], work.drafts[draft + ABOVE] = as_word(split.threshold), -1
        _fetch(data, rules, work, start, end, split, draft)
        middle = part_rows(work, start, end, split)
        # A missing value that the node never saw follows most of the rows.
        missing_left = (split.missing == MISSING_LEFT) | (
            (split.missing == NONE_MISSING) & (middle - start > end - middle)
        )
        _branch(work, draft, 2 * split.feature + int(missing_left), fall, start, middle, end)
    return False


@inline
def _settle_pair(
    data: Any, targets: Targets, rules: Rules, work: Work, start: int, draft: int
) -> bool:
    """Try to finish a node of two rows without a search. A third of all splits are such."""
    weights, values = WEIGHT * work.stride + start, TARGET * work.stride + start
    difference = np.float64(work.amounts[values] - work.amounts[values + 1])
    if difference == 0:
        return True
    one, other = np.float64(work.amounts[weights]), np.float64(work.amounts[weights + 1])
    # Extra trees give a weighted row the tree that repeats of it get, and repeats are searched.
    if rules.random and not one == other == rules.unit_weight:
        return False
    feature, swap = _split_pair(data, rules, work, start, draft)
    if feature < 0:
        return False
    fall = one * other / (one + other) * (2 if targets.labelled else difference * difference)
    for at in (start, weights, values):
        left, right = work.amounts[at + int(swap)], work.amounts[at + 1 - int(swap)]
        work.amounts[at], work.amounts[at + 1] = left, right
    _branch(work, draft, 2 * feature, fall, start, start + 1, start + 2)
    return True


@inline
def _branch(
    work: Work, draft: int, question: int, fall: float, start: int, middle: int, end: int
) -> None:
    """Give a node its children, and stack those of more than one row."""
    child, n_stacked = work.progress[MADE], work.progress[STACKED]
    depth = work.drafts[draft + DEPTH] + 1
    work.drafts[draft + CHILD], work.drafts[draft + QUESTION] = child, question
    work.importances[question >> 1] += fall
    _draft_leaf(work, child, depth, start, middle)
    _draft_leaf(work, child + 1, depth, middle, end)
    work.stack[n_stacked] = child + 1
    n_stacked += int(end - middle > 1)
    work.stack[n_stacked] = child
    work.progress[MADE], work.progress[STACKED] = child + 2, n_stacked + int(middle - start > 1)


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
