"""Keep the splits of best-first growth in a tournament, until each is the best that is left.

`Work.waiting` has a seat for each node, where each pair's parent holds the larger fall in
impurity. After the seats, it keeps each node's split.
"""

from windfirm.forest.state import (
    DEPTH,
    FALL,
    FEATURE,
    KEPT,
    KEPT_DEPTH,
    KEPT_SEED,
    MISSING,
    NODE,
    SEED,
    THRESHOLD,
    Rules,
    Split,
    Work,
)
from windfirm.jit import inline
from windfirm.simd.loops import steps


@inline
def clear_seats(rules: Rules, work: Work) -> None:
    """Start a tree, for which nothing waits."""
    for i in steps(0, 2 * rules.max_leaves * (2 + KEPT), 1):
        work.waiting[i] = -1


@inline
def wait(rules: Rules, work: Work, draft: int, split: Split, fall: float) -> None:
    """Keep a draft's split, and seat its node."""
    kept = _kept(rules, work.drafts[draft + NODE])
    work.waiting[kept + FALL], work.waiting[kept + FEATURE] = fall, split.feature
    work.waiting[kept + THRESHOLD], work.waiting[kept + MISSING] = split.threshold, split.missing
    work.waiting[kept + KEPT_DEPTH] = work.drafts[draft + DEPTH]
    work.waiting[kept + KEPT_SEED] = work.drafts[draft + SEED]
    _enter(work, 2 * rules.max_leaves + work.drafts[draft + NODE], fall)


@inline
def take_best(rules: Rules, work: Work) -> tuple[int, int, int]:
    """Unseat the winner, and return its node, depth and seed."""
    seat, seats = 1, 2 * rules.max_leaves
    while seat < seats:
        seat = 2 * seat + int(work.waiting[2 * seat] < work.waiting[seat])
    _enter(work, seat, -1.0)
    kept = _kept(rules, seat - seats)
    return seat - seats, int(work.waiting[kept + KEPT_DEPTH]), int(work.waiting[kept + KEPT_SEED])


@inline
def recall(rules: Rules, work: Work, draft: int) -> tuple[Split, float]:
    """Return the split that a draft has waited with, and its fall; that is -1 if it has none."""
    if not rules.max_leaves:
        return Split(0.0, 0.0, 0, 0.0, 0, False), -1.0
    kept = _kept(rules, work.drafts[draft + NODE])
    feature, missing = int(work.waiting[kept + FEATURE]), int(work.waiting[kept + MISSING])
    split = Split(0.0, 0.0, feature, work.waiting[kept + THRESHOLD], missing, False)
    return split, work.waiting[kept + FALL]


@inline
def _kept(rules: Rules, node: int) -> int:
    return 4 * rules.max_leaves + KEPT * node


@inline
def _enter(work: Work, seat: int, fall: float) -> None:
    work.waiting[seat] = fall
    while seat > 1:
        work.waiting[seat >> 1] = max(work.waiting[seat], work.waiting[seat ^ 1])
        seat >>= 1
