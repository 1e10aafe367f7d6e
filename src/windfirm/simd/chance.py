"""Random numbers from SplitMix64, whose whole state is one word of an array, and in lanes.

A lane's number depends on a key and a turn alone, so any lane can work it out, in any order.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from windfirm.jit import inline
from windfirm.simd.native import INT64, native
from windfirm.simd.single import FLOATS, LANES, WORDS
from windfirm.simd.vectors import singles, words

_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LANE_STEP, _LANE_ROUNDS = 0x61C88647, ((16, 0x7FEB352D), (15, 0x046CA68B))


def _emit_mixed(_: Any, builder: Any, __: Any, seed: Any, turn: Any) -> Any:
    bits = builder.add(seed, builder.mul(turn, INT64(_GOLDEN)))
    for shift, factor in _ROUNDS:
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, INT64(shift))), INT64(factor))
    return builder.lshr(builder.xor(bits, builder.lshr(bits, INT64(31))), INT64(11))


@native(types.int64, _emit_mixed)
def _mixed(seed: np.uint64, turn: int) -> int:
    """Return the 53 bits of a generator's draw number `turn`, counted from 1."""
    bits = (int(seed) + turn * _GOLDEN) % 2**64
    for shift, factor in _ROUNDS:
        bits = (bits ^ bits >> shift) * factor % 2**64
    return (bits ^ bits >> 31) >> 11


@inline
def _next_bits(state: Any) -> int:
    state[0] += np.uint64(_GOLDEN)
    return _mixed(state[0], 0)


@inline
def share_at(seed: np.uint64, turn: int) -> float:
    """Return what `random_share` gives after `turn` draws from `seed`, without any state."""
    return _mixed(seed, turn + 1) * 2.0**-53


@inline
def random_bits(state: Any) -> int:
    """Draw 32 bits."""
    return _next_bits(state) >> 21


@inline
def random_share(state: Any) -> float:
    """Draw a number from [0, 1)."""
    return _next_bits(state) * 2.0**-53


@inline
def random_below(state: Any, limit: int) -> int:
    """Draw an integer from 0 up to, but not including, `limit`."""
    return int(random_share(state) * limit)


@inline
def key_from(seed: np.uint64) -> int:
    """Return a key for lanes, which no draw from `seed` gives away."""
    return _mixed(seed, 0) >> 22


def _emit_hash(builder: Any, keys: Any, turns: Any) -> Any:
    mixed = builder.add(keys, builder.mul(turns, WORDS([_LANE_STEP] * LANES)))
    for shift, factor in _LANE_ROUNDS:
        mixed = builder.xor(mixed, builder.lshr(mixed, WORDS([shift] * LANES)))
        mixed = builder.mul(mixed, WORDS([factor] * LANES))
    return mixed


def _hash(keys: Any, turns: Any) -> Any:
    mixed = keys.view(np.uint32) + turns.view(np.uint32) * np.uint32(_LANE_STEP)
    for shift, factor in _LANE_ROUNDS:
        mixed = (mixed ^ mixed >> shift) * np.uint32(factor)
    return mixed


def _emit_shares(_: Any, builder: Any, __: Any, keys: Any, turns: Any) -> Any:
    numbers = builder.lshr(_emit_hash(builder, keys, turns), WORDS([8] * LANES))
    return builder.fmul(builder.sitofp(numbers, FLOATS), FLOATS([2.0**-24] * LANES))


@native(singles, _emit_shares)
def lane_shares(keys: Any, turns: Any) -> Any:
    """Draw a number from [0, 1) in each lane."""
    return (_hash(keys, turns) >> 8).astype(np.float32) * np.float32(2.0**-24)


def _emit_below(_: Any, builder: Any, __: Any, keys: Any, turns: Any, limits: Any) -> Any:
    longs = ir.VectorType(INT64, LANES)
    factors = (builder.zext(each, longs) for each in (_emit_hash(builder, keys, turns), limits))
    return builder.trunc(builder.lshr(builder.mul(*factors), longs([32] * LANES)), WORDS)


@native(words, _emit_below)
def lanes_below(keys: Any, turns: Any, limits: Any) -> Any:
    """Draw an integer from 0 up to, but not including, each lane's limit."""
    return (_hash(keys, turns).astype(np.int64) * limits >> 32).astype(np.int32)
