"""Solve eight subsets of rows at once, one in each vector lane, by Householder QR.

QR needs no pivoting, so all lanes run the same instructions, and it also serves subsets that
have more rows than terms. The work matrix is indexed by column, row and lane.
"""

from typing import Any

import numpy as np

from windfirm.jit import Matrix, OutMatrix, OutVector, Vector, inline, kernel, routine
from windfirm.median.gram import add_four, load_four, padded
from windfirm.simd.double import LANES, Floats, load, multiply_add, pick, root, splat, store, zeros
from windfirm.simd.memory import prefetch
from windfirm.simd.vectors import where

# A subset is singular when less than this share of a column's length is new.
SINGULAR = 1e-10


@routine
def allocate(width: int, size: int) -> Floats:
    """Make room for the matrix, and for the columns of numbers that `solve_lanes` keeps."""
    return zeros((padded(width) + 4) * size * LANES)


@inline
def _fill(rows: Floats, picks: Any, work: Floats) -> None:
    size, width = len(picks), rows.shape[1]
    for i in range(size):
        for lane in range(LANES):
            prefetch(rows, picks[i, lane] * width)
            prefetch(rows, picks[i, lane] * width + width - 1)
    for i in range(size):
        places = (
            picks[i, 0] * width, picks[i, 1] * width, picks[i, 2] * width, picks[i, 3] * width,
            picks[i, 4] * width, picks[i, 5] * width, picks[i, 6] * width, picks[i, 7] * width,
        )  # fmt: skip
        for j in range(width):
            store(work, (j * size + i) * LANES, pick(rows, places, j))


@inline
def _store_four(work: Floats, index: int, stride: int, values: Any) -> None:
    store(work, index, values[0])
    store(work, index + stride, values[1])
    store(work, index + 2 * stride, values[2])
    store(work, index + 3 * stride, values[3])


@inline
def _reflect_twice(
    work: Floats, mirror: int, first: int, length: int, stride: int, by: Any
) -> None:
    """Apply two consecutive reflections to four columns, reading and writing those once.

    `by` holds the two reflections' factors and the product of their vectors.
    """
    zero = splat(0.0)
    none = (zero, zero, zero, zero)
    # The second vector starts one row further down.
    tops = load_four(work, first, stride)
    one, two = add_four(load(work, mirror), tops, none), none
    for i in range(LANES, length, LANES):
        values = load_four(work, first + i, stride)
        one = add_four(load(work, mirror + i), values, one)
        two = add_four(load(work, mirror + stride + i), values, two)
    one = add_four(by[0], one, none)
    two = add_four(by[1], add_four(by[2], one, two), none)
    _store_four(work, first, stride, add_four(load(work, mirror), one, tops))
    for i in range(LANES, length, LANES):
        values = add_four(load(work, mirror + i), one, load_four(work, first + i, stride))
        _store_four(work, first + i, stride, add_four(load(work, mirror + stride + i), two, values))


@inline
def _product(work: Floats, a: int, b: int, length: int) -> Any:
    result = splat(0.0)
    for i in range(0, length, LANES):
        result = multiply_add(load(work, a + i), load(work, b + i), result)
    return result


@routine
def solve_lanes(rows: Floats, picks: Any, work: Floats) -> tuple[int, int]:
    """Fit a plane to the rows that each lane's column of `picks` names.

    Returns where in `work` the coefficients start, by term and lane, and where the lanes'
    verdicts do: 1 for a plane and 0 for a singular subset.
    """
    size, width = len(picks), rows.shape[1]
    n_terms, stride = width - 1, size * LANES
    diagonal = padded(width) * stride
    factors, overlaps, verdicts = diagonal + stride, diagonal + 2 * stride, diagonal + 3 * stride
    _fill(rows, picks, work)

    zero, one = splat(0.0), splat(1.0)
    sound = one
    # Four columns at a time stay in cache while all earlier reflections pass over them.
    for panel in range(0, width, 4):
        for j in range(0, panel, 2):
            row = j * LANES
            pair = (
                load(work, factors + row),
                load(work, factors + row + LANES),
                load(work, overlaps + row),
            )
            _reflect_twice(work, j * stride + row, panel * stride + row, stride - row, stride, pair)
        for j in range(panel, min(panel + 4, n_terms)):
            row = j * LANES
            top, length = j * stride + row, stride - row
            above, below = (
                _product(work, j * stride, j * stride, row),
                _product(work, top, top, length),
            )
            sound = where(splat(SINGULAR**2) * (one + above) < below, sound, zero)
            head, norm = load(work, top), root(below)
            pivot = where(head < zero, norm, -norm)
            factor = one / (head * pivot - below)
            store(work, top, head - pivot)
            store(work, diagonal + row, one / pivot)
            store(work, factors + row, factor)
            if j % 2:
                store(work, overlaps + row - LANES, _product(work, top - stride, top, length))
            for later in range(j + 1, min(panel + 4, width)):
                first = later * stride + row
                share = factor * _product(work, top, first, length)
                for i in range(0, length, LANES):
                    value = multiply_add(load(work, top + i), share, load(work, first + i))
                    store(work, first + i, value)

    answer = n_terms * stride
    for j in range(n_terms - 1, -1, -1):
        value = load(work, answer + j * LANES) * load(work, diagonal + j * LANES)
        store(work, answer + j * LANES, value)
        sound = where(value * value < splat(np.inf), sound, zero)
        for i in range(0, j * LANES, LANES):
            rest = multiply_add(-value, load(work, j * stride + i), load(work, answer + i))
            store(work, answer + i, rest)
    store(work, verdicts, sound)
    return answer, verdicts


@kernel
def solve_combinations(
    rows: Matrix[np.float64],
    log_weight: Vector[np.float64],
    subset: OutVector[np.int64],
    planes: OutMatrix[np.float64],
    votes: OutVector[np.float64],
) -> int:
    """Solve consecutive subsets in colexicographic order from `subset` on.

    The planes of those that are not singular go to the columns of `planes`, and the sums
    of their rows' log weights to `votes`. Returns their number.
    """
    size, count = len(subset), len(votes)
    work = allocate(rows.shape[1], size)
    picks = np.zeros((size, LANES), dtype=np.int64)
    solved = 0
    for start in range(0, count, LANES):
        lanes = min(LANES, count - start)
        for lane in range(lanes):
            for i in range(size):
                picks[i, lane] = subset[i]
            i = 0
            while i < size - 1 and subset[i] + 1 == subset[i + 1]:
                subset[i] = i
                i += 1
            subset[i] += 1
        answer, verdicts = solve_lanes(rows, picks, work)
        for lane in range(lanes):
            if work[verdicts + lane]:
                for j in range(len(planes)):
                    planes[j, solved] = work[answer + j * LANES + lane]
                votes[solved] = 0.0
                for i in range(size):
                    votes[solved] += log_weight[picks[i, lane]]
                solved += 1
    return solved
