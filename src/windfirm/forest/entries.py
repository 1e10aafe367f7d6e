"""Sort the entries of a sparse matrix by column and value, for the search of its splits."""

from typing import Any

import numpy as np
import scipy.sparse

from windfirm.forest.ranks import sort_key
from windfirm.forest.state import MARK_STEP, Sparse
from windfirm.jit import OutVector, Vector, kernel
from windfirm.simd.single import LANES

MOST_ENTRIES = 2**30


def sort_entries(X: scipy.sparse.csr_array) -> Sparse:
    """Index encoded rows both ways; each thread adds its own scratch memory."""
    if X.nnz > MOST_ENTRIES:
        raise ValueError(
            f"X stores {X.nnz:,} values, and one tree can take {MOST_ENTRIES:,}; "
            "set max_samples to a quarter of the rows or less"
        )
    row_start, row_feature = X.indptr.astype(np.int32), X.indices.astype(np.int32, copy=False)
    counts = np.bincount(row_feature, minlength=X.shape[1])
    column_start = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    keys = np.empty(X.nnz, np.int64)
    _write_value_keys(X.data, keys)
    keys.sort()
    # Entries are dealt to their columns in order of value, so each column comes out sorted.
    row_entry = np.empty(X.nnz, np.int32)
    _deal_entries(keys, row_feature, column_start[:-1].copy(), row_entry)
    del keys
    entry_row, entry_value = np.empty(X.nnz, np.int32), np.empty(X.nnz, np.float32)
    _place_entries(row_start, X.data, row_entry, entry_row, entry_value)
    marked = np.arange(0, X.nnz + MARK_STEP, MARK_STEP, dtype=np.int32)
    marks = np.searchsorted(column_start[1:-1], marked, "right").astype(np.int32)
    entries = column_start, marks, entry_row, entry_value, row_start, row_feature, row_entry
    return Sparse(X.shape[1], *entries, *_sparse_scratch(0, 0, 0, 0))


@kernel
def _write_value_keys(values: Vector[np.float32], keys: OutVector[np.int64]) -> None:
    for i in range(len(values)):
        keys[i] = sort_key(values[i]) << 32 | i


@kernel
def _deal_entries(
    keys: Vector[np.int64],
    row_feature: Vector[np.int32],
    next_entry: OutVector[np.int32],
    row_entry: OutVector[np.int32],
) -> None:
    for key in keys:
        i = key & 0x7FFFFFFF
        row_entry[i] = next_entry[row_feature[i]]
        next_entry[row_feature[i]] += 1


@kernel
def _place_entries(
    row_start: Vector[np.int32],
    values: Vector[np.float32],
    row_entry: Vector[np.int32],
    entry_row: OutVector[np.int32],
    entry_value: OutVector[np.float32],
) -> None:
    for row in range(len(row_start) - 1):
        for i in range(row_start[row], row_start[row + 1]):
            entry_row[row_entry[i]], entry_value[row_entry[i]] = row, values[i]


def _sparse_scratch(n_rows: int, n_features: int, n_entries: int, channels: int) -> list[Any]:
    return [
        np.empty(2 * n_entries + 1, np.int32),
        np.empty(257, np.int32),
        np.zeros(n_features, np.uint8),
        np.zeros(n_rows, np.int32),
        np.empty(n_rows, np.int32),
        np.empty(channels),
        np.empty(3 * LANES),
    ]


def with_scratch(data: Sparse, width: int) -> Sparse:
    """Give one thread its own scratch memory for targets of this `width`."""
    scratch = _sparse_scratch(
        len(data.row_start) - 1, data.n_features, len(data.entry_row), width + 2
    )
    return Sparse._make([*data[: -len(scratch)], *scratch])
