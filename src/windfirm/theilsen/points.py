"""Points in the plane, and their order along the direction of a cut."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.median.weighted import median
from windfirm.simd.double import Floats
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


def sort_points(x: Floats, y: Floats, weight: Floats | None = None) -> Points:
    """Sort, and bring extreme values into range."""
    if not (x[:-1] < x[1:]).all():
        order = sort_pairs(x, y)
        x, y, weight = x[order], y[order], None if weight is None else weight[order]
    (x, x_unit), (y, y_unit) = _normalise(x), _normalise(y)
    return Points(x, y, None if weight is None else weight / _size(weight), y_unit / x_unit)


def order_at(points: Points, cut: float) -> Order:
    """Return the order in which exactly the pairs with a slope below `cut` are inverted."""
    if cut == -np.inf:
        return np.arange(len(points.x), dtype=np.int32)
    if cut == np.inf:
        return sort_pairs(-points.x, points.y)
    high, low = np.empty_like(points.x), np.empty_like(points.x)
    fill_heights(points.x, points.y, max(-1 / TINY, min(cut, 1 / TINY)), high, low)
    return sort_pairs(high, low)


def just_below(slope: float) -> float:
    return slope - NUDGE * abs(slope) - TINY


def just_above(slope: float) -> float:
    return slope + NUDGE * abs(slope) + TINY


def sort_pairs(high: Floats, low: Floats) -> Order:
    """Return the stable order by `high`, then `low`.

    Sorting integers that carry their own index is several times faster than an indirect sort.
    """
    if len(high) <= FEW_POINTS:
        return np.lexsort((low, high)).astype(np.int32)
    index_bits = len(high).bit_length()
    keys, order = np.empty(len(high), dtype=np.int64), np.empty(len(high), dtype=np.int32)
    pack_keys(high, median(high[:: len(high) // 15]), index_bits, keys)
    keys.sort()
    if n_doubtful := unpack_keys(keys, index_bits, high, low, order):
        places = keys[:n_doubtful]
        doubtful = order[places]
        # Two stable sorts need less memory than one by both keys.
        for values in (low, high):
            doubtful = doubtful[np.argsort(values[doubtful], kind="stable")]
        order[places] = doubtful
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
