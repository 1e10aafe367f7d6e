"""List the entries that a node has in each candidate feature of sparse data, in order of value."""

from typing import NamedTuple

import numpy as np

from windfirm.forest.drawing import draw
from windfirm.forest.keys import MISSING, key_of, row_of, sort_keys, value_of
from windfirm.forest.state import Node, Sparse, Work
from windfirm.jit import inline
from windfirm.simd.loops import steps
from windfirm.simd.memory import prefetch, shifted, wide
from windfirm.simd.single import LANES

ROWS_AHEAD = 4
# The cost of finding an entry through its row, and of passing one over, in reads of a column's.
FOUND_COST, PASSED_COST = 10, 0.25


class Run(NamedTuple):
    """One feature's keys in `found[start:end]`: negative, positive, then from `gap` missing.

    They hold places in the node, not rows.
    """

    feature: int
    start: int
    gap: int
    end: int
    low: float
    high: float
    has_zeros: bool


@inline
def collect(
    data: Sparse, work: Work, node: Node, tried: int, count: int, in_rows: int
) -> tuple[int, bool]:
    """Draw features into `data.listed`; return their number, and whether their keys are found.

    The keys are found through the node's rows, which hold `in_rows` entries, if that is cheaper
    than to read the columns. Features without a key are then left out.
    """
    everything = count == data.n_features
    in_columns = wide(data.column_start[data.n_features])
    if not everything:
        draw(work, node.key, data.n_features, tried, count)
        in_columns = 0
        for i in steps(tried, tried + count, 1):
            feature = work.features[i]
            in_columns += data.column_start[feature + 1] - data.column_start[feature]
    share = in_columns / max(1, data.column_start[data.n_features])
    if in_columns + count < in_rows * (PASSED_COST + share * FOUND_COST):
        for k in steps(0, count, 1):
            data.listed[k] = work.features[tried + k]
            prefetch(data.entries, data.column_start[data.listed[k]])
        return count, False
    marked, n_hits = 0 if everything else count, 0
    for i in steps(tried, tried + marked, 1):
        data.drawn[work.features[i]] = 1
    for j in steps(node.start, node.end, 1):
        later = data.row_start[work.rows[j + ROWS_AHEAD]]
        for line in range(4):
            prefetch(data.row_feature, later + line * LANES)
        for i in steps(data.row_start[work.rows[j]], data.row_start[work.rows[j] + 1], 1):
            if everything or data.drawn[data.row_feature[i]]:
                data.hits[n_hits], n_hits = i << 32 | j - node.start, n_hits + 1
    for i in steps(tried, tried + marked, 1):
        data.drawn[work.features[i]] = 0
    return _group_hits(data, n_hits), True


@inline
def _group_hits(data: Sparse, n_hits: int) -> int:
    """Write the keys of each feature that was hit to a stretch of `found`; count those features."""
    n_listed = data.bounds[0] = 0
    for hit in steps(0, n_hits, 1):
        feature = data.listed[n_listed] = data.row_feature[data.hits[hit] >> 32]
        n_listed += int(data.tally[feature] == 0)
        data.tally[feature] += 1
    for k in steps(0, n_listed, 1):
        data.bounds[k + 1] = data.bounds[k] + data.tally[data.listed[k]]
        data.tally[data.listed[k]] = data.bounds[k]
    for hit in steps(0, n_hits, 1):
        i, place = data.hits[hit] >> 32, row_of(data.hits[hit])
        data.found[data.tally[data.row_feature[i]]] = key_of(data.row_value[i], place)
        data.tally[data.row_feature[i]] += 1
    for k in steps(0, n_listed, 1):
        data.tally[data.listed[k]] = 0
    return n_listed


@inline
def run_of(data: Sparse, node: Node, k: int, found: bool) -> Run:
    """Return the run of `data.listed[k]`. Unless keys are `found`, it replaces the last one."""
    feature, size = wide(data.listed[k]), node.end - node.start
    start = end = 0
    if found:
        start, end = wide(data.bounds[k]), wide(data.bounds[k + 1])
        if end - start > 1:
            sort_keys(shifted(data.found, start), end - start, data.hits, data.digits)
    else:
        for entry in steps(data.column_start[feature], data.column_start[feature + 1], 1):
            row = row_of(data.entries[entry])
            place = wide(data.place[row])
            data.found[end] = data.entries[entry] - row + place
            end += int(place >= 0)
    gap = end
    while gap > start and data.found[gap - 1] >> 32 == MISSING:
        gap -= 1
    has_zeros = end - start < size
    low, high = (0.0, 0.0) if has_zeros else (np.inf, -np.inf)
    if gap > start:
        low, high = min(low, value_of(data.found[start])), max(high, value_of(data.found[gap - 1]))
    return Run(feature, start, gap, end, low, high, has_zeros)


@inline
def varies(run: Run) -> bool:
    """Whether the feature can part the node's rows."""
    return run.low < run.high or (run.low == run.high and run.gap < run.end)
