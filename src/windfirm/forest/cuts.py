"""Propose thresholds for the features in a tile, and sum each channel left of them.

Extra trees take one random cut. Random forests work on ranks: a small node tries every value,
and a large one lays a grid over its own range of ranks, so that the grid grows finer with depth.
A vector holds as many cuts of a feature as a vector of the tile holds rows. Where values are
missing, there is a last cut that only they exceed.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.drawing import random_cuts
from windfirm.forest.state import MISSING_LEFT, Node, Work
from windfirm.forest.tiles import Batch, in_tile, turns_of
from windfirm.jit import inline
from windfirm.simd.items import (
    load_repeated,
    load_stretched,
    n_items,
    running_sum,
    sum_items,
)
from windfirm.simd.loops import steps
from windfirm.simd.memory import shifted
from windfirm.simd.single import (
    LANES,
    add_where,
    as_numbers,
    below,
    greater,
    largest,
    load,
    load_splat,
    power_below,
    splat,
    store,
    where,
    whole,
)

RANDOM, EVERY, GRID = range(3)


class Cuts(NamedTuple):
    """How cuts are chosen, the vectors that they fill in a group, and the slots kept for those."""

    kind: int
    count: int  # type: ignore[assignment]
    slots: int
    compared: bool  # each row is compared with all cuts, which beats a histogram if they are few


class Amounts(NamedTuple):
    """What so many rows add to a channel and, if it is paired, to the next."""

    one: Any
    other: Any
    size: int
    paired: bool
    counted: bool  # every row adds 1 to the last of those channels


@inline
def varies(low: Any, high: Any, gappy: Any) -> Any:
    """Choose the features that can part rows, given their ranges and whether they have gaps."""
    return (low < high) | ((low == high) & gappy)


@inline
def limit_of_cuts(high: Any, gappy: Any, missing: int) -> Any:
    """Return what a cut must lie below to leave rows on its right, given the missing rows' side."""
    if missing == MISSING_LEFT:
        return where(gappy, high, splat(-np.inf))
    return where(gappy, splat(np.inf), high)


@inline
def grid_step(work: Work, k: int, buckets: int) -> Any:
    """Return the least power of two that cuts each lane's range into at most `buckets`."""
    span = load(work.high, k) - load(work.low, k)
    return power_below(greater(splat(1), span * splat(2 / buckets)))


@inline
def propose(work: Work, batch: Batch, node: Node, kind: int, buckets: int, missing: bool) -> Cuts:
    """Write each lane's cuts to `work.cuts`."""
    size = node.end - node.start
    pitch, count = batch.pitch, 1 if kind == RANDOM else size
    if kind == GRID:
        count = 1
        for k in steps(0, batch.width, LANES):
            span = (load(work.high, k) - load(work.low, k)) / grid_step(work, k, buckets)
            count = max(count, int(largest(greater(splat(0), span))) + 1)
    count = (count * pitch + LANES - 1) >> 4
    slots = count + int(missing and kind != GRID)
    compared = kind == EVERY or (kind == GRID and slots <= (8 if size <= 64 else 4))
    if compared:
        slots = (slots + 3) & -4
    for k in steps(0, batch.width, LANES):
        low, high, at = load(work.low, k), load(work.high, k), k * slots
        if kind == RANDOM:
            store(work.cuts, at, random_cuts(whole(node.key), turns_of(batch, k), low, high))
        elif kind == EVERY:
            for j in steps(0, count, 1):
                store(work.cuts, at + j * LANES, load(work.tile, k * batch.height + j * LANES))
        else:
            step, number = grid_step(work, k, buckets), running_sum(splat(1), pitch)
            for j in steps(0, count, 1):
                store(work.cuts, at + j * LANES, low + (number * step - splat(1)))
                number = number + splat(n_items(pitch))
        for j in steps(count, slots, 1):
            store(work.cuts, at + j * LANES, splat(np.inf))
    return Cuts(kind, count, slots, compared)


@inline
def sum_random(
    work: Work, node: Node, batch: Batch, cuts: Cuts, offset: int, size: int, counted: int
) -> None:
    """Add `size` of the node's rows, from `offset` on, to the sums of each cut.

    Every row adds 1 to the channels from `counted` on.
    """
    stride = cuts.slots * LANES
    c = 0
    while c < node.n_channels:
        first, last = min(max(work.first[c] - offset, 0), size), min(work.last[c] - offset, size)
        # A second channel on the same rows shares the comparisons.
        paired = int(c + 1 < node.n_channels and work.first[c + 1] == work.first[c])
        paired &= int(work.last[c + paired] == work.last[c])
        amounts = shifted(work.amounts, work.place[c] + offset + first)
        others = shifted(work.amounts, work.place[c + paired] + offset + first)
        rows = Amounts(amounts, others, last - first, paired == 1, c + paired >= counted)
        for k in steps(0, batch.width, LANES):
            for slot in steps(0, stride, LANES):
                cut = load(work.cuts, k * cuts.slots + slot)
                tile = shifted(work.tile, in_tile(batch, node, k, offset) + first * batch.pitch)
                # With a constant pitch, the compiler leaves the other ways out of the loop.
                if batch.pitch == LANES:
                    total, other = _sum_rows(tile, rows, cut, LANES)
                elif batch.pitch == 8:
                    total, other = _sum_rows(tile, rows, cut, 8)
                else:
                    total, other = _sum_rows(tile, rows, cut, 4)
                at = k * node.n_channels * cuts.slots + c * stride + slot
                if offset:
                    total = total + load(work.left, at)
                    other = other + load(work.left, at + paired * stride)
                store(work.left, at, total)
                store(work.left, at + paired * stride, other)
        c += 1 + paired


@inline
def _sum_rows(tile: Any, rows: Amounts, cut: Any, pitch: int) -> tuple[Any, Any]:
    whole_vectors = max(rows.size, 0) & -n_items(pitch)
    total = other = splat(0)
    if rows.counted:
        count = whole(0)
        for j in steps(0, whole_vectors, n_items(pitch)):
            left = load(tile, j * pitch) <= cut
            count = count + where(left, whole(1), whole(0))
            if rows.paired:
                total = add_where(left, total, load_stretched(rows.one, j, pitch))
        other = as_numbers(count)
    else:
        for j in steps(0, whole_vectors, n_items(pitch)):
            left = load(tile, j * pitch) <= cut
            other = add_where(left, other, load_stretched(rows.other, j, pitch))
            if rows.paired:
                total = add_where(left, total, load_stretched(rows.one, j, pitch))
    if pitch < LANES:
        j = whole_vectors
        left = where(below((rows.size - j) * pitch), load(tile, j * pitch), splat(np.nan)) <= cut
        total = add_where(left, total, load_stretched(rows.one, j, pitch))
        other = add_where(left, other, load_stretched(rows.other, j, pitch))
    return sum_items(total if rows.paired else other, pitch), sum_items(other, pitch)


@inline
def sum_by_comparing(
    work: Work, node: Node, batch: Batch, cuts: Cuts, offset: int, size: int
) -> None:
    """Do as `sum_random` for more cuts, four vectors of them at a time."""
    for c in steps(0, node.n_channels, 1):
        first, last = max(work.first[c] - offset, 0), min(work.last[c] - offset, size)
        amounts = shifted(work.amounts, work.place[c] + offset)
        for k in steps(0, batch.width, LANES):
            tile = shifted(work.tile, in_tile(batch, node, k, offset))
            for slot in steps(0, cuts.slots * LANES, 4 * LANES):
                at = k * cuts.slots + slot
                cut0, cut1 = load(work.cuts, at), load(work.cuts, at + LANES)
                cut2, cut3 = load(work.cuts, at + 2 * LANES), load(work.cuts, at + 3 * LANES)
                sum0 = sum1 = sum2 = sum3 = splat(0)
                for j in steps(first, last, 1):
                    values = load_repeated(tile, j * batch.pitch, batch.pitch)
                    amount = load_splat(amounts, j)
                    sum0 = add_where(values <= cut0, sum0, amount)
                    sum1 = add_where(values <= cut1, sum1, amount)
                    sum2 = add_where(values <= cut2, sum2, amount)
                    sum3 = add_where(values <= cut3, sum3, amount)
                at = (k * node.n_channels + c * LANES) * cuts.slots + slot
                keep_sums(work, at, sum0, offset)
                keep_sums(work, at + LANES, sum1, offset)
                keep_sums(work, at + 2 * LANES, sum2, offset)
                keep_sums(work, at + 3 * LANES, sum3, offset)


@inline
def keep_sums(work: Work, at: int, sums: Any, offset: int) -> None:
    """Write a chunk's sums, added to those of the node's earlier chunks."""
    store(work.left, at, sums + load(work.left, at) if offset else sums)
