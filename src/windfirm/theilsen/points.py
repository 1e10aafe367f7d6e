"""Points in the plane, and their order along the direction of a cut."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.median.weighted import median
from windfirm.simd.double import Floats
from windfirm.theilsen.crew import Crew
from windfirm.theilsen.inversions import fill_heights, pack_keys, unpack_keys

Order = NDArray[np.int32]

# Relative to the typical value. Beyond it, products of values and cuts would overflow.
FAR = 1e100
# A cut this far from a computed slope is clear of its rounding error.
NUDGE = 2e-15
TINY = 1e-200
FEW_POINTS = 128


class Points(NamedTuple):
    """Points sorted by x, then y. Their slopes times `unit` are the slopes of the data."""

    x: Floats
    y: Floats
    weight: Floats | None
    unit: float
    crew: Crew


def sort_points(x: Floats, y: Floats, weight: Floats | None, crew: Crew) -> Points:
    """Sort, and bring extreme values into range."""
    if not (x[:-1] < x[1:]).all():
        order = sort_pairs(x, y, crew)
        x, y = crew.take(x, order), crew.take(y, order)
        weight = None if weight is None else crew.take(weight, order)
    (x, x_unit), (y, y_unit) = _normalise(x), _normalise(y)
    return Points(x, y, None if weight is None else weight / _size(weight), y_unit / x_unit, crew)


def order_at(points: Points, cut: float) -> Order:
    """Return the order in which exactly the pairs with a slope below `cut` are inverted."""
    if cut == -np.inf:
        return np.arange(len(points.x), dtype=np.int32)
    if cut == np.inf:
        return sort_pairs(-points.x, points.y, points.crew)
    high, low = np.empty_like(points.x), np.empty_like(points.x)
    cut, (x, y, _, _, crew) = max(-1 / TINY, min(cut, 1 / TINY)), points
    crew.over(len(x), lambda run: fill_heights(x[run], y[run], cut, high[run], low[run]))
    return sort_pairs(high, low, crew)


def just_below(slope: float) -> float:
    return slope - NUDGE * abs(slope) - TINY


def just_above(slope: float) -> float:
    return slope + NUDGE * abs(slope) + TINY


def sort_pairs(high: Floats, low: Floats, crew: Crew) -> Order:
    """Return the stable order by `high`, then `low`.

    Sorting integers that carry their own index is several times faster than an indirect sort.
    """
    if len(high) <= FEW_POINTS:
        return np.lexsort((low, high)).astype(np.int32)
    index_bits = len(high).bit_length()
    keys, order = np.empty(len(high), dtype=np.int64), np.empty(len(high), dtype=np.int32)
    centre = median(high[:: len(high) // 15])
    crew.over(len(high), lambda run: pack_keys(high[run], centre, index_bits, run.start, keys[run]))
    crew.sorted_in_place(keys)

    def first_alike(run: slice) -> int:
        return int(keys.searchsorted(keys[run.start] >> index_bits << index_bits))

    def read_order(edges: tuple[int, int]) -> None:
        own_keys, own = keys[slice(*edges)], order[slice(*edges)]
        if n_doubtful := unpack_keys(own_keys, index_bits, high, low, own):
            places = own_keys[:n_doubtful]
            doubtful = own[places]
            # Two stable sorts need less memory than one by both keys.
            for values in (low, high):
                doubtful = doubtful[np.argsort(values[doubtful], kind="stable")]
            own[places] = doubtful

    crew.spread(read_order, pairwise([*map(first_alike, crew.runs(len(keys))), len(keys)]))
    return order


def _size(values: Floats) -> float:
    sizes = np.abs(values[:: 1 + len(values) // 1024])
    sizes = sizes[sizes > 0] if sizes.any() else np.abs(values[values != 0])
    return math.ldexp(1.0, math.frexp(median(sizes))[1] - 1) if len(sizes) else 1.0


def _normalise(values: Floats) -> tuple[Floats, float]:
    """Divide by a power of two, which changes no digit, unless there is no need for a copy."""
    size = _size(values)
    if 1e-20 < size < 1e20 and max(values.max(), -values.min()) < FAR:
        return values, 1.0
    return np.clip(values, -FAR * size, FAR * size) / size, size
