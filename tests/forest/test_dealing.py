"""Rows that are dealt from node to node reach the leaves that they would walk to."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import windfirm as wf
from windfirm.forest import packing, prediction


@pytest.fixture
def check_both_ways(monkeypatch):
    def check(model, X):
        dealt, deal_block = [], prediction.deal_block
        methods = getattr(model, "predict_proba", model.predict), model.apply
        with monkeypatch.context() as patch:
            patch.setattr(prediction.Walker, "deals", lambda *_: False)
            walked = [method(X) for method in methods]
            patch.setattr(prediction.Walker, "deals", lambda *_: True)
            patch.setattr(prediction, "deal_block", lambda *given: dealt.append(deal_block(*given)))
            for method, expected in zip(methods, walked, strict=True):
                assert_array_equal(method(X), expected)
        assert dealt

    monkeypatch.setattr(prediction, "SMALL_TREE", 0)
    return check


def table(rows, seed):
    """Numbers, ties, gaps and levels, of which each seed has one of its own."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    y = X["a"] + random.normal(size=rows)
    level = random.choice(["p", "q", "r", None, f"only {seed}"], rows)
    return X.assign(b=X["b"].round(), c=X["c"].mask(X["d"] > 1), level=level), y.to_numpy()


@pytest.mark.parametrize("rows", [16, 17, 255, 4099])
@pytest.mark.parametrize("options", [{}, {"max_depth": 1}, {"min_samples_leaf": 9}], ids=str)
@pytest.mark.parametrize("target", ["number", "numbers", "class", "constant"])
def test_any_tree_and_number_of_rows(target, options, rows, check_both_ways):
    X, y = table(600, 0)
    forest = wf.RandomForestClassifier if target == "class" else wf.ExtraTreesRegressor
    y = {"numbers": np.c_[y, y**2], "class": np.digitize(y, [0, 1]), "constant": 0 * y}.get(
        target, y
    )
    check_both_ways(forest(3, random_state=0, n_jobs=1, **options).fit(X, y), table(rows, 1)[0])


@pytest.mark.interpreted
@pytest.mark.parametrize("columns", [4, 5])
def test_a_small_forest(columns, check_both_ways):
    X, y = table(60, 0)
    model = wf.ExtraTreesRegressor(2, random_state=0).fit(X.iloc[:, :columns], y)
    check_both_ways(model, table(330, 1)[0].iloc[:, :columns])


def test_trees_whose_questions_have_a_section_of_their_own(check_both_ways, monkeypatch):
    monkeypatch.setattr(packing, "WORD_BITS", 8)
    X, y = table(600, 0)
    model = wf.RandomForestRegressor(3, random_state=0).fit(X, y)
    assert model.groves_[0].trees[0][0] == 0
    check_both_ways(model, table(3000, 1)[0])


def test_rows_that_all_go_one_way(check_both_ways):
    X, y = table(600, 0)
    check_both_ways(wf.ExtraTreesRegressor(3, random_state=0).fit(X, y), X.iloc[[7] * 1000])


def test_many_rows_get_scikit_learns_answers_whichever_way_the_cpu_takes():
    random = np.random.default_rng(0)
    X = np.where(random.random((21_000, 5)) < 0.1, np.nan, random.normal(size=(21_000, 5)))
    model = wf.RandomForestClassifier(4, random_state=0).fit(
        X[:3000], random.integers(3, size=3000)
    )
    assert_array_equal(model.apply(X), model.to_sklearn().apply(X))
