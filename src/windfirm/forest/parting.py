"""Part a node's rows by a split, sixteen at a time and keeping their order."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.ranks import Source, expect_values
from windfirm.forest.state import (
    ABOVE,
    BELOW,
    END,
    MIDDLE,
    MISSING_LEFT,
    NONE_MISSING,
    QUESTION,
    START,
    WEIGHT,
    Rules,
    Split,
    Work,
)
from windfirm.jit import inline
from windfirm.simd.loops import steps
from windfirm.simd.memory import as_word
from windfirm.simd.permuting import chosen_first, shuffle, store_chosen
from windfirm.simd.single import (
    LANES,
    below,
    bits,
    first,
    from_bits,
    greater,
    lane_of,
    largest,
    lesser,
    load,
    number_of,
    splat,
    store,
    where,
    whole,
)


@inline
def part_rows(rules: Rules, work: Work, start: int, end: int, split: Split) -> int:
    """Part the rows by their values in `work.column`, and return where the right child starts."""
    size, spill = end - start, work.n_carried * work.stride
    unmoved = WEIGHT * work.stride if rules.even else -1
    if size <= LANES:
        # Whole stores at a known place, which the next node's loads need not wait for.
        left = below(size) & _goes_left(load(work.column, 0), split)
        order = chosen_first(left)
        for at in steps(start, start + spill, work.stride):
            store(work.amounts, at, shuffle(load(work.amounts, at), order))
        return start + number_of(left)
    # The column's place serves next for the rows on their way to the right.
    for j in steps(0, size, LANES):
        work.sides[j >> 4] = bits(below(size - j) & _goes_left(load(work.column, j), split))
    middle = start
    for carried in steps(0, spill, work.stride):
        if carried == unmoved:
            continue
        # Whole stores run past the node's end, so what lies there is put back afterwards.
        middle, spilled, beyond = start, spill, load(work.amounts, carried + end)
        for j in steps(0, size, LANES):
            left, items = from_bits(work.sides[j >> 4]), load(work.amounts, carried + start + j)
            store_chosen(work.amounts, carried + middle, items, left)
            store_chosen(work.amounts, spilled, items, ~left)
            middle, spilled = middle + number_of(left), spilled + LANES - number_of(left)
        for j in steps(0, end - middle, LANES):
            store(work.amounts, carried + middle + j, load(work.amounts, spill + j))
        store(work.amounts, carried + end, beyond)
    return middle


@inline
def _goes_left(values: Any, split: Split) -> Any:
    return goes_left(values, splat(split.threshold), whole(split.missing))


@inline
def goes_left(values: Any, thresholds: Any, missing: Any) -> Any:
    """Choose the values that go left, given each lane's side for missing ones."""
    stand_in = where(missing == whole(MISSING_LEFT), splat(-np.inf), splat(np.nan))
    return where(values != values, stand_in, values) <= thresholds


class Neighbours(NamedTuple):
    """By lane: the nearest values on both sides of a threshold, and their rows, as floats."""

    lower: Any
    upper: Any
    lower_rows: Any
    upper_rows: Any


@inline
def no_neighbours() -> Neighbours:
    """Start a search for them."""
    return Neighbours(splat(-np.inf), splat(np.inf), splat(0), splat(0))


@inline
def nearer(known: Neighbours, thresholds: Any, values: Any, rows: Any) -> Neighbours:
    """Take in the values of more rows."""
    on_left = where(values <= thresholds, values, splat(-np.inf))
    on_right = where(thresholds < values, values, splat(np.inf))
    return Neighbours(
        greater(known.lower, on_left),
        lesser(known.upper, on_right),
        where(known.lower < on_left, rows, known.lower_rows),
        where(on_right < known.upper, rows, known.upper_rows),
    )


@inline
def note_neighbours(
    work: Work, start: int, end: int, split: Split, draft: int, ranked: bool
) -> None:
    """Find the values in `work.column` that are nearest to the threshold, and note them."""
    near = no_neighbours()
    for j in steps(0, end - start, LANES):
        values = where(below(end - start - j), load(work.column, j), splat(np.nan))
        near = nearer(near, splat(split.threshold), values, load(work.amounts, start + j))
    low, high = largest(near.lower), -largest(-near.upper)
    lower_row = lane_of(near.lower_rows, first(near.lower == splat(low)))
    upper_row = lane_of(near.upper_rows, first(near.upper == splat(high)))
    note_between(work, draft, (low, high), (lower_row, upper_row), ranked)


@inline
def note_between(work: Work, draft: int, values: Any, rows: Any, ranked: bool) -> None:
    """Write to the draft the two rows beside a cut of ranks, or else the middle of two values."""
    ranked &= values[1] < np.inf
    middle = np.float32((values[0] + values[1]) / 2)
    work.drafts[draft + BELOW] = as_word(rows[0] if ranked else middle)
    work.drafts[draft + ABOVE] = as_word(rows[1]) if ranked else -1


@inline
def note_split(
    source: Source, work: Work, draft: int, feature: int, missing: int, middle: int
) -> None:
    """Complete a draft whose threshold is noted and whose rows are parted."""
    if work.drafts[draft + ABOVE] >= 0:
        expect_values(source, feature, work.drafts[draft + BELOW], work.drafts[draft + ABOVE])
    # A missing value that the node never saw follows most of the rows.
    most_left = middle - work.drafts[draft + START] > work.drafts[draft + END] - middle
    missing_left = (missing == MISSING_LEFT) | ((missing == NONE_MISSING) & most_left)
    work.drafts[draft + QUESTION] = 2 * feature + int(missing_left)
    work.drafts[draft + MIDDLE] = middle
