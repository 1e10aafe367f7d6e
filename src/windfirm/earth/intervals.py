"""Prediction intervals from a second model, of the size of the held-out errors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.driver import Fold, Problem, fit_model, held_out_residuals
from windfirm.earth.evaluation import combine
from windfirm.earth.refit import beside_data, predict_rows
from windfirm.earth.terms import Term

N_QUANTILES = 2001
_FLOOR = 0.1  # of the mean absolute error
_PENALTY = 6.0  # absolute errors are skewed, and GCV's usual penalty overfits them


class Noise(NamedTuple):
    """The expected absolute error as a function of X, and the errors' quantiles in that unit."""

    terms: list[Term]
    coefficients: NDArray[np.float64]  # (terms, outputs)
    floor: NDArray[np.float64]  # (outputs,)
    quantiles: NDArray[np.float64]  # (N_QUANTILES, outputs), evenly spaced from 0 to 1

    def offsets(self, X: NDArray[Any], coverage: float, n_jobs: int | None) -> list[Any]:
        """Return how far the lower and the upper bound lie from the prediction."""
        size = np.maximum(combine(X, self.terms, self.coefficients, n_jobs), self.floor)
        levels = np.linspace(0, 1, len(self.quantiles))
        return [
            size * [np.interp(level, levels, own) for own in self.quantiles.T]
            for level in ((1 - coverage) / 2, (1 + coverage) / 2)
        ]


def fit_noise(problem: Problem, folds: Sequence[Fold], size: int | None) -> Noise:
    """Model the errors of fits that did not see the rows, which in-sample errors understate."""
    residuals, held_out = np.zeros(problem.y.shape), np.zeros(len(problem.y), np.bool_)
    for rows, errors in held_out_residuals(problem, folds, size):
        residuals[rows], held_out[rows] = errors, True
    problem = problem.on(np.flatnonzero(held_out))
    assert problem.weight is not None
    rows = np.flatnonzero(problem.weight)
    weight = problem.weight[rows]

    # Each output has the same say, whatever its units.
    mean = np.cumsum(np.abs(residuals[rows]) * weight[:, None], axis=0)[-1] / np.cumsum(weight)[-1]
    mean = np.maximum(mean, np.finfo(np.float64).tiny / _FLOOR)
    rules = problem.rules._replace(
        max_degree=1, penalty=_PENALTY, enable_pruning=True, smooth=False, thresh=0.001
    )
    even = np.full(len(mean), 1 / len(mean))
    model = fit_model(problem._replace(rules=rules, y=np.abs(residuals) / mean, output_weight=even))
    coefficients = model.coefficients * mean

    expected = beside_data(problem.features, predict_rows, model.terms, coefficients, rows)
    scaled = residuals[rows] / np.maximum(expected, _FLOOR * mean)
    quantiles = np.column_stack([_quantiles(own, weight) for own in scaled.T])
    return Noise(model.terms, coefficients, _FLOOR * mean, quantiles)


def _quantiles(values: NDArray[np.float64], weight: NDArray[np.float64]) -> NDArray[np.float64]:
    order = np.argsort(values, kind="stable")
    reached = np.cumsum(weight[order])
    # A new error falls below the i-th of n with chance i / (n + 1).
    levels = reached / (reached[-1] * (1 + 1 / len(values)))
    return np.interp(np.linspace(0, 1, N_QUANTILES), levels, values[order])
