"""Sweep the rows of a mask: for their range, to count them, to part them, and to list them."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.state import TARGET, Work
from windfirm.forest.trunks.columns import Columns
from windfirm.jit import OutVector, inline
from windfirm.simd.loops import steps
from windfirm.simd.memory import shifted, wide
from windfirm.simd.permuting import store_chosen
from windfirm.simd.single import (
    LANES,
    bits,
    count_bits,
    from_bits,
    greater,
    largest,
    lesser,
    load,
    splat,
    store,
    where,
)

RIGHT, NODES = LANES, LANES + 1


class Masks(NamedTuple):
    """Room for a mask for each candidate's left side, one for a right side, and then the nodes'.

    Large nodes are disjoint, so their starts over `Columns.least` set them apart. A mask's words
    mean nothing in a class of which it has no rows.
    """

    columns: Columns
    n_classes: int
    n_nodes: int
    starts: OutVector[np.int64]  # by node: of its rows in `Work`, or -1
    sizes: OutVector[np.int64]  # by mask and class
    words: OutVector[np.int32]


class Mask(NamedTuple):
    """One of them."""

    n_classes: int
    sizes: Any
    words: Any


def allocate_masks(columns: Columns) -> Masks:
    """Make one thread's masks."""
    n_classes, n_nodes = len(columns.first_vector) - 1, len(columns.rows) // columns.least + 1
    count = NODES + n_nodes
    sizes = np.empty(count * n_classes, np.int64)
    words = np.empty(count * columns.n_vectors, np.int32)
    return Masks(columns, n_classes, n_nodes, np.empty(n_nodes, np.int64), sizes, words)


@inline
def mask_at(masks: Masks, index: int) -> Mask:
    """Point at a mask."""
    sizes = shifted(masks.sizes, index * masks.n_classes)
    return Mask(masks.n_classes, sizes, shifted(masks.words, index * masks.columns.n_vectors))


@inline
def _stop(columns: Columns, mask: Mask, c: int) -> int:
    """Return where a class's vectors end, or where they start if the mask has none of its rows."""
    return columns.first_vector[c + int(mask.sizes[c] > 0)]


@inline
def _column(columns: Columns, feature: int) -> Any:
    return shifted(columns.values, feature * columns.n_vectors * LANES)


@inline
def take_all(columns: Columns, mask: Mask) -> None:
    """Put every row in the mask."""
    for c in steps(0, mask.n_classes, 1):
        size = 0
        for v in range(columns.first_vector[c], columns.first_vector[c + 1]):
            mask.words[v] = columns.everything[v]
            size += count_bits(wide(mask.words[v]))
        mask.sizes[c] = size


@inline
def range_in(columns: Columns, mask: Mask, feature: int) -> tuple[float, float]:
    """Return a feature's least and greatest value."""
    column, low, high = _column(columns, feature), splat(np.inf), splat(-np.inf)
    for c in steps(0, mask.n_classes, 1):
        for v in range(columns.first_vector[c], _stop(columns, mask, c)):
            values = where(from_bits(mask.words[v]), load(column, v * LANES), splat(np.nan))
            low, high = lesser(low, values), greater(high, values)
    return -largest(-low), largest(high)


@inline
def choose_left(columns: Columns, mask: Mask, feature: int, cut: np.float32, left: Mask) -> None:
    """Make the mask of the rows on the left of a cut."""
    column = _column(columns, feature)
    for c in steps(0, mask.n_classes, 1):
        first, stop, size = columns.first_vector[c], _stop(columns, mask, c), 0
        for v in range(first, stop):
            word = bits(load(column, v * LANES) <= splat(cut)) & mask.words[v]
            left.words[v], size = word, size + count_bits(word)
        left.sizes[c] = size


@inline
def choose_rest(columns: Columns, mask: Mask, some: Mask, rest: Mask) -> int:
    """Make the mask of the rows that are not among `some`, and count them."""
    for v in range(columns.n_vectors):
        rest.words[v] = mask.words[v] ^ some.words[v]
    size = 0
    for c in steps(0, mask.n_classes, 1):
        rest.sizes[c] = mask.sizes[c] - some.sizes[c]
        size += rest.sizes[c]
    return size


@inline
def list_rows(columns: Columns, mask: Mask, work: Work, start: int) -> None:
    """Write the rows and their labels to `work`, from `start` on."""
    labels, end = shifted(work.amounts, TARGET * work.stride), start
    for c in steps(0, mask.n_classes, 1):
        end += mask.sizes[c]
    later_rows, later_labels, at = load(work.rows, end), load(labels, end), start
    for c in steps(0, mask.n_classes, 1):
        for j in steps(at, at + mask.sizes[c], LANES):
            store(labels, j, splat(c))
        for v in range(columns.first_vector[c], _stop(columns, mask, c)):
            store_chosen(work.rows, at, load(columns.rows, v * LANES), mask.words[v])
            at += count_bits(wide(mask.words[v]))
    store(work.rows, end, later_rows)
    store(labels, end, later_labels)
