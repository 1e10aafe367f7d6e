"""Single trees against brute force and against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from forest_oracles import indicators, loss, possible_splits, rows_of_nodes, words
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import windfirm as wf
from windfirm.forest import fields, growth, keys

WHOLE = {"bootstrap": False, "max_features": None, "random_state": 0}
CRITERIA = ["squared_error", "poisson", "gini", "entropy"]


def tied_data(criterion, rows, outputs=1, missing=0.0, seed=0, features=3):
    """Few distinct values, so that a random forest's search is exhaustive."""
    random = np.random.default_rng(seed)
    X = random.integers(-5, 6, (rows, features)) * (random.random((rows, features)) < 0.7)
    y = np.exp(X[:, :outputs] / 4 + random.normal(size=(rows, outputs)))
    if criterion in ("gini", "entropy"):
        y = np.digitize(y, [0.5, 2])
    return np.where(random.random(X.shape) < missing, np.nan, X), y[:, 0] if outputs == 1 else y


def padded(X):
    """Add empty columns, so that the matrix is sparse enough to be searched as it is."""
    return sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 40 * X.shape[1]))])


def one_tree(criterion, extra=False, **options):
    kind = "Classifier" if criterion in ("gini", "entropy") else "Regressor"
    forest = getattr(wf, ("ExtraTrees" if extra else "RandomForest") + kind)
    return forest(1, criterion=criterion, **WHOLE | options)


def check_tree(criterion, X, y, weight, as_sparse, extra=False, least=1, **options):
    """Every node holds its rows' statistics and, in a random forest, the best allowed split."""
    model = one_tree(criterion, extra, min_samples_leaf=least, **options)
    tree = model.fit(padded(X) if as_sparse else X, y, weight).estimators_[0].tree_
    weight = np.ones(len(X)) if weight is None else weight
    values = indicators(y) if criterion in ("gini", "entropy") else y.reshape(len(y), -1)
    reached = rows_of_nodes(tree, X)

    def cost(rows):
        return loss(criterion, values[rows], weight[rows])

    for node, rows in reached.items():
        assert len(rows) >= least
        assert tree.weighted_n_node_samples[node] == pytest.approx(weight[rows].sum())
        expected = cost(rows) / weight[rows].sum() / model.n_outputs_
        assert tree.impurity[node] == pytest.approx(expected, rel=1e-4, abs=1e-6)
        allowed = [s for s in possible_splits(X[rows]) if least <= s.sum() <= len(rows) - least]
        if tree.children_left[node] < 0:
            stopped = "max_depth" in options or (extra and least > 1)
            assert stopped or not allowed or cost(rows) < 1e-9
        elif not extra:
            best = min(cost(rows[left]) + cost(rows[~left]) for left in allowed)
            children = tree.children_left[node], tree.children_right[node]
            assert sum(cost(reached[child]) for child in children) <= best + 1e-4 * cost(rows)


@settings(max_examples=60)
@given(
    criterion=st.sampled_from(CRITERIA),
    rows=st.integers(6, 70),
    features=st.sampled_from([2, 3, 17]),
    outputs=st.integers(1, 2),
    missing=st.sampled_from([0, 0.2]),
    weighted=st.booleans(),
    as_sparse=st.booleans(),
    extra=st.booleans(),
    least=st.sampled_from([1, 3]),
    seed=st.integers(0, 1000),
)
def test_nodes_agree_with_brute_force(
    criterion, rows, features, outputs, missing, weighted, as_sparse, extra, least, seed
):
    X, y = tied_data(criterion, rows, outputs, missing, seed, features)
    weight = np.random.default_rng(seed).uniform(0.1, 3, rows) if weighted else None
    check_tree(criterion, X, y, weight, as_sparse, extra, least)


@pytest.mark.interpreted
@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("extra", [False, True])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_small_trees_agree_with_brute_force(criterion, extra, as_sparse):
    X, y = tied_data(criterion, 40, missing=0.2)
    least = 2 if criterion in ("poisson", "entropy") else 1
    check_tree(criterion, X, y, np.linspace(0.5, 2, 40), as_sparse, extra, least)


@pytest.mark.parametrize(("rows", "features"), [(2000, 7), (70_005, 2), (70_005, 5), (140_005, 2)])
@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
def test_nodes_of_several_chunks_and_tiles_get_the_best_split(criterion, rows, features):
    X, y = tied_data(criterion, rows, missing=0.1, features=features)
    check_tree(criterion, X, y, None, False, max_depth=1)


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize(
    "rule",
    [
        {"max_depth": 3},
        {"min_samples_split": 30},
        {"min_samples_split": 0.2},
        {"min_samples_leaf": 7},
        {"min_samples_leaf": 0.05},
        {"min_weight_fraction_leaf": 0.04},
        pytest.param({"max_leaf_nodes": 11}, marks=pytest.mark.interpreted),
        {"max_leaf_nodes": 20, "max_depth": 4},
        {"min_impurity_decrease": 0.012},
    ],
    ids=str,
)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_stopping_rules_mean_what_they_do_in_scikit_learn(criterion, rule, as_sparse):
    X, y = tied_data(criterion, 150)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    classify = criterion in ("gini", "entropy")
    theirs = (DecisionTreeClassifier if classify else DecisionTreeRegressor)(
        criterion=criterion, random_state=0, **rule
    ).fit(X, y, weight)
    given = padded(X) if as_sparse else X
    ours = one_tree(criterion, **rule).fit(given, y, weight)
    method = "predict_proba" if classify else "predict"
    assert_allclose(getattr(ours, method)(given), getattr(theirs, method)(X), atol=1e-5)


@pytest.mark.parametrize(
    "features",
    [
        pytest.param(n, marks=[pytest.mark.interpreted] * (n in (1, 3, 4, 7, 9)))
        for n in range(1, 37)
    ],
)
@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
def test_histograms_of_any_number_of_candidates_give_the_best_split(criterion, features):
    random = np.random.default_rng(features)
    X = random.integers(0, 100, (600, features)).astype(float)
    y = np.digitize(X[:, -1] + 30 * random.normal(size=600), [30, 70]).astype(float)
    X[random.random(X.shape) < 0.05] = np.nan
    check_tree(criterion, X, y, random.uniform(0.1, 3, 600), False, least=2, max_depth=1)


@pytest.mark.interpreted
@pytest.mark.parametrize(("numbers", "counts"), [(0, 9), (4, 30), (18, 30)])
@pytest.mark.parametrize("forest", [wf.RandomForestClassifier, wf.ExtraTreesRegressor])
def test_packing_small_whole_numbers_changes_no_tree(forest, numbers, counts, monkeypatch):
    random = np.random.default_rng(0)
    X = np.hstack([random.normal(size=(45, numbers)), random.integers(0, 4, (45, counts))])
    X[:, numbers + 2 :: 2] -= 2
    X[-1, -1], X[-2, -2] = 0.5, np.nan
    y = X[:, numbers] + X[:, numbers + 1] > 3
    model = forest(1, max_features=3, max_leaf_nodes=None if numbers else 6, random_state=0)
    plain = words(model.fit(X, y))
    monkeypatch.setattr(fields, "FEWEST_VALUES", 0)
    monkeypatch.setattr(fields, "GLANCED_ROWS", 8)
    assert words(model.fit(X, y)) == plain


def test_packed_fields_hold_the_values():
    random = np.random.default_rng(0)
    fitting = [(0, 1)] * 40 + [(0, 3), (-1, 0), (-1, -1), (-4, 3), (0, 32767), (-16384, 16383)]
    low, high = np.transpose([*fitting, (0, 32768), (-16385, 0), (-1, 16384)])
    X = random.integers(low, high + 1, (4000, len(low))).astype(np.float32)
    X[-3], X[-2], X[-1, 0] = low, high, 0.5
    rows, n_numbers, spots = fields.pack_fields(lambda f, x: [*map(f, x)], X, [slice(4000)])
    assert (n_numbers, rows.shape[1]) == (4, 8)
    stored = rows[:4000, spots >> 10]
    span, signed = 1 << (spots & 15), spots >> 4 & 1
    unpacked = (stored.view(np.int32) >> (spots >> 5 & 31) & span - 1) - signed * span // 2
    assert np.array_equal(np.where(spots >> 10 < n_numbers, stored, unpacked), X)


@pytest.mark.parametrize("forest", [wf.RandomForestClassifier, wf.ExtraTreesClassifier])
@pytest.mark.parametrize("classes", [2, 5])
def test_each_leaf_holds_the_classes_of_its_rows_for_any_number_of_candidates(forest, classes):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 70)), random.integers(classes, size=3000)
    for candidates in range(1, 71):
        model = forest(1, min_samples_leaf=4, **WHOLE | {"max_features": candidates}).fit(X, y)
        leaves = model.apply(X)[:, 0]
        counts = np.column_stack([np.bincount(leaves, y == c) for c in range(classes)])[leaves]
        assert counts.sum(axis=1).min() >= 4
        assert_allclose(model.predict_proba(X), counts / counts.sum(axis=1)[:, None], atol=1e-6)


def test_thresholds_lie_midway_between_values():
    X = np.array([[0.0], [1.0], [100.0], [101.0]])
    tree = one_tree("squared_error").fit(X, [0, 0, 1, 1]).estimators_[0].tree_
    assert tree.threshold[0] == 50.5


def test_neighbouring_floats_are_parted():
    X = (np.float32(1).view(np.int32) + np.arange(8, dtype=np.int32)).view(np.float32)[:, None]
    for extra in (False, True):
        model = one_tree("squared_error", extra).fit(X, np.arange(8))
        assert model.predict(X).tolist() == list(range(8))


def test_a_split_without_gain_is_made_so_that_xor_is_learnt():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5)
    y = X[:, 0] ^ X[:, 1]
    assert one_tree("gini").fit(X, y).score(X, y) == 1


@pytest.mark.interpreted
@pytest.mark.parametrize("as_sparse", [False, True])
def test_constant_candidates_do_not_end_growth(as_sparse):
    X = np.zeros((20, 30))
    X[:, 17] = np.arange(20)
    given = padded(X) if as_sparse else X
    model = one_tree("squared_error", max_features=1).fit(given, X[:, 17])
    assert model.predict(given).tolist() == X[:, 17].tolist()


@pytest.mark.interpreted
def test_empty_columns_between_sparse_features_shift_only_their_numbers():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 12)) * (random.random((300, 12)) < np.geomspace(0.01, 0.9, 12))
    y, places = X.sum(axis=1), np.cumsum([3, 1, 1, 90, 1, 2, 400, 1, 1, 7, 1, 1])
    spread = np.zeros((300, 600))
    spread[:, places] = X
    model = wf.RandomForestRegressor(1, bootstrap=False, min_samples_leaf=20, random_state=0)
    expected = model.fit(padded(X), y).estimators_[0].tree_.feature
    found = model.fit(sparse.csr_array(spread), y).estimators_[0].tree_.feature
    assert found.tolist() == np.where(expected < 0, expected, places[expected]).tolist()


@pytest.mark.interpreted
def test_long_runs_that_are_found_through_sparse_rows_get_the_best_split():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 3)).round(1)
    few = np.arange(1000) < 80
    X[:, 0], X[::9, 2] = 1 + few, np.nan
    y = np.where(few, 100 + 5 * X[:, 1], 0)
    check_tree("squared_error", X, y, None, True, max_depth=2)


@settings(max_examples=60)
@given(st.lists(st.floats(width=32), min_size=1, max_size=40), st.sampled_from([1, 70]))
def test_keys_sort_as_their_values_do(values, repeats):
    values = np.tile(np.array(values, np.float32), repeats)
    joined = np.array([keys.key_of(value, row) for row, value in enumerate(values)])
    keys.sort_keys(joined, len(joined), np.empty_like(joined), np.empty(257, np.int32))
    assert keys.row_of(joined).tolist() == np.argsort(values, kind="stable").tolist()
    assert_allclose([keys.value_of(key) for key in joined], np.sort(values), rtol=0)


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("forest", [wf.RandomForestRegressor, wf.ExtraTreesRegressor])
@pytest.mark.parametrize("max_features", [1, 1.0])
def test_equal_features_are_equally_important(forest, max_features, as_sparse):
    column = np.arange(40.0) % 2
    X = np.tile(column[:, None], 4)
    model = forest(400, max_features=max_features, random_state=0)
    model.fit(padded(X) if as_sparse else X, column)
    assert_allclose(model.feature_importances_[:4], 0.25, atol=0.08)


@pytest.mark.parametrize("extra", [False, True])
@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
def test_constant_columns_are_passed_over(criterion, extra):
    some, y = tied_data(criterion, 150, missing=0.1)
    X = np.tile([7.0, np.nan, 0.0], (150, 6))
    X[:, [2, 9, 16]] = some
    X[-1, 5] = 1  # Constant at a glance.
    check_tree(criterion, X, y, None, False, extra)
    model = one_tree(criterion, extra).fit(np.asfortranarray(X, np.float32), X[:, 5])
    assert model.predict(X).tolist() == X[:, 5].tolist()
    assert set(np.flatnonzero(model.feature_importances_)) <= {2, 5, 9, 16}


@pytest.mark.parametrize("extra", [False, True])
def test_levels_are_found_among_constant_columns(extra):
    X = pd.DataFrame(np.ones((60, 8))).add_prefix("x").assign(one="a", level=list("abc") * 20)
    y = X["level"].map({"a": 5.0, "b": 1.0, "c": 3.0})
    assert one_tree("squared_error", extra).fit(X, y).predict(X).tolist() == y.tolist()


def test_random_thresholds_are_uniform_in_value():
    X = np.array([[0.0], [1.0], [2.0], [1000.0]])
    model = wf.ExtraTreesRegressor(500, max_depth=1, random_state=0).fit(X, [0, 1, 2, 3])
    thresholds = [tree.tree_.threshold[0] for tree in model.estimators_]
    assert_allclose(np.quantile(thresholds, [0.1, 0.5, 0.9]), [100, 500, 900], atol=60)


def test_poisson_leaves_never_predict_zero():
    random = np.random.default_rng(0)
    X, y = random.random((500, 3)), random.poisson(0.3, 500)
    for extra in (False, True):
        assert one_tree("poisson", extra).fit(X, y).predict(X).min() > 0


@pytest.mark.interpreted
def test_growth_resumes_where_it_paused(monkeypatch):
    """The pause is a constant in compiled code, so this bites only with the compiler off."""
    X, y = tied_data("squared_error", 30)
    expected = one_tree("squared_error").fit(X, y).predict(X)
    monkeypatch.setattr(growth, "EFFORT", 100)
    assert one_tree("squared_error").fit(X, y).predict(X).tolist() == expected.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("extra", [False, True])
def test_counts_stay_right_past_the_range_of_float32(extra):
    rows = 2**24 + 2**22
    X = np.zeros((rows, 2), np.float32)
    X[-(2**20) :, 0] = X[::2, 1] = 1
    model = one_tree("squared_error", extra, max_depth=1).fit(X, X[:, 0] + 0.01 * X[:, 1])
    assert model.feature_importances_.tolist() == [1, 0]
    assert_allclose(model.predict([[0, 0], [1, 0]]), [0.005, 1.005], rtol=1e-5)
