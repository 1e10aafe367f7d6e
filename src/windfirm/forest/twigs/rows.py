"""Read the rows of twigs into columns, which have a vector for each row and a lane for each twig.

A shorter twig repeats its first row, without weight, to reach the height of the tallest.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.channels import note_means
from windfirm.forest.criteria import Parents, parents_of
from windfirm.forest.shelves import seed_of
from windfirm.forest.state import DRAFT, END, START, TARGET, WEIGHT, Rules, Work
from windfirm.jit import inline
from windfirm.simd.chance import key_from
from windfirm.simd.gathering import copy_fours
from windfirm.simd.loops import steps
from windfirm.simd.memory import shifted, wide
from windfirm.simd.single import (
    LANES,
    as_numbers,
    bits,
    greater,
    lesser,
    load,
    splat,
    store,
    store_where,
    where,
    whole,
)
from windfirm.simd.vectors import spilled


class Twigs(NamedTuple):
    """By lane: a node's stretch of rows, and its key. A column of them takes `span` floats."""

    firsts: Any
    sizes: Any
    keys: Any
    span: int


@inline
def set_out(work: Work, seed: np.uint64, slot: int, count: int) -> Twigs:
    """Give the drafts from `slot` on a lane each. The last also fills any spare lanes."""
    firsts, sizes, keys, height = spilled(whole(0)), spilled(whole(0)), spilled(whole(0)), 0
    for lane in steps(0, LANES, 1):
        draft = (slot + min(lane, count - 1)) * DRAFT
        firsts[lane], keys[lane] = work.drafts[draft + START], key_from(seed_of(seed, work, draft))
        sizes[lane] = work.drafts[draft + END] - firsts[lane]
        height = max(height, wide(sizes[lane]))
    return Twigs(load(firsts, 0), load(sizes, 0), load(keys, 0), height * LANES)


@inline
def repeats(twigs: Twigs, at: int) -> Any:
    """Choose the twigs that have no row of their own at this place in a column."""
    return twigs.sizes < whole((at >> 4) + 1)


@inline
def read_carried(work: Work, twigs: Twigs, column: int, out: Any) -> None:
    """Copy a column that travels with the rows. Three vectors past it may be overwritten."""
    firsts = spilled(twigs.firsts)
    for at in steps(0, twigs.span, 4 * LANES):
        source = shifted(work.amounts, column * work.stride + (at >> 4))
        copy_fours(source, firsts, shifted(out, at), LANES)
    for at in steps(LANES, twigs.span, LANES):
        store_where(out, at, repeats(twigs, at), load(out, 0))


@inline
def describe(labelled: bool, rules: Rules, work: Work, twigs: Twigs) -> Parents:
    """Write a column of `work.shares` for each channel, and their means."""
    span, weights, values = twigs.span, work.tile, shifted(work.tile, twigs.span)
    read_carried(work, twigs, WEIGHT, weights)
    weight = splat(0)
    for at in steps(0, span, LANES):
        store_where(weights, at, repeats(twigs, at), splat(0))
        weight = weight + load(weights, at)

    n_sums, spread = 0, splat(labelled)
    for column in steps(TARGET, work.n_carried, 1):
        read_carried(work, twigs, column, values)
        pivot = load(values, 0)
        # With labels, a twig's channels go to its own classes, from the least label up.
        while bits(pivot < splat(np.inf)):
            total, following = splat(0), splat(np.inf)
            for at in steps(0, span, LANES):
                value, amount = load(values, at), load(weights, at)
                if labelled:
                    amount = where(value == pivot, amount, splat(0))
                    following = lesser(following, where(pivot < value, value, splat(np.inf)))
                else:
                    amount = amount * (value - pivot)
                    spread = greater(spread, greater(value - pivot, pivot - value))
                store(work.shares, n_sums * span + at, amount)
                total = total + amount
            note_means(work, n_sums, splat(0) if labelled else pivot, total / weight)
            n_sums, pivot = n_sums + 1, following

    # The weight and the count follow. Channels are summed in pairs, so one may be spare.
    n_channels = n_sums + int(not labelled)
    for at in steps(0, span, LANES):
        store(work.shares, n_sums * span + at, load(weights, at))
        store(work.shares, n_channels * span + at, where(repeats(twigs, at), splat(0), splat(1)))
    n_channels += int(rules.min_leaf > 1 and not rules.even)
    return parents_of(n_sums, n_channels, as_numbers(twigs.sizes), weight, spread)
