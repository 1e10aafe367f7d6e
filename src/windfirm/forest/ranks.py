"""Replace features by their ranks for random forests, and ranks by thresholds afterwards."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.forest.encoding import LARGEST
from windfirm.forest.pointers import as_word
from windfirm.forest.sparse import midway
from windfirm.forest.state import ABOVE, BELOW, CHILD, DRAFT, QUESTION
from windfirm.jit import Matrix, OutMatrix, OutVector, Strided, Vector, inline, kernel

MISSING_KEY = 0x7FFFFFFF


def rank_columns(columns: NDArray[np.intp], matrix: NDArray[np.float32]) -> None:
    """Overwrite the columns with their dense ranks. Missing values stay."""
    keys = np.empty((len(columns), len(matrix)), np.int64)
    _write_keys(matrix, columns, keys)
    keys.sort(axis=1)
    _write_ranks(keys, columns, np.empty(keys.shape, np.float32), matrix)


@inline
def sort_key(value: np.float32) -> int:
    """Return an integer that sorts as `value` does, with NaN last."""
    word = as_word(value)
    if value != value:
        return MISSING_KEY
    return word if word >= 0 else -(word & 0x7FFFFFFF)


@kernel
def _write_keys(
    matrix: Matrix[np.float32], columns: Vector[np.intp], keys: OutMatrix[np.int64]
) -> None:
    for row in range(len(matrix)):
        for k in range(len(columns)):
            keys[k, row] = sort_key(matrix[row, columns[k]]) << 32 | row


@kernel
def _write_ranks(
    keys: Matrix[np.int64],
    columns: Vector[np.intp],
    ranks: OutMatrix[np.float32],
    matrix: OutMatrix[np.float32],
) -> None:
    for k in range(len(columns)):
        rank, previous = 0, keys[k, 0] >> 32
        for key in keys[k]:
            rank += int(key >> 32 != previous)
            previous = key >> 32
            ranks[k, key & 0x7FFFFFFF] = np.nan if previous == MISSING_KEY else rank
    for row in range(len(matrix)):
        for k in range(len(columns)):
            matrix[row, columns[k]] = ranks[k, row]


def place_thresholds(
    X: NDArray[Any], offset: NDArray[np.float64], scale: NDArray[np.float64], drafts: NDArray[Any]
) -> None:
    """Put each threshold midway between the values of the two rows nearest to it."""
    (_place_single if X.dtype == np.float32 else _place_double)(X, offset, scale, drafts)


@kernel
def _place_single(
    X: Strided[np.float32],
    offset: Vector[np.float64],
    scale: Vector[np.float64],
    drafts: OutVector[np.int32],
) -> None:
    _place(X, offset, scale, drafts)


@kernel
def _place_double(
    X: Strided[np.float64],
    offset: Vector[np.float64],
    scale: Vector[np.float64],
    drafts: OutVector[np.int32],
) -> None:
    _place(X, offset, scale, drafts)


@inline
def _place(X: Any, offset: Any, scale: Any, drafts: Any) -> None:
    for draft in range(0, len(drafts), DRAFT):
        if drafts[draft + CHILD] and drafts[draft + ABOVE] >= 0:
            feature = drafts[draft + QUESTION] >> 1
            low = _encoded(X[drafts[draft + BELOW], feature], offset[feature], scale[feature])
            high = _encoded(X[drafts[draft + ABOVE], feature], offset[feature], scale[feature])
            drafts[draft + BELOW] = as_word(midway(low, high))


@inline
def _encoded(value: float, offset: float, scale: float) -> float:
    return np.float64(np.float32(min(max((value - offset) * scale, -LARGEST), LARGEST)))
