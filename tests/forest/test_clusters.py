"""Forests on real clusters, and on workers too small for the data."""

import time

import numpy as np
import pandas as pd
import pytest
from forest_oracles import FORESTS, problem, words
from numpy.testing import assert_array_equal

import windfirm as wf


@pytest.mark.parametrize("max_samples", [None, 0.2])
@pytest.mark.parametrize("forest", [wf.RandomForestRegressor, wf.ExtraTreesClassifier])
def test_threads_and_workers_grow_the_same_forest(forest, max_samples, everywhere):
    X, y = problem(forest, 2000)
    X[::11, 0] = np.nan
    X = pd.DataFrame(X).rename(columns=str).assign(shop=list("abcde") * 400)
    options = {"bootstrap": True, "oob_score": True, "max_samples": max_samples, "random_state": 0}
    first, *others = everywhere(lambda n_jobs: forest(48, n_jobs=n_jobs, **options).fit(X, y))
    for other in others:
        assert words(other) == words(first)
        assert other.oob_score_ == first.oob_score_
        assert_array_equal(other.feature_importances_, first.feature_importances_)


@pytest.mark.slow
@pytest.mark.parametrize("forest", FORESTS)
def test_default_forests_are_the_same_everywhere(forest, everywhere):
    X, y = problem(forest, 20_000, 20)
    first, *others = everywhere(
        lambda n_jobs: words(forest(24, n_jobs=n_jobs, random_state=0).fit(X, y))
    )
    assert others == [first] * 4


def leave_room(monkeypatch, nbytes):
    from windfirm.runtime.cluster.executor import ClusterExecutor

    monkeypatch.setattr(ClusterExecutor, "room", lambda _: nbytes)


@pytest.mark.filterwarnings("ignore:Sending large graph")
@pytest.mark.parametrize("forest", [wf.RandomForestClassifier, wf.ExtraTreesRegressor])
def test_data_larger_than_a_worker_gives_the_model_from_memory(forest, cluster, monkeypatch):
    import dask
    import dask.array as da

    X, y = problem(forest, 20_000, 64)
    X[:, 5] += 1e9
    model = forest(8, max_samples=500, oob_score=True, random_state=0)
    with dask.config.set(scheduler="threads"):
        expected = words(model.fit(X, y)), model.oob_score_
    leave_room(monkeypatch, X.nbytes / 4)
    model.fit(da.from_array(X, chunks=(3000, -1)), y)
    assert (words(model), model.oob_score_) == expected


def test_a_fit_that_is_too_large_says_what_would_help(cluster, monkeypatch):
    X, y = problem(wf.ExtraTreesRegressor, 20_000, 64)
    leave_room(monkeypatch, X.nbytes / 2)
    with pytest.raises(MemoryError, match=r"20,000 rows needs \d+ MB.*max_samples=\d+") as refusal:
        wf.ExtraTreesRegressor(2).fit(X, y)
    advised = int(str(refusal.value).split("max_samples=")[1].split()[0])
    assert wf.ExtraTreesRegressor(2, max_samples=advised).fit(X, y).score(X, y) > 0.5


def test_predictions_on_a_dask_array_are_lazy():
    import dask.array as da

    X, y = problem(wf.ExtraTreesRegressor)
    model = wf.ExtraTreesRegressor(3, quantiles=True).fit(X, y)
    for method in (model.predict, model.predict_quantiles, model.apply):
        assert_array_equal(method(da.from_array(X, chunks=(70, -1))).compute(), method(X))


def test_a_cancelled_job_keeps_the_first_trees_of_the_whole_forest():
    X, y = problem(wf.ExtraTreesRegressor, 20_000)
    job = wf.submit(wf.ExtraTreesRegressor(100_000, n_jobs=1, random_state=0), X, y)
    while not job.done() and not job.progress.done:
        time.sleep(0.01)
    job.cancel()
    partial = job.partial()
    partial._check_state()
    whole = wf.ExtraTreesRegressor(partial.n_estimators, random_state=0).fit(X, y)
    assert words(partial) == words(whole)
