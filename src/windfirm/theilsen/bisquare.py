"""Reweight rows by Tukey's bisquare until a plane settles."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from windfirm.jit import OutVector, Vector, kernel
from windfirm.median.gram import solve_gram
from windfirm.simd.double import Floats
from windfirm.theilsen.columns import find_residuals, weighted_gram

# In scales, where a row's weight reaches 0. This gives 95% efficiency on normal errors.
REACH = 4.685
# The mean square of a standard normal variable under those weights.
NORMAL_SQUARE = 0.828


class Fit(NamedTuple):
    plane: Floats
    scale: float


class Sums(NamedTuple):
    """What one pass over some rows gives."""

    gram: Floats
    mass: float
    loss: float  # the sum of squares in scales for small residuals, and bounded for large ones


def weigh(residual: Floats, weight: Floats | None, scale: float) -> tuple[Floats, float, float]:
    """Return the square roots of the rows' new weights, their old total, and their loss."""
    roots = np.empty(len(residual))
    return roots, *_weigh(residual, np.empty(0) if weight is None else weight, scale, roots)


def measure(columns: Floats, weight: Floats | None, fit: Fit) -> Sums:
    residual = find_residuals(columns, fit.plane[None])[0]
    roots, mass, loss = weigh(residual, weight, fit.scale)
    return Sums(weighted_gram(columns, residual, roots), mass, loss)


def add_up(parts: list[Sums]) -> Sums:
    return Sums._make(map(sum, zip(*parts, strict=True)))


def improve(plane: Floats, gram: Floats) -> Floats:
    """Take the weighted least-squares step that the Gram matrix of the residuals describes."""
    size = len(plane)
    # With this ridge, a direction that no weighted row determines stays as it is.
    matrix = gram[:size, :size].copy()
    matrix.reshape(-1)[:: size + 1] *= 1 + 1e-12
    return plane + solve_gram(matrix, gram[size, :size])


def settle(fit: Fit, sum_rows: Callable[[Fit], Sums], tol: float, most_steps: int = 100) -> Fit:
    """Reweight at a fixed scale until the fitted values move by less than `tol` scales."""
    size = len(fit.plane)
    for _ in range(most_steps):
        sums = sum_rows(fit)
        plane = improve(fit.plane, sums.gram)
        moved = abs(((plane - fit.plane) * sums.gram[size, :size]).sum()) / sums.mass
        fit = Fit(plane, fit.scale)
        if math.sqrt(moved) <= tol * fit.scale:
            break
    return fit


@kernel
def _weigh(
    residual: Vector[np.float64],
    weight: Vector[np.float64],
    scale: float,
    roots: OutVector[np.float64],
) -> tuple[float, float]:
    mass = loss = 0.0
    inverse = 1 / (REACH * scale)
    for i in range(len(residual)):
        own = weight[i] if len(weight) else 1.0
        root = max(0.0, 1 - (residual[i] * inverse) ** 2)
        roots[i] = root * np.sqrt(own) if len(weight) else root
        mass, loss = mass + own, loss + own * (1 - root * root * root)
    return mass, loss * REACH**2 / 3
