"""Bagging on real clusters: one answer, Dask input, little memory, partial models."""

import os
import sys
import threading
import time

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import windfirm as wf
from windfirm.runtime.cluster.executor import ClusterExecutor

rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 5))
y = X[:, 0] + rng.normal(size=2000)
# Sorted by class and by city, so that partitions lack some of each.
table = pd.DataFrame(
    {"a": X[:, 0], "city": np.repeat(list("wxyz"), 500), "kind": np.repeat(list("ab"), 1000)}
).assign(part=np.arange(2000) // 250)


def test_one_answer_on_threads_and_workers(everywhere):
    def fit(n_jobs):
        options = {"max_samples": 0.2, "max_features": 3, "random_state": 0, "n_jobs": n_jobs}
        return wf.BaggingRegressor(n_estimators=12, **options).fit(X, y).predict(X)

    first, *others = everywhere(fit)
    for other in others:
        np.testing.assert_array_equal(other, first)


@pytest.fixture(params=[None, 20_000], ids=["fits a worker", "too large"])
def room(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(ClusterExecutor, "room", lambda _: request.param)


def test_a_dask_frame_gives_the_model_from_memory(cluster, room):
    encode = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    member = make_pipeline(encode, DecisionTreeClassifier(max_depth=3))
    bag = wf.BaggingClassifier(member, 4, max_samples=100, oob_score=True, random_state=0)
    kept = table[table["part"] != 2]
    with dask.config.set(scheduler="threads"):
        expected = bag.fit(kept[["a", "city"]], kept["kind"]).predict_proba(kept[["a", "city"]])
    out_of_bag = bag.oob_decision_function_

    lazy = dd.from_pandas(table, npartitions=8).astype({"city": "category"})
    lazy = lazy[lazy["part"] != 2]
    chances = bag.fit(lazy[["a", "city"]], lazy["kind"]).predict_proba(lazy[["a", "city"]])
    assert isinstance(chances, da.Array)
    np.testing.assert_array_equal(chances.compute(), expected)
    np.testing.assert_array_equal(bag.oob_decision_function_, out_of_bag)
    assert bag.predict(lazy[["a", "city"]]).compute().tolist() == kept["kind"].tolist()
    assert np.isfinite(bag.predict_log_proba(lazy[["a", "city"]]).compute()).sum() == len(kept)


@pytest.mark.parametrize("wrap", [np.asarray, lambda values: da.from_array(values, chunks=300)])
def test_queries_are_drawn_from_all_partitions(cluster, room, wrap):
    bag, groups = wf.BaggingRanker(Ridge(), 3, max_samples=4, random_state=0), np.arange(2000) % 97
    with dask.config.set(scheduler="threads"):
        expected = bag.fit(X, y, groups).predict(X)
    np.testing.assert_array_equal(bag.fit(wrap(X), wrap(y), wrap(groups)).predict(X), expected)


@pytest.mark.parametrize("library", [sparse.csr_array, pl.DataFrame])
def test_sparse_matrices_and_polars_tables_reach_workers(cluster, room, library):
    bag, data = wf.BaggingRegressor(None, 2, max_samples=50, random_state=0), library(X)
    with dask.config.set(scheduler="threads"):
        expected = bag.fit(data, y).predict(data)
    np.testing.assert_array_equal(bag.fit(data, y).predict(data), expected)


def test_a_sample_too_large_for_a_worker_names_the_setting(cluster, monkeypatch):
    monkeypatch.setattr(ClusterExecutor, "room", lambda _: 24_000)
    with pytest.raises(MemoryError, match="max_samples=200 or less"):
        wf.BaggingRegressor().fit(da.from_array(X, chunks=300), y)


class FailsLater(Ridge):
    """Fits as often as the semaphore allows."""

    allowed = threading.Semaphore(0)

    def fit(self, X, y):
        if not self.allowed.acquire(blocking=False):
            raise RuntimeError("out of luck")
        return super().fit(X, y)


def test_a_failed_job_gives_its_members_and_resumes_from_its_checkpoint(tmp_path):
    bag = wf.BaggingRegressor(FailsLater(), 5, n_jobs=1, random_state=0)
    FailsLater.allowed.release(5)
    stages = list(wf.submit(bag, X, y).result().staged_predict(X))

    FailsLater.allowed.release(3)
    job = wf.submit(bag, X, y, checkpoint=tmp_path)
    with pytest.raises(RuntimeError, match="out of luck"):
        job.result()
    np.testing.assert_array_equal(job.partial().predict(X), stages[2])

    FailsLater.allowed.release(2)
    resumed = wf.submit(bag, X, y, checkpoint=tmp_path).result()
    np.testing.assert_array_equal(resumed.predict(X), stages[4])


class Spinning(RegressorMixin, BaseEstimator):
    """Holds the GIL while it fits, and notes where."""

    def fit(self, X, y):
        start = time.thread_time()
        while time.thread_time() - start < 0.4:
            pass
        self.process_, self.mean_ = os.getpid(), y.mean()
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


@pytest.mark.slow
def test_members_that_hold_the_gil_move_to_processes_and_give_the_same_model():
    X, y = np.arange(50.0)[:, None], np.arange(50.0)
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    model = wf.BaggingRegressor(Spinning(), 8, n_jobs=2, random_state=0).fit(X, y)
    assert {member.process_ for member in model.estimators_} > {os.getpid()}
    means = [y[rows].mean() for rows in model.estimators_samples_]
    assert [member.mean_ for member in model.estimators_] == means
