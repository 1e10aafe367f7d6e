import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from toy_methods import Means

from windfirm.data import join_blocks, open_dataset
from windfirm.runtime import in_turn, is_lazy, open_executor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1100, 1500)).astype(np.float32)
y, WEIGHT = RANDOM.normal(size=1100), RANDOM.uniform(size=1100)


@pytest.fixture(params=["threads", "cluster"], autouse=True)
def _anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("cluster")


def assert_blocks_equal(block, rows):
    for found, whole in zip(block, (X, y, WEIGHT), strict=False):
        np.testing.assert_array_equal(found, whole[rows], strict=True)


@pytest.mark.parametrize("lazy", [False, True])
def test_every_layout_is_that_of_the_data_in_memory(lazy):
    given = [X, y, WEIGHT]
    if lazy:
        given = [da.from_array(X, ((3, 0, 700, 397), 800)), da.from_array(y, 500), WEIGHT]
    with open_executor() as executor:
        data = open_dataset(executor, *given)
        assert (data.n_rows, data.nbytes, data.block_rows) == (1100, X.nbytes, 256)
        for start, ref in zip(range(0, 1100, 256), data.row_blocks(), strict=True):
            assert executor.fetch(ref).start == start
            assert_blocks_equal(executor.fetch(ref), slice(start, start + 256))
        groups = [range(0, 1500, 2), range(7, 9)]
        for group, ref in zip(groups, data.column_groups(groups), strict=True):
            np.testing.assert_array_equal(executor.fetch(ref), X[:, group], strict=True)
        rows = np.array([1099, 0, 300, 300, 255, 256])
        assert_blocks_equal(executor.fetch(data.take(rows)), rows)
        for count in (1, 3):
            parts = [executor.fetch(part) for part in data.parts(count)]
            assert_blocks_equal(join_blocks(in_turn, parts), slice(None))


def test_a_filtered_frame_has_the_levels_of_all_partitions_and_predicts_lazily():
    table = pd.DataFrame({"a": np.arange(12.0), "b": [*"zzzyyy", None, None, None, *"xxx"]})
    lazy = dd.from_pandas(table, npartitions=4)
    lazy, table = lazy[~lazy.a.between(3, 5)], table[~table.a.between(3, 5)]
    model, expected = Means().fit(lazy, lazy.a), Means().fit(table, table.a)
    assert model.schema_ == expected.schema_
    np.testing.assert_array_equal(model.seen_.X, expected.seen_.X)
    predicted = model.predict(lazy)
    model.fit(table.assign(b="x"), table.a)
    assert is_lazy(predicted)
    np.testing.assert_array_equal(predicted.compute(), expected.predict(table))
    with pytest.raises(ValueError, match="it lacks 'b'"):
        model.predict(lazy[["a"]])


def test_rows_keep_their_targets_through_a_shuffle():
    table = pd.DataFrame({"a": np.arange(400.0), "key": np.arange(400) % 7})
    lazy = dd.from_pandas(table.assign(y=-table.a), npartitions=6).shuffle("key")
    seen = Means().fit(lazy[["a"]], lazy.y).seen_
    np.testing.assert_array_equal(seen.X[:, 0], -seen.y)


def test_an_array_of_unknown_length_is_fitted_and_predicted():
    lazy = da.from_array(X[:, :3], 300)
    lazy, kept = lazy[lazy[:, 0] > 0], X[X[:, 0] > 0, :3]
    model = Means().fit(lazy, kept[:, 0])
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(kept))
    with pytest.raises(ValueError, match="X has no rows"):
        model.fit(lazy[lazy[:, 0] < 0], [])
