"""Find and apply the best split of a node in dense data."""

from typing import Any

import numpy as np

from windfirm.forest.criteria import JITTER, gains
from windfirm.forest.cuts import (
    EVERY,
    GRID,
    RANDOM,
    Cuts,
    propose,
    sum_every,
    sum_grid,
    sum_random,
)
from windfirm.forest.lanes import (
    LANES,
    below,
    bits,
    first,
    lane_numbers,
    largest,
    load,
    splat,
    store,
    uniform,
    where,
)
from windfirm.forest.pointers import as_float, as_word, random_bits, wide
from windfirm.forest.state import (
    ABOVE,
    BELOW,
    BUCKET_BATCH,
    FEW_ROWS,
    MISSING_LEFT,
    MOST_BUCKETS,
    NONE_MISSING,
    TILE,
    WIDEST_BATCH,
    Dense,
    Node,
    Rules,
    Split,
    Work,
)
from windfirm.forest.tiles import Batch, fill, measure, position
from windfirm.jit import inline

# A node with more values than this is not expected in the cache.
COLD = 1 << 17
NOBODY = (1 << 63) - 1


@inline
def draw(work: Work, n_features: int, start: int, count: int) -> None:
    """Move `count` more features, chosen at random, to `work.features[start:]`."""
    for i in range(start, start + count):
        j = i + (random_bits(work.random) * (n_features - i) >> 32)
        work.features[i], work.features[j] = work.features[j], work.features[i]


@inline
def search(data: Dense, rules: Rules, work: Work, node: Node, labelled: bool) -> Split:
    """Try `max_features` features and, if all of them are constant here, the next that is not."""
    size = node.end - node.start
    few = min(FEW_ROWS, 12 + rules.max_features)
    kind = RANDOM if rules.random else EVERY if size <= few else GRID
    widest = BUCKET_BATCH if kind == GRID else WIDEST_BATCH
    buckets = min(MOST_BUCKETS, max(32, size // 2))
    adjacent = rules.max_features == data.n_features
    cold = size * data.n_features > COLD

    best = Split(-1.0, 0.0, 0, 0.0, 0)
    tried, varied = 0, False
    while tried < (rules.max_features if varied else data.n_features):
        extra = tried >= rules.max_features
        count = (
            min(8, data.n_features - tried) if extra else min(widest, rules.max_features - tried)
        )
        if not adjacent:
            draw(work, data.n_features, tried, count)
        batch = Batch(tried, adjacent, count, (count + LANES - 1) // LANES)
        tried += count

        # The first sweep finds each feature's range and the second sums; one tile is filled once.
        chunk = size if size * batch.groups * LANES <= TILE else TILE // (batch.groups * LANES)
        cuts = Cuts(kind, 0, 0)
        for sweep in range(2):
            offset = 0
            while offset < size:
                rows = min(chunk, size - offset)
                if sweep == 0 or chunk < size:
                    fill(data, work, batch, node.start + offset, rows, cold)
                if sweep == 0:
                    measure(data, work, batch, rows, offset == 0)
                elif kind == RANDOM:
                    sum_random(work, node, batch, cuts, offset, rows)
                elif kind == EVERY:
                    sum_every(work, node, batch, cuts)
                else:
                    sum_grid(work, node, batch, cuts, buckets, offset, rows)
                offset += chunk
            if sweep == 0:
                some_vary, missing = _inspect(work, batch, extra)
                if not some_vary:
                    break
                varied = True
                cuts = propose(work, batch, kind, size, buckets, missing)
        if cuts.count:
            best = _judge(rules, work, node, batch, cuts, labelled, best)
    return best


@inline
def _varying(work: Work, k: int) -> Any:
    low, high = load(work.low, k), load(work.high, k)
    return (low < high) | ((low == high) & (splat(0) < load(work.gaps, k)))


@inline
def _inspect(work: Work, batch: Batch, only_first: bool) -> tuple[bool, bool]:
    """Tell whether any candidate varies in the node, and whether any has missing values."""
    varying = missing = 0
    for k in range(0, batch.groups * LANES, LANES):
        varying |= bits(_varying(work, k))
        missing |= bits(splat(0) < load(work.gaps, k))
    if only_first and varying:
        kept = below(first(_varying(work, 0)) + 1)
        store(work.low, 0, where(kept, load(work.low, 0), splat(np.inf)))
        store(work.high, 0, where(kept, load(work.high, 0), splat(-np.inf)))
    return varying != 0, missing != 0


@inline
def _judge(
    rules: Rules, work: Work, node: Node, batch: Batch, cuts: Cuts, labelled: bool, best: Split
) -> Split:
    """Return the best of `best` and the batch's cuts, with missing values on either side."""
    stride = cuts.slots * LANES
    for k in range(0, batch.groups * LANES, LANES):
        sums = k * node.n_channels * cuts.slots
        low, high, gappy = load(work.low, k), load(work.high, k), splat(0) < load(work.gaps, k)
        jitter = splat(1) + uniform(random_bits(work.random)) * splat(JITTER)
        for side in range(2 if bits(gappy) else 1):
            if side == MISSING_LEFT:
                _add_missing(work, node, cuts, sums)
                limit = where(gappy, high, splat(-np.inf))
            else:
                limit = where(gappy, splat(np.inf), high)
            top, threshold = splat(-1), splat(0)
            for at in range(0, cuts.count * LANES, LANES):
                cut = load(work.cuts, k * cuts.slots + at)
                gain = gains(rules, work, node, sums + at, stride, labelled)
                better = (low <= cut) & (cut < limit) & (top < gain)
                top, threshold = where(better, gain, top), where(better, cut, threshold)
            # Adding as well as multiplying breaks ties among gains of zero.
            scores = (top + splat(1e-30)) * jitter
            score = largest(scores)
            if score > best.score and score >= 0:
                lane = first(scores == splat(score))
                best = Split(
                    np.float64(score),
                    lane_of(top, lane),
                    wide(work.features[batch.first + k + lane]),
                    lane_of(threshold, lane),
                    side if work.gaps[k + lane] else NONE_MISSING,
                )
    return best


@inline
def lane_of(values: Any, lane: int) -> float:
    """Return one of the lanes."""
    return np.float64(largest(where(lane_numbers() == splat(lane), values, splat(-np.inf))))


@inline
def _add_missing(work: Work, node: Node, cuts: Cuts, sums: int) -> None:
    present = cuts.count - 1 if cuts.kind == GRID else cuts.count
    for c in range(node.n_channels):
        base = sums + c * cuts.slots * LANES
        missing = splat(work.total[c]) - load(work.left, base + present * LANES)
        for at in range(base, base + cuts.count * LANES, LANES):
            store(work.left, at, load(work.left, at) + missing)


@inline
def partition(
    data: Dense, rules: Rules, work: Work, start: int, end: int, split: Split, draft: int
) -> int:
    """Part the node's rows. Where values are ranks, note the rows nearest to the threshold."""
    first_level = data.first_level[split.feature]
    if rules.random and first_level < 0:
        return part_rows(
            data.values, data.n_features, split.feature, work, start, end, split, draft
        )
    threshold = np.float32(split.threshold)
    middle, nearest_left, nearest_right = start, -1, NOBODY
    for j in range(start, end):
        row = work.rows[j]
        value = data.values[row * data.n_features + split.feature]
        if first_level >= 0:
            value = position(data, first_level, value)
        middle = _send(work, j, middle, value, split)
        # Ranks and positions are not negative, so their bits sort as they do.
        key = as_word(value) << 32 | int(row)
        nearest_left = max(nearest_left, key if value <= threshold else -1)
        nearest_right = min(nearest_right, key if value > threshold else NOBODY)
    below_it, above_it = nearest_left & 0x7FFFFFFF, nearest_right & 0x7FFFFFFF
    if rules.random:
        below_it, above_it = as_word(threshold), -1
    elif nearest_right == NOBODY:
        below_it, above_it = as_word(np.inf), -1
    elif first_level >= 0:
        between = (as_float(nearest_left >> 32) + as_float(nearest_right >> 32)) / 2
        below_it, above_it = as_word(between), -1
    work.drafts[draft + BELOW], work.drafts[draft + ABOVE] = below_it, above_it
    return middle


@inline
def part_rows(
    values: Any,
    stride: int,
    column: int,
    work: Work,
    start: int,
    end: int,
    split: Split,
    draft: int,
) -> int:
    """Part the node's rows by a column of actual values, and note the threshold."""
    middle = start
    for j in range(start, end):
        middle = _send(work, j, middle, values[work.rows[j] * stride + column], split)
    work.drafts[draft + BELOW], work.drafts[draft + ABOVE] = as_word(split.threshold), -1
    return middle


@inline
def _send(work: Work, j: int, middle: int, value: np.float32, split: Split) -> int:
    """Put row `j` after those gone left, or in `work.spill`; writing to both needs no branch."""
    work.rows[middle] = work.spill[j - middle] = work.rows[j]
    if split.missing == MISSING_LEFT:
        return middle + int(not value > np.float32(split.threshold))
    return middle + int(value <= np.float32(split.threshold))
