"""Evaluate basis functions, and sums of them, on rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.terms import (
    CUBIC,
    END,
    GAP,
    HIGH,
    HINGE,
    HINGE_SLOPE,
    KNOT,
    LINE,
    LINE_SLOPE,
    LOW,
    MISSING_LEVEL,
    ROW,
    SCALE,
    SHAPE,
    SIGN,
    SUBSET,
    Term,
    TermTable,
    features_of,
)
from windfirm.jit import Matrix, OutCube, OutMatrix, OutVector, Strided, Vector, kernel, routine
from windfirm.runtime import open_executor

BLOCK_ROWS = 256
TASK_PRODUCTS = 2**21


@routine
def evaluate(
    factors: OutCube[np.float64],
    members: OutVector[np.bool_],
    term: int,
    columns: OutMatrix[np.float64],
    start: int,
    out: OutVector[np.float64],
) -> None:
    """Fill `out` with the values of a term on the rows from `start`."""
    size = len(out)
    for i in range(size):
        out[i] = 1.0
    for position in range(factors.shape[1]):
        factor = factors[term, position]
        shape, sign, knot, scale = factor[SHAPE], factor[SIGN], factor[KNOT], factor[SCALE]
        if shape == END:
            break
        x = columns[int(factor[ROW])][start : start + size]
        if shape == HINGE:
            for i in range(size):
                beyond = (x[i] - knot) * (sign * scale)
                out[i] *= beyond if beyond > 0 else 0.0
        elif shape == LINE:
            for i in range(size):
                out[i] *= (x[i] - knot) * scale if x[i] == x[i] else 0.0
        elif shape == GAP or shape == LINE_SLOPE:  # noqa: SIM109
            wanted = shape == GAP and sign > 0
            for i in range(size):
                out[i] *= 1.0 if (x[i] != x[i]) == wanted else 0.0
        elif shape == SUBSET:
            first, count = int(factor[LOW]), int(factor[HIGH])
            for i in range(size):
                place = int(x[i]) - MISSING_LEVEL if x[i] == x[i] else 0
                inside = 0 <= place < count and members[first + place]
                out[i] *= 1.0 if inside == (sign > 0) else 0.0
        elif shape == HINGE_SLOPE:
            for i in range(size):
                out[i] *= sign if (x[i] >= knot if sign > 0 else x[i] < knot) else 0.0
        else:
            # Friedman's (1991) truncated cubic, with its interval mapped to [0, 1].
            origin = factor[LOW] if sign > 0 else factor[HIGH]
            width = factor[HIGH] - factor[LOW]
            corner = (knot - origin) * sign / width
            square, cube = 2 - 3 * corner, 2 * corner - 1
            for i in range(size):
                along = (x[i] - origin) * sign / width
                s = (along if along < 1 else 1.0) if along > 0 else 0.0
                if shape == CUBIC:
                    inner = width * s * s * (square + cube * s)
                    out[i] *= scale * ((x[i] - knot) * sign if along > 1 else inner)
                else:
                    out[i] *= sign * s * (2 * square + 3 * cube * s)


@routine
def _combine(
    X: Any,
    features: Vector[np.int64],
    factors: OutCube[np.float64],
    members: OutVector[np.bool_],
    coefficients: Matrix[np.float64],
    out: OutMatrix[np.float64],
) -> None:
    """Sum the terms with `coefficients`, or give each its own column if there are none."""
    n_terms, n_sums = coefficients.shape
    columns = np.empty((len(features), BLOCK_ROWS))
    sums = np.empty((out.shape[1] + 1, BLOCK_ROWS))
    for start in range(0, len(X), BLOCK_ROWS):
        size = min(BLOCK_ROWS, len(X) - start)
        block, target = X[start : start + size], out[start : start + size]
        for i in range(size):
            for row in range(len(features)):
                columns[row, i] = block[i, np.uint64(features[row])]
        for output in range(n_sums):
            for i in range(size):
                sums[output, i] = 0.0
        for term in range(n_terms):
            values = sums[n_sums if n_sums else term][:size]
            evaluate(factors, members, term, columns, 0, values)
            for output in range(n_sums):
                coefficient, total = coefficients[term, output], sums[output]
                for i in range(size):
                    total[i] += coefficient * values[i]
        for i in range(size):
            for output in range(out.shape[1]):
                target[i, output] = sums[output, i]


@kernel
def _combine_double(
    X: Strided[np.float64],
    features: Vector[np.int64],
    factors: OutCube[np.float64],
    members: OutVector[np.bool_],
    coefficients: Matrix[np.float64],
    out: OutMatrix[np.float64],
) -> None:
    _combine(X, features, factors, members, coefficients, out)


@kernel
def _combine_single(
    X: Strided[np.float32],
    features: Vector[np.int64],
    factors: OutCube[np.float64],
    members: OutVector[np.bool_],
    coefficients: Matrix[np.float64],
    out: OutMatrix[np.float64],
) -> None:
    _combine(X, features, factors, members, coefficients, out)


def combine(
    X: NDArray[Any],
    terms: Sequence[Term],
    coefficients: NDArray[np.float64] | None,
    n_jobs: int | None = 1,
    slope_in: int | None = None,
) -> NDArray[np.float64]:
    """Return `basis @ coefficients` on the rows of X, or the basis itself without coefficients.

    With `slope_in`, each term must have a slope in that feature, and stands for its derivative.
    """
    features = features_of(terms)
    table = TermTable.of(terms, features, slope_in)
    if coefficients is None:
        coefficients = np.empty((len(terms), 0))
    out = np.empty((len(X), coefficients.shape[1] or len(terms)))
    run = _combine_single if X.dtype == np.float32 else _combine_double
    arguments = np.array(features, np.int64), table.factors, table.members, coefficients
    rows = max(BLOCK_ROWS, TASK_PRODUCTS // max(1, coefficients.size, len(terms)))

    def fill(start: int) -> None:
        run(X[start : start + rows], *arguments, out[start : start + rows])

    with open_executor(n_jobs if len(X) > rows else 1, local=True) as executor:
        executor.map(fill, range(0, len(X), rows))
    return out
