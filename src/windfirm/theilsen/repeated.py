"""Siegel's repeated median: the median over the points of each point's median slope.

A quickselect over the points. One count of inversions tells for every point on which side of a
cut its median lies, so only a few medians are ever computed.
"""

from typing import Any

import numpy as np

from windfirm.median.lanes import Floats
from windfirm.median.weighted import median
from windfirm.theilsen.inversions import count_inversions, find_nearest_slopes
from windfirm.theilsen.points import Points, just_above, just_below, order_at, sort_points

PIVOTS = 7
# Up to this many slopes it is quicker to compute the remaining medians outright.
FEW_SLOPES = 40_000


def repeated_median_slope(x: Floats, y: Floats) -> float:
    points = sort_points(x, y)
    runs = np.diff(np.flatnonzero(np.diff(points.x, prepend=-np.inf, append=np.inf)))
    partners = np.repeat(len(x) - runs, runs).astype(np.int32)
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
        return list(np.sort(_median_slopes(points, partners, active))[ranks])
    drawn = rng.choice(len(active), PIVOTS, replace=False)
    medians = _median_slopes(points, partners, active[drawn])
    pivot = np.sort(medians)[ranks[0] * PIVOTS // len(active)]
    for cut in (just_above(pivot), just_below(pivot)):
        lower = _lies_below(points, partners, active, cut)
        lower[drawn] = medians < cut
        if 0 < (n_lower := np.count_nonzero(lower)) < len(active):
            left, right = ranks[ranks < n_lower], ranks[ranks >= n_lower] - n_lower
            return [
                *_select(points, partners, active[lower], left, rng),
                *_select(points, partners, active[~lower], right, rng),
            ]
    return [pivot] * len(ranks)


def _lies_below(points: Points, partners: Any, active: Any, cut: float) -> Any:
    order = order_at(points, cut)
    counts = np.empty(len(order), dtype=np.int32)
    count_inversions(order, counts)
    excess = counts[active] - (partners[active] - counts[active])
    lower = excess > 0
    # A point whose two middle slopes lie on either side of the cut needs their values.
    undecided = active[excess == 0]
    if len(undecided) <= 2 * PIVOTS:
        medians = _median_slopes(points, partners, undecided)
    else:
        below, above = np.full(len(order), -np.inf), np.full(len(order), np.inf)
        find_nearest_slopes(points.x, points.y, order, below, above)
        medians = 0.5 * below[undecided] + 0.5 * above[undecided]
    lower[excess == 0] = medians < cut
    return lower


def _median_slopes(points: Points, partners: Any, chosen: Any) -> Floats:
    x, y = points.x, points.y
    if len(chosen) * len(x) <= FEW_SLOPES:
        run = x - x[chosen, None]
        slopes = np.sort((y - y[chosen, None]) / np.where(run == 0, np.nan, run))
        rows, count = np.arange(len(chosen)), partners[chosen]
        return 0.5 * slopes[rows, (count - 1) // 2] + 0.5 * slopes[rows, count // 2]
    medians = np.empty(len(chosen))
    for i, point in enumerate(chosen):
        first = np.searchsorted(x, x[point])
        same_x = slice(first, first + len(x) - partners[point])
        slopes = np.delete(y, same_x) - y[point]
        slopes /= np.delete(x, same_x) - x[point]
        medians[i] = median(slopes)
    return medians
