"""How far the main kernels are from what one core can do: read memory, multiply, or look up."""

import time

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import windfirm as wf
from benchmarks.forest_data import friedman
from windfirm.earth.runs import count_runs
from windfirm.forest.dealing import dealing_pays
from windfirm.simd.double import LANES, load, splat, store, total
from windfirm.simd.memory import aligned


def best(run, repeats=3):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


@numba.njit
def read_all(values):
    sums = splat(0.0)
    for i in range(0, len(values), LANES):
        sums = sums + load(values, i)
    return total(sums)


@numba.njit
def add_vectors(sums, places, repeats):
    for _ in range(repeats):
        for place in places:
            store(sums, place, load(sums, place) + splat(1.0))


@numba.njit
def add_numbers(sums, places, repeats):
    for _ in range(repeats):
        for place in places:
            sums[place] += np.float32(1)


@numba.njit
def look_up(table, places, repeats):
    found = 0
    for _ in range(repeats):
        for place in places:
            found += table[place]
    return found


def machine():
    """Return the rates of plain loops and of BLAS on one core, by unit."""
    random, square = np.random.default_rng(0), np.ones((1500, 1500))
    values, sums = np.ones(1 << 26), aligned(4096, np.float64)
    sums.fill(0)
    near = random.integers(0, 512, 4096).astype(np.uint32)
    far, table = random.integers(0, 1 << 17, 4096).astype(np.uint32), np.ones(1 << 17, np.int32)
    vectors, counts = LANES * near, np.zeros(512, np.float32)
    with threadpool_limits(1):
        operations = 2 * len(square) ** 3 / best(lambda: square @ square)
    return {
        "bytes from memory": values.nbytes / best(lambda: read_all(values)),
        "float64 operations": operations,
        "vector additions to a table": 4096e3 / best(lambda: add_vectors(sums, vectors, 1000)),
        "additions to a table": 4096e3 / best(lambda: add_numbers(counts, near, 1000)),
        "look-ups in the cache": 4096e3 / best(lambda: look_up(table, far, 1000)),
    }


def inside(module, name, run):
    """Return the seconds that `run` spends in a kernel, and the arguments of its calls."""
    owner = __import__(module, fromlist=[name])
    kernel, seconds, calls = getattr(owner, name), [], []

    def timed(*arguments):
        start = time.perf_counter()
        result = kernel(*arguments)
        seconds.append(time.perf_counter() - start)
        calls.append(arguments)
        return result

    run()
    setattr(owner, name, timed)
    run()
    setattr(owner, name, kernel)
    return sum(seconds), calls


def visits(forest, X):
    """The rows in each split node, summed."""
    return sum(tree.decision_path(X).nnz - len(X) for tree in forest.estimators_)


def subsets():
    data, count = friedman(5000, 50, 0), 20_000
    model = wf.TheilSenRegressor(max_subpopulation=count, refine=False, n_jobs=1)
    seconds, _ = inside("windfirm.theilsen.votes", "solve_draws", lambda: model.fit(*xy(data)))
    return count * 4 / 3 * 51**3 / seconds


def pull():
    points = np.random.default_rng(0).normal(size=(4_000_000, 11))
    run = lambda: wf.spatial_median(points, n_jobs=1)  # noqa: E731
    seconds, calls = inside("windfirm.median.search", "sum_pull", run)
    return sum(call[0].nbytes for call in calls) / seconds


def knots():
    """An additive step takes one pass over all rows, and adds two vectors for each value."""
    data = friedman(200_000, 20, 0, np.float64)
    model = wf.EarthRegressor(max_terms=21, thresh=0, n_jobs=1)
    seconds, calls = inside("windfirm.earth.runs", "_sum_run", lambda: model.fit(*xy(data)))
    return len(calls) / count_runs(len(data["y"]), 0) * 2 * data["X"].size / seconds


def growing(kind, rows, features):
    data = friedman(rows, features, 0)
    model = kind(1, bootstrap=False, n_jobs=1, random_state=0)
    seconds, _ = inside("windfirm.forest.builder", "grow_dense", lambda: model.fit(*xy(data)))
    return visits(model, data["X"]) * features / seconds


def walking():
    """A step looks up a node and a value."""
    data = friedman(10_000, 20, 100_000)
    model, X = wf.ExtraTreesRegressor(12, n_jobs=1, random_state=0).fit(*xy(data)), data["X_test"]
    name = "deal_block" if dealing_pays() else "walk_block"
    seconds, _ = inside("windfirm.forest.prediction", name, lambda: model.predict(X))
    return 2 * visits(model, X) / seconds


def inversions():
    """An insertion passes a counter at each level of a tree over words of 64 points."""
    y = np.random.default_rng(0).normal(size=1 << 20)
    run = lambda: wf.theil_sen_line(y, n_jobs=1)  # noqa: E731
    seconds, calls = inside("windfirm.theilsen.slopes", "count_inversions", run)
    return len(calls) * len(y) * (20 - 6 + 1) / seconds


def xy(data):
    return data["X"], data["y"]


KERNELS = [
    ("Solving subsets of 51 rows", subsets, "float64 operations"),
    ("Counting slopes below a cut, 1,000,000 points", inversions, "additions to a table"),
    ("A pass of the spatial median, 4,000,000 × 11", pull, "bytes from memory"),
    ("Earth's knot search, 200,000 × 20", knots, "vector additions to a table"),
    (
        "Growing an extra tree, 500,000 × 136",
        lambda: 4 * growing(wf.ExtraTreesRegressor, 500_000, 136),
        "bytes from memory",
    ),
    (
        "Growing a random forest's tree, 100,000 × 20",
        lambda: growing(wf.RandomForestRegressor, 100_000, 20),
        "additions to a table",
    ),
    ("Walking trees of 10,000 rows", walking, "look-ups in the cache"),
]


def main():
    rates = machine()
    print("| Kernel | Counted in | Billions a second | The limit | Share |\n" + "| --- " * 5 + "|")
    for name, measure, unit in KERNELS:
        rate, limit = measure(), rates[unit]
        print(f"| {name} | {unit} | {rate / 1e9:.3g} | {limit / 1e9:.3g} | {rate / limit:.0%} |")


if __name__ == "__main__":
    main()
