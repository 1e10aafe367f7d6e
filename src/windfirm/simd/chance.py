"""Random numbers from SplitMix64, whose whole state is one word of an array."""

from typing import Any

import numpy as np
from numba import types

from windfirm.jit import inline
from windfirm.simd.native import INT64, native

_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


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
