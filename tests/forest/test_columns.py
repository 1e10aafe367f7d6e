"""Categories, missing values, dates and columns that float32 would blur."""

import numpy as np
import pandas as pd
import pytest
from forest_oracles import CLASSIFIERS, FORESTS, REGRESSORS, words
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import windfirm as wf


def shops(rows, levels, effect, seed=0):
    random = np.random.default_rng(seed)
    shop, x = random.integers(levels, size=rows), random.normal(size=rows)
    y = x + effect * random.normal(size=levels)[shop] + random.normal(size=rows)
    return pd.DataFrame({"shop": [f"s{i}" for i in shop], "x": x}), y


@pytest.mark.interpreted
@pytest.mark.parametrize("forest", FORESTS)
def test_each_level_and_a_missing_one_get_their_own_prediction(forest):
    X = pd.DataFrame({"colour": ["red", "green", "blue", None, "grey"] * 4})
    y = np.array([3, 0, 2, 1, 0] * 4)
    model = forest(2, bootstrap=False, random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.predict(X[:5]), y[:5])


@pytest.mark.parametrize("forest", REGRESSORS)
def test_an_unseen_level_is_predicted_as_an_average_one(forest):
    X = pd.DataFrame({"shop": [f"s{i}" for i in range(20)] * 10})
    model = forest(200, random_state=0).fit(X, np.arange(200) % 20)
    assert model.predict(pd.DataFrame({"shop": ["new"]}))[0] == pytest.approx(9.5, abs=1.5)


@pytest.mark.parametrize("forest", REGRESSORS)
def test_many_levels_with_real_effects_are_learnt(forest):
    X, y = shops(8000, 300, effect=2)
    model = forest(30, min_samples_leaf=5, random_state=0).fit(X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) > 0.78  # The noise allows 5/6.


@pytest.mark.parametrize("levels", [1000, 10**9])
@pytest.mark.parametrize("forest", REGRESSORS)
def test_an_identifier_leaks_nothing(forest, levels):
    random = np.random.default_rng(0)
    X, y = shops(6000, 1, effect=0)
    X["shop"] = [f"id{i}" for i in random.integers(levels, size=6000)]
    options = {"max_depth": 6, "bootstrap": True, "oob_score": True, "random_state": 0}
    model = forest(40, **options).fit(X[:4000], y[:4000])
    without = forest(40, **options).fit(X[["x"]][:4000], y[:4000])
    assert model.score(X[4000:], y[4000:]) > without.score(X[["x"]][4000:], y[4000:]) - 0.01
    assert model.oob_score_ == pytest.approx(model.score(X[4000:], y[4000:]), abs=0.04)
    assert model.feature_importances_[0] < 0.12
    assert len(words(model)[0]) < 4000  # 127 nodes, and two bytes for each repeated level


@pytest.mark.parametrize("forest", FORESTS)
def test_being_missing_can_be_the_signal(forest):
    random = np.random.default_rng(0)
    X, y = random.random((2000, 3)), random.integers(2, size=2000)
    X[y == 1, 0] = np.nan
    assert forest(20, random_state=0).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.97


def test_a_gap_first_seen_at_predict_follows_most_rows():
    X = np.arange(100.0)[:, None]
    for y in (X[:, 0] < 80, X[:, 0] >= 20):
        assert wf.RandomForestClassifier(5, random_state=0).fit(X, y).predict([[np.nan]])[0]


@pytest.mark.parametrize("forest", CLASSIFIERS)
def test_dates_a_second_apart_are_told_apart(forest):
    X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=100, freq="s")})
    y = np.arange(100) % 2
    assert forest(1, bootstrap=False).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("unknown", [30, 300])
@pytest.mark.parametrize("forest", CLASSIFIERS)
def test_unix_seconds_are_told_apart_where_zero_stands_for_unknown(forest, unknown):
    X = np.r_[np.zeros(unknown), 1.7e9 + np.arange(70)][:, None]
    y = X[:, 0] % 2
    assert forest(1, bootstrap=False).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("width", [2, 200])
@pytest.mark.parametrize("forest", CLASSIFIERS)
def test_unix_seconds_in_a_sparse_matrix_are_told_apart(forest, width):
    X = np.zeros((100, width))
    X[:, 1], X[3, 0] = 1.7e9 + np.arange(100), 1
    X, y = sparse.csr_array(X), np.arange(100) % 2
    assert forest(1, bootstrap=False).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("unit", [1e-300, 1e-50, 1e50, 1e300])
@pytest.mark.parametrize("forest", REGRESSORS)
def test_features_beyond_the_range_of_float32_work(forest, unit):
    y = np.arange(50.0)
    model = forest(2, bootstrap=False).fit(y[:, None] * unit, y)
    assert_allclose(model.predict(y[:, None] * unit), y)
    assert model.predict([[-1.7e308], [1.7e308]]).tolist() == [0, 49]
