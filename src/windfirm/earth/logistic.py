"""Fit class probabilities to a basis: logistic regression, or its multinomial form."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.basis import dot
from windfirm.earth.descent import minimise
from windfirm.earth.pruning import factorisation
from windfirm.earth.refit import Columns, orthonormalise
from windfirm.earth.targets import Targets
from windfirm.earth.terms import Term
from windfirm.jit import OutMatrix, Vector, kernel
from windfirm.runtime import Spread

# On the variance of the log-odds: a prior with a standard deviation of about 30, which only
# separable classes notice.
RIDGE = 1e-3
_BLOCK_ROWS = 256
_TASK_PRODUCTS = 2**19


def fit_logistic(
    columns: Columns, terms: Sequence[Term], spread: Spread, targets: Targets
) -> NDArray[np.float64]:
    """Return the coefficients of the log-odds, shaped (terms, outputs).

    The search runs on the orthonormal basis, where the problem is as round as it can cheaply be.
    """
    n_outputs, n_rows = len(targets.shift), len(targets.y)
    basis, added = orthonormalise(
        columns, terms, spread, targets._replace(shift=np.zeros(0), multiplier=np.zeros(0))
    )
    vectors, root_weight = basis.vectors[: basis.size], added[0].triangle[0]
    weight = np.ones(n_rows) if targets.weight is None else targets.weight
    stretch, shares = root_weight / np.sqrt(weight), weight / root_weight**2
    labels = targets.y.astype(np.int32, copy=False)
    step = max(4 * _BLOCK_ROWS, _TASK_PRODUCTS // (basis.size * n_outputs))

    def objective(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        point = flat.reshape(basis.size, n_outputs)

        def part(start: int) -> tuple[float, NDArray[np.float64]]:
            gradient = np.zeros_like(point)
            stop = min(start + step, n_rows)
            return _loss(vectors, stretch, shares, labels, point, start, stop, gradient), gradient

        gradient = RIDGE / n_rows * point
        loss = np.cumsum(gradient * point)[-1] / 2
        for part_loss, part_gradient in spread(part, range(0, n_rows, step)):
            loss += part_loss
            gradient += part_gradient
        return loss, gradient.ravel()

    point = minimise(objective, basis.size * n_outputs, max(4, n_outputs))
    inverse, _ = factorisation(added)
    solved = np.zeros((basis.size, n_outputs))
    for direction, amounts in zip(inverse.T, point.reshape(solved.shape), strict=True):
        solved += direction[:, None] * amounts
    coefficients = np.zeros((len(terms), n_outputs))
    for column, own in zip(added, solved, strict=True):
        coefficients[terms.index(column.term)] = own * column.scale * root_weight
    return coefficients


@kernel
def _loss(
    vectors: OutMatrix[np.float64],
    stretch: Vector[np.float64],
    shares: Vector[np.float64],
    labels: Vector[np.int32],
    point: OutMatrix[np.float64],
    start: int,
    stop: int,
    gradient: OutMatrix[np.float64],
) -> float:
    """Return these rows' part of the mean log loss, and add their part of its gradient.

    With one output, the first class has a score of 0 and no coefficients.
    """
    n_terms, n_outputs = point.shape
    first_free = 1 if n_outputs == 1 else 0
    scores = np.zeros((first_free + n_outputs, _BLOCK_ROWS))
    loss = 0.0
    for first in range(start, stop, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, stop - first)
        for label in range(len(scores)):
            own = scores[label]
            for i in range(size):
                own[i] = 0.0
            for term in range(n_terms if label >= first_free else 0):
                amount, values = point[term, label - first_free], vectors[term][first:]
                for i in range(size):
                    own[i] += amount * values[i]
        for i in range(size):
            row, top, total = first + i, -math.inf, 0.0
            for label in range(len(scores)):
                top = max(top, scores[label, i])
            margin = (top - scores[labels[row], i]) * stretch[row]
            for label in range(len(scores)):
                behind = min((top - scores[label, i]) * stretch[row], 50.0)
                scores[label, i] = math.exp(-behind) if behind > 0 else 1.0
                total += scores[label, i]
            loss += shares[row] * (margin + math.log(total))
            scores[labels[row], i] -= total
            pull = shares[row] * stretch[row] / total
            for label in range(len(scores)):
                scores[label, i] *= pull
        for term in range(n_terms):
            for output in range(n_outputs):
                gradient[term, output] += dot(
                    scores[first_free + output][:size], vectors[term][first:]
                )
    return loss
