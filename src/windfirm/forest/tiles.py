"""Copy the candidate features of a node's rows into a tile, one feature a lane."""

from typing import NamedTuple

import numpy as np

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
)
from windfirm.forest.pointers import prefetch
from windfirm.forest.state import Dense, Work
from windfirm.jit import inline

AHEAD = 12


class Batch(NamedTuple):
    """The candidates `work.features[first:first + count]`, in `groups` vectors of lanes."""

    first: int
    adjacent: bool  # they are adjacent columns
    count: int  # type: ignore[assignment]
    groups: int


@inline
def fill(data: Dense, work: Work, batch: Batch, start: int, size: int, cold: bool) -> None:
    """Fill the tile from `work.rows[start:start + size]`. `cold` rows are not in the cache."""
    width = batch.groups * LANES
    whole = width - LANES
    tail = below(batch.count - whole)
    reach = batch.count if batch.adjacent else min(data.n_features, 4 * width)
    lead = batch.first if batch.adjacent else 0
    for j in range(size):
        if cold:
            coming = work.rows[start + j + AHEAD] * data.n_features + lead
            for k in range(0, reach + LANES - 1, LANES):
                prefetch(data.values, coming + k)
        source, target = work.rows[start + j] * data.n_features + lead, j * width
        if batch.adjacent:
            for k in range(0, whole, LANES):
                store(work.tile, target + k, load(data.values, source + k))
            store(work.tile, target + whole, load_where(data.values, source + whole, tail))
        else:
            for k in range(0, batch.count, 4):
                at = batch.first + k
                a = data.values[source + work.features[at]]
                b = data.values[source + work.features[at + 1]]
                c = data.values[source + work.features[at + 2]]
                d = data.values[source + work.features[at + 3]]
                at = target + k
                work.tile[at], work.tile[at + 1], work.tile[at + 2], work.tile[at + 3] = a, b, c, d
    if data.has_levels:
        for k in range(batch.count):
            first_level = data.first_level[work.features[batch.first + k]]
            if first_level >= 0:
                for j in range(size):
                    at = j * width + k
                    work.tile[at] = position(data, first_level, work.tile[at])


@inline
def position(data: Dense, first_level: int, code: np.float32) -> np.float32:
    """Return the place of a category in this tree's order; a missing one stays missing."""
    return np.float32(data.positions[first_level + int(code)]) if code == code else code


@inline
def measure(data: Dense, work: Work, batch: Batch, size: int, fresh: bool) -> None:
    """Widen each lane's range to the values in the tile, and note missing ones."""
    width = batch.groups * LANES
    for k in range(0, width, LANES):
        low, high, gaps = splat(np.inf), splat(-np.inf), splat(0)
        if not fresh:
            low, high, gaps = load(work.low, k), load(work.high, k), load(work.gaps, k)
        for j in range(size):
            values = load(work.tile, j * width + k)
            low, high = lesser(low, values), greater(high, values)
        if data.has_missing:
            for j in range(size):
                values = load(work.tile, j * width + k)
                gaps = where(values != values, splat(1), gaps)
        # An empty range puts a lane out of the contest.
        used = below(batch.count - k)
        store(work.low, k, where(used, low, splat(np.inf)))
        store(work.high, k, where(used, high, splat(-np.inf)))
        store(work.gaps, k, where(used, gaps, splat(0)))
