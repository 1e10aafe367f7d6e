"""Propose thresholds for the features in a tile, and sum each channel left of them.

Extra trees take one random cut. Random forests work on ranks: a small node tries every value,
and a large one lays a grid over its own range of ranks, so that the grid grows finer with depth.
A vector holds as many cuts of a feature as a vector of the tile holds rows. Where values are
missing, there is a last cut that only they exceed.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.state import Node, Work
from windfirm.forest.tiles import Batch, in_tile
from windfirm.jit import inline
from windfirm.simd.chance import random_bits
from windfirm.simd.items import (
    load_repeated,
    load_stretched,
    n_items,
    repeat_first,
    running_sum,
    sum_items,
)
from windfirm.simd.loops import steps
from windfirm.simd.memory import shifted
from windfirm.simd.single import (
    LANES,
    add_where,
    greater,
    lane_numbers,
    largest,
    load,
    power_below,
    splat,
    store,
    uniform,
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


@inline
def grid_step(work: Work, k: int, buckets: int) -> Any:
    """Return the least power of two that cuts each lane's range into at most `buckets`."""
    span = load(work.high, k) - load(work.low, k)
    return power_below(greater(splat(1), span * splat(2 / buckets)))


@inline
def propose(work: Work, batch: Batch, kind: int, size: int, buckets: int, missing: bool) -> Cuts:
    """Write each lane's cuts to `work.cuts`."""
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
            cut = low + repeat_first(uniform(random_bits(work.random)), pitch) * (high - low)
            store(work.cuts, at, where(cut < high, cut, low))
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
def sum_random(work: Work, node: Node, batch: Batch, cuts: Cuts, offset: int, size: int) -> None:
    """Add `size` of the node's rows, from `offset` on, to the sums of each cut."""
    stride = cuts.slots * LANES
    c = 0
    while c < node.n_channels:
        first, last = max(work.first[c] - offset, 0), min(work.last[c] - offset, size)
        # A second channel on the same rows shares the comparisons.
        paired = int(c + 1 < node.n_channels and work.first[c + 1] == work.first[c])
        paired &= int(work.last[c + paired] == work.last[c])
        place, other_place = work.place[c] + offset, work.place[c + paired] + offset
        for k in steps(0, batch.width, LANES):
            source = in_tile(batch, node, k, offset)
            for slot in steps(0, stride, LANES):
                cut, total, other = load(work.cuts, k * cuts.slots + slot), splat(0), splat(0)
                if batch.pitch < LANES:
                    rows, places = (first, last), (place, other_place)
                    total, other = _sum_narrow(work, source, batch.pitch, rows, places, cut)
                else:
                    # Even and odd rows have sums of their own, so that none waits for the last.
                    spare = other_spare = splat(0)
                    for j in steps(first, last, 1):
                        left = load(work.tile, source + j * LANES) <= cut
                        one, two = work.amounts[place + j], work.amounts[other_place + j]
                        total, spare = add_where(left, spare, splat(one)), total
                        other, other_spare = add_where(left, other_spare, splat(two)), other
                    total, other = total + spare, other + other_spare
                at = k * node.n_channels * cuts.slots + c * stride + slot
                if offset:
                    total = total + load(work.left, at)
                    other = other + load(work.left, at + paired * stride)
                store(work.left, at, total)
                store(work.left, at + paired * stride, other)
        c += 1 + paired


@inline
def _sum_narrow(
    work: Work, source: int, pitch: int, rows: tuple[int, int], places: tuple[int, int], cut: Any
) -> tuple[Any, Any]:
    total = other = splat(0)
    start = rows[0] & -n_items(pitch)
    # Counted from the least int32, lanes before the first row wrap round to large numbers.
    lanes = lane_numbers() + whole((start - rows[0]) * pitch) + whole(-(1 << 31))
    end = whole(max(rows[1] - rows[0], 0) * pitch - (1 << 31))
    for j in steps(start, rows[1], n_items(pitch)):
        left = (lanes < end) & (load(work.tile, source + j * pitch) <= cut)
        lanes = lanes + whole(LANES)
        total = add_where(left, total, load_stretched(work.amounts, places[0] + j, pitch))
        if places[1] != places[0]:
            other = add_where(left, other, load_stretched(work.amounts, places[1] + j, pitch))
    return sum_items(total, pitch), sum_items(other if places[1] != places[0] else total, pitch)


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
                    amount = splat(amounts[j])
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
