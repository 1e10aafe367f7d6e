"""Lay features out as the kernels that grow trees read them."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from windfirm.forest.encoding import Encoding, encode, encode_sparse, is_plain
from windfirm.forest.entries import sort_entries
from windfirm.forest.fields import GLANCED_ROWS, pack_fields, unpacked_rows
from windfirm.forest.ranks import NO_SOURCE, Source, rank_columns
from windfirm.forest.state import Dense, Rules, Sparse
from windfirm.runtime import Spread

PIECE = 1 << 18


class Layout(NamedTuple):
    """Features ready for growing trees. All trees share them."""

    features: Dense | Sparse
    searched: NDArray[np.intp]  # the features that a node draws from
    source: Source = NO_SOURCE
    given: Any = None  # keeps the source's address valid


def lay_out(spread: Spread, X: Any, encoding: Encoding, rules: Rules) -> Layout:
    """Encode `X` and, for a random forest, rank its dense columns."""
    n_rows, n_features = X.shape
    if scipy.sparse.issparse(X):
        cells = n_rows * n_features
        if X.nnz < cells / (20 if cells < 1 << 22 else 2):
            return Layout(sort_entries(encode_sparse(X, encoding)), np.arange(n_features))
        X = (encode_sparse(X, encoding) if is_plain(encoding) else X).toarray()

    first_level = np.full(n_features, -1, np.int32)
    first_level[encoding.categorical] = encoding.first_level[:-1]
    step = max(1, PIECE // n_features)
    pieces = [slice(start, start + step) for start in range(0, n_rows, step)]
    # A search of all features reads whole rows as they lie, and need not read constants.
    drawn = rules.max_features < n_features
    searched = np.arange(n_features) if drawn else _worth_searching(X, pieces, first_level)
    ready = X.dtype == np.float32 and X.flags.c_contiguous and is_plain(encoding)
    matrix = X
    if len(searched) < n_features or not (ready and rules.random):
        matrix = np.empty((n_rows, len(searched)), np.float32)
        spread(lambda rows: _encode_some(X[rows], encoding, searched, matrix[rows]), pieces)
    if not rules.random:
        rank_columns(spread, matrix, np.flatnonzero(first_level[searched] < 0).astype(np.int32))

    rows, n_numbers, spots = pack_fields(spread, matrix, pieces) if drawn else unpacked_rows(matrix)
    by_feature = np.zeros(n_features, np.int32)
    by_feature[searched] = spots
    shape, has_levels = (len(searched), n_numbers, rows.shape[1]), len(encoding.categorical) > 0
    features = Dense(rows.reshape(-1), *shape, has_levels, by_feature, first_level)
    if rules.random:
        return Layout(features, searched)
    offset, scale = np.zeros(n_features), np.ones(n_features)
    offset[encoding.shifted], scale[encoding.shifted] = encoding.offset, encoding.scale
    source = Source(X.ctypes.data, X.strides[0], X.strides[1], X.dtype == np.float64, offset, scale)
    return Layout(features, searched, source, X)


def _worth_searching(X: Any, pieces: list[slice], first_level: Any) -> NDArray[np.intp]:
    """Return all columns or, if half of them are constant numbers, the others."""
    words, kept = X.view(f"i{X.itemsize}"), first_level >= 0
    kept[0] = True  # A search needs a column.
    for rows in (slice(GLANCED_ROWS), *pieces):
        kept |= (words[rows] != words[0]).any(axis=0)
        if 2 * np.count_nonzero(kept) > len(kept):
            return np.arange(len(kept))
    return np.flatnonzero(kept)


def _encode_some(X: Any, encoding: Encoding, columns: Any, out: NDArray[np.float32]) -> None:
    if len(columns) == X.shape[1]:
        encode(X, encoding, out)
    else:
        encode(X, encoding).take(columns, axis=1, out=out)
