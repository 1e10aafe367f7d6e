"""A float32 and a row as one integer, which sorts by value with NaN last."""

from typing import Any

import numpy as np

from windfirm.jit import inline, routine
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import as_float, as_word, wide

MISSING = 0x7FFFFFFF
FEW_KEYS = 64


@inline
def key_of(value: np.float32, row: int) -> int:
    """Join a value and a row."""
    word = wide(as_word(value))
    sign = word >> 31  # A branch on it could not be predicted.
    return (MISSING if value != value else (word & 0x7FFFFFFF ^ sign) - sign) << 32 | wide(row)


@inline
def value_of(key: int) -> float:
    """Return the value in a key."""
    size = np.float64(as_float(abs(key >> 32)))
    return size if key >= 0 else -size


@inline
def row_of(key: int) -> int:
    """Return the row in a key."""
    return key & 0x7FFFFFFF


@inline
def sort_keys(keys: Any, size: int, spare: Any, digits: Any) -> None:
    """Sort `keys[:size]`, whose rows are in order already."""
    if size >= FEW_KEYS:
        _sort_by_bytes(keys, size, spare, digits)
        return
    for i in steps(1, size, 1):
        key, j = keys[i], i
        while j and keys[j - 1] > key:
            keys[j] = keys[j - 1]
            j -= 1
        keys[j] = key


@routine
def _sort_by_bytes(keys: Any, size: int, spare: Any, digits: Any) -> None:
    never_inline()
    differing = 0
    for i in steps(1, size, 1):
        differing |= keys[i] ^ keys[0]
    for shift in steps(32, 64, 8):
        if not differing >> shift & 255:
            continue
        sign = 128 if shift == 56 else 0
        for digit in range(257):
            digits[digit] = 0
        for i in steps(0, size, 1):
            spare[i] = keys[i]
            digits[(keys[i] >> shift & 255 ^ sign) + 1] += 1
        for digit in steps(0, 256, 1):
            digits[digit + 1] += digits[digit]
        for i in steps(0, size, 1):
            digit = spare[i] >> shift & 255 ^ sign
            keys[digits[digit]] = spare[i]
            digits[digit] += 1
