"""Bagging against loops written out by hand, and on users' own tables."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

import windfirm as wf

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4))
y = X @ [3, 2, 1, 0] + rng.normal(size=120)
relevance = np.digitize(y, [0, 3])
groups = rng.integers(0, 12, 120)


def by_design(estimator):
    random = "a bootstrap of weighted rows is not the same draw as one of repeated rows"
    reasons = {f"check_sample_weight_equivalence_on_{x}_data": random for x in ("dense", "sparse")}
    if isinstance(estimator, wf.BaggingRanker):
        scoring = ("check_fit_score_takes_y", "check_pipeline_consistency")
        reasons |= dict.fromkeys(scoring, "NDCG is not defined without queries")
    return reasons


@pytest.mark.filterwarnings("ignore:groups is None")
@parametrize_with_checks(
    [
        wf.BaggingRegressor(n_estimators=3, random_state=0),
        wf.BaggingClassifier(n_estimators=3, random_state=0),
        wf.BaggingRanker(DecisionTreeRegressor(), n_estimators=3, random_state=0),
    ],
    expected_failed_checks=by_design,
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("member", [Ridge(), KNeighborsRegressor(3)], ids=["weights", "repeats"])
@pytest.mark.parametrize("bootstrap", [True, False])
def test_predictions_stages_and_out_of_bag_equal_a_plain_loop(member, bootstrap):
    options = {"max_samples": 0.5, "max_features": 3, "bootstrap": bootstrap, "oob_score": True}
    model = wf.BaggingRegressor(member, 20, random_state=0, **options).fit(X, y)
    each, unseen = [], []
    for rows, columns in zip(model.estimators_samples_, model.estimators_features_, strict=True):
        assert (len(rows), len(set(columns))) == (60, 3)
        assert (len(set(rows)) < 60) == bootstrap
        each.append(sklearn.clone(member).fit(X[rows][:, columns], y[rows]).predict(X[:, columns]))
        unseen.append(~np.isin(np.arange(120), rows))
    np.testing.assert_allclose(model.predict(X), np.mean(each, axis=0))
    stages = np.cumsum(each, axis=0) / np.arange(1, 21)[:, None]
    np.testing.assert_allclose(list(model.staged_predict(X)), stages)
    expected = np.average(each, axis=0, weights=unseen)
    np.testing.assert_allclose(model.oob_prediction_, expected)
    assert model.oob_score_ == pytest.approx(r2_score(y, expected))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_members_see_the_table_as_it_is(library):
    city = np.array(["Bern", "Chur", "Sion"])[np.arange(120) % 3]
    table, price = library({"area": X[:, 0], "city": city}), X[:, 0] + 10 * (city == "Chur")
    encode = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    if library is pa.table:
        member = wf.TheilSenRegressor(max_subpopulation=50)
    else:
        member = make_pipeline(encode, LinearRegression())
    model = wf.BaggingRegressor(member, 3, random_state=0).fit(table, price)
    np.testing.assert_allclose(model.predict(table), price, atol=1e-6)
    assert list(model.feature_names_in_) == ["area", "city"]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_drawn_columns_of_a_table_keep_their_names(library):
    table = library(dict(zip("abcd", X.T, strict=True)))
    model = wf.BaggingRegressor(Ridge(), 4, bootstrap_features=True, random_state=0).fit(table, y)
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        assert list(member.feature_names_in_) == ["abcd"[column] for column in columns]
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[list("dcba")])


def test_texts_and_sparse_matrices_reach_the_members():
    texts, labels = ["good fine", "bad poor"] * 10, ["up", "down"] * 10
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression())
    model = wf.BaggingClassifier(pipeline, 3, random_state=0).fit(texts, labels)
    assert model.predict(["poor", "good"]).tolist() == ["down", "up"]
    bag = wf.BaggingRegressor(KNeighborsRegressor(), 3, max_features=3, random_state=0)
    np.testing.assert_allclose(bag.fit(sparse.coo_array(X), y).predict(X), bag.fit(X, y).predict(X))


@pytest.mark.parametrize("member", [LogisticRegression(), RidgeClassifier()], ids=["soft", "votes"])
def test_samples_that_lack_classes_still_give_every_column(member):
    labels = np.array(["b"] * 100 + ["a"] * 3 + ["c"] * 17)
    model = wf.BaggingClassifier(member, 20, max_samples=6, oob_score=True, random_state=1)
    chances = model.fit(X, labels).predict_proba(X)
    assert {len(each.classes_) for each in model.estimators_} >= {1, 2}
    expected = np.zeros((120, 3))
    for each in model.estimators_:
        if hasattr(each, "predict_proba"):
            expected[:, ["abc".index(label) for label in each.classes_]] += each.predict_proba(X)
        else:
            expected += each.predict(X)[:, None] == ["a", "b", "c"]
    np.testing.assert_allclose(chances, expected / 20)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), chances)
    np.testing.assert_array_equal(list(model.staged_predict_proba(X))[-1], chances)
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    voted = model.classes_[model.oob_decision_function_.argmax(axis=1)]
    assert model.oob_score_ == np.mean(voted == labels)


@pytest.mark.parametrize("member", [Ridge(), KNeighborsRegressor()])
def test_rows_of_weight_zero_are_as_good_as_dropped(member):
    weight = rng.integers(0, 3, 120)
    bag, kept = wf.BaggingRegressor(member, 3, max_samples=0.8, random_state=0), weight > 0
    expected = bag.fit(X[kept], y[kept], weight[kept]).predict(X)
    np.testing.assert_array_equal(bag.fit(X, y, weight).predict(X), expected)


def test_weights_are_passed_on_or_else_set_the_chances():
    weight = np.where(np.arange(120) < 60, 9.0, 1.0)
    passed = wf.BaggingRegressor(Ridge(), 1, bootstrap=False).fit(X, y, weight)
    np.testing.assert_allclose(passed.predict(X), Ridge().fit(X, y, weight).predict(X))
    drawn = wf.BaggingRegressor(KNeighborsRegressor(), 20, random_state=0).fit(X, y, weight)
    assert np.mean(np.array(drawn.estimators_samples_) < 60) == pytest.approx(0.9, abs=0.02)


def test_warm_start_equals_one_fit_and_unseeded_fits_differ():
    warm = wf.BaggingRegressor(n_estimators=2, warm_start=True, random_state=0).fit(X, y)
    first = warm.estimators_[0]
    warm.set_params(n_estimators=5).fit(X, y)
    once = wf.BaggingRegressor(n_estimators=5, random_state=0).fit(X, y)
    assert warm.estimators_[0] is first
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(warm)).predict(X), once.predict(X))
    np.testing.assert_array_equal(warm.estimators_samples_, once.estimators_samples_)
    one, other = (wf.BaggingRegressor(n_estimators=1).fit(X, y).predict(X) for _ in range(2))
    assert not np.array_equal(one, other)


def test_warm_start_refuses_other_classes():
    model = wf.BaggingClassifier(n_estimators=1, warm_start=True).fit(X, relevance)
    with pytest.raises(ValueError, match="warm_start needs the classes"):
        model.set_params(n_estimators=2).fit(X, relevance + 1)


class Spy(RegressorMixin, BaseEstimator):
    """Remembers what its fit was given, and with how many threads."""

    def __init__(self, n_jobs=None):
        self.n_jobs = n_jobs

    def fit(self, X, y, group=None):
        self.threads_ = {library["num_threads"] for library in threadpool_info()}
        self.X_, self.group_ = X, group
        return self

    def predict(self, X):
        return X[:, 0]


def test_members_run_on_one_thread_and_limits_come_back():
    with threadpool_limits(2):
        before = threadpool_info()
        model = wf.BaggingRegressor(Spy(), 6, n_jobs=2).fit(X, y)
        assert threadpool_info() == before
    assert [(each.threads_, each.n_jobs) for each in model.estimators_] == [({1}, 1)] * 6


def test_a_ranker_draws_whole_queries_and_tells_their_sizes():
    ids = np.array([f"q{group}" for group in groups])
    member = make_pipeline("passthrough", Spy())
    model = wf.BaggingRanker(member, 4, random_state=0).fit(np.c_[groups, range(120)], y, ids)
    for spy in (pipeline[-1] for pipeline in model.estimators_):
        queries = np.split(spy.X_, np.cumsum(spy.group_)[:-1])
        assert len(queries) == 12
        for query in queries:
            assert query[:, 1].tolist() == np.flatnonzero(groups == query[0, 0]).tolist()


@pytest.mark.parametrize("objective", ["lambdarank", "rank_xendcg", None])
def test_bagged_rankers_learn_to_rank(objective):
    lightgbm = pytest.importorskip("lightgbm")
    options = {"n_estimators": 10, "min_child_samples": 3, "verbose": -1}
    member = lightgbm.LGBMRanker(objective=objective, **options) if objective else Ridge()
    model = wf.BaggingRanker(member, 12, max_samples=0.6, oob_score=True, random_state=0)
    model.fit(X, relevance, groups=groups)
    assert model.oob_score_ == wf.ndcg(relevance, model.oob_prediction_, groups)
    assert wf.ndcg(relevance, X[:, 3], groups) + 0.3 < model.oob_score_
    assert model.score(X, relevance, groups) > 0.9


def test_a_search_routes_the_queries_to_fit_and_score():
    bag = wf.BaggingRanker(make_pipeline(StandardScaler(), Ridge()), 2, random_state=0)
    expected = [
        bag.fit(X[train], relevance[train], groups[train]).score(
            X[test], relevance[test], groups[test]
        )
        for train, test in GroupKFold(2).split(X, y, groups)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(bag, {}, cv=GroupKFold(2)).fit(X, relevance, groups=groups)
    assert search.best_score_ == pytest.approx(np.mean(expected))


def test_a_ranker_without_queries_warns_or_refuses():
    with pytest.warns(UserWarning, match="rows are drawn instead of queries"):
        wf.BaggingRanker(n_estimators=1).fit(X, relevance)
    with pytest.raises(ValueError, match="query id of each row"):
        wf.BaggingRanker(Spy()).fit(X, relevance)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_estimators": 0}, "n_estimators must be"),
        ({"max_samples": 1.5}, "max_samples must be"),
        ({"max_samples": 121, "bootstrap": False}, "from 1 to 120"),
        ({"max_features": "sqrt"}, "max_features must be"),
        ({"bootstrap": "no"}, "True or False"),
        ({"oob_score": True, "bootstrap": False}, "rows left out"),
        ({"oob_score": True, "warm_start": True}, "drop warm_start"),
        ({"estimator": KNeighborsRegressor(), "bootstrap": False}, "takes no sample_weight"),
    ],
)
def test_bad_parameters_are_named_and_leave_the_last_fit_whole(options, message):
    model = wf.BaggingRegressor(n_estimators=2).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X[:, :2], y, np.ones(120))
    np.testing.assert_array_equal(model.predict(X), before)


def test_rows_that_every_member_drew_are_reported():
    with pytest.warns(UserWarning, match="drawn by every member"):
        model = wf.BaggingRegressor(n_estimators=1, oob_score=True, random_state=0).fit(X, y)
    assert set(np.flatnonzero(np.isnan(model.oob_prediction_))) == set(model.estimators_samples_[0])
