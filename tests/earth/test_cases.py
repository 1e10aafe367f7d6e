"""Inputs that other implementations get wrong."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from earth_oracles import mixed_table
from sklearn.datasets import make_friedman1

from windfirm import EarthRegressor
from windfirm.earth.terms import features_of

X, y = make_friedman1(600, noise=0.5, random_state=0)


def shapes(model):
    return [[factor[:2] for factor in term] for term in model.basis_]


def knots(model):
    return np.array([factor.knot for term in model.basis_ for factor in term])


def test_ties_do_not_hide_the_knot():
    x = np.repeat(np.arange(11.0), 20)
    model = EarthRegressor().fit(x[:, None], abs(x - 5))
    assert model.rsq_ == pytest.approx(1)
    assert knots(model).tolist() == [5, 5]


@pytest.mark.parametrize(
    ("x_scale", "x_shift", "y_scale", "y_shift"),
    [(1, 1e9, 1, 0), (1, 0, 1, 1e8), (1e-100, 0, 1e100, 0), (1e100, 0, 1e-100, 0)],
)
def test_new_units_give_the_same_terms(x_scale, x_shift, y_scale, y_shift):
    degree = 2 if x_shift or y_shift else 1
    plain = EarthRegressor(max_degree=degree).fit(X, y)
    moved = EarthRegressor(max_degree=degree).fit(X * x_scale + x_shift, y * y_scale + y_shift)
    assert shapes(moved) == shapes(plain)
    np.testing.assert_allclose((knots(moved) - x_shift) / x_scale, knots(plain), atol=1e-6)
    back = (moved.predict(X * x_scale + x_shift) - y_shift) / y_scale
    np.testing.assert_allclose(back, plain.predict(X), atol=1e-4)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_that_floats_cannot_square_are_refused(scale):
    with pytest.raises(ValueError, match="y spans"):
        EarthRegressor().fit(X, y * scale)
    with pytest.raises(ValueError, match=r"a term in \['x3'\]"):
        EarthRegressor().fit(X * scale, y)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shape", ["uniform", "lognormal", "lognormal, dense end"])
def test_kink_in_a_tail_is_found_within_20_rows(shape, sign):
    random = np.random.default_rng(0)
    x = random.random(100_000) if shape == "uniform" else random.lognormal(size=100_000)
    x = -x if "dense" in shape else x
    kink = 0.99873 if shape == "uniform" else np.sort(x)[-150]
    target = np.maximum(0, x - kink)
    target += 0.001 * target.max() * random.normal(size=len(x))
    model = EarthRegressor().fit(sign * x[:, None], target)
    knot = sign * model.forward_trace_.terms[1][0].knot
    assert abs(np.sum(x > knot) - np.sum(x > kink)) <= 20


def test_kink_in_the_left_tail_is_found_after_the_line():
    x = np.random.default_rng(0).random(100_000)
    target = np.minimum(x, 0.6) + 20 * np.maximum(0, 0.001 - x)
    model = EarthRegressor(thresh=0, max_terms=6).fit(x[:, None], target)
    assert abs(model.predict(x[:, None]) - target).max() < 0.002


def test_pruning_removes_noise_terms_with_several_outputs():
    random = np.random.default_rng(0)
    X = random.random((1000, 10))
    outputs = np.column_stack([abs(X[:, 0] - 0.5), X[:, 1], X[:, 0] + X[:, 1]])
    outputs += 0.1 * random.normal(size=outputs.shape)
    model = EarthRegressor(thresh=0).fit(X, outputs)
    assert len(features_of(model.forward_trace_.terms)) > 5
    assert len(model.basis_) <= 8
    assert model.feature_importances_[:2].sum() > 0.995


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_line_enters_once(noise):
    random = np.random.default_rng(0)
    X = random.random((500, 3))
    model = EarthRegressor(max_degree=2).fit(X, 5 * X[:, 1] + noise * random.normal(size=500))
    assert shapes(model) == [[], [(1, "linear")]]
    assert model.coef_[0, 1] == pytest.approx(5, rel=0.02)


@pytest.mark.parametrize("max_terms", range(1, 13))
def test_never_more_terms_than_asked(max_terms):
    model = EarthRegressor(max_terms=max_terms, max_degree=2, thresh=0).fit(*mixed_table(200))
    assert max_terms - 1 <= len(model.forward_trace_.terms) <= max_terms


@pytest.mark.parametrize("settings", [{}, {"cv": 3, "smooth": True, "intervals": True}])
def test_rows_of_weight_zero_are_as_dropped(settings):
    weight = np.random.default_rng(0).integers(3, size=len(y)).astype(float)
    kept, spoiled = weight > 0, np.where(weight > 0, y, 1e12)
    weighted = EarthRegressor(max_degree=2, **settings).fit(X, spoiled, weight)
    dropped = EarthRegressor(max_degree=2, **settings).fit(X[kept], y[kept], weight[kept])
    assert weighted.basis_ == dropped.basis_
    assert weighted.gcv_ == dropped.gcv_
    np.testing.assert_array_equal(weighted.coef_, dropped.coef_)
    if settings:
        np.testing.assert_array_equal(weighted.predict_interval(X), dropped.predict_interval(X))


@pytest.mark.parametrize("n_rows", range(1, 6))
def test_a_few_rows_give_their_mean(n_rows):
    model = EarthRegressor(max_degree=2).fit(X[:n_rows], y[:n_rows])
    assert model.basis_ == [()]
    np.testing.assert_allclose(model.predict(X[:3]), y[:n_rows].mean())
    assert "fewer than 6 rows" in model.summary()


@pytest.mark.parametrize("value", [0, 0.1, 1e30])
def test_a_constant_target_gives_the_intercept(value):
    model = EarthRegressor(smooth=True, intervals=True).fit(X, np.full(len(X), value))
    assert model.basis_ == [()]
    assert model.forward_trace_.stop_reason == "the target is constant"
    np.testing.assert_array_equal(model.predict_interval(X), value)


def test_useless_columns_give_the_intercept():
    table = pd.DataFrame({"same": 5.0, "empty": np.nan, "text": "a"}, index=range(len(y)))
    assert EarthRegressor(max_degree=2).fit(table, y).basis_ == [()]


def test_memory_is_for_the_terms_really_used():
    X, y = make_friedman1(20_000, noise=1, random_state=0)
    EarthRegressor().fit(X[:600], y[:600])
    tracemalloc.start()
    model = EarthRegressor(max_terms=10**9, max_degree=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(model.forward_trace_.terms) < 32
    assert peak < 8 * len(y) * 200


def test_new_gaps_and_moved_columns_are_named():
    table = pd.DataFrame(X[:, :3], columns=["a", "b", "c"])
    model = EarthRegressor().fit(table, y)
    with pytest.raises(ValueError, match="column 'b' has missing values"):
        model.predict(table.assign(b=np.nan))
    with pytest.raises(ValueError, match="'c' stands where 'a' stood"):
        model.predict(table[["c", "b", "a"]])


def test_integer_names_and_any_array_layout_give_one_model():
    single = X.astype(np.float32)
    frozen = single.astype(np.float64)
    frozen.flags.writeable = False
    expected = EarthRegressor(max_degree=2).fit(frozen, y).predict(frozen)
    for same in (
        pd.DataFrame(frozen),
        single,
        np.asfortranarray(single),
        frozen.repeat(2, 1)[:, ::2],
    ):
        predicted = EarthRegressor(max_degree=2).fit(same, y).predict(same)
        np.testing.assert_array_equal(predicted, expected)


@pytest.mark.parametrize("n_levels", [300, 6000])
def test_an_identifier_column_does_not_soak_up_the_noise(n_levels):
    X, y = make_friedman1(6000, 5, noise=3, random_state=0)
    table = pd.DataFrame(X).add_prefix("x").assign(id=(np.arange(6000) % n_levels).astype(str))
    assert 5 not in features_of(EarthRegressor(max_degree=2).fit(table, y).basis_)


def test_thousands_of_levels_with_real_effects_are_learned():
    random = np.random.default_rng(0)
    level = random.integers(5000, size=60_000)
    table = pd.DataFrame({"c": level.astype(str)})
    y = level % 2 + 0.1 * random.normal(size=len(level))
    assert EarthRegressor().fit(table, y).score(table, y) > 0.8


def test_a_far_outlier_or_sentinel_does_not_hide_the_rest():
    random = np.random.default_rng(0)
    x = random.random(5000)
    target = abs(x - 0.5) + 0.01 * random.normal(size=len(x))
    x[:200], target[:200] = -999, 0.2
    assert EarthRegressor().fit(x[:, None], target).rsq_ > 0.98
