"""Twigs and trunks get the splits that their nodes would get one by one, from their rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import windfirm as wf
from windfirm.forest import builder, fields
from windfirm.forest.trunks import columns

TABLES = {
    "numbers": lambda X, _: X,
    "two numbers": lambda X, _: X[:, :2],
    "heavy tails": lambda X, random: X / random.normal(size=X.shape) ** 3,
    "missing": lambda X, random: np.where(random.random(X.shape) < 0.3, np.nan, X),
    "mostly constant": lambda X, random: np.c_[X[:, 0], random.random((len(X), 90)) < 0.02],
    "few words": lambda X, random: np.c_[X[:, 0], random.integers(-1, 2, size=(len(X), 16))],
    "many words": lambda X, random: np.c_[X, random.integers(8, size=(len(X), 30))],
}


def table(kind, rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 7))
    return TABLES[kind](X, random), X[:, 0] + random.normal(size=rows)


@pytest.fixture
def both_ways(monkeypatch):
    """Fit one tree with twigs, and one without."""
    monkeypatch.setattr(fields, "FEWEST_VALUES", 0)

    def fit(forest, options, *data):
        with_twigs = forest(1, random_state=0, **options).fit(*data)
        monkeypatch.setattr(builder, "most_twig_rows", lambda *_: 0)
        return with_twigs, forest(1, random_state=0, **options).fit(*data)

    return fit


def question(tree, node):
    return tree.feature[node], tree.threshold[node], tree.missing_go_to_left[node]


def children(tree, node):
    return [tree.children_left[node], tree.children_right[node]]


def cost(tree, nodes):
    return tree.impurity[nodes] @ tree.weighted_n_node_samples[nodes]


def check_same_but_for_ties(*models):
    ours, other = (model.estimators_[0].tree_ for model in models)
    pairs, shared = [(0, 0)], 0
    while pairs:
        a, b = pairs.pop()
        shared += 1
        assert_allclose(ours.value[a], other.value[b], atol=1e-5)
        assert (ours.feature[a] < 0) == (other.feature[b] < 0)
        if question(ours, a) != question(other, b):
            costs = cost(ours, children(ours, a)), cost(other, children(other, b))
            assert_allclose(*costs, atol=1e-4 * cost(ours, [a]))
        elif ours.feature[a] >= 0:
            pairs += zip(children(ours, a), children(other, b), strict=True)
    assert shared > 0.85 * ours.node_count


@pytest.mark.parametrize(
    "options",
    [{}, {"max_features": None}, {"min_samples_leaf": 3}, {"min_impurity_decrease": 3e-4}],
    ids=str,
)
@pytest.mark.parametrize("forest", [wf.RandomForestClassifier, wf.ExtraTreesClassifier])
@pytest.mark.parametrize("kind", TABLES)
def test_classifiers(kind, forest, options, both_ways):
    X, signal = table(kind, 1500)
    check_same_but_for_ties(*both_ways(forest, options, X, np.digitize(signal, [-1, 0, 0.5, 2])))


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("forest", [wf.RandomForestRegressor, wf.ExtraTreesRegressor])
@pytest.mark.parametrize("kind", ["numbers", "missing", "few words"])
def test_regressors(kind, forest, weighted, outputs, both_ways):
    X, signal = table(kind, 1000)
    y = np.squeeze(signal[:, None] ** np.arange(1, outputs + 1))
    weight = np.linspace(0.5, 2, len(y)) if weighted else None
    check_same_but_for_ties(*both_ways(forest, {}, X, y, weight))


@pytest.mark.interpreted
@pytest.mark.parametrize(
    ("kind", "forest", "options"),
    [
        ("missing", wf.RandomForestClassifier, {"criterion": "entropy", "min_samples_leaf": 2}),
        ("mostly constant", wf.ExtraTreesClassifier, {"max_features": 2}),
        ("few words", wf.ExtraTreesClassifier, {"max_features": 2}),
    ],
)
def test_small_trees(kind, forest, options, both_ways):
    X, signal = table(kind, 150)
    check_same_but_for_ties(*both_ways(forest, options, X, np.digitize(signal, [-1, 0, 1])))


@pytest.mark.interpreted
@pytest.mark.parametrize("max_features", [2, None])
def test_levels(max_features, both_ways):
    X, y = table("numbers", 100)
    X = pd.DataFrame(X[:, :4]).add_prefix("x").assign(level=list("abcde") * 20)
    ours, other = both_ways(wf.ExtraTreesRegressor, {"max_features": max_features}, X, y)
    unseen = X.assign(level=X["level"].to_numpy()[::-1])
    assert ours.feature_importances_[-1] > 0
    assert_allclose(ours.feature_importances_, other.feature_importances_, atol=1e-5)
    assert ours.predict(unseen).tolist() == other.predict(unseen).tolist()


def with_and_without_trunks(monkeypatch, X, y, **options):
    """Return two extra-trees classifiers, of which the first had columns to sweep."""
    models, made = [], []
    monkeypatch.setattr(fields, "FEWEST_VALUES", 0)
    monkeypatch.setattr(columns, "FEWEST_ROWS", 0)
    for by_column in (columns.by_column, lambda *_: None):

        def noting(*arguments, by_column=by_column):
            made.append(by_column(*arguments))
            return made[-1]

        monkeypatch.setattr(builder, "by_column", noting)
        models.append(wf.ExtraTreesClassifier(2, random_state=0, **options).fit(X, y))
    assert made[0] is not None
    return models


def check_same_answers(X, ours, other):
    unseen = X + np.random.default_rng(1).normal(size=X.shape) / 3
    assert np.array_equal(ours.predict_proba(unseen), other.predict_proba(unseen))
    assert_allclose(ours.feature_importances_, other.feature_importances_, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_features": 1},
        {"max_features": 6, "criterion": "entropy"},
        {"max_depth": 3},
        {"min_samples_leaf": 40},
        {"min_samples_split": 900},
        {"min_impurity_decrease": 3e-3},
        {"min_weight_fraction_leaf": 0.1},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["numbers", "heavy tails", "mostly constant", "few words"])
def test_trunks(kind, options, monkeypatch):
    X, signal = table(kind, 3001)
    y = np.digitize(X[:, 0] + signal / 5, [-3, -1, 0, 0.01, 2])
    check_same_answers(X, *with_and_without_trunks(monkeypatch, X, y, **options))


@pytest.mark.interpreted
def test_a_small_trunk(monkeypatch):
    X, _ = table("heavy tails", 200)
    y = np.digitize(X[:, 0], [-30, 0, 1])
    check_same_answers(X, *with_and_without_trunks(monkeypatch, X, y))


def test_a_trunk_that_sheds_more_pairs_than_a_shelf_holds(monkeypatch):
    X = np.zeros((1000, 2))
    X[:400] = np.repeat(1.3 ** np.arange(-100.0, 100), 2)[:, None] ** 2 / 1e10
    y = np.arange(1000) % 2
    ours, other = with_and_without_trunks(monkeypatch, X, y)
    assert ours.estimators_[0].get_depth() > 50
    assert np.array_equal(ours.predict_proba(X), other.predict_proba(X))
    assert [tree.get_n_leaves() for tree in ours.estimators_] == [
        tree.get_n_leaves() for tree in other.estimators_
    ]
