"""Work on the rows of the few features that chosen terms use, beside the data."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.basis import Basis, Column
from windfirm.earth.evaluation import combine
from windfirm.earth.features import FeatureShards
from windfirm.earth.targets import Targets
from windfirm.earth.terms import Term, features_of
from windfirm.runtime import Spread, open_executor

Result = TypeVar("Result")
Columns = dict[int, NDArray[Any]]


def beside_data(
    features: FeatureShards, function: Callable[..., Result], terms: Sequence[Term], *arguments: Any
) -> Result:
    """Return `function(columns, terms, spread, *arguments)`, run on a worker if there are any."""
    executor = features.executor
    columns = {feature: features.column(feature) for feature in features_of(terms)}
    n_jobs = None if executor.remote else executor.width
    result = executor.keep(_with_threads, columns, function, terms, n_jobs, *arguments)
    value = executor.fetch(result)
    executor.release(result)
    return value


def _with_threads(
    columns: Columns,
    function: Callable[..., Result],
    terms: Sequence[Term],
    n_jobs: int | None,
    *arguments: Any,
) -> Result:
    with open_executor(n_jobs, local=True) as executor:
        return function(columns, terms, executor.map, *arguments)


def orthonormalise(
    columns: Columns, terms: Sequence[Term], spread: Spread, targets: Targets
) -> tuple[Basis, list[Column]]:
    """Build the basis of `terms`, leaving out any that those before it span."""
    basis = Basis(targets, len(terms), max(map(len, terms)))
    for feature, values in columns.items():
        basis.load(feature, targets.select(values), spread)
    added = (basis.append(term, basis.register(term), spread) for term in terms)
    return basis, [column for column in added if column]


def least_squares(
    columns: Columns, terms: Sequence[Term], spread: Spread, targets: Targets
) -> tuple[list[Column], float]:
    """Return the QR factorisation of `terms`, and their RSS."""
    basis, added = orthonormalise(columns, terms, spread, targets)
    return added, basis.rss


def predict_rows(
    columns: Columns,
    terms: Sequence[Term],
    _: Spread,
    coefficients: NDArray[np.float64],
    rows: NDArray[np.intp],
) -> NDArray[np.float64]:
    """Return `basis @ coefficients` on some of the training rows."""
    X = np.empty((len(columns), len(rows)))
    for row, values in enumerate(columns.values()):
        X[row] = values[rows]
    position = {feature: row for row, feature in enumerate(columns)}
    renumbered = [tuple(f._replace(feature=position[f.feature]) for f in term) for term in terms]
    return combine(X.T, renumbered, coefficients)
