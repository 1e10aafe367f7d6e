"""Copy the candidate features of a node's rows into a tile, one feature a lane."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.gathering import pick, shuffle, shuffle_is_quick, unhoisted
from windfirm.forest.lanes import (
    LANES,
    below,
    greater,
    lesser,
    load,
    load_where,
    splat,
    store,
    where,
    whole,
)
from windfirm.forest.loops import steps
from windfirm.forest.pointers import prefetch
from windfirm.forest.state import AHEAD, TILE, Dense, Node, Work, narrowest
from windfirm.jit import inline

# A node with more values than this is not expected in the cache.
CACHED = 1 << 16


class Batch(NamedTuple):
    """The candidates `work.features[first:first + used]`, in groups that fill `width` lanes.

    The tile holds `height` rows of the first group, then of the second, and so on. Rows lie
    `pitch` apart: with few candidates and many rows that is less than a vector, and they overlap.
    """

    first: int
    adjacent: bool  # they are adjacent columns
    used: int
    width: int
    height: int
    pitch: int


@inline
def batch_of(work: Work, first: int, adjacent: bool, used: int, size: int) -> Batch:
    """Lay out the tile for a node of `size` rows: all of them if they fit, and else a chunk."""
    width = (used + LANES - 1) & -LANES
    pitch = narrowest(used) if size > 1024 else LANES
    fits = size * (width - LANES + pitch) <= work.tile_size
    return Batch(first, adjacent, used, width, size if fits else min(size, TILE // width), pitch)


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
    # Groups take turns on a few rows, which stay in the cache.
    block = size if batch.width == LANES else AHEAD
    for top in steps(0, size, block):
        bottom = min(top + block, size)
        for k in steps(0, batch.width, LANES):
            low, high, gaps = _copy(data, work, batch, k, start, top, bottom)
            if data.has_levels:
                low, high = _place_levels(data, work, batch, k, top, bottom)
            if not measure:
                continue
            if top or not fresh:
                low, high = lesser(low, load(work.low, k)), greater(high, load(work.high, k))
                gaps = greater(gaps, load(work.gaps, k))
            # An empty range puts a lane out of the contest.
            used = below(batch.used - k)
            store(work.low, k, where(used, low, splat(np.inf)))
            store(work.high, k, where(used, high, splat(-np.inf)))
            store(work.gaps, k, where(used, gaps, splat(0)))


@inline
def _copy(
    data: Dense, work: Work, batch: Batch, k: int, start: int, top: int, bottom: int
) -> tuple[Any, Any, Any]:
    low, high, gaps = splat(np.inf), splat(-np.inf), splat(0)
    lead, used, target = batch.first + k, batch.used - k, k * batch.height
    if batch.adjacent:
        for j in steps(top, bottom, 1):
            _expect(data, work.rows[start + j + AHEAD] * data.n_features + lead, LANES)
            source = work.rows[start + j] * data.n_features + lead
            values = load_where(data.values, source, below(used))
            store(work.tile, target + j * batch.pitch, values)
            low, high, gaps = _widen(low, high, gaps, values)
        return low, high, gaps
    order = load(work.features, lead)
    if data.n_features <= LANES and shuffle_is_quick():
        for j in steps(top, bottom, 1):
            _expect(data, work.rows[start + j + AHEAD] * data.n_features, LANES)
            source = work.rows[start + j] * data.n_features
            values = shuffle(
                load_where(data.values, source, below(data.n_features)), unhoisted(order)
            )
            store(work.tile, j * batch.pitch, values)
            low, high, gaps = _widen(low, high, gaps, values)
        return low, high, gaps
    # Whole rows are prefetched where candidates lie in most of their cache lines.
    cold = batch.height * data.n_features > CACHED and work.stride * data.n_features > 16 * CACHED
    cold &= k == 0 and data.n_features < LANES * batch.used
    short = data.n_features <= 4 * LANES and shuffle_is_quick()
    # A short row is read as up to four vectors, of which the last ends with the row.
    last = data.n_features - LANES
    in_last = whole(last - 1) < order
    within = where(in_last, order + whole(-last), order & whole(LANES - 1))
    for j in steps(top, bottom, 1):
        if cold:
            _expect(data, work.rows[start + j + AHEAD] * data.n_features, data.n_features)
        source = work.rows[start + j] * data.n_features
        if short:
            values = _select(data, source, order, in_last, within)
        else:
            values = pick(data.values, source, 1, order, used)
        store(work.tile, target + j * batch.pitch, values)
        low, high, gaps = _widen(low, high, gaps, values)
    return low, high, gaps


@inline
def _expect(data: Dense, start: int, count: int) -> None:
    prefetch(data.values, start)
    for at in steps(LANES, count, LANES):
        prefetch(data.values, start + at)
    prefetch(data.values, start + count - 1)


@inline
def _select(data: Dense, source: int, order: Any, in_last: Any, within: Any) -> Any:
    values = shuffle(load(data.values, source), unhoisted(within))
    if data.n_features > 2 * LANES:
        more = shuffle(load(data.values, source + LANES), unhoisted(within))
        values = where(order < whole(LANES), values, more)
    if data.n_features > 3 * LANES:
        more = shuffle(load(data.values, source + 2 * LANES), unhoisted(within))
        values = where(order < whole(2 * LANES), values, more)
    more = shuffle(load(data.values, source + data.n_features - LANES), unhoisted(within))
    return where(in_last, more, values)


@inline
def _widen(low: Any, high: Any, gaps: Any, values: Any) -> tuple[Any, Any, Any]:
    return lesser(low, values), greater(high, values), where(values != values, splat(1), gaps)


@inline
def _place_levels(
    data: Dense, work: Work, batch: Batch, k: int, top: int, bottom: int
) -> tuple[Any, Any]:
    """Replace a group's codes by their positions, and return the new ranges."""
    start, stop = k * batch.height + top * batch.pitch, k * batch.height + bottom * batch.pitch
    for lane in steps(0, min(LANES, batch.used - k), 1):
        first_level = data.first_level[work.features[batch.first + k + lane]]
        if first_level >= 0:
            for at in steps(start + lane, stop, batch.pitch):
                work.tile[at] = position(data, first_level, work.tile[at])
    low, high = splat(np.inf), splat(-np.inf)
    for at in steps(start, stop, batch.pitch):
        low, high = lesser(low, load(work.tile, at)), greater(high, load(work.tile, at))
    return low, high


@inline
def position(data: Dense, first_level: int, code: np.float32) -> np.float32:
    """Return the place of a category in this tree's order; a missing one stays missing."""
    return np.float32(data.positions[first_level + int(code)]) if code == code else code
