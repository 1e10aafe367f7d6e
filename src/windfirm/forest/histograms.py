"""Sum a large node's channels left of each cut on a grid, through histograms."""

from typing import Any

import numpy as np

from windfirm.forest.cuts import Cuts, grid_step
from windfirm.forest.lanes import (
    LANES,
    add_pair,
    load,
    other_half,
    other_quarter,
    splat,
    store,
    store_slots,
    unzip,
    where,
)
from windfirm.forest.loops import steps
from windfirm.forest.state import BUCKET_ROWS, Node, Work
from windfirm.forest.tiles import Batch, in_tile
from windfirm.jit import inline

Four = tuple[int, int, int, int]


@inline
def sum_grid(
    work: Work,
    node: Node,
    batch: Batch,
    cuts: Cuts,
    buckets: int,
    offset: int,
    size: int,
    labelled: bool,
) -> None:
    """Add `size` of the node's rows, from `offset` on, to the sums of each cut.

    Channels that span the whole node are counted in pairs, side by side in each bucket.
    """
    stride, n_paired = cuts.slots * LANES, 0 if labelled else node.n_channels & -2
    # Pairs are counted apart from the sums. So are later tiles: a float32 stops counting at 2**24.
    spare = batch.width * node.n_channels * cuts.slots
    for k in steps(0, batch.width, LANES):
        sums, used = k * node.n_channels * cuts.slots, batch.used - k
        counts = spare if offset or n_paired else sums
        for at in steps(counts, counts + node.n_channels * stride, LANES):
            store(work.left, at, splat(0))
        low, high = load(work.low, k), load(work.high, k)
        inverse = splat(1) / grid_step(work, k, buckets)
        for block in steps(0, size, BUCKET_ROWS):
            rows, skipped = min(BUCKET_ROWS, size - block), offset + block
            for j in steps(0, rows, 1):
                values = load(
                    work.tile, in_tile(batch, node, k, offset) + (block + j) * batch.pitch
                )
                bucket = where(values <= high, (values - low) * inverse, splat(cuts.slots - 1))
                store_slots(work.buckets, j * LANES, bucket)
            for c in steps(0, n_paired, 2):
                places = work.place[c] + skipped, work.place[c + 1] + skipped
                _count(work, 0, rows, places, counts + c * stride, used, True)
            for c in steps(n_paired, node.n_channels, 1):
                first, last = max(work.first[c] - skipped, 0), min(work.last[c] - skipped, rows)
                places = work.place[c] + skipped, 0
                _count(work, first, last, places, counts + c * stride, used, False)

        for c in steps(0, n_paired, 2):
            total = other = splat(0)
            for at in steps(0, stride, LANES):
                source, target = counts + c * stride + 2 * at, sums + c * stride + at
                one, two = unzip(load(work.left, source), load(work.left, source + LANES))
                total, other = (
                    total + _without_copies(one, used),
                    other + _without_copies(two, used),
                )
                _keep(work, target, total, offset)
                _keep(work, target + stride, other, offset)
        for c in steps(n_paired, node.n_channels, 1):
            total = splat(0)
            for at in steps(c * stride, (c + 1) * stride, LANES):
                total = total + _without_copies(load(work.left, counts + at), used)
                _keep(work, sums + at, total, offset)


@inline
def _keep(work: Work, at: int, total: Any, offset: int) -> None:
    store(work.left, at, total + load(work.left, at) if offset else total)


@inline
def _count(
    work: Work, first: int, last: int, places: tuple[int, int], start: int, used: int, paired: bool
) -> None:
    """Add rows to their buckets. Spare lanes hold copies, so that tied rows need not queue."""
    size = 2 if paired else 1
    if used <= 4:
        for j in steps(first, last, 1):
            amounts = work.amounts[places[0] + j], work.amounts[places[1] + j]
            _add(work, start + 4 * size * (j & 3), _four(work, j * LANES), amounts, paired)
        return
    for j in steps(first, last, 1):
        amounts = work.amounts[places[0] + j], work.amounts[places[1] + j]
        copy = start + (8 * size * (j & 1) if used <= 8 else 0)
        one, two = _four(work, j * LANES), _four(work, j * LANES + 4)
        _add(work, copy, one, amounts, paired)
        _add(work, copy, two, amounts, paired)
        if used > 8:
            one, two = _four(work, j * LANES + 8), _four(work, j * LANES + 12)
            _add(work, copy, one, amounts, paired)
            if used > 12:
                _add(work, copy, two, amounts, paired)


@inline
def _four(work: Work, at: int) -> Four:
    """Read four buckets ahead of the stores, since a load may wait for a store's address."""
    return work.buckets[at], work.buckets[at + 1], work.buckets[at + 2], work.buckets[at + 3]


@inline
def _add(
    work: Work, start: int, buckets: Four, amounts: tuple[np.float32, np.float32], paired: bool
) -> None:
    for k in range(4):
        if paired:
            add_pair(work.left, start + 2 * buckets[k], amounts[0], amounts[1])
        else:
            work.left[start + buckets[k]] += amounts[0]


@inline
def _without_copies(bucket: Any, used: int) -> Any:
    if used <= 8:
        bucket = bucket + other_half(bucket)
    return bucket + other_quarter(bucket) if used <= 4 else bucket
