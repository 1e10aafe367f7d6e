"""Walk rows down trees.

Walks advance together, a level at a time, and those that reach a leaf drop out without a branch,
so many loads are in flight at once. Many rows share one tree; a lone row walks all the trees.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.pointers import as_float, keep_alive, raw, shorts_at, words_at
from windfirm.forest.tree import HEADER, POSITIONS, QUESTIONS, SHIFT, TABLE
from windfirm.jit import Matrix, OutMatrix, Vector, inline, kernel

WALKS = 512


class Results(NamedTuple):
    """Where answers go. Either may be empty."""

    sums: Any  # by row and output
    leaves: Any  # by row and tree
    n_trees: int
    width: int
    scalar: bool
    summing: bool


@kernel
def walk_block(
    block: Matrix[np.float32],
    trees: Vector[np.int64],
    scalar: bool,
    columns: Vector[np.int32],
    first_level: Vector[np.int32],
    has_missing: bool,
    skipped: Matrix[np.uint8],
    sums: OutMatrix[np.float64],
    leaves: OutMatrix[np.int32],
) -> None:
    """Add each tree's answers to `sums` or, if that is empty, write the leaves reached.

    `trees` holds addresses. `columns` are categorical. Where `skipped` is not empty, a set bit
    keeps that row out of that tree.
    """
    n_rows, n_features = block.shape
    results = Results(raw(sums), raw(leaves), len(trees), sums.shape[1], scalar, len(sums) > 0)
    # Codes are replaced by each tree's positions, which needs a copy.
    copy = np.empty(block.size if len(columns) else 0, np.float32)
    source, placed = raw(block), raw(copy)
    for i in range(len(copy)):
        placed[i] = source[i]
    values = placed if len(columns) else source
    memory = np.empty(5 * WALKS, np.int32)
    queue = raw(memory)
    for t in range(len(trees)):
        tree = words_at(trees[t])
        positions = shorts_at(trees[t] + 4 * tree[POSITIONS])
        for start in range(0, n_rows, WALKS):
            size = min(WALKS, n_rows - start)
            for column in columns:
                first = first_level[column]
                for at in range(
                    start * n_features + column, (start + size) * n_features, n_features
                ):
                    if source[at] == source[at]:
                        placed[at] = positions[first + int(source[at])]
            active = 0
            for i in range(size):
                queue[2 * active], queue[2 * active + 1], queue[4 * WALKS + i] = 0, i, -1
                active += int(len(skipped) == 0 or not _is_set(skipped, t, start + i))
            if has_missing or tree[SHIFT] == 0:
                _descend(tree, values, start, n_features, queue, active, True)
            else:
                _descend(tree, values, start, n_features, queue, active, False)
            for i in range(size):
                if queue[4 * WALKS + i] >= 0:
                    _record(results, tree, t, start + i, queue[4 * WALKS + i])
    keep_alive(copy, memory)


@inline
def _descend(
    tree: Any, values: Any, start: int, n_features: int, queue: Any, active: int, general: bool
) -> None:
    """Walk the queued (node, row) pairs to their leaves, left after both halves of the queue."""
    shift = tree[SHIFT] & 31
    mask, base = (1 << shift) - 1, start * n_features
    source, target = 0, 2 * WALKS
    while active:
        kept = target
        for i in range(source, source + 2 * active, 2):
            node, row = queue[i], queue[i + 1]
            word = tree[HEADER + 2 * node + 1]
            question = _question(tree, node, word) if general else max(word, 0) & mask
            value = values[base + row * n_features + (question >> 1)]
            right = value > as_float(tree[HEADER + 2 * node])
            if general:
                right |= (value != value) & (question & 1 == 0)
            queue[4 * WALKS + row] = node
            queue[kept], queue[kept + 1] = 2 * (max(word, 0) >> shift) + 1 + int(right), row
            kept += 2 * int(word >= 0)
        active = (kept - target) >> 1
        source, target = target, source


@inline
def _question(tree: Any, node: int, word: int) -> int:
    question = word & (1 << tree[SHIFT]) - 1 if tree[SHIFT] else tree[tree[QUESTIONS] + node]
    return question & ~(word >> 31)


@inline
def _is_set(skipped: Any, t: int, row: int) -> bool:
    return skipped[t, row >> 3] >> (row & 7) & 1 == 1


@inline
def _record(results: Results, tree: Any, t: int, row: int, leaf: int) -> None:
    answer = tree[HEADER + 2 * leaf]
    if not results.summing:
        results.leaves[row * results.n_trees + t] = leaf
    elif results.scalar:
        results.sums[row] += as_float(answer)
    elif answer < results.width:
        results.sums[row * results.width + answer] += 1
    else:
        at = tree[TABLE] + (answer - results.width) * results.width
        for c in range(results.width):
            results.sums[row * results.width + c] += as_float(tree[at + c])


@kernel
def walk_rows(
    values: Vector[np.float32],
    features: Vector[np.int32],
    row_start: Vector[np.int64],
    trees: Vector[np.int64],
    scalar: bool,
    first_level: Vector[np.int32],
    skipped: Matrix[np.uint8],
    sums: OutMatrix[np.float64],
    leaves: OutMatrix[np.int32],
) -> None:
    """Do as `walk_block` a row at a time, for CSR rows or, with no `features`, for dense ones."""
    n_trees, n_features, dense = len(trees), len(first_level), len(row_start) == 0
    results = Results(raw(sums), raw(leaves), n_trees, sums.shape[1], scalar, len(sums) > 0)
    spread = np.zeros(0 if dense else n_features, np.float32)
    memory = np.empty(3 * n_trees + 2, np.int32)
    queue, reached = raw(memory), 2 * n_trees + 2
    row_values = raw(values) if dense else raw(spread)
    for row in range(max(len(sums), len(leaves))):
        start, end = (0, 0) if dense else (row_start[row], row_start[row + 1])
        for i in range(start, end):
            spread[features[i]] = values[i]
        active = 0
        for t in range(n_trees):
            queue[2 * active], queue[2 * active + 1], queue[reached + t] = 0, t, -1
            active += int(len(skipped) == 0 or not _is_set(skipped, t, row))
        base = row * n_features if dense else 0
        _descend_all(raw(trees), row_values, base, raw(first_level), queue, active, reached)
        for t in range(n_trees):
            if queue[reached + t] >= 0:
                _record(results, words_at(trees[t]), t, row, queue[reached + t])
        for i in range(start, end):
            spread[features[i]] = 0
    keep_alive(spread, memory)


@inline
def _descend_all(
    trees: Any, values: Any, base: int, first_level: Any, queue: Any, active: int, reached: int
) -> None:
    """Walk the queued (node, tree) pairs to their leaves, which are left from `reached` on."""
    while active:
        kept = 0
        for i in range(0, 2 * active, 2):
            node, t = queue[i], queue[i + 1]
            tree = words_at(trees[t])
            word = tree[HEADER + 2 * node + 1]
            question = _question(tree, node, word)
            value, first = values[base + (question >> 1)], first_level[question >> 1]
            if first >= 0 and value == value:
                value = np.float32(shorts_at(trees[t] + 4 * tree[POSITIONS])[first + int(value)])
            right = (value > as_float(tree[HEADER + 2 * node])) | (
                (value != value) & (question & 1 == 0)
            )
            queue[reached + t] = node
            queue[kept], queue[kept + 1] = 2 * (max(word, 0) >> tree[SHIFT]) + 1 + int(right), t
            kept += 2 * int(word >= 0)
        active = kept >> 1
