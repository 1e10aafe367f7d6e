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
    sum_random,
)
from windfirm.forest.gathering import pick
from windfirm.forest.histograms import sum_grid
from windfirm.forest.lanes import (
    LANES,
    below,
    bits,
    first,
    lane_numbers,
    lane_of,
    largest,
    load,
    splat,
    store,
    uniform,
    where,
)
from windfirm.forest.loops import steps
from windfirm.forest.parting import note_neighbours
from windfirm.forest.pointers import as_word, random_bits, random_share, wide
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
from windfirm.forest.tiles import Batch, batch_of, fill, position
from windfirm.jit import inline


@inline
def draw(work: Work, n_features: int, start: int, count: int) -> None:
    """Move `count` more features, chosen at random, to `work.features[start:]`."""
    # One hash seeds a generator that is cheap and stays in a register.
    state = random_bits(work.random)
    for i in steps(start, start + count, 1):
        j = i + (state * (n_features - i) >> 32)
        work.features[i], work.features[j] = work.features[j], work.features[i]
        state = state * 741103597 + 1013904223 & 0xFFFFFFFF


@inline
def search(data: Dense, rules: Rules, work: Work, node: Node, labelled: bool) -> Split:
    """Try `max_features` features and, if all of them are constant here, the next that is not."""
    size = node.end - node.start
    few = min(FEW_ROWS, 12 + rules.max_features)
    kind = RANDOM if rules.random else EVERY if size <= few else GRID
    widest = BUCKET_BATCH if kind == GRID else WIDEST_BATCH
    buckets = min(MOST_BUCKETS, max(32, size // 2))
    adjacent = rules.max_features == data.n_features

    best = Split(-1.0, 0.0, 0, 0.0, 0, False)
    tried, varied = 0, False
    while tried < (rules.max_features if varied else data.n_features):
        extra = tried >= rules.max_features
        count = (
            min(8, data.n_features - tried) if extra else min(widest, rules.max_features - tried)
        )
        if not adjacent:
            draw(work, data.n_features, tried, count)
        batch = batch_of(work, tried, adjacent, count, size)
        chunk = min(batch.height, TILE // LANES)
        tried += count

        # The first sweep finds each feature's range and the second sums; one tile is filled once.
        cuts = Cuts(kind, 0, 0)
        for sweep in steps(0, 2, 1):
            for offset in steps(0, size, chunk if sweep else batch.height):
                rows = min(chunk if sweep else batch.height, size - offset)
                if sweep == 0 or batch.height < size:
                    fill(data, work, batch, node.start + offset, rows, sweep == 0, offset == 0)
                if sweep == 0:
                    continue
                if kind == RANDOM:
                    sum_random(work, node, batch, cuts, offset, rows)
                elif kind == EVERY:
                    sum_every(work, node, batch, cuts)
                else:
                    sum_grid(work, node, batch, cuts, buckets, offset, rows, labelled)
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
    for k in steps(0, batch.width, LANES):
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
    stride, size, won = cuts.slots * LANES, node.end - node.start, -1
    whole = batch.height == size
    for k in steps(0, batch.width, LANES):
        sums = k * node.n_channels * cuts.slots
        low, high, gappy = load(work.low, k), load(work.high, k), splat(0) < load(work.gaps, k)
        jitter = splat(1) + uniform(random_bits(work.random)) * splat(JITTER)
        for side in steps(0, 2 if bits(gappy) else 1, 1):
            if side == MISSING_LEFT:
                _add_missing(work, node, cuts, sums)
                limit = where(gappy, high, splat(-np.inf))
            else:
                limit = where(gappy, splat(np.inf), high)
            top, threshold = splat(-1), splat(0)
            for at in steps(0, cuts.count * LANES, LANES):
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
                    np.float64(lane_of(top, lane)),
                    wide(work.features[batch.first + k + lane]),
                    np.float64(lane_of(threshold, lane)),
                    side if work.gaps[k + lane] else NONE_MISSING,
                    whole,
                )
                won = k * batch.height + lane
    for j in steps(0, size if whole and won >= 0 else 0, LANES):
        values = pick(work.tile, won + j * batch.pitch, batch.pitch, lane_numbers(), size - j)
        store(work.column, j, values)
    return best


@inline
def _add_missing(work: Work, node: Node, cuts: Cuts, sums: int) -> None:
    present = cuts.count - 1 if cuts.kind == GRID else cuts.count
    for c in steps(0, node.n_channels, 1):
        base = sums + c * cuts.slots * LANES
        missing = splat(work.total[c]) - load(work.left, base + present * LANES)
        for at in steps(base, base + cuts.count * LANES, LANES):
            store(work.left, at, load(work.left, at) + missing)


@inline
def fetch(
    data: Dense, rules: Rules, work: Work, start: int, end: int, split: Split, draft: int
) -> None:
    """Bring the splitting feature to `work.column`. Where it is a rank, note the nearest rows."""
    first_level = data.first_level[split.feature]
    if not split.at_hand:
        for j in steps(start, end, LANES):
            values = pick(data.values, split.feature, data.n_features, load(work.rows, j), LANES)
            store(work.column, j - start, values)
        for j in steps(0, end - start if first_level >= 0 else 0, 1):
            work.column[j] = position(data, first_level, work.column[j])
    if not rules.random:
        note_neighbours(work, start, end, split, draft, first_level < 0)


@inline
def split_pair(data: Dense, rules: Rules, work: Work, start: int, draft: int) -> tuple[int, bool]:
    """Split two rows, which any feature that differs parts equally well, and note the threshold.

    Returns the feature, or -1 if a few draws find none, and whether the rows must change places.
    """
    one, other = work.rows[start], work.rows[start + 1]
    for _ in steps(0, 16, 1):
        feature = random_bits(work.random) * data.n_features >> 32
        a = data.values[one * data.n_features + feature]
        b = data.values[other * data.n_features + feature]
        if a == b:
            continue
        if a != a or b != b or data.first_level[feature] >= 0:
            break
        low, high = np.float64(min(a, b)), np.float64(max(a, b))
        if rules.random:
            work.drafts[draft + BELOW], work.drafts[draft + ABOVE] = (
                as_word(anywhere(work, low, high)),
                -1,
            )
        else:
            work.drafts[draft + BELOW] = other if b < a else one
            work.drafts[draft + ABOVE] = one if b < a else other
        return feature, b < a
    return -1, False


@inline
def anywhere(work: Work, low: float, high: float) -> float:
    """Draw a float32 from `low` up to, but not including, `high`."""
    drawn = np.float64(np.float32(low + random_share(work.random) * (high - low)))
    return drawn if drawn < high else low
