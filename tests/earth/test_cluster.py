"""One model on threads and on clusters."""

import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from earth_oracles import mixed_table
from sklearn.datasets import make_friedman1

from windfirm import EarthClassifier, EarthRegressor
from windfirm.runtime import Shards


def bits(model):
    traces = model.forward_trace(), model.pruning_trace_.mse.tobytes()
    return model.basis_, model.coef_.tobytes(), traces, model.extents_.tobytes()


def wide_table(n_rows):
    table, y = mixed_table(n_rows)
    extra, more = make_friedman1(n_rows, 8, random_state=0)
    # A copy of a column ties with it, in another shard.
    table[[f"x{j}" for j in range(9)]] = np.column_stack([extra, table["size"]])
    return table, y + more / 5


def test_the_full_search_gives_one_model_everywhere(everywhere):
    X, y = make_friedman1(40_000, 9, noise=1, random_state=0)
    results = everywhere(lambda n_jobs: bits(EarthRegressor(max_degree=2, n_jobs=n_jobs).fit(X, y)))
    assert all(result == results[0] for result in results)


def test_threads_that_share_rows_agree_with_workers_that_share_features(everywhere):
    table, y = wide_table(140_000)
    settings = {"max_degree": 2, "max_terms": 11}
    results = everywhere(
        lambda n_jobs: bits(EarthRegressor(n_jobs=n_jobs, **settings).fit(table, y))
    )
    assert all(result == results[0] for result in results)


def test_fastmars_on_a_weighted_table_gives_one_model_everywhere(everywhere):
    table, y = wide_table(6000)
    outputs, weight = np.column_stack([y, table["x3"]]), np.arange(6000) % 4
    settings = {"max_degree": 3, "use_fast": True, "fast_K": 3, "fast_h": 2, "smooth": True}
    results = everywhere(
        lambda n_jobs: bits(EarthRegressor(n_jobs=n_jobs, **settings).fit(table, outputs, weight))
    )
    assert all(result == results[0] for result in results)


@pytest.mark.slow
def test_folds_intervals_and_classes_give_one_model_everywhere(everywhere):
    table, y = wide_table(6000)

    def fit(n_jobs):
        settings = {"max_terms": 9, "cv": 2, "n_jobs": n_jobs}
        regressor = EarthRegressor(intervals=True, **settings).fit(table, y)
        classifier = EarthClassifier(**settings).fit(table, np.digitize(y, [4, 6]))
        return bits(regressor), regressor.predict_interval(table).tobytes(), bits(classifier)

    results = everywhere(fit)
    assert all(result == results[0] for result in results)


def test_a_dask_frame_gives_the_model_from_memory_and_lazy_predictions(cluster):
    table, y = wide_table(6000)
    frame = dd.from_pandas(table.assign(y=y > 5), npartitions=4)
    lazy = EarthClassifier(max_terms=9).fit(frame.drop(columns="y"), frame["y"])
    held = EarthClassifier(max_terms=9).fit(table, y > 5)
    assert bits(lazy) == bits(held)
    probabilities = lazy.predict_proba(frame.drop(columns="y")).compute()
    np.testing.assert_array_equal(probabilities, held.predict_proba(table))


def test_steps_carry_no_rows_between_client_and_workers(cluster, monkeypatch):
    sizes, step = [], Shards.step

    def measured(self, message):
        answers = step(self, message)
        sizes.append(len(pickle.dumps((message._replace(column=None), answers))))
        return answers

    monkeypatch.setattr(Shards, "step", measured)
    model = EarthRegressor(max_degree=2).fit(*make_friedman1(40_000, 9, noise=1, random_state=0))
    assert len(sizes) == model.forward_trace_.step[-1] + 1
    assert max(sizes) < 5000


def test_too_large_a_basis_is_refused_before_the_fit(cluster):
    X, y = make_friedman1(40_000, 5, random_state=0)
    with pytest.raises(MemoryError, match=r"needs [\d,]+ MB.*lower max_terms"):
        EarthRegressor(max_terms=30_000).fit(X, y)
