"""Read some features of scattered rows of a dense table."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.fields import SIGNED, SPOT_BITS, USED_BITS, WIDEST_FIELD, bias_of
from windfirm.forest.state import Dense
from windfirm.jit import inline, routine
from windfirm.simd.gathering import pick
from windfirm.simd.items import load_repeated, load_some, n_items, narrowest, repeat_first
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import as_word, prefetch, wide
from windfirm.simd.permuting import shuffle, shuffle_fours, shuffle_halves
from windfirm.simd.single import (
    LANES,
    as_floats,
    as_numbers,
    as_words,
    below,
    greater,
    largest,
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
    ahead: tuple[int, int]  # the stretch of later rows that is prefetched


@routine
def copy_adjacent(table: Table, part: Part, first: int, used: int) -> tuple[Any, Any, Any]:
    """Copy `used` columns from `first` on; return each lane's least and greatest, and its gaps."""
    never_inline()
    reach = used if has_wide_registers() else narrowest(used)
    ahead = first, first + reach if table.distance else 0
    return _copy(table, part, whole(0), first, used, ahead, ADJACENT)


@inline
def copy_drawn(
    table: Table, part: Part, spots: Any, used: int, most_lines: bool
) -> tuple[Any, Any, Any]:
    """Do as `copy_adjacent` for the features at `spots`, which may lie in most lines of a row."""
    ahead = 0, 0
    if table.distance and most_lines:
        words = as_numbers(spots >> whole(SPOT_BITS * (table.n_numbers < table.row_size)))
        ahead = int(-largest(-words)), int(largest(words)) + 1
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
def _copy_scattered(table: Table, part: Part, spots: Any, used: int, ahead: Any) -> Any:
    never_inline()
    return _copy(table, part, spots, 0, used, ahead, SCATTERED)


@routine
def _copy_few_vectors(table: Table, part: Part, spots: Any, ahead: Any) -> Any:
    never_inline()
    return _copy(table, part, spots, 0, LANES, ahead, FEW_VECTORS)


@routine
def _copy_one_vector(table: Table, part: Part, spots: Any, ahead: Any) -> Any:
    never_inline()
    return _copy(table, part, spots, 0, table.row_size, ahead, ONE_VECTOR)


@routine
def _copy_eight_words(table: Table, part: Part, spots: Any, ahead: Any) -> Any:
    never_inline()
    return _copy(table, part, spots, 0, 8, ahead, EIGHT_WORDS)


@routine
def _copy_four_words(table: Table, part: Part, spots: Any, ahead: Any) -> Any:
    never_inline()
    return _copy(table, part, spots, 0, 4, ahead, FOUR_WORDS)


@inline
def _copy(
    table: Table, part: Part, spots: Any, first: int, used: int, ahead: Any, way: int
) -> tuple[Any, Any, Any]:
    """Fill a vector at a time. Rows past the last are read to fill a vector."""
    how = Reading(
        way, spots >> whole(SPOT_BITS * (table.n_numbers < table.row_size)), first, used, ahead
    )
    # With a constant pitch, the compiler leaves out the lanes that are not kept.
    if part.pitch == LANES:
        return _copy_at_pitch(table, part, how, spots, LANES)
    if part.pitch == 8:
        return _copy_at_pitch(table, part, how, spots, 8)
    return _copy_at_pitch(table, part, how, spots, 4)


@inline
def _copy_at_pitch(table: Table, part: Part, how: Reading, spots: Any, pitch: int) -> Any:
    low, high, total = splat(np.inf), splat(-np.inf), splat(0)
    fields = fields_at(table.n_numbers, spots)
    for j in steps(0, part.size, n_items(pitch)):
        values = _read(table, part, how, j, pitch)
        for item in range(1, n_items(pitch)):
            values = where(below(item * pitch), values, _read(table, part, how, j + item, pitch))
        if how.way == FOUR_WORDS:
            values = shuffle_fours(values, how.order)
        if how.way != ADJACENT and table.n_numbers < table.row_size:
            values = unpacked(values, fields)
        store(part.tile, j * pitch, values)
        low, high, total = lesser(low, values), greater(high, values), total + values
    # Values are finite, so only a missing one makes their sum NaN.
    return low, high, where(total != total, splat(1), splat(0))


@inline
def _read(table: Table, part: Part, how: Reading, j: int, pitch: int) -> Any:
    """Return a row's features in the place of each item."""
    start, stop = how.ahead
    if stop:
        later = part.rows[j + table.distance] * table.row_size
        prefetch(table.values, later + start)
        for at in steps(start + LANES, 0 if how.way <= ONE_VECTOR else stop - 1, LANES):
            prefetch(table.values, later + at)
        prefetch(table.values, later + stop - 1)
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
def fields_at(n_numbers: int, spots: Any) -> tuple[Any, Any, Any]:
    """Return each lane's bits, a float in which the lowest is worth 1, and what 0 then reads as."""
    shift, span = spots >> whole(5) & whole(31), whole(1) << (spots & whole(WIDEST_FIELD))
    plain, unsigned = spots < whole(n_numbers << SPOT_BITS), spots & whole(SIGNED) == whole(0)
    base = where(plain, splat(0), as_floats(whole(127 + USED_BITS) - shift << whole(USED_BITS)))
    bias = where(unsigned, splat(0), as_numbers(span >> whole(1)))
    return where(plain, whole(-1), span - whole(1) << shift), base, base + bias


@inline
def unpacked(values: Any, fields: tuple[Any, Any, Any]) -> Any:
    """Replace words of bit fields by one field each. Plain numbers stay."""
    field, base, zero = fields
    return as_floats(as_words(values) & field | as_words(base)) - zero


@inline
def values_at(data: Dense, rows: Any, feature: int) -> Any:
    """Read one feature of sixteen rows."""
    spot, packed = data.spots[feature], data.n_numbers < data.row_size
    values = pick(data.values, spot >> SPOT_BITS * packed, data.row_size, rows, LANES)
    return unpacked(values, fields_at(data.n_numbers, whole(spot))) if packed else values


@inline
def value_at(data: Dense, row: int, feature: int) -> np.float32:
    """Read one value."""
    spot = wide(data.spots[feature])
    if data.n_numbers == data.row_size:
        return data.values[row * data.row_size + spot]
    value = data.values[row * data.row_size + (spot >> SPOT_BITS)]
    field = as_word(value) >> (spot >> 5 & 31) & (1 << (spot & WIDEST_FIELD)) - 1
    return value if spot >> SPOT_BITS < data.n_numbers else np.float32(field - bias_of(spot))
