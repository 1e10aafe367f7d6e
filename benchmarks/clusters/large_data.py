"""Six workers fit Parquet data that takes twice a worker's memory limit."""

import re
import sys
import tempfile
import threading
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil

import windfirm as wf
from benchmarks.forest_data import friedman

FILES, FILE_ROWS, FEATURES = 150, 15_000, 200
DATA_BYTES = 8 * FILES * FILE_ROWS * FEATURES
ESTIMATORS = [
    wf.TheilSenRegressor(max_subpopulation=2000, random_state=0),
    wf.EarthRegressor(max_degree=2, max_terms=FEATURES // 10),
    wf.ExtraTreesRegressor(n_estimators=12, max_samples=20_000, random_state=0),
    wf.RandomForestRegressor(n_estimators=12, max_samples=20_000, random_state=0),
]


def write_part(folder, number):
    random = np.random.default_rng(number + 1)
    X = random.random((FILE_ROWS, FEATURES))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3]
    y += 5 * X[:, 4] + random.normal(size=FILE_ROWS)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    table.to_parquet(f"{folder}/{number:03}.parquet", use_dictionary=False, compression=None)


def peak_growth(work):
    """Run `work`, and return by how much this process grew at most."""
    process, finished = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def sample():
        while not finished.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    try:
        work()
    finally:
        finished.set()
    return max(sizes) - sizes[0]


def main(pattern=""):
    test = friedman(0, FEATURES, test=20_000, dtype=np.float64)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(FILES):
            write_part(folder, number)
        print(f"data {DATA_BYTES / 1e6:,.0f} MB, worker limit {DATA_BYTES / 2e6:,.0f} MB")
        for estimator in (each for each in ESTIMATORS if re.search(pattern, type(each).__name__)):
            # Loads the libraries, which are no part of the growth.
            estimator.fit(pd.DataFrame(test["X_test"]), test["y_test"])
            with wf.connect(
                n_workers=6, threads_per_worker=1, memory_limit=DATA_BYTES // 2
            ) as client:
                table, workers = dd.read_parquet(folder), set(client.nthreads())
                start = time.perf_counter()
                growth = peak_growth(lambda: estimator.fit(table.drop(columns="y"), table.y))  # noqa: B023
                print(
                    f"{type(estimator).__name__:<22} {time.perf_counter() - start:5.0f} s"
                    f"  R² {estimator.score(test['X_test'], test['y_test']):.3f}"
                    f"  client +{growth / 1e6:,.0f} MB ({growth / DATA_BYTES:.0%} of the data)"
                    f"  workers lost {len(workers - set(client.nthreads()))}",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
