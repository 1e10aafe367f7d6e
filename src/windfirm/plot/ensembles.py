"""Pictures of forests and bagged models: importances, and score against size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator

from windfirm.ranking import ndcg

# A metric can cost more than a tree, and a curve shows no more points than this.
MAX_POINTS = 120


def importances(model: Any, *, top: int | None = 20, ax: Any = None) -> Any:
    """Draw a model's ``feature_importances_`` as bars, the largest on top.

    Parameters
    ----------
    model : fitted estimator
        A forest, an Earth model, or any other with ``feature_importances_``.
    top : int or None, default=20
        How many features to show; None shows all.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import windfirm as wf
    >>> forest = wf.ExtraTreesRegressor(5).fit([[0, 1], [0, 2], [0, 3]], [1, 2, 3])
    >>> [label.get_text() for label in wf.plot.importances(forest).get_yticklabels()]
    ['x1', 'x0']
    """
    if top is not None and top < 1:
        raise ValueError(f"top must be 1 or more, or None; got {top}")
    values = np.asarray(model.feature_importances_)
    names = getattr(model, "feature_names_in_", [f"x{index}" for index in range(len(values))])
    shown = np.argsort(-values, kind="stable")[:top]
    if ax is None:
        ax = plt.subplots(figsize=(6.4, 1.2 + 0.25 * len(shown)), layout="constrained")[1]
    ax.barh(range(len(shown)), values[shown])
    labels = [name if len(name := names[i]) <= 40 else f"{name[:39]}…" for i in shown]
    ax.set_yticks(range(len(shown)), labels, parse_math=False)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    rest = f" (the top {len(shown)} of {len(values)} features)" * (len(shown) < len(values))
    ax.set_xlabel(f"Importance{rest}")
    return ax


def score_by_trees(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    metric: Callable[[Any, Any], float] | None = None,
    trees_per_member: int = 1,
    label: str | None = None,
    ax: Any = None,
) -> Any:
    """Draw the score of an ensemble's first 1, 2, ... members on held-out rows.

    Parameters
    ----------
    model : fitted estimator
        A forest, a bagged model, or any other with ``staged_predict``.
    X, y : array-like
        The rows to score.
    groups : array-like, optional
        Query ids. With them the score is NDCG@5; otherwise R² or accuracy.
    metric : callable, optional
        ``metric(y, predicted)``, in place of those.
    trees_per_member : int, default=1
        For members that are ensembles themselves, such as boosted trees.
    label : str, optional
        The curve's name in a legend.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import windfirm as wf
    >>> X, y = [[0], [1], [2]], [1, 2, 3]
    >>> ax = wf.plot.score_by_trees(wf.ExtraTreesRegressor(3).fit(X, y), X, y)
    >>> ax.lines[0].get_xydata().tolist()
    [[1.0, 1.0], [2.0, 1.0], [3.0, 1.0]]
    """
    from sklearn.metrics import accuracy_score, r2_score

    if metric is not None:
        name = getattr(metric, "__name__", "Score")
    elif groups is not None:
        name, metric = "NDCG@5", partial(ndcg, groups=groups)
    elif hasattr(model, "classes_"):
        name, metric = "Accuracy", accuracy_score
    else:
        name, metric = "R²", r2_score

    size = getattr(model, "n_estimators", MAX_POINTS)
    sparse = set(np.geomspace(1, size, MAX_POINTS).round().tolist())
    points = [
        (count * trees_per_member, metric(y, predicted))
        for count, predicted in enumerate(model.staged_predict(X), 1)
        if count in sparse or count > size or size <= MAX_POINTS
    ]
    if ax is None:
        ax = plt.subplots(layout="constrained")[1]
    ax.plot(*zip(*points, strict=True), marker="." if len(points) <= 20 else None, label=label)
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="Number of trees", ylabel=name)
    if label is not None:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax
