"""Find and apply the best split of a node in dense data."""

from typing import Any

import numpy as np

from windfirm.forest.criteria import gains, in_all_lanes
from windfirm.forest.cuts import (
    EVERY,
    GRID,
    RANDOM,
    Cuts,
    limit_of_cuts,
    propose,
    sum_by_comparing,
    sum_random,
    varies,
)
from windfirm.forest.drawing import draw, put_back, scores_of
from windfirm.forest.histograms import sum_grid
from windfirm.forest.parting import note_neighbours
from windfirm.forest.reading import value_at, values_at
from windfirm.forest.state import (
    ABOVE,
    BELOW,
    BUCKET_BATCH,
    CHUNK,
    FEW_ROWS,
    MISSING_LEFT,
    MOST_BUCKETS,
    NONE_MISSING,
    WIDEST_BATCH,
    Dense,
    Node,
    Rules,
    Split,
    Work,
)
from windfirm.forest.tiles import Batch, batch_of, fill, position, turns_of
from windfirm.jit import inline, routine
from windfirm.simd.chance import random_bits, random_share
from windfirm.simd.gathering import pick
from windfirm.simd.items import load_firsts, places_in_item, repeat_last
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import as_word, shifted, wide
from windfirm.simd.single import (
    LANES,
    bits,
    first,
    lane_numbers,
    lane_of,
    largest,
    load,
    splat,
    store,
    where,
    whole,
)


@inline
def search(data: Dense, rules: Rules, work: Work, node: Node, labelled: bool) -> Split:
    """Try `max_features` features and, if all of them are constant here, the next that is not.

    A batch takes one pass over the rows for its ranges, and one for its sums. The second reads the
    table again only if the tile cannot hold the node.
    """
    size, kind = node.end - node.start, _kind(rules, node)
    widest = BUCKET_BATCH if kind == GRID else WIDEST_BATCH
    buckets = min(MOST_BUCKETS, max(32, size >> 1))
    best, tried, varied = Split(-1.0, 0.0, 0, 0.0, 0, False), 0, False
    while tried < (rules.max_features if varied else data.n_features):
        extra = tried >= rules.max_features
        count = (
            min(8, data.n_features - tried) if extra else min(widest, rules.max_features - tried)
        )
        batch, tried = _draw_batch(data, rules, work, node, tried, count), tried + count
        for offset in steps(0, size, batch.height):
            rows = min(batch.height, size - offset)
            fill(data, work, batch, node.start + offset, rows, True, offset == 0)
        some_vary, missing = _inspect(work, batch, extra)
        if not some_vary:
            continue
        cuts = propose(work, batch, node, kind, buckets, missing)
        for offset in steps(0, size, min(batch.height, CHUNK)):
            rows = min(batch.height, CHUNK, size - offset)
            if batch.height < size:
                fill(data, work, batch, node.start + offset, rows, False, False)
            if kind == RANDOM:
                counted = node.n_channels if not rules.even else 0 if labelled else node.n_sums
                sum_random(work, node, batch, cuts, offset, rows, counted)
            elif cuts.compared:
                sum_by_comparing(work, node, batch, cuts, offset, rows)
            else:
                sum_grid(work, node, batch, cuts, buckets, offset, rows, labelled)
        best, varied = judge(rules, work, node, batch, cuts, labelled, best), True
    if rules.max_features < data.n_features:
        put_back(work, data.n_features, tried)
    return best


@inline
def _kind(rules: Rules, node: Node) -> int:
    return RANDOM if rules.random else EVERY if node.end - node.start <= FEW_ROWS else GRID


@inline
def _draw_batch(data: Dense, rules: Rules, work: Work, node: Node, tried: int, count: int) -> Batch:
    size, adjacent = node.end - node.start, rules.max_features == data.n_features
    if not adjacent:
        draw(work, node.key, data.n_features, tried, count)
    # One cut a feature gains from narrow rows only if they are many.
    return batch_of(work, tried, adjacent, count, size, size > FEW_ROWS or not rules.random)


@inline
def _varying(work: Work, k: int) -> Any:
    return varies(load(work.low, k), load(work.high, k), splat(0) < load(work.gaps, k))


@inline
def _inspect(work: Work, batch: Batch, only_first: bool) -> tuple[bool, bool]:
    """Tell whether any candidate varies in the node, and whether any has missing values."""
    varying = missing = 0
    for k in steps(0, batch.width, LANES):
        varying |= bits(_varying(work, k))
        missing |= bits(splat(0) < load(work.gaps, k))
    if only_first and varying:
        kept = places_in_item(batch.pitch) < whole(first(_varying(work, 0)) + 1)
        store(work.low, 0, where(kept, load(work.low, 0), splat(np.inf)))
        store(work.high, 0, where(kept, load(work.high, 0), splat(-np.inf)))
    return varying != 0, missing != 0


@inline
def judge(
    rules: Rules, work: Work, node: Node, batch: Batch, cuts: Cuts, labelled: bool, best: Split
) -> Split:
    """Return the best of `best` and the batch's cuts, with missing values on either side."""
    stride, size, won = cuts.slots * LANES, node.end - node.start, -1
    parents = in_all_lanes(node)
    # The column overwrites the channels, so it waits for the last batch.
    at_hand = batch.height == size and batch.first + batch.used >= rules.max_features
    for k in steps(0, batch.width, LANES):
        sums = k * node.n_channels * cuts.slots
        low, high, gappy = load(work.low, k), load(work.high, k), splat(0) < load(work.gaps, k)
        for side in steps(0, 2 if bits(gappy) else 1, 1):
            if side == MISSING_LEFT:
                _add_missing(
                    shifted(work.left, sums), work.total, node.n_channels, cuts, batch.pitch
                )
            limit, top, threshold = limit_of_cuts(high, gappy, side), splat(-1), splat(0)
            for at in steps(0, cuts.count * LANES, LANES):
                cut = load(work.cuts, k * cuts.slots + at)
                gain = gains(rules, work, parents, sums + at, stride, labelled)
                better = (low <= cut) & (cut < limit) & (top < gain)
                top, threshold = where(better, gain, top), where(better, cut, threshold)
            scores = scores_of(whole(node.key), turns_of(batch, k), top)
            score = largest(scores)
            if score > best.score and score >= 0:
                lane = first(scores == splat(score))
                own = lane & batch.pitch - 1
                best = Split(
                    np.float64(score),
                    np.float64(lane_of(top, lane)),
                    wide(work.features[batch.first + k + own]),
                    np.float64(lane_of(threshold, lane)),
                    side if work.gaps[k + lane] else NONE_MISSING,
                    at_hand,
                )
                won = k * batch.height + own
    for j in steps(0, size if at_hand and won >= 0 else 0, LANES):
        if size > LANES > batch.pitch:
            values = load_firsts(work.tile, won + j * batch.pitch, batch.pitch)
        else:
            values = pick(work.tile, won + j * batch.pitch, batch.pitch, lane_numbers(), size - j)
        store(work.column, j, values)
    return best


@routine
def _add_missing(left: Any, total: Any, n_channels: int, cuts: Cuts, pitch: int) -> None:
    never_inline()
    present = cuts.count - int(cuts.kind == GRID)
    for c in steps(0, n_channels, 1):
        base = c * cuts.slots * LANES
        missing = splat(total[c]) - repeat_last(load(left, base + present * LANES), pitch)
        for at in steps(base, base + cuts.count * LANES, LANES):
            store(left, at, load(left, at) + missing)


@inline
def fetch(
    data: Dense, rules: Rules, work: Work, start: int, end: int, split: Split, draft: int
) -> None:
    """Bring the splitting feature to `work.column`. Where it is a rank, note the nearest rows."""
    first_level = data.first_level[split.feature]
    if not split.at_hand:
        for j in steps(start, end, LANES):
            store(work.column, j - start, values_at(data, load(work.rows, j), split.feature))
        for j in steps(0, end - start if first_level >= 0 else 0, 1):
            work.column[j] = position(work, first_level, work.column[j])
    if not rules.random:
        note_neighbours(work, start, end, split, draft, first_level < 0)


@inline
def split_pair(data: Dense, rules: Rules, work: Work, start: int, draft: int) -> tuple[int, bool]:
    """Split two rows, which any feature that differs parts equally well, and note the threshold.

    Returns the feature, or -1 if a few draws find none, and whether the rows must change places.
    """
    one, other = work.rows[start], work.rows[start + 1]
    for _ in steps(0, 16, 1):
        feature = wide(work.features[random_bits(work.random) * data.n_features >> 32])
        a, b = value_at(data, one, feature), value_at(data, other, feature)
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
