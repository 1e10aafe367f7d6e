"""The Theil–Sen line, Sen's interval and the Mann–Kendall test for a batch of series."""

import math
from typing import Any

import numpy as np

from windfirm.jit import Matrix, OutMatrix, OutVector, Vector, kernel, routine
from windfirm.simd.double import LANES, Floats, load, splat, store, total
from windfirm.simd.vectors import where
from windfirm.theilsen.crew import Crew
from windfirm.theilsen.points import just_above, just_below, sort_points
from windfirm.theilsen.slopes import cut_at, select_slopes, side_by_side

# Up to this length, sorting all slopes is quicker than contracting an interval.
SHORT = 1024
CACHED_SLOPES = 1 << 17


def fit_trends(series: Floats, x: Floats, z: float, crew: Crew) -> Floats:
    """Return slope, intercept, low and high slope, tau and p-value for each row of `series`.

    `x` is sorted, NaN marks a gap, and `z` is the normal quantile of the interval.
    """
    places, moments = _find_ranks(series, crew.sorted_in_place(series.copy()), x, z)
    with np.errstate(all="ignore"):
        if len(x) <= SHORT:
            chosen, score = _select_short(series, x, places)
        else:
            chosen, score = _select_long(series, x, places, crew)
        slope = 0.5 * chosen[:, :1] + 0.5 * chosen[:, 1:2]
        offsets = crew.sorted_in_place(series - slope * x)
    return _summarise(chosen, score, offsets, moments)


def _select_short(series: Floats, x: Floats, places: Any) -> tuple[Floats, Floats]:
    first_greater = np.searchsorted(x, x, side="right")
    n_slopes = int((len(x) - first_greater).sum())
    step = max(1, CACHED_SLOPES // n_slopes)
    room = np.empty((min(step, len(series)), n_slopes + LANES))
    chosen, score = np.empty(places.shape), np.empty(len(series))
    for start in range(0, len(series), step):
        rows = slice(start, start + step)
        slopes = room[: len(score[rows])]
        _fill_slopes(series[rows], x, first_greater, slopes, score[rows])
        slopes[:, :n_slopes].sort()
        chosen[rows] = slopes[np.arange(len(slopes))[:, None], places[rows]]
    return chosen, score


def _select_long(series: Floats, x: Floats, places: Any, crew: Crew) -> tuple[Floats, Floats]:
    chosen, score = np.full(places.shape, np.nan), np.zeros(len(series))
    for i, y in enumerate(series):
        present = ~np.isnan(y)
        if not present.any():
            continue
        rows = slice(None) if present.all() else present
        points = sort_points(x[rows], y[rows], None, crew)
        top = cut_at(points, np.inf)
        if top.n_pairs:
            chosen[i] = select_slopes(points, places[i] + 0.5, top)
            falling, not_rising = side_by_side(cut_at, points, [just_below(0.0), just_above(0.0)])
            score[i] = top.n_pairs - not_rising.n_pairs - falling.n_pairs
    return chosen, score


@kernel
def _fill_slopes(
    series: Matrix[np.float64],
    x: Vector[np.float64],
    first_greater: Vector[np.int64],
    slopes: OutMatrix[np.float64],
    score: OutVector[np.float64],
) -> None:
    """Write every slope of each series, and sum their signs. A row has LANES spare places."""
    n = len(x)
    times, y = np.empty(n + LANES), np.empty(n + LANES)
    for i in range(n + LANES):
        times[i], y[i] = x[i] if i < n else np.nan, np.nan
    zero, one = splat(0.0), splat(1.0)
    for s in range(len(series)):
        for i in range(n):
            y[i] = series[s, i]
        place, signs = s * slopes.shape[1], zero
        for i in range(n):
            for j in range(first_greater[i], n, LANES):
                rise = load(y, j) - splat(y[i])
                store(slopes, place, rise / (load(times, j) - splat(times[i])))
                signs = signs + where(zero < rise, one, where(rise < zero, -one, zero))
                place += min(LANES, n - j)
        score[s] = total(signs)


@routine
def _count_ties(values: Floats, y: Floats) -> tuple[float, float, float]:
    """Sum t, t(t - 1) and t(t - 1)(t - 2) over the runs of t equal values whose y is no gap."""
    count = pairs = triples = run = 0.0
    previous = np.nan
    for i in range(len(values)):
        if not np.isnan(y[i]):
            run = run + 1 if values[i] == previous else 0.0
            count, pairs, triples = count + 1, pairs + 2 * run, triples + 3 * run * (run - 1)
            previous = values[i]
    return count, pairs, triples


@kernel
def _find_ranks(
    series: Matrix[np.float64], ordered: Matrix[np.float64], x: Vector[np.float64], z: float
) -> tuple[Any, Floats]:
    """Return the ranks of the two middle slopes and the interval's ends, and what a summary needs.

    That is the number of points, Sen's variance, and the divisor and variance of Kendall's score.
    """
    places, moments = np.empty((len(series), 4), dtype=np.int64), np.zeros((len(series), 4))
    for s in range(len(series)):
        n, x_pairs, x_triples = _count_ties(x, series[s])
        _, y_pairs, y_triples = _count_ties(ordered[s], ordered[s])
        pairs = n * (n - 1) / 2
        n_slopes = pairs - x_pairs / 2
        # Sen (1968), equation 2.6; t(t - 1)(2t + 5) is 2t(t - 1)(t - 2) + 9t(t - 1).
        ties = 2 * (x_triples + y_triples) + 9 * (x_pairs + y_pairs)
        variance = (n * (n - 1) * (2 * n + 5) - ties) / 18
        reach = z * math.sqrt(max(variance, 0.0))
        low, high = np.rint((n_slopes - reach) / 2) - 1, np.rint((n_slopes + reach) / 2)
        for i, rank in enumerate(((n_slopes - 1) / 2, n_slopes / 2, low, high)):
            places[s, i] = int(max(min(rank, n_slopes - 1), 0.0))
        both = x_pairs * y_pairs / 4 + x_triples * y_triples / (18 * max(n - 2, 1.0))
        moments[s, 0], moments[s, 1] = n, variance
        moments[s, 2] = math.sqrt(n_slopes * (pairs - y_pairs / 2))
        moments[s, 3] = variance + both / max(pairs, 1.0)
    return places, moments


@kernel
def _summarise(
    chosen: Matrix[np.float64],
    score: Vector[np.float64],
    offsets: Matrix[np.float64],
    moments: Matrix[np.float64],
) -> Floats:
    results = np.full((len(score), 6), np.nan)
    for s in range(len(score)):
        n, variance, divisor = int(moments[s, 0]), moments[s, 1], moments[s, 2]
        results[s, 0] = 0.5 * chosen[s, 0] + 0.5 * chosen[s, 1]
        results[s, 1] = 0.5 * offsets[s, (n - 1) // 2] + 0.5 * offsets[s, n // 2]
        if variance >= 0:
            results[s, 2], results[s, 3] = chosen[s, 2], chosen[s, 3]
        if divisor > 0:
            results[s, 4] = max(-1.0, min(1.0, score[s] / divisor))
            results[s, 5] = math.erfc(abs(score[s]) / math.sqrt(2 * moments[s, 3]))
    return results
