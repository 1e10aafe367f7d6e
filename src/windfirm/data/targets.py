"""Check targets and sample weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import column_or_1d

from windfirm.data.features import Needs

_PIECE = 1 << 14
_LONGEST_TABLE = 1 << 14


def to_array(values: Any) -> NDArray[Any]:
    """Return a column or a table of any library as an array, with masked values as gaps."""
    if sparse.issparse(values):
        raise ValueError("a sparse target is not supported; pass y.toarray()")
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, None, values.data)  # type: ignore[call-overload]
    return np.asarray(values)


def check_target(y: Any, n_rows: int, needs: Needs) -> tuple[NDArray[Any], Any]:
    """Return a float target and None, or class indices and the classes (a list for several)."""
    y = to_array(y)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must be real")
    if not needs.multi_output:
        y = column_or_1d(y, warn=True) if y.ndim != 1 else y
    if y.ndim not in (1, 2) or len(y) != n_rows or not y.size:
        raise ValueError(f"X has {n_rows} rows, but y has the shape {y.shape}")
    if not needs.classes:
        return _finite_numbers(y, "y"), None
    coded = [_code_classes(column) for column in y.reshape(n_rows, -1).T]
    if len(coded) == 1:
        return coded[0][0].reshape(y.shape), coded[0][1]
    return np.column_stack([codes for codes, _ in coded]), [classes for _, classes in coded]


def check_weight(sample_weight: Any, n_rows: int) -> NDArray[np.float64] | None:
    """Return one float weight a row, or None."""
    if sample_weight is None:
        return None
    weight = to_array(sample_weight)
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise ValueError(f"X has {n_rows} rows, but sample_weight has the shape {weight.shape}")
    weight = _finite_numbers(weight, "sample_weight")
    if weight.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weight.argmin()}: {weight.min()}")
    if not weight.any():
        raise ValueError("sample_weight is zero in every row")
    return weight


def _finite_numbers(values: NDArray[Any], name: str) -> NDArray[np.float64]:
    if values.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations; convert it to numbers in your own unit")
    try:
        numbers = np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers in every row: {error}") from error
    _refuse_gaps(~np.isfinite(numbers), name)
    return numbers


def _refuse_gaps(bad: NDArray[np.bool_], name: str) -> None:
    if bad.any():
        rows = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
        raise ValueError(
            f"{name} is missing (NaN) or infinite in {len(rows)} of {len(bad)} rows, "
            f"first in row {rows[0]}; drop those rows"
        )


def _code_classes(labels: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[Any]]:
    if labels.dtype == object:
        return _code_objects(labels)
    if labels.dtype.kind == "f":
        _refuse_gaps(~np.isfinite(labels), "y")
        if (fractions := labels[labels != np.floor(labels)]).size:
            raise ValueError(
                f"Unknown label type: continuous. y holds {fractions[0]}, but a classifier "
                "needs classes; use a regressor"
            )
    codes = np.empty(len(labels), np.int32)
    if labels.dtype.kind in "biuf" and labels.min() >= 0 and labels.max() < _LONGEST_TABLE:
        # A table is several times quicker than sorting and searching.
        codes[:], present = labels, np.zeros(int(labels.max()) + 1, np.bool_)
        present[codes] = True
        if not present.all():
            codes = (present.cumsum(dtype=np.int32) - 1)[codes]
        return codes, np.flatnonzero(present).astype(labels.dtype)
    classes = np.unique(labels)
    for start in range(0, len(labels), _PIECE):
        codes[start : start + _PIECE] = np.searchsorted(classes, labels[start : start + _PIECE])
    return codes, classes


def _code_objects(labels: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[Any]]:
    # Sorting a million Python strings is slow; hashing them is not.
    import pyarrow as pa

    from windfirm.data.frames import factorize

    try:
        values = pa.array(labels, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise ValueError(f"Unknown label type: y mixes kinds of value: {error}") from error
    _refuse_gaps(np.asarray(values.is_null()), "y")
    codes, distinct = factorize(values)
    if not isinstance(distinct[0], str):
        return _code_classes(np.asarray(values))
    classes, order = np.unique(np.array(distinct, dtype=object), return_inverse=True)
    return order.astype(np.int32)[codes], classes
