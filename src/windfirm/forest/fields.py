"""Pack columns of small whole numbers into bit fields, so that more rows stay in the cache.

One-hot columns and the ranks of tied values take a few bits each. The trees do not change.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.jit import Matrix, OutMatrix, OutVector, Vector, inline, kernel
from windfirm.runtime import Spread
from windfirm.simd.memory import wide
from windfirm.simd.single import highest_bit

# A packed feature's spot holds its word, five bits for its shift, one for a sign and four for its
# width. A signed field holds its value plus half its range.
SPOT_BITS, SIGNED, WIDEST_FIELD = 10, 16, 15
# Fields lie in the fraction of a float32, from where they are quickest to unpack.
USED_BITS = 23
GLANCED_ROWS = 64
# Smaller tables are in the cache as they are.
FEWEST_VALUES = 1 << 17


class Packed(NamedTuple):
    """Rows whose first `n_numbers` words are plain float32."""

    rows: NDArray[np.float32]
    n_numbers: int
    spots: NDArray[np.int32]


def unpacked_rows(matrix: NDArray[np.float32]) -> Packed:
    """Describe rows that are left as they are. A spot is then just a word."""
    return Packed(matrix, matrix.shape[1], np.arange(matrix.shape[1], dtype=np.int32))


def pack_fields(spread: Spread, matrix: NDArray[np.float32], pieces: Sequence[slice]) -> Packed:
    """Pack the matrix if that at least halves it."""
    n_rows, n_features = matrix.shape

    def bits_in(rows: slice) -> NDArray[np.int32]:
        bits = np.zeros(n_features, np.int32)
        _gather_bits(matrix[rows], bits)
        return bits

    if matrix.size < FEWEST_VALUES or n_features >> 31 - SPOT_BITS:
        return unpacked_rows(matrix)
    spots = np.empty(n_features, np.int32)
    for stretches in ([slice(GLANCED_ROWS)], pieces):
        n_numbers, row_size = _place(np.bitwise_or.reduce(spread(bits_in, stretches)), spots)
        if 2 * row_size > n_features:
            return unpacked_rows(matrix)
    # Four words can be read from the start of any row, and eight if it has more than four.
    packed = np.zeros((n_rows + 3, row_size), np.float32)
    spread(lambda rows: _pack(matrix[rows], spots, n_numbers, packed[rows]), pieces)
    return Packed(packed, n_numbers, spots)


@kernel
def _gather_bits(rows: Matrix[np.float32], bits: OutVector[np.int32]) -> None:
    """Set all bits of a column unless it is small and whole; else its sizes', then its sign."""
    for i in range(len(rows)):
        for j in range(len(bits)):
            value = rows[i, j]
            number = np.int32(value if abs(value) < 1 << WIDEST_FIELD else 0)
            bits[j] |= 2 * number ^ number >> 31 if number == value else -1


@kernel
def _place(bits: Vector[np.int32], spots: OutVector[np.int32]) -> tuple[int, int]:
    """Give each feature a spot; return the number of plain words, and that of all."""
    n_numbers = 0
    for j in range(len(bits)):
        spots[j], n_numbers = n_numbers << SPOT_BITS, n_numbers + int(_width(bits[j]) == 0)
    word, shift = n_numbers - 1, USED_BITS
    for j in range(len(bits)):
        width, sign = _width(bits[j]), SIGNED * (bits[j] & 1)
        if width == 0:
            continue
        if shift + width > USED_BITS:
            word, shift = word + 1, 0
        spots[j], shift = word << SPOT_BITS | shift << 5 | sign | width, shift + width
    return n_numbers, word + 1


@inline
def _width(bits: int) -> int:
    """Return the width of a column's field, or 0 if it needs a whole word."""
    width = max(1, highest_bit(wide(bits) & 0xFFFFFFFF | 1) + (bits & 1))
    return width if width <= WIDEST_FIELD else 0


@inline
def bias_of(spot: int) -> int:
    """Return what is added to a value in its field."""
    return int(spot & SIGNED > 0) << (spot & WIDEST_FIELD) >> 1


@kernel
def _pack(
    rows: Matrix[np.float32], spots: Vector[np.int32], n_numbers: int, out: OutMatrix[np.float32]
) -> None:
    words = out.view(np.int32)
    for j in range(len(spots)):
        word, shift = np.uint64(spots[j] >> SPOT_BITS), spots[j] >> 5 & 31
        if word < n_numbers:
            for i in range(len(rows)):
                out[i, word] = rows[i, j]
        else:
            bias = bias_of(spots[j])
            for i in range(len(rows)):
                words[i, word] = (words[i, word] if shift else 0) | int(rows[i, j]) + bias << shift
