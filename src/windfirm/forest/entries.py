"""Sort the entries of a sparse matrix by column and value, for the search of its splits."""

from typing import Any

import numpy as np
import scipy.sparse

from windfirm.forest.keys import key_of, sort_keys
from windfirm.forest.state import Sparse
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
    rows = X.indptr.astype(np.int32), X.indices.astype(np.int32, copy=False), X.data
    column_start, entries = np.zeros(X.shape[1] + 2, np.int32), np.empty(X.nnz, np.int64)
    _fill_columns(*rows, column_start, entries, np.empty(X.shape[0], np.int64))
    return Sparse(X.shape[1], column_start[:-1], entries, *rows, *_sparse_scratch(0, 0, 0, 0))


@kernel
def _fill_columns(
    row_start: Vector[np.int32],
    features: Vector[np.int32],
    values: Vector[np.float32],
    starts: OutVector[np.int32],
    entries: OutVector[np.int64],
    spare: OutVector[np.int64],
) -> None:
    # Each start lies one place on at first, and dealing the entries turns it into the next.
    for feature in features:
        starts[feature + 2] += 1
    for feature in range(2, len(starts)):
        starts[feature] += starts[feature - 1]
    for row in range(len(row_start) - 1):
        for i in range(row_start[row], row_start[row + 1]):
            entries[starts[features[i] + 1]] = key_of(values[i], row)
            starts[features[i] + 1] += 1
    digits = np.empty(257, np.int32)
    for feature in range(len(starts) - 2):
        sort_keys(entries[starts[feature] :], starts[feature + 1] - starts[feature], spare, digits)


def _sparse_scratch(n_rows: int, n_features: int, n_entries: int, channels: int) -> list[Any]:
    return [
        np.empty(n_entries + 1, np.int64),
        np.empty(n_entries + n_rows + 1, np.int64),
        np.empty(257, np.int32),
        np.zeros(n_features, np.uint8),
        np.zeros(n_features, np.int32),
        np.empty(n_features + 1, np.int32),
        np.empty(n_features + 1, np.int32),
        np.full(n_rows, -1, np.int32),
        np.empty(n_rows, np.int32),
        np.empty(channels),
        np.empty(3 * LANES),
    ]


def with_scratch(data: Sparse, width: int) -> Sparse:
    """Give one thread its own scratch memory for targets of this `width`."""
    scratch = _sparse_scratch(
        len(data.row_start) - 1, data.n_features, len(data.entries), width + 2
    )
    return Sparse._make([*data[: -len(scratch)], *scratch])
