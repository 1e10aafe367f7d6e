"""Place the winning knot exactly, among the values between its neighbours on the grid.

This is the knot search again on a finer grid: a bin for each of those values, one for all rows
below them and one for all rows above. The two outer bins need only dot products.
"""

import numpy as np
from numpy.typing import NDArray

from windfirm.earth import grid
from windfirm.earth.basis import BLOCK_ROWS, Basis, dot
from windfirm.earth.candidate import Candidate, read_candidate
from windfirm.earth.evaluation import evaluate
from windfirm.earth.hinges import (
    DOT,
    FIRST_KNOT,
    FIRST_MOMENT,
    HEAD,
    N_MOMENTS,
    ROWS,
    SECOND_MOMENT,
    SQUARE,
    TIES,
    Spans,
    open_hinges,
    score_hinges,
    update_hinges,
)
from windfirm.jit import OutCube, OutMatrix, OutVector, kernel
from windfirm.runtime import Spread, even_runs

_BELOW, _ABOVE = range(2)
# What is listed of each row in an inner bin.
_ROW, _PARENT, _FEATURE = range(3)
_TASK_SUMS = 2**16


def refine(
    winner: Candidate,
    basis: Basis,
    term: int,
    endspan: int,
    spans: Spans,
    room: int,
    spread: Spread,
) -> Candidate:
    """Return the best candidate near `winner`, whose parent is registered as `term`."""
    if not winner.between:
        return winner
    low, high = winner.between
    least, _, greatest = basis.extents[winner.feature]
    edges = least, low, high, greatest
    x = basis.columns[basis.places[winner.feature][0]]
    vectors = basis.vectors[: basis.n_outputs + basis.size]
    table = basis.table.factors, basis.table.members, basis.columns

    def summarise(task: tuple[int, int, int]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        start, stop, _ = task
        outer = np.zeros((2, N_MOMENTS + 2 * len(vectors)))
        near = np.empty((stop - start, _FEATURE + 1))
        count = _summarise(*table, vectors, term, x, start, stop, *edges, outer, near)
        return outer, near[:count].copy()

    parts = spread(summarise, basis.tasks)
    outer = np.cumsum([part[0] for part in parts], axis=0)[-1]
    near = np.concatenate([part[1] for part in parts])
    values, near_bins = np.unique(near[:, _FEATURE], return_inverse=True)
    near_bins += 2
    bins = grid.Bins(len(values) + 4, np.concatenate([edges[:2], values, edges[2:]]))
    sums = np.empty((len(vectors), 2 * bins.size))
    runs = even_runs(len(vectors), min(len(basis.tasks), 1 + sums.size // _TASK_SUMS))
    spread(lambda run: _sum_bins(outer, near, near_bins, vectors, run.start, run.stop, sums), runs)

    cache = np.empty(HEAD + (FIRST_KNOT + bins.size) * (DOT + basis.n_outputs))
    scratch = np.zeros((bins.size, N_MOMENTS)), np.empty((2, FIRST_KNOT + bins.size))
    _search(
        outer, near, near_bins, sums, grid.scaled_knots(bins), basis.projections, basis.n_rows,
        spans, endspan, room, cache, *scratch,
    )  # fmt: skip
    found = read_candidate(winner.parent, winner.feature, cache, bins)
    return winner if found.knot is None else found


@kernel
def _summarise(
    factors: OutCube[np.float64],
    members: OutVector[np.bool_],
    columns: OutMatrix[np.float64],
    vectors: OutMatrix[np.float64],
    term: int,
    x: OutVector[np.float64],
    start: int,
    stop: int,
    least: float,
    low: float,
    high: float,
    greatest: float,
    outer: OutMatrix[np.float64],
    near: OutMatrix[np.float64],
) -> int:
    """Sum the outer bins, and list the other rows of the parent with its values there."""
    work = np.empty((3, BLOCK_ROWS))
    count = 0
    for first in range(start, stop, BLOCK_ROWS):
        size = min(BLOCK_ROWS, stop - first)
        parent, plain, tilted, own = work[0][:size], work[1][:size], work[2][:size], x[first:]
        evaluate(factors, members, term, columns, first, parent)
        for i in range(size):
            if (own[i] > low) & (own[i] < high) & (parent[i] != 0):
                near[count, _ROW], near[count, _PARENT] = first + i, parent[i]
                near[count, _FEATURE] = own[i]
                count += 1
        for side in range(2):
            origin, end = (least, low) if side == _BELOW else (high, greatest)
            per_width, n_rows = 1 / (end - origin) if end > origin else 0.0, 0
            for i in range(size):
                inside = (own[i] >= origin) & (own[i] <= end)
                plain[i] = parent[i] if inside else 0.0
                tilted[i] = parent[i] * ((own[i] - origin) * per_width) if inside else 0.0
                n_rows += plain[i] != 0
            sums = outer[side]
            sums[ROWS] += n_rows
            sums[SQUARE] += dot(plain, plain)
            sums[FIRST_MOMENT] += dot(plain, tilted)
            sums[SECOND_MOMENT] += dot(tilted, tilted)
            for vector in range(len(vectors)):
                sums[N_MOMENTS + 2 * vector] += dot(plain, vectors[vector][first:])
                sums[N_MOMENTS + 2 * vector + 1] += dot(tilted, vectors[vector][first:])
    return count


@kernel
def _sum_bins(
    outer: OutMatrix[np.float64],
    near: OutMatrix[np.float64],
    near_bins: OutVector[np.int64],
    vectors: OutMatrix[np.float64],
    first: int,
    stop: int,
    sums: OutMatrix[np.float64],
) -> None:
    """Write some vectors' two sums for each bin."""
    for vector in range(first, stop):
        own = sums[vector]
        for i in range(len(own)):
            own[i] = 0.0
        for tilted in range(2):
            own[tilted] = outer[_BELOW, N_MOMENTS + 2 * vector + tilted]
            own[len(own) - 4 + tilted] = outer[_ABOVE, N_MOMENTS + 2 * vector + tilted]
        for i in range(len(near)):
            own[2 * near_bins[i]] += near[i, _PARENT] * vectors[vector, int(near[i, _ROW])]


@kernel
def _search(
    outer: OutMatrix[np.float64],
    near: OutMatrix[np.float64],
    near_bins: OutVector[np.int64],
    sums: OutMatrix[np.float64],
    knots: OutVector[np.float64],
    projections: OutMatrix[np.float64],
    n_rows: int,
    spans: Spans,
    endspan: int,
    room: int,
    cache: OutVector[np.float64],
    moments: OutMatrix[np.float64],
    work: OutMatrix[np.float64],
) -> None:
    """Open, update and score one cache. The outer bins are the first and the last but one."""
    top, n_outputs = len(knots) - 2, projections.shape[1]
    for moment in range(N_MOMENTS):
        moments[0, moment], moments[top, moment] = outer[_BELOW, moment], outer[_ABOVE, moment]
    # With no rows counted above them, the outer bins offer no knots.
    moments[0, TIES] = moments[top, TIES] = n_rows + 1
    for i in range(len(near)):
        moments[near_bins[i], ROWS] += 1
        moments[near_bins[i], TIES] += 1
        moments[near_bins[i], SQUARE] += near[i, _PARENT] * near[i, _PARENT]
    open_hinges(cache, n_outputs, moments, knots, spans, endspan, work)
    for vector in range(len(sums)):
        update_hinges(cache, sums[vector], 1, knots, 1.0, vector, projections[vector], work)
    score_hinges(cache, n_outputs, room, spans.tolerance, work)
