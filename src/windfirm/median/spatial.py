"""The public spatial median: check the input, run the search and warn if it stops short."""

import warnings
from typing import Any

import numpy as np

from windfirm.median.search import find_median, sample_size
from windfirm.median.weighted import spread_evenly
from windfirm.parameters import check_parameters, number, whole
from windfirm.runtime import open_executor
from windfirm.simd.double import Floats

STOPPING = {"tol": number(0), "max_iter": whole(0)}


def spatial_median(
    points: Any,
    sample_weight: Any = None,
    *,
    tol: float = 1e-8,
    max_iter: int = 300,
    n_jobs: int | None = None,
) -> Floats:
    """Find the position with the least weighted sum of Euclidean distances to the points.

    Parameters
    ----------
    points : array, data frame or Dask collection of shape (n_points, n_dimensions)
        A Dask collection stays on the workers of the active client.
    sample_weight : array of shape (n_points,), optional
        Integer weights act as repeated points.
    tol : float, default=1e-8
        The error to accept, as a share of the typical distance from the median to a point.
    max_iter : int, default=300
        The most passes over the points. Reaching it gives a ``ConvergenceWarning``.
    n_jobs : int, optional
        The number of local threads; all cores by default.

    Returns
    -------
    ndarray of shape (n_dimensions,)

    Examples
    --------
    >>> from windfirm import spatial_median
    >>> spatial_median([[0, 0], [2, 0], [1, 3]]).round(6)
    array([1.     , 0.57735])
    """
    from windfirm.data import Needs, open_dataset
    from windfirm.data.features import find_gaps

    check_parameters({"tol": tol, "max_iter": max_iter}, STOPPING)
    with open_executor(n_jobs) as executor:
        # A pass of its own for NaN and infinity would be a quarter of the time.
        needs = Needs("spatial_median", scans_itself=True)
        data = open_dataset(executor, points, None, sample_weight, needs)
        for column in data.schema.columns:
            if column.kind == "category":
                raise ValueError(
                    f"column {column.name!r} holds text, which has no distances; drop it"
                )
        size = sample_size(data.n_features)
        if data.n_rows <= size:
            sample, weight = executor.fetch(data.take(np.arange(data.n_rows))).X, data.weight
        else:
            rows = (
                np.arange(size) * data.n_rows // size
                if data.weight is None
                else spread_evenly(data.weight, size)
            )
            sample, weight = executor.fetch(data.take(rows)).X, None
        mass = data.n_rows if data.weight is None else data.weight.sum()
        blocks, schema = data.row_blocks(), data.schema

        def refuse() -> None:
            executor.sweep(lambda block: find_gaps(block.X, schema, needs), blocks)

        if max_iter == 0 or not np.isfinite(sample).all():
            refuse()
        found = find_median(executor, blocks, mass, sample, weight, tol, max_iter, refuse)
    if not found.converged:
        warn_unfinished(tol, max_iter)
    return found.position


def warn_unfinished(tol: float, max_iter: int) -> None:
    """Tell the caller's caller that the passes ran out."""
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(
        f"the spatial median did not reach tol={tol} in max_iter={max_iter} passes; "
        "raise either of them",
        ConvergenceWarning,
        stacklevel=3,
    )
