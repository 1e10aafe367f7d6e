"""Kernels that sort points by their height above a line of slope `cut`.

Sorting integers that carry their own index is several times faster than an indirect sort.
"""

import numpy as np

from windfirm.jit import OutMatrix, OutVector, Vector, inline, kernel


@inline
def _split(value: float) -> tuple[float, float]:
    """Dekker's split into halves whose products are exact."""
    spread = 134217729.0 * value
    high = spread - (spread - value)
    return high, value - high


@inline
def exact_sum(a: float, b: float) -> tuple[float, float]:
    """Return the rounded sum, and what rounding lost."""
    rounded = a + b
    part = rounded - a
    return rounded, (a - (rounded - part)) + (b - part)


@inline
def _height(x: float, y: float, cut: float) -> tuple[float, float]:
    """Return ``y - cut * x`` as a sum of two, precise enough to tell neighbouring cuts apart.

    An infinite cut orders by x, one way or the other, and then by y.
    """
    if abs(cut) == np.inf:
        return (x if cut < 0 else -x), y
    (cut_high, cut_low), (x_high, x_low), product = _split(cut), _split(x), cut * x
    error = cut_high * x_high - product + cut_high * x_low + cut_low * x_high + cut_low * x_low
    height, rest = exact_sum(y, -product)
    return exact_sum(height, rest - error)


@kernel
def find_heights(x: Vector[np.float64], y: Vector[np.float64], cut: float) -> OutMatrix[np.float64]:
    """Return the heights' small parts, and below them their leading parts."""
    parts = np.empty((2, len(x)))
    for i in range(len(x)):
        parts[1, i], parts[0, i] = _height(x[i], y[i], cut)
    return parts


@kernel
def pack_keys(
    x: Vector[np.float64],
    y: Vector[np.float64],
    cut: float,
    centre: float,
    index_bits: int,
    first: int,
    keys: OutVector[np.int64],
) -> None:
    """Write integers that sort like the heights' leading bits, and end in `first` + their index."""
    for i in range(len(x)):
        bits = np.float64(_height(x[i], y[i], cut)[0] - centre + 0.0).view(np.int64)
        ordered = bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)
        keys[i] = (ordered >> index_bits << index_bits) | first + i


@kernel
def unpack_keys(
    x: Vector[np.float64],
    y: Vector[np.float64],
    cut: float,
    index_bits: int,
    keys: OutVector[np.int64],
    order: OutVector[np.int32],
) -> int:
    """Read the order from sorted keys, and list in `keys` the places that are still in doubt."""
    n_doubtful = start = 0
    for i in range(len(keys)):
        order[i] = keys[i] & ((1 << index_bits) - 1)
    while start < len(keys):
        stop, settled = start + 1, True
        while stop < len(keys) and keys[stop] >> index_bits == keys[start] >> index_bits:
            a, b = order[stop - 1], order[stop]
            settled = settled and _height(x[a], y[a], cut) <= _height(x[b], y[b], cut)
            stop += 1
        if not settled:
            for i in range(start, stop):
                keys[n_doubtful] = i
                n_doubtful += 1
        start = stop
    return n_doubtful
