"""Training data as drivers see it: row blocks, column groups or chosen rows, where work runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from windfirm.data.schema import Schema
from windfirm.runtime import Executor, Ref, Spread, even_runs

_BLOCK_CELLS = 1 << 19
_FEWEST_BLOCK_ROWS = 256


class Block(NamedTuple):
    """Rows of the training data; `start` is the number of the first one in a run of rows."""

    X: Any
    y: Any
    weight: Any
    start: int = 0

    def rows(self, rows: Any, start: int = 0) -> "Block":
        """Return some of these rows."""
        X, y, weight = (None if part is None else part[rows] for part in self[:3])
        return Block(X, y, weight, start)

    def room_for(self, n_rows: int) -> "Block":
        """Return a dense block like this one, to be filled with so many rows."""
        X, y, weight = (
            None if part is None else np.empty((n_rows, *part.shape[1:]), part.dtype)
            for part in self[:3]
        )
        return Block(X, y, weight, self.start)

    def put(self, rows: Any, source: "Block") -> None:
        """Write the rows of `source` to these places."""
        for whole, part in zip(self[:3], source[:3], strict=True):
            if whole is not None:
                whole[rows] = part


class Dataset(ABC):
    """Encoded features, wherever they are, with their targets and weights on the client."""

    is_sparse = False
    n_rows: int
    dtype: np.dtype[Any]

    def __init__(self, executor: Executor, schema: Schema) -> None:
        self.executor = executor
        self.schema = schema
        self.n_features = len(schema.columns)
        self.y: Any = None
        self.weight: Any = None
        self.classes: Any = None

    @property
    def nbytes(self) -> int:
        """The size of X."""
        return self.n_rows * self.n_features * self.dtype.itemsize

    @property
    def block_rows(self) -> int:
        """The rows in a block. The shape alone sets it, so sums by block have one answer."""
        return max(_FEWEST_BLOCK_ROWS, 1 << (_BLOCK_CELLS // self.n_features).bit_length() >> 1)

    def row_blocks(self) -> list[Ref[Block]]:
        """Return all rows, `block_rows` at a time."""
        return self._blocks

    @abstractmethod
    def parts(self, count: int) -> list[Ref[Block]]:
        """Return all rows as up to `count` blocks, on different workers."""

    @abstractmethod
    def column_groups(self, groups: Sequence[range]) -> list[Ref[Any]]:
        """Return `X[:, group]` for each group, in any memory order."""

    @abstractmethod
    def take(self, rows: NDArray[np.integer]) -> Ref[Block]:
        """Return the given rows, in the given order."""

    @cached_property
    def _blocks(self) -> list[Ref[Block]]:
        starts = range(0, self.n_rows, self.block_rows)
        return self._cut([slice(i, min(i + self.block_rows, self.n_rows)) for i in starts])

    @abstractmethod
    def _cut(self, runs: list[slice]) -> list[Ref[Block]]: ...


class HeldDataset(Dataset):
    """Data that the client holds. Nothing is sent before a task needs it."""

    def __init__(self, executor: Executor, schema: Schema, X: Any) -> None:
        super().__init__(executor, schema)
        self._X = X
        self.n_rows = X.shape[0]
        self.dtype = X.dtype
        self.is_sparse = sparse.issparse(X)

    @property
    def nbytes(self) -> int:
        X = self._X
        return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if self.is_sparse else X.nbytes

    def column_groups(self, groups: Sequence[range]) -> list[Ref[Any]]:
        X = self._X.tocsc() if self.is_sparse else self._X
        return [self.executor.share(X[:, g.start : g.stop : g.step]) for g in groups]

    def take(self, rows: NDArray[np.integer]) -> Ref[Block]:
        return self.executor.share(self._by_row.rows(rows))

    @cached_property
    def _by_row(self) -> Block:
        return Block(self._X.tocsr() if self.is_sparse else self._X, self.y, self.weight)

    def _cut(self, runs: list[slice]) -> list[Ref[Block]]:
        return [self.executor.share(self._by_row.rows(run, run.start)) for run in runs]

    def parts(self, count: int) -> list[Ref[Block]]:
        if count == 1 or self.is_sparse:
            return [self.executor.share(Block(self._X, self.y, self.weight))]
        return self._cut(even_runs(self.n_rows, count))


def join_blocks(spread: Spread, blocks: Sequence[Block]) -> Block:
    """Return consecutive dense blocks as one."""
    if len(blocks) == 1:
        return blocks[0]
    starts = np.cumsum([0, *(len(block.X) for block in blocks)]).tolist()
    joined = blocks[0].room_for(starts[-1])
    step = max(1, _BLOCK_CELLS // blocks[0].X.shape[1])

    def copy(place: tuple[int, int]) -> None:
        index, first = place
        part, at = blocks[index].rows(slice(first, first + step)), starts[index] + first
        joined.put(slice(at, at + len(part.X)), part)

    spread(copy, [(i, at) for i, block in enumerate(blocks) for at in range(0, len(block.X), step)])
    return joined
