"""Solve eight subsets of rows at once, one in each vector lane, by Householder QR.

QR needs no pivoting, so all lanes run the same instructions, and it also serves subsets that
have more rows than terms. The work matrix is indexed by column, row and lane.
"""

from typing import Any

import numpy as np

from windfirm.jit import Matrix, OutMatrix, OutVector, Vector, inline, kernel, routine
from windfirm.median.gram import add_four, load_four, padded
from windfirm.median.lanes import (
    LANES,
    Floats,
    aligned,
    if_less,
    load,
    multiply_add,
    root,
    splat,
    store,
)

# A subset is singular when less than this share of a column's length is new.
SINGULAR = 1e-10


@routine
def allocate(width: int, size: int) -> Floats:
    """Make room for the matrix and three more columns: the diagonal, the factors and a verdict."""
    return aligned((padded(width) + 3) * size * LANES)


@inline
def _reflect_four(work: Floats, mirror: int, first: int, length: int, stride: int, by: Any) -> None:
    zero = splat(0.0)
    sums = (zero, zero, zero, zero)
    for i in range(0, length, LANES):
        sums = add_four(load(work, mirror + i), load_four(work, first + i, stride), sums)
    sums = (sums[0] * by, sums[1] * by, sums[2] * by, sums[3] * by)
    for i in range(0, length, LANES):
        values = add_four(load(work, mirror + i), sums, load_four(work, first + i, stride))
        store(work, first + i, values[0])
        store(work, first + i + stride, values[1])
        store(work, first + i + 2 * stride, values[2])
        store(work, first + i + 3 * stride, values[3])


@routine
def solve_lanes(rows: Floats, picks: Any, work: Floats) -> tuple[int, int]:
    """Fit a plane to the rows that each lane's column of `picks` names.

    Returns where in `work` the coefficients start, by term and lane, and where the lanes'
    verdicts do: 1 for a plane and 0 for a singular subset.
    """
    size, width = len(picks), rows.shape[1]
    n_terms, stride = width - 1, size * LANES
    diagonal = padded(width) * stride
    factors, verdicts = diagonal + stride, diagonal + 2 * stride
    for i in range(size):
        for lane in range(LANES):
            row, place = np.uint64(picks[i, lane]), i * LANES + lane
            for j in range(width):
                work[np.uint64(j * stride + place)] = rows[row, j]

    zero, one = splat(0.0), splat(1.0)
    sound = one
    # Four columns at a time stay in cache while all earlier reflections pass over them.
    for panel in range(0, width, 4):
        for j in range(min(panel + 4, n_terms)):
            top, length = j * stride + j * LANES, (size - j) * LANES
            if j < panel:
                by = load(work, factors + j * LANES)
                _reflect_four(work, top, panel * stride + j * LANES, length, stride, by)
                continue
            above, below = one, zero
            for i in range(j * stride, top, LANES):
                above = multiply_add(load(work, i), load(work, i), above)
            for i in range(top, top + length, LANES):
                below = multiply_add(load(work, i), load(work, i), below)
            sound = if_less(splat(SINGULAR**2) * above, below, sound, zero)
            head, norm = load(work, top), root(below)
            pivot = if_less(head, zero, norm, -norm)
            by = one / (head * pivot - below)
            store(work, top, head - pivot)
            store(work, diagonal + j * LANES, one / pivot)
            store(work, factors + j * LANES, by)
            for later in range(j + 1, min(panel + 4, width)):
                first, product = later * stride + j * LANES, zero
                for i in range(0, length, LANES):
                    product = multiply_add(load(work, top + i), load(work, first + i), product)
                product = product * by
                for i in range(0, length, LANES):
                    value = multiply_add(load(work, top + i), product, load(work, first + i))
                    store(work, first + i, value)

    answer = n_terms * stride
    for j in range(n_terms - 1, -1, -1):
        value = load(work, answer + j * LANES) * load(work, diagonal + j * LANES)
        store(work, answer + j * LANES, value)
        sound = if_less(value * value, splat(np.inf), sound, zero)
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
