"""Take rows to the leaves of small trees without walking: each node tests sixteen at a time."""

import numpy as np

from windfirm.forest.tree import HEADER, QUESTIONS, SHIFT
from windfirm.forest.walking import WALKS, Results, question_of, record
from windfirm.jit import Matrix, OutMatrix, Vector, kernel
from windfirm.simd.loops import steps
from windfirm.simd.memory import as_float, keep_alive, raw, words_at
from windfirm.simd.single import LANES, load, splat, store, store_where, where

# Testing all the rows at every node is faster in a tree of up to this many nodes.
SMALL_TREE = 255


@kernel
def sift_block(
    by_column: Matrix[np.float32],
    trees: Vector[np.int64],
    scalar: bool,
    sums: OutMatrix[np.float64],
    leaves: OutMatrix[np.int32],
) -> None:
    """Do as `walk_block` for small trees on numbers, given columns padded to whole lanes."""
    n_rows, values = max(len(sums), len(leaves)), raw(by_column)
    results = Results(raw(sums), raw(leaves), len(trees), sums.shape[1], scalar, len(sums) > 0)
    memory = np.empty(WALKS, np.float32)
    reached = raw(memory)
    for start in range(0, n_rows, WALKS):
        size = min(WALKS, n_rows - start)
        for t in range(len(trees)):
            tree = words_at(trees[t])
            for i in steps(0, size, LANES):
                store(reached, i, splat(0))
            # Children follow their parents, so one pass over the nodes takes rows to their leaves.
            for node in steps(0, (tree[QUESTIONS] - HEADER) >> 1, 1):
                word = tree[HEADER + 2 * node + 1]
                if word < 0:
                    continue
                question = question_of(tree, tree[SHIFT], node, word)
                left = 2 * (word >> tree[SHIFT]) + 1
                column = (question >> 1) * by_column.shape[1] + start
                threshold, here = splat(as_float(tree[HEADER + 2 * node])), splat(node)
                first, second = splat(left), splat(left + 1)
                if_missing = first if question & 1 else second
                for i in steps(0, size, LANES):
                    x, at = load(values, column + i), load(reached, i)
                    child = where(x <= threshold, first, where(x != x, if_missing, second))
                    store_where(reached, i, at == here, child)
            for i in range(size):
                record(results, tree, t, start + i, int(reached[i]))
    keep_alive(memory, memory)
