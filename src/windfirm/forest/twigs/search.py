"""Find the best split of each twig."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.criteria import Parents, gains
from windfirm.forest.cuts import limit_of_cuts, varies
from windfirm.forest.drawing import draw_in_lanes, random_cuts, scores_of
from windfirm.forest.state import MISSING_LEFT, MOST_TURNS, NONE_MISSING, Dense, Rules, Work
from windfirm.forest.twigs.features import may_vary, range_of, read_in_turn, read_own
from windfirm.forest.twigs.rows import Twigs
from windfirm.jit import inline
from windfirm.simd.loops import steps
from windfirm.simd.memory import shifted
from windfirm.simd.single import (
    LANES,
    add_where,
    bits,
    from_bits,
    greater,
    load,
    splat,
    store,
    where,
    whole,
)


class Splits(NamedTuple):
    """By lane, as in `Split`. Features are places in `Work.features`."""

    scores: Any
    gains: Any
    features: Any
    thresholds: Any
    missing: Any


@inline
def search(
    data: Dense, labelled: bool, rules: Rules, work: Work, twigs: Twigs, parents: Parents
) -> tuple[Splits, int]:
    """Return the splits, and a bit for each twig in which no varying feature was found."""
    best = Splits(splat(-1), splat(0), whole(0), splat(0), whole(0))
    drawn, span, stuck = (
        rules.max_features < data.n_features,
        twigs.span,
        bits(splat(0) < parents.spread),
    )
    for turn in steps(0, rules.max_features, 1):
        features = turns = whole(turn)
        if drawn:
            features, turns = _draw(
                data, work, twigs, turn, stuck * (turn == rules.max_features - 1)
            )
        if drawn or data.row_size < 4:
            read_own(data, work, span, features)
            column = work.tile
        else:
            column = read_in_turn(data, work, span, turn)
        low, high, gappy = range_of(column, span)
        stuck &= ~bits(varies(low, high, gappy))
        for side in steps(0, 2 if bits(gappy) else 1, 1):
            for at in steps(0, span if side == MISSING_LEFT else 0, LANES):
                store(column, at, greater(splat(-np.inf), load(column, at)))
            limit, top, threshold = limit_of_cuts(high, gappy, side), splat(-1), splat(0)
            for at in steps(0, LANES if rules.random else span, LANES):
                cut = (
                    random_cuts(twigs.keys, turns, low, high) if rules.random else load(column, at)
                )
                _sum_left(work, parents.n_channels, span, column, cut)
                gain = gains(rules, work, parents, 0, LANES, labelled)
                better = (low <= cut) & (cut < limit) & (top < gain)
                top, threshold = where(better, gain, top), where(better, cut, threshold)
            scores = scores_of(twigs.keys, turns, top)
            won, missing = best.scores < scores, where(gappy, whole(side), whole(NONE_MISSING))
            best = Splits(
                where(won, scores, best.scores),
                where(won, top, best.gains),
                where(won, features, best.features),
                where(won, threshold, best.thresholds),
                where(won, missing, best.missing),
            )
    return best, stuck * drawn


@inline
def _draw(data: Dense, work: Work, twigs: Twigs, turn: int, stuck: int) -> tuple[Any, Any]:
    """Return each twig's candidate and its turn. The `stuck` ones go on until it varies."""
    features = turns = whole(0)
    drawing = -1
    while drawing and turn < min(data.n_features, MOST_TURNS):
        drawn = draw_in_lanes(work, twigs.keys, data.n_features, turn)
        features = where(from_bits(drawing), drawn, features)
        turns = where(from_bits(drawing), whole(turn), turns)
        drawing, turn = drawing & stuck, turn + 1
        if drawing:
            drawing &= ~bits(may_vary(data, work, twigs.span, features))
    return features, turns


@inline
def _sum_left(work: Work, n_channels: int, span: int, column: Any, cut: Any) -> None:
    """Sum the channels left of each twig's cut into `work.left`, two at a time."""
    for c in steps(0, n_channels, 2):
        one, two = shifted(work.shares, c * span), shifted(work.shares, c * span + span)
        total = other = splat(0)
        for at in steps(0, span, LANES):
            left = load(column, at) <= cut
            total = add_where(left, total, load(one, at))
            other = add_where(left, other, load(two, at))
        store(work.left, c * LANES, total)
        store(work.left, c * LANES + LANES, other)
