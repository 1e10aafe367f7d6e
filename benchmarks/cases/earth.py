"""Earth beside R earth and py-earth2."""

from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.case import Case, RScript, Trial

SHARED = Path(__file__).parents[3] / "shared" / "data"


def friedman(n_rows, n_features=20, n_outputs=1, n_test=10_000, change=None):
    """Friedman's first function; further outputs take it with other weights on its parts."""
    random = np.random.default_rng(0)
    X = random.random((n_rows + n_test, n_features))
    x = [X[:, j % n_features] for j in range(5)]
    parts = [10 * np.sin(np.pi * x[0] * x[1]), 20 * (x[2] - 0.5) ** 2, 10 * x[3], 5 * x[4]]
    y = sum(parts)
    if n_outputs > 1:
        y = np.column_stack(parts) @ random.uniform(0.5, 1.5, (4, n_outputs))
    y = y + random.normal(size=y.shape)
    if change:
        X, y = change(X, y)
    return {"X": X[:n_rows], "y": y[:n_rows], "X_test": X[n_rows:], "y_test": y[n_rows:]}


def ozone():
    table = np.loadtxt(SHARED / "mars" / "ozone1.csv", delimiter=",", skiprows=1)
    X, y = table[:, 1:].copy(), table[:, 0].copy()
    return {"X": X, "y": y, "X_test": X, "y_test": y}


def tied(X, y):
    return np.round(X * 8), y


def sorted_rows(X, y):
    order = np.argsort(X[:-10_000, 0])
    X[:-10_000], y[:-10_000] = X[order], y[order]
    return X, y


def single_fortran(X, y):
    return np.asfortranarray(X, np.float32), y


def gaps(X, y):
    return np.where(np.random.default_rng(1).random(X.shape) < 0.3, np.nan, X), y


def classes(count, X, y):
    return X, np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)


def weighted(n_rows):
    return {**friedman(n_rows), "weight": np.random.default_rng(1).uniform(0.5, 2, n_rows)}


def levels(n_rows, n_levels):
    """The last column is a category with an effect of its own; peers get its indicators."""
    data = friedman(n_rows, 10)
    random = np.random.default_rng(1)
    effect = random.normal(size=n_levels)
    for X, y in (("X", "y"), ("X_test", "y_test")):
        codes = random.integers(n_levels, size=len(data[y]))
        data[y] = data[y] + effect[codes]
        data[X] = np.column_stack([data[X], np.eye(n_levels)[codes][:, 1:]])
    return data


def as_table(X):
    import pandas as pd

    codes = np.where(X[:, 10:].any(axis=1), X[:, 10:].argmax(axis=1) + 1, 0)
    return pd.DataFrame(X[:, :10]).add_prefix("x").assign(level=pd.Categorical(codes))


def trial(make, task, data):
    from sklearn.metrics import r2_score

    X, y, X_test, y_test = (data[name] for name in ("X", "y", "X_test", "y_test"))
    if task == "table":
        X, X_test = as_table(X), as_table(X_test)
    if task == "polars":
        X, X_test = import_module(task).DataFrame(X), import_module(task).DataFrame(X_test)
    if task in ("predict", "transform", "predict_deriv"):
        model = make().fit(X, y)
        score = r2_score(y_test, model.predict(X_test))
        return Trial(lambda: getattr(model, task)(X_test), lambda _: score)
    extra = {"sample_weight": data["weight"]} if "weight" in data else {}
    return Trial(
        lambda: make().fit(X, y, **extra),
        lambda model: model.score(X_test, y_test),
        warm_up=lambda: make().fit(X[:600, :10] if task != "table" else X[:600], y[:600]),
    )


def ours(task, settings, data):
    import windfirm as wf

    kind = wf.EarthClassifier if task == "classify" else wf.EarthRegressor
    return trial(partial(kind, **settings), task, data)


def py_earth(task, settings, data):
    from pyearth import Earth

    settings = {**settings, "allow_missing": bool(np.isnan(data["X"]).any())}
    data = {name: np.array(values, np.float64) for name, values in data.items()}
    return trial(partial(Earth, **settings), task, data)


def case(name, data, target, terms=41, task="fit", fast=0, peers="R", r="", long=False, **more):
    """Degree 2 and `terms` terms for all, or the defaults. `fast` is the length of the queue.

    Without it, windfirm searches every parent. R earth always keeps its default queue of 20: with
    a shorter one it falls short of our R², and that run is shown beside it without a target.
    """
    settings = {"max_degree": 2, "max_terms": terms, "thresh": 0} if terms else {}
    settings |= more
    if fast:
        settings |= {"use_fast": True, "fast_K": fast}
    r_settings = ", ".join(filter(None, [terms and f"degree = 2, nk = {terms}, thresh = 0", r]))
    rivals = {}
    if "R" in peers:
        rivals["R earth"] = RScript(
            "earth.R", "fit" if task in ("table", "polars") else task, f" {r_settings}"
        )
    if fast:
        rivals[f"R earth, fast.k={fast}"] = RScript(
            "earth.R", task, f"{r_settings}, fast.k = {fast}"
        )
    if "py" in peers:
        rivals["py-earth2"] = partial(py_earth, task, settings)
    metric = "accuracy" if task == "classify" else "R²"
    targets = {"R earth" if fast else "fastest": target} if rivals else {}
    return Case(f"earth {name}", data, metric, partial(ours, task, settings), rivals, targets, long)


MILLION = partial(friedman, 500, n_test=1_000_000)
INTERVALS = 'nfold = 5, ncross = 3, varmod.method = "lm"'
WEIGHTS = 'weights = load_array("weight")'

# py-earth2 is many times slower than R earth, so it runs on the small cases.
CASES = [
    case("ozone1, defaults", ozone, 2, terms=None, peers="R py"),
    case("10,000 x 20, 41 terms", partial(friedman, 10_000), 15),
    case("100,000 x 20, 41 terms", partial(friedman, 100_000), 40),
    case("20,000 x 200, 101 terms, fast", partial(friedman, 20_000, 200), 15, 101, fast=5),
    case("20,000 x 20, 10 outputs, fast", partial(friedman, 20_000, 20, 10), 15, fast=5),
    case("predict 1,000,000 rows", MILLION, 5, task="predict", peers="R py"),
    case("transform 1,000,000 rows", MILLION, 2, task="transform", peers="py"),
    case(
        "derivatives 100,000 rows",
        partial(MILLION, n_test=100_000),
        2,
        task="predict_deriv",
        peers="py",
    ),
    case("100 x 10, defaults", partial(friedman, 100, 10), 2, terms=None, peers="R py"),
    case("500 x 5,000, 21 terms", partial(friedman, 500, 5_000, n_test=1_000), 2, 21),
    case("10,000 x 20, tied", partial(friedman, 10_000, change=tied), 2),
    case("10,000 x 20, sorted", partial(friedman, 10_000, change=sorted_rows), 2),
    case("10,000 x 20, float32 Fortran", partial(friedman, 10_000, change=single_fortran), 2),
    case("1,000 x 20, 30% missing", partial(friedman, 1_000, change=gaps), 2, 21, peers="py"),
    case("1,000 x 20, weights", partial(weighted, 1_000), 2, 21, peers="R py", r=WEIGHTS),
    case("10,000 x 20, Polars", partial(friedman, 10_000), 2, task="polars"),
    case(
        "2,000 x 20, five folds",
        partial(friedman, 2000),
        2,
        21,
        r='nfold = 5, pmethod = "cv"',
        cv=5,
    ),
    case("2,000 x 20, intervals", partial(friedman, 2000), 2, 21, r=INTERVALS, intervals=True),
    case("2,000 x 20, smooth", partial(friedman, 2000), 2, 21, peers="py", smooth=True),
    case("10,000 x 11, 200 levels", partial(levels, 10_000, 200), 2, task="table", peers="R"),
    *(
        case(
            f"classify 5,000 x 20, {count} classes",
            partial(friedman, 5_000, change=partial(classes, count)),
            2,
            21,
            "classify",
            peers="R",
        )
        for count in (2, 100)
    ),
    # Too large for the peers: these show how time and memory grow.
    case("100,000 x 100, 101 terms", partial(friedman, 100_000, 100), 0, 101, peers=""),
    case("1,000,000 x 100, 101 terms", partial(friedman, 10**6, 100), 0, 101, peers="", long=True),
    case("5,000,000 x 2, defaults", partial(friedman, 5 * 10**6, 2), 2, None, peers="R", long=True),
]
