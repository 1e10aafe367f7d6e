"""One pass of the knot search over a run of rows: sum what a plan asks for in each bin."""

from typing import Any

import numpy as np

from windfirm.earth.evaluation import evaluate
from windfirm.earth.hinges import FIRST_MOMENT, ROWS, SECOND_MOMENT, SQUARE, TIES
from windfirm.earth.pairs import (
    BLOCK_ROWS,
    N_LANES,
    OWNERS,
    SHIFT,
    SOURCES,
    SUMS_AT,
    TAKEN,
    TERM,
    VECTORS,
    Features,
    Pairs,
    Room,
)
from windfirm.jit import OutMatrix, OutVector, inline, routine
from windfirm.simd.double import LANES, Lanes, load, splat, store, transposed
from windfirm.simd.memory import raw
from windfirm.simd.vectors import bits


@routine
def sum_run(
    features: Features,
    pairs: Pairs,
    room: Room,
    plan: OutVector[np.int64],
    start: int,
    stop: int,
    sums: OutMatrix[np.float64],
) -> None:
    """Write a row of `sums` for each bin: a parent's moments, or the lanes' products."""
    codes, layout, (_, panel, values, rows) = features.codes, features.layout, room
    parents, _, factors, members, columns, vectors, _ = pairs
    n_lanes, sources = plan[N_LANES], plan[SOURCES:]
    for first in range(start, stop, BLOCK_ROWS):
        size = min(BLOCK_ROWS, stop - first)
        for lane in range(max(n_lanes, 1)):
            if sources[lane] == lane:
                term = parents[plan[OWNERS + lane], TERM]
                evaluate(factors, members, term, columns, first, values[lane][:size])
        if n_lanes:
            count = _fill_panel(panel, rows, values, sources, vectors, plan[VECTORS:], first, size)
        else:
            count = _list_squares(values[0][:size], rows)
        for j in range(len(codes)):
            if not plan[TAKEN + j]:
                continue
            own = sums[layout[j, SUMS_AT] : layout[j + 1, SUMS_AT]]
            # Moments need only the first of a bin's two vectors.
            for i in range(0, own.size if first == start else 0, LANES if n_lanes else 2 * LANES):
                store(own, i, splat(0.0))
            if n_lanes:
                _tally(own, codes[j][first:], layout[j, SHIFT], rows[:count], panel)
            else:
                _add_moments(own, codes[j][first:], layout[j, SHIFT], rows[:count], values[0])


@inline
def _list_squares(values: OutVector[np.float64], rows: OutVector[np.uint32]) -> int:
    """Keep the squares of the values that are not zero, and their rows."""
    count = 0
    for i in range(len(values)):
        value = values[i]
        rows[np.uint64(count)], values[np.uint64(count)] = i, value * value
        count += value != 0
    return count


@routine
def _add_moments(
    moments: OutMatrix[np.float64],
    codes: OutVector[np.uint32],
    shift: int,
    rows: OutVector[np.uint32],
    squares: OutVector[np.float64],
) -> None:
    mask, unit = (1 << shift) - 1, 1 / (1 << shift)
    for i in range(len(rows)):
        code = np.int64(codes[rows[i]])
        b, fraction = np.uint64(code >> shift), (code & mask) * unit
        moments[b, ROWS] += 1.0
        moments[b, TIES] += 1.0 if code & mask == 0 else 0.0
        moments[b, SQUARE] += squares[i]
        moments[b, FIRST_MOMENT] += squares[i] * fraction
        moments[b, SECOND_MOMENT] += squares[i] * fraction * fraction


@routine
def _fill_panel(
    panel: OutVector[np.float64],
    rows: OutVector[np.uint32],
    values: OutMatrix[np.float64],
    sources: OutVector[np.int64],
    vectors: OutMatrix[np.float64],
    targets: OutVector[np.int64],
    start: int,
    size: int,
) -> int:
    """Write each lane's parent times its vector, for the rows where that is not zero in all."""
    lanes = raw(values), raw(sources), values.shape[1], raw(vectors), raw(targets), vectors.shape[1]
    out, listed = raw(panel), raw(rows)
    count, whole = 0, size & -LANES
    for i in range(0, whole, LANES):
        by_row = transposed((
            _product(lanes, 0, i, start), _product(lanes, 1, i, start),
            _product(lanes, 2, i, start), _product(lanes, 3, i, start),
            _product(lanes, 4, i, start), _product(lanes, 5, i, start),
            _product(lanes, 6, i, start), _product(lanes, 7, i, start),
        ))  # fmt: skip
        for k in range(LANES):
            store(out, LANES * count, by_row[k])
            listed[count] = i + k
            count += bits(by_row[k] != splat(0.0)) != 0
    for i in range(whole, size):
        for lane in range(LANES):
            out[LANES * count + lane] = values[sources[lane], i] * vectors[targets[lane], start + i]
        listed[count], count = i, count + 1
    return count


@inline
def _product(lanes: Any, lane: int, row: int, start: int) -> Lanes:
    values, sources, block_rows, vectors, targets, n_rows = lanes
    parent = load(values, sources[lane] * block_rows + row)
    return parent * load(vectors, targets[lane] * n_rows + start + row)


@routine
def _tally(
    sums: OutMatrix[np.float64],
    codes: OutVector[np.uint32],
    shift: int,
    rows: OutVector[np.uint32],
    panel: OutVector[np.float64],
) -> None:
    """The hot loop: add each row's lanes to its bin, plain and times its place in the bin."""
    whole = len(rows) & -8
    # Reading eight codes before any store matters where loads may not overtake stores.
    for i in range(0, whole, 8):
        r = rows[i:]
        eight = (
            codes[r[0]], codes[r[1]], codes[r[2]], codes[r[3]],
            codes[r[4]], codes[r[5]], codes[r[6]], codes[r[7]],
        )  # fmt: skip
        for k in range(8):
            _add_row(sums, np.int64(eight[k]), shift, load(panel, LANES * (i + k)))
    for i in range(whole, len(rows)):
        _add_row(sums, np.int64(codes[rows[i]]), shift, load(panel, LANES * i))


@inline
def _add_row(sums: OutMatrix[np.float64], code: int, shift: int, lanes: Lanes) -> None:
    at, fraction = 2 * LANES * (code >> shift), splat(float(code & (1 << shift) - 1))
    store(sums, at, load(sums, at) + lanes)
    store(sums, at + LANES, load(sums, at + LANES) + lanes * fraction)
