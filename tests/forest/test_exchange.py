"""Merging, export to scikit-learn, and saved forests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from forest_oracles import CLASSIFIERS, FORESTS, REGRESSORS, problem
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.tree import export_text

import windfirm as wf
from windfirm.forest.tree import HEADER


def answers(model, X):
    found = getattr(model, "predict_proba", model.predict)(X)
    return np.hstack(found) if isinstance(found, list) else found


def test_a_merged_forest_averages_all_trees_whatever_levels_and_offsets_each_saw():
    X = pd.DataFrame({"shop": list("aabbccdd") * 10, "time": 1.7e9 + np.arange(80)})
    y = 1e9 + np.arange(80) % 8 + np.arange(80)
    first, second = X.shop < "d", (X.shop > "a") & (X.index > 30)
    a = wf.RandomForestRegressor(3, quantiles=True, random_state=0).fit(X[first], y[first])
    b = wf.RandomForestRegressor(5, quantiles=True, random_state=1).fit(X[second], y[second])
    merged = a.merge(b)
    merged._check_state()
    assert (merged.n_estimators, a.n_estimators) == (8, 3)
    assert_allclose(
        merged.predict(X) - 1e9, (3 * a.predict(X) + 5 * b.predict(X)) / 8 - 1e9, atol=1e-5
    )
    assert_array_equal(merged.apply(X), np.hstack([a.apply(X), b.apply(X)]))
    largest = np.maximum(a.predict_quantiles(X, 1), b.predict_quantiles(X, 1))
    assert_array_equal(merged.predict_quantiles(X, 1), largest)


def test_merged_classifiers_have_the_classes_of_both():
    X = np.arange(8.0)[:, None]
    a = wf.ExtraTreesClassifier(1).fit(X, list("aaaacccc"))
    b = wf.ExtraTreesClassifier(3).fit(X, list("bbcccccc"))
    merged = a.merge(b)
    merged._check_state()
    assert merged.classes_.tolist() == ["a", "b", "c"]
    for model in (merged, merged.to_sklearn()):
        assert model.predict_proba([[0], [7]]).tolist() == [[0.25, 0.75, 0], [0, 0, 1]]


def test_forests_that_cannot_be_merged_say_why():
    X, y = pd.DataFrame({"a": [0, 1], "b": [1, 0]}), [0, 1]
    model = wf.ExtraTreesClassifier(1).fit(X, y)
    for other, reason in [
        (wf.ExtraTreesRegressor(1).fit(X, y), "and a ExtraTreesRegressor"),
        (wf.ExtraTreesClassifier(1).fit(X[["b", "a"]], y), "one has 'a'"),
        (wf.ExtraTreesClassifier(1).fit(X[["a"]], y), "2 and 1 columns"),
        (wf.ExtraTreesClassifier(1).fit(X, ["no", "yes"]), "text in one"),
        (wf.ExtraTreesClassifier(1).fit(X, np.eye(2)), "1 and for 2 outputs"),
    ]:
        with pytest.raises(ValueError, match=reason):
            model.merge(other)


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("forest", FORESTS)
def test_an_export_is_scikit_learns_forest_with_the_same_predictions(forest, outputs):
    X, y = problem(forest, 400)
    X[::9, 0] = np.nan
    y = np.column_stack([y, X[:, 2] > 0]) if outputs == 2 else y
    model = forest(5, min_samples_leaf=2, random_state=0).fit(X[:200], y[:200])
    exported = pickle.loads(pickle.dumps(model.to_sklearn()))
    X[::7, 1] = np.nan
    assert type(exported) is getattr(ensemble, forest.__name__)
    assert_array_equal(exported.apply(X), model.apply(X))
    assert_allclose(answers(exported, X), answers(model, X), atol=1e-7)
    assert_allclose(exported.feature_importances_, model.feature_importances_, atol=1e-5)
    assert [tree.tree_.weighted_n_node_samples[0] for tree in model.estimators_[:2]] == [200, 200]
    assert "feature_1" in export_text(exported.estimators_[0])


def test_an_export_that_would_predict_otherwise_is_refused_with_the_column():
    y = np.arange(10)
    with pytest.raises(ValueError, match="column 'shop' holds categories"):
        wf.ExtraTreesRegressor(1).fit(pd.DataFrame({"shop": list("ababababab")}), y).to_sklearn()
    with pytest.raises(ValueError, match=r"column 'time'.*x - 1700000004"):
        wf.ExtraTreesRegressor(1).fit(pd.DataFrame({"time": 1.7e9 + y}), y).to_sklearn()


@pytest.mark.slow
def test_shap_values_of_an_export_add_up_to_our_predictions():
    shap = pytest.importorskip("shap")
    X, y = problem(wf.RandomForestRegressor)
    model = wf.RandomForestRegressor(5, random_state=0).fit(X, y)
    explained = shap.TreeExplainer(model.to_sklearn())(X[:20])
    assert_allclose(explained.base_values + explained.values.sum(axis=1), model.predict(X[:20]))


@pytest.mark.parametrize("forest", FORESTS)
def test_a_full_forest_is_an_eighth_of_scikit_learns_size(forest, tmp_path):
    X, y = problem(forest, 8000)
    model = forest(3, random_state=0).fit(X, y)
    wf.save(model, tmp_path / "forest.wf")
    theirs = getattr(ensemble, forest.__name__)(3, random_state=0).fit(X, y)
    assert len(pickle.dumps(theirs)) > 8 * (tmp_path / "forest.wf").stat().st_size
    assert_array_equal(answers(wf.load(tmp_path / "forest.wf"), X), answers(model, X))


@pytest.mark.parametrize("forest", [REGRESSORS[0], CLASSIFIERS[1]])
def test_a_damaged_tree_is_refused_or_still_safe_to_walk(forest):
    X, y = problem(forest, 40, 3)
    X = pd.DataFrame(X).assign(shop=list("abcd") * 10).rename(columns=str)
    options = {"quantiles": True} if forest in REGRESSORS else {}
    model = forest(1, max_depth=3, random_state=0, **options).fit(X, y)
    (grove,) = model.groves_
    refused = 0
    for place in range(len(grove.trees[0])):
        for value in (-1, 0, 3, 2**31 - 1):
            damaged = grove.trees[0].copy()
            damaged[place] = value
            model.groves_ = (grove._replace(trees=(damaged,)),)
            try:
                model._check_state()
            except ValueError:
                refused += 1
            else:
                assert model.apply(X).max() < (len(damaged) - HEADER) // 2
                assert len(getattr(model, "predict_quantiles", model.predict)(X)) == 40
    assert refused > 50


def test_a_damaged_encoding_is_refused():
    X = pd.DataFrame({"shop": list("abab"), "time": 1.7e9 + np.arange(4)})
    model = wf.ExtraTreesRegressor(1).fit(X, np.arange(4))
    (grove,) = model.groves_
    for name in ("shifted", "categorical", "first_code", "codes", "first_level"):
        encoding = grove.encoding._replace(**{name: getattr(grove.encoding, name) + 7})
        model.groves_ = (grove._replace(encoding=encoding),)
        with pytest.raises(ValueError, match="damaged"):
            model._check_state()
