"""Kernels that count and list the pairs of points whose slope lies below a cut.

Points are numbered by x. Sorted by ``y - cut * x``, two of them change places exactly when their
slope is below the cut, so slopes can be counted as inversions without being formed.
"""

from typing import Any

import numpy as np

from windfirm.jit import OutMatrix, OutVector, Vector, inline, kernel, routine
from windfirm.simd.chance import share_at
from windfirm.simd.single import count_bits
from windfirm.theilsen.heights import exact_sum


@routine
def _set_of(members: Any, size: int) -> tuple[Any, Any]:
    """A set of integers: one bit each, under a binary tree that counts its left branches."""
    n_words = 1
    while 64 * n_words < size:
        n_words *= 2
    words, counts = np.zeros(n_words, dtype=np.uint64), np.zeros(2 * n_words, dtype=np.int32)
    for value in members:
        words[np.uint64(value >> 6)] |= np.uint64(1) << np.uint64(value & 63)
    for word in range(n_words):
        counts[n_words + word] = count_bits(words[word])
    _keep_one_side(counts, 0)
    return words, counts


@inline
def _keep_one_side(tree: Any, side: int) -> None:
    """Give each inner node the sum of the leaves under its left (0) or right (1) branch."""
    for node in range(len(tree) // 2 - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]
    for node in range(1, len(tree) // 2):
        tree[node] = tree[2 * node + side]


@inline
def _insert(words: Any, left: Any, value: int) -> int:
    """Add a value, and return how many smaller ones the set holds."""
    bit = np.uint64(1) << np.uint64(value & 63)
    smaller = count_bits(words[value >> 6] & (bit - np.uint64(1)))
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
        count = count_bits((word >> np.uint64(place)) & np.uint64((1 << width) - 1))
        right = int(rank >= count)
        rank, place = rank - count * right, place + width * right
    return 64 * (node - len(words)) + place


@kernel
def count_inversions(
    order: Vector[np.int32], start: int, stop: int, by_place: OutVector[np.int32]
) -> int:
    """Count the pairs out of order whose later place lies from `start` to `stop`.

    Unless `by_place` is empty, also count all such pairs of the point in each of those places.
    """
    words, left = _set_of(order[:start], len(order))
    count = 0
    for place in range(start, stop):
        point = np.int64(order[np.uint64(place)])
        smaller = _insert(words, left, point)
        count += place - smaller
        if len(by_place):
            by_place[np.uint64(place)] = place + point - 2 * smaller
    return count


@kernel
def weigh_inversions(
    order: Vector[np.int32], start: int, stop: int, weight: Vector[np.float64]
) -> float:
    """Sum the products of weights over the pairs that `count_inversions` counts."""
    size = 1
    while size < len(order):
        size *= 2
    right = np.zeros(2 * size)
    for point in order[:start]:
        right[size + point] = weight[point]
    _keep_one_side(right[: 2 * size if start else 0], 1)
    mass = lost = 0.0
    for point in order[start:stop]:
        node, own, greater = size + np.int64(point), weight[point], 0.0
        while node > 1:
            side, node = node & 1, node >> 1
            greater += right[np.uint64(node)] * (1 - side)
            right[np.uint64(node)] += own * side
        mass, error = exact_sum(mass, own * greater)
        lost += error
    return mass + lost


@kernel
def scatter(order: Vector[np.int32], by_place: Vector[np.int32], out: OutVector[np.int32]) -> None:
    """Give each point the number at its place in `order`."""
    for i in range(len(order)):
        out[np.uint64(order[i])] = by_place[i]


@kernel
def pick_inversions(
    order: Vector[np.int32],
    start: int,
    stop: int,
    step: float,
    seed: np.uint64,
    pairs: OutMatrix[np.int32],
) -> int:
    """List every `step`th of the pairs that `count_inversions` counts, and return their number.

    Each place starts from a random pair of its own, so that the runs do not matter.
    """
    words, left = _set_of(order[:start], len(order))
    found = 0
    for place in range(start, stop):
        point = np.int64(order[np.uint64(place)])
        smaller = _insert(words, left, point)
        pick = share_at(seed, place) * step if step > 1 else 0.0
        while pick < place - smaller and found < pairs.shape[1]:
            pairs[0, found], pairs[1, found] = point, _member(words, left, smaller + 1 + int(pick))
            found, pick = found + 1, pick + step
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
