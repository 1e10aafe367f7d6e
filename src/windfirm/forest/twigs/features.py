"""Read a feature of each twig's rows into a column. Features are places in `Work.features`.

Packed rows of a few words are copied whole, to a column for each word. Each of those has one more
vector, with the bits that differ among a twig's rows.
"""

from typing import Any

import numpy as np

from windfirm.forest.cuts import varies
from windfirm.forest.fields import SPOT_BITS
from windfirm.forest.reading import fields_at, unpacked
from windfirm.forest.state import ROW, Dense, Work
from windfirm.forest.tiles import position
from windfirm.forest.twigs.rows import Twigs, read_carried
from windfirm.jit import inline, routine
from windfirm.simd.gathering import copy_fours, gather
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import shifted
from windfirm.simd.single import (
    LANES,
    as_floats,
    as_words,
    below,
    greater,
    lesser,
    load,
    splat,
    store,
    where,
    whole,
)
from windfirm.simd.vectors import spilled


@inline
def _copied_whole(data: Dense) -> bool:
    return data.n_numbers < data.row_size <= 8


@inline
def _words(work: Work, span: int) -> Any:
    """Return the columns of words, which lie past two others and their spare vectors."""
    return shifted(work.tile, 2 * span + 3 * LANES)


@inline
def find_rows(data: Dense, work: Work, twigs: Twigs) -> None:
    """Get ready to read features."""
    span, words = twigs.span, _words(work, twigs.span)
    read_carried(work, twigs, ROW, work.tile)
    for at in steps(0, span, LANES):
        store(work.starts, at, as_words(load(work.tile, at)) * whole(data.row_size))
    for word in steps(0, data.row_size if _copied_whole(data) else 0, 1):
        column, differing = shifted(words, word * (span + LANES)), whole(0)
        if word & 3 == 0:
            _copy_four(data, work, span, word, column, span + LANES)
        for at in steps(LANES, span, LANES):
            differing = differing | as_words(load(column, at)) ^ as_words(load(column, 0))
        store(column, span, as_floats(differing))


@inline
def _copy_four(data: Dense, work: Work, span: int, first: int, out: Any, gap: int) -> None:
    for at in steps(0, span, LANES):
        copy_fours(shifted(data.values, first), shifted(work.starts, at), shifted(out, at), gap)


@inline
def read_in_turn(data: Dense, work: Work, span: int, turn: int) -> Any:
    """Return the column of one of four or more features, which are all read in order."""
    first = min(turn & -4, data.row_size - 4)
    if turn & 3 == 0:
        _copy_four(data, work, span, first, work.tile, span)
    column = shifted(work.tile, (turn - first) * span)
    _place_levels(data, work, span, whole(turn), column)
    return column


@routine
def read_own(data: Dense, work: Work, span: int, features: Any) -> None:
    """Read a feature of each twig's own, into the first column of the tile."""
    never_inline()
    packed, spots = data.n_numbers < data.row_size, _spots(data, features)
    words, fields = spots >> whole(SPOT_BITS * packed), fields_at(data.n_numbers, spots)
    for at in steps(0, span, LANES):
        if _copied_whole(data):
            values = _choose(data, work, span, at, words)
        else:
            values = gather(data.values, 0, load(work.starts, at) + words, below(LANES))
        store(work.tile, at, unpacked(values, fields) if packed else values)
    _place_levels(data, work, span, features, work.tile)


@inline
def _spots(data: Dense, features: Any) -> Any:
    if data.n_numbers < data.row_size:
        return gather(data.spots, 0, features, below(LANES))
    return features


@inline
def _choose(data: Dense, work: Work, span: int, at: int, words: Any) -> Any:
    """Take each lane from the column of its word."""
    odd, high = words & whole(1) == whole(1), words & whole(2) == whole(2)
    front = _one_of_four(shifted(_words(work, span), at), span + LANES, odd, high)
    if data.row_size <= 4:
        return front
    back = _one_of_four(
        shifted(_words(work, span), 4 * (span + LANES) + at), span + LANES, odd, high
    )
    return where(words < whole(4), front, back)


@inline
def _one_of_four(columns: Any, gap: int, odd: Any, high: Any) -> Any:
    front = where(odd, load(columns, gap), load(columns, 0))
    return where(high, where(odd, load(columns, 3 * gap), load(columns, 2 * gap)), front)


@inline
def _place_levels(data: Dense, work: Work, span: int, features: Any, column: Any) -> None:
    if data.has_levels:
        places = spilled(features)
        for lane in steps(0, LANES, 1):
            first_level = data.first_level[work.features[places[lane]]]
            for at in steps(lane, span if first_level >= 0 else 0, LANES):
                column[at] = position(work, first_level, column[at])


@inline
def range_of(column: Any, span: int) -> tuple[Any, Any, Any]:
    """Return each twig's least and greatest value, and whether some are missing."""
    low, high, total = splat(np.inf), splat(-np.inf), splat(0)
    for at in steps(0, span, LANES):
        values = load(column, at)
        low, high, total = lesser(low, values), greater(high, values), total + values
    return low, high, total != total


@inline
def may_vary(data: Dense, work: Work, span: int, features: Any) -> Any:
    """Choose the twigs whose feature varies, and perhaps a few where only its bits do."""
    if _copied_whole(data):
        spots = _spots(data, features)
        differing = as_words(_choose(data, work, span, span, spots >> whole(SPOT_BITS)))
        return ~(differing & fields_at(data.n_numbers, spots)[0] == whole(0))
    read_own(data, work, span, features)
    low, high, gappy = range_of(work.tile, span)
    return varies(low, high, gappy)
