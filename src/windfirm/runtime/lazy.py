"""Dask arrays and data frames, as far as the rest of the package needs to know them."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from windfirm.runtime.watch import as_task


def is_lazy(value: Any) -> bool:
    """Whether `value` is a Dask collection."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def partitions(*collections: Any) -> list[list[Any]]:
    """Return the runs of whole rows that make up each collection, for `Executor.adopt`.

    Several collections are not optimised apart, which would give each its own copy of the tasks
    that they share: a shuffle, run twice, would pair rows with other rows' targets.
    """
    alone = len(collections) == 1
    return [
        list(_whole_rows(collection).to_delayed(optimize_graph=alone).ravel())
        if hasattr(collection, "chunks")
        else list(collection.to_delayed(optimize_graph=alone))
        for collection in collections
    ]


def compute_locally(pieces: Sequence[Any], threads: int) -> Sequence[Any]:
    """Compute partitions in this process."""
    import dask

    return dask.compute(*pieces, scheduler="threads", num_workers=threads)


def map_rows(function: Callable[[Any], Any], X: Any, example: Any) -> Any:
    """Lazily apply `function` to each run of rows, giving a Dask array.

    `example` is a result for any number of rows, which fixes the dtype and the other axes. Where
    it is a list of arrays, so is the result.
    """
    import dask
    import dask.array as da

    lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * X.npartitions
    # One key for the function, so that a model is in the graph once.
    shared = dask.delayed([function], traverse=False, pure=False)
    apply = dask.delayed(_apply_to_rows, pure=False)
    empty = [part[:0] for part in example] if isinstance(example, list) else example[:0]
    results = [apply(shared, piece, empty) for piece in partitions(X)[0]]

    def join(pieces: list[Any], like: Any) -> Any:
        arrays = [
            da.from_delayed(piece, (length, *like.shape[1:]), meta=like)
            for piece, length in zip(pieces, lengths, strict=True)
        ]
        return da.concatenate(arrays, allow_unknown_chunksizes=True)

    if isinstance(empty, list):
        return [join([result[i] for result in results], like) for i, like in enumerate(empty)]
    return join(results, empty)


def map_series(function: Callable[[Any], Any], array: Any, axis: int, n_outputs: int) -> Any:
    """Lazily apply `function` to the series along `axis` of a Dask array.

    `function` takes a block with the series along its last axis, and returns float64 results
    with `n_outputs` along that axis. So does the Dask array that is returned.
    """
    import dask.array as da

    array = da.moveaxis(array, axis, -1).rechunk({array.ndim - 1: -1})
    return array.map_blocks(
        functools.partial(as_task, function),
        chunks=(*array.chunks[:-1], (n_outputs,)),
        meta=np.empty((0,) * array.ndim),
    )


def read_parquet(path: str, columns: Sequence[str] | None = None) -> Any:
    """Return a Parquet file or folder as a data frame that the workers read."""
    import dask.dataframe as dd

    return dd.read_parquet(path, columns=None if columns is None else list(columns))


def _whole_rows(array: Any) -> Any:
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1)) if array.ndim > 1 else array


def _apply_to_rows(shared: list[Callable[[Any], Any]], piece: Any, empty: Any) -> Any:
    return as_task(shared[0], piece) if piece.shape[0] else empty
