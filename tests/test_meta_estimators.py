"""Our estimators inside scikit-learn's, locally and under joblib's Dask backend."""

from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_friedman1
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import windfirm as wf

X, y = make_friedman1(400, 5, noise=0.3, random_state=0)
X = pd.DataFrame(X, columns=list("abcde"))
labels = np.where(y > np.median(y), "high", "low")
TRAIN, TEST = slice(300), slice(300, None)

trees = {"n_estimators": 8, "random_state": 0}
line = wf.TheilSenRegressor(max_subpopulation=300, random_state=0)
earth = wf.EarthRegressor(max_degree=2, max_terms=13)
regressors = [
    ("line", line),
    ("earth", earth),
    ("forest", wf.RandomForestRegressor(**trees)),
    ("extra", wf.ExtraTreesRegressor(**trees)),
    ("bag", wf.BaggingRegressor(earth, 2, random_state=0)),
]
classifiers = [
    ("earth", wf.EarthClassifier(max_terms=9)),
    ("forest", wf.RandomForestClassifier(**trees)),
    ("extra", wf.ExtraTreesClassifier(**trees)),
    ("bag", wf.BaggingClassifier(**trees)),
]
boosting = {"n_estimators": 3, "random_state": 0}
MODELS = {
    "union": make_pipeline(make_union(earth, StandardScaler(), n_jobs=2), line),
    "search": GridSearchCV(earth, {"max_degree": [1, 2]}, cv=2, n_jobs=2),
    "voting": VotingRegressor(regressors, n_jobs=2),
    "soft voting": VotingClassifier(classifiers, voting="soft", n_jobs=2),
    "stacking": StackingRegressor(regressors, cv=2, n_jobs=2),
    "stacked classes": StackingClassifier(classifiers, cv=2, n_jobs=2),
    "boosted line": AdaBoostRegressor(line, **boosting),
    "boosted earth": AdaBoostRegressor(earth, **boosting),
    "boosted forest": AdaBoostClassifier(wf.RandomForestClassifier(8, max_depth=3), **boosting),
    "boosted classes": AdaBoostClassifier(wf.EarthClassifier(max_terms=7), **boosting),
}


def fitted_answers(model):
    classify = is_classifier(model)
    target = labels if classify else y
    model = clone(model).fit(X[TRAIN], target[TRAIN])
    assert model.score(X[TEST], target[TEST]) > (0.75 if classify else 0.6)
    return (model.predict_proba if classify else model.predict)(X[TEST])


@pytest.mark.parametrize("name", MODELS)
def test_the_dask_backend_gives_the_local_answer(name, request):
    with joblib.parallel_config(backend="threading"):
        expected = fitted_answers(MODELS[name])
    client = request.getfixturevalue("cluster")
    with joblib.parallel_config(backend="dask", client=client):
        np.testing.assert_allclose(fitted_answers(MODELS[name]), expected, rtol=1e-9)


def test_voting_is_the_mean_of_separate_fits():
    each = [clone(model).fit(X, y).predict(X) for _, model in regressors]
    np.testing.assert_allclose(VotingRegressor(regressors).fit(X, y).predict(X), np.mean(each, 0))


def test_a_pipeline_on_earths_basis_is_earth():
    pipeline = make_pipeline(clone(earth), LinearRegression()).set_output(transform="pandas")
    np.testing.assert_allclose(pipeline.fit(X, y).predict(X), clone(earth).fit(X, y).predict(X))
    assert list(pipeline[-1].feature_names_in_) == list(pipeline[0].get_feature_names_out())


@pytest.mark.slow
def test_joblibs_processes_give_the_serial_scores():
    for _, model in regressors:
        scores = [cross_val_score(model, X, y, cv=2, n_jobs=n_jobs) for n_jobs in (1, 2)]
        np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("max_terms", [3, 21])
@pytest.mark.parametrize("selector", [SelectFromModel, partial(RFE, n_features_to_select=1)])
def test_selectors_rank_earths_features_not_its_terms(selector, max_terms):
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (500, 3))
    y = 10 * np.abs(X[:, 2]) + random.normal(size=500)
    chosen = selector(wf.EarthRegressor(max_terms=max_terms)).fit(X, y)
    assert list(chosen.get_support()) == [False, False, True]
