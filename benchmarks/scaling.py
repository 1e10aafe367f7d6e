"""How fits grow with their size, and what a second thread gains.

python -m benchmarks.scaling [PATTERN]
"""

import ctypes
import multiprocessing
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import windfirm as wf
from benchmarks.cases.theilsen import cloud, many_series, plane, points_on_line
from benchmarks.contender import peak_bytes
from benchmarks.forest_data import clusters, friedman, words
from windfirm.bagging.slicing import size_of


def forest(name, rows=100_000, features=20, trees=8, **options):
    data = clusters(rows, features, 3, 1) if "Classifier" in name else friedman(rows, features, 0)
    return estimating(name, data, n_estimators=trees, random_state=0, **options)


def sparse_forest(trees=4, rows=20_000, dtype=np.float32, form="csr"):
    data = words(rows, 50_000, 5)
    data["X"] = data["X"].astype(dtype).asformat(form)
    return estimating("RandomForestClassifier", data, n_estimators=trees, random_state=0)


def earth(rows=20_000, features=20, terms=21, name="EarthRegressor", **options):
    data = friedman(rows, features, 0, np.float64)
    data["y"] = np.digitize(data["y"], [12, 17]) if "Classifier" in name else data["y"]
    return estimating(name, data, max_terms=terms, **{"max_degree": 2, "thresh": 0} | options)


def planes(rows=100_000, features=10, subsets=100_000, outliers=0.0, refine=False):
    data = plane(rows, features, outliers)
    settings = {"max_subpopulation": subsets, "refine": refine, "random_state": 0}
    return estimating("TheilSenRegressor", data, **settings)


def bagging():
    return estimating("BaggingRegressor", friedman(16_000, 20, 0), random_state=0)


def estimating(name, data, **options):
    """Return the bytes of the data, and a fit on so many threads that gives the model's bytes."""
    X, y = data["X"], data["y"]

    def fit(n_jobs):
        model = getattr(wf, name)(n_jobs=n_jobs, **options).fit(X, y)
        return sum(tree.nbytes for grove in getattr(model, "groves_", ()) for tree in grove.trees)

    return size_of(X) + y.nbytes, fit


def calling(name, data, first, **options):
    def fit(n_jobs):
        getattr(wf, name)(data[first], n_jobs=n_jobs, **options, **others)
        return 0

    others = {key: value for key, value in data.items() if key != first}
    return sum(value.nbytes for value in data.values()), fit


def line(points=400_000, name="theil_sen_line"):
    return calling(name, points_on_line(points), "y")


def median(points=1_000_000, dimensions=10):
    return calling("spatial_median", cloud(points, dimensions), "points")


RF, ET = partial(forest, "RandomForestRegressor"), partial(forest, "ExtraTreesRegressor")
RFC, ETC = partial(forest, "RandomForestClassifier"), partial(forest, "ExtraTreesClassifier")

# A workload at its usual size, and what is made ten times as large.
GROWTH = {
    **{
        name: (make, {"rows": 10**6, "features": 200, "trees": 80})
        for name, make in [("random forest regressor", RF), ("extra trees regressor", ET)]
    },
    "random forest classifier": (RFC, {"rows": 10**6}),
    "extra trees classifier": (ETC, {"rows": 10**6}),
    "extra trees with quantiles": (partial(ET, quantiles=True), {"rows": 10**6}),
    "balanced random forest": (partial(RFC, class_weight="balanced_subsample"), {"rows": 10**6}),
    "random forest, 10 features": (
        partial(RF, rows=200_000, features=10, trees=4),
        {"rows": 2 * 10**6},
    ),
    "random forest, 2 features": (
        partial(RF, rows=500_000, features=2, trees=2),
        {"rows": 5 * 10**6},
    ),
    "extra trees, 2 features": (
        partial(ET, rows=500_000, features=2, trees=2),
        {"rows": 5 * 10**6},
    ),
    "sparse float64": (partial(sparse_forest, dtype=np.float64), {"rows": 200_000}),
    "sparse float32": (sparse_forest, {"rows": 200_000}),
    "sparse float32, CSC": (partial(sparse_forest, form="csc"), {"rows": 200_000}),
    "Earth": (earth, {"rows": 200_000, "features": 200, "terms": 201}),
    "Theil–Sen": (planes, {"rows": 10**6, "features": 100, "subsets": 10**6}),
    "exact line": (line, {"points": 4 * 10**6}),
    "repeated median": (partial(line, name="repeated_median_line"), {"points": 4 * 10**6}),
    "spatial median": (median, {"points": 10**7, "dimensions": 100}),
}
# Each takes a second or more on one thread.
THREADS = {
    "random forest regressor, 100,000 x 20": partial(RF, trees=40),
    "extra trees regressor, 100,000 x 20": partial(ET, trees=60),
    "random forest classifier, out of bag": partial(RFC, trees=120, oob_score=True),
    "extra trees classifier, 1,000,000 x 20": partial(ETC, rows=10**6),
    "7,000 trees on 1,000 rows": partial(RF, rows=1000, trees=7000),
    "forest on sparse rows": partial(sparse_forest, 30),
    "Earth, 200,000 x 20, 41 terms": partial(earth, 200_000, terms=41),
    "Earth, 20,000 x 200, fast": partial(earth, 20_000, 200, 101, use_fast=True, fast_K=5),
    "Earth, 3,000,000 x 10, additive": partial(earth, 3 * 10**6, 10, max_degree=1),
    "Earth classifier, 350,000 x 20": partial(earth, 350_000, name="EarthClassifier"),
    "Theil–Sen, 20,000 x 50": partial(planes, 20_000, 50, 400_000),
    "Theil–Sen, 1,000,000 x 10, defaults": partial(planes, 10**6, 10, "auto", 0.2, "auto"),
    "exact line, 3,000,000 points": partial(line, 3 * 10**6),
    "repeated median, 3,000,000 points": partial(line, 3 * 10**6, "repeated_median_line"),
    "5,000 series of 365": lambda: calling("theil_sen_line", many_series(5000, 365), "y", axis=1),
    "bagging 10 trees": bagging,
}


def measure(make, thread_counts, repeats):
    """Return the data's bytes, the most bytes beyond it and the model, and the best seconds."""
    data_bytes, fit = make()
    ctypes.CDLL(None).malloc_trim(0)  # Or the fit reuses, unseen, what making the data freed.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, seconds, extra = peak_bytes(), {count: [] for count in thread_counts}, None
    # In turns, so that a slow spell of the machine meets both counts.
    while len(seconds[2]) < repeats:
        for n_jobs, times in seconds.items():
            start = time.perf_counter()
            model_bytes = fit(n_jobs)
            times.append(time.perf_counter() - start)
            extra = peak_bytes() - before - model_bytes if extra is None else extra
    return data_bytes, extra, *map(min, seconds.values())


def apart(name, thread_counts, **size):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measure_named, name, thread_counts, size).result()


def measure_named(name, thread_counts, size):
    make = partial(THREADS.get(name) or GROWTH[name][0], **size)
    return measure(make, thread_counts, 5 if name in THREADS else 3)


def main(pattern=""):
    from windfirm.precompile import compile_kernels

    compile_kernels()
    chosen = re.compile(pattern).search
    print("| Fit | Ten times the | Time | Memory | Memory over the data's |\n" + "| --- " * 5 + "|")
    for name, (_, larger) in GROWTH.items():
        if chosen(f"growth {name}"):
            _, usual_extra, usual = apart(name, [2])
            for what, value in larger.items():
                data, extra, seconds = apart(name, [2], **{what: value})
                times = f"{usual:.2g} to {seconds:.2g} s, {seconds / usual:.1f}x"
                sizes = f"{usual_extra / 1e6:,.0f} to {extra / 1e6:,.0f} MB"
                print(f"| {name} | {what} | {times} | {sizes} | {extra / data:.2f} |", flush=True)
    print("\n| Fit | One thread | Two | Gain |\n" + "| --- " * 4 + "|")
    for name in (name for name in THREADS if chosen(f"threads {name}")):
        one, two = apart(name, [1, 2])[2:]
        gain = f"{one / two:.2f}x" if one / two >= 1.8 else f"**{one / two:.2f}x**"
        print(f"| {name.replace(' x ', ' × ')} | {one:.2f} s | {two:.2f} s | {gain} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
