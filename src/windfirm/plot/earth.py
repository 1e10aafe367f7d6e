"""Pictures of a fitted Earth model. None of them needs the data."""

import math
import textwrap
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.base import Earth
from windfirm.earth.evaluation import combine
from windfirm.earth.report import describe, level_name
from windfirm.earth.rules import find_features
from windfirm.earth.terms import MISSING_LEVEL, Term, features_of
from windfirm.text import printable

_MOST_PANELS, _MOST_LEVELS, _LEGEND_OUTPUTS = 12, 30, 10


def effects(model: Earth, features: Any = None, ax: Any = None) -> Any:
    """Draw the prediction against each feature, with the others at typical values.

    Those are about the median of a number, and the commonest level of a category.

    Parameters
    ----------
    model : EarthRegressor or EarthClassifier
        For a classifier, the curves are log-odds.
    features : str, int or a list of them, default=None
        None takes the twelve most important that the model uses.
    ax : Axes or a list of them, default=None
        One for each feature. A single one is divided among several features.

    Returns
    -------
    Axes, or an ndarray of them if there are several features

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> import windfirm as wf
    >>> model = wf.EarthRegressor().fit(*make_friedman1(200, random_state=0))
    >>> wf.plot.effects(model, "x3").get_xlabel()
    'x3'
    """
    model._check_fitted()
    if features is None:
        used = sorted(features_of(model.basis_), key=lambda j: -model.importances_["rss"][j])
        chosen = used[:_MOST_PANELS]
    else:
        chosen = _used(model, features)
    axes = _panels(ax, max(len(chosen), 1))
    if not chosen:
        axes[0].axhline(model.coef_[0, 0])
        axes[0].set(title="The model is a constant", xticks=[])
    for panel, feature in zip(axes, chosen, strict=False):
        values = _values(model, feature, 200)
        curves = _predict(model, {feature: values})
        positions = _label_axis(panel.xaxis, model, feature, values)
        style = "o" if model.schema_.columns[feature].levels else "-"
        panel.plot(positions, curves, style)
        if panel is not axes[0] and ax is None:
            panel.sharey(axes[0])
    axes[0].set_ylabel(_response(model))
    if chosen and 1 < len(model.coef_) <= _LEGEND_OUTPUTS:
        axes[0].legend(axes[0].lines, map(_literal, model._headings()), fontsize="small")
    return axes if len(axes) > 1 else axes[0]


def pair_effect(model: Earth, features: Any = None, output: int = 0, ax: Any = None) -> Any:
    """Draw the prediction over two features, with the others at typical values.

    `features` defaults to the pair that shares the most terms, or in an additive model to the two
    most important features. Returns the Axes.
    """
    model._check_fitted()
    pair = _main_pair(model) if features is None else _used(model, features)
    if len(set(pair)) != 2 or len(pair) != 2:
        raise ValueError(
            f"pair_effect needs two features that the model uses; it has {len(set(pair))}"
        )
    if not 0 <= output < len(model.coef_):
        raise ValueError(f"output must be from 0 to {len(model.coef_) - 1}; got {output!r}")
    (ax,) = _panels(ax, 1)
    across, up = (_values(model, feature, 80) for feature in pair)
    mesh = np.meshgrid(across, up)
    surface = _predict(model, {feature: m.ravel() for feature, m in zip(pair, mesh, strict=True)})
    image = ax.pcolormesh(
        _label_axis(ax.xaxis, model, pair[0], across),
        _label_axis(ax.yaxis, model, pair[1], up),
        surface[:, output].reshape(mesh[0].shape),
        shading="nearest",
    )
    ax.figure.colorbar(image, ax=ax, label=_response(model))
    return ax


def pruning_curve(model: Earth, ax: Any = None) -> Any:
    """Draw R² and its estimates for new rows against the number of terms. Returns the Axes."""
    model._check_fitted()
    (ax,) = _panels(ax, 1)
    trace = model.pruning_trace_
    sizes = np.arange(1, len(trace.mse) + 1)
    curves = {"R² on the training rows": trace.mse, "GRSq": trace.gcv, "held-out R²": trace.cv_mse}
    for label, errors in curves.items():
        if errors is not None and 0 < errors[0] < np.inf:
            ax.plot(sizes, 1 - errors / errors[0], marker=".", label=label)
    ax.axvline(trace.selected, color="grey", linestyle=":", label=f"kept: {trace.selected}")
    ax.set(xlabel="terms", ylim=(0, 1.02))
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def basis_graph(model: Earth, ax: Any = None) -> Any:
    """Draw the terms as a tree, in which each multiplies its parent by one factor.

    Terms that the model keeps are filled, and parents that it does not are grey. Returns the Axes.
    """
    model._check_fitted()
    children: dict[Term, list[Term]] = {(): []}
    for term in model.basis_:
        for depth in range(1, len(term) + 1):
            if term[:depth] not in children:
                children[term[:depth]] = []
                children[term[: depth - 1]].append(term[:depth])
    # Depth first, a row for each leaf; a parent sits level with the middle of its children.
    heights: dict[Term, float] = {}
    n_leaves = 0

    def place(term: Term) -> float:
        nonlocal n_leaves
        below = [place(child) for child in children[term]]
        n_leaves += not below
        heights[term] = (below[0] + below[-1]) / 2 if below else n_leaves
        return heights[term]

    place(())
    degree = max(map(len, children))
    (ax,) = _panels(ax, 1, (2.6 * (degree + 1), min(60, 1 + 0.3 * n_leaves)))
    for term, height in heights.items():
        kept = term in model.basis_
        box = {"boxstyle": "round", "fc": "#dbe9f6" if kept else "white", "ec": "0.6"}
        label = _literal(textwrap.shorten(describe(term[-1:], model.schema_), 60, placeholder="…"))
        color = "black" if kept else "0.45"
        ax.text(len(term), height, label, ha="center", va="center", size=8, color=color, bbox=box)
        if term:
            xs = len(term) - np.array([1, 0.5, 0.5, 0])
            ax.plot(xs, [heights[term[:-1]]] * 2 + [height] * 2, color="0.6", linewidth=0.8)
    ax.set(xlim=(-0.4, degree + 0.5), ylim=(n_leaves + 0.7, 0.3))
    ax.set_axis_off()
    return ax


def _used(model: Earth, features: Any) -> list[int]:
    chosen = find_features(features, model.schema_, "features")
    for feature in chosen:
        if np.isnan(model.extents_[feature, 0]):
            names = [model.schema_.names[j] for j in features_of(model.basis_)]
            raise ValueError(
                f"the model does not use {model.schema_.names[feature]!r}; choose from {names}"
            )
    return chosen


def _main_pair(model: Earth) -> list[int]:
    pairs = Counter(tuple(features_of([term[:2]])) for term in model.basis_ if len(term) > 1)
    if pairs:
        return list(pairs.most_common(1)[0][0])
    return sorted(features_of(model.basis_), key=lambda j: -model.importances_["rss"][j])[:2]


def _panels(ax: Any, count: int, size: tuple[float, float] | None = None) -> Any:
    n_columns = count if count <= 4 else 3 if count in (5, 6, 9) else 4
    shape = math.ceil(count / n_columns), n_columns
    if ax is None:
        import matplotlib.pyplot as plt

        size = size or ((2.8 * shape[1], 2.6 * shape[0]) if count > 1 else (6, 4))
        figure = plt.figure(figsize=size, layout="constrained")
        grid = figure.add_gridspec(*shape)
    elif len(given := np.ravel(ax)) >= count:
        return given[:count]
    elif len(given) == 1 and given[0].get_subplotspec():
        figure, grid = given[0].figure, given[0].get_subplotspec().subgridspec(*shape)
        given[0].set_axis_off()
    else:
        raise ValueError(f"{count} features need as many axes; got {len(given)}")
    return np.array([figure.add_subplot(grid[index]) for index in range(count)])


def _values(model: Earth, feature: int, count: int) -> NDArray[np.float64]:
    """Return where to draw a feature: its levels, or a grid with its knots."""
    column = model.schema_.columns[feature]
    if column.levels:
        levels = np.arange(min(len(column.levels), _MOST_LEVELS), dtype=np.float64)
        return np.append(levels, [np.nan] * column.has_missing)
    knots = [f.knot for term in model.basis_ for f in term if f.feature == feature and f.has_slope]
    low, _, high = model.extents_[feature]
    return np.union1d(np.linspace(low, high, count), knots)


def _predict(model: Earth, varied: dict[int, NDArray[np.float64]]) -> NDArray[np.float64]:
    X = np.tile(model.extents_[:, 1], (len(next(iter(varied.values()))), 1))
    for feature, values in varied.items():
        X[:, feature] = values
    return combine(X, model.basis_, model.coef_.T)


def _label_axis(axis: Any, model: Earth, feature: int, values: NDArray[np.float64]) -> Any:
    """Name an axis and its ticks, and return where on it the values lie."""
    column = model.schema_.columns[feature]
    cut = f" (first {_MOST_LEVELS} levels)" * (len(column.levels) > _MOST_LEVELS)
    axis.set_label_text(_literal(column.name) + cut)
    if column.kind == "number":
        return values
    if axis.axis_name == "x":
        axis.set_tick_params(labelrotation=90 if len(values) > 3 else 0)
    if column.kind == "date":
        return (values * 1000).astype("datetime64[ms]")
    levels = np.nan_to_num(values, nan=MISSING_LEVEL).astype(int)
    labels = [_literal(level_name(level, column)[:20]) for level in levels]
    axis.set_ticks(range(len(labels)), labels, fontsize="x-small" if len(labels) > 8 else "small")
    return np.arange(len(labels))


def _response(model: Earth) -> str:
    return "log-odds" if hasattr(model, "classes_") else "prediction"


def _literal(text: str) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return printable(text).replace("$", r"\$")
