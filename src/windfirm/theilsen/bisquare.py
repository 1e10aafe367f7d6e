"""Reweight rows by Tukey's bisquare until a plane and its scale settle."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from windfirm.jit import OutVector, Vector, kernel
from windfirm.median.gram import solve_gram
from windfirm.median.lanes import Floats
from windfirm.theilsen.columns import find_residuals, weighted_gram

# In scales, where a row's weight reaches 0. This gives 95% efficiency on normal errors.
REACH = 4.685
# The scale is a weighted mean square too, with a shorter reach so that near outliers do not
# inflate it. NORMAL_SQUARE is that mean for a standard normal variable.
SCALE_REACH = 4.0


def _normal_square(c):
    r = np.linspace(-c, c, 2001)
    w = (1 - (r / c) ** 2) ** 2 * np.exp(-r * r / 2)
    return float((w * r * r).sum() / w.sum())


NORMAL_SQUARE = _normal_square(SCALE_REACH)
MOST_STEPS = 100


class Fit(NamedTuple):
    plane: Floats
    scale: float


class Sums(NamedTuple):
    """What one pass over some rows gives. Residuals are in units of the scale."""

    gram: Floats
    mass: float
    loss: float  # near the sum of squares for small residuals, and bounded for large ones
    near_mass: float
    near_squares: float


def measure(columns: Floats, weight: Floats | None, fit: Fit) -> Sums:
    residual = find_residuals(columns, fit.plane[None])[0]
    roots = np.empty(len(residual))
    sums = _weigh(
        residual, np.empty(0) if weight is None else weight, fit.scale, SCALE_REACH, roots
    )
    return Sums(weighted_gram(columns, residual, roots), *sums)


def add_up(parts: list[Sums]) -> Sums:
    return Sums(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]


def improve(plane: Floats, gram: Floats) -> Floats:
    """Take the weighted least-squares step that the Gram matrix of the residuals describes."""
    size = len(plane)
    # With this ridge, a direction that no weighted row determines stays as it is.
    matrix = gram[:size, :size].copy()
    matrix.reshape(-1)[:: size + 1] *= 1 + 1e-12
    return plane + solve_gram(matrix, gram[size, :size])


def settle(
    fit: Fit, sum_rows: Callable[[Fit], Sums], n_rows: int, least_scale: float, tol: float
) -> Fit:
    """Update the plane and the scale together until both move by less than `tol` scales."""
    size = len(fit.plane)
    for _ in range(MOST_STEPS):
        sums = sum_rows(fit)
        plane = improve(fit.plane, sums.gram)
        row = sums.mass / n_rows
        freedom = max(sums.near_mass - size * row, row)
        scale = max(fit.scale * math.sqrt(sums.near_squares / freedom / NORMAL_SQUARE), least_scale)
        moved = abs(((plane - fit.plane) * sums.gram[size, :size]).sum()) / sums.mass
        change = math.sqrt(moved) + abs(scale - fit.scale) / 10
        fit = Fit(plane, scale)
        if change <= tol * scale + least_scale / 10:
            break
    return fit


@kernel
def _weigh(
    residual: Vector[np.float64],
    weight: Vector[np.float64],
    scale: float,
    scale_reach: float,
    roots: OutVector[np.float64],
) -> tuple[float, float, float, float]:
    """Write the square roots of the rows' weights, and return the scalars of `Sums`."""
    mass = loss = near_mass = near_squares = 0.0
    inverse = 1 / scale
    for i in range(len(residual)):
        own = weight[i] if len(weight) else 1.0
        square = min((residual[i] * inverse) ** 2, REACH**2)
        root = max(0.0, 1 - square * (1 / REACH**2))
        near = own * max(0.0, 1 - square * (1 / scale_reach**2)) ** 2
        roots[i] = root * np.sqrt(own) if len(weight) else root
        mass, loss = mass + own, loss + own * (1 - root * root * root)
        near_mass, near_squares = near_mass + near, near_squares + near * square
    return mass, loss * REACH**2 / 3, near_mass, near_squares
