"""Take many rows down a tree a node at a time: each split deals its rows to its children.

That takes one scattered load a step, where a walk takes two that wait for each other. Rows that
are left in small company walk the rest of the way.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.tree import HEADER, SHIFT
from windfirm.forest.walking import (
    NAME,
    NODE,
    QUEUE,
    WALKS,
    Cells,
    Results,
    lie_right,
    place_levels,
    question_of,
    record,
    record_ended,
    walk_on,
)
from windfirm.jit import Matrix, OutMatrix, Vector, inline, kernel
from windfirm.simd.gathering import gather_listed
from windfirm.simd.loops import steps
from windfirm.simd.memory import keep_alive, prefetch, raw, shifted, wide, words_at
from windfirm.simd.permuting import store_chosen
from windfirm.simd.single import (
    LANES,
    bits,
    count_bits,
    lane_numbers,
    load,
    store,
    whole,
)
from windfirm.simd.vectors import has_wide_registers

FEWEST_DEALT = 12
# A hand is a node, and the start and the number of its rows in the piles.
HAND = 3


class Room(NamedTuple):
    """Levels take turns on two lists of hands, and on two pairs of piles: left and right."""

    span: int  # of a pile
    piles: Any
    hands: Any
    later_hands: Any
    sides: Any  # a bit for each row of a node
    queue: Any


@kernel
def dealing_pays() -> bool:
    """Whether this CPU walks slowly, for lack of wide gathers and shuffles."""
    return not has_wide_registers()


@kernel
def deal_block(
    by_column: Matrix[np.float32],
    trees: Vector[np.int64],
    scalar: bool,
    columns: Vector[np.int32],
    first_level: Vector[np.int32],
    sums: OutMatrix[np.float64],
    leaves: OutMatrix[np.int32],
) -> None:
    """Do as `walk_block`, given columns padded by a vector."""
    n_rows, span, codes = max(len(sums), len(leaves)), by_column.shape[1], raw(by_column)
    results = Results(raw(sums), raw(leaves), len(trees), sums.shape[1], scalar, len(sums) > 0)
    copy = np.empty(by_column.size if len(columns) else 0, np.float32)
    cells = Cells(raw(copy) if len(columns) else codes, 1, span, 0)
    for i in range(len(copy)):
        cells.values[i] = codes[i]
    # The piles only ever hold rows of the padded block, so a vector may run past a hand's end.
    memory = np.zeros(7 * span + QUEUE, np.int32)
    piles, lists = raw(memory), shifted(raw(memory), 4 * span)
    later, sides, queue = shifted(lists, span), shifted(lists, 2 * span), shifted(lists, 3 * span)
    for t in range(len(trees)):
        for column in columns:
            place_levels(trees[t], first_level[column], codes, cells, column, n_rows)
        room = Room(span, piles, lists, later, sides, queue)
        _descend(results, words_at(trees[t]), t, cells, n_rows, room)
    keep_alive(copy, memory)


@inline
def _descend(results: Results, tree: Any, t: int, cells: Cells, n_rows: int, room: Room) -> None:
    """Take all the rows to their leaves, a level at a time."""
    span, piles, hands, later, sides, queue = room
    for i in steps(0, n_rows, LANES):
        store(piles, i, lane_numbers() + whole(i))
    hands[0], hands[1], hands[2] = 0, 0, n_rows
    n_hands, pile, active = 1, 2 * span, 0
    while n_hands:
        left, right, n_later = pile, pile + span, 0
        for at in steps(0, n_hands * HAND, HAND):
            node, rows, size = wide(hands[at]), shifted(piles, hands[at + 1]), wide(hands[at + 2])
            if size < FEWEST_DEALT:
                store(queue, NODE + active, whole(node))
                store(queue, NAME + active, load(rows, 0))
                active += size
                if active > WALKS - FEWEST_DEALT:
                    active = _walk(results, tree, t, cells, queue, active, WALKS // 2)
            elif tree[HEADER + 2 * node + 1] < 0:
                for i in steps(0, size, 1):
                    record(results, tree, t, rows[i], node)
            else:
                child, hand = _ask(tree, node, cells, rows, size, sides), n_later * HAND
                n_right = _deal(rows, size, sides, shifted(piles, left), shifted(piles, right))
                later[hand], later[hand + 1], later[hand + 2] = child, left, size - n_right
                later[hand + 3], later[hand + 4], later[hand + 5] = child + 1, right, n_right
                left, right, n_later = left + size - n_right, right + n_right, n_later + 2
        hands, later, n_hands, pile = later, hands, n_later, 2 * span - pile
    _walk(results, tree, t, cells, queue, active, 0)


@inline
def _ask(tree: Any, node: int, cells: Cells, rows: Any, size: int, sides: Any) -> int:
    """Note which rows go right at a split, and return its left child.

    Dealing them in this loop is far slower, as loads then wait for the addresses of stores.
    """
    word, threshold = wide(tree[HEADER + 2 * node + 1]), tree[HEADER + 2 * node]
    question, child = question_of(tree, tree[SHIFT], node, word), 2 * (word >> tree[SHIFT]) + 1
    column = shifted(cells.values, (question >> 1) * cells.feature_step)
    prefetch(tree, HEADER + 2 * child)
    for i in steps(0, size, LANES):
        values = gather_listed(column, shifted(rows, i))
        sides[i >> 4] = bits(lie_right(values, whole(threshold), whole(question)))
    return child


@inline
def _deal(rows: Any, size: int, sides: Any, left: Any, right: Any) -> int:
    """Deal rows to their sides, and count those on the right."""
    n_right = 0
    sides[size - 1 >> 4] &= (2 << (size - 1 & 15)) - 1
    for i in steps(0, size, LANES):
        own, chosen = load(rows, i), wide(sides[i >> 4])
        store_chosen(left, i - n_right, own, ~chosen)
        store_chosen(right, n_right, own, chosen)
        n_right += count_bits(chosen)
    return n_right


@inline
def _walk(
    results: Results, tree: Any, t: int, cells: Cells, queue: Any, active: int, most: int
) -> int:
    """Walk until at most so many rows are under way, and count those."""
    ended = 0
    while active > most:
        active, ended = walk_on(tree, cells, queue, active, ended)
    record_ended(results, tree, t, queue, ended)
    return active
