"""Data that no worker has room for gives the model from memory, or a refusal before the work."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import three_methods
from real_clusters import own_cluster

import windfirm as wf

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Gives a table of 48 MB, and the same as lazy partitions, of which one is empty."""
    X, y = three_methods.make_data(100_000, 60)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    folder = tmp_path_factory.mktemp("table")
    edges = [0, 100, 100, 30_000, 55_555, 80_000, 100_000]
    for index in range(6):
        table[edges[index] : edges[index + 1]].to_parquet(folder / f"{index}.parquet", index=False)
    return table, dd.read_parquet(folder)


@pytest.fixture(scope="module")
def small_workers():
    """Workers that declare room for 35 MB. Dask does not enforce it: Python alone takes more."""
    unenforced = dict.fromkeys(["target", "spill", "pause", "terminate"], False)
    with (
        dask.config.set(
            {
                "distributed.worker.memory": {
                    **dask.config.get("distributed.worker.memory"),
                    **unenforced,
                }
            }
        ),
        own_cluster(4, memory_limit="140MB") as client,
    ):
        yield client


@pytest.mark.usefixtures("small_workers")
@pytest.mark.parametrize(
    "estimator",
    [
        wf.TheilSenRegressor(max_subpopulation=300, refine=True, random_state=0),
        wf.EarthRegressor(max_terms=7),
        wf.RandomForestRegressor(n_estimators=5, max_samples=2000, random_state=0),
        wf.ExtraTreesRegressor(n_estimators=5, max_samples=2000, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_model_is_the_one_from_memory(table, estimator):
    held, lazy = table
    (expected,) = three_methods.local_states(held.drop(columns="y"), held.y, [estimator])
    estimator.fit(lazy.drop(columns="y"), lazy.y)
    assert three_methods.fitted_state(estimator) == expected
    predicted = estimator.predict(lazy.drop(columns="y")).compute()
    np.testing.assert_allclose(predicted, estimator.predict(held.drop(columns="y")), atol=1e-12)


@pytest.mark.usefixtures("small_workers")
@pytest.mark.parametrize(
    ("estimator", "setting"),
    [(wf.ExtraTreesRegressor(), "max_samples"), (wf.EarthRegressor(max_terms=201), "max_terms")],
)
def test_too_large_a_fit_names_the_sizes_and_the_setting(table, estimator, setting):
    lazy = table[1]
    with pytest.raises(MemoryError, match=rf"needs [\d,]+ MB .* room for 35 MB.*{setting}"):
        estimator.fit(lazy.drop(columns="y"), lazy.y)
