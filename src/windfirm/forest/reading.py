"""Read some features of scattered rows of a dense table."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.fields import SPOT_BITS
from windfirm.forest.state import Dense
from windfirm.jit import inline, routine
from windfirm.simd.gathering import pick
from windfirm.simd.items import load_repeated, load_some, n_items, repeat_first
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import as_word, prefetch, wide
from windfirm.simd.permuting import shuffle, shuffle_halves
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
from windfirm.simd.vectors import has_wide_registers

# How a row is read: as adjacent columns; by shuffling four or eight packed words, one vector or a
# few; or a value at a time.
ADJACENT, FOUR_WORDS, EIGHT_WORDS, ONE_VECTOR, FEW_VECTORS, SCATTERED = range(6)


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


class Reading(NamedTuple):
    """Which words of a row are read, and how."""

    way: int
    order: Any  # each lane's word, unless they are adjacent
    first: int
    used: int
    ahead: int  # the words of later rows that are prefetched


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
    if table.n_numbers < table.row_size <= 4:
        return _copy_four_words(table, part, spots, ahead)
    if table.n_numbers < table.row_size <= 8:
        return _copy_eight_words(table, part, spots, ahead)
    if table.row_size > 4 * LANES or not has_wide_registers():
        return _copy_scattered(table, part, spots, used, ahead)
    if table.row_size > LANES:
        return _copy_few_vectors(table, part, spots, ahead)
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
def _copy_eight_words(table: Table, part: Part, spots: Any, ahead: int) -> Any:
    never_inline()
    return _copy(table, part, spots, 0, 8, ahead, EIGHT_WORDS)


@routine
def _copy_four_words(table: Table, part: Part, spots: Any, ahead: int) -> Any:
    never_inline()
    return _copy(table, part, spots, 0, 4, ahead, FOUR_WORDS)


@inline
def _copy(
    table: Table, part: Part, spots: Any, first: int, used: int, ahead: int, way: int
) -> tuple[Any, Any, Any]:
    """Fill a vector at a time."""
    low, high, total = splat(np.inf), splat(-np.inf), splat(0)
    packed = table.n_numbers < table.row_size
    how = Reading(way, spots >> whole(SPOT_BITS * packed), first, used, ahead)
    for j in steps(0, part.size, n_items(part.pitch)):
        # With a constant pitch, the compiler leaves out the lanes that are not kept.
        if part.pitch == LANES:
            values = _read(table, part, how, j, LANES)
        elif part.pitch == 8:
            values = _read_two(table, part, how, j, 8)
        else:
            values = _read_two(table, part, how, j, 4)
            values = where(below(8), values, _read_two(table, part, how, j + 2, 4))
        if way == FOUR_WORDS:
            values = shuffle_halves(values, how.order + (lane_numbers() & whole(4)))
        if way != ADJACENT and packed:
            values = _unpacked(table.n_numbers, values, spots)
        store(part.tile, j * part.pitch, values)
        low, high, total = lesser(low, values), greater(high, values), total + values
    # Values are finite, so only a missing one makes their sum NaN.
    return low, high, where(total != total, splat(1), splat(0))


@inline
def _read_two(table: Table, part: Part, how: Reading, j: int, pitch: int) -> Any:
    """Return one row in the even items and the next in the odd. The last row repeats."""
    one = _read(table, part, how, min(j, part.size - 1), pitch)
    other = _read(table, part, how, min(j + 1, part.size - 1), pitch)
    return where(lane_numbers() & whole(pitch) < whole(1), one, other)


@inline
def _read(table: Table, part: Part, how: Reading, j: int, pitch: int) -> Any:
    """Return a row's features in the place of each item."""
    if how.ahead:
        later = part.rows[j + table.distance] * table.row_size + how.first
        prefetch(table.values, later)
        for at in steps(LANES, 0 if how.way <= ONE_VECTOR else how.ahead, LANES):
            prefetch(table.values, later + at)
        prefetch(table.values, later + how.ahead - 1)
    source = part.rows[j] * table.row_size + how.first
    if how.way == ADJACENT:
        return load_some(table.values, source, how.used, pitch)
    if how.way == FOUR_WORDS:
        return load_repeated(table.values, source, 4)
    if how.way == EIGHT_WORDS:
        return shuffle_halves(load_repeated(table.values, source, 8), how.order)
    if how.way == ONE_VECTOR:
        return shuffle(load_where(table.values, source, below(how.used)), how.order)
    if how.way == FEW_VECTORS:
        return _select(table, source, how.order)
    count = how.used if pitch == LANES else pitch
    return repeat_first(pick(table.values, source, 1, how.order, count), pitch)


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
