"""Normalised discounted cumulative gain, as a function and as a scorer."""

from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from windfirm.ranking.queries import number_queries

Gain = Literal["linear", "exponential"]
Empty = float | Literal["skip"]

# Sums of 2 ** label stay finite below this.
MAX_EXPONENT = 1000


def ndcg(
    y: ArrayLike,
    scores: ArrayLike,
    groups: ArrayLike,
    k: int | None = 5,
    *,
    gain: Gain = "linear",
    empty: Empty = 0.0,
) -> float:
    """Compute the mean NDCG@k over queries.

    Rows of a query with equal scores share their positions, so the result is the
    mean over every way to break the ties and does not depend on row order.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Relevance labels, 0 or more.
    scores : array-like of shape (n_rows,)
        A higher score ranks a row earlier.
    groups : array-like of shape (n_rows,)
        The query id of each row, numbers or text, in any order.
    k : int or None, default=5
        How many positions count. None counts them all.
    gain : {"linear", "exponential"}, default="linear"
        The label itself, as in scikit-learn, or ``2 ** label - 1``, as in LightGBM.
    empty : {0, 1, "skip"}, default=0
        The value of a query with nothing relevant: 0 as in scikit-learn, 1 as in
        LightGBM and XGBoost, or left out of the mean.

    Returns
    -------
    float
        Between 0 and 1; every query has the same weight.

    Examples
    --------
    >>> import windfirm as wf
    >>> round(wf.ndcg([2, 0, 1, 0], [0.9, 0.1, 0.2, 0.7], ["a", "a", "b", "b"]), 4)
    0.8155
    """
    _check_options(k, gain, empty)
    gains, ranked_by = _gains(y, gain), _vector(scores, "scores")
    if len(ranked_by) != len(gains):
        raise ValueError(f"scores has {len(ranked_by)} rows and y has {len(gains)}")
    queries = number_queries(groups, len(gains))
    # NumPy's stable sort is a radix sort on 16 bits or fewer.
    queries = queries.astype(np.min_scalar_type(queries.max()))

    reached = _discounted_gain(gains, ranked_by, queries, k)
    grades = np.minimum(gains, 255).astype(np.uint8)
    ideal = _discounted_gain(gains, grades if (grades == gains).all() else gains, queries, k)
    relevant = ideal > 0
    total = np.minimum(reached[relevant] / ideal[relevant], 1.0).sum()
    if not isinstance(empty, str):
        return float((total + empty * np.count_nonzero(~relevant)) / len(ideal))
    if not relevant.any():
        raise ValueError("no query has a relevant row, so empty='skip' leaves none")
    return float(total / np.count_nonzero(relevant))


def ndcg_scorer(k: int | None = 5, *, gain: Gain = "linear", empty: Empty = 0.0) -> Any:
    """Make a scorer of :func:`ndcg` for cross-validation and parameter searches.

    scikit-learn hands ``groups`` to a scorer only under metadata routing, so that
    must be switched on first.

    Parameters
    ----------
    k, gain, empty
        As in :func:`ndcg`.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, groups=groups)``, which ranks by ``predict``.

    Examples
    --------
    >>> import numpy as np, sklearn, windfirm as wf
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import GroupKFold, cross_val_score
    >>> y, groups = np.arange(12) % 3, np.arange(12) // 3
    >>> with sklearn.config_context(enable_metadata_routing=True):
    ...     cross_val_score(Ridge(), y[:, None], y, scoring=wf.ndcg_scorer(),
    ...                     cv=GroupKFold(2), params={"groups": groups})
    array([1., 1.])
    """
    from sklearn import get_config
    from sklearn.metrics import make_scorer

    _check_options(k, gain, empty)
    # A search turns a scorer's error into NaN and goes on, so refuse before it starts.
    if not get_config()["enable_metadata_routing"]:
        raise RuntimeError(
            "scikit-learn passes query ids to a scorer only under metadata routing; call "
            "sklearn.set_config(enable_metadata_routing=True) before ndcg_scorer()"
        )
    return make_scorer(ndcg, k=k, gain=gain, empty=empty).set_score_request(groups=True)


def _discounted_gain(
    gains: NDArray[np.float64], scores: NDArray[Any], queries: NDArray[Any], k: int | None
) -> NDArray[np.float64]:
    """Compute each query's DCG; a run of tied rows earns its mean gain at each position."""
    order = np.argsort(scores, kind="stable" if scores.itemsize == 1 else None)[::-1]
    order = order[np.argsort(queries[order], kind="stable")]
    queries, scores = queries[order], scores[order]
    new_query = np.r_[True, queries[1:] != queries[:-1]]
    runs = np.flatnonzero(new_query | np.r_[True, scores[1:] != scores[:-1]])
    lengths = np.diff(runs, append=len(order))
    mean_gains = np.add.reduceat(gains[order], runs) / lengths

    run_queries = queries[runs]
    first = runs - np.flatnonzero(new_query)[run_queries]
    depth = int((first + lengths).max())
    depth = depth if k is None else min(k, depth)
    discount_before = np.r_[0.0, np.cumsum(1 / np.log2(np.arange(depth) + 2))]
    discounts = (
        discount_before[np.minimum(first + lengths, depth)]
        - discount_before[np.minimum(first, depth)]
    )
    return np.asarray(np.bincount(run_queries, mean_gains * discounts), dtype=np.float64)


def _check_options(k: Any, gain: Any, empty: Any) -> None:
    if k is not None and (not isinstance(k, Integral) or int(k) < 1):
        raise ValueError(f"k must be a whole number of 1 or more, or None; got {k!r}")
    if gain not in ("linear", "exponential"):
        raise ValueError(f"gain must be 'linear' or 'exponential'; got {gain!r}")
    if empty not in (0, 1, "skip"):
        raise ValueError(f"empty must be 0, 1 or 'skip'; got {empty!r}")


def _vector(values: ArrayLike, name: str) -> NDArray[Any]:
    vector = np.asarray(values)
    if vector.dtype.kind not in "iuf":
        vector = vector.astype(np.float64)
    if vector.ndim != 1 or not len(vector):
        raise ValueError(f"{name} must hold one number a row; got shape {vector.shape}")
    if np.isnan(vector).any():
        raise ValueError(f"{name} is NaN in row {np.isnan(vector).argmax()}; drop that row")
    return vector


def _gains(y: ArrayLike, gain: Gain) -> NDArray[np.float64]:
    labels = _vector(y, "y").astype(np.float64)
    limit = MAX_EXPONENT if gain == "exponential" else np.inf
    outside = (labels < 0) | (labels >= limit)
    if outside.any():
        row = outside.argmax()
        raise ValueError(
            f"y is {labels[row]:g} in row {row}; with {gain} gain, relevance must be "
            f"at least 0 and below {limit}"
        )
    return labels if gain == "linear" else np.exp2(labels) - 1
