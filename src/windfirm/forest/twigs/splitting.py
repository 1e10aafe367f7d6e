"""Split a run of drafts as twigs: search them, part their rows, and note their splits."""

from typing import Any

import numpy as np

from windfirm.forest.criteria import decrease
from windfirm.forest.parting import (
    Neighbours,
    goes_left,
    nearer,
    no_neighbours,
    note_between,
    note_split,
)
from windfirm.forest.ranks import Source
from windfirm.forest.state import (
    ABOVE,
    BELOW,
    DRAFT,
    MISSING_LEFT,
    MOST_TURNS,
    ROW,
    TALLEST,
    TOTAL,
    WEIGHT,
    Dense,
    Rules,
    Sparse,
    Targets,
    Work,
)
from windfirm.forest.twigs.features import find_rows, read_own
from windfirm.forest.twigs.rows import Twigs, describe, read_carried, repeats, set_out
from windfirm.forest.twigs.search import Splits, search
from windfirm.jit import inline, routine
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import as_word, shifted, wide
from windfirm.simd.single import (
    LANES,
    bits,
    from_bits,
    load,
    lowest_bit,
    splat,
    store,
    where,
    whole,
)
from windfirm.simd.vectors import spilled


def most_twig_rows(data: Dense | Sparse, targets: Targets, rules: Rules) -> int:
    """Return the size up to which nodes are split as twigs."""
    # Lanes address the table in 32 bits, and Poisson deviance needs a better centre than they take.
    if isinstance(data, Sparse) or len(data.values) >= 2**31 or rules.positive or rules.max_leaves:
        return 0
    if targets.width > TALLEST and not targets.labelled:
        return 0
    if MOST_TURNS < rules.max_features < data.n_features:
        return 0
    # Each channel of a twig is summed over all its rows, for each cut.
    return TALLEST if rules.random or targets.width <= 2 else TALLEST // 2


@routine
def split_twigs(
    data: Dense,
    source: Source,
    labelled: bool,
    rules: Rules,
    work: Work,
    seed: np.uint64,
    slot: int,
    count: int,
) -> int:
    """Split the drafts from `slot` on, and return a bit for each that needs no more search."""
    never_inline()
    twigs = set_out(work, seed, slot, count)
    parents = describe(labelled, rules, work, twigs)
    find_rows(data, work, twigs)
    best, stuck = search(data, labelled, rules, work, twigs, parents)

    chosen = bits((splat(0) <= best.scores) & (splat(0) < parents.spread))
    gains, weights, spreads = spilled(best.gains), spilled(parents.weight), spilled(parents.spread)
    for lane in steps(0, LANES, 1):
        fall = decrease(
            rules, np.float64(weights[lane]), np.float64(spreads[lane]), np.float64(gains[lane])
        )
        work.falls[slot + min(lane, count - 1)] = fall
        chosen &= ~(int(fall < rules.min_decrease * work.scales[TOTAL]) << lane)

    n_left, near = _part(data, rules, work, twigs, best, from_bits(chosen))
    features, thresholds = spilled(best.features), spilled(best.thresholds)
    missing, middles = spilled(best.missing), spilled(twigs.firsts + n_left)
    lower, upper = spilled(near.lower), spilled(near.upper)
    lower_rows, upper_rows = spilled(near.lower_rows), spilled(near.upper_rows)
    chosen &= (1 << count) - 1
    while chosen:
        lane, chosen = lowest_bit(chosen), chosen & chosen - 1
        draft, feature = (slot + lane) * DRAFT, wide(work.features[features[lane]])
        work.drafts[draft + BELOW], work.drafts[draft + ABOVE] = as_word(thresholds[lane]), -1
        if not rules.random:
            values, rows = (lower[lane], upper[lane]), (lower_rows[lane], upper_rows[lane])
            note_between(work, draft, values, rows, data.first_level[feature] < 0)
        note_split(source, work, draft, feature, wide(missing[lane]), wide(middles[lane]))
    return ~stuck


@inline
def _part(
    data: Dense, rules: Rules, work: Work, twigs: Twigs, best: Splits, chosen: Any
) -> tuple[Any, Neighbours]:
    """Part the chosen twigs' rows, keeping their order; count those that go left."""
    span, values, moved, places = twigs.span, work.tile, shifted(work.tile, twigs.span), work.starts
    # The others send all their rows left.
    thresholds = where(chosen, best.thresholds, splat(np.inf))
    missing = where(chosen, best.missing, whole(MISSING_LEFT))
    read_own(data, work, span, best.features)
    read_carried(work, twigs, ROW, moved)
    n_left, near = whole(0), no_neighbours()
    for at in steps(0, span, LANES):
        # Until the left side is counted, places on the right are complements.
        left = goes_left(load(values, at), thresholds, missing)
        store(places, at, where(left, n_left, n_left - whole((at >> 4) + 1)))
        n_left = n_left + where(repeats(twigs, at), whole(0), where(left, whole(1), whole(0)))
        if not rules.random:
            near = nearer(near, thresholds, load(values, at), load(moved, at))
    for at in steps(0, span, LANES):
        place = load(places, at)
        place = twigs.firsts + where(place < whole(0), n_left + (place ^ whole(-1)), place)
        store(places, at, where(repeats(twigs, at), load(places, 0), place))
    for column in steps(ROW, work.n_carried, 1):
        if column == WEIGHT and rules.even:
            continue
        if column != ROW:
            read_carried(work, twigs, column, moved)
        target = shifted(work.amounts, column * work.stride)
        for at in steps(0, span, LANES):
            for lane in range(LANES):
                target[places[at + lane]] = moved[at + lane]
    return n_left, near
