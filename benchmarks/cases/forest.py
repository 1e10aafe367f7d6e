"""Forests beside scikit-learn, scikit-learn-intelex, YDF and ranger, all grown to full depth.

YDF and ranger, the slowest peers, run on a few cases only. Cases named "forest survey" vary the
input and the options, and need --long.
"""

import pickle
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.case import Case, Data, RScript, Trial
from benchmarks.forest_data import clusters, friedman, table, web_search, words

OURS, SKLEARN, INTEL = "windfirm", "scikit-learn", "scikit-learn-intelex"
FINE = f"{INTEL}, 1,024 bins"  # for a table on which its 256 bins make far more errors
MODULES = {OURS: "windfirm", SKLEARN: "sklearn.ensemble", INTEL: "sklearnex.ensemble"}
RF, ET = "RandomForestRegressor", "ExtraTreesRegressor"
RFC, ETC = "RandomForestClassifier", "ExtraTreesClassifier"
THREADS = 2
KEYS = "X", "X_test"


class Yggdrasil:
    """YDF's random forest with scikit-learn's defaults."""

    def __init__(self, name: str, n_estimators: int, max_depth: int | None = None) -> None:
        import ydf

        ydf.verbose(0)
        self.classify = name == RFC
        self.learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if self.classify else ydf.Task.REGRESSION,
            num_trees=n_estimators,
            max_depth=max_depth + 1 if max_depth else -1,  # It counts the root.
            min_examples=1,
            num_candidate_attributes=0 if self.classify else -1,
            compute_oob_performances=False,
            num_threads=THREADS,
        )

    def fit(self, X, y, sample_weight=None):
        self.model = self.learner.train({"x": X, "y": y})
        return self

    def predict(self, X):
        values = self.model.predict({"x": X}, num_threads=THREADS if len(X) > 1 else 1)
        if not self.classify:
            return values
        chosen = values.argmax(axis=1) if values.ndim > 1 else (values > 0.5).astype(int)
        return np.array(self.model.label_classes(), int)[chosen]


def make(library: str, name: str, trees: int, **options):
    if library == "YDF":
        return Yggdrasil(name, trees, **options)
    if library == FINE:
        return make(INTEL, name, trees, max_bins=1024, **options)
    if library != OURS:
        options.pop("quantiles", None)
    forest = getattr(import_module(MODULES[library]), name)
    return forest(n_estimators=trees, n_jobs=THREADS, random_state=0, **options)


def score(name: str, y, predicted) -> float:
    from sklearn.metrics import accuracy_score, r2_score

    return (accuracy_score if name.endswith("Classifier") else r2_score)(y, predicted)


def fitting(library: str, name: str, trees: int, options: dict, data: Data) -> Trial:
    X, y, weight = data["X"], data["y"], data.get("weight")
    few = slice(2000)
    return Trial(
        lambda: make(library, name, trees, **options).fit(X, y, sample_weight=weight),
        lambda model: score(name, data["y_test"], model.predict(data["X_test"])),
        lambda: make(library, name, 2, **options).fit(X[few], y[few]),
        saved_size if library in (OURS, SKLEARN) else None,
    )


def saved_size(model) -> int:
    """The size of the pickle, which is also that of the arrays in memory."""
    buffers: list = []
    rest = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    return len(rest) + sum(buffer.raw().nbytes for buffer in buffers)


def predicting(method: str, rows: int, library: str, name: str, trees: int, options, data) -> Trial:
    model = make(library, name, trees, **options).fit(data["X"], data["y"])
    if rows == 1 and library == SKLEARN:
        model.n_jobs = 1  # Its threads cost more than one row does.
    call, X = getattr(model, method), data["X_test"][:rows]
    return Trial(
        lambda: call(X), lambda _: score(name, data["y_test"], model.predict(data["X_test"]))
    )


def quantiles(library: str, name: str, trees: int, options: dict, data: Data) -> Trial:
    """scikit-learn has no quantiles, so its baseline is those of its trees' predictions."""
    model = make(library, name, trees, **options).fit(data["X"], data["y"])
    X, y, levels = data["X_test"], data["y_test"], [0.05, 0.95]

    def run():
        if library == OURS:
            return model.predict_quantiles(X, levels).T
        return np.quantile([tree.predict(X) for tree in model.estimators_], levels, axis=0)

    return Trial(run, lambda bounds: np.mean((bounds[0] <= y) & (y <= bounds[1])))


def importances(library: str, name: str, trees: int, options: dict, data: Data) -> Trial:
    model = make(library, name, trees, **options).fit(data["X"], data["y"])
    return Trial(lambda: model.feature_importances_, lambda shares: shares[:5].sum())


def with_levels(library: str, name: str, trees: int, options: dict, data: Data) -> Trial:
    """The last column is a category. The peers read its codes as numbers, their fastest way."""
    if library == OURS:
        levels = {key: frame("pandas", data[key]).astype({"x20": "category"}) for key in KEYS}
        data = data | levels
    return fitting(library, name, trees, options, data)


def case(title, name, trees, data, peers=(SKLEARN, INTEL), targets=None, task=fitting, **options):
    """With no `targets`, the case belongs to the survey."""
    contenders = {
        peer: RScript("ranger.R", name, trees, "fit" if task is fitting else "predict")
        if peer == "ranger"
        else partial(task, peer, name, trees, options)
        for peer in peers
    }
    metrics = {quantiles: "coverage", importances: "true features' share"}
    metric = metrics.get(task, "accuracy" if "Classifier" in name else "R²")
    return Case(
        f"forest {'' if targets else 'survey '}{title}, {name}, {trees} trees",
        data,
        metric,
        partial(task, OURS, name, trees, options),
        contenders,
        targets or {"fastest": 2},
        long=not targets or not peers,
    )


def changed(change, make_data=partial(friedman, 50_000, 20)):  # noqa: B008
    """Return data with `change` applied to the training and the test features."""

    def data() -> Data:
        found = make_data()
        return found | {key: change(found[key]) for key in KEYS}

    return data


def mostly_missing(X):
    return np.where(np.random.default_rng(1).random(X.shape) < 0.8, np.float32("nan"), X)


def frame(library: str, X):
    columns = {f"x{j}": X[:, j] for j in range(X.shape[1])}
    return import_module(library).DataFrame(columns)


def weighted() -> Data:
    return friedman(50_000, 20) | {"weight": np.random.default_rng(1).exponential(size=50_000)}


def five_outputs() -> Data:
    data = friedman(50_000, 20)
    for part in ("", "_test"):
        data[f"y{part}"] = data[f"y{part}"][:, None] + 10 * data[f"X{part}"][:, 5:10]
    return data


def many_levels() -> Data:
    data, random = friedman(50_000, 20), np.random.default_rng(1)
    effect = 2 * random.normal(size=5000)
    for X, y in (("X", "y"), ("X_test", "y_test")):
        codes = random.integers(len(effect), size=len(data[y]))
        data[X], data[y] = np.column_stack([data[X], codes]), data[y] + effect[codes]
    return data


def counts() -> Data:
    data, random = friedman(50_000, 20), np.random.default_rng(1)
    return data | {y: random.poisson(data[y].clip(0) / 4) * 1.0 for y in ("y", "y_test")}


def sorted_rows() -> Data:
    data = friedman(50_000, 20)
    order = np.argsort(data["y"])
    return data | {"X": data["X"][order], "y": data["y"][order]}


ALL, NO_YDF, ALONE = (SKLEARN, INTEL, "YDF", "ranger"), (SKLEARN, INTEL, "ranger"), (SKLEARN,)
TWO = (SKLEARN, INTEL)
REGRESS, VOTE = {"fastest": 4, SKLEARN: 12}, {"fastest": 2.5, SKLEARN: 10}
EXTRA, MANY, ONE = (
    {"fastest": 5, SKLEARN: 6},
    {"fastest": 2, SKLEARN: 4},
    {"fastest": 2, SKLEARN: 30},
)
many_rows, one_row = partial(predicting, "predict", 100_000), partial(predicting, "predict", 1)
medium, three_classes = partial(friedman, 50_000, 20), partial(clusters, 100_000, 50, 3)
to_predict = partial(friedman, 10_000, 20, 100_000)
to_classify = partial(clusters, 10_000, 50, 3, 100_000)

CASES = [
    case("fit 10,000 x 20", RF, 40, partial(friedman, 10_000, 20), ALL, REGRESS),
    case("fit 100,000 x 20", RF, 12, partial(friedman, 100_000, 20), TWO, REGRESS),
    case("fit 100,000 x 136", RF, 4, partial(web_search, 100_000), TWO, REGRESS),
    case("fit 1,000,000 x 10", RF, 4, partial(friedman, 1_000_000, 10), TWO, REGRESS),
    case("fit diamonds", RF, 40, partial(table, "diamonds"), TWO, REGRESS),
    case("fit 100,000 x 20", ET, 12, partial(friedman, 100_000, 20), NO_YDF, REGRESS),
    case("fit 100,000 x 136", ET, 8, partial(web_search, 100_000), TWO, REGRESS),
    case("fit california", ET, 100, partial(table, "california"), TWO, REGRESS),
    case("fit 100,000 x 50, 3 classes", RFC, 20, three_classes, ALL, VOTE),
    case("fit adult, 2 classes", RFC, 100, partial(table, "adult"), TWO, VOTE),
    case("fit letter, 26 classes", RFC, 100, partial(table, "letter"), TWO, VOTE),
    case("fit 100,000 x 50, 3 classes", ETC, 20, three_classes, NO_YDF, EXTRA),
    case("fit 1,000,000 x 20, 2 classes", ETC, 8, partial(clusters, 10**6, 20, 2), TWO, EXTRA),
    case("fit covertype, 7 classes", ETC, 100, partial(table, "covertype"), TWO, EXTRA),
    case("fit adult, 2 classes", ETC, 100, partial(table, "adult"), TWO, EXTRA),
    case(
        "fit shuttle, 7 classes",
        ETC,
        100,
        partial(table, "shuttle"),
        (*TWO, FINE),
        {FINE: 5, SKLEARN: 6},
    ),
    case("predict 100,000 rows", RF, 100, to_predict, ALL, MANY, many_rows),
    case("predict 100,000 rows", ETC, 100, to_classify, TWO, MANY, many_rows),
    case("predict one row", RFC, 100, to_classify, (*TWO, "YDF"), ONE, one_row),
    case("large fit 1,000,000 x 136", ET, 500, partial(web_search, 1_000_000), (), REGRESS),
    case("fit 100 x 10", RF, 100, partial(friedman, 100, 10), NO_YDF),
    case("fit 100 x 10", ETC, 100, partial(clusters, 100, 10, 2), NO_YDF),
    case("fit 5,000,000 x 2", ET, 2, partial(friedman, 5_000_000, 2)),
    case("fit 100,000 x 2", RF, 20, partial(friedman, 100_000, 2)),
    case("fit 2,000 x 5,000", RFC, 100, partial(clusters, 2000, 5000, 2, 1000)),
    case("fit 2,000 x 5,000", ET, 4, partial(friedman, 2000, 5000, 1000)),
    case("fit 100 classes", RFC, 10, partial(clusters, 50_000, 30, 100)),
    case("fit entropy", RFC, 20, partial(clusters, 50_000, 30, 5), ALONE, criterion="entropy"),
    case("fit depth 3", RFC, 100, three_classes, max_depth=3),
    case("fit depth 3", ET, 100, medium, max_depth=3),
    case("fit 32 leaves", RF, 20, medium, max_leaf_nodes=32),
    case("fit leaves of 5", RF, 20, medium, min_samples_leaf=5),
    case("fit a tenth of the rows", RFC, 100, three_classes, max_samples=0.1),
    case("fit sparse 20,000 x 50,000", RFC, 10, partial(words, 20_000, 50_000, 5), ALONE),
    case("fit sparse 5,000 x 5,000", ET, 4, partial(words, 5000, 5000, 5), ALONE),
    case("fit mostly missing", RF, 10, changed(mostly_missing), ALONE),
    case("fit heavily tied", RF, 20, changed(lambda X: np.floor(3 * X))),
    case("fit 90% constant columns", ET, 20, changed(lambda X: np.pad(X, [(0, 0), (0, 180)]))),
    case("fit 5,000 levels", RF, 10, many_levels, task=with_levels),
    case("fit Poisson", RF, 6, counts, ALONE, criterion="poisson"),
    case(
        "fit 5,000,000 x 10, depth 8",
        RFC,
        4,
        partial(clusters, 5 * 10**6, 10, 2),
        (INTEL,),
        max_depth=8,
    ),
    case("fit sorted", RF, 20, sorted_rows),
    case("fit weights", ET, 20, weighted),
    case("fit five outputs", RF, 10, five_outputs, ALONE),
    case("fit float64, Fortran", ET, 20, changed(partial(np.asfortranarray, dtype=float))),
    case("fit pandas", ET, 20, changed(partial(frame, "pandas"))),
    case("fit Polars", ET, 20, changed(partial(frame, "polars")), ALONE),
    case("fit out of bag", RFC, 30, three_classes, oob_score=True),
    case("predict depth 3", RF, 100, to_predict, (*TWO, "YDF"), task=many_rows, max_depth=3),
    case("predict sparse", RFC, 50, partial(words, 5000, 50_000, 5), ALONE, task=many_rows),
    case(
        "predict_proba, 100 classes",
        RFC,
        20,
        partial(clusters, 10_000, 30, 100, 100_000),
        task=partial(predicting, "predict_proba", 100_000),
    ),
    case(
        "predict 100 rows",
        RF,
        100,
        to_predict,
        (*TWO, "YDF"),
        task=partial(predicting, "predict", 100),
    ),
    case("importances", ET, 100, to_predict, ALONE, task=importances),
    case("apply", ET, 100, to_predict, ALONE, task=partial(predicting, "apply", 100_000)),
    case("quantiles", ET, 100, to_predict, ALONE, task=quantiles, quantiles=True),
]
