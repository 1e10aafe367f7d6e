"""Lay features out as the kernels that grow trees read them."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from windfirm.forest.encoding import Encoding, encode, encode_sparse, is_plain
from windfirm.forest.entries import sort_entries
from windfirm.forest.fields import pack_fields, unpacked_rows
from windfirm.forest.ranks import NO_SOURCE, Source, rank_columns
from windfirm.forest.state import Dense, Rules, Sparse
from windfirm.runtime import Spread

PIECE = 1 << 18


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
            return Layout(sort_entries(encode_sparse(X, encoding)))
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
