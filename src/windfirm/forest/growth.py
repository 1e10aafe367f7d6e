"""Grow trees one after another: to their full depth, or best first when leaves are limited."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from windfirm.forest import dense, sparse
from windfirm.forest.channels import describe
from windfirm.forest.criteria import decrease
from windfirm.forest.packing import Sections, pack
from windfirm.forest.parting import part_rows
from windfirm.forest.ranks import Source, expect_values
from windfirm.forest.shelves import branch, plant, shelve, take_next
from windfirm.forest.state import (
    ABOVE,
    BELOW,
    DEPTH,
    DRAFT,
    END,
    FALL,
    FEATURE,
    KEPT,
    KEPT_DEPTH,
    KEPT_SEED,
    MADE,
    MIDDLE,
    MISSING,
    MISSING_LEFT,
    NODE,
    NONE_MISSING,
    QUESTION,
    SEED,
    START,
    TARGET,
    THRESHOLD,
    TOTAL,
    TREE,
    UNIT,
    WEIGHT,
    Crop,
    Dense,
    Rules,
    Sparse,
    Split,
    Targets,
    Work,
)
from windfirm.forest.tree import HEADER
from windfirm.jit import inline, kernel
from windfirm.simd.loops import steps
from windfirm.simd.memory import as_word, raw, wide
from windfirm.simd.single import LANES

# A kernel returns after visiting about this many values, so that Ctrl-C is heard.
EFFORT = 1 << 28
INLINED = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _by_layout(for_dense: Any, for_sparse: Any) -> Any:
    """Return a function that calls the one that suits its first argument."""

    def either(data: Any, *arguments: Any) -> Any:
        return (for_dense if isinstance(data, Dense) else for_sparse)(data, *arguments)

    @overload(either, strict=False, jit_options=INLINED)
    def choose(data: Any, *arguments: Any) -> Any:
        return for_dense if data.instance_class is Dense else for_sparse

    return either


_search = _by_layout(dense.search, sparse.search)
_fetch = _by_layout(dense.fetch, sparse.fetch)
_split_pair = _by_layout(dense.split_pair, sparse.split_pair)


def _kernel_for(layout: Any, name: str) -> Callable[..., bool]:
    """Return the kernel for dense or for sparse features.

    Numba compiles each level of inlined routines anew, so the loop stands in the kernel itself.
    """

    def grow(
        features: layout,
        origin: Source,
        outputs: Targets,
        rules: Rules,
        trees: Crop,
        scratch: Work,
        sections: Sections,
    ) -> bool:
        """Go on growing the crop, and tell whether it is finished."""
        data, source, targets = raw(features), raw(origin), raw(outputs)
        crop, work, room = raw(trees), raw(scratch), raw(sections)
        effort, seats = 0, 2 * rules.max_leaves
        while effort < EFFORT and work.progress[TREE] < crop.n_trees:
            tree = work.progress[TREE]
            nodes = crop.starts[tree] + HEADER
            first, last = take_next(work)
            for slot in steps(first, last, 1):
                size = work.drafts[slot * DRAFT + END] - work.drafts[slot * DRAFT + START]
                effort += size * (rules.max_features + LANES)
                own = np.uint64(wide(work.drafts[slot * DRAFT + SEED]) << 32)
                work.random[0] = crop.seeds[tree] ^ own
                if size > 2 or not _settle_pair(data, targets, rules, work, slot):
                    _split(data, source, targets, rules, work, slot)
            for slot in steps(first, last, 1):
                if work.drafts[slot * DRAFT + MIDDLE]:
                    branch(targets.labelled, rules, source, work, crop.words, nodes, slot)
            if first < last:
                continue

            node = depth = seed = 0
            if not work.progress[MADE]:
                effort += crop.n_rows * LANES
                crop.words[nodes], crop.words[nodes + 1] = (
                    0,
                    ~plant(targets, rules, crop, work, tree),
                )
                work.progress[MADE] = 1
                for i in steps(0, seats * (2 + KEPT), 1):
                    work.waiting[i] = -1
            elif work.progress[MADE] < seats - 1 and work.waiting[1] >= 0:
                node = _take_best(work, seats)
                kept = 2 * seats + KEPT * node
                depth, seed = (
                    int(work.waiting[kept + KEPT_DEPTH]),
                    int(work.waiting[kept + KEPT_SEED]),
                )
            else:
                pack(targets, rules, crop, work, room, tree)
                work.progress[TREE], work.progress[MADE] = tree + 1, 0
                continue
            start, end = wide(crop.words[nodes + 2 * node]), ~wide(crop.words[nodes + 2 * node + 1])
            shelve(targets.labelled, rules, work, node, depth, seed, start, end)
        return work.progress[TREE] == crop.n_trees

    grow.__name__ = grow.__qualname__ = name
    return kernel(grow)


grow_dense, grow_sparse = _kernel_for(Dense, "grow_dense"), _kernel_for(Sparse, "grow_sparse")


@inline
def _split(
    data: Any, source: Source, targets: Targets, rules: Rules, work: Work, slot: int
) -> None:
    """Find a draft's best split and part its rows or, in best-first growth, let it wait."""
    draft, seats = slot * DRAFT, 2 * rules.max_leaves
    start, end = wide(work.drafts[draft + START]), wide(work.drafts[draft + END])
    kept = 2 * seats + KEPT * work.drafts[draft + NODE]
    if seats and work.waiting[kept + FALL] >= 0:
        fall, threshold = work.waiting[kept + FALL], work.waiting[kept + THRESHOLD]
        feature, missing = int(work.waiting[kept + FEATURE]), int(work.waiting[kept + MISSING])
        split = Split(0.0, 0.0, feature, threshold, missing, False)
    else:
        node = describe(targets, rules, work, start, end)
        if node.spread == 0:
            return
        split = _search(data, rules, work, node, targets.labelled)
        fall = decrease(rules, node, split.gain)
        if split.score < 0 or fall < rules.min_decrease * work.scales[TOTAL]:
            return
        if seats:
            _wait(work, kept, draft, split, fall)
            _enter(work, seats + work.drafts[draft + NODE], fall)
            return

    work.drafts[draft + BELOW], work.drafts[draft + ABOVE] = as_word(split.threshold), -1
    _fetch(data, rules, work, start, end, split, draft)
    if work.drafts[draft + ABOVE] >= 0:
        expect_values(source, split.feature, work.drafts[draft + BELOW], work.drafts[draft + ABOVE])
    middle = part_rows(rules, work, start, end, split)
    # A missing value that the node never saw follows most of the rows.
    missing_left = (split.missing == MISSING_LEFT) | (
        (split.missing == NONE_MISSING) & (middle - start > end - middle)
    )
    work.drafts[draft + QUESTION] = 2 * split.feature + int(missing_left)
    work.drafts[draft + MIDDLE], work.falls[slot] = middle, fall


@inline
def _settle_pair(data: Any, targets: Targets, rules: Rules, work: Work, slot: int) -> bool:
    """Try to finish a node of two rows without a search. A third of all splits are such."""
    # Without these, two rows with different targets are always split, by a short formula.
    limited = rules.logarithmic or rules.max_leaves or rules.min_weight or rules.min_decrease
    if limited or work.n_carried > TARGET + 1:
        return False
    draft = slot * DRAFT
    start = wide(work.drafts[draft + START])
    weights, values = WEIGHT * work.stride + start, TARGET * work.stride + start
    difference = np.float64(work.amounts[values] - work.amounts[values + 1])
    if difference == 0:
        return True
    one, other = np.float64(work.amounts[weights]), np.float64(work.amounts[weights + 1])
    # Extra trees give a weighted row the tree that repeats of it get, and repeats are searched.
    if rules.random and not one == other == work.scales[UNIT]:
        return False
    feature, swap = _split_pair(data, rules, work, start, draft)
    if feature < 0:
        return False
    for at in (start, weights, values):
        left, right = work.amounts[at + int(swap)], work.amounts[at + 1 - int(swap)]
        work.amounts[at], work.amounts[at + 1] = left, right
    work.drafts[draft + QUESTION], work.drafts[draft + MIDDLE] = 2 * feature, start + 1
    work.falls[slot] = one * other / (one + other) * (2 if targets.labelled else difference**2)
    return True


@inline
def _wait(work: Work, kept: int, draft: int, split: Split, fall: float) -> None:
    work.waiting[kept + FALL], work.waiting[kept + FEATURE] = fall, split.feature
    work.waiting[kept + THRESHOLD], work.waiting[kept + MISSING] = split.threshold, split.missing
    work.waiting[kept + KEPT_DEPTH] = work.drafts[draft + DEPTH]
    work.waiting[kept + KEPT_SEED] = work.drafts[draft + SEED]


@inline
def _enter(work: Work, seat: int, fall: float) -> None:
    """Seat a node in the tournament, where each pair's parent holds the larger fall."""
    work.waiting[seat] = fall
    while seat > 1:
        work.waiting[seat >> 1] = max(work.waiting[seat], work.waiting[seat ^ 1])
        seat >>= 1


@inline
def _take_best(work: Work, seats: int) -> int:
    seat = 1
    while seat < seats:
        seat = 2 * seat + int(work.waiting[2 * seat] < work.waiting[seat])
    _enter(work, seat, -1.0)
    return seat - seats
