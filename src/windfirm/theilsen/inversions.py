"""Kernels that count and list the pairs of points whose slope lies below a cut.

Points are numbered by x. Sorted by ``y - cut * x``, two of them change places exactly when their
slope is below the cut, so slopes can be counted as inversions without being formed.
"""

from typing import Any

import numpy as np

from windfirm.jit import OutVector, Vector, inline, kernel, routine


@inline
def _split(value: float) -> tuple[float, float]:
    """Dekker's split into halves whose products are exact."""
    spread = 134217729.0 * value
    high = spread - (spread - value)
    return high, value - high


@inline
def _exact_sum(a: float, b: float) -> tuple[float, float]:
    rounded = a + b
    part = rounded - a
    return rounded, (a - (rounded - part)) + (b - part)


@kernel
def fill_heights(
    x: Vector[np.float64],
    y: Vector[np.float64],
    cut: float,
    high: OutVector[np.float64],
    low: OutVector[np.float64],
) -> None:
    """Write ``y - cut * x`` as ``high + low``, precise enough to tell neighbouring cuts apart."""
    cut_high, cut_low = _split(cut)
    for i in range(len(x)):
        x_high, x_low = _split(x[i])
        product = cut * x[i]
        error = cut_high * x_high - product + cut_high * x_low + cut_low * x_high + cut_low * x_low
        height, rest = _exact_sum(y[i], -product)
        high[i], low[i] = _exact_sum(height, rest - error)


@kernel
def pack_keys(
    values: Vector[np.float64], centre: float, index_bits: int, keys: OutVector[np.int64]
) -> None:
    """Write integers that sort like the values' leading bits, and end in their index."""
    floats = keys.view(np.float64)
    for i in range(len(values)):
        floats[i] = values[i] - centre + 0.0
    for i in range(len(values)):
        ordered = keys[i] ^ ((keys[i] >> 63) & 0x7FFFFFFFFFFFFFFF)
        keys[i] = (ordered >> index_bits << index_bits) | i


@kernel
def unpack_keys(
    keys: OutVector[np.int64],
    index_bits: int,
    high: Vector[np.float64],
    low: Vector[np.float64],
    order: OutVector[np.int32],
) -> int:
    """Read the order from sorted keys, and list in `keys` the places that are still in doubt."""
    n_doubtful = start = 0
    for i in range(len(keys)):
        order[i] = keys[i] & ((1 << index_bits) - 1)
    while start < len(keys):
        stop, settled = start + 1, True
        while stop < len(keys) and keys[stop] >> index_bits == keys[start] >> index_bits:
            a, b = order[stop - 1], order[stop]
            settled &= high[a] < high[b] or (high[a] == high[b] and low[a] <= low[b])
            stop += 1
        if not settled:
            for i in range(start, stop):
                keys[n_doubtful] = i
                n_doubtful += 1
        start = stop
    return n_doubtful


@inline
def _count_bits(word: Any) -> int:
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56)))


@routine
def _empty_set(size: int) -> tuple[Any, Any]:
    """A set of integers: one bit each, under a binary tree that counts its left branches."""
    n_words = 1
    while 64 * n_words < size:
        n_words *= 2
    return np.zeros(n_words, dtype=np.uint64), np.zeros(n_words, dtype=np.int32)


@inline
def _insert(words: Any, left: Any, value: int) -> int:
    """Add a value, and return how many smaller ones the set holds."""
    bit = np.uint64(1) << np.uint64(value & 63)
    smaller = _count_bits(words[value >> 6] & (bit - np.uint64(1)))
    words[value >> 6] |= bit
    node = len(words) + (value >> 6)
    while node > 1:
        right, node = node & 1, node >> 1
        count = left[np.uint64(node)]
        smaller += count * right
        left[np.uint64(node)] = count + 1 - right
    return smaller


@inline
def _member(words: Any, left: Any, rank: int) -> int:
    """Return the value that has `rank` smaller ones in the set."""
    node = 1
    while node < len(words):
        count = left[np.uint64(node)]
        right = int(rank >= count)
        rank, node = rank - count * right, 2 * node + right
    word, place = words[node - len(words)], 0
    for width in (32, 16, 8, 4, 2, 1):
        count = _count_bits((word >> np.uint64(place)) & np.uint64((1 << width) - 1))
        right = int(rank >= count)
        rank, place = rank - count * right, place + width * right
    return 64 * (node - len(words)) + place


@kernel
def count_inversions(order: Vector[np.int32], by_point: OutVector[np.int32]) -> int:
    """Count the pairs out of order; unless `by_point` is empty, also each point's."""
    words, left = _empty_set(len(order))
    count = 0
    for place in range(len(order)):
        point = np.int64(order[place])
        smaller = _insert(words, left, point)
        count += place - smaller
        if len(by_point):
            by_point[point] = place + point - 2 * smaller
    return count


@kernel
def weigh_inversions(order: Vector[np.int32], weight: Vector[np.float64]) -> float:
    """Sum the products of weights over the pairs out of order."""
    size = 1
    while size < len(order):
        size *= 2
    right = np.zeros(size)
    mass = lost = 0.0
    for point in order:
        node, own, greater = size + np.int64(point), weight[point], 0.0
        while node > 1:
            side, node = node & 1, node >> 1
            greater += right[np.uint64(node)] * (1 - side)
            right[np.uint64(node)] += own * side
        mass, error = _exact_sum(mass, own * greater)
        lost += error
    return mass + lost


@kernel
def pick_inversions(
    first: Vector[np.int32],
    second: Vector[np.int32],
    picks: Vector[np.int64],
    one: OutVector[np.int32],
    other: OutVector[np.int32],
) -> int:
    """Number the pairs on which two orders differ, and list the sorted `picks` among them."""
    rank = np.empty(len(first), dtype=np.int32)
    for place in range(len(first)):
        rank[first[place]] = place
    words, left = _empty_set(len(first))
    passed = found = 0
    for place in range(len(second)):
        smaller = _insert(words, left, np.int64(rank[second[place]]))
        while found < len(picks) and picks[found] < passed + place - smaller:
            one[found] = second[place]
            other[found] = _member(words, left, smaller + 1 + picks[found] - passed)
            found += 1
        passed += place - smaller
    for i in range(found):
        other[i] = first[other[i]]
    return found


@kernel
def find_nearest_slopes(
    x: Vector[np.float64],
    y: Vector[np.float64],
    order: Vector[np.int32],
    below: OutVector[np.float64],
    above: OutVector[np.float64],
) -> None:
    """Narrow each point's bounds to its nearest slopes on either side of the order's cut.

    They are its tangents to the convex hulls of the points before it and after it, which
    Andrew's monotone chain finds on the way.
    """
    chain = np.empty(len(order), dtype=np.int32)
    for sweep in range(4):
        forward, turn = sweep < 2, 1.0 - 2.0 * (sweep & 1)
        length = 0
        for place in range(len(order)):
            point = order[place if forward else len(order) - 1 - place]
            while length > 1:
                a, b = chain[length - 2], chain[length - 1]
                cross = (x[b] - x[a]) * (y[point] - y[b]) - (y[b] - y[a]) * (x[point] - x[b])
                if turn * cross < 0:
                    break
                length -= 1
            run = x[chain[length - 1]] - x[point] if length else 0.0
            if run != 0:
                slope = (y[chain[length - 1]] - y[point]) / run
                if (run > 0) == forward:
                    below[point] = max(below[point], slope)
                else:
                    above[point] = min(above[point], slope)
            chain[length] = point
            length += 1
