"""Gram matrices and their linear systems, with sums in a fixed order, unlike BLAS."""

from typing import Any

import numpy as np

from windfirm.jit import Matrix, Vector, inline, kernel, routine
from windfirm.simd.double import LANES, Floats, Lanes, load, multiply_add, splat, total
from windfirm.simd.vectors import has_wide_registers

# Rows in a tile. An odd number of cache lines keeps its columns in different cache sets.
TILE = 31 * LANES


@inline
def padded(width: int) -> int:
    """Round up to the groups of four in which columns are processed."""
    return (width + 3) // 4 * 4


@inline
def load_four(array: Floats, index: int, stride: int) -> Any:
    return (
        load(array, index),
        load(array, index + stride),
        load(array, index + 2 * stride),
        load(array, index + 3 * stride),
    )


@inline
def add_four(factor: Lanes, values: Any, sums: Any) -> Any:
    return (
        multiply_add(factor, values[0], sums[0]),
        multiply_add(factor, values[1], sums[1]),
        multiply_add(factor, values[2], sums[2]),
        multiply_add(factor, values[3], sums[3]),
    )


@routine
def add_gram(tile: Floats, count: int, gram: Floats) -> None:
    """Add the products of a tile's columns, each TILE long, to the lower triangle of `gram`."""
    zero = splat(0.0)
    # Narrow registers hold the sums of one row of `gram`, but not those of four.
    step = 4 if has_wide_registers() else 1
    for j in range(0, len(gram), step):
        for k in range(0, j + 1, 4):
            first = second = third = fourth = (zero, zero, zero, zero)
            for i in range(0, count, LANES):
                right = load_four(tile, k * TILE + i, TILE)
                first = add_four(load(tile, j * TILE + i), right, first)
                if step == 4:
                    second = add_four(load(tile, (j + 1) * TILE + i), right, second)
                    third = add_four(load(tile, (j + 2) * TILE + i), right, third)
                    fourth = add_four(load(tile, (j + 3) * TILE + i), right, fourth)
            for m in range(4):
                gram[j, k + m] += total(first[m])
                if step == 4:
                    gram[j + 1, k + m] += total(second[m])
                    gram[j + 2, k + m] += total(third[m])
                    gram[j + 3, k + m] += total(fourth[m])


@inline
def row_product(matrix: Floats, a: int, b: int, count: int) -> float:
    """Multiply the first `count` entries of two rows."""
    width = matrix.shape[1]
    sums = splat(0.0)
    whole = count - count % LANES
    for i in range(0, whole, LANES):
        sums = multiply_add(load(matrix, a * width + i), load(matrix, b * width + i), sums)
    result = total(sums)
    for i in range(whole, count):
        result += matrix[a, i] * matrix[b, i]
    return result


@kernel
def solve_gram(gram: Matrix[np.float64], right: Vector[np.float64]) -> Floats:
    """Solve by Cholesky from the lower triangle; an undetermined unknown gets 0."""
    size = len(right)
    factor = np.zeros((size + 1, size))
    inverse = np.zeros(size)
    for j in range(size + 1):
        for k in range(j):
            entry = gram[j, k] if j < size else right[k]
            factor[j, k] = (entry - row_product(factor, j, k, k)) * inverse[k]
        if j < size:
            pivot = gram[j, j] - row_product(factor, j, j, j)
            inverse[j] = 1.0 / np.sqrt(pivot) if pivot > 1e-14 * gram[j, j] else 0.0
    solution = np.empty(size)
    for j in range(size - 1, -1, -1):
        solution[j] = factor[size, j] * inverse[j]
        for k in range(j):
            factor[size, k] -= solution[j] * factor[j, k]
    return solution
