"""Turn a user's X into floats, and refuse what a model cannot take."""

from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_into_dataframe
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from windfirm.data.schema import Schema, array_schema
from windfirm.runtime import open_executor

_SCAN_CELLS = 1 << 18
_THREAD_CELLS = 1 << 21


class Needs(NamedTuple):
    """What a model accepts."""

    name: str = "this function"
    allow_nan: bool = False
    sparse: bool = False
    multi_output: bool = False
    classes: bool = False
    scans_itself: bool = False  # It finds NaN and infinity on its own way through the data.


def encode(X: Any, needs: Needs, schema: Schema | None = None) -> tuple[Any, Schema]:
    """Return X as float32 or float64, and its schema: the one given, or else the one learnt."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in (np.float64, np.float32):
        found = None
    elif is_into_dataframe(X):
        from windfirm.data.frames import encode_frame

        X, found = encode_frame(X, schema)
        if not X.size:
            raise ValueError(f"X has {X.shape[0]} rows and {X.shape[1]} columns")
    else:
        X, found = _convert(X, needs)
    if schema is None:
        return X, found or array_schema(X.shape[1])
    if X.shape[1] != len(schema.columns):
        raise ValueError(
            f"X has {X.shape[1]} features, but {needs.name} is expecting "
            f"{len(schema.columns)} features as input"
        )
    if found is None and schema.named:
        for column in schema.columns:
            if column.kind == "category":
                raise ValueError(
                    f"column {column.name!r} held categories when the model was fitted, "
                    "so X must be a table, not an array"
                )
    return X, schema


def learn(
    X: Any, needs: Needs, schema: Schema | None = None, n_jobs: int | None = 1
) -> tuple[Any, Schema]:
    """Encode training data, and note in the schema which columns have gaps."""
    X, schema = encode(X, needs, schema)
    if not needs.scans_itself and (gaps := find_gaps(X, schema, needs, n_jobs)):
        columns = [
            column._replace(has_missing=True) if index in gaps else column
            for index, column in enumerate(schema.columns)
        ]
        schema = schema._replace(columns=tuple(columns))
    return X, schema


def find_gaps(X: Any, schema: Schema, needs: Needs, n_jobs: int | None = 1) -> set[int]:
    """Return the columns that hold NaN. Infinity is refused, and so is NaN unless allowed."""
    values = X if isinstance(X, np.ndarray) else X.data
    if _surely_finite(values, n_jobs):
        return set()
    if infinite := _columns_where(np.isinf, X):
        raise ValueError(
            f"column {schema.columns[min(infinite)].name!r} holds infinity; "
            "drop those rows or replace the value"
        )
    gaps = _columns_where(np.isnan, X)
    if gaps and not needs.allow_nan:
        raise ValueError(
            f"column {schema.columns[min(gaps)].name!r} has missing values (NaN), which "
            f"{needs.name} does not accept; drop those rows or impute them"
        )
    return gaps


def _surely_finite(values: NDArray[Any], n_jobs: int | None) -> bool:
    if values.size <= _SCAN_CELLS:
        return bool(np.isfinite(values).all())
    values = values.T if values.flags.f_contiguous else values
    step = max(1, len(values) * _SCAN_CELLS // values.size)

    def is_finite(part: NDArray[Any]) -> bool:
        return all(np.isfinite(part[at : at + step]).all() for at in range(0, len(part), step))

    parts = np.array_split(values, min(len(values), 1 + values.size // _THREAD_CELLS))
    with open_executor(n_jobs, local=True) as executor:
        return all(executor.map(is_finite, parts))


def _columns_where(test: Any, X: Any) -> set[int]:
    if sparse.issparse(X):
        entries = X.tocoo()
        return set(np.unique(entries.col[test(entries.data)]).tolist())
    found = np.zeros(X.shape[1], dtype=bool)
    step = max(1024, _SCAN_CELLS // X.shape[1])
    for start in range(0, len(X), step):
        found |= test(X[start : start + step]).any(axis=0)
    return set(np.flatnonzero(found).tolist())


def _convert(X: Any, needs: Needs) -> tuple[Any, Schema | None]:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "mM":
        schema = array_schema(X.shape[1])
        if X.dtype.kind == "M":
            X = X - np.datetime64(0, "s")
            schema = Schema(tuple(column._replace(kind="date") for column in schema.columns))
        return X / np.timedelta64(1, "s"), schema
    try:
        X = check_array(
            X,
            accept_sparse=["csr", "csc"] if needs.sparse else False,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            estimator=needs.name,
            input_name="X",
        )
    except (TypeError, ValueError) as error:
        if "float" in str(error):
            error.add_note("Date and text columns work when X is a pandas, Polars or Arrow table.")
        raise
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X, None
