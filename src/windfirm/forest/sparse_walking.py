"""Walk sparse rows down trees.

Most rows lack most features that a tree asks for, and so go the same way. They walk as a group,
one bit each, from which only those that store the feature can part.
"""

from typing import Any

import numpy as np

from windfirm.forest.tree import HEADER, SHIFT
from windfirm.forest.walking import Results, goes_right, is_set, question_of, record
from windfirm.jit import Matrix, OutMatrix, Vector, inline, kernel
from windfirm.simd.loops import steps
from windfirm.simd.memory import keep_alive, raw, wide, words_at
from windfirm.simd.single import count_bits, lowest_bit

GROUP = 62


@kernel
def walk_sparse(
    values: Vector[np.float32],
    features: Vector[np.int32],
    row_start: Vector[np.int64],
    n_features: int,
    trees: Vector[np.int64],
    scalar: bool,
    skipped: Matrix[np.uint8],
    sums: OutMatrix[np.float64],
    leaves: OutMatrix[np.int32],
) -> None:
    """Do as `walk_block` for CSR rows without repeated entries."""
    results = Results(raw(sums), raw(leaves), len(trees), sums.shape[1], scalar, len(sums) > 0)
    # For each feature: the group's rows that store it, and where `stored` has their values.
    memory, room = (
        np.zeros(2 * (n_features + GROUP + 1), np.int64),
        np.empty(len(values), np.float32),
    )
    index, stored = raw(memory), raw(room)
    for start in range(0, len(row_start) - 1, GROUP):
        size, used = min(GROUP, len(row_start) - 1 - start), 0
        for row in range(size):
            for i in range(row_start[start + row], row_start[start + row + 1]):
                index[2 * features[i]] |= 1 << row
        for row in range(size):
            for i in range(row_start[start + row], row_start[start + row + 1]):
                at = 2 * features[i]
                if lowest_bit(wide(index[at])) == row:
                    index[at + 1], used = used, used + count_bits(index[at])
                stored[_place(index, at, row)] = values[i]
        for t in range(len(trees)):
            group = (1 << size) - 1
            for row in steps(0, size if len(skipped) else 0, 1):
                group ^= int(is_set(skipped, t, start + row)) << row
            _walk(results, words_at(trees[t]), t, start, group, index, stored, 2 * n_features)
        for i in range(row_start[start], row_start[start + size]):
            index[2 * features[i]] = 0
    keep_alive(memory, room)


@inline
def _place(index: Any, at: int, row: int) -> int:
    return index[at + 1] + count_bits(index[at] & (1 << row) - 1)


@inline
def _walk(
    results: Results, tree: Any, t: int, start: int, group: int, index: Any, stored: Any, base: int
) -> None:
    """Take a group to its leaves. Those that part from it wait on a stack at `index[base:]`."""
    node, top = 0, base
    while group or top > base:
        if not group:
            top -= 2
            node, group = wide(index[top]), wide(index[top + 1])
        word = wide(tree[HEADER + 2 * node + 1])
        if word < 0:
            while group:
                record(results, tree, t, start + lowest_bit(group), node)
                group &= group - 1
            continue
        question = question_of(tree, tree[SHIFT], node, word)
        usual = goes_right(tree, node, question, np.float32(0))
        at, parting = question & -2, 0
        holders = wide(index[at]) & group
        while holders:
            row, holders = lowest_bit(holders), holders & holders - 1
            value = stored[_place(index, at, row)]
            parting |= int(goes_right(tree, node, question, value) != usual) << row
        left = 2 * (word >> tree[SHIFT]) + 1
        index[top], index[top + 1] = left + 1 - int(usual), parting
        node, group, top = left + int(usual), group ^ parting, top + 2 * int(parting != 0)
