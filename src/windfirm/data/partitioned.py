"""Training data from a Dask array or data frame, which the client never holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from windfirm.data.dataset import Block, Dataset, join_blocks
from windfirm.data.features import Needs, encode, learn
from windfirm.data.schema import Schema, merge
from windfirm.data.targets import to_array
from windfirm.runtime import Executor, Ref, even_runs, in_turn, partitions


class Survey(NamedTuple):
    """What one partition holds."""

    n_rows: int
    dtype: Any
    schema: Schema


class PartitionedDataset(Dataset):
    """Data that stays in partitions on the workers."""

    def __init__(
        self, executor: Executor, pieces: list[Ref[Any]], needs: Needs, schema: Schema | None
    ) -> None:
        # A task for each piece, so that a worker may spill the others.
        found = executor.map(_survey, pieces, needs, schema)
        surveys = [survey for survey in found if survey]
        if not surveys:
            raise ValueError("X has no rows")
        super().__init__(executor, merge([survey.schema for survey in surveys]))
        self.dtype = np.result_type(*(survey.dtype for survey in surveys))
        self._edges = np.cumsum([0, *(survey.n_rows for survey in surveys)])
        self.n_rows = int(self._edges[-1])
        filled = [piece for piece, survey in zip(pieces, found, strict=True) if survey]
        self._pieces = executor.keep_each(_encode, filled, needs, self.schema, self.dtype)
        executor.release(*pieces)

    def column_groups(self, groups: Sequence[range]) -> list[Ref[Any]]:
        executor, blocks = self.executor, self.row_blocks()
        runs = executor.neighbours(blocks)
        gathered: list[Ref[Any]] = []
        # In waves, because the strips are a second copy on the way.
        at_once = executor.width
        for first in range(0, len(groups), at_once):
            wave = groups[first : first + at_once]
            strips = [
                executor.keep_each(_strip, [[blocks[i] for i in run] for run in runs], group)
                for group in wave
            ]
            gathered += executor.keep_each(_stack_strips, strips, self.n_rows, anywhere=True)
            executor.release(*(strip for parts in strips for strip in parts))
            executor.wait(gathered[first:])
        return gathered

    def take(self, rows: NDArray[np.integer]) -> Ref[Block]:
        executor, blocks = self.executor, self.row_blocks()
        runs = executor.neighbours(blocks)
        run_of_block = np.empty(len(blocks), dtype=np.intp)
        for index, run in enumerate(runs):
            run_of_block[run] = index
        rows = np.asarray(rows, dtype=np.int64)
        order = np.argsort(rows, kind="stable")
        owners = run_of_block[rows[order] // self.block_rows]
        jobs = [
            ([blocks[i] for i in run], rows[order[owners == index]], order[owners == index])
            for index, run in enumerate(runs)
        ]
        picks = executor.keep_each(_pick, jobs)
        taken = executor.keep_each(_assemble, [picks], len(rows), anywhere=True)[0]
        executor.release(*picks)
        return taken

    def _cut(self, runs: list[slice]) -> list[Ref[Block]]:
        everything = Block(None, self.y, self.weight)
        jobs = []
        for run in runs:
            first = int(np.searchsorted(self._edges, run.start, side="right")) - 1
            last = int(np.searchsorted(self._edges, run.stop))
            offset = run.start - int(self._edges[first])
            rest = everything.rows(run, run.start)
            jobs.append((self._pieces[first:last], offset, run.stop - run.start, rest))
        blocks = self.executor.keep_each(_cut_block, jobs)
        self.executor.release(*self._pieces)
        return blocks

    def parts(self, count: int) -> list[Ref[Block]]:
        blocks = self.row_blocks()
        runs = [blocks[run] for run in even_runs(len(blocks), count)]
        return self.executor.keep_each(_join_here, runs, anywhere=True)


def gather_column(executor: Executor, pieces: list[Ref[Any]]) -> NDArray[Any]:
    """Bring a lazy target or weight to the client."""
    arrays = executor.map(to_array, pieces)
    executor.release(*pieces)
    return np.concatenate([array for array in arrays if len(array)] or arrays)


def adopt_together(executor: Executor, collections: Sequence[Any]) -> list[list[Ref[Any]]]:
    """Compute collections in one graph, so that their rows match and files are read once."""
    pieces = partitions(*collections)
    refs = iter(executor.adopt([piece for collection in pieces for piece in collection]))
    return [[next(refs) for _ in collection] for collection in pieces]


def _survey(piece: Any, needs: Needs, schema: Schema | None) -> Survey | None:
    if not piece.shape[0]:
        return None
    X, schema = learn(piece, needs, schema)
    return Survey(X.shape[0], X.dtype, schema)


def _encode(piece: Any, needs: Needs, schema: Schema, dtype: Any) -> NDArray[Any]:
    X = encode(piece, needs, schema)[0]
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=dtype)


def _cut_block(job: tuple[list[NDArray[Any]], int, int, Block]) -> Block:
    pieces, offset, count, rest = job
    X = np.empty((count, pieces[0].shape[1]), dtype=pieces[0].dtype)
    filled = 0
    for piece in pieces:
        part = piece[offset : offset + count - filled]
        X[filled : filled + len(part)] = part
        offset, filled = 0, filled + len(part)
    return rest._replace(X=X)


def _join_here(blocks: list[Block]) -> Block:
    return join_blocks(in_turn, blocks)


class Strip(NamedTuple):
    """Some columns of several blocks, as one array: many small ones would fragment the heap."""

    X: NDArray[Any]
    runs: list[slice]


def _strip(blocks: list[Block], group: range) -> Strip:
    parts = [block.X[:, group.start : group.stop : group.step].T for block in blocks]
    runs = [slice(block.start, block.start + len(block.X)) for block in blocks]
    out = np.empty((len(group), sum(len(block.X) for block in blocks)), blocks[0].X.dtype)
    return Strip(np.concatenate(parts, axis=1, out=out).T, runs)


def _stack_strips(strips: list[Strip], n_rows: int) -> NDArray[Any]:
    X = np.empty((n_rows, strips[0].X.shape[1]), dtype=strips[0].X.dtype, order="F")
    for strip in strips:
        taken = 0
        for run in strip.runs:
            X[run] = strip.X[taken:][: run.stop - run.start]
            taken += run.stop - run.start
    return X


def _pick(job: tuple[list[Block], NDArray[np.int64], NDArray[np.intp]]) -> tuple[Any, Block]:
    """Take sorted rows from one worker's blocks; `places` says where they belong."""
    blocks, rows, places = job
    picked = []
    for block in blocks:
        low, high = np.searchsorted(rows, [block.start, block.start + len(block.X)])
        picked.append(block.rows(rows[low:high] - block.start))
    return places, _join_here(picked)


def _assemble(picks: list[tuple[Any, Block]], count: int) -> Block:
    taken = picks[0][1].room_for(count)
    for places, block in picks:
        taken.put(places, block)
    return taken
