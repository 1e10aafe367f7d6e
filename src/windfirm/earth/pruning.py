"""The pruning pass: drop terms one by one, working on the triangular factor alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.basis import Column, dot
from windfirm.earth.targets import Targets
from windfirm.jit import OutCube, OutMatrix, OutVector, kernel


class PruningTrace(NamedTuple):
    """The pruning pass. Entry `i` of each array describes the model of `i + 1` terms.

    Attributes
    ----------
    order : ndarray of int
        That model has the forward pass's terms ``order[: i + 1]``.
    mse, gcv : ndarray of float
    cv_mse : ndarray of float or None
        The error on held-out rows, if `cv` chose the size.
    selected : int
        The number of terms kept.
    """

    order: NDArray[np.int64]
    mse: NDArray[np.float64]
    gcv: NDArray[np.float64]
    cv_mse: NDArray[np.float64] | None
    selected: int


class Path(NamedTuple):
    """Nested least-squares models, by size, in the user's units."""

    order: NDArray[np.int64]
    mse: NDArray[np.float64]
    coefficients: NDArray[np.float64]  # (size, term, output); 0 for a term that is gone


def factorisation(columns: Sequence[Column]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the inverse of the triangular factor, and the outputs' coordinates on the basis."""
    inverse = np.zeros((len(columns), len(columns)))
    for index, column in enumerate(columns):
        inverse[index, : index + 1] = column.triangle
    _invert(inverse)
    return inverse, np.array([column.projection for column in columns]).T.copy()


def in_units(
    mse: NDArray[np.float64], columns: Sequence[Column], targets: Targets
) -> NDArray[np.float64]:
    """Turn sums of squares of the scaled outputs into weighted means in the user's units."""
    total_weight = columns[0].triangle[0] ** 2
    return mse / total_weight / targets.scale / targets.scale


def prune(columns: Sequence[Column], rss: float, targets: Targets) -> Path:
    """Friedman's (1991) algorithm 3. The intercept always stays."""
    n_terms = len(columns)
    order, rises = np.arange(n_terms), np.zeros(n_terms)
    coefficients = np.zeros((n_terms, n_terms, len(targets.shift)))
    _eliminate(*factorisation(columns), order, rises, coefficients)
    coefficients *= np.array([column.scale for column in columns])[:, None] / targets.multiplier
    coefficients[:, 0] += targets.shift
    return Path(order, in_units(rss + rises, columns, targets), coefficients)


@kernel
def _invert(matrix: OutMatrix[np.float64]) -> None:
    """Replace the transpose of an upper triangle by the triangle's inverse."""
    size = len(matrix)
    row = np.zeros(size)
    for i in range(size):
        for j in range(i, size):
            known = dot(row[i:j], matrix[j][i:j])
            row[j] = ((1.0 if i == j else 0.0) - known) / matrix[j, j]
        for j in range(size):
            matrix[i, j] = row[j] if j >= i else 0.0


@kernel
def _eliminate(
    inverse: OutMatrix[np.float64],
    projections: OutMatrix[np.float64],
    order: OutVector[np.int64],
    rises: OutVector[np.float64],
    coefficients: OutCube[np.float64],
) -> None:
    """Drop the cheapest term until one is left.

    A term's row of the inverse is the direction that it alone brings to the basis. Reflecting
    that direction on to the last axis and cutting the axis off leaves the next model's inverse.
    """
    for size in range(len(order), 0, -1):
        cheapest, least = 0, math.inf
        for position in range(size):
            row, cost = inverse[order[position]][:size], 0.0
            for output in range(len(projections)):
                coefficient = dot(row, projections[output])
                coefficients[size - 1, order[position], output] = coefficient
                cost += coefficient * coefficient
            cost /= dot(row, row)
            if position > 0 and cost <= least:
                cheapest, least = position, cost
        if size == 1:
            break
        rises[size - 2] = rises[size - 1] + least
        dropped = order[cheapest]
        for position in range(cheapest, size - 1):
            order[position] = order[position + 1]
        order[size - 1] = dropped

        normal = inverse[dropped][:size]
        normal[size - 1] += math.copysign(math.sqrt(dot(normal, normal)), normal[size - 1])
        twice = 2 / dot(normal, normal)
        for position in range(size - 1 + len(projections)):
            row = (
                projections[position - size + 1]
                if position >= size - 1
                else inverse[order[position]]
            )
            along = twice * dot(normal, row)
            for i in range(size):
                row[i] -= along * normal[i]
