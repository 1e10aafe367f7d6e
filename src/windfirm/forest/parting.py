"""Part a node's rows by a split, sixteen at a time and keeping their order."""

from typing import Any

import numpy as np

from windfirm.forest.lanes import (
    LANES,
    below,
    compress,
    first,
    lane_of,
    largest,
    load,
    number_of,
    splat,
    store,
    store_where,
    where,
)
from windfirm.forest.loops import steps
from windfirm.forest.pointers import as_word
from windfirm.forest.state import ABOVE, BELOW, MISSING_LEFT, Split, Work
from windfirm.jit import inline


@inline
def part_rows(work: Work, start: int, end: int, split: Split) -> int:
    """Part the rows by their values in `work.column`, and return where the right child starts."""
    size, spill = end - start, work.n_carried * work.stride
    middle = start
    for carried in steps(0, spill, work.stride):
        middle, spilled = start, spill
        for j in steps(0, size, LANES):
            left, right = _sides(load(work.column, j), below(size - j), split)
            items, n_left = load(work.amounts, carried + start + j), number_of(left)
            if size <= LANES:
                store_where(work.amounts, carried + start, compress(items, left), below(n_left))
                place, rest = carried + start + n_left, below(size - n_left)
                store_where(work.amounts, place, compress(items, right), rest)
            else:
                store_where(work.amounts, carried + middle, compress(items, left), below(n_left))
                store(work.amounts, spilled, compress(items, right))
                spilled += number_of(right)
            middle += n_left
        for j in steps(0, spilled - spill, LANES):
            items = load(work.amounts, spill + j)
            store_where(work.amounts, carried + middle + j, items, below(spilled - spill - j))
    return middle


@inline
def _sides(values: Any, inside: Any, split: Split) -> tuple[Any, Any]:
    stand_in = splat(-np.inf if split.missing == MISSING_LEFT else np.nan)
    left = where(values != values, stand_in, values) <= splat(split.threshold)
    return inside & left, inside & ~left


@inline
def note_neighbours(work: Work, start: int, end: int, split: Split, draft: int, rows: bool) -> None:
    """Write to the draft the `rows` nearest to the threshold, or else the value between them."""
    threshold = splat(split.threshold)
    lower = upper = splat(-np.inf)
    lower_rows = upper_rows = splat(0)
    for j in steps(0, end - start, LANES):
        values, inside = load(work.column, j), below(end - start - j)
        numbers, negated = load(work.amounts, start + j), splat(0) - values
        nearer = inside & (values <= threshold) & (lower < values)
        lower, lower_rows = where(nearer, values, lower), where(nearer, numbers, lower_rows)
        nearer = inside & (threshold < values) & (upper < negated)
        upper, upper_rows = where(nearer, negated, upper), where(nearer, numbers, upper_rows)
    low, high = largest(lower), largest(upper)
    if rows and high > -np.inf:
        work.drafts[draft + BELOW] = as_word(lane_of(lower_rows, first(lower == splat(low))))
        work.drafts[draft + ABOVE] = as_word(lane_of(upper_rows, first(upper == splat(high))))
    else:
        work.drafts[draft + BELOW] = as_word((low - high) / 2)
