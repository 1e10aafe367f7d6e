"""The knot search's passes: open caches, bring them up to the basis, and score them.

There is one cache for each pair of a parent and a feature. It depends only on that pair and the
basis, not on when it was opened or which pairs shared its passes, so every sharding agrees.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from windfirm.earth.evaluation import evaluate
from windfirm.earth.hinges import (
    FIRST_MOMENT,
    N_MOMENTS,
    ROWS,
    SECOND_MOMENT,
    SQUARE,
    TIES,
    Spans,
    open_hinges,
    score_hinges,
    update_hinges,
)
from windfirm.earth.subsets import open_subsets, score_subsets, update_subsets
from windfirm.jit import OutCube, OutMatrix, OutVector, inline, kernel, routine
from windfirm.simd.double import LANES, Lanes, load, splat, store, transposed
from windfirm.simd.memory import raw
from windfirm.simd.vectors import bits

BLOCK_ROWS = 2048
UNOPENED = -1
# The columns of `layout`, which has a row a feature and a last row that ends the offsets.
N_BINS, SHIFT, KIND, KNOTS_AT, SUMS_AT, CACHE_AT = range(6)
NUMBER, LINEAR_ONLY, CATEGORY = range(3)
# The columns of `parents`.
TERM, SLOT, ENDSPAN, LEAST_ROWS = range(4)


class Features(NamedTuple):
    """The binned features of a shard, their caches, and room to work."""

    codes: OutMatrix[np.uint32]
    layout: OutMatrix[np.int64]
    knots: OutVector[np.float64]
    caches: OutMatrix[np.float64]  # a row, or slot, for each parent
    seen: OutMatrix[np.int64]  # how many vectors each cache has taken in
    work: OutMatrix[np.float64]
    sums: OutVector[np.float64]
    moments: OutMatrix[np.float64]  # in the memory of `sums`
    panel: OutVector[np.float64]
    values: OutMatrix[np.float64]
    rows: OutVector[np.uint32]


class Pairs(NamedTuple):
    """The parents, how to evaluate them, and the features wanted under each."""

    parents: OutMatrix[np.int64]
    wanted: OutMatrix[np.bool_]
    factors: OutCube[np.float64]
    members: OutVector[np.bool_]
    columns: OutMatrix[np.float64]


@kernel
def search_pairs(
    features: Features,
    parents: OutMatrix[np.int64],
    wanted: OutMatrix[np.bool_],
    factors: OutCube[np.float64],
    members: OutVector[np.bool_],
    columns: OutMatrix[np.float64],
    vectors: OutMatrix[np.float64],
    projections: OutMatrix[np.float64],
    minspan: int,
    minspan_odds: float,
    tolerance: float,
    room: int,
    variance: float,
    budget: int,
    gains: OutVector[np.float64],
    best: OutVector[np.int64],
) -> bool:
    """Find each parent's best feature and its fall in RSS, or return False to be called again."""
    pairs, n_outputs = Pairs(parents, wanted, factors, members, columns), projections.shape[1]
    _open_caches(features, pairs, n_outputs, Spans(minspan, minspan_odds, tolerance))
    if not _update_caches(features, pairs, vectors, projections, budget):
        return False
    _score_caches(features, pairs, n_outputs, len(vectors), room, tolerance, variance, gains, best)
    return True


@routine
def _open_caches(features: Features, pairs: Pairs, n_outputs: int, spans: Spans) -> None:
    """Start the wanted caches that are new, from each parent's moments in each bin."""
    codes, layout, knots, caches, seen, work, _, all_moments, _, all_values, rows = features
    (parents, wanted, factors, members, columns), values = pairs, all_values[0]
    n_rows = codes.shape[1]
    for p in range(len(parents)):
        slot, due = parents[p, SLOT], False
        for j in range(len(codes)):
            due |= wanted[p, j] and seen[slot, j] == UNOPENED
        if not due:
            continue
        for b in range(len(all_moments)):
            for moment in range(N_MOMENTS):
                all_moments[b, moment] = 0.0
        for start in range(0, n_rows, BLOCK_ROWS):
            size, count = min(BLOCK_ROWS, n_rows - start), 0
            evaluate(factors, members, parents[p, TERM], columns, start, values[:size])
            for i in range(size):
                value = values[i]
                rows[np.uint64(count)], values[np.uint64(count)] = i, value * value
                count += value != 0
            for j in range(len(codes)):
                if wanted[p, j] and seen[slot, j] == UNOPENED:
                    moments = all_moments[layout[j, SUMS_AT] :]
                    _add_moments(moments, codes[j][start:], layout[j, SHIFT], rows[:count], values)
        for j in range(len(codes)):
            if wanted[p, j] and seen[slot, j] == UNOPENED:
                seen[slot, j] = 0
                cache = caches[slot][layout[j, CACHE_AT] : layout[j + 1, CACHE_AT]]
                moments = all_moments[layout[j, SUMS_AT] : layout[j, SUMS_AT] + layout[j, N_BINS]]
                if layout[j, KIND] == CATEGORY:
                    open_subsets(cache, moments)
                else:
                    own = knots[layout[j, KNOTS_AT] : layout[j + 1, KNOTS_AT]]
                    endspan = parents[p, ENDSPAN] if layout[j, KIND] == NUMBER else n_rows
                    open_hinges(cache, n_outputs, moments, own, spans, endspan, work)


@routine
def _add_moments(
    moments: OutMatrix[np.float64],
    codes: OutVector[np.uint32],
    shift: int,
    rows: OutVector[np.uint32],
    squares: OutVector[np.float64],
) -> None:
    mask, unit = (1 << shift) - 1, 1 / (1 << shift)
    for i in range(len(rows)):
        code = np.int64(codes[rows[i]])
        b, fraction = np.uint64(code >> shift), (code & mask) * unit
        moments[b, ROWS] += 1.0
        moments[b, TIES] += 1.0 if code & mask == 0 else 0.0
        moments[b, SQUARE] += squares[i]
        moments[b, FIRST_MOMENT] += squares[i] * fraction
        moments[b, SECOND_MOMENT] += squares[i] * fraction * fraction


@routine
def _update_caches(
    features: Features,
    pairs: Pairs,
    vectors: OutMatrix[np.float64],
    projections: OutMatrix[np.float64],
    budget: int,
) -> bool:
    """Take the wanted caches through the vectors they have not seen, eight products a pass.

    Returns False if `budget` passes were not enough.
    """
    codes, layout, knots, caches, seen, work, sums, _, panel, values, rows = features
    parents, wanted, factors, members, columns = pairs
    n_features, n_rows = codes.shape
    lanes = np.zeros((4, max(LANES, n_features)), np.int64)
    owners, targets, sources, due = lanes[0], lanes[1], lanes[2], lanes[3]
    p = 0
    for _ in range(budget):
        # Give each lane a parent and a vector that some feature still needs.
        n_lanes = 0
        for j in range(n_features):
            due[j] = 0
        while p < len(parents) and n_lanes < LANES:
            first = len(vectors)
            for j in range(n_features):
                if wanted[p, j] and seen[parents[p, SLOT], j] < len(vectors):
                    first = min(first, seen[parents[p, SLOT], j])
                    due[j] = 1
            source = n_lanes
            while first < len(vectors) and n_lanes < LANES:
                owners[n_lanes], targets[n_lanes], sources[n_lanes] = p, first, source
                n_lanes += 1
                first += 1
            p += first == len(vectors)
        if n_lanes == 0:
            return True
        for lane in range(n_lanes, LANES):
            targets[lane], sources[lane] = targets[0], 0

        for start in range(0, n_rows, BLOCK_ROWS):
            size = min(BLOCK_ROWS, n_rows - start)
            for lane in range(n_lanes):
                if sources[lane] == lane:
                    term = parents[owners[lane], TERM]
                    evaluate(factors, members, term, columns, start, values[lane][:size])
            count = _fill_panel(panel, rows, values, sources, vectors, targets, start, size)
            for j in range(n_features):
                if due[j]:
                    own = sums[2 * LANES * layout[j, SUMS_AT] : 2 * LANES * layout[j + 1, SUMS_AT]]
                    if start == 0:
                        for i in range(len(own)):
                            own[i] = 0.0
                    _tally(own, codes[j][start:], layout[j, SHIFT], rows[:count], panel)

        for j in range(n_features):
            for lane in range(n_lanes):
                slot, vector = parents[owners[lane], SLOT], targets[lane]
                if wanted[owners[lane], j] and seen[slot, j] == vector:
                    seen[slot, j] += 1
                    cache = caches[slot][layout[j, CACHE_AT] : layout[j + 1, CACHE_AT]]
                    own = sums[2 * LANES * layout[j, SUMS_AT] + lane :]
                    if layout[j, KIND] == CATEGORY:
                        update_subsets(cache, own, vector, projections[vector])
                    else:
                        grid = knots[layout[j, KNOTS_AT] : layout[j + 1, KNOTS_AT]]
                        unit = 1 / (1 << layout[j, SHIFT])
                        projection = projections[vector]
                        update_hinges(cache, own, LANES, grid, unit, vector, projection, work)
    return False


@routine
def _fill_panel(
    panel: OutVector[np.float64],
    rows: OutVector[np.uint32],
    values: OutMatrix[np.float64],
    sources: OutVector[np.int64],
    vectors: OutMatrix[np.float64],
    targets: OutVector[np.int64],
    start: int,
    size: int,
) -> int:
    """Write each lane's parent times its vector, for the rows where that is not zero in all."""
    lanes = raw(values), raw(sources), values.shape[1], raw(vectors), raw(targets), vectors.shape[1]
    out, listed = raw(panel), raw(rows)
    count, whole = 0, size & -LANES
    for i in range(0, whole, LANES):
        by_row = transposed((
            _product(lanes, 0, i, start), _product(lanes, 1, i, start),
            _product(lanes, 2, i, start), _product(lanes, 3, i, start),
            _product(lanes, 4, i, start), _product(lanes, 5, i, start),
            _product(lanes, 6, i, start), _product(lanes, 7, i, start),
        ))  # fmt: skip
        for k in range(LANES):
            store(out, LANES * count, by_row[k])
            listed[count] = i + k
            count += bits(by_row[k] != splat(0.0)) != 0
    for i in range(whole, size):
        for lane in range(LANES):
            out[LANES * count + lane] = values[sources[lane], i] * vectors[targets[lane], start + i]
        listed[count], count = i, count + 1
    return count


@inline
def _product(lanes: Any, lane: int, row: int, start: int) -> Lanes:
    values, sources, block_rows, vectors, targets, n_rows = lanes
    parent = load(values, sources[lane] * block_rows + row)
    return parent * load(vectors, targets[lane] * n_rows + start + row)


@routine
def _tally(
    sums: OutVector[np.float64],
    codes: OutVector[np.uint32],
    shift: int,
    rows: OutVector[np.uint32],
    panel: OutVector[np.float64],
) -> None:
    """The hot loop: add each row's lanes to its bin, plain and times its place in the bin."""
    whole = len(rows) & -8
    # Reading eight codes before any store matters where loads may not overtake stores.
    for i in range(0, whole, 8):
        r = rows[i:]
        eight = (
            codes[r[0]], codes[r[1]], codes[r[2]], codes[r[3]],
            codes[r[4]], codes[r[5]], codes[r[6]], codes[r[7]],
        )  # fmt: skip
        for k in range(8):
            _add_row(sums, np.int64(eight[k]), shift, load(panel, LANES * (i + k)))
    for i in range(whole, len(rows)):
        _add_row(sums, np.int64(codes[rows[i]]), shift, load(panel, LANES * i))


@inline
def _add_row(sums: OutVector[np.float64], code: int, shift: int, lanes: Lanes) -> None:
    at, fraction = 2 * LANES * (code >> shift), splat(float(code & (1 << shift) - 1))
    store(sums, at, load(sums, at) + lanes)
    store(sums, at + LANES, load(sums, at + LANES) + lanes * fraction)


@routine
def _score_caches(
    features: Features,
    pairs: Pairs,
    n_outputs: int,
    n_vectors: int,
    room: int,
    tolerance: float,
    variance: float,
    gains: OutVector[np.float64],
    best: OutVector[np.int64],
) -> None:
    layout, caches, work = features.layout, features.caches, features.work
    codes, parents, wanted = features.codes, pairs.parents, pairs.wanted
    for p in range(len(parents)):
        gains[p], best[p] = 0.0, 0
        for j in range(len(codes)):
            if not wanted[p, j]:
                continue
            cache = caches[parents[p, SLOT]][layout[j, CACHE_AT] : layout[j + 1, CACHE_AT]]
            if layout[j, KIND] == CATEGORY:
                least = float(parents[p, LEAST_ROWS])
                gain = score_subsets(cache, n_outputs, n_vectors, least, variance, work)
            else:
                gain = score_hinges(cache, n_outputs, room, tolerance, work)
            # Different pairs often span the same space. Rounding lets their order settle that tie.
            if gain > 0:
                gain = math.exp(math.floor(math.log(gain) * 2**18 + 0.5) / 2**18)
            if gain > gains[p]:
                gains[p], best[p] = gain, j
