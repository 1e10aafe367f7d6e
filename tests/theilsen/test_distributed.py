"""One Theil–Sen model on any number of threads, workers and partitions."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import windfirm as wf
from windfirm.data.partitioned import PartitionedDataset
from windfirm.runtime import Executor
from windfirm.theilsen import subsets


def state(model):
    return np.r_[model.coef_, model.intercept_, model.scale_, model.n_iter_, model.outlier_mask_]


def spoiled(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    y = X.sum(axis=1) + rng.normal(size=n_rows)
    y[::5] += 30
    return X, y


def fit(X, y, weight=None, n_jobs=None, **settings):
    return wf.TheilSenRegressor(random_state=0, n_jobs=n_jobs, **settings).fit(X, y, weight)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "refine"), [(70, 2, False), (70_000, 9, False), (70_000, 9, True)]
)
def test_every_worker_takes_part_in_one_model(everywhere, n_rows, n_features, refine):
    X, y = spoiled(n_rows, n_features)
    weight = 1 + np.arange(n_rows) % 3
    first, *others = everywhere(
        lambda n_jobs: fit(X, y, weight, n_jobs, max_subpopulation=60_000, refine=refine)
    )
    for other in others:
        assert_array_equal(state(other), state(first))


def test_pools_of_rows_give_one_accurate_model(everywhere, monkeypatch):
    monkeypatch.setattr(subsets, "POOL_CELLS", 20_000)
    rng = np.random.default_rng(0)
    # Sorted rows, and a column that three of them have: a pool of neighbours would not do.
    X = np.sort(rng.normal(size=(20_000, 3)), axis=0)
    X[:, 1], X[:, 2] = rng.permutation(X[:, 1]), np.arange(20_000) < 3
    y = X @ [1, 2, 30] + rng.normal(size=20_000)
    first, *others = everywhere(
        lambda n_jobs: fit(X, y, None, n_jobs, max_subpopulation=40_000, refine=False)
    )
    assert_allclose(first.coef_[:2], [1, 2], atol=0.04)
    assert first.coef_[2] == pytest.approx(30, abs=2)
    for other in others:
        assert_array_equal(state(other), state(first))


@pytest.mark.parametrize("n_features", [1, 4])
def test_a_dask_array_gives_the_model_from_memory(cluster, n_features, monkeypatch):
    X, y = spoiled(9000, n_features)
    with dask.config.set(scheduler="threads"):
        expected = fit(X, y, refine=True)
    monkeypatch.setattr(PartitionedDataset, "parts", lambda *_: pytest.fail("X was gathered"))
    lazy = da.from_array(X, ((10, 0, 5000, 3990), 1))
    model = fit(lazy, da.from_array(y, 4000), refine=True)
    assert_array_equal(state(model), state(expected))
    assert_allclose(model.predict(lazy).compute(), expected.predict(X), atol=1e-12)


def test_a_dask_frame_with_a_level_in_one_partition_gives_the_model_from_memory(cluster):
    X, y = spoiled(6000, 2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(kind=["usual"] * 5995 + ["rare"] * 5)
    y[-5:] += 7
    model = fit(dd.from_pandas(table, npartitions=4), y, max_subpopulation=5000)
    assert_array_equal(state(model), state(fit(table, y, max_subpopulation=5000)))
    assert model.coef_[2] == pytest.approx(7, abs=1.5)


def test_a_line_too_long_for_one_worker_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(Executor, "fits", lambda _, nbytes: nbytes < 1e6)
    with pytest.raises(
        MemoryError, match=r"exact line through 50,000 points needs .* n_subsamples=3"
    ):
        fit(*spoiled(50_000, 1))
    assert fit(*spoiled(50_000, 1), n_subsamples=3, max_subpopulation=9000).coef_ == pytest.approx(
        [1], abs=0.1
    )


def test_equal_x_is_an_error_on_a_cluster(cluster):
    with pytest.raises(ValueError, match="every x is the same"):
        wf.theil_sen_line(da.ones((2, 3)), x=[1, 1, 1], axis=1)


def test_many_subsets_in_rounds_give_one_model_close_to_their_single_median(
    everywhere, monkeypatch
):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 4))
    y = X @ [1, 2, 3, 4] + random.exponential(size=300)

    def fit(n_jobs):
        model = wf.TheilSenRegressor(max_subpopulation=400_000, refine=False, random_state=0)
        return model.set_params(n_jobs=n_jobs).fit(X, y).coef_

    single = fit(1)
    monkeypatch.setattr(subsets, "MOST_PLANE_CELLS", 100_000)
    monkeypatch.setattr(subsets, "ROUND_CELLS", 50_000)
    first, *others = everywhere(fit)
    assert all(other.tobytes() == first.tobytes() for other in others)
    # A tenth of the slopes' standard error.
    assert 0 < np.abs(first - single).max() < 0.006
