"""The forests as scikit-learn estimators: parameters, weights, outputs and input layouts."""

import inspect

import numpy as np
import pytest
from forest_oracles import CLASSIFIERS, FORESTS, REGRESSORS, problem, words
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.metrics import f1_score, r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import windfirm as wf
from windfirm.forest import out_of_bag, packing, prediction
from windfirm.forest.sampling import choose_sampling, draw_rows


def expected_failures(forest):
    if not forest.bootstrap:
        return {}
    reason = "a bootstrap of weighted rows is a different random draw from one of repeated rows"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [forest(5) for forest in FORESTS], expected_failed_checks=expected_failures
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("forest", FORESTS)
def test_parameters_and_defaults_are_scikit_learns(forest):
    ours, theirs = forest().get_params(), getattr(ensemble, forest.__name__)().get_params()
    ours.pop("quantiles", None)
    assert ours == theirs
    kinds = [parameter.kind for parameter in inspect.signature(forest).parameters.values()]
    assert set(kinds[1:]) == {inspect.Parameter.KEYWORD_ONLY}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("criterion", "absolute_error"),
        ("max_depth", 0),
        ("min_samples_split", 1),
        ("min_samples_leaf", 1.0),
        ("min_weight_fraction_leaf", 0.6),
        ("max_features", "auto"),
        ("max_features", 1.5),
        ("max_leaf_nodes", 1),
        ("min_impurity_decrease", float("nan")),
        ("max_samples", 0),
        ("max_samples", 1000),
        ("max_samples", 1.5),
        ("class_weight", "even"),
        ("class_weight", [{0: 1}, {0: 1}]),
        ("class_weight", {0: -1}),
        ("class_weight", {0: 0, 1: 0, 2: 0}),
        ("oob_score", True),
        ("bootstrap", "yes"),
        ("ccp_alpha", 0.1),
        ("monotonic_cst", [1, 0, 0, 0, 0]),
    ],
)
def test_a_bad_parameter_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"^{name}(=| must be| needs)"):
        wf.ExtraTreesClassifier(**{name: value}).fit(*problem(wf.ExtraTreesClassifier))


def test_other_impossible_requests_are_refused():
    X, y = problem(wf.RandomForestRegressor)
    with pytest.raises(ValueError, match=r"poisson.*y goes from -"):
        wf.RandomForestRegressor(criterion="poisson").fit(X, y)
    with pytest.raises(ValueError, match="lower max_samples"):
        wf.RandomForestRegressor(max_samples=10**10).fit(X, y)
    with pytest.raises(ValueError, match="scale the weights"):
        wf.RandomForestRegressor(max_samples=0.5).fit(X, y, np.full(200, 1 / 200))
    with pytest.raises(ValueError, match="none is out of bag"):
        wf.ExtraTreesRegressor(2, max_samples=1.0, oob_score=True).fit(X, y)


@pytest.mark.parametrize("forest", FORESTS)
def test_the_layout_of_the_input_changes_nothing(forest):
    X, y = problem(forest)
    X = X.astype(np.float32)
    expected = forest(3, random_state=0).fit(X, y)
    layouts = [X.astype(float), np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2]]
    for given in [*layouts, sparse.csr_array(X), sparse.csc_matrix(X)]:
        model = forest(3, random_state=0).fit(given, y)
        assert words(model) == words(expected)
        assert_array_equal(model.predict(given), expected.predict(X))


@pytest.mark.interpreted
@pytest.mark.parametrize("features", [12, 40, 80])
@pytest.mark.parametrize("max_features", [0.3, 1.0])
def test_the_one_useful_column_is_found_wherever_it_lies_in_a_row(features, max_features):
    X = np.random.default_rng(0).integers(2, size=(40, features)).astype(np.float32)
    for column in (0, features // 2, features - 1):
        model = wf.RandomForestRegressor(8, max_depth=1, max_features=max_features, random_state=1)
        importances = model.fit(X, X[:, column]).feature_importances_
        exact = [tree.tree_.impurity[1:].max() == 0 for tree in model.estimators_]
        assert importances[column] == pytest.approx(np.mean(exact))
        assert max_features < 1 or all(exact)


@pytest.mark.interpreted
@pytest.mark.parametrize("max_depth", [3, None])
@pytest.mark.parametrize("forest", [wf.ExtraTreesRegressor, wf.ExtraTreesClassifier])
def test_shallow_and_deep_trees_are_walked_as_scikit_learn_walks_them(forest, max_depth):
    X, y = problem(forest, 300, 3)
    X[::7, 0] = np.nan
    model = forest(1, max_depth=max_depth, random_state=0).fit(X, y)
    exported, X = model.to_sklearn(), X + 0.05
    assert_array_equal(model.apply(X), exported.apply(X))
    assert_allclose(model.predict(X), exported.predict(X))


def test_repeated_and_zero_entries_of_a_sparse_matrix_are_read_as_scipy_reads_them():
    X = sparse.csr_array(([1.0, 2, 0, 5, -5], [3, 3, 4, 7, 7], [0, 2, 3, 5, 5]), shape=(4, 200))
    model = wf.ExtraTreesRegressor(2, random_state=0).fit(X, [9, 0, 3, 6])
    assert model.predict(X).tolist() == model.predict(X.toarray()).tolist() == [9, 3, 3, 3]
    assert X.nnz == 5


@pytest.mark.interpreted
@pytest.mark.parametrize("forest", [wf.RandomForestRegressor, wf.ExtraTreesClassifier])
def test_one_row_predicts_as_it_does_among_many(forest):
    X, y = problem(forest, 40)
    X[::5, 0] = np.nan
    model = forest(2, min_samples_leaf=2, random_state=0).fit(X, y)
    method = getattr(model, "predict_proba", model.predict)
    assert_array_equal(np.concatenate([method(row[None]) for row in X]), method(X))


@pytest.mark.parametrize("forest", FORESTS)
def test_threads_predict_alike(forest):
    X, y = problem(forest, 3000)
    model = forest(10, n_jobs=1, random_state=0).fit(X[:200], y[:200])
    expected = model.predict(X), model.apply(X)
    model.n_jobs = 2
    assert_array_equal(model.predict(X), expected[0])
    assert_array_equal(model.apply(X), expected[1])


@pytest.mark.interpreted
def test_trees_too_wide_to_pack_predict_alike(monkeypatch):
    monkeypatch.setattr(prediction, "SMALL_TREE", 0)
    X, y = problem(wf.ExtraTreesRegressor, 30)
    packed = wf.ExtraTreesRegressor(2, random_state=0).fit(X, y)
    monkeypatch.setattr(packing, "WORD_BITS", 4)
    wide = wf.ExtraTreesRegressor(2, random_state=0).fit(X, y)
    assert len(words(wide)[0]) > len(words(packed)[0])
    wide._check_state()
    for rows in (X + 0.1, X[:2]):
        assert_array_equal(wide.predict(rows), packed.predict(rows))
        assert_array_equal(wide.to_sklearn().apply(rows), packed.apply(rows))


@pytest.mark.parametrize("max_samples", [None, 20, 120])
@pytest.mark.parametrize("forest", REGRESSORS)
def test_rows_without_weight_are_never_used(forest, max_samples):
    X, y = problem(forest)
    weight = np.arange(200) % 4
    model = forest(10, max_samples=max_samples).fit(X, np.where(weight, y, 1000), weight)
    assert model.predict(X).max() < 100


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("forest", REGRESSORS)
def test_the_units_of_weights_and_targets_do_not_matter(forest, scale):
    X, y = problem(forest)
    model = forest(10, random_state=0).fit(X, y * scale, np.full(200, scale))
    assert r2_score(y, model.predict(X) / scale) > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("forest", REGRESSORS)
def test_weights_and_targets_may_span_sixty_orders_of_magnitude(forest):
    X = np.random.default_rng(0).random((2000, 2))
    weighted = forest(2, bootstrap=False).fit(X, X[:, 0], 10 ** (60 * X[:, 1]))
    assert weighted.score(X, X[:, 0]) > 0.999
    steep = forest(2, bootstrap=False).fit(X, 10 ** (60 * X[:, 0]))
    assert steep.feature_importances_.sum() == pytest.approx(1)
    large = X[X[:, 0] > 0.5]
    assert_allclose(steep.predict(large), 10 ** (60 * large[:, 0]), rtol=1e-6)


def test_a_bootstrap_draws_rows_in_proportion_to_weight():
    weight = np.array([0, 1, 0, 3, 6, 0.0])
    rows = np.concatenate([*draw_rows(choose_sampling(6, 100_000, True, weight), seed=0)])
    assert_allclose(np.bincount(rows, minlength=6) / 100_000, weight / 10, atol=0.005)


@pytest.mark.parametrize(("max_samples", "rows"), [(0.1, 20), (150, 150)])
def test_max_samples_without_bootstrap_draws_distinct_rows(max_samples, rows):
    X, y = problem(wf.ExtraTreesRegressor)
    for tree in wf.ExtraTreesRegressor(3, max_samples=max_samples).fit(X, y).estimators_:
        assert tree.get_n_leaves() == tree.tree_.weighted_n_node_samples[0] == rows


@pytest.mark.parametrize(
    ("class_weight", "options", "share"),
    [
        (None, {}, 0.1),
        ("balanced", {}, 0.5),
        ("balanced_subsample", {}, 0.5),
        ("balanced_subsample", {"bootstrap": True}, 0.5),
        ("balanced_subsample", {"max_samples": 0.25}, 0.5),
        ({"rare": 3}, {}, 0.25),
    ],
)
def test_class_weights_set_the_shares_of_the_classes(class_weight, options, share):
    y = np.array(["common"] * 900 + ["rare"] * 100)
    model = wf.ExtraTreesClassifier(3, class_weight=class_weight, random_state=0, **options)
    assert model.fit(np.zeros((1000, 1)), y).predict_proba([[0]])[0, 1] == pytest.approx(share)


def test_balancing_counts_sample_weights_and_several_outputs_as_scikit_learn_does():
    random = np.random.default_rng(0)
    X, y, weight = np.zeros((90, 1)), random.poisson(0.6, (90, 2)), random.random(90)
    ours = wf.ExtraTreesClassifier(1, class_weight="balanced").fit(X, y, weight)
    theirs = ensemble.ExtraTreesClassifier(1, class_weight="balanced").fit(X, y, weight)
    assert_allclose(np.hstack(ours.predict_proba(X)), np.hstack(theirs.predict_proba(X)), rtol=1e-5)


@pytest.mark.interpreted
def test_several_outputs_have_their_own_classes():
    X, y = problem(wf.ExtraTreesClassifier, 30)
    y = np.column_stack([np.array(list("abc"))[y], np.where(X[:, 2] > 0, "yes", "no")])
    model = wf.ExtraTreesClassifier(2, random_state=0).fit(X, y)
    assert model.n_classes_ == [3, 2]
    assert_array_equal(model.predict(X), y)
    for logarithm, probability in zip(
        model.predict_log_proba(X), model.predict_proba(X), strict=True
    ):
        assert_allclose(np.exp(logarithm), probability)


@pytest.mark.parametrize("forest", FORESTS)
def test_stages_are_the_forests_of_fewer_trees(forest):
    X, y = problem(forest)
    model = forest(4, max_depth=3, random_state=0).fit(X, y)
    fewer = [forest(n, max_depth=3, random_state=0).fit(X, y) for n in (1, 2, 3, 4)]
    assert_allclose(list(model.staged_predict(X)), [each.predict(X) for each in fewer])
    if forest in CLASSIFIERS:
        assert_allclose(list(model.staged_predict_proba(X)), [f.predict_proba(X) for f in fewer])


@pytest.mark.parametrize("forest", FORESTS)
def test_a_warm_start_gives_the_forest_of_one_fit(forest):
    X, y = problem(forest)
    options = {"bootstrap": True, "oob_score": True, "random_state": 0}
    warm = forest(25, warm_start=True, **options).fit(X, y)
    warm.set_params(n_estimators=30).fit(X, y)
    cold = forest(30, **options).fit(X, y)
    assert words(warm) == words(cold)
    assert warm.oob_score_ == cold.oob_score_
    assert_array_equal(warm.feature_importances_, cold.feature_importances_)


def test_a_warm_start_that_cannot_go_on_says_why_and_keeps_the_forest():
    X, y = problem(wf.ExtraTreesClassifier)
    model = wf.ExtraTreesClassifier(3, warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="adds no trees"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="n_estimators=2 is less than the 3"):
        model.set_params(n_estimators=2).fit(X, y)
    with pytest.raises(ValueError, match="needs the classes"):
        model.set_params(n_estimators=5).fit(X, y + 1)
    assert model.score(X, y) == 1


@pytest.mark.interpreted
@pytest.mark.filterwarnings("ignore:.*drawn by every tree")
@pytest.mark.parametrize("options", [{"bootstrap": True}, {"max_samples": 0.2}])
@pytest.mark.parametrize("rows", [12, 27])
def test_out_of_bag_predictions_use_exactly_the_trees_that_left_a_row_out(
    rows, options, monkeypatch
):
    monkeypatch.setattr(out_of_bag, "WAVE", 1)
    X, y = problem(wf.ExtraTreesRegressor, rows)
    model = wf.ExtraTreesRegressor(10, oob_score=True, random_state=0, **options).fit(X, y)
    # A full tree reproduces the rows that it drew, and no others.
    each = np.array([tree.predict(X) for tree in model.estimators_])
    expected = np.ma.masked_where(np.abs(each - y) < 1e-6, each).mean(axis=0)
    assert_allclose(model.oob_prediction_, expected.filled(np.nan))
    known = ~np.ma.getmaskarray(expected)
    assert model.oob_score_ == pytest.approx(r2_score(y[known], expected[known]))


def test_out_of_bag_scores_estimate_the_test_score():
    X, y = problem(wf.RandomForestClassifier, 4000, 300)
    y = np.array(["low", "middle", "high"])[y]
    model = wf.RandomForestClassifier(40, max_depth=6, oob_score=True, random_state=0)
    model.fit(X[:2500], y[:2500])
    predicted = model.classes_[model.oob_decision_function_.argmax(axis=1)]
    assert model.oob_score_ == np.mean(predicted == y[:2500])
    assert model.oob_score_ == pytest.approx(model.score(X[2500:], y[2500:]), abs=0.06)
    model.set_params(oob_score=lambda a, b: f1_score(a, b, average="macro")).fit(X[:2500], y[:2500])
    assert model.oob_score_ == f1_score(y[:2500], predicted, average="macro")


def test_rows_that_are_never_out_of_bag_are_reported():
    X, y = problem(wf.RandomForestRegressor)
    with pytest.warns(UserWarning, match="drawn by every tree"):
        model = wf.RandomForestRegressor(2, oob_score=True, random_state=0).fit(X, y)
    assert 0.3 < np.isnan(model.oob_prediction_).mean() < 0.5


@pytest.mark.parametrize("forest", FORESTS)
def test_importances_are_close_to_scikit_learns(forest):
    X, y = problem(forest, 500)
    theirs = getattr(ensemble, forest.__name__)(50, random_state=0).fit(X, y)
    ours = forest(200, random_state=0).fit(X, y)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.03)


def test_a_constant_target_gives_single_leaves():
    model = wf.RandomForestRegressor(2).fit(np.eye(4), np.full(4, 1e9 + 0.5))
    assert model.predict(np.eye(4)).tolist() == [1e9 + 0.5] * 4
    assert not model.feature_importances_.any()
