"""Start a tree with its trunk, and leave the other nodes on the shelves."""

import numpy as np

from windfirm.forest.channels import note_means
from windfirm.forest.criteria import decrease
from windfirm.forest.cuts import RANDOM, Cuts, propose
from windfirm.forest.dense import judge
from windfirm.forest.drawing import draw, put_back
from windfirm.forest.parting import note_split
from windfirm.forest.ranks import Source
from windfirm.forest.shelves import branch, full_shelves, plant, seed_of, take_from_stack
from windfirm.forest.state import (
    ABOVE,
    BELOW,
    DRAFT,
    END,
    SHELF,
    STACK,
    START,
    TARGET,
    TOTAL,
    Crop,
    Node,
    Rules,
    Split,
    Targets,
    Work,
)
from windfirm.forest.tiles import Batch
from windfirm.forest.tree import HEADER
from windfirm.forest.trunks.masks import (
    NODES,
    RIGHT,
    Mask,
    Masks,
    choose_left,
    choose_rest,
    list_rows,
    mask_at,
    range_in,
    take_all,
)
from windfirm.jit import inline, routine
from windfirm.simd.chance import key_from
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import as_word, wide
from windfirm.simd.single import LANES, first, load, splat, store, whole


@routine
def plant_trunk(
    masks: Masks, source: Source, targets: Targets, rules: Rules, crop: Crop, work: Work, tree: int
) -> None:
    """Plant a tree, and split its large nodes wherever the first candidates can."""
    never_inline()
    columns = masks.columns
    right = mask_at(masks, RIGHT)
    plant(targets, rules, crop, work, tree)
    for index in steps(0, masks.n_nodes, 1):
        masks.starts[index] = -1
    take_all(columns, mask_at(masks, NODES))
    masks.starts[0] = passed = 0
    while passed < work.filled[STACK] and not full_shelves(work):
        draft = (STACK * SHELF + passed) * DRAFT
        start, end = wide(work.drafts[draft + START]), wide(work.drafts[draft + END])
        mask, passed = (
            mask_at(masks, NODES + start // columns.least),
            passed + 1,
        )
        if end - start < columns.least:
            continue
        node = _describe(mask, work, start, end, key_from(seed_of(crop.seeds[tree], work, draft)))
        split, turn = _search(masks, mask, rules, work, node, crop.n_features)
        fall = decrease(rules, node.weight, node.spread, split.gain)
        if split.score < 0 or fall < rules.min_decrease * work.scales[TOTAL]:
            continue
        left = mask_at(masks, turn)
        middle = end - choose_rest(columns, mask, left, right)
        masks.starts[start // columns.least] = -1
        _keep(masks, left, work, start, middle)
        _keep(masks, right, work, middle, end)
        passed -= 1
        slot = take_from_stack(work, passed)
        draft, work.falls[slot] = slot * DRAFT, fall
        work.drafts[draft + BELOW], work.drafts[draft + ABOVE] = as_word(split.threshold), -1
        note_split(source, work, draft, split.feature, split.missing, middle)
        branch(targets.labelled, rules, source, work, crop.words, crop.starts[tree] + HEADER, slot)
    for index in steps(0, masks.n_nodes, 1):
        if masks.starts[index] >= 0:
            list_rows(
                columns,
                mask_at(masks, NODES + index),
                work,
                masks.starts[index],
            )


@inline
def _describe(mask: Mask, work: Work, start: int, end: int, key: int) -> Node:
    """Give each class of the node a channel."""
    n_sums = 0
    for c in steps(0, mask.n_classes, 1):
        share = np.float32(mask.sizes[c]) / np.float32(end - start)
        note_means(work, n_sums, splat(0), splat(share))
        n_sums += int(mask.sizes[c] > 0)
    return Node(start, end, n_sums, n_sums, float(end - start), 1.0, key)


@inline
def _search(
    masks: Masks, mask: Mask, rules: Rules, work: Work, node: Node, n_features: int
) -> tuple[Split, int]:
    """Try the node's first candidates, one a lane; return the best split and its turn."""
    columns = masks.columns
    batch = Batch(0, False, rules.max_features, LANES, 0, LANES)
    draw(work, node.key, n_features, 0, batch.used)
    store(work.low, 0, splat(np.inf))
    store(work.high, 0, splat(-np.inf))
    store(work.gaps, 0, splat(0))
    for channel in steps(0, node.n_sums, 1):
        store(work.left, channel * LANES, splat(0))
    cuts = Cuts(RANDOM, 1, 1, False)
    # Each column is swept twice in a row, while it is in the cache.
    for k in steps(0, batch.used, 1):
        work.low[k], work.high[k] = range_in(columns, mask, work.features[k])
        cuts, left = (
            propose(work, batch, node, RANDOM, 0, False),
            mask_at(masks, k),
        )
        choose_left(columns, mask, work.features[k], work.cuts[k], left)
        at = k
        for c in steps(0, mask.n_classes, 1):
            if mask.sizes[c]:
                work.left[at], at = left.sizes[c], at + LANES
    best = judge(rules, work, node, batch, cuts, True, Split(-1.0, 0.0, 0, 0.0, 0, False))
    turn = first(load(work.features, 0) == whole(best.feature))
    put_back(work, n_features, batch.used)
    return best, turn


@inline
def _keep(masks: Masks, child: Mask, work: Work, start: int, end: int) -> None:
    """List a small child's rows. A large one keeps its mask, and shows its first and last label."""
    columns = masks.columns
    if end - start < columns.least:
        list_rows(columns, child, work, start)
        return
    index, labels, at = start // columns.least, TARGET * work.stride, start
    kept, masks.starts[index] = mask_at(masks, NODES + index), start
    for v in range(columns.n_vectors):
        kept.words[v] = child.words[v]
    for c in steps(0, child.n_classes, 1):
        kept.sizes[c] = child.sizes[c]
        if child.sizes[c]:
            work.amounts[labels + at] = work.amounts[labels + end - 1] = c
            at += child.sizes[c]
