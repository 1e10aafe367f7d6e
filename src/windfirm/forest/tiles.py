"""Copy the candidate features of a node's rows into a tile, one feature a lane."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.reading import Part, Table, copy_adjacent, copy_drawn
from windfirm.forest.state import AHEAD, TILE, Dense, Node, Work
from windfirm.jit import inline, routine
from windfirm.simd.items import narrowest, places_in_item, range_of_items, sum_items
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import shifted
from windfirm.simd.single import (
    LANES,
    greater,
    lesser,
    load,
    splat,
    store,
    where,
    whole,
)

# A table of more words than this is not expected in the core's own cache.
CACHED = 3 << 16
TURN = 32


class Batch(NamedTuple):
    """The candidates `work.features[first:first + used]`, in groups that fill `width` lanes.

    The tile holds `height` rows of the first group, then of the second, and so on. Rows lie
    `pitch` apart: with few candidates, a vector holds several, and the last row repeats to fill it.
    """

    first: int
    adjacent: bool  # they are adjacent columns
    used: int
    width: int
    height: int
    pitch: int


@inline
def batch_of(work: Work, first: int, adjacent: bool, used: int, size: int, narrow: bool) -> Batch:
    """Lay out the tile for a node of `size` rows: all of them if they fit, and else a chunk."""
    width = (used + LANES - 1) & -LANES
    pitch = narrowest(used) if narrow else LANES
    fits = size * (width - LANES + pitch) <= work.tile_size
    return Batch(first, adjacent, used, width, size if fits else min(size, TILE // width), pitch)


@inline
def turns_of(batch: Batch, k: int) -> Any:
    """Return the number of each candidate in the group of lanes from `k`."""
    return whole(batch.first + k) + places_in_item(batch.pitch)


@inline
def in_tile(batch: Batch, node: Node, k: int, offset: int) -> int:
    """Return where the chunk that starts at the node's row `offset` lies, for lanes from `k`."""
    return k * batch.height + (offset * batch.pitch if batch.height == node.end - node.start else 0)


@inline
def fill(
    data: Dense, work: Work, batch: Batch, start: int, size: int, measure: bool, fresh: bool
) -> None:
    """Fill the tile from `work.rows[start:start + size]`.

    With `measure`, note each lane's range and gaps, with those of earlier tiles unless `fresh`.
    """
    table = Table(data.values, data.row_size, data.n_numbers, _distance(data, work, size))
    # The last row stands in for those after it, so that it fills the last vector.
    beyond = load(work.rows, start + size)
    store(work.rows, start + size, whole(work.rows[start + size - 1]))
    # Groups take turns on a few rows, which stay in the cache.
    for top in steps(0, 1 if batch.width == LANES else size, TURN):
        count = size if batch.width == LANES else min(TURN, size - top)
        for k in steps(0, batch.width, LANES):
            rows, used = shifted(work.rows, start + top), min(batch.used - k, LANES)
            tile = shifted(work.tile, k * batch.height + top * batch.pitch)
            part = Part(rows, count, tile, batch.pitch)
            if batch.adjacent:
                low, high, gaps = copy_adjacent(table, part, batch.first + k, used)
            else:
                spots = _spots(data, work, batch, k)
                whole_rows = k == 0 and data.row_size < LANES * batch.used
                low, high, gaps = copy_drawn(table, part, spots, used, whole_rows)
            if data.has_levels:
                low, high = _place_levels(data, work, batch, k, top, top + count)
            if not measure:
                continue
            low, high = range_of_items(low, high, batch.pitch)
            gaps = sum_items(gaps, batch.pitch)
            if top or not fresh:
                low, high = lesser(low, load(work.low, k)), greater(high, load(work.high, k))
                gaps = greater(gaps, load(work.gaps, k))
            # An empty range puts a lane out of the contest.
            inside = places_in_item(batch.pitch) < whole(used)
            store(work.low, k, where(inside, low, splat(np.inf)))
            store(work.high, k, where(inside, high, splat(-np.inf)))
            store(work.gaps, k, where(inside, gaps, splat(0)))
    store(work.rows, start + size, beyond)


@inline
def _distance(data: Dense, work: Work, size: int) -> int:
    if size <= TURN or work.stride * data.row_size <= CACHED:
        return 0
    return AHEAD if data.row_size <= 2 * LANES else AHEAD // 3


@inline
def _spots(data: Dense, work: Work, batch: Batch, k: int) -> Any:
    spots, places = whole(0), places_in_item(batch.pitch)
    for i in steps(0, min(batch.used - k, LANES), 1):
        spot = whole(data.spots[work.features[batch.first + k + i]])
        spots = where(places < whole(i), spots, spot)
    return spots


@routine
def _place_levels(
    data: Dense, work: Work, batch: Batch, k: int, top: int, bottom: int
) -> tuple[Any, Any]:
    """Replace a group's codes by their positions, and return the new ranges."""
    never_inline()
    start = k * batch.height + top * batch.pitch
    stop = k * batch.height + (bottom * batch.pitch + LANES - 1 & -LANES)
    for lane in steps(0, min(LANES, batch.used - k), 1):
        first_level = data.first_level[work.features[batch.first + k + lane]]
        if first_level >= 0:
            for at in steps(start + lane, stop, batch.pitch):
                work.tile[at] = position(work, first_level, work.tile[at])
    low, high = splat(np.inf), splat(-np.inf)
    for at in steps(start, stop, LANES):
        low, high = lesser(low, load(work.tile, at)), greater(high, load(work.tile, at))
    return low, high


@inline
def position(work: Work, first_level: int, code: np.float32) -> np.float32:
    """Return the place of a category in this tree's order; a missing one stays missing."""
    return np.float32(work.positions[first_level + int(code)]) if code == code else code
