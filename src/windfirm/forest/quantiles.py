"""Predict quantiles from the targets in the leaves that a row reaches (Meinshausen, 2006)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.forest.packing import MOST_SAMPLES
from windfirm.forest.prediction import Walker, count_trees
from windfirm.forest.tree import HEADER, IMPURE, IMPURITY, SAMPLE_STARTS, SAMPLES, TABLE, split
from windfirm.jit import Matrix, OutCube, Vector, kernel
from windfirm.simd.memory import as_float, words_at

# Its multiples spread evenly over the unit interval.
GOLDEN = (5**0.5 - 1) / 2


def draws_per_tree(walkers: Sequence[Walker]) -> int:
    """Return how many targets each tree adds to a row's pool: about what a typical leaf keeps."""
    squares = total = 0
    for walker in walkers:
        tree = split(walker.trees[0])
        sizes = np.diff(tree.sample_starts).astype(np.int64)
        pure = len(tree.nodes) // 4 + 1 - len(sizes)
        squares, total = squares + int(sizes @ sizes) + pure, total + int(sizes.sum()) + pure
    return min(MOST_SAMPLES, round(squares / total))


def pool_targets(
    X: Any, walkers: Sequence[Walker], draws: int, first_tree: int = 0
) -> NDArray[np.float64]:
    """Return, by row and output, `draws` targets from the leaf that it reaches in each tree."""
    width = len(walkers[0].grove.columns)
    pool = np.empty((X.shape[0], width, count_trees(walkers) * draws))
    start = 0
    for walker in walkers:
        answers = walker.grove.answers
        leaves = walker.leaves(walker.encode(X))
        units = answers.offset, 1 / answers.scale
        _draw(leaves, walker.addresses, first_tree, draws, start, *units, pool)
        start += len(walker.trees) * draws
    return pool


def pooled_quantiles(
    X: Any, walkers: Sequence[Walker], levels: NDArray[np.float64], draws: int
) -> NDArray[np.float64]:
    """Return quantiles by row, output and level, given `levels` for each output."""
    pool = pool_targets(X, walkers, draws)
    pool.sort(axis=2)
    # A new value falls below the kth of n with probability k / (n + 1).
    places = np.clip(levels * (pool.shape[2] + 1) - 1, 0, pool.shape[2] - 1)
    outputs = np.arange(len(levels))[:, None]
    below = pool[:, outputs, np.floor(places).astype(int)]
    above = pool[:, outputs, np.ceil(places).astype(int)]
    return below + places % 1 * (above - below)


@kernel
def _draw(
    leaves: Matrix[np.int32],
    trees: Vector[np.int64],
    first_tree: int,
    draws: int,
    start: int,
    offset: Vector[np.float64],
    unit: float,
    pool: OutCube[np.float64],
) -> None:
    width = len(offset)
    for t in range(len(trees)):
        tree = words_at(trees[t])
        n_impure = tree[IMPURITY] - tree[IMPURE]
        for row in range(len(leaves)):
            leaf = leaves[row, t]
            low, high = 0, n_impure
            while low < high:
                middle = (low + high) >> 1
                before = tree[tree[IMPURE] + middle] < leaf
                low, high = (middle + 1, high) if before else (low, middle)
            at, size = HEADER + 2 * leaf, 1
            if low < n_impure and tree[tree[IMPURE] + low] == leaf:
                first = tree[tree[SAMPLE_STARTS] + low]
                at, size = (
                    tree[SAMPLES] + first * width,
                    tree[tree[SAMPLE_STARTS] + low + 1] - first,
                )
            elif width > 1:
                at = tree[TABLE] + (tree[at] - width) * width
            # Even steps through the samples, from a start that favours none over the trees.
            place, step = (first_tree + t) * GOLDEN % 1 * size / draws, size / draws
            for k in range(draws):
                sample = at + min(int(place + k * step), size - 1) * width
                for c in range(width):
                    value = as_float(tree[sample + c])
                    pool[row, c, start + t * draws + k] = np.float64(value) * unit + offset[c]
