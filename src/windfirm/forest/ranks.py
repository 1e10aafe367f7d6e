"""Replace features by their ranks for random forests, and ranks by thresholds afterwards."""

import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.forest.encoding import LARGEST
from windfirm.forest.keys import MISSING, key_of, row_of
from windfirm.forest.sparse import midway
from windfirm.forest.state import AHEAD
from windfirm.jit import Matrix, OutMatrix, Vector, inline, kernel
from windfirm.runtime import Spares, Spread
from windfirm.simd.memory import as_float, as_word, doubles_at, prefetch, wide, words_at

# A thread ranks at most so many long columns, and at least so many values.
MOST_AT_ONCE, FEWEST_AT_ONCE = 16, 1 << 16


class Source(NamedTuple):
    """What turns ranks back into thresholds: where the given features lie, and their encoding."""

    address: int
    row_bytes: int
    column_bytes: int
    is_double: bool
    offset: Vector[np.float64]
    scale: Vector[np.float64]


NO_SOURCE = Source(0, 0, 0, False, np.empty(0), np.empty(0))


def rank_columns(spread: Spread, matrix: NDArray[np.float32], columns: NDArray[np.int32]) -> None:
    """Overwrite the columns with their dense ranks. Missing values stay."""
    n_rows, n_features = matrix.shape
    # Sorting takes 12 bytes a value, so a thread takes a small share of the columns at a time.
    step = max(1, min(MOST_AT_ONCE, n_features // 16), FEWEST_AT_ONCE // n_rows)
    step = min(step, n_features)
    rooms: Spares[mmap.mmap] = Spares()

    def rank(group: NDArray[np.int32]) -> None:
        # Unlike the heap's, these pages are given back before the trees need theirs.
        with rooms.lend(lambda: mmap.mmap(-1, 12 * step * n_rows, access=mmap.ACCESS_COPY)) as room:
            keys = np.ndarray((len(group), n_rows), np.int64, room)
            _write_keys(matrix, group, keys)
            keys.sort(axis=1)
            _write_ranks(keys, group, np.ndarray(keys.shape, np.float32, room, keys.nbytes), matrix)

    spread(rank, [columns[start : start + step] for start in range(0, len(columns), step)])


@kernel
def _write_keys(
    matrix: Matrix[np.float32], columns: Vector[np.int32], keys: OutMatrix[np.int64]
) -> None:
    for row in range(len(matrix)):
        prefetch(matrix, (row + AHEAD) * matrix.shape[1] + columns[0])
        for k in range(len(columns)):
            keys[k, row] = key_of(matrix[row, columns[k]], row)


@kernel
def _write_ranks(
    keys: Matrix[np.int64],
    columns: Vector[np.int32],
    ranks: OutMatrix[np.float32],
    matrix: OutMatrix[np.float32],
) -> None:
    for k in range(len(columns)):
        rank, previous = 0, keys[k, 0] >> 32
        for key in keys[k]:
            rank += int(key >> 32 != previous)
            previous = key >> 32
            ranks[k, row_of(key)] = np.nan if previous == MISSING else rank
    for row in range(len(matrix)):
        prefetch(matrix, (row + AHEAD) * matrix.shape[1] + columns[0])
        for k in range(len(columns)):
            matrix[row, columns[k]] = ranks[k, row]


@inline
def threshold_between(source: Source, feature: int, below: int, above: int) -> int:
    """Return, as a word, the threshold midway between the values of two rows."""
    return as_word(midway(_encoded(source, below, feature), _encoded(source, above, feature)))


@inline
def expect_values(source: Source, feature: int, below: int, above: int) -> None:
    """Start to fetch what `threshold_between` will read."""
    prefetch(words_at(_place_of(source, below, feature)), 0)
    prefetch(words_at(_place_of(source, above, feature)), 0)


@inline
def _place_of(source: Source, row: int, feature: int) -> int:
    return source.address + wide(row) * source.row_bytes + wide(feature) * source.column_bytes


@inline
def _encoded(source: Source, row: int, feature: int) -> float:
    place = _place_of(source, row, feature)
    value = doubles_at(place)[0] if source.is_double else np.float64(as_float(words_at(place)[0]))
    value = (value - source.offset[feature]) * source.scale[feature]
    return np.float64(np.float32(min(max(value, -LARGEST), LARGEST)))
