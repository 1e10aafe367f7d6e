"""Lay features out as the kernels that grow trees read them."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from windfirm.forest.encoding import Encoding, encode, encode_sparse, is_plain
from windfirm.forest.fields import pack_fields, unpacked_rows
from windfirm.forest.ranks import NO_SOURCE, Source, rank_columns, sort_key
from windfirm.forest.state import Dense, Rules, Sparse
from windfirm.jit import OutVector, Vector, kernel
from windfirm.runtime import Spread
from windfirm.simd.single import LANES

PIECE = 1 << 18
MOST_ENTRIES = 2**30


class Layout(NamedTuple):
    """Features ready for growing trees. All trees share them."""

    features: Dense | Sparse
    source: Source = NO_SOURCE
    given: Any = None  # keeps the source's address valid


def lay_out(spread: Spread, X: Any, encoding: Encoding, rules: Rules) -> Layout:
    """Encode `X` and, for a random forest, rank its dense columns."""
    n_rows, n_features = X.shape
    if scipy.sparse.issparse(X):
        cells = n_rows * n_features
        if X.nnz < cells / (20 if cells < 1 << 22 else 2):
            return Layout(_sparse_entries(encode_sparse(X, encoding)))
        X = (encode_sparse(X, encoding) if is_plain(encoding) else X).toarray()

    first_level = np.full(n_features, -1, np.int32)
    first_level[encoding.categorical] = encoding.first_level[:-1]
    step = max(1, PIECE // n_features)
    pieces = [slice(start, start + step) for start in range(0, n_rows, step)]
    ready = X.dtype == np.float32 and X.flags.c_contiguous
    matrix = X
    if not (ready and is_plain(encoding) and rules.random):
        matrix = np.empty(X.shape, np.float32)
        spread(lambda rows: encode(X[rows], encoding, out=matrix[rows]), pieces)
    if not rules.random:
        rank_columns(spread, matrix, np.flatnonzero(first_level < 0).astype(np.int32))

    # A search of all features reads whole rows as they lie.
    drawn = rules.max_features < n_features
    rows, n_numbers, spots = pack_fields(spread, matrix, pieces) if drawn else unpacked_rows(matrix)
    shape, has_levels = (n_features, n_numbers, rows.shape[1]), len(encoding.categorical) > 0
    features = Dense(rows.reshape(-1), *shape, has_levels, spots, first_level)
    if rules.random:
        return Layout(features)
    offset, scale = np.zeros(n_features), np.ones(n_features)
    offset[encoding.shifted], scale[encoding.shifted] = encoding.offset, encoding.scale
    source = Source(X.ctypes.data, X.strides[0], X.strides[1], X.dtype == np.float64, offset, scale)
    return Layout(features, source, X)


def _sparse_entries(X: scipy.sparse.csr_array) -> Sparse:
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
    entry_row[row_entry] = np.repeat(np.arange(X.shape[0], dtype=np.int32), np.diff(row_start))
    entry_value[row_entry] = X.data
    entry_feature = np.repeat(np.arange(X.shape[1], dtype=np.int32), counts)
    entries = column_start, entry_row, entry_feature, entry_value, row_start, row_feature, row_entry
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


def _sparse_scratch(n_rows: int, n_features: int, n_entries: int, channels: int) -> list[Any]:
    return [
        np.empty(2 * n_entries + 1, np.int32),
        np.empty(257, np.int32),
        np.zeros(n_features, np.int32),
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
