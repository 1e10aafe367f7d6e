"""NDCG against worked values, a permutation oracle, scikit-learn and LightGBM."""

import itertools

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score

import windfirm as wf


def over_all_tie_breaks(labels, scores, k):
    def dcg(order):
        return sum(labels[row] / np.log2(place + 2) for place, row in enumerate(order[:k]))

    orders = list(itertools.permutations(range(len(labels))))
    best = max(map(dcg, orders))
    allowed = [o for o in orders if all(scores[a] >= scores[b] for a, b in itertools.pairwise(o))]
    return np.mean([dcg(order) for order in allowed]) / best if best else 0.0


@pytest.mark.parametrize(("gain", "expected"), [("linear", 0.8625), ("exponential", 0.7452)])
def test_worked_example(gain, expected):
    value = wf.ndcg([2, 4, 0, 1, 1, 0, 0], -np.arange(7), [0] * 7, k=5, gain=gain)
    assert value == pytest.approx(expected, abs=5e-5)


def test_ties_are_averaged_in_any_row_order():
    for labels in itertools.permutations([3, 2, 0, 0]):
        assert wf.ndcg(labels, [1] * 4, [0] * 4) == pytest.approx(0.7513, abs=5e-5)


@pytest.mark.parametrize(
    ("options", "expected"), [({}, 0.5), ({"empty": 1}, 1.0), ({"empty": "skip"}, 1.0)]
)
def test_a_query_with_nothing_relevant_follows_the_stated_rule(options, expected):
    assert wf.ndcg([1, 0, 0, 0], [2, 1, 2, 1], [0, 0, 1, 1], **options) == expected


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pd.Categorical])
def test_single_rows_scattered_rows_and_text_ids(wrap):
    value = wf.ndcg([0, 3, 1], [5, 0, 4], wrap(["cats", "dogs", "cats"]))
    assert value == pytest.approx((1 + 1 / np.log2(3)) / 2)


rows = st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(-1, 1))


@given(st.lists(rows, min_size=1, max_size=6), st.none() | st.integers(1, 7))
def test_equals_the_mean_over_all_tie_breaks(table, k):
    y, scores, groups = np.array(table).T
    each = [over_all_tie_breaks(y[groups == q], scores[groups == q], k) for q in set(groups)]
    assert wf.ndcg(y, scores, groups, k) == pytest.approx(np.mean(each))


@pytest.mark.parametrize("n_queries", [256, 300])
def test_equals_scikit_learn(n_queries):
    rng = np.random.default_rng(0)
    y, scores = rng.poisson(0.3, (n_queries, 9)), rng.integers(0, 6, (n_queries, 9))
    value = wf.ndcg(y.ravel(), scores.ravel(), np.arange(n_queries).repeat(9))
    assert value == pytest.approx(ndcg_score(y, scores, k=5))


def test_equals_lightgbm_with_its_conventions():
    lightgbm = pytest.importorskip("lightgbm")
    rng = np.random.default_rng(0)
    X, y, start = rng.random((400, 3)), rng.poisson(0.2, 400), rng.random(400)
    data, history = lightgbm.Dataset(X, y, group=[8] * 50, init_score=start), {}
    options = {"objective": "lambdarank", "eval_at": 5, "verbose": -1, "num_threads": 1}
    record = [lightgbm.record_evaluation(history)]
    model = lightgbm.train(options, data, 2, valid_sets=[data], callbacks=record)
    ours = wf.ndcg(y, start + model.predict(X), np.arange(400) // 8, gain="exponential", empty=1)
    assert ours == pytest.approx(history["training"]["ndcg@5"][-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"gain": "log"}, "'log'"),
        ({"empty": 2}, "empty must be"),
        ({"y": [1, -1]}, "-1 in row 1"),
        ({"y": [1, 5000], "gain": "exponential"}, "5000 in row 1"),
        ({"y": [0, 0], "empty": "skip"}, "no query has a relevant row"),
        ({"y": []}, "one number a row"),
        ({"scores": [1, None]}, "scores is NaN in row 1"),
        ({"scores": [1]}, "scores has 1 rows"),
        ({"groups": [2]}, "from query sizes"),
        ({"groups": None}, "query id of each row"),
        ({"groups": ["a", None]}, "no query id in row 1"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        wf.ndcg(**{"y": [1, 0], "scores": [1, 0], "groups": [0, 0], **change})


def test_scorer_sees_each_folds_queries():
    rng = np.random.default_rng(0)
    X, groups = rng.random((120, 3)), rng.integers(0, 12, 120)
    y = (3 * X[:, 0] + rng.random(120)).astype(int)
    expected = [
        wf.ndcg(y[test], Ridge().fit(X[train], y[train]).predict(X[test]), groups[test], k=3)
        for train, test in GroupKFold(3).split(X, y, groups)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"scoring": wf.ndcg_scorer(k=3), "cv": GroupKFold(3)}
        scores = cross_val_score(Ridge(), X, y, params={"groups": groups}, **options)
        search = GridSearchCV(Ridge(), {"alpha": [1.0]}, **options).fit(X, y, groups=groups)
    np.testing.assert_allclose(scores, expected)
    assert search.best_score_ == pytest.approx(np.mean(expected))


def test_scorer_without_routing_says_how_to_switch_it_on():
    with pytest.raises(RuntimeError, match="enable_metadata_routing=True"):
        wf.ndcg_scorer()
