"""Sum a large node's channels left of each cut on a grid, through histograms.

A bucket is a whole vector. With few candidates it holds a copy for each row of the tile's
vectors, so that tied rows need not queue for one counter.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.cuts import Cuts, grid_step, keep_sums
from windfirm.forest.state import BUCKET_ROWS, TARGET, Node, Work
from windfirm.forest.tiles import Batch, in_tile
from windfirm.jit import inline, routine
from windfirm.simd.items import (
    add_eights,
    add_fours,
    even_lanes,
    load_stretched,
    n_items,
    odd_lanes,
    repeat_last,
    running_sum,
)
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import shifted
from windfirm.simd.single import (
    LANES,
    add_pair,
    lane_numbers,
    lesser,
    load,
    splat,
    store,
    truncated,
    where,
    whole,
)


class Grid(NamedTuple):
    """By lane: the least value, or NaN out of the contest, and the buckets to a unit."""

    low: Any
    inverse: Any
    n_buckets: int


class Rows(NamedTuple):
    """A stretch of the tile."""

    tile: Any
    size: int
    pitch: int
    used: int


@routine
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

    Outputs and their weight are counted in pairs, side by side in each bucket. Classes are counted
    in one pass, each in the histogram after its label's; the first is then for the count.
    """
    never_inline()
    # One more bucket takes the missing values.
    n_buckets, stride = cuts.count * n_items(batch.pitch), cuts.slots * LANES
    span, labels = (n_buckets + 1) * LANES, TARGET * work.stride + node.start
    n_paired = 0 if labelled else node.n_channels & -2
    for k in steps(0, batch.width, LANES):
        sums, used = k * node.n_channels * cuts.slots, batch.used - k
        low, high = load(work.low, k), load(work.high, k)
        inverse = splat(1) / grid_step(work, k, buckets)
        grid = Grid(where(low <= high, low, splat(np.nan)), inverse, n_buckets)
        rows = Rows(shifted(work.tile, in_tile(batch, node, k, offset)), size, batch.pitch, used)
        for c in steps(0, n_paired, 2):
            amounts = shifted(work.amounts, work.place[c] + offset)
            others = shifted(work.amounts, work.place[c + 1] + offset)
            _count_pairs(rows, grid, amounts, others, work.buckets, shifted(work.counts, c * span))
        for c in steps(node.n_sums - 1 if labelled else n_paired, node.n_channels, 1):
            by_label = span if labelled and c < node.n_sums else 0
            amounts = shifted(work.amounts, work.place[c] + offset)
            counts = shifted(work.counts, by_label if labelled else c * span)
            own_labels = shifted(work.amounts, labels + offset)
            _count_singly(rows, grid, amounts, own_labels, by_label, work.buckets, counts)

        for c in steps(0, n_paired, 2):
            _run_up(work, c * span, sums + c * stride, stride, batch.pitch, offset, True)
        for c in steps(n_paired, node.n_channels, 1):
            own = c
            if labelled:
                own = 1 + int(work.amounts[labels + work.first[c]]) if c < node.n_sums else 0
            _run_up(work, own * span, sums + c * stride, stride, batch.pitch, offset, False)


@routine
def _count_pairs(
    rows: Rows, grid: Grid, amounts: Any, others: Any, buckets: Any, counts: Any
) -> None:
    never_inline()
    for top in steps(0, rows.size, BUCKET_ROWS):
        size = min(BUCKET_ROWS, rows.size - top)
        for at in steps(0, size * rows.pitch, LANES):
            places = _places(load(rows.tile, top * rows.pitch + at), grid)
            store(buckets, at, lane_numbers() + places)
        for j in steps(0, size, 1):
            _add_row(rows, buckets, j, counts, amounts[top + j], others[top + j], True)


@routine
def _count_singly(
    rows: Rows, grid: Grid, amounts: Any, labels: Any, by_label: int, buckets: Any, counts: Any
) -> None:
    never_inline()
    for top in steps(0, rows.size, BUCKET_ROWS):
        size = min(BUCKET_ROWS, rows.size - top)
        # Rows are grouped by class, so most stretches have one.
        if by_label == 0 or labels[top] == labels[top + size - 1]:
            own = lane_numbers() + whole(int(labels[top]) * by_label if by_label else 0)
            for at in steps(0, size * rows.pitch, LANES):
                store(buckets, at, own + _places(load(rows.tile, top * rows.pitch + at), grid))
        else:
            for j in steps(0, size, n_items(rows.pitch)):
                own = truncated(load_stretched(labels, top + j, rows.pitch)) * whole(by_label)
                places = _places(load(rows.tile, (top + j) * rows.pitch), grid)
                store(buckets, j * rows.pitch, own + lane_numbers() + places)
        if rows.used == 3 and rows.pitch == 4:
            # Tables of 9 to 15 features draw three, and constants unroll the lanes' loop.
            _add_rows(Rows(rows.tile, size, 4, 3), buckets, size, counts, shifted(amounts, top))
        else:
            _add_rows(rows, buckets, size, counts, shifted(amounts, top))


@inline
def _add_rows(rows: Rows, buckets: Any, size: int, counts: Any, amounts: Any) -> None:
    for j in steps(0, size, 1):
        _add_row(rows, buckets, j, counts, amounts[j], np.float32(0), False)


@inline
def _places(values: Any, grid: Grid) -> Any:
    """Return where in a histogram each lane's bucket starts."""
    bucket = lesser(splat(grid.n_buckets), (values - grid.low) * grid.inverse)
    return truncated(bucket) * whole(LANES)


@inline
def _add_row(
    rows: Rows, buckets: Any, j: int, counts: Any, one: np.float32, other: np.float32, paired: bool
) -> None:
    for lane in range(0, LANES, 4):
        # Four places are read ahead of the stores, since a load may wait for a store's address.
        at = j * rows.pitch + lane
        places = buckets[at], buckets[at + 1], buckets[at + 2], buckets[at + 3]
        for k in range(4):
            if paired:
                add_pair(counts, 2 * places[k], one, other)
            else:
                counts[places[k]] += one
            if lane + k + 1 == rows.used:
                return


@inline
def _run_up(
    work: Work, start: int, target: int, stride: int, pitch: int, offset: int, paired: bool
) -> None:
    """Empty a histogram into running sums, added to those of the node's earlier rows."""
    size = 2 * LANES if paired else LANES
    total = other_total = splat(0)
    for at in steps(target, target + stride, LANES):
        one, other = _take(work, start, paired)
        if pitch <= 8:
            one, other = _take_more(work, start + size, one, other, paired)
        if pitch == 4:
            more, others = _take(work, start + 2 * size, paired)
            more, others = _take_more(work, start + 3 * size, more, others, paired)
            one, other = add_fours(one, more), add_fours(other, others)
        start += n_items(pitch) * size
        total = repeat_last(total, pitch) + running_sum(one, pitch)
        keep_sums(work, at, total, offset)
        if paired:
            other_total = repeat_last(other_total, pitch) + running_sum(other, pitch)
            keep_sums(work, at + stride, other_total, offset)
    _take(work, start, paired)


@inline
def _take(work: Work, at: int, paired: bool) -> tuple[Any, Any]:
    front = load(work.counts, at)
    store(work.counts, at, splat(0))
    if not paired:
        return front, front
    back = load(work.counts, at + LANES)
    store(work.counts, at + LANES, splat(0))
    return even_lanes(front, back), odd_lanes(front, back)


@inline
def _take_more(work: Work, at: int, one: Any, other: Any, paired: bool) -> tuple[Any, Any]:
    more, others = _take(work, at, paired)
    return add_eights(one, more), add_eights(other, others)
