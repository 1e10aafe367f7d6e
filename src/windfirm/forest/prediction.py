"""Predict with groves: feed rows to the walking kernels, a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.forest.dealing import deal_block, dealing_pays
from windfirm.forest.encoding import encode, encode_sparse
from windfirm.forest.grove import Grove
from windfirm.forest.sifting import SMALL_TREE, sift_block
from windfirm.forest.sparse_walking import walk_sparse
from windfirm.forest.tree import HEADER, QUESTIONS
from windfirm.forest.walking import walk_block, walk_rows
from windfirm.runtime import open_executor
from windfirm.simd.single import LANES

# Each tree passes over a block of rows. The block stays in the core's own cache, unless trees
# are so large that it is cheaper to load them less often.
CACHED_VALUES, BLOCK_VALUES = 1 << 17, 1 << 20
# Fewer walks than this take less time than waking a thread.
FEW_WALKS = 1 << 13
FEW_ROWS, MANY_ROWS = 16, 1 << 12

_NO_SUMS, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)
_NONE_SKIPPED = np.empty((0, 0), np.uint8)


class Walker:
    """A grove, ready to be walked. It holds the trees whose addresses it hands to kernels."""

    def __init__(self, grove: Grove) -> None:
        self.grove = grove
        self.trees = [np.ascontiguousarray(words) for words in grove.trees]
        self.addresses = np.array([words.ctypes.data for words in self.trees], np.int64)
        self.first_level = np.full(len(grove.importances), -1, np.int32)
        self.first_level[grove.encoding.categorical] = grove.encoding.first_level[:-1]
        self.most_nodes = max(int(words[QUESTIONS]) - HEADER for words in self.trees) // 2
        self.is_small = self.most_nodes <= SMALL_TREE and not len(grove.encoding.categorical)

    def encode(self, X: Any) -> Any:
        """Return rows as the trees read them."""
        if not isinstance(X, np.ndarray):
            # Sparse rows walk faster as a dense block, unless that is far larger.
            if X.shape[1] > 4 * len(self.trees) or X.shape[0] * X.shape[1] > 4 * BLOCK_VALUES:
                return encode_sparse(X, self.grove.encoding)
            X = X.toarray()
        return encode(X, self.grove.encoding)

    def sums(self, block: Any, trees: slice = slice(None), skipped: Any = _NONE_SKIPPED) -> Any:
        """Return the sum of the trees' stored answers for each encoded row."""
        sums = np.zeros((block.shape[0], len(self.grove.columns)))
        self._walk(block, self.addresses[trees], skipped, sums, _NO_LEAVES)
        return sums

    def leaves(self, block: Any) -> NDArray[np.int32]:
        """Return the leaf that each encoded row reaches in each tree."""
        leaves = np.empty((block.shape[0], len(self.trees)), np.int32)
        self._walk(block, self.addresses, _NONE_SKIPPED, _NO_SUMS, leaves)
        return leaves

    def decode(self, sums: NDArray[np.float64], count: Any, width: int) -> NDArray[np.float64]:
        """Turn the sums of `count` trees into the forest's units and columns."""
        answers = self.grove.answers
        sums /= answers.scale
        sums += count * answers.offset
        if width == sums.shape[1]:
            return sums
        wide = np.zeros((len(sums), width))
        wide[:, self.grove.columns] = sums
        return wide

    def _walk(self, block: Any, trees: Any, skipped: Any, sums: Any, leaves: Any) -> None:
        scalar, levels = self.grove.answers.scalar, self.first_level
        columns, outputs = self.grove.encoding.categorical, (skipped, sums, leaves)
        if not isinstance(block, np.ndarray):
            features, starts = block.indices.astype(np.int32), block.indptr.astype(np.int64)
            walk_sparse(block.data, features, starts, len(levels), trees, scalar, *outputs)
        elif len(block) < FEW_ROWS:
            walk_rows(block, trees, scalar, levels, *outputs)
        elif self.is_small and not len(skipped) and block.shape[1] < 4 * len(trees):
            sift_block(_by_column(block), trees, scalar, sums, leaves)
        elif not len(skipped) and self.deals(len(block), block.shape[1], len(trees)):
            deal_block(_by_column(block), trees, scalar, columns, levels, sums, leaves)
        else:
            walk_block(block, trees, scalar, columns, levels, *outputs)

    def deals(self, n_rows: int, n_features: int, n_trees: int) -> bool:
        """Whether a block is best copied by column, and its rows dealt from node to node."""
        many = MANY_ROWS <= n_rows <= 2 * BLOCK_VALUES // n_features
        return many and n_features < 2 * n_trees and not self.is_small and dealing_pays()


def _by_column(block: NDArray[np.float32]) -> NDArray[np.float32]:
    by_column = np.zeros((block.shape[1], len(block) + LANES), np.float32)
    by_column[:, : len(block)] = block.T
    return by_column


def mean_answers(X: Any, walkers: Sequence[Walker], width: int) -> NDArray[np.float64]:
    """Return the mean over all trees for each row."""
    total: Any = None
    for walker in walkers:
        sums = walker.decode(walker.sums(walker.encode(X)), len(walker.trees), width)
        total = sums if total is None else total + sums
    total /= count_trees(walkers)
    return total


def all_leaves(X: Any, walkers: Sequence[Walker]) -> NDArray[np.int32]:
    """Return the leaf that each row reaches in each tree."""
    return np.hstack([walker.leaves(walker.encode(X)) for walker in walkers])


def staged_answers(X: Any, walkers: Sequence[Walker], width: int) -> Iterator[NDArray[np.float64]]:
    """Yield the mean over the first tree, the first two, and so on."""
    total, count = np.zeros((X.shape[0], width)), 0
    for walker in walkers:
        block = walker.encode(X)
        for t in range(len(walker.trees)):
            total += walker.decode(walker.sums(block, slice(t, t + 1)), 1, width)
            count += 1
            yield total / count


def count_trees(walkers: Sequence[Walker]) -> int:
    """Return the number of trees."""
    return sum([len(walker.trees) for walker in walkers])


def by_blocks(
    function: Callable[..., NDArray[Any]],
    X: Any,
    n_jobs: int | None,
    walkers: Sequence[Walker],
    *arguments: Any,
    row_size: int = 0,
) -> NDArray[Any]:
    """Apply `function(rows, walkers, *arguments)` to blocks of rows on local threads.

    `row_size` is the number of values that `function` holds for each row.
    """
    n_rows = X.shape[0]
    if n_rows * max(count_trees(walkers), row_size) < FEW_WALKS:
        return function(X, walkers, *arguments)
    row_size = max(row_size, X.shape[1] if isinstance(X, np.ndarray) else X.nnz // n_rows, 16)
    X = X if isinstance(X, np.ndarray) else X.tocsr()
    with open_executor(n_jobs, local=True) as executor:
        values = min(BLOCK_VALUES, max(CACHED_VALUES, 4 * walkers[0].most_nodes))
        most_rows = min(n_rows // executor.width, BLOCK_VALUES // row_size)
        if walkers[0].deals(most_rows, X.shape[1], len(walkers[0].trees)):
            values = BLOCK_VALUES
        rounds = -(-n_rows * row_size // (values * executor.width))
        step = -(-n_rows // (rounds * executor.width))

        def run(start: int) -> NDArray[Any]:
            return function(X[start : start + step], walkers, *arguments)

        out: Any = None
        for index, part in executor.stream(run, range(0, n_rows, step)):
            out = np.empty((n_rows, *part.shape[1:]), part.dtype) if out is None else out
            out[index * step : (index + 1) * step] = part
    return out
