"""Fit one model: grow the basis, prune it to the best size, and smooth it if asked."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.features import FeatureShards
from windfirm.earth.forward import ForwardTrace, Grown, forward_pass
from windfirm.earth.pruning import PruningTrace, in_units, prune
from windfirm.earth.refit import Columns, beside_data, least_squares, predict_rows
from windfirm.earth.rules import Rules
from windfirm.earth.smoothing import smooth
from windfirm.earth.stopping import EXACT_FIT
from windfirm.earth.targets import Targets
from windfirm.earth.terms import Term
from windfirm.runtime import Spread

Rows = NDArray[np.intp]
Fold = tuple[Rows, Rows]
_SCORED_CELLS = 2**20


class Problem(NamedTuple):
    """Everything that a fit depends on."""

    features: FeatureShards
    rules: Rules
    y: NDArray[Any]  # (rows, outputs) numbers, or (rows,) class indices
    weight: NDArray[np.float64] | None
    output_weight: NDArray[np.float64]  # sums to 1

    def targets(self) -> Targets:
        """Prepare the outputs."""
        return Targets.of(self.y, self.weight, self.output_weight)

    def on(self, rows: Rows) -> "Problem":
        """Return the problem in which only `rows` count."""
        weight = np.bincount(rows, minlength=len(self.y)).astype(np.float64)
        if self.weight is not None:
            weight *= self.weight
        if not weight.any():
            raise ValueError("a fold of cv has no rows of positive weight; use fewer folds")
        return self._replace(weight=weight)


class Model(NamedTuple):
    """A fitted model, in the user's units."""

    terms: list[Term]
    coefficients: NDArray[np.float64]  # (terms, outputs)
    mse: float
    gcv: float
    forward: ForwardTrace
    pruning: PruningTrace
    extents: dict[int, tuple[float, float, float]]


def fit_model(problem: Problem, folds: Sequence[Fold] = (), size: int | None = None) -> Model:
    """Fit with `size` terms, or else the number that `folds` find best, or else GCV's choice."""
    features, rules, targets = problem.features, problem.rules, problem.targets()
    grown = forward_pass(features, rules, targets)
    path = prune(grown.columns, grown.rss, targets)
    n_rows, n_terms = len(targets.y), len(grown.columns)
    sizes = np.arange(1, n_terms + 1)

    cv_mse = _cross_validate(problem, folds, n_terms) if folds else None
    if size is None and rules.enable_pruning:
        # With the floor, an exact fit keeps no terms that only fit rounding errors.
        floor = EXACT_FIT * path.mse[0]
        error = (
            rules.gcv(path.mse + floor, sizes, n_rows) if cv_mse is None else cv_mse + floor * sizes
        )
        size = 1 + int(error[: rules.max_kept_terms].argmin())
    size = min(size or n_terms, n_terms, rules.max_kept_terms)
    pruning = PruningTrace(path.order, path.mse, rules.gcv(path.mse, sizes, n_rows), cv_mse, size)

    kept = sorted(path.order[:size].tolist())
    terms = [grown.columns[index].term for index in kept]
    coefficients, mse = path.coefficients[size - 1, kept], float(path.mse[size - 1])
    if rules.smooth:
        columns, rss = beside_data(features, least_squares, smooth(terms, grown.extents), targets)
        terms, smoothed = [column.term for column in columns], prune(columns, rss, targets)
        coefficients, mse = smoothed.coefficients[-1].copy(), float(smoothed.mse[-1])
    gcv = rules.gcv(mse, len(terms), n_rows)
    return Model(
        terms, coefficients, mse, gcv, _trace(grown, rules, targets), pruning, grown.extents
    )


def held_out_residuals(problem: Problem, folds: Sequence[Fold], size: int | None) -> Iterator[Any]:
    """Yield each fold's held-out rows, and their residuals from a fit to its other rows."""
    for train, test in folds:
        model = fit_model(problem.on(train), size=size)
        fitted = beside_data(problem.features, predict_rows, model.terms, model.coefficients, test)
        yield test, problem.y[test] - fitted


def _trace(grown: Grown, rules: Rules, targets: Targets) -> ForwardTrace:
    falls = [math.hypot(*column.projection.tolist()) ** 2 for column in grown.columns[:0:-1]]
    rss = grown.rss + np.array([*accumulate(falls, initial=0.0)][::-1])
    mse = in_units(rss, grown.columns, targets)
    gcv = rules.gcv(mse, np.arange(1, len(mse) + 1), len(targets.y))
    terms = [column.term for column in grown.columns]
    return ForwardTrace(terms, np.array(grown.steps), mse, gcv, grown.stop_reason)


def _cross_validate(problem: Problem, folds: Sequence[Fold], n_terms: int) -> NDArray[np.float64]:
    """Return the held-out MSE of each size. A fold that stops short repeats its largest model."""
    errors, total_weight = np.zeros(n_terms), 0.0
    for train, test in folds:
        targets = problem.on(train).targets()
        grown = forward_pass(problem.features, problem.rules, targets)
        coefficients = prune(grown.columns, grown.rss, targets).coefficients[:n_terms]
        terms = [column.term for column in grown.columns]
        weight = np.ones(len(test)) if problem.weight is None else problem.weight[test]
        held_out = test, problem.y[test], weight, problem.output_weight
        sums = beside_data(problem.features, _path_errors, terms, coefficients, *held_out)
        errors += sums[np.minimum(np.arange(n_terms), len(sums) - 1)]
        total_weight += np.cumsum(weight)[-1]
    if not total_weight:
        raise ValueError("the held-out rows of cv all have weight 0; use another splitter")
    return errors / total_weight


def _path_errors(
    columns: Columns,
    terms: Sequence[Term],
    spread: Spread,
    coefficients: NDArray[np.float64],
    rows: Rows,
    y: NDArray[Any],
    weight: NDArray[np.float64],
    output_weight: NDArray[np.float64],
) -> NDArray[np.float64]:
    n_sizes, n_terms, n_outputs = coefficients.shape
    side_by_side = coefficients.transpose(1, 0, 2).reshape(n_terms, -1)
    step = max(1, _SCORED_CELLS // (n_sizes * n_outputs))

    def block_errors(start: int) -> NDArray[np.float64]:
        block = slice(start, start + step)
        fitted = predict_rows(columns, terms, spread, side_by_side, rows[block])
        truth = (
            y[block] if y.ndim == 2 else y[block, None] == np.arange(n_outputs) + (n_outputs == 1)
        )
        squares = np.square(fitted.reshape(-1, n_sizes, n_outputs) - truth[:, None])
        # Cumulative sums have one order, whatever the memory layout.
        by_row = np.cumsum(squares * output_weight, axis=2)[:, :, -1] * weight[block, None]
        return np.cumsum(by_row, axis=0)[-1].copy()

    return np.cumsum(spread(block_errors, range(0, len(rows), step)), axis=0)[-1]
