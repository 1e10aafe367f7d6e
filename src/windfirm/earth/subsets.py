"""Find the best subset of levels for one parent and one categorical feature.

The cache has a record for each level: the parent's rows there, its squared norm, and its dot
products with the residuals and with each basis column. A subset's record is the sum of its levels'.
"""

import math
from typing import Any

import numpy as np

from windfirm.earth.basis import dot
from windfirm.earth.hinges import GAIN, HEAD, ROWS, SIZE, SQUARE
from windfirm.jit import OutMatrix, OutVector, routine
from windfirm.simd.double import LANES

MEMBER, COUNT, MASS, DOTS = range(4)
EXHAUSTIVE_LEVELS = 8
_SWEEPS = 3
_TOLERANCE = 1e-7
_TIE = 1 + 1e-9


@routine
def open_subsets(cache: OutVector[np.float64], moments: OutMatrix[np.float64]) -> None:
    """Fill `cache` as for an empty basis."""
    cache[SIZE] = len(moments)
    stride = (len(cache) - HEAD) // len(moments)
    for level in range(len(moments)):
        cache[HEAD + level * stride + COUNT] = moments[level, ROWS]
        cache[HEAD + level * stride + MASS] = moments[level, SQUARE]


@routine
def update_subsets(
    cache: OutVector[np.float64],
    sums: Any,
    vector: int,
    projection: OutVector[np.float64],
) -> None:
    """Take in one vector, an output or a basis column, from its sums over each level."""
    size = int(cache[SIZE])
    stride = (len(cache) - HEAD) // size
    for level in range(size):
        dots, product = cache[HEAD + level * stride + DOTS :], sums[2 * LANES * level]
        dots[vector] = product
        if vector >= len(projection):
            for output in range(len(projection)):
                dots[output] -= product * projection[output]


@routine
def _flip(
    record: OutVector[np.float64],
    subset: OutVector[np.float64],
    n_outputs: int,
    limits: tuple[float, float, float],
) -> float:
    """Move a level into or out of the subset, and return the subset's fall in RSS."""
    n_rows, mass, least_rows = limits
    sign = 1 - 2 * record[MEMBER]
    for i in range(len(subset)):
        subset[i] += sign * record[i]
    record[MEMBER] = 1 - record[MEMBER]
    if not least_rows <= subset[COUNT] <= n_rows - least_rows:
        return 0.0
    residuals, overlaps = subset[DOTS : DOTS + n_outputs], subset[DOTS + n_outputs :]
    new = subset[MASS] - dot(overlaps, overlaps)
    if new <= _TOLERANCE * min(subset[MASS], mass - subset[MASS]) + 1e-11 * mass:
        return 0.0
    return dot(residuals, residuals) / new


@routine
def _sort(keys: OutVector[np.float64], items: OutVector[np.float64], size: int) -> None:
    """Shell sort, which compiles in a fraction of the time of Numba's argsort."""
    gap = size
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for i in range(gap, size):
            key, item, j = keys[i], items[i], i
            while j >= gap and keys[j - gap] > key:
                keys[j], items[j] = keys[j - gap], items[j - gap]
                j -= gap
            keys[j], items[j] = key, item


@routine
def score_subsets(
    cache: OutVector[np.float64],
    n_outputs: int,
    n_vectors: int,
    least_rows: float,
    variance: float,
    work: OutMatrix[np.float64],
) -> float:
    """Mark the best subset, the lighter side of its split, and return its fall in RSS."""
    stride = (len(cache) - HEAD) // int(cache[SIZE])
    starts, keys, subset = work[0], work[1], work[2][: DOTS + n_vectors]
    size, n_rows, mass, strongest, strength = 0, 0.0, 0.0, HEAD, 0.0
    for start in range(HEAD, HEAD + stride * int(cache[SIZE]), stride):
        cache[start + MEMBER] = 0.0
        if cache[start + MASS] > 0:
            starts[size] = start
            size += 1
            n_rows += cache[start + COUNT]
            mass += cache[start + MASS]
            residuals = cache[start + DOTS : start + DOTS + n_outputs]
            alone = dot(residuals, residuals) / cache[start + MASS]
            if alone > strength:
                strongest, strength = start, alone
    for i in range(len(subset)):
        subset[i] = 0.0
    limits, best = (n_rows, mass, least_rows), 0.0

    if size <= EXHAUSTIVE_LEVELS:
        # A Gray code reaches every split with one flip each.
        best_code = 0
        for counter in range(1, (1 << size) >> 1):
            bit = 0
            while not counter >> bit & 1:
                bit += 1
            gain = _flip(cache[int(starts[bit]) :], subset, n_outputs, limits)
            if gain > best * _TIE:
                best, best_code = gain, counter ^ counter >> 1
        for i in range(size):
            cache[int(starts[i]) + MEMBER] = best_code >> i & 1
    else:
        # Take the best cut of the levels in order of mean residual, then flip while it helps.
        direction = cache[strongest + DOTS : strongest + DOTS + n_outputs]
        for i in range(size):
            record = cache[int(starts[i]) :]
            keys[i] = dot(direction, record[DOTS:]) / record[MASS]
        _sort(keys, starts, size)
        cut = 0
        for i in range(size):
            gain = _flip(cache[int(starts[i]) :], subset, n_outputs, limits)
            if gain > best * _TIE:
                best, cut = gain, i + 1
        for i in range(cut, size):
            _flip(cache[int(starts[i]) :], subset, n_outputs, limits)
        for _ in range(_SWEEPS):
            before = best
            for i in range(size):
                gain = _flip(cache[int(starts[i]) :], subset, n_outputs, limits)
                if gain > best * _TIE:
                    best = gain
                else:
                    _flip(cache[int(starts[i]) :], subset, n_outputs, limits)
            if best == before:
                break
        # Splitting L levels of pure noise gains (L - 1) * 2 / pi variances, and costs as much
        # again on new rows. GCV charges for about five; the rest is charged here.
        best -= 2 * variance * max(0.0, (size - 1) * 2 / math.pi - 5)

    inside = 0.0
    for i in range(size):
        inside += cache[int(starts[i]) + MEMBER] * cache[int(starts[i]) + MASS]
    if 2 * inside > mass:
        for i in range(size):
            cache[int(starts[i]) + MEMBER] = 1 - cache[int(starts[i]) + MEMBER]
    cache[GAIN] = max(best, 0.0)
    return cache[GAIN]
