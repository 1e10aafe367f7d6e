"""Siegel's repeated median: the median over the points of each point's median slope.

A quickselect over the points. One count of inversions tells for every point on which side of a
cut its median lies, so only a few medians are ever computed.
"""

from typing import Any

import numpy as np

from windfirm.jit import Vector, kernel
from windfirm.median.weighted import median
from windfirm.simd.double import Floats
from windfirm.theilsen.crew import Crew
from windfirm.theilsen.inversions import find_nearest_slopes
from windfirm.theilsen.points import Points, just_above, just_below, order_at, sort_points
from windfirm.theilsen.slopes import count_pairs

PIVOTS = 8
# Up to this many slopes it is quicker to compute the remaining medians outright.
FEW_SLOPES = 40_000


def repeated_median_slope(x: Floats, y: Floats, crew: Crew) -> float:
    if len(x) ** 2 <= FEW_SLOPES:
        return float(median(_median_slopes(x, y, np.arange(len(x)))))
    points = sort_points(x, y, None, crew)
    runs = np.diff(np.flatnonzero(np.r_[True, points.x[1:] > points.x[:-1], True])).astype(np.int32)
    partners = np.repeat(len(x) - runs, runs)
    ranks = np.unique([(len(x) - 1) // 2, len(x) // 2])
    active = np.arange(len(x), dtype=np.int32)
    middle = _select(points, partners, active, ranks, np.random.default_rng(0))
    return float(np.mean(middle)) * points.unit


def _select(
    points: Points, partners: Any, active: Any, ranks: Any, rng: np.random.Generator
) -> list[float]:
    """Return the given ranks among the median slopes of the `active` points."""
    if not len(ranks):
        return []
    if len(active) <= max(2 * PIVOTS, FEW_SLOPES // len(partners)):
        return list(np.sort(_medians_of(points, active))[ranks])
    drawn = rng.choice(len(active), PIVOTS, replace=False)
    medians = _medians_of(points, active[drawn])
    pivot = np.sort(medians)[ranks[0] * PIVOTS // len(active)]
    for cut in (just_above(pivot), just_below(pivot)):
        lower = _lies_below(points, partners, active, cut)
        lower[drawn] = medians < cut
        if 0 < (n_lower := np.count_nonzero(lower)) < len(active):
            break
    else:
        return [pivot] * len(ranks)
    sides = [
        (active[lower], ranks[ranks < n_lower]),
        (active[~lower], ranks[ranks >= n_lower] - n_lower),
    ]
    return [slope for side in sides for slope in _select(points, partners, *side, rng)]


def _lies_below(points: Points, partners: Any, active: Any, cut: float) -> Any:
    order = order_at(points, cut)
    counts = np.empty(len(order), dtype=np.int32)
    count_pairs(points, order, counts)
    excess = counts[active] - (partners[active] - counts[active])
    lower = excess > 0
    # A point whose two middle slopes lie on either side of the cut needs their values.
    undecided = active[excess == 0]
    if len(undecided) <= 2 * PIVOTS:
        medians = _medians_of(points, undecided)
    else:
        below, above = np.full(len(order), -np.inf), np.full(len(order), np.inf)
        find_nearest_slopes(points.x, points.y, order, below, above)
        medians = 0.5 * below[undecided] + 0.5 * above[undecided]
    lower[excess == 0] = medians < cut
    return lower


def _medians_of(points: Points, chosen: Any) -> Floats:
    x, y, _, _, crew = points
    if len(chosen) * len(x) <= FEW_SLOPES:
        return _median_slopes(x, y, chosen)
    return np.concatenate(crew.spread(lambda one: _median_slopes(x, y, one), chosen[:, None]))


def _median_slopes(x: Floats, y: Floats, chosen: Any) -> Floats:
    slopes, counts = _slopes_from(x[chosen], y[chosen], x, y)
    if len(chosen) == 1:
        half = counts[0] // 2
        slopes.partition(half)
        slopes[0, half - 1] = slopes[0, :half].max(initial=-np.inf)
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
) -> tuple[Floats, Any]:
    """Return a row of slopes for each starting point, infinite at its own x, and their number."""
    slopes, counts = np.empty((len(from_x), len(x))), np.empty(len(from_x), dtype=np.int64)
    for i in range(len(from_x)):
        count, own_x, own_y = 0, from_x[i], from_y[i]
        for j in range(len(x)):
            slope = (y[j] - own_y) / (x[j] - own_x)
            slopes[i, j] = slope if x[j] != own_x else np.inf
            count += x[j] != own_x
        counts[i] = count
    return slopes, counts
