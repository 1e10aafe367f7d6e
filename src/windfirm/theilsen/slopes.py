"""Select among the slopes of all pairs of points, in O(n log n) time and O(n) memory.

Randomised interval contraction (Matoušek; Dillencourt, Mount and Netanyahu): a sample of the
slopes between two cuts suggests closer cuts, until few enough slopes are left to list.
"""

import functools
import math
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from windfirm.median.weighted import ROUNDING, accumulate, median
from windfirm.runtime.executor import Result
from windfirm.simd.double import Floats
from windfirm.theilsen.crew import ALONE, Crew
from windfirm.theilsen.inversions import (
    count_inversions,
    pick_inversions,
    scatter,
    weigh_inversions,
)
from windfirm.theilsen.points import Order, Points, just_above, just_below, order_at, sort_points

FEWEST_LISTED = 2048
WEIGHED_RUNS = 4
_NO_COUNTS = np.empty(0, dtype=np.int32)


class Cut(NamedTuple):
    """A slope, its order, and the number and weight of the pairs below it."""

    slope: float
    order: Order
    n_pairs: int
    mass: float


def cut_at(points: Points, slope: float) -> Cut:
    order = order_at(points, slope)
    n_pairs, weight = count_pairs(points, order), points.weight
    if weight is None:
        return Cut(slope, order, n_pairs, n_pairs)
    # The length alone sets these runs, since they show in the last bits of the sum.
    runs = points.crew._replace(size=WEIGHED_RUNS).runs(len(order))
    masses = points.crew.spread(lambda r: weigh_inversions(order, r.start, r.stop, weight), runs)
    return Cut(slope, order, n_pairs, math.fsum(masses))


def side_by_side(
    function: Callable[[Points, float], Result], points: Points, slopes: list[float]
) -> list[Result]:
    """Give each slope a thread of its own, unless threads outnumber them."""
    if len(slopes) < points.crew.size:
        return [function(points, slope) for slope in slopes]
    return points.crew.spread(functools.partial(function, points._replace(crew=ALONE)), slopes)


def count_pairs(points: Points, order: Order, by_place: Order = _NO_COUNTS) -> int:
    """Count the pairs below the cut that gave `order` and, if there is room, each place's."""
    return sum(
        points.crew.over(len(order), lambda r: count_inversions(order, r.start, r.stop, by_place))
    )


def median_slope(x: Floats, y: Floats, weight: Floats | None, crew: Crew) -> tuple[float, int]:
    """Return the median slope over the pairs with distinct x, and the number of those pairs."""
    points = sort_points(x, y, weight, crew)
    top = cut_at(points, np.inf)
    doubt = 0.25 if weight is None else ROUNDING * top.mass
    middle = select_slopes(points, top.mass / 2 + np.array([-doubt, doubt]), top)
    return float(middle.mean()), top.n_pairs


def slope_through_origin(x: Floats, y: Floats, weight: Floats | None) -> tuple[float, int]:
    """Return the median of y / x, and the number of rows that have one."""
    used = x != 0
    slope = median(y[used] / x[used], None if weight is None else weight[used])
    return float(slope), int(used.sum())


def select_slopes(points: Points, masses: Floats, top: Cut) -> Floats:
    """Return for each mass the least slope up to which the pairs weigh that much."""
    # The seed changes the way there, not the answer.
    rng = np.random.default_rng(0)
    wanted, position = np.unique(masses, return_inverse=True)
    bottom = Cut(-np.inf, order_at(points, -np.inf), 0, 0.0)
    return np.array(_contract(points, bottom, top, wanted, rng))[position] * points.unit


def _contract(
    points: Points, low: Cut, high: Cut, masses: Floats, rng: np.random.Generator
) -> list[float]:
    found, slopes = _look_between(points, low, high, masses, rng)
    # Two at a time, since each cut holds an order.
    pairs = (side_by_side(cut_at, points, slopes[i : i + 2]) for i in range(0, len(slopes), 2))
    for cut in chain(chain.from_iterable(pairs), [high]):
        left = masses[len(found) :]
        if len(inside := left if cut is high else left[left <= cut.mass]):
            found += _contract(points, low, cut, inside, rng)
        low = cut
    return found


def _look_between(
    points: Points, low: Cut, high: Cut, masses: Floats, rng: np.random.Generator
) -> tuple[list[float], list[float]]:
    """Return either the wanted slopes, or cuts that are likely to lie close around them."""
    n_pairs, n_points = high.n_pairs - low.n_pairs, len(points.x)
    listed = n_pairs <= max(FEWEST_LISTED, n_points // 2)
    size = n_pairs if listed else max(FEWEST_LISTED // 2, n_points // 6)
    slopes, running = _draw_slopes(points, low, high, size, rng)

    def reach(mass: float) -> float:
        return slopes[min(int(running.searchsorted(mass)), len(slopes) - 1)]

    if listed:
        return [reach(mass - low.mass) for mass in masses], []
    wanted = (masses - low.mass) / (high.mass - low.mass) * running[-1]
    # Three standard errors of a sample quantile, at most.
    squares = len(slopes) if points.weight is None else np.square(np.diff(running, prepend=0)).sum()
    margin = 1.5 * math.sqrt(squares)
    cuts: list[float] = []
    for group in np.split(wanted, 1 + np.flatnonzero(np.diff(wanted) > 2 * margin)):
        first, last = reach(group[0] - margin), reach(group[-1] + margin)
        if slopes.searchsorted(last, "right") - slopes.searchsorted(first) > size / 2:
            first = last = reach(group[0])  # Ties: cut out one value.
        cuts += [just_below(first), just_above(last)]
    cuts = sorted({cut for cut in cuts if low.slope < cut < high.slope})
    if not cuts or high.slope <= just_above(just_above(just_above(low.slope))):
        return [reach(mass) for mass in wanted], []  # What is left differs by rounding alone.
    return [], cuts


def _draw_slopes(
    points: Points, low: Cut, high: Cut, size: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return about `size` of the slopes between two cuts, sorted, and their running weight."""
    x, y, weight, _, crew = points
    # They are the inversions of one order, with the points numbered by the other.
    order = crew.take(by_point(low.order, np.arange(len(x), dtype=np.int32), crew), high.order)
    step, seed = (high.n_pairs - low.n_pairs) / max(size, 1), np.uint64(rng.integers(2**63))

    def draw(run: slice) -> Floats:
        pairs = np.empty((2, 2 * size), dtype=np.int32)
        found = pick_inversions(order, run.start, run.stop, step, seed, pairs)
        one, other = low.order.take(pairs[:, :found])
        slopes = (y.take(one) - y.take(other)) / (x.take(one) - x.take(other))
        return slopes[None] if weight is None else np.stack([slopes, weight[one] * weight[other]])

    drawn = np.concatenate(crew.over(len(x), draw), axis=1)
    if weight is not None:
        return accumulate(*drawn)
    return crew.sorted_in_place(drawn[0]), np.arange(1.0, drawn.size + 1)


def by_point(order: Order, by_place: Order, crew: Crew) -> Order:
    """Turn a number for each place of an order into one for each point."""
    numbers = np.empty_like(by_place)
    crew.over(len(order), lambda run: scatter(order[run], by_place[run], numbers))
    return numbers
