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
from windfirm.forest.state import AHEAD, Dense, Work
from windfirm.jit import inline

# A node with more values than this is not expected in the cache.
CACHED = 1 << 16


class Batch(NamedTuple):
    """The candidates `work.features[first:first + used]`, in groups that fill `width` lanes.

    The tile holds `height` rows of the first group, then of the second, and so on.
    """

    first: int
    adjacent: bool  # they are adjacent columns
    used: int
    width: int
    height: int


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
        chosen = below(used)
        for j in steps(top, bottom, 1):
            coming = work.rows[start + j + AHEAD] * data.n_features + lead
            prefetch(data.values, coming)
            prefetch(data.values, coming + min(used, LANES) - 1)
            values = load_where(data.values, work.rows[start + j] * data.n_features + lead, chosen)
            store(work.tile, target + j * LANES, values)
            low, high, gaps = _widen(low, high, gaps, values)
        return low, high, gaps
    order = load(work.features, lead)
    if data.n_features <= LANES and shuffle_is_quick():
        for j in steps(top, bottom, 1):
            prefetch(data.values, work.rows[start + j + AHEAD] * data.n_features)
            values = _part(data, work.rows[start + j] * data.n_features, 0, unhoisted(order))
            store(work.tile, j * LANES, values)
            low, high, gaps = _widen(low, high, gaps, values)
        return low, high, gaps
    # Whole rows are prefetched where candidates lie in most of their cache lines.
    cold = batch.height * data.n_features > CACHED and work.stride * data.n_features > 16 * CACHED
    cold &= k == 0 and data.n_features < LANES * batch.used
    if data.n_features <= 4 * LANES and shuffle_is_quick():
        for j in steps(top, bottom, 1):
            if cold:
                coming, last = work.rows[start + j + AHEAD] * data.n_features, data.n_features - 1
                for at in range(0, 5 * LANES, LANES):
                    prefetch(data.values, coming + min(at, last))
            values = _select(data, work.rows[start + j] * data.n_features, order)
            store(work.tile, target + j * LANES, values)
            low, high, gaps = _widen(low, high, gaps, values)
        return low, high, gaps
    for j in steps(top, bottom, 1):
        if cold:
            coming = work.rows[start + j + AHEAD] * data.n_features
            for at in steps(coming, coming + data.n_features + LANES - 1, LANES):
                prefetch(data.values, at)
        values = pick(data.values, work.rows[start + j] * data.n_features, 1, order, used)
        store(work.tile, target + j * LANES, values)
        low, high, gaps = _widen(low, high, gaps, values)
    return low, high, gaps


@inline
def _select(data: Dense, source: int, order: Any) -> Any:
    """Return the given features of a row of up to four vectors."""
    within = unhoisted(order & whole(LANES - 1))
    values = _part(data, source, 0, within)
    values = where(order < whole(LANES), values, _part(data, source, LANES, within))
    values = where(order < whole(2 * LANES), values, _part(data, source, 2 * LANES, within))
    return where(order < whole(3 * LANES), values, _part(data, source, 3 * LANES, within))


@inline
def _part(data: Dense, source: int, at: int, order: Any) -> Any:
    return shuffle(load_where(data.values, source + at, below(data.n_features - at)), order)


@inline
def _widen(low: Any, high: Any, gaps: Any, values: Any) -> tuple[Any, Any, Any]:
    return lesser(low, values), greater(high, values), where(values != values, splat(1), gaps)


@inline
def _place_levels(
    data: Dense, work: Work, batch: Batch, k: int, top: int, bottom: int
) -> tuple[Any, Any]:
    """Replace a group's codes by their positions, and return the new ranges."""
    start, stop = k * batch.height + top * LANES, k * batch.height + bottom * LANES
    for lane in steps(0, min(LANES, batch.used - k), 1):
        first_level = data.first_level[work.features[batch.first + k + lane]]
        if first_level >= 0:
            for at in steps(start + lane, stop, LANES):
                work.tile[at] = position(data, first_level, work.tile[at])
    low, high = splat(np.inf), splat(-np.inf)
    for at in steps(start, stop, LANES):
        low, high = lesser(low, load(work.tile, at)), greater(high, load(work.tile, at))
    return low, high


@inline
def position(data: Dense, first_level: int, code: np.float32) -> np.float32:
    """Return the place of a category in this tree's order; a missing one stays missing."""
    return np.float32(data.positions[first_level + int(code)]) if code == code else code
