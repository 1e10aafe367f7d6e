"""The knot search: plan passes over the rows, take their sums into the caches, and score those."""

import math

import numpy as np

from windfirm.earth.hinges import Spans, open_hinges, score_hinges, update_hinges
from windfirm.earth.pairs import (
    CACHE_AT,
    CATEGORY,
    ENDSPAN,
    KIND,
    KNOTS_AT,
    LEAST_ROWS,
    N_BINS,
    N_LANES,
    NUMBER,
    OWNERS,
    SHIFT,
    SLOT,
    SOURCES,
    SUMS_AT,
    TAKEN,
    UNOPENED,
    VECTORS,
    Features,
    Pairs,
    Room,
)
from windfirm.earth.subsets import open_subsets, score_subsets, update_subsets
from windfirm.earth.tally import sum_run
from windfirm.jit import OutCube, OutMatrix, OutVector, kernel, routine
from windfirm.simd.double import LANES, load, store
from windfirm.simd.memory import raw, shifted


@kernel
def search_pairs(
    features: Features,
    pairs: Pairs,
    room: Room,
    plans: OutMatrix[np.int64],
    sums: OutCube[np.float64],
    minspan: int,
    minspan_odds: float,
    tolerance: float,
    spare_terms: int,
    variance: float,
    gains: OutVector[np.float64],
    best: OutVector[np.int64],
) -> bool:
    """Find each parent's best feature and its fall in RSS, or return False to be called again.

    The passes that are still due take all rows as one run.
    """
    spans, (n_features, n_rows) = Spans(minspan, minspan_odds, tolerance), features.codes.shape
    count, zero = plan_passes(features, pairs, plans), np.int64(0)
    for number in range(count):
        sum_run(features, pairs, room, plans[number], zero, n_rows, sums[0])
        take_sums(features, pairs, room.work, plans[number], sums, spans, zero, n_features)
    if count == len(plans):
        return False
    _score_caches(features, pairs, room.work, spare_terms, tolerance, variance, gains, best)
    return True


@routine
def plan_passes(features: Features, pairs: Pairs, plans: OutMatrix[np.int64]) -> int:
    """Plan passes that open the wanted caches and show them each vector; return their number."""
    seen, parents, wanted, n_vectors = (
        features.seen,
        pairs.parents,
        pairs.wanted,
        len(pairs.vectors),
    )
    count = 0
    for p in range(len(parents)):
        own, plan = seen[parents[p, SLOT]], plans[count]
        plan[OWNERS], plan[SOURCES], plan[N_LANES], due = p, 0, 0, 0
        for j in range(len(own)):
            plan[TAKEN + j] = wanted[p, j] and own[j] == UNOPENED
            own[j], due = own[j] + plan[TAKEN + j], due | plan[TAKEN + j]
        count += due
        if count == len(plans):
            return count

    lane = LANES
    for p in range(len(parents)):
        own, first, source = seen[parents[p, SLOT]], n_vectors, lane
        for j in range(len(own)):
            first = min(first, own[j]) if wanted[p, j] else first
        for vector in range(first, n_vectors):
            if lane == LANES:
                if count == len(plans):
                    return count
                count, lane, source = count + 1, 0, 0
                # Spare lanes repeat the first, so that they make no row count.
                for i in range(plans.shape[1]):
                    plans[count - 1, i] = vector if VECTORS <= i < VECTORS + LANES else 0
            plan = plans[count - 1]
            plan[OWNERS + lane], plan[VECTORS + lane], plan[SOURCES + lane] = p, vector, source
            for j in range(len(own)):
                if wanted[p, j] and own[j] == vector:
                    own[j], plan[TAKEN + j] = vector + 1, plan[TAKEN + j] | 1 << lane
            plan[N_LANES] = lane = lane + 1
    return count


@routine
def take_sums(
    features: Features,
    pairs: Pairs,
    work: OutMatrix[np.float64],
    plan: OutVector[np.int64],
    sums: OutCube[np.float64],
    spans: Spans,
    first: int,
    last: int,
) -> None:
    """Add up one pass's sums over the runs, in order, and hand them to some features' caches."""
    codes, layout, knots, caches, _ = features
    parents, projections = pairs.parents, pairs.projections
    for j in range(first, last):
        start, stop = layout[j, SUMS_AT], layout[j + 1, SUMS_AT]
        own, grid = sums[0][start:stop], knots[layout[j, KNOTS_AT] : layout[j + 1, KNOTS_AT]]
        for run in range(1, len(sums) if plan[TAKEN + j] else 0):
            more = sums[run][start:stop]
            for i in range(0, own.size, LANES):
                store(own, i, load(own, i) + load(more, i))
        if not plan[N_LANES] and plan[TAKEN + j]:
            parent, moments = parents[plan[OWNERS]], own[: layout[j, N_BINS]]
            cache = caches[parent[SLOT]][layout[j, CACHE_AT] : layout[j + 1, CACHE_AT]]
            if layout[j, KIND] == CATEGORY:
                open_subsets(cache, moments)
            else:
                endspan = parent[ENDSPAN] if layout[j, KIND] == NUMBER else codes.shape[1]
                open_hinges(cache, projections.shape[1], moments, grid, spans, endspan, work)
        for lane in range(plan[N_LANES]):
            if plan[TAKEN + j] >> lane & 1:
                slot, vector = parents[plan[OWNERS + lane], SLOT], plan[VECTORS + lane]
                cache = caches[slot][layout[j, CACHE_AT] : layout[j + 1, CACHE_AT]]
                products, along = shifted(raw(own), lane), projections[vector]
                if layout[j, KIND] == CATEGORY:
                    update_subsets(cache, products, vector, along)
                else:
                    unit = 1 / (1 << layout[j, SHIFT])
                    update_hinges(cache, products, LANES, grid, unit, vector, along, work)


@routine
def _score_caches(
    features: Features,
    pairs: Pairs,
    work: OutMatrix[np.float64],
    spare_terms: int,
    tolerance: float,
    variance: float,
    gains: OutVector[np.float64],
    best: OutVector[np.int64],
) -> None:
    (codes, layout, _, caches, _), parents, wanted = features, pairs.parents, pairs.wanted
    n_outputs, n_vectors = pairs.projections.shape[1], len(pairs.vectors)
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
                gain = score_hinges(cache, n_outputs, spare_terms, tolerance, work)
            # Different pairs often span the same space. Rounding lets their order settle that tie.
            if gain > 0:
                gain = math.exp(math.floor(math.log(gain) * 2**18 + 0.5) / 2**18)
            if gain > gains[p]:
                gains[p], best[p] = gain, j
