"""Find and apply the best split of a node in sparse data, touching only stored entries.

A gain is the same whichever side is called left. So negative values are summed upwards and
positive values downwards, and the zeros between them are never summed.
"""

from typing import Any

import numpy as np

from windfirm.forest import dense
from windfirm.forest.criteria import gains, in_all_lanes
from windfirm.forest.drawing import put_back, scores_of
from windfirm.forest.keys import row_of, value_of
from windfirm.forest.runs import Run, collect, run_of, varies
from windfirm.forest.state import (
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
from windfirm.simd.single import (
    LANES,
    below,
    first,
    lane_numbers,
    lane_of,
    largest,
    splat,
    store,
    where,
    whole,
)


@inline
def search(data: Sparse, rules: Rules, work: Work, node: Node, labelled: bool) -> Split:
    """Try `max_features` features and, if all of them are constant here, one that is not."""
    in_rows = 0
    for c in range(node.n_sums if labelled else 1):
        for j in range(work.first[c], work.last[c]):
            row = work.rows[node.start + j]
            data.place[row], data.channel[j] = j, c
            in_rows += data.row_start[row + 1] - data.row_start[row]

    best = Split(-1.0, 0.0, 0, 0.0, 0, False)
    tried = varied = 0
    while tried < data.n_features and not varied:
        count = min(max(tried, rules.max_features), data.n_features - tried)
        n_listed, found = collect(data, work, node, tried, count, in_rows)
        start, stop = 0, n_listed
        if tried:
            start, stop = _one_varying(data, work, node, n_listed, found)
        tried += count
        queued = 0
        for k in steps(start, stop, 1):
            run = run_of(data, node, k, found)
            if varies(run):
                varied = 1
                queued, best = _sweep(data, rules, work, node, run, labelled, queued, best)
        if queued:
            best = _judge(data, rules, work, node, labelled, queued, best)
    if rules.max_features < data.n_features:
        put_back(work, data.n_features, tried)
    _forget_places(data, work, node.start, node.end)
    return best


@inline
def _forget_places(data: Sparse, work: Work, start: int, end: int) -> None:
    for j in steps(start, end, 1):
        data.place[work.rows[j]] = -1


@inline
def _one_varying(
    data: Sparse, work: Work, node: Node, n_listed: int, found: bool
) -> tuple[int, int]:
    """Choose one of the varying features at random, as a stretch of `data.listed`."""
    chosen, seen = (0, 0), 0
    for k in steps(0, n_listed, 1):
        if varies(run_of(data, node, k, found)):
            seen += 1
            if random_bits(work.random) * seen >> 32 == 0:
                chosen = (k, k + 1)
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
            value = value_of(data.found[at])
            if sign * value > 0:
                break
            _add(data, work, node, row_of(data.found[at]), labelled)
            if step < 0:
                if step < -1 or not upwards or (rules.random and run.low < run.high):
                    continue
                threshold, missing = np.inf, MISSING_RIGHT
            else:
                following = 0.0 if run.has_zeros else value
                if step + 1 < run.gap - run.start:
                    stored = value_of(data.found[at + int(sign)])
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
    gain = gains(rules, work, in_all_lanes(node), 0, LANES, labelled)
    gain = where(below(queued) & (splat(0) <= gain), gain, splat(-1))
    scores = scores_of(whole(random_bits(work.random) >> 1), lane_numbers(), gain)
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
    for j in steps(0, end - start, LANES):
        store(work.column, j, splat(0))
    if len(entries) < 32 * (end - start):
        for j in steps(start, end, 1):
            data.place[work.rows[j]] = j - start
        for entry in entries:
            place = data.place[row_of(data.entries[entry])]
            if place >= 0:
                work.column[place] = value_of(data.entries[entry])
        _forget_places(data, work, start, end)
        return
    for j in range(start, end):
        for i in range(data.row_start[work.rows[j]], data.row_start[work.rows[j] + 1]):
            if data.row_feature[i] == split.feature:
                work.column[j - start] = data.row_value[i]


@inline
def split_pair(data: Sparse, rules: Rules, work: Work, start: int, draft: int) -> tuple[int, bool]:
    """Leave two rows to `search`: a random feature is rarely stored in either."""
    return -1, False


@inline
def split_twigs(
    data: Sparse,
    source: Any,
    labelled: bool,
    rules: Rules,
    work: Work,
    seed: np.uint64,
    slot: int,
    count: int,
) -> int:
    """Leave small nodes to `search`, for the same reason."""
    return 0
