"""Siegel's repeated median: the median over the points of each point's median slope.

A quickselect over the points. One count of inversions tells for every point on which side of a
cut its median lies, so only a few medians are ever computed.
"""

import functools
from typing import Any

import numpy as np

from windfirm.jit import OutMatrix, OutVector, Vector, kernel
from windfirm.median.weighted import median
from windfirm.runtime import even_runs
from windfirm.simd.double import Floats
from windfirm.theilsen.crew import Crew
from windfirm.theilsen.inversions import find_nearest_slopes
from windfirm.theilsen.points import Points, just_above, just_below, order_at, sort_points
from windfirm.theilsen.slopes import by_point, count_pairs, side_by_side

PIVOTS = 8
# Up to this many slopes it is quicker to compute the remaining medians outright.
FEW_SLOPES = 40_000


def repeated_median_slope(x: Floats, y: Floats, crew: Crew) -> float:
    """Return the median over the points of their median slopes."""
    if len(x) ** 2 <= FEW_SLOPES:
        return float(median(_median_slopes(x, y, np.arange(len(x)), np.empty((len(x), len(x))))))
    points, partners = sort_points(x, y, None, crew), np.empty(len(x), np.int32)
    _count_partners(points.x, partners)
    ranks = np.unique([(len(x) - 1) // 2, len(x) // 2])
    middle = _select(
        points, partners, np.arange(len(x), dtype=np.int32), ranks, np.random.default_rng(0)
    )
    return float(np.mean(middle)) * points.unit


def _select(
    points: Points, partners: Any, active: Any, ranks: Any, rng: np.random.Generator
) -> list[float]:
    """Return the given ranks among the median slopes of the `active` points."""
    if len(active) <= max(2 * PIVOTS, FEW_SLOPES // len(partners)):
        return list(np.sort(_medians_of(points, active))[ranks])
    drawn = rng.choice(len(active), PIVOTS, replace=False)
    medians = _medians_of(points, active[drawn])
    # Two pivots that are likely to enclose the rank; if they enclose everything, the one between.
    pivots, near = np.sort(medians), ranks[0] * PIVOTS // len(active)
    for low, high in (pivots[np.clip([near - 1, near + 1], 0, PIVOTS - 1)], pivots[[near, near]]):
        cuts = [just_below(low), just_above(high)]
        judge = functools.partial(_lies_above, partners, active)
        sides = np.add(*side_by_side(judge, points, cuts), dtype=np.int8)
        sides[drawn] = np.searchsorted(cuts, medians)
        if (sides != 1).any():
            break
    else:
        return [pivots[near]] * len(ranks)
    found: list[float] = []
    for side in range(3):
        size = np.count_nonzero(inside := sides == side)
        if len(wanted := ranks[(ranks >= 0) & (ranks < size)]):
            found += _select(points, partners, active.take(np.flatnonzero(inside)), wanted, rng)
        ranks = ranks - size
    return found


def _lies_above(partners: Any, active: Any, points: Points, cut: float) -> Any:
    order, counts = order_at(points, cut), np.empty(len(partners), np.int32)
    count_pairs(points, order, counts)
    counts, excess = by_point(order, counts, points.crew), np.empty(len(active), np.int32)
    points.crew.over(len(active), lambda r: _find_excess(counts, partners, active[r], excess[r]))
    # A point whose two middle slopes lie on either side of the cut needs their values.
    higher, undecided = excess < 0, np.flatnonzero(excess == 0)
    if len(undecided) <= PIVOTS:
        medians = _medians_of(points, active[undecided])
    else:
        below, above = np.full(len(order), -np.inf), np.full(len(order), np.inf)
        find_nearest_slopes(points.x, points.y, order, below, above)
        medians = 0.5 * below[active[undecided]] + 0.5 * above[active[undecided]]
    higher[undecided] = medians >= cut
    return higher


def _medians_of(points: Points, chosen: Any) -> Floats:
    x, y, _, _, crew = points
    if len(chosen) * len(x) <= FEW_SLOPES:
        return _median_slopes(x, y, chosen, np.empty((len(chosen), len(x))))

    def one_by_one(run: slice) -> list[float]:
        room = np.empty((1, len(x)))
        return [_median_slopes(x, y, one, room)[0] for one in chosen[run, None]]

    return np.concatenate(crew.spread(one_by_one, even_runs(len(chosen), crew.size)))


def _median_slopes(x: Floats, y: Floats, chosen: Any, slopes: Floats) -> Floats:
    counts = _slopes_from(x[chosen], y[chosen], x, y, slopes)
    if len(chosen) == 1:
        half = counts[0] // 2
        slopes.partition(half)
        if counts[0] % 2 == 0:
            slopes[0, half - 1] = slopes[0, :half].max()
    else:
        slopes.sort()
    rows = np.arange(len(slopes))
    return 0.5 * slopes[rows, (counts - 1) // 2] + 0.5 * slopes[rows, counts // 2]


@kernel
def _slopes_from(
    from_x: Vector[np.float64],
    from_y: Vector[np.float64],
    x: Vector[np.float64],
    y: Vector[np.float64],
    slopes: OutMatrix[np.float64],
) -> Any:
    """Write a row of slopes for each starting point, infinite at its own x; return their number."""
    counts = np.empty(len(from_x), dtype=np.int64)
    for i in range(len(from_x)):
        count, own_x, own_y = 0, from_x[i], from_y[i]
        for j in range(len(x)):
            slope = (y[j] - own_y) / (x[j] - own_x)
            slopes[i, j] = slope if x[j] != own_x else np.inf
            count += x[j] != own_x
        counts[i] = count
    return counts


@kernel
def _count_partners(x: Vector[np.float64], partners: OutVector[np.int32]) -> None:
    """Count, for each of the sorted x, the others that differ from it."""
    start = 0
    for stop in range(1, len(x) + 1):
        if stop == len(x) or x[stop] != x[start]:
            for i in range(start, stop):
                partners[i] = len(x) - (stop - start)
            start = stop


@kernel
def _find_excess(
    counts: Vector[np.int32],
    partners: Vector[np.int32],
    points: Vector[np.int32],
    excess: OutVector[np.int32],
) -> None:
    """Write how many more of each point's slopes lie below the cut than above."""
    for i in range(len(points)):
        excess[i] = 2 * counts[points[i]] - partners[points[i]]
