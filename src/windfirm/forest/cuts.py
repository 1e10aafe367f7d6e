"""Propose thresholds for the features in a tile, and sum each channel left of them.

Extra trees take one random cut. Random forests work on ranks: a small node tries every value,
and a large one lays a grid over its own range of ranks, so that the grid grows finer with depth.
After the last cut comes one that only missing values exceed.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.lanes import (
    LANES,
    greater,
    largest,
    load,
    power_below,
    splat,
    store,
    uniform,
    where,
)
from windfirm.forest.loops import steps
from windfirm.forest.pointers import random_bits
from windfirm.forest.state import Node, Work
from windfirm.forest.tiles import Batch, in_tile
from windfirm.jit import inline

RANDOM, EVERY, GRID = range(3)


class Cuts(NamedTuple):
    """How cuts are chosen, how many a lane has, and the slots kept for them."""

    kind: int
    count: int  # type: ignore[assignment]
    slots: int


@inline
def grid_step(work: Work, k: int, buckets: int) -> Any:
    """Return the least power of two that cuts each lane's range into at most `buckets`."""
    span = load(work.high, k) - load(work.low, k)
    return power_below(greater(splat(1), span * splat(2 / buckets)))


@inline
def propose(work: Work, batch: Batch, kind: int, size: int, buckets: int, missing: bool) -> Cuts:
    """Write each lane's cuts to `work.cuts`."""
    count = 1 if kind == RANDOM else size
    if kind == GRID:
        count = 1
        for k in steps(0, batch.width, LANES):
            span = (load(work.high, k) - load(work.low, k)) / grid_step(work, k, buckets)
            count = max(count, int(largest(greater(splat(0), span))) + 1)
    slots = count + int(missing)
    if kind == EVERY:
        slots = (slots + 3) & -4
    for k in steps(0, batch.width, LANES):
        low, high, at = load(work.low, k), load(work.high, k), k * slots
        if kind == RANDOM:
            cut = low + uniform(random_bits(work.random)) * (high - low)
            store(work.cuts, at, where(cut < high, cut, low))
        elif kind == EVERY:
            for j in steps(0, count, 1):
                store(work.cuts, at + j * LANES, load(work.tile, k * batch.height + j * LANES))
        else:
            step = grid_step(work, k, buckets)
            for j in steps(0, count, 1):
                store(work.cuts, at + j * LANES, low + (splat(j + 1) * step - splat(1)))
        for j in steps(count, slots, 1):
            store(work.cuts, at + j * LANES, splat(np.inf))
    return Cuts(kind, count, slots)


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
                for j in steps(first, last, 1):
                    left = load(work.tile, source + j * batch.pitch) <= cut
                    total = where(left, total + splat(work.amounts[place + j]), total)
                    other = where(left, other + splat(work.amounts[other_place + j]), other)
                at = k * node.n_channels * cuts.slots + c * stride + slot
                if offset:
                    total = total + load(work.left, at)
                    other = other + load(work.left, at + paired * stride)
                store(work.left, at, total)
                store(work.left, at + paired * stride, other)
        c += 1 + paired


@inline
def sum_every(work: Work, node: Node, batch: Batch, cuts: Cuts) -> None:
    """Sum a small node by comparing all pairs of rows, four cuts at a time."""
    for c in steps(0, node.n_channels, 1):
        first, last, place = work.first[c], work.last[c], work.place[c]
        for k in steps(0, batch.width, LANES):
            for slot in steps(0, cuts.slots * LANES, 4 * LANES):
                at = k * cuts.slots + slot
                cut0, cut1 = load(work.cuts, at), load(work.cuts, at + LANES)
                cut2, cut3 = load(work.cuts, at + 2 * LANES), load(work.cuts, at + 3 * LANES)
                sum0 = sum1 = sum2 = sum3 = splat(0)
                for j in steps(first, last, 1):
                    values, amount = (
                        load(work.tile, k * batch.height + j * LANES),
                        splat(work.amounts[place + j]),
                    )
                    sum0 = where(values <= cut0, sum0 + amount, sum0)
                    sum1 = where(values <= cut1, sum1 + amount, sum1)
                    sum2 = where(values <= cut2, sum2 + amount, sum2)
                    sum3 = where(values <= cut3, sum3 + amount, sum3)
                at = (k * node.n_channels + c * LANES) * cuts.slots + slot
                store(work.left, at, sum0)
                store(work.left, at + LANES, sum1)
                store(work.left, at + 2 * LANES, sum2)
                store(work.left, at + 3 * LANES, sum3)
