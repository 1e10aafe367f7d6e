"""Take rows and columns of a user's X, and join pieces of it, keeping its type."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series
from numpy.typing import NDArray
from scipy import sparse


def indexable(X: Any) -> Any:
    """Leave a table as it is; make anything else an array or a CSR matrix."""
    if is_into_dataframe(X) or is_into_series(X):
        return X
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(np.float64), np.nan)
    # As a NumPy string, every text would be as long as the longest.
    texts = isinstance(X, list | tuple) and X and isinstance(X[0], str)
    X = np.asarray(X, dtype=object if texts else None)
    if not X.ndim:
        raise ValueError(f"X must have rows; got {X!r}")
    return X


def take_rows(X: Any, rows: NDArray[np.integer]) -> Any:
    """Copy the given rows."""
    if hasattr(X, "iloc"):
        return X.take(rows)
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[rows]
    return nw.from_native(X, allow_series=True)[rows].to_native()


def take_columns(X: Any, columns: NDArray[np.integer]) -> Any:
    """Give the given columns; X itself if that is all of them."""
    if len(X.shape) < 2 or np.array_equal(columns, np.arange(X.shape[1])):
        return X
    if hasattr(X, "iloc"):
        return X.iloc[:, columns]
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[:, columns]
    return nw.from_native(X)[:, columns.tolist()].to_native()


def join_rows(pieces: list[Any]) -> Any:
    """Stack the partitions of a Dask collection."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if isinstance(first, np.ndarray):
        return np.concatenate(pieces)
    if sparse.issparse(first):
        return sparse.vstack(pieces, format="csr")
    return _join_pandas(pieces)


def size_of(X: Any) -> int:
    """Give the bytes that X takes."""
    if sparse.issparse(X):
        return int(X.data.nbytes + X.indices.nbytes + X.indptr.nbytes)
    if hasattr(X, "nbytes"):
        return int(X.nbytes)
    if hasattr(X, "iloc"):
        return int(X.memory_usage(deep=True).sum())
    return int(X.estimated_size())


def _join_pandas(pieces: list[Any]) -> Any:
    import pandas as pd

    joined = pd.concat(pieces)
    if joined.ndim == 1:
        return joined
    # Partitions may know different levels, and pandas then forgets that they are levels.
    categories = pieces[0].select_dtypes("category").columns
    return joined.astype(dict.fromkeys(categories, "category"))
