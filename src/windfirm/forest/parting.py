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
    TARGET,
    WEIGHT,
    Rules,
    Split,
    Work,
)
from windfirm.jit import inline
from windfirm.simd.loops import steps
from windfirm.simd.memory import as_word, shifted, wide
from windfirm.simd.permuting import chosen_first, shuffle, store_chosen
from windfirm.simd.single import (
    LANES,
    below,
    bits,
    count_bits,
    first,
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

# Labels in runs of this many rows, on average, are quicker to write anew than to move.
RUN = 32


@inline
def part_rows(rules: Rules, work: Work, start: int, end: int, split: Split, n_classes: int) -> int:
    """Part the rows by their values in `work.column`, and return where the right child starts.

    `n_classes` is the number of the node's channels for classes, if `work` still holds them.
    """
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
        if split.missing == MISSING_LEFT:
            work.sides[j >> 4] = bits(_goes_left(load(work.column, j), split))
        else:
            work.sides[j >> 4] = bits(load(work.column, j) <= splat(split.threshold))
    work.sides[size - 1 >> 4] &= (2 << (size - 1 & 15)) - 1
    middle, relabel = start, 0 < RUN * n_classes <= size
    for carried in steps(0, spill - relabel * work.stride, work.stride):
        if carried == unmoved:
            continue
        # Whole stores run past the node's end, so what lies there is put back afterwards.
        middle, spilled, beyond = start, spill, load(work.amounts, carried + end)
        for j in steps(0, size, LANES):
            left, items = wide(work.sides[j >> 4]), load(work.amounts, carried + start + j)
            store_chosen(work.amounts, carried + middle, items, left)
            store_chosen(work.amounts, spilled, items, ~left)
            middle, spilled = middle + count_bits(left), spilled + LANES - count_bits(left)
        for j in steps(0, end - middle, LANES):
            store(work.amounts, carried + middle + j, load(work.amounts, spill + j))
        store(work.amounts, carried + end, beyond)
    if relabel:
        _relabel(work, start, middle, end, n_classes)
    return middle


@inline
def _relabel(work: Work, start: int, middle: int, end: int, n_classes: int) -> None:
    """Write each side's runs of labels, from the node's channels and the sides of its rows."""
    labels = shifted(work.amounts, TARGET * work.stride)
    beyond, word, n_left = load(labels, end), 0, 0
    # The search is over, so each channel can keep its label and its number of rows on the left.
    for c in steps(0, n_classes, 1):
        while word < work.last[c] >> 4:
            word, n_left = word + 1, n_left + count_bits(wide(work.sides[word]))
        work.total[c] = labels[start + work.first[c]]
        work.place[c] = n_left + count_bits(work.sides[word] & (1 << (work.last[c] & 15)) - 1)
    at = start
    for side in steps(0, 2, 1):
        for c in steps(0, n_classes, 1):
            stop = middle + work.last[c] - work.place[c] if side else start + work.place[c]
            for j in steps(at, stop, LANES):
                store(labels, j, splat(work.total[c]))
            at = stop
    store(labels, end, beyond)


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
    left = values <= thresholds
    on_left, on_right = where(left, values, splat(-np.inf)), where(left, splat(np.inf), values)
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
    store(work.column, end - start, splat(np.nan))
    for j in steps(0, end - start, LANES):
        values, rows = load(work.column, j), load(work.amounts, start + j)
        near = nearer(near, splat(split.threshold), values, rows)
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
