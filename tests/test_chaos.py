"""Real fits while workers are killed at random. `make chaos` runs a hundred."""

import os
import time

import dask.array as da
import numpy as np
import pytest
import three_methods
from real_clusters import kill, own_cluster, restored, until, worker_pids
from sklearn.tree import DecisionTreeRegressor

import windfirm as wf

pytestmark = pytest.mark.slow

N_FITS = int(os.environ.get("WINDFIRM_CHAOS_FITS", "8"))
N_WORKERS = 3
X, y = three_methods.make_data(30_000)


def estimators():
    bagging = wf.BaggingRegressor(
        DecisionTreeRegressor(max_depth=5), n_estimators=24, random_state=0
    )
    return [*three_methods.estimators(), bagging]


def outcome(model):
    if isinstance(model, wf.BaggingRegressor):
        return model.predict(X).tobytes()  # scikit-learn's nodes have padding, which varies.
    return three_methods.fitted_state(model)


@pytest.fixture(scope="module")
def expected():
    return [outcome(estimator.fit(X, y)) for estimator in estimators()]


@pytest.fixture(scope="module")
def client(expected):
    with own_cluster(N_WORKERS) as client:
        yield client


@pytest.mark.parametrize("seed", range(N_FITS))
def test_killed_workers_do_not_change_the_model(client, expected, seed):
    random = np.random.default_rng(seed)
    method, lazy = seed % 4, seed // 4 % 2
    restored(client, N_WORKERS)
    job = wf.submit(estimators()[method], da.from_array(X, (7000, -1)) if lazy else X, y)
    hits = 0
    for _ in range(random.integers(1, 3)):
        if random.random() < 0.7:
            until(lambda: job.progress.done or job.done())
        time.sleep(random.uniform(0, 0.3) * (0.2 + hits))
        pids = random.permutation(worker_pids(client)).tolist()
        hits += not job.done()
        kill(pids[: random.choice([1, 1, N_WORKERS])])
    assert outcome(job.result(timeout=120)) == expected[method]
    assert hits


def test_memory_is_flat_over_200_fits():
    def resident():
        import gc

        import psutil

        gc.collect()
        return psutil.Process().memory_info().rss

    X, y = three_methods.make_data(20_000, 20)
    models = [
        wf.TheilSenRegressor(max_subpopulation=200, refine=False),
        wf.EarthRegressor(max_terms=3),
        *[wf.ExtraTreesRegressor(n_estimators=2, max_depth=2)] * 2,
    ]
    with own_cluster(2) as client:
        sizes = []
        for n_fits in (40, 160):
            for index in range(n_fits):
                models[index % 4].fit(X, y)
            until(lambda: not client.cluster.scheduler.tasks)
            time.sleep(0.5)
            # The scheduler runs in this process.
            sizes.append(np.array([resident(), *client.run(resident).values()]))
    # Keeping even one method's data would add forty copies of it.
    assert (sizes[1] - sizes[0]).max() < 12 * X.nbytes
