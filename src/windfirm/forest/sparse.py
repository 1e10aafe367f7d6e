"""Find and apply the best split of a node in sparse data, touching only stored entries.

A gain is the same whichever side is called left. So negative values are summed upwards and
positive values downwards, and the zeros between them are never summed.
"""

from typing import NamedTuple

import numpy as np

from windfirm.forest import dense
from windfirm.forest.criteria import JITTER, gains
from windfirm.forest.state import (
    MARK_STEP,
    MISSING_LEFT,
    MISSING_RIGHT,
    NONE_MISSING,
    Node,
    Rules,
    Sparse,
    Split,
    Work,
)
from windfirm.jit import inline, routine
from windfirm.simd.chance import random_bits
from windfirm.simd.loops import steps
from windfirm.simd.memory import choose, prefetch, wide
from windfirm.simd.single import LANES, below, first, lane_of, largest, splat, uniform, where

ROWS_AHEAD = 4


class Run(NamedTuple):
    """One feature's entries in `found[start:end]`: negative, positive, then from `gap` missing."""

    feature: int
    start: int
    gap: int
    end: int
    low: float
    high: float
    has_zeros: bool


@inline
def search(data: Sparse, rules: Rules, work: Work, node: Node, labelled: bool) -> Split:
    """Try `max_features` features and, if all of them are constant here, one that is not."""
    by_rows = 0
    for c in range(node.n_sums if labelled else 1):
        for j in range(work.first[c], work.last[c]):
            row = work.rows[node.start + j]
            data.place[row], data.channel[j] = j, c
            by_rows += data.row_start[row + 1] - data.row_start[row]

    best = Split(-1.0, 0.0, 0, 0.0, 0, False)
    tried = varied = 0
    while tried < data.n_features and not varied:
        count = min(max(tried, rules.max_features), data.n_features - tried)
        n_found = _collect(data, work, node, tried, count, by_rows)
        start, stop = 0, n_found
        if tried:
            start, stop = _one_varying(data, work, node, n_found)
        tried += count
        queued = 0
        while start < stop:
            run = _run_at(data, node, start, stop)
            start = run.end
            if _varies(run):
                varied = 1
                queued, best = _sweep(data, rules, work, node, run, labelled, queued, best)
        if queued:
            best = _judge(data, rules, work, node, labelled, queued, best)
    if rules.max_features < data.n_features:
        dense.put_back(work, data.n_features, tried)
    return best


@inline
def _collect(data: Sparse, work: Work, node: Node, tried: int, count: int, by_rows: int) -> int:
    """Draw features and list their entries in the node, through columns or rows, as is cheaper."""
    size, n_found = node.end - node.start, 0
    everything = count == data.n_features
    by_columns = wide(data.column_start[data.n_features])
    if not everything:
        dense.draw(work, data.n_features, tried, count)
        by_columns = 0
        for i in range(tried, tried + count):
            feature = work.features[i]
            by_columns += data.column_start[feature + 1] - data.column_start[feature]
    if by_columns + count < by_rows * (4 if everything else 0.25):
        for i in range(tried, tried + count):
            feature = work.features[i]
            for entry in range(data.column_start[feature], data.column_start[feature + 1]):
                row = data.entry_row[entry]
                data.found[n_found] = entry
                n_found += int(work.rows[node.start + min(data.place[row], size - 1)] == row)
        return n_found
    marked = 0 if everything else count
    for i in range(tried, tried + marked):
        data.drawn[work.features[i]] = 1
    for j in range(node.start, node.end):
        later = data.row_start[work.rows[j + ROWS_AHEAD]]
        for line in range(4):
            prefetch(data.row_feature, later + line * LANES)
        for i in steps(data.row_start[work.rows[j]], data.row_start[work.rows[j] + 1], 1):
            data.found[n_found] = i
            n_found += data.drawn[data.row_feature[i]] | int(everything)
    for i in steps(0, n_found, 1):
        data.found[i] = data.row_entry[data.found[i]]
    for i in range(tried, tried + marked):
        data.drawn[work.features[i]] = 0
    _sort(data.found, n_found, data.column_start[data.n_features], data.digits)
    return n_found


@routine
def _sort(items: np.ndarray, size: int, bound: int, digits: np.ndarray) -> None:
    """Sort `items[:size]`, all below `bound`: by insertion, or bytewise through the next `size`."""
    if size < 48:
        for i in range(1, size):
            item, j = items[i], i
            while j and items[j - 1] > item:
                items[j] = items[j - 1]
                j -= 1
            items[j] = item
        return
    shift = 0
    while int(bound) >> shift:
        for digit in range(257):
            digits[digit] = 0
        for i in range(size):
            items[size + i] = items[i]
            digits[(items[i] >> shift & 255) + 1] += 1
        for digit in range(256):
            digits[digit + 1] += digits[digit]
        for i in range(size, 2 * size):
            digit = items[i] >> shift & 255
            items[digits[digit]] = items[i]
            digits[digit] += 1
        shift += 8


@inline
def _feature_of(data: Sparse, entry: int) -> int:
    low, high = wide(data.marks[entry // MARK_STEP]), wide(data.marks[entry // MARK_STEP + 1])
    while low < high:
        middle = (low + high + 1) >> 1
        reached = data.column_start[middle] <= entry
        low, high = choose(reached, middle, low), choose(reached, high, middle - 1)
    return low


@routine
def _run_at(data: Sparse, node: Node, start: int, stop: int) -> Run:
    entry = data.found[start]
    feature = _feature_of(data, entry)
    gap = end = start
    while end < stop and entry <= data.found[end] < data.column_start[feature + 1]:
        value = data.entry_value[data.found[end]]
        gap += int(value == value)
        end += 1
    has_zeros = end - start < node.end - node.start
    low, high = (0.0, 0.0) if has_zeros else (np.inf, -np.inf)
    if gap > start:
        low = min(low, np.float64(data.entry_value[entry]))
        high = max(high, np.float64(data.entry_value[data.found[gap - 1]]))
    return Run(feature, start, gap, end, low, high, has_zeros)


@inline
def _varies(run: Run) -> bool:
    return run.low < run.high or (run.low == run.high and run.gap < run.end)


@inline
def _one_varying(data: Sparse, work: Work, node: Node, n_found: int) -> tuple[int, int]:
    """Choose one of the varying features' runs at random."""
    chosen, seen, start = (0, 0), 0, 0
    while start < n_found:
        run = _run_at(data, node, start, n_found)
        start = run.end
        if _varies(run):
            seen += 1
            if random_bits(work.random) * seen >> 32 == 0:
                chosen = (run.start, run.end)
    return chosen


@inline
def _sweep(
    data: Sparse,
    rules: Rules,
    work: Work,
    node: Node,
    run: Run,
    labelled: bool,
    queued: int,
    best: Split,
) -> tuple[int, Split]:
    """Queue the feature's cuts, one a lane, and judge the queue whenever it is full."""
    drawn = dense.anywhere(work, run.low, run.high) if rules.random else 0.0
    n_missing = run.end - run.gap
    for turn in range(4 if n_missing else 2):
        upwards, with_missing = turn % 2 == 0, turn >= 2
        sign = 1.0 if upwards else -1.0
        for c in range(node.n_channels):
            data.running[c] = 0
        # Steps below 0 add the missing rows, and the last of them parts those from all others.
        for step in range(-n_missing if with_missing else 0, run.gap - run.start):
            at = run.end + step if step < 0 else run.start + step if upwards else run.gap - 1 - step
            value = np.float64(data.entry_value[data.found[at]])
            if sign * value > 0:
                break
            _add(data, work, node, data.place[data.entry_row[data.found[at]]], labelled)
            if step < 0:
                if step < -1 or not upwards or (rules.random and run.low < run.high):
                    continue
                threshold, missing = np.inf, MISSING_RIGHT
            else:
                following = 0.0 if run.has_zeros else value
                if step + 1 < run.gap - run.start:
                    stored = np.float64(data.entry_value[data.found[at + int(sign)]])
                    following = stored if sign * stored < 0 or not run.has_zeros else 0.0
                low, high = min(value, following), max(value, following)
                threshold = drawn if rules.random else midway(low, high)
                if not low <= threshold < high:
                    continue
                missing = MISSING_LEFT if upwards == with_missing else MISSING_RIGHT
            for c in range(node.n_channels):
                work.left[c * LANES + queued] = data.running[c]
            data.queue[3 * queued], data.queue[3 * queued + 1] = run.feature, threshold
            data.queue[3 * queued + 2] = missing if n_missing else NONE_MISSING
            queued += 1
            if queued == LANES:
                queued, best = 0, _judge(data, rules, work, node, labelled, queued, best)
    return queued, best


@inline
def midway(low: float, high: float) -> float:
    """Return the float32 halfway between two others, and below the higher."""
    middle = np.float64(np.float32((low + high) / 2))
    return middle if middle < high else low


@inline
def _add(data: Sparse, work: Work, node: Node, place: int, labelled: bool) -> None:
    if labelled:
        data.running[data.channel[place]] += work.amounts[work.place[0] + place]
    for c in range(node.n_sums if labelled else 0, node.n_channels):
        data.running[c] += work.amounts[work.place[c] + place]


@routine
def _judge(
    data: Sparse, rules: Rules, work: Work, node: Node, labelled: bool, queued: int, best: Split
) -> Split:
    gain = gains(rules, work, node, 0, LANES, labelled)
    gain = where(below(queued) & (splat(0) <= gain), gain, splat(-1))
    scores = (gain + splat(1e-30)) * (splat(1) + uniform(random_bits(work.random)) * splat(JITTER))
    score = largest(scores)
    if score < 0 or score <= best.score:
        return best
    lane = first(scores == splat(score))
    feature, threshold = int(data.queue[3 * lane]), data.queue[3 * lane + 1]
    missing = int(data.queue[3 * lane + 2])
    return Split(
        np.float64(score), np.float64(lane_of(gain, lane)), feature, threshold, missing, False
    )


@inline
def fetch(
    data: Sparse, rules: Rules, work: Work, start: int, end: int, split: Split, draft: int
) -> None:
    """Bring the splitting feature to `work.column`, through its column or the rows."""
    entries = range(data.column_start[split.feature], data.column_start[split.feature + 1])
    for j in range(end - start):
        work.column[j], data.place[work.rows[start + j]] = 0, j
    if len(entries) < 32 * (end - start):
        for entry in entries:
            row = data.entry_row[entry]
            if work.rows[start + min(data.place[row], end - start - 1)] == row:
                work.column[data.place[row]] = data.entry_value[entry]
        return
    for j in range(start, end):
        for i in range(data.row_start[work.rows[j]], data.row_start[work.rows[j] + 1]):
            if data.row_feature[i] == split.feature:
                work.column[j - start] = data.entry_value[data.row_entry[i]]


@inline
def split_pair(data: Sparse, rules: Rules, work: Work, start: int, draft: int) -> tuple[int, bool]:
    """Leave two rows to `search`: a random feature is rarely stored in either."""
    return -1, False
