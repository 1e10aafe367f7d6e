"""Vectors of float32 that hold several items side by side, each `pitch` lanes wide: 4, 8 or 16."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from windfirm.jit import inline
from windfirm.simd.native import INT32, address, call_llvm, native
from windfirm.simd.single import (
    LANES,
    WORDS,
    below,
    greater,
    lane_numbers,
    lesser,
    load,
    load_splat,
    load_where,
    splat,
    where,
    whole,
)
from windfirm.simd.vectors import arranging, has_wide_registers, singles

_LANE = np.arange(LANES)


def _reading(order: Any) -> Callable[[Any, int], Any]:
    """Return a function that fills the lanes from these places past an index, and reads no more."""

    def read(array: Any, index: int) -> Any:
        return array[index + order]

    def emit(context: Any, builder: Any, *arguments: Any) -> Any:
        kind = ir.VectorType(ir.FloatType(), int(order.max()) + 1)
        place = builder.bitcast(address(context, builder, *arguments), kind.as_pointer())
        part = builder.load(place, align=4)
        return builder.shuffle_vector(part, part, WORDS(order.tolist()))

    return native(singles, emit)(read)


def _reading_some(count: int) -> Callable[[Any, int, Any], Any]:
    """Return a function that repeats an item of `count` lanes, of which it reads the chosen."""

    def read(array: Any, index: int, chosen: Any) -> Any:
        return load_where(array, index, chosen)[_LANE % count]

    def emit(
        context: Any, builder: Any, signature: Any, array: Any, index: Any, chosen: Any
    ) -> Any:
        kind, first = ir.VectorType(ir.FloatType(), count), ir.VectorType(INT32, count)
        place = builder.bitcast(builder.gep(array, [index]), kind.as_pointer())
        chosen = builder.shuffle_vector(chosen, chosen, first(list(range(count))))
        name = f"llvm.masked.load.v{count}f32.p0"
        part = call_llvm(builder, name, kind, place, INT32(4), chosen, kind(None))
        return builder.shuffle_vector(part, part, WORDS((_LANE % count).tolist()))

    return native(singles, emit)(read)


even_lanes, odd_lanes = arranging(2 * _LANE), arranging(2 * _LANE + 1)
_even_fours, _odd_fours = (arranging(_LANE // 4 * 8 + _LANE % 4 + skip) for skip in (0, 4))
_even_eights, _odd_eights = (arranging(_LANE // 8 * 16 + _LANE % 8 + skip) for skip in (0, 8))
_swap_fours, _swap_eights = arranging(_LANE ^ 4), arranging(_LANE ^ 8)
_delay_four, _delay_eight = arranging(_LANE + 12), arranging(_LANE + 8)
_first_four, _first_eight = arranging(_LANE % 4), arranging(_LANE % 8)
_last_four, _last_eight = arranging(12 + _LANE % 4), arranging(8 + _LANE % 8)
_read_four, _read_eight = _reading(_LANE % 4), _reading(_LANE % 8)
_some_of_four, _some_of_eight = _reading_some(4), _reading_some(8)
_stretch_four = _reading(_LANE // 4)


@inline
def narrowest(used: int) -> int:
    """Return the least pitch with room for so many lanes."""
    return 4 if used <= 4 else 8 if used <= 8 else LANES


@inline
def n_items(pitch: int) -> int:
    """Return the number of items in a vector."""
    return 4 >> (pitch >> 3)


@inline
def places_in_item(pitch: int) -> Any:
    """Return each lane's number within its item."""
    return lane_numbers() & whole(pitch - 1)


@inline
def repeat_first(values: Any, pitch: int) -> Any:
    """Put the first item in the place of each."""
    if pitch == LANES:
        return values
    return _first_four(values, values) if pitch == 4 else _first_eight(values, values)


@inline
def repeat_last(values: Any, pitch: int) -> Any:
    """Put the last item in the place of each."""
    if pitch == LANES:
        return values
    return _last_four(values, values) if pitch == 4 else _last_eight(values, values)


@inline
def load_repeated(array: Any, index: int, pitch: int) -> Any:
    """Read one item into the place of each."""
    if pitch == LANES:
        return load(array, index)
    return _read_four(array, index) if pitch == 4 else _read_eight(array, index)


@inline
def load_some(array: Any, index: int, used: int, pitch: int) -> Any:
    """Do as `load_repeated` for the first `used` lanes of an item. The others hold anything."""
    # Without AVX-512, a CPU may wait for the cache lines of lanes that it leaves out.
    if pitch == LANES and not has_wide_registers():
        pitch = narrowest(used)
    if pitch == LANES:
        return load_where(array, index, below(used))
    if pitch == 4:
        return _some_of_four(array, index, below(used))
    return _some_of_eight(array, index, below(used))


@inline
def load_stretched(array: Any, index: int, pitch: int) -> Any:
    """Read one number for each item, into all its lanes."""
    if pitch == LANES:
        return load_splat(array, index)
    if pitch == 8:
        return where(below(8), load_splat(array, index), load_splat(array, index + 1))
    return _stretch_four(array, index)


@inline
def load_firsts(array: Any, index: int, pitch: int) -> Any:
    """Read the first lane of each of sixteen items of four or eight lanes."""
    firsts = _every_fourth(array, index)
    return firsts if pitch == 4 else even_lanes(firsts, _every_fourth(array, index + 4 * LANES))


@inline
def _every_fourth(array: Any, index: int) -> Any:
    front = even_lanes(load(array, index), load(array, index + LANES))
    back = even_lanes(load(array, index + 2 * LANES), load(array, index + 3 * LANES))
    return even_lanes(front, back)


@inline
def sum_items(values: Any, pitch: int) -> Any:
    """Put the sum of the items in the place of each."""
    if pitch <= 8:
        values = values + _swap_eights(values, values)
    return values + _swap_fours(values, values) if pitch == 4 else values


@inline
def range_of_items(low: Any, high: Any, pitch: int) -> tuple[Any, Any]:
    """Put the least of `low`'s items, and the greatest of `high`'s, in the place of each."""
    if pitch <= 8:
        low, high = lesser(low, _swap_eights(low, low)), greater(high, _swap_eights(high, high))
    if pitch == 4:
        low, high = lesser(low, _swap_fours(low, low)), greater(high, _swap_fours(high, high))
    return low, high


@inline
def running_sum(values: Any, pitch: int) -> Any:
    """Add to each item those before it."""
    if pitch == 4:
        values = values + _delay_four(splat(0), values)
    return values + _delay_eight(splat(0), values) if pitch <= 8 else values


@inline
def add_eights(front: Any, back: Any) -> Any:
    """Add neighbouring items of eight lanes, so that two vectors become one."""
    return _even_eights(front, back) + _odd_eights(front, back)


@inline
def add_fours(front: Any, back: Any) -> Any:
    """Add neighbouring items of four lanes, so that two vectors become one."""
    return _even_fours(front, back) + _odd_fours(front, back)
