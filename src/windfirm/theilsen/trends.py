"""The Theil–Sen line, Sen's interval and the Mann–Kendall test for a batch of series."""

import math
from typing import Any

import numpy as np

from windfirm.jit import Matrix, OutMatrix, OutVector, Vector, kernel
from windfirm.median.lanes import LANES, Floats, if_less, load, splat, store, total
from windfirm.theilsen.points import just_above, just_below, sort_points
from windfirm.theilsen.slopes import cut_at, select_slopes

# Up to this length, sorting all slopes is quicker than contracting an interval.
SHORT = 600
CACHED_SLOPES = 1 << 17


def fit_trends(series: Floats, x: Floats, z: float) -> Floats:
    """Return slope, intercept, low and high slope, tau and p-value for each row of `series`.

    `x` is sorted, NaN marks a gap, and `z` is the normal quantile of the interval.
    """
    n, x_pairs, x_triples = _count_ties(np.where(np.isnan(series), np.nan, x)).T
    _, y_pairs, y_triples = _count_ties(np.sort(series)).T
    pairs = n * (n - 1) / 2
    n_slopes = pairs - x_pairs / 2
    with np.errstate(all="ignore"):
        # Sen (1968), equation 2.6; t(t - 1)(2t + 5) is 2t(t - 1)(t - 2) + 9t(t - 1).
        ties = 2 * (x_triples + y_triples) + 9 * (x_pairs + y_pairs)
        variance = (n * (n - 1) * (2 * n + 5) - ties) / 18
        reach = z * np.sqrt(np.maximum(variance, 0))
        ranks = [
            (n_slopes - 1) // 2,
            n_slopes // 2,
            np.round((n_slopes - reach) / 2) - 1,
            np.round((n_slopes + reach) / 2),
        ]
        places = np.maximum(np.minimum(ranks, n_slopes - 1), 0).T.astype(np.int64)
        select = _select_short if len(x) <= SHORT else _select_long
        chosen, score = select(series, x, places)
        chosen[variance < 0, 2:] = np.nan
        slope = 0.5 * chosen[:, 0] + 0.5 * chosen[:, 1]

        offsets = np.sort(series - slope[:, None] * x)
        middle = np.column_stack([(n - 1) // 2, n // 2]).astype(np.int64)
        intercept = np.take_along_axis(offsets, middle, 1).mean(axis=1)

        tau = np.clip(score / np.sqrt(n_slopes * (pairs - y_pairs / 2)), -1, 1)
        variance += x_pairs * y_pairs / (4 * pairs)
        variance += x_triples * y_triples / (18 * pairs * np.maximum(n - 2, 1))
        pvalue = _two_tails(np.where(np.isnan(tau), np.nan, score / np.sqrt(variance)))
    return np.column_stack([slope, intercept, chosen[:, 2:], tau, pvalue])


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


def _select_long(series: Floats, x: Floats, places: Any) -> tuple[Floats, Floats]:
    chosen, score = np.full(places.shape, np.nan), np.zeros(len(series))
    for i, y in enumerate(series):
        present = ~np.isnan(y)
        if not present.any():
            continue
        points = sort_points(x, y) if present.all() else sort_points(x[present], y[present])
        top = cut_at(points, np.inf)
        if top.n_pairs:
            chosen[i] = select_slopes(points, places[i] + 0.5, top)
            rising = top.n_pairs - cut_at(points, just_above(0.0)).n_pairs
            score[i] = rising - cut_at(points, just_below(0.0)).n_pairs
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
                signs = signs + if_less(zero, rise, one, if_less(rise, zero, -one, zero))
                place += min(LANES, n - j)
        score[s] = total(signs)


@kernel
def _count_ties(values: Matrix[np.float64]) -> Floats:
    """Sum t, t(t - 1) and t(t - 1)(t - 2) over each sorted row's runs of t equal values."""
    sums = np.zeros((len(values), 3))
    for s in range(len(values)):
        count = pairs = triples = run = 0.0
        previous = np.nan
        for value in values[s]:
            if value == value:
                run = run + 1 if value == previous else 0.0
                count, pairs, triples = count + 1, pairs + 2 * run, triples + 3 * run * (run - 1)
                previous = value
        sums[s, 0], sums[s, 1], sums[s, 2] = count, pairs, triples
    return sums


@kernel
def _two_tails(z: Vector[np.float64]) -> Floats:
    probability = np.empty(len(z))
    for i in range(len(z)):
        probability[i] = math.erfc(abs(z[i]) / math.sqrt(2.0))
    return probability
