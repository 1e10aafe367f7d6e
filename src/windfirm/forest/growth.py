"""Grow trees one after another: to their full depth, or best first when leaves are limited."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from windfirm.forest import dense, sparse
from windfirm.forest.channels import describe
from windfirm.forest.criteria import decrease
from windfirm.forest.packing import Sections, pack
from windfirm.forest.parting import note_split, part_rows
from windfirm.forest.ranks import Source
from windfirm.forest.shelves import branch, plant, seed_of, shelve, take_next
from windfirm.forest.state import (
    ABOVE,
    BELOW,
    DRAFT,
    END,
    MADE,
    MIDDLE,
    QUESTION,
    START,
    TARGET,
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
from windfirm.forest.tournament import clear_seats, recall, take_best, wait
from windfirm.forest.tree import HEADER
from windfirm.forest.trunks.growth import plant_trunk
from windfirm.forest.trunks.masks import Masks
from windfirm.forest.twigs.splitting import split_twigs
from windfirm.jit import inline, kernel
from windfirm.simd.chance import key_from
from windfirm.simd.loops import steps
from windfirm.simd.memory import as_word, raw, wide
from windfirm.simd.single import LANES

# A kernel returns after visiting about this many values, so that Ctrl-C is heard.
EFFORT = 1 << 28
# Fewer small nodes than this are quicker one by one.
FEWEST_TWIGS = 4
INLINED = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _by_kind(kind: type, for_kind: Any, for_others: Any) -> Any:
    """Return a function that calls, and compiles, only the one that suits its first argument."""

    def either(data: Any, *arguments: Any) -> Any:
        return (for_kind if isinstance(data, kind) else for_others)(data, *arguments)

    @overload(either, strict=False, jit_options=INLINED)
    def choose(data: Any, *arguments: Any) -> Any:
        return for_kind if getattr(data, "instance_class", None) is kind else for_others

    return either


def _plant_root(
    _: None, source: Source, targets: Targets, rules: Rules, crop: Crop, work: Work, tree: int
) -> None:
    plant(targets, rules, crop, work, tree)


_search = _by_kind(Dense, dense.search, sparse.search)
_split_twigs = _by_kind(Dense, split_twigs, sparse.split_twigs)
_fetch = _by_kind(Dense, dense.fetch, sparse.fetch)
_split_pair = _by_kind(Dense, dense.split_pair, sparse.split_pair)
_plant = _by_kind(Masks, plant_trunk, _plant_root)


def _kernel_for(layout: Any, for_trunks: Any, name: str) -> Callable[..., bool]:
    """Return the kernel for dense or for sparse features, with masks for trunks or with None.

    Numba compiles each level of inlined routines anew, so the loop stands in the kernel itself.
    """

    def grow(
        features: layout,
        masks: for_trunks,
        origin: Source,
        outputs: Targets,
        settings: Rules,
        trees: Crop,
        scratch: Work,
        sections: Sections,
    ) -> bool:
        """Go on growing the crop, and tell whether it is finished."""
        data, source, targets = raw(features), raw(origin), raw(outputs)
        rules, crop, work, room = raw(settings), raw(trees), raw(scratch), raw(sections)
        effort = 0
        while effort < EFFORT and work.progress[TREE] < crop.n_trees:
            tree = work.progress[TREE]
            nodes = crop.starts[tree] + HEADER
            first, last = take_next(work)
            searched = 0
            if _are_twigs(rules, work, first, last):
                searched = _split_twigs(
                    data,
                    source,
                    targets.labelled,
                    rules,
                    work,
                    crop.seeds[tree],
                    first,
                    last - first,
                )
            for slot in steps(first, last, 1):
                draft = slot * DRAFT
                start, end = wide(work.drafts[draft + START]), wide(work.drafts[draft + END])
                effort += (end - start) * (rules.max_features + LANES)
                if searched >> slot - first & 1:
                    continue
                work.random[0] = seed_of(crop.seeds[tree], work, draft)
                if end - start <= 2 and _settle_pair(data, targets, rules, work, slot):
                    continue
                split, fall = recall(rules, work, draft)
                n_classes = 0
                if fall < 0:
                    found = describe(targets, rules, work, start, end, key_from(work.random[0]))
                    if found.spread == 0:
                        continue
                    n_classes = found.n_sums * targets.labelled
                    split = _search(data, rules, work, found, targets.labelled)
                    fall = decrease(rules, found.weight, found.spread, split.gain)
                    if split.score < 0 or fall < rules.min_decrease * work.scales[TOTAL]:
                        continue
                    if rules.max_leaves:
                        wait(rules, work, draft, split, fall)
                        continue
                _apply(data, source, rules, work, draft, split, n_classes)
                work.falls[slot] = fall
            for slot in steps(first, last, 1):
                if work.drafts[slot * DRAFT + MIDDLE]:
                    branch(targets.labelled, rules, source, work, crop.words, nodes, slot)
            if first < last:
                continue

            if not work.progress[MADE]:
                effort += crop.n_rows * LANES
                _plant(raw(masks), source, targets, rules, crop, work, tree)
                clear_seats(rules, work)
            elif work.progress[MADE] < 2 * rules.max_leaves - 1 and work.waiting[1] >= 0:
                node, depth, seed = take_best(rules, work)
                start, end = crop.words[nodes + 2 * node], ~crop.words[nodes + 2 * node + 1]
                shelve(targets.labelled, rules, work, node, depth, seed, wide(start), wide(end))
            else:
                pack(targets, rules, crop, work, room, tree)
                work.progress[TREE], work.progress[MADE] = tree + 1, 0
        return work.progress[TREE] == crop.n_trees

    grow.__name__ = grow.__qualname__ = name
    return kernel(grow)


grow_dense = _kernel_for(Dense, None, "grow_dense")
grow_with_trunks = _kernel_for(Dense, Masks, "grow_with_trunks")
grow_sparse = _kernel_for(Sparse, None, "grow_sparse")


@inline
def _apply(
    data: Any, source: Source, rules: Rules, work: Work, draft: int, split: Split, n_classes: int
) -> None:
    """Part a draft's rows, and note the split in it."""
    start, end = wide(work.drafts[draft + START]), wide(work.drafts[draft + END])
    work.drafts[draft + BELOW], work.drafts[draft + ABOVE] = as_word(split.threshold), -1
    _fetch(data, rules, work, start, end, split, draft)
    middle = part_rows(rules, work, start, end, split, n_classes)
    note_split(source, work, draft, split.feature, split.missing, middle)


@inline
def _are_twigs(rules: Rules, work: Work, first: int, last: int) -> bool:
    """Whether a run of drafts is best searched side by side."""
    if last - first < FEWEST_TWIGS:
        return False
    size = work.drafts[first * DRAFT + END] - work.drafts[first * DRAFT + START]
    return 2 * _pairs_are_plain(rules, work) < size <= work.twig_rows


@inline
def _pairs_are_plain(rules: Rules, work: Work) -> bool:
    """Whether two rows with different targets are always split, by a short formula."""
    limited = rules.logarithmic or rules.max_leaves or rules.min_weight or rules.min_decrease
    return not limited and work.n_carried == TARGET + 1


@inline
def _settle_pair(data: Any, targets: Targets, rules: Rules, work: Work, slot: int) -> bool:
    """Try to finish a node of two rows without a search. A third of all splits are such."""
    if not _pairs_are_plain(rules, work):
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
