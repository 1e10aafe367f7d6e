"""Keep the nodes that wait to be split, and write those that have been into the tree.

Large nodes are split depth first. Small ones, which are most, are set aside by size and split
sixteen at a time. Each node has a seed of its own, so the order changes no split.

Until it is packed, a leaf holds its first row and the complement of its end.
"""

from typing import Any

import numpy as np

from windfirm.forest.ranks import Source, threshold_between
from windfirm.forest.state import (
    ABOVE,
    AHEAD,
    BELOW,
    DEPTH,
    DRAFT,
    END,
    MADE,
    MIDDLE,
    NODE,
    QUESTION,
    SEED,
    SHELF,
    STACK,
    START,
    TALLEST,
    TARGET,
    TOTAL,
    UNIT,
    WEIGHT,
    Crop,
    Rules,
    Targets,
    Work,
)
from windfirm.forest.tree import HEADER
from windfirm.jit import inline, routine
from windfirm.simd.gathering import gather
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import wide
from windfirm.simd.permuting import store_chosen
from windfirm.simd.single import (
    LANES,
    below,
    bits,
    count_bits,
    highest_bit,
    lane_numbers,
    load,
    lowest_bit,
    splat,
    sum_between,
    whole,
)


@routine
def plant(targets: Targets, rules: Rules, crop: Crop, work: Work, tree: int) -> None:
    """Set out the rows that have weight in a tree, and shelve its root."""
    never_inline()
    size, weights = 0, WEIGHT * work.stride
    for i in steps(0, crop.n_rows, LANES):
        rows, weight, inside = lane_numbers() + whole(i), splat(1), below(crop.n_rows - i)
        if targets.labelled:
            full = i + LANES <= crop.n_rows
            rows = load(crop.order, i) if full else gather(crop.order, 0, rows, inside)
        if not rules.even:
            weight = gather(crop.weights, tree * crop.n_rows, rows, inside)
        drawn = bits(inside & (splat(0) < weight))
        store_chosen(work.rows, size, rows, drawn)
        store_chosen(work.amounts, weights + size, weight, drawn)
        size += count_bits(drawn)
    for j in steps(size, size + AHEAD + LANES, 1):
        work.rows[j] = 0
    for c in steps(0, work.n_carried - TARGET, 1):
        place = (TARGET + c) * work.stride
        for j in steps(0, size, 1):
            if targets.labelled:
                work.amounts[place + j] = targets.labels[work.rows[j]]
            else:
                work.amounts[place + j] = targets.values[work.rows[j] * targets.width + c]
    for i in steps(0, crop.n_features, 1):
        work.importances[i] = 0
    for i in steps(0, crop.n_positions, 1):
        work.positions[i] = crop.positions[tree * crop.n_positions + i]
    work.scales[TOTAL] = sum_between(work.amounts, weights, weights + size)
    work.scales[UNIT] = 2.0 ** min(-crop.exponents[tree], 1000)
    root, work.progress[MADE] = crop.starts[tree] + HEADER, 1
    crop.words[root], crop.words[root + 1] = 0, ~size
    shelve(targets.labelled, rules, work, wide(0), wide(0), wide(0), wide(0), size)


@inline
def shelve(
    labelled: bool, rules: Rules, work: Work, node: int, depth: int, seed: int, start: int, end: int
) -> None:
    """Put a node in line, unless it is plain that it stays a leaf."""
    size, labels = end - start, TARGET * work.stride
    splittable = (size >= rules.min_split) & (depth < rules.max_depth)
    if labelled:
        splittable &= work.amounts[labels + start] != work.amounts[labels + end - 1]
    shelf = wide(work.shelf_for[min(size, TALLEST + 1)])
    draft = (shelf * SHELF + work.filled[shelf]) * DRAFT
    work.drafts[draft + NODE], work.drafts[draft + DEPTH] = node, depth
    work.drafts[draft + START], work.drafts[draft + END] = start, end
    work.drafts[draft + SEED], work.drafts[draft + MIDDLE] = seed, 0
    work.filled[shelf] += int(splittable)


@inline
def full_shelves(work: Work) -> int:
    """Return a bit for each shelf that must be cleared before more nodes are split."""
    return bits(whole(LANES - 1) < load(work.filled, 0)) & (1 << STACK) - 1


@inline
def take_from_stack(work: Work, place: int) -> int:
    """Take a draft from within the stack, whose top fills the gap, and return its slot."""
    work.filled[STACK] -= 1
    top, gap = STACK * SHELF + wide(work.filled[STACK]), STACK * SHELF + place
    for field in steps(0, DRAFT, 1):
        one, other = top * DRAFT + field, gap * DRAFT + field
        work.drafts[one], work.drafts[other] = work.drafts[other], work.drafts[one]
    return top


@inline
def take_next(work: Work) -> tuple[int, int]:
    """Return the run of drafts to split next, which is empty if none waits.

    The lowest full shelf goes first, so that none overflows. Otherwise the largest nodes do, whose
    children may yet fill the others.
    """
    filled, full = load(work.filled, 0), full_shelves(work)
    shelf = lowest_bit(full) if full else highest_bit(bits(whole(0) < filled) | 1)
    count = min(wide(work.filled[shelf]), 1 if shelf == STACK else LANES)
    work.filled[shelf] -= count
    first = shelf * SHELF + wide(work.filled[shelf])
    return first, first + count


@inline
def branch(
    labelled: bool, rules: Rules, source: Source, work: Work, words: Any, nodes: int, slot: int
) -> None:
    """Write a split draft to the tree at `words[nodes:]`, and shelve its children.

    At most one of them shares its shelf, so they overwrite no later draft of the same run.
    """
    draft, child = slot * DRAFT, work.progress[MADE]
    start, middle = wide(work.drafts[draft + START]), wide(work.drafts[draft + MIDDLE])
    end, depth = wide(work.drafts[draft + END]), work.drafts[draft + DEPTH] + 1
    question, threshold = work.drafts[draft + QUESTION], work.drafts[draft + BELOW]
    if work.drafts[draft + ABOVE] >= 0:
        threshold = threshold_between(source, question >> 1, threshold, work.drafts[draft + ABOVE])
    parent, seed = nodes + 2 * work.drafts[draft + NODE], wide(work.drafts[draft + SEED])
    words[parent], words[parent + 1] = threshold, child >> 1 << work.shift | question
    if not work.shift:
        words[parent + 1], work.questions[child >> 1] = child >> 1, question
    work.importances[question >> 1] += work.falls[slot]
    work.progress[MADE], at = child + 2, nodes + 2 * child
    words[at], words[at + 1], words[at + 2], words[at + 3] = start, ~middle, middle, ~end
    if end - start == 2:
        return
    seed = seed * 741103597 + 1 & 0x7FFFFFFF
    shelve(labelled, rules, work, child + 1, depth, seed ^ 0x2545F491, middle, end)
    shelve(labelled, rules, work, child, depth, seed, start, middle)


@inline
def seed_of(tree_seed: np.uint64, work: Work, draft: int) -> np.uint64:
    """Return the seed of a draft's random choices."""
    return tree_seed ^ np.uint64(wide(work.drafts[draft + SEED]) << 32)
