"""The user's X, unencoded, in runs of rows where work runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.bagging.slicing import indexable, join_rows, size_of, take_rows
from windfirm.data.partitioned import adopt_together, gather_column
from windfirm.runtime import Executor, Ref, is_lazy


class Pieces:
    """X, wherever it is. ``held`` is X itself if the client has it."""

    def __init__(self, executor: Executor, held: Any, refs: list[Ref[Any]] | None) -> None:
        self.executor, self.held = executor, held
        if refs is None:
            self.nbytes = size_of(held) if executor.remote else 0
            self.n_rows, self.example = held.shape[0], held
            return
        found = executor.sweep(_survey, refs)
        lengths = [length for length, _, _ in found if length]
        self.refs = [ref for ref, (length, _, _) in zip(refs, found, strict=True) if length]
        self.edges = np.cumsum([0, *lengths])
        self.n_rows, self.nbytes = sum(lengths), sum(size for _, size, _ in found)
        self.example = next((first for length, _, first in found if length), found[0][2])

    def whole(self) -> Ref[Any]:
        """Give all of X in one piece."""
        if self.held is not None:
            return self.executor.share(self.held)
        return self.executor.keep(join_rows, self.refs)

    def take(self, rows: NDArray[np.int64]) -> Ref[Any]:
        """Gather these sorted rows from all pieces."""
        executor = self.executor
        if self.held is not None:
            return executor.share(take_rows(self.held, rows))
        # Empty picks are kept: they carry their piece's levels and types.
        picks = executor.keep_each(_pick, self.split(rows))
        taken = executor.keep_each(join_rows, [picks], anywhere=True)[0]
        executor.release(*picks)
        return taken

    def split(self, rows: NDArray[np.int64]) -> list[tuple[Ref[Any], NDArray[np.int64]]]:
        """Pair each piece with those of these sorted rows that it holds, counted from its start."""
        runs = np.split(rows, np.searchsorted(rows, self.edges[1:-1]))
        starts = self.edges[:-1]
        return [(ref, run - at) for ref, run, at in zip(self.refs, runs, starts, strict=True)]


def open_pieces(executor: Executor, X: Any, *columns: Any) -> tuple[Pieces, list[Any]]:
    """Place X, and bring the targets, weights and groups to the client."""
    given = [X, *columns]
    lazy = [index for index, value in enumerate(given) if is_lazy(value)]
    adopted = adopt_together(executor, [given[index] for index in lazy]) if lazy else []
    refs = dict(zip(lazy, adopted, strict=True))
    pieces = (
        Pieces(executor, None, refs.pop(0)) if 0 in refs else Pieces(executor, indexable(X), None)
    )
    for index, column in refs.items():
        given[index] = gather_column(executor, column)
    return pieces, given[1:]


def _survey(piece: Any) -> tuple[int, int, Any]:
    length = piece.shape[0]
    return length, size_of(piece), take_rows(piece, np.arange(min(length, 1)))


def _pick(job: tuple[Any, NDArray[np.int64]]) -> Any:
    return take_rows(*job)
