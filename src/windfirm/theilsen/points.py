"""Points in the plane, and their order along the direction of a cut."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.median.weighted import median
from windfirm.runtime import even_runs
from windfirm.simd.double import Floats
from windfirm.theilsen.crew import Crew
from windfirm.theilsen.heights import find_heights, pack_keys, unpack_keys

Order = NDArray[np.int32]

# Relative to the typical value. Beyond it, products of values and cuts would overflow.
FAR = 1e100
# A cut this far from a computed slope is clear of its rounding error.
NUDGE = 2e-15
TINY = 1e-200
FEW_POINTS = 128
READ_AT_ONCE = 1 << 16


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
        order = sort_along(x, y, -np.inf, crew)
        x, y = crew.take(x, order), crew.take(y, order)
        weight = None if weight is None else crew.take(weight, order)
    (x, x_unit), (y, y_unit) = _normalise(x), _normalise(y)
    return Points(x, y, None if weight is None else weight / _size(weight), y_unit / x_unit, crew)


def order_at(points: Points, cut: float) -> Order:
    """Return the order in which exactly the pairs with a slope below `cut` are inverted."""
    if cut == -np.inf:
        return np.arange(len(points.x), dtype=np.int32)
    cut = cut if cut == np.inf else max(-1 / TINY, min(cut, 1 / TINY))
    return sort_along(points.x, points.y, cut, points.crew)


def just_below(slope: float) -> float:
    return slope - NUDGE * abs(slope) - TINY


def just_above(slope: float) -> float:
    return slope + NUDGE * abs(slope) + TINY


def sort_along(x: Floats, y: Floats, cut: float, crew: Crew) -> Order:
    """Return the stable order by height above a line of slope `cut`; for -inf, by x and then y."""
    if len(x) <= FEW_POINTS:
        return np.lexsort(find_heights(x, y, cut)).astype(np.int32)
    index_bits, some = len(x).bit_length(), slice(None, None, len(x) // 15)
    keys, order = np.empty(len(x), dtype=np.int64), np.empty(len(x), dtype=np.int32)
    centre = median(find_heights(x[some], y[some], cut)[1])
    crew.over(len(x), lambda r: pack_keys(x[r], y[r], cut, centre, index_bits, r.start, keys[r]))
    crew.sorted_in_place(keys)

    def first_alike(run: slice) -> int:
        return int(keys.searchsorted(keys[run.start] >> index_bits << index_bits))

    def read_order(edges: tuple[int, int]) -> None:
        own_keys, own = keys[slice(*edges)], order[slice(*edges)]
        if n_doubtful := unpack_keys(x, y, cut, index_bits, own_keys, own):
            places = own_keys[:n_doubtful]
            doubtful = own[places]
            own[places] = doubtful[np.lexsort(find_heights(x[doubtful], y[doubtful], cut))]

    # Short runs, since sorting out ties takes several times their memory.
    runs = even_runs(len(keys), 1 + len(keys) // READ_AT_ONCE)
    crew.spread(read_order, pairwise([*map(first_alike, runs), len(keys)]))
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
