"""Theil–Sen regression, the exact lines and the spatial median."""

from functools import partial

import numpy as np

import windfirm as wf
from benchmarks.case import Case, RScript, Trial

ERROR = "slope RMSE"


def plane(n_rows, n_features, outliers=0.0, form=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    if form == "tied":
        X = rng.integers(0, 3, X.shape).astype(float)
    elif form == "dummies":
        X[:, 2:] = rng.geometric(0.2, (n_rows, 1)) == np.arange(2, n_features)
    truth = rng.uniform(1, 3, n_features)
    y = X @ truth + rng.normal(size=n_rows)
    y += (rng.random(n_rows) < outliers) * rng.uniform(10, 50, n_rows)
    data = {"X": X, "y": y, "truth": truth}
    if form == "float32, Fortran order":
        data["X"] = np.asfortranarray(X, dtype=np.float32)
    elif form == "weights":
        data["weight"] = rng.exponential(size=n_rows)
    return data


def slope_error(data, model):
    return np.sqrt(np.mean(np.square(model.coef_ - data["truth"])))


def table(data, library):
    """The features, as a data frame of the named library if one is named."""
    if library is None:
        return data["X"]
    columns = {f"x{j}": column for j, column in enumerate(data["X"].T)}
    return __import__(library).DataFrame(columns)


def ours(data, library=None, **settings):
    model, X = wf.TheilSenRegressor(random_state=0, **settings), table(data, library)
    return Trial(lambda: model.fit(X, data["y"], data.get("weight")), partial(slope_error, data))


def scikit_learn(data, **settings):
    from sklearn.linear_model import TheilSenRegressor

    model = TheilSenRegressor(random_state=0, **settings)
    # A small fit starts the worker processes, which a second fit would find running.
    small = TheilSenRegressor(n_jobs=settings["n_jobs"], max_subpopulation=20)
    return Trial(
        lambda: model.fit(data["X"], data["y"]),
        partial(slope_error, data),
        lambda: small.fit(data["X"][:100, :2], data["y"][:100]),
    )


def regression(name, data, target, subsets=10_000, jobs=(1, 2), **settings):
    """Ours beside scikit-learn on `subsets` subsets, with one and with two processes."""
    peers = {
        f"scikit-learn, n_jobs={n_jobs}": partial(
            scikit_learn, max_subpopulation=subsets, n_jobs=n_jobs
        )
        for n_jobs in jobs
    }
    return Case(
        f"theil-sen {name}", data, ERROR, partial(ours, **settings), peers, {"fastest": target}
    )


def classical(name, data, target, subsets=10_000, **options):
    name = f"{name}, {subsets:,} subsets"
    return regression(
        name, data, target, subsets, max_subpopulation=subsets, refine=False, **options
    )


def predicting(data, make):
    model = make().fit(data["X"][:300], data["y"][:300])
    return Trial(lambda: model.predict(data["X"]), lambda found: np.std(found - data["y"]))


def product(data):
    """The check that all values are finite, which every estimator owes, and the product."""
    X, slopes = data["X"], data["truth"]
    return Trial(lambda: np.isfinite(X.sum()) and X @ slopes + 0.1, lambda f: np.std(f - data["y"]))


def points_on_line(n_points, tied=False):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n_points)
    y = x + rng.normal(size=n_points)
    return {"x": (10 * x).round(), "y": (10 * y).round()} if tied else {"x": x, "y": y}


def our_line(name, data):
    return Trial(lambda: getattr(wf, name)(data["y"], x=data["x"]), lambda line: line.slope)


def scipy_line(name, data):
    from scipy import stats

    return Trial(lambda: getattr(stats, name)(data["y"], data["x"]), lambda line: line.slope)


def many_series(n_series, length):
    rng = np.random.default_rng(0)
    return {"y": 0.1 * np.arange(length) + rng.normal(size=(n_series, length))}


def our_trends(data):
    return Trial(lambda: wf.theil_sen_line(data["y"], axis=1), lambda trend: trend.slope.mean())


def scipy_trends(data):
    from scipy.stats import theilslopes

    fit = partial(theilslopes, method="joint", axis=1)
    return Trial(
        lambda: fit(data["y"]), lambda trend: trend.slope.mean(), lambda: fit(data["y"][:2])
    )


def cloud(n_points, n_dimensions):
    return {"points": np.random.default_rng(0).normal(size=(n_points, n_dimensions))}


def remaining_pull(data, position):
    offsets = data["points"] - position
    return np.linalg.norm((offsets / np.linalg.norm(offsets, axis=1, keepdims=True)).mean(axis=0))


def our_median(data):
    return Trial(lambda: wf.spatial_median(data["points"], tol=1e-8), partial(remaining_pull, data))


def weiszfeld(data):
    """Vardi and Zhang's modified Weiszfeld iteration, from the mean."""
    points = data["points"]

    def run():
        position = points.mean(axis=0)
        while True:
            offsets = points - position
            distance = np.linalg.norm(offsets, axis=1)
            apart = distance > 0
            inverse = np.divide(1, distance, where=apart, out=np.zeros(len(points)))
            pull = inverse @ offsets
            step = (
                max(0, 1 - np.count_nonzero(~apart) / np.linalg.norm(pull)) * pull / inverse.sum()
            )
            position = position + step
            if np.linalg.norm(step) <= 1e-8:
                return position

    return Trial(run, partial(remaining_pull, data))


# Rows, features, subsets, and the ratio to reach on the same number of subsets.
SIZES = [
    (200, 2, 10_000, 30),
    (2000, 10, 100_000, 60),
    (100_000, 10, 10_000, 300),
    (5000, 50, 10_000, 25),
]
LINES = [
    ("theil_sen_line", "TheilSen", "theilslopes"),
    ("repeated_median_line", "RepeatedMedian", "siegelslopes"),
]

CASES = [
    *(classical(f"{n:,} x {p}", partial(plane, n, p), ratio, m) for n, p, m, ratio in SIZES),
    *(regression(f"{n:,} x {p}, defaults", partial(plane, n, p), 10, m) for n, p, m, _ in SIZES),
    Case(
        "theil-sen 100,000 x 10, 20% outliers, refine=True",
        partial(plane, 100_000, 10, 0.2),
        ERROR,
        partial(ours, refine=True),
        {"R lmrob": RScript("lmrob.R")},
        {"fastest": 5},
    ),
    Case(
        "theil-sen predict 1,000,000 x 10",
        partial(plane, 1_000_000, 10),
        "RMSE",
        partial(predicting, make=lambda: wf.TheilSenRegressor(random_state=0)),
        {"NumPy's check and product": product},
        {"fastest": 0.83},
    ),
    regression("100 x 5, defaults", partial(plane, 100, 5), 2),
    regression("100 x 5,000, defaults", partial(plane, 100, 5000), 2, jobs=(1,)),
    classical("1,000 x 300", partial(plane, 1000, 300), 2, 400),
    classical("5,000,000 x 10", partial(plane, 5_000_000, 10), 2, 100, jobs=(1,)),
    Case(
        "theil-sen 5,000,000 x 10, defaults",
        partial(plane, 5_000_000, 10, 0.2),
        ERROR,
        ours,
        long=True,
    ),
    *(
        regression(
            f"10,000 x 20, {form}, defaults", partial(plane, 10_000, 20, 0, form), 2, jobs=(2,)
        )
        for form in ("tied", "dummies", "weights", "float32, Fortran order")
    ),
    *(
        regression(
            f"10,000 x 20, {library}, defaults",
            partial(plane, 10_000, 20),
            2,
            jobs=(2,),
            library=library,
        )
        for library in ("pandas", "polars")
    ),
    # On so many ties, robslopes runs out of memory.
    *(
        Case(
            f"theil-sen {name} 1,000,000 {'tied ' * tied}points",
            partial(points_on_line, 1_000_000, tied),
            "slope",
            partial(our_line, name),
            {} if tied else {"R robslopes": RScript("robslopes.R", in_r)},
            {} if tied else {"fastest": 3},
        )
        for name, in_r, _ in LINES
        for tied in (False, True)
    ),
    *(
        Case(
            f"theil-sen {name} 100 points",
            partial(points_on_line, 100),
            "slope",
            partial(our_line, name),
            {"scipy": partial(scipy_line, in_scipy), "R robslopes": RScript("robslopes.R", in_r)},
            {"fastest": 2},
        )
        for name, in_r, in_scipy in LINES
    ),
    *(
        Case(
            f"theil-sen {n_series:,} series of {length:,} points",
            partial(many_series, n_series, length),
            "mean slope",
            our_trends,
            {"scipy": scipy_trends},
            {"fastest": ratio},
        )
        for n_series, length, ratio in [(20_000, 40, 30), (200, 1000, 2)]
    ),
    *(
        Case(
            f"theil-sen spatial_median {n_points:,} x {n_dimensions:,}",
            partial(cloud, n_points, n_dimensions),
            "remaining pull",
            our_median,
            {"Weiszfeld in NumPy": weiszfeld},
            {"fastest": ratio},
        )
        for n_points, n_dimensions, ratio in [
            (1_000_000, 11, 20),
            (5_000_000, 2, 2),
            (2000, 5000, 2),
            (100, 2, 2),
        ]
    ),
]
