"""Read some features of scattered rows of a dense table."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.fields import SPOT_BITS
from windfirm.forest.state import Dense
from windfirm.jit import inline, routine
from windfirm.simd.gathering import pick, shuffle, shuffle_is_quick
from windfirm.simd.items import load_repeated, load_some, n_items, repeat_first
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import as_word, prefetch, wide
from windfirm.simd.single import (
    LANES,
    as_numbers,
    as_words,
    below,
    greater,
    lane_numbers,
    lesser,
    load,
    load_where,
    splat,
    store,
    where,
    whole,
)

# How a row is read: as adjacent columns; by shuffling four packed words, one vector or a few; or a
# value at a time.
ADJACENT, FOUR_WORDS, ONE_VECTOR, FEW_VECTORS, SCATTERED = range(5)


class Table(NamedTuple):
    """The parts of `Dense` that reading needs."""

    values: Any
    row_size: int
    n_numbers: int
    distance: int  # from how far on rows are prefetched, or 0


class Part(NamedTuple):
    """Rows to read, and where they go."""

    rows: Any
    size: int
    tile: Any
    pitch: int


@routine
def copy_adjacent(table: Table, part: Part, first: int, used: int) -> tuple[Any, Any, Any]:
    """Copy `used` columns from `first` on; return each lane's least and greatest, and its gaps."""
    never_inline()
    return _copy(table, part, whole(0), first, used, used if table.distance else 0, ADJACENT)


@inline
def copy_drawn(
    table: Table, part: Part, spots: Any, used: int, most_lines: bool
) -> tuple[Any, Any, Any]:
    """Do as `copy_adjacent` for the features at `spots`, which may lie in most lines of a row."""
    ahead = table.row_size if table.distance and most_lines else 0
    if table.row_size > 4 * LANES or not shuffle_is_quick():
        return _copy_scattered(table, part, spots, used, ahead)
    if table.row_size > LANES:
        return _copy_few_vectors(table, part, spots, ahead)
    if table.n_numbers < table.row_size <= 4:
        return _copy_four_words(table, part, spots, ahead)
    return _copy_one_vector(table, part, spots, ahead)


@routine
def _copy_scattered(table: Table, part: Part, spots: Any, used: int, ahead: int) -> Any:
    never_inline()
    return _copy(table, part, spots, 0, used, ahead, SCATTERED)


@routine
def _copy_few_vectors(table: Table, part: Part, spots: Any, ahead: int) -> Any:
    never_inline()
    return _copy(table, part, spots, 0, LANES, ahead, FEW_VECTORS)


@routine
def _copy_one_vector(table: Table, part: Part, spots: Any, ahead: int) -> Any:
    never_inline()
    return _copy(table, part, spots, 0, table.row_size, ahead, ONE_VECTOR)


@routine
def _copy_four_words(table: Table, part: Part, spots: Any, ahead: int) -> Any:
    never_inline()
    return _copy(table, part, spots, 0, 4, ahead, FOUR_WORDS)


@inline
def _copy(
    table: Table, part: Part, spots: Any, first: int, used: int, ahead: int, way: int
) -> tuple[Any, Any, Any]:
    """Fill a vector at a time, and prefetch `ahead` words of later rows."""
    low, high, gaps = splat(np.inf), splat(-np.inf), splat(0)
    packed, last = table.n_numbers < table.row_size, part.size - 1
    order = spots >> whole(SPOT_BITS * packed)
    for j in steps(0, part.size, n_items(part.pitch)):
        values = _read(table, part, j, order, first, used, ahead, way)
        if part.pitch <= 8:
            more = _read(table, part, min(j + 1, last), order, first, used, ahead, way)
            values = where(below(part.pitch), values, more)
        if part.pitch == 4:
            more = _read(table, part, min(j + 2, last), order, first, used, ahead, way)
            values = where(below(8), values, more)
            more = _read(table, part, min(j + 3, last), order, first, used, ahead, way)
            values = where(below(12), values, more)
        if way == FOUR_WORDS:
            values = shuffle(values, order + (lane_numbers() & whole(12)))
        if way != ADJACENT and packed:
            values = _unpacked(table.n_numbers, values, spots)
        store(part.tile, j * part.pitch, values)
        low, high = lesser(low, values), greater(high, values)
        gaps = where(values != values, splat(1), gaps)
    return low, high, gaps


@inline
def _read(
    table: Table, part: Part, j: int, order: Any, first: int, used: int, ahead: int, way: int
) -> Any:
    """Return a row's features in the place of each item."""
    if ahead:
        later = part.rows[j + table.distance] * table.row_size + first
        prefetch(table.values, later)
        for at in steps(LANES, 0 if way <= ONE_VECTOR else ahead, LANES):
            prefetch(table.values, later + at)
        prefetch(table.values, later + ahead - 1)
    source = part.rows[j] * table.row_size + first
    if way == ADJACENT:
        return load_some(table.values, source, used, part.pitch)
    if way == FOUR_WORDS:
        return load_repeated(table.values, source, 4)
    if way == ONE_VECTOR:
        return shuffle(load_where(table.values, source, below(used)), order)
    if way == FEW_VECTORS:
        return _select(table, source, order)
    return repeat_first(pick(table.values, source, 1, order, used), part.pitch)


@inline
def _select(table: Table, source: int, order: Any) -> Any:
    """Read a row as up to four vectors, of which the last ends with the row."""
    last = table.row_size - LANES
    values = shuffle(load(table.values, source), order)
    if table.row_size > 2 * LANES:
        more = shuffle(load(table.values, source + LANES), order)
        values = where(order < whole(LANES), values, more)
    if table.row_size > 3 * LANES:
        more = shuffle(load(table.values, source + 2 * LANES), order)
        values = where(order < whole(2 * LANES), values, more)
    more = shuffle(load(table.values, source + last), order + whole(-last))
    return where(order < whole(last), values, more)


@inline
def _unpacked(n_numbers: int, values: Any, spots: Any) -> Any:
    """Replace words of bit fields by the fields at `spots`."""
    shift, width = spots >> whole(5) & whole(31), spots & whole(31)
    fields = as_words(values) >> shift & (whole(1) << width) + whole(-1)
    return where(spots < whole(n_numbers << SPOT_BITS), values, as_numbers(fields))


@inline
def values_at(data: Dense, rows: Any, feature: int) -> Any:
    """Read one feature of sixteen rows."""
    spot, packed = data.spots[feature], data.n_numbers < data.row_size
    values = pick(data.values, spot >> SPOT_BITS * packed, data.row_size, rows, LANES)
    return _unpacked(data.n_numbers, values, whole(spot)) if packed else values


@inline
def value_at(data: Dense, row: int, feature: int) -> np.float32:
    """Read one value."""
    spot = wide(data.spots[feature])
    if data.n_numbers == data.row_size:
        return data.values[row * data.row_size + spot]
    value = data.values[row * data.row_size + (spot >> SPOT_BITS)]
    field = np.float32(as_word(value) >> (spot >> 5 & 31) & (1 << (spot & 31)) - 1)
    return value if spot >> SPOT_BITS < data.n_numbers else field
