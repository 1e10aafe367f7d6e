"""Part a node's rows by a split, sixteen at a time and keeping their order."""

from typing import Any

import numpy as np

from windfirm.forest.state import ABOVE, BELOW, MISSING_LEFT, WEIGHT, Rules, Split, Work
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
    stand_in = splat(-np.inf if split.missing == MISSING_LEFT else np.nan)
    return where(values != values, stand_in, values) <= splat(split.threshold)


@inline
def note_neighbours(work: Work, start: int, end: int, split: Split, draft: int, rows: bool) -> None:
    """Write to the draft the `rows` nearest to the threshold, or else the value between them."""
    threshold, lower, upper = splat(split.threshold), splat(-np.inf), splat(np.inf)
    lower_rows = upper_rows = splat(0)
    for j in steps(0, end - start, LANES):
        values = where(below(end - start - j), load(work.column, j), splat(np.nan))
        on_left = where(values <= threshold, values, splat(-np.inf))
        on_right = where(threshold < values, values, splat(np.inf))
        lower_rows = where(lower < on_left, load(work.amounts, start + j), lower_rows)
        upper_rows = where(on_right < upper, load(work.amounts, start + j), upper_rows)
        lower, upper = greater(lower, on_left), lesser(upper, on_right)
    upper = -upper
    low, high = largest(lower), largest(upper)
    if rows and high > -np.inf:
        work.drafts[draft + BELOW] = as_word(lane_of(lower_rows, first(lower == splat(low))))
        work.drafts[draft + ABOVE] = as_word(lane_of(upper_rows, first(upper == splat(high))))
    else:
        work.drafts[draft + BELOW] = as_word((low - high) / 2)
