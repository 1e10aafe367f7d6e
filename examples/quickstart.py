"""Fit all three methods on a local Dask cluster, beside scikit-learn's nearest models.

The data ship with scikit-learn: diabetes (Efron et al., 2004) and digits (Alpaydin and Kaynak,
1998). They are small, so a cluster's round trips outweigh the work; the threads column shows the
same fit without them.
"""

import time

import dask
from sklearn import clone, ensemble, linear_model
from sklearn.datasets import load_diabetes, load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

import windfirm as wf

CONTESTS = [
    (
        "diabetes, R²",
        load_diabetes,
        wf.TheilSenRegressor(random_state=0),
        linear_model.TheilSenRegressor(random_state=0),
    ),
    (
        "diabetes, R²",
        load_diabetes,
        wf.EarthRegressor(),
        make_pipeline(SplineTransformer(), linear_model.RidgeCV()),
    ),
    (
        "digits, accuracy",
        load_digits,
        wf.ExtraTreesClassifier(n_estimators=500, random_state=0),
        ensemble.ExtraTreesClassifier(n_estimators=500, random_state=0, n_jobs=-1),
    ),
]


def trial(estimator, X, X_test, y, y_test):
    """Return the test score and the time of a second fit, which loads and compiles nothing."""
    clone(estimator).fit(X, y)
    start = time.perf_counter()
    model = clone(estimator).fit(X, y)
    seconds = time.perf_counter() - start
    return f"{model.score(X_test, y_test):.3f} in {seconds:.3f} s"


def main():
    row = "{:<22}{:<18}{:<20}{:<20}{}"
    with wf.connect() as client:
        print(f"{len(client.nthreads())} workers at {client.scheduler.address}\n")
        lines = [
            row.format("", "data, score", "windfirm, cluster", "windfirm, threads", "scikit-learn")
        ]
        for data, load, ours, theirs in CONTESTS:
            split = train_test_split(*load(return_X_y=True), random_state=1)
            with dask.config.set(scheduler="threads"):
                on_threads = trial(ours, *split)
            results = trial(ours, *split), on_threads, trial(theirs, *split)
            lines.append(row.format(type(ours).__name__, data, *results))
    print("\n".join(lines))
    print("\nscikit-learn has no MARS; its column for Earth is a ridge fit on a spline basis.")


if __name__ == "__main__":
    main()
