"""Siegel's repeated median: the median over the points of each point's median slope.

A quickselect over the points. One count of inversions tells for every point on which side of a
cut its median lies, so only a few medians are ever computed.
"""

import functools
import math
from typing import Any

import numpy as np

from windfirm.jit import OutVector, Vector, inline, kernel
from windfirm.median.weighted import median
from windfirm.simd.double import Floats
from windfirm.theilsen.crew import Crew
from windfirm.theilsen.inversions import find_nearest_slopes
from windfirm.theilsen.points import Points, just_above, just_below, order_at, sort_points
from windfirm.theilsen.slopes import by_point, count_pairs, side_by_side

PIVOTS = 8
# Up to this many slopes it is quicker to compute the remaining medians outright.
FEW_SLOPES = 40_000
SAMPLED_SLOPES = 4096
BLOCK = 256


def repeated_median_slope(x: Floats, y: Floats, crew: Crew) -> float:
    """Return the median over the points of their median slopes."""
    if len(x) ** 2 <= FEW_SLOPES:
        return float(median(_median_slopes(x, y, x, y)))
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
        return _median_slopes(x[chosen], y[chosen], x, y)
    stride = 1 + len(x) // SAMPLED_SLOPES
    sample = x[::stride].copy(), y[::stride].copy()
    return np.array(crew.spread(functools.partial(_median_slope, x, y, sample), chosen))


def _median_slopes(from_x: Floats, from_y: Floats, x: Floats, y: Floats) -> Floats:
    slopes, counts = _slopes_from(from_x, from_y, x, y)
    slopes.sort()
    rows = np.arange(len(slopes))
    return 0.5 * slopes[rows, (counts - 1) // 2] + 0.5 * slopes[rows, counts // 2]


def _median_slope(x: Floats, y: Floats, sample: tuple[Floats, Floats], point: int) -> float:
    """Select among the slopes near the middle of the sample's, or failing that among all."""
    (some,), (count,) = _slopes_from(x[point, None], y[point, None], *sample)
    some.sort()
    reach = 2 * math.isqrt(count) + 1
    near = some[max(count // 2 - reach, 0)], some[min(count // 2 + reach, len(some) - 1)]
    kept = np.empty(len(x))
    for low, high in (near, (-np.inf, np.inf)):
        count, below, n_kept = _sift_slopes(x[point], y[point], x, y, low, high, kept)
        if below <= (count - 1) // 2 and count // 2 < below + n_kept:
            break
    half = count // 2 - below
    kept[:n_kept].partition(half)
    return 0.5 * (kept[half] if count % 2 else kept[:half].max()) + 0.5 * kept[half]


@inline
def _write_slopes(own_x: float, own_y: float, x: Floats, y: Floats, slopes: Floats) -> int:
    """Write a point's slopes, infinite at its own x, and return the number of the others."""
    count = 0
    for j in range(len(x)):
        slope = (y[j] - own_y) / (x[j] - own_x)
        slopes[j] = slope if x[j] != own_x else np.inf
        count += x[j] != own_x
    return count


@kernel
def _slopes_from(
    from_x: Vector[np.float64],
    from_y: Vector[np.float64],
    x: Vector[np.float64],
    y: Vector[np.float64],
) -> tuple[Floats, Any]:
    """Return a row of slopes for each starting point, and their numbers."""
    slopes, counts = np.empty((len(from_x), len(x))), np.empty(len(from_x), dtype=np.int64)
    for i in range(len(from_x)):
        counts[i] = _write_slopes(from_x[i], from_y[i], x, y, slopes[i])
    return slopes, counts


@kernel
def _sift_slopes(
    own_x: float,
    own_y: float,
    x: Vector[np.float64],
    y: Vector[np.float64],
    low: float,
    high: float,
    kept: OutVector[np.float64],
) -> tuple[int, int, int]:
    """Keep a point's slopes from `low` to `high`. Count all, those below and those kept."""
    room = np.empty(BLOCK)
    count = below = n_kept = 0
    for start in range(0, len(x), BLOCK):
        slopes = room[: min(BLOCK, len(x) - start)]
        count += _write_slopes(own_x, own_y, x[start : start + BLOCK], y[start:], slopes)
        for slope in slopes:
            kept[np.uint64(n_kept)] = slope
            below, n_kept = below + (slope < low), n_kept + ((low <= slope) & (slope <= high))
    return count, below, n_kept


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
