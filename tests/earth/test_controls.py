"""What each parameter does, and how a bad one is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from earth_oracles import design, mixed_table
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from windfirm import EarthClassifier, EarthRegressor
from windfirm.earth.terms import features_of

X, y = make_friedman1(400, noise=0.5, random_state=0)
ROWS_NOT_WEIGHTS = "GCV, minspan and endspan count rows, so a weight of 2 is not a repeated row"


@parametrize_with_checks(
    [EarthRegressor(), EarthClassifier()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": ROWS_NOT_WEIGHTS
    },
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def factors(model):
    return [factor for term in model.forward_trace_.terms for factor in term]


def test_degree_bounds_a_term_and_no_feature_repeats():
    terms = EarthRegressor(max_degree=3, thresh=0, max_terms=41).fit(X, y).forward_trace_.terms
    assert max(map(len, terms)) == 3
    assert all(len(features_of([term])) == len(term) for term in terms)


def test_linvars_get_no_knots_and_other_features_no_lines():
    model = EarthRegressor(max_degree=2, linvars=["x0", 2], allow_linear=False).fit(X, y)
    assert {f.kind for f in factors(model) if f.feature in (0, 2)} == {"linear"}
    assert {f.kind for f in factors(model) if f.feature not in (0, 2)} == {"left", "right"}


@pytest.mark.parametrize("forbidden", [["x0"], 1, [("x0", "x1", "x9")]])
def test_forbidden_features_share_no_term(forbidden):
    def joined(model):
        return any({0, 1} <= set(features_of([term])) for term in model.forward_trace_.terms)

    model = EarthRegressor(max_degree=3, thresh=0)
    assert joined(model.fit(X, y))
    assert not joined(model.set_params(forbid_interactions=forbidden).fit(X, y))
    assert {0, 1} <= set(features_of(model.basis_))


@pytest.mark.filterwarnings("error")
def test_a_huge_penalty_leaves_the_mean():
    model = EarthRegressor(penalty=1e200).fit(X, y)
    assert len(model.basis_) == 1
    assert model.gcv_ == pytest.approx(y.var() / (1 - 1 / len(y)) ** 2)


def test_pruning_controls():
    def fit(**settings):
        return EarthRegressor(thresh=0, **settings).fit(X, y)

    assert len(fit(enable_pruning=False).basis_) == 21
    assert len(fit(penalty=50).basis_) < len(fit().basis_) < len(fit(penalty=0).basis_)
    for pruning in (True, False):
        capped = fit(max_kept_terms=4, enable_pruning=pruning)
        assert len(capped.basis_) == 4
        assert capped.mse_ == pytest.approx(np.mean((y - capped.predict(X)) ** 2))


@pytest.mark.parametrize(
    ("settings", "endspan", "minspan"),
    [
        ({"endspan": 70, "minspan": 25}, 70, 25),
        # Friedman's formulas for 10 features and 400 rows.
        ({"endspan_alpha": 1e-12, "minspan_alpha": 1e-12}, 46, 20),
        ({}, 10, 6),
    ],
)
def test_knots_keep_their_distances(settings, endspan, minspan):
    model = EarthRegressor(thresh=0, max_terms=41, **settings).fit(X, y)
    ranks = {np.sum(X[:, f.feature] < f.knot) for f in factors(model) if f.kind != "linear"}
    assert endspan <= min(ranks) <= max(ranks) <= 399 - endspan
    assert np.gcd.reduce(np.diff(sorted(ranks))) == minspan


@pytest.mark.parametrize(
    ("settings", "target", "reason"),
    [
        ({"thresh": 0}, y, "it reached max_terms (21)"),
        ({"thresh": 0.05}, y, "the best next step would raise R² by less than 0.05"),
        ({"thresh": 0.05, "use_fast": True, "fast_h": 5}, y, "by less than 0.05"),
        ({}, X[:, 0], "R² reached 0.999"),
        ({"linvars": range(10), "thresh": 0}, y, "no further term"),
        ({"penalty": 20}, y, "GCV did not improve for 3 steps"),
        ({"penalty": 300}, y, "GRSq fell below -10"),
    ],
)
def test_the_forward_pass_says_why_it_stopped(settings, target, reason):
    assert reason in EarthRegressor(**settings).fit(X, target).forward_trace()


def test_an_output_of_weight_zero_gets_coefficients_but_no_say():
    outputs = np.column_stack([y, 100 * X[:, 7] + y])
    model = EarthRegressor().fit(X, outputs, output_weight=[2, 0])
    assert model.basis_ == EarthRegressor().fit(X, y).basis_
    np.testing.assert_allclose(model.coef_.T, np.linalg.lstsq(design(model.basis_, X), outputs)[0])
    assert 7 in features_of(EarthRegressor().fit(X, outputs).basis_)


def test_cross_validation_scores_each_size_on_held_out_rows():
    folds, weight = list(KFold(3).split(X)), np.linspace(1, 3, 400)
    settings = {"max_terms": 15, "thresh": 0}
    model = EarthRegressor(cv=folds, **settings).fit(X, y, weight)
    errors = model.pruning_trace_.cv_mse
    for size in (1, 4, len(errors)):
        part = EarthRegressor(enable_pruning=False, max_kept_terms=size, **settings)
        held_out = [part.fit(X[a], y[a], weight[a]).predict(X[b]) for a, b in folds]
        expected = np.average((y - np.concatenate(held_out)) ** 2, weights=weight)
        assert errors[size - 1] == pytest.approx(expected)
    assert len(model.basis_) == errors.argmin() + 1
    assert "CV MSE" in model.pruning_trace()


def test_groups_keep_repeated_rows_from_flattering_large_models():
    groups = np.tile(np.arange(60), 5)
    noise = np.random.default_rng(0).normal(size=60)[groups]
    model = EarthRegressor(cv=5)
    assert len(model.fit(X[groups], noise, groups=groups).basis_) <= 2
    assert len(model.fit(X[groups], noise).basis_) > 10


@pytest.mark.parametrize(("n_rows", "settings"), [(2000, {}), (1000, {"cv": 5, "max_degree": 2})])
def test_intervals_follow_noise_that_grows_with_x(n_rows, settings):
    random = np.random.default_rng(0)
    X = random.random((n_rows + 20_000, 3))
    y = np.sin(6 * X[:, 0]) + (0.1 + X[:, 0]) * random.normal(size=len(X))
    model = EarthRegressor(intervals=True, **settings).fit(X[:n_rows], y[:n_rows])
    X, y = X[n_rows:], y[n_rows:]
    low, high = model.predict_interval(X).T
    covered, quiet, loud = (low <= y) & (y <= high), X[:, 0] < 0.25, X[:, 0] > 0.75
    assert 0.87 <= covered.mean() <= 0.93
    assert 0.84 <= covered[quiet].mean() <= 0.96
    assert 0.84 <= covered[loud].mean() <= 0.96
    assert (high - low)[loud].mean() > 3 * (high - low)[quiet].mean()
    low, high = model.predict_interval(X, coverage=0.5).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.5, abs=0.04)


def test_intervals_are_in_each_outputs_units():
    bounds = EarthRegressor(intervals=True).fit(X, np.column_stack([y, 50 * y])).predict_interval(X)
    assert bounds.shape == (400, 2, 2)
    np.testing.assert_allclose(bounds[:, 1], 50 * bounds[:, 0], atol=1e-6)


def test_pandas_polars_and_arrow_tables_give_one_model():
    table, y = mixed_table(600)
    expected = EarthRegressor(max_degree=2).fit(table, y)
    assert expected.score(*mixed_table(600, seed=1)) > 0.97
    assert {"missing", "in"} <= {factor.kind for factor in factors(expected)}
    for same in pl.from_pandas(table), pa.Table.from_pandas(table):
        model = EarthRegressor(max_degree=2).fit(same, y)
        np.testing.assert_array_equal(model.predict(same), expected.predict(table))


def test_an_unseen_level_goes_with_the_larger_side():
    table = pd.DataFrame({"c": ["a"] * 30 + ["b"] * 100 + ["c"] * 20})
    model = EarthRegressor().fit(table, table["c"].map({"a": 5.0, "b": 1.0, "c": 9.0}))
    np.testing.assert_allclose(model.predict(pd.DataFrame({"c": ["new", "a", "c"]})), [1, 5, 9])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_terms", 0),
        ("max_terms", 2.5),
        ("max_degree", True),
        ("penalty", np.nan),
        ("penalty", np.inf),
        ("thresh", "0"),
        ("endspan", -2),
        ("minspan_alpha", 1),
        ("fast_K", None),
        ("smooth", "yes"),
        ("feature_importance_type", ["gcv"]),
        ("linvars", ["height"]),
        ("linvars", ["colour"]),
        ("forbid_interactions", [[0, 4]]),
        ("cv", []),
        ("cv", 1),
        ("cv", "five"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        EarthRegressor(**{name: value}).fit(*mixed_table(30))


def test_bad_arguments_are_named():
    for weight in ([1, 1], [-1], [0], [np.nan]):
        with pytest.raises(ValueError, match="output_weight"):
            EarthRegressor().fit(X, y, output_weight=weight)
    with pytest.raises(ValueError, match="enable_pruning=True"):
        EarthRegressor(cv=3, enable_pruning=False).fit(X, y)
    with pytest.raises(ValueError, match="groups needs 400"):
        EarthRegressor(cv=3).fit(X, y, groups=[1, 2])
    first, halves = np.arange(400) < 200, list(KFold(2).split(X))
    with pytest.raises(ValueError, match="no rows of positive weight"):
        EarthRegressor(cv=halves).fit(X, y, first)
    with pytest.raises(ValueError, match="all have weight 0"):
        EarthRegressor(cv=halves[1:]).fit(X, y, first)
    with pytest.raises(ValueError, match="intervals=True"):
        EarthRegressor().fit(X, y).predict_interval(X)
    with pytest.raises(ValueError, match="coverage"):
        EarthRegressor(intervals=True).fit(X, y).predict_interval(X, 90)
