"""Fit one member on its sample, and ask it for predictions, on one thread."""

import functools
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import clone, config_context
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from windfirm.bagging.sampling import Draw, Sampler, draw_features
from windfirm.bagging.slicing import take_columns, take_rows


class Member(NamedTuple):
    """A fitted estimator and the columns that it reads."""

    estimator: Any
    features: NDArray[np.int64]


class Recipe(NamedTuple):
    """What all members of a fit have in common, X apart."""

    estimator: Any
    sampler: Sampler
    n_features: int
    features_drawn: int
    bootstrap_features: bool
    y: NDArray[Any]
    classes: NDArray[Any] | None
    weight: NDArray[np.float64] | None
    # scikit-learn's settings belong to a thread, so they travel with the task.
    config: dict[str, Any]


def fit_from_all(seed: int, X: Any, recipe: Recipe) -> Member:
    """Fit a member where all of X is at hand."""
    return _fit(seed, X, None, recipe)


def fit_from_drawn(seed: int, X: Any, recipe: Recipe) -> Member:
    """Fit a member where X holds just its rows, once each and in order."""
    return _fit(seed, X, distinct(recipe.sampler.draw(seed).rows)[0], recipe)


def outputs(member: Member, X: Any, classes: NDArray[Any] | None) -> NDArray[np.float64]:
    """Give a member's predictions or, with classes, its probability of every class."""
    estimator, X = member.estimator, take_columns(X, member.features)
    with one_thread():
        if classes is None:
            return np.asarray(estimator.predict(X), dtype=np.float64)
        if not hasattr(estimator, "predict_proba"):
            return np.equal.outer(estimator.predict(X), classes).astype(np.float64)
        known = np.asarray(estimator.predict_proba(X), dtype=np.float64)
    if known.shape[1] == len(classes):
        return known
    chances = np.zeros((len(known), len(classes)))
    chances[:, np.searchsorted(classes, estimator.classes_)] = known
    return chances


def distinct(rows: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Give the distinct rows in order, and how often each was drawn."""
    return np.unique(rows, return_counts=True)


def query_parameter(estimator: Any) -> str | None:
    """Name the argument of ``fit`` by which a ranker learns the queries."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return (inner := query_parameter(last)) and f"{step}__{inner}"
    return next((name for name in ("group", "groups") if has_fit_parameter(estimator, name)), None)


def _fit(seed: int, X: Any, held: NDArray[np.int64] | None, recipe: Recipe) -> Member:
    features = draw_features(
        seed, recipe.n_features, recipe.features_drawn, recipe.bootstrap_features
    )
    if hasattr(X, "columns"):
        features = np.unique(features)  # A table cannot hold one name twice.
    estimator = _prepare(recipe.estimator, seed)
    rows, arguments = _fit_arguments(estimator, recipe.sampler.draw(seed), recipe)
    y = recipe.y[rows]
    if recipe.classes is not None:
        if y.min() == y.max():
            estimator, arguments = DummyClassifier(), {}  # Most classifiers refuse one class.
        y = recipe.classes[y]
    X = take_columns(take_rows(X, rows if held is None else np.searchsorted(held, rows)), features)
    with one_thread(), config_context(**recipe.config):
        estimator.fit(X, y, **arguments)
    return Member(estimator, features)


def _fit_arguments(estimator: Any, draw: Draw, recipe: Recipe) -> tuple[Any, dict[str, Any]]:
    """Choose the rows to pass: repeated rows become weights, and repeated queries stay."""
    rows, counts = draw.rows, None
    arguments: dict[str, Any] = {}
    weighs = has_fit_parameter(estimator, "sample_weight")
    if draw.query_sizes is not None and (name := query_parameter(estimator)):
        ids = np.repeat(np.arange(len(draw.query_sizes)), draw.query_sizes)
        arguments[name] = ids if name.endswith("groups") else draw.query_sizes
    elif weighs and recipe.sampler.bootstrap and draw.query_sizes is None:
        rows, counts = distinct(rows)
        arguments["sample_weight"] = counts.astype(np.float64)
    if weighs and recipe.weight is not None:
        arguments["sample_weight"] = recipe.weight[rows] * (1 if counts is None else counts)
    return rows, arguments


def _prepare(template: Any, seed: int) -> Any:
    """Clone the estimator with seeds of its own, and without threads of its own."""
    estimator = clone(template)
    parameters, changes = estimator.get_params(), {}
    rng = np.random.default_rng([seed, 2])
    for key in sorted(parameters):
        path, _, name = key.rpartition("__")
        if name == "random_state":
            changes[key] = int(rng.integers(2**31 - 1))
        elif name == "n_jobs":
            # None means one job in scikit-learn, but every core in LightGBM and XGBoost.
            owner = type(parameters[path] if path else estimator)
            if parameters[key] is not None or not owner.__module__.startswith("sklearn."):
                changes[key] = 1
    return estimator.set_params(**changes)


@functools.lru_cache(maxsize=1)
def _libraries(n_modules: int) -> Any:
    """Find BLAS and OpenMP. That takes milliseconds, so it is redone only after an import."""
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Limit BLAS and OpenMP to one thread.

    OpenMP's limit is per thread, so each task sets it. BLAS has one for the process, which the
    driver holds; a limit that is in force is left alone, or a task would restore it out of turn.
    """
    libraries = _libraries(len(sys.modules))
    wide = [each.filepath for each in libraries.lib_controllers if each.num_threads != 1]
    return libraries.select(filepath=wide).limit(limits=1) if wide else nullcontext()
