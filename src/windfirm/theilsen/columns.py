"""Kernels on the design matrix. It is stored by column, with the target last."""

from typing import NamedTuple

import numpy as np

from windfirm.jit import Matrix, OutMatrix, Strided, Vector, kernel, routine
from windfirm.median.gram import TILE, add_gram, padded, row_product
from windfirm.simd.double import LANES, Floats, zeros

# Scaled values are cut here so that sums of their squares stay finite.
FAR = 1e100
# A column depends on earlier ones when less than this share of its length is new. That is
# above the rounding error of float32 data.
DEPENDENT = 1e-6

INTERCEPT = -1
NUMBER = -1


class Terms(NamedTuple):
    """How each column of the design matrix, and last the target, comes from the data."""

    feature: Vector[np.int64]  # or INTERCEPT; none for the target
    level: Vector[np.int64]  # the level that the column marks, or NUMBER
    centre: Vector[np.float64]
    scale: Vector[np.float64]


@kernel
def fill_columns(
    X: Strided[np.float64], y: Vector[np.float64], terms: Terms, out: OutMatrix[np.float64]
) -> None:
    """Expand levels to indicators, centre and scale."""
    n_terms = len(terms.feature)
    for start in range(0, len(y), TILE):
        stop = min(start + TILE, len(y))
        for j in range(n_terms + 1):
            column = out[j, start:stop]
            if j == n_terms:
                for i in range(len(column)):
                    column[i] = y[np.uint64(start + i)]
            elif terms.feature[j] == INTERCEPT:
                for i in range(len(column)):
                    column[i] = 1.0
            else:
                values = X[start:stop, terms.feature[j]]
                for i in range(len(column)):
                    column[i] = values[i]
                level = terms.level[j]
                if level != NUMBER:
                    for i in range(len(column)):
                        column[i] = 1.0 if column[i] == level else 0.0
            centre, scale = terms.centre[j], terms.scale[j]
            if centre != 0 or scale != 1:
                for i in range(len(column)):
                    column[i] = max(-FAR, min(FAR, (column[i] - centre) / scale))


@routine
def add_multiple(factor: float, source: Floats, target: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel
def find_residuals(columns: Matrix[np.float64], planes: Matrix[np.float64]) -> Floats:
    """Return one row of residuals for each row of coefficients."""
    n_rows = columns.shape[1]
    residuals = np.zeros((len(planes), n_rows))
    for start in range(0, n_rows, 4 * TILE):
        stop = min(start + 4 * TILE, n_rows)
        for m in range(len(planes)):
            for j in range(len(columns)):
                factor = -planes[m, j] if j < planes.shape[1] else 1.0
                if factor != 0:
                    add_multiple(factor, columns[j, start:stop], residuals[m, start:stop])
    return residuals


@kernel
def weighted_gram(
    columns: Matrix[np.float64], residual: Vector[np.float64], root_weight: Vector[np.float64]
) -> Floats:
    """Return the lower triangle of the Gram matrix, with `residual` in the target's place."""
    width, n_rows = columns.shape
    tile = zeros(padded(width) * TILE)
    gram = np.zeros((padded(width), padded(width)))
    for start in range(0, n_rows, TILE):
        stop = min(start + TILE, n_rows)
        roots = root_weight[start:stop]
        for j in range(width):
            source = columns[j, start:stop] if j < width - 1 else residual[start:stop]
            target = tile[j * TILE : (j + 1) * TILE]
            for i in range(len(roots)):
                target[i] = source[i] * roots[i]
            for i in range(len(roots), min(TILE, len(roots) + LANES)):
                target[i] = 0.0
        add_gram(tile, stop - start, gram)
    return gram


@kernel
def orthogonalise(columns: OutMatrix[np.float64], n_rows: int, j: int, length: float) -> bool:
    """Take column `j` out of the later ones, unless it depends on the earlier ones.

    This is one step of modified Gram–Schmidt. Entries past `n_rows` are carried along.
    """
    square = row_product(columns, j, j, n_rows)
    if square <= (DEPENDENT * length) ** 2:
        return False
    for later in range(j + 1, len(columns)):
        add_multiple(-row_product(columns, j, later, n_rows) / square, columns[j], columns[later])
    return True
