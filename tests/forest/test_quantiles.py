"""Quantiles of regression forests."""

import numpy as np
import pytest
from forest_oracles import REGRESSORS, problem
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

import windfirm as wf

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 20}, {"max_depth": 5}], ids=str)
@pytest.mark.parametrize("forest", REGRESSORS)
def test_quantiles_are_calibrated_where_noise_is_small_and_where_it_is_large(forest, options):
    random = np.random.default_rng(0)
    X = random.random((10_000, 8))
    y = 4 * X[:, 0] + (0.5 + 2 * X[:, 1]) * random.exponential(size=10_000)
    model = forest(quantiles=True, random_state=0, **options).fit(X[:4000], y[:4000])
    below = y[4000:, None] <= model.predict_quantiles(X[4000:], LEVELS)
    assert_allclose(below.mean(axis=0), LEVELS, atol=0.03)
    for part in (X[4000:, 1] < 0.5, X[4000:, 1] >= 0.5):
        assert_allclose(below[part].mean(axis=0), LEVELS, atol=0.05)


@pytest.mark.parametrize("options", [{}, {"max_samples": 0.25}], ids=str)
@pytest.mark.parametrize("rows", [500, 12_000])
@pytest.mark.parametrize("forest", REGRESSORS)
def test_intervals_are_not_too_wide_where_the_signal_is_strong(forest, rows, options):
    X, y = make_friedman1(rows + 3000, noise=1, random_state=0)
    model = forest(50, quantiles=True, random_state=0, **options).fit(X[:rows], y[:rows])
    low, high = model.predict_quantiles(X[rows:], [0.1, 0.9]).T
    # Three standard errors of the shares of held-out rows and of test rows, and the point
    # by which calibrating on fewer trees errs wide.
    noise = 0.01 + 3 * np.sqrt(0.8 * 0.2 * (1 / min(rows, 2000) + 1 / 3000))
    assert np.mean((low <= y[rows:]) & (y[rows:] <= high)) == pytest.approx(0.8, abs=noise)


@pytest.mark.parametrize("forest", REGRESSORS)
def test_keeping_quantiles_changes_no_prediction(forest):
    X, y = problem(forest)
    kept, plain = (forest(5, quantiles=q, random_state=0).fit(X, y) for q in (True, False))
    assert kept.predict(X + 0.1).tolist() == plain.predict(X + 0.1).tolist()


def test_a_warm_start_calibrates_as_one_fit_does():
    X, y = problem(wf.ExtraTreesRegressor)
    warm = wf.ExtraTreesRegressor(9, quantiles=True, warm_start=True, random_state=0).fit(X, y)
    warm.set_params(n_estimators=10).fit(X, y)
    cold = wf.ExtraTreesRegressor(10, quantiles=True, random_state=0).fit(X, y)
    assert warm.predict_quantiles(X + 0.1).tolist() == cold.predict_quantiles(X + 0.1).tolist()


def test_one_leaf_gives_the_weighted_quantiles_of_its_rows():
    y = np.arange(1000.0)
    model = wf.ExtraTreesRegressor(200, quantiles=True, random_state=0)
    model.fit(np.zeros((1000, 1)), y, sample_weight=y)
    assert_allclose(model.predict_quantiles([[0]], LEVELS)[0], 1000 * np.sqrt(LEVELS), atol=4)


@pytest.mark.interpreted
def test_several_outputs_have_their_own_quantiles():
    X = np.array([[0]] * 9 + [[1]] * 9 + [[2]])
    y = np.column_stack([np.arange(19), 1e9 - np.arange(19)])
    model = wf.ExtraTreesRegressor(3, quantiles=True, random_state=0).fit(X, y)
    found = model.predict_quantiles([[0], [1], [2]], [0, 0.5, 1])
    assert found[:, 0].tolist() == [[0, 4, 8], [9, 13, 17], [18, 18, 18]]
    assert_allclose(1e9 - found[:, 1, ::-1], found[:, 0])
    assert model.predict_quantiles([[0]], 0.5).tolist() == [[4, 1e9 - 4]]


def test_requests_that_cannot_be_met_say_why():
    X, y = problem(wf.ExtraTreesRegressor)
    with pytest.raises(ValueError, match="quantiles=True"):
        wf.ExtraTreesRegressor(2).fit(X, y).predict_quantiles(X)
    with pytest.raises(ValueError, match=r"levels=\[5, 95\]"):
        wf.ExtraTreesRegressor(2, quantiles=True).fit(X, y).predict_quantiles(X, [5, 95])
