"""TheilSenRegressor on the inputs that other tools get wrong, and against slow oracles."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import windfirm as wf
from windfirm.theilsen import slopes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit(X, y, weight=None, **settings):
    X = X if isinstance(X, pd.DataFrame) else np.reshape(X, (len(y), -1))
    return wf.TheilSenRegressor(random_state=0, **settings).fit(X, y, weight)


def plane(model):
    return np.append(model.intercept_, model.coef_)


def noisy(n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    return X, 1 + X.sum(axis=1) + rng.normal(size=n_rows)


@parametrize_with_checks([wf.TheilSenRegressor(max_subpopulation=500)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("refine", [False, "auto", True])
class TestExactData:
    def test_timestamps(self, place, refine):
        i = np.arange(7)
        assert fit(1.7e9 + 60 * i, 10 + 2 * i, refine=refine).coef_ == pytest.approx([1 / 30])

    def test_tied_x(self, place, refine):
        assert_allclose(plane(fit([1, 1, 1, 1, 2], [10, 10, 10, 10, 12], refine=refine)), [8, 2])

    def test_zeros_without_an_intercept(self, place, refine):
        x = np.array([0, 0, 0, 1, 2])
        assert_allclose(plane(fit(x, 3 * x, fit_intercept=False, refine=refine)), [0, 3])

    @pytest.mark.parametrize("first", [1, 0])
    def test_dummies_with_and_without_a_baseline(self, place, refine, first):
        level = np.arange(120) % 6
        X = level[:, None] == np.arange(first, 6)
        model = fit(X, 10 * level, refine=refine)
        assert_allclose(model.predict(X), 10 * level, atol=1e-9)
        assert not model.outlier_mask_.any()

    def test_a_rare_dummy(self, place, refine):
        x, rare = noisy(200, 1)[0][:, 0], np.arange(200) % 34 == 0
        assert_allclose(fit(np.c_[x, rare], 2 * x + 10 * rare, refine=refine).coef_, [2, 10])

    def test_a_constant_column(self, place, refine):
        x = noisy(50, 1)[0][:, 0]
        assert_allclose(plane(fit(np.c_[x, np.full(50, 5)], 2 * x + 1, refine=refine)), [1, 2, 0])


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
@pytest.mark.parametrize("n_features", [1, 2])
def test_integers_near_their_limits_do_not_wrap(place, dtype, n_features):
    limits = np.iinfo(dtype)
    X = np.random.default_rng(0).integers(limits.min, limits.max, (40, n_features), dtype, True)
    y = (limits.max + limits.min - X[:, 0].astype(np.int64)).astype(dtype)
    assert_allclose(fit(X, y).predict(X), y, atol=1e-12 * limits.max)


def test_co2_against_dates(place, shared):
    table = pd.read_csv(shared / "robust/co2.csv", parse_dates=["date"]).dropna()
    model = fit(table[["date"]], table["co2"])
    assert_allclose(plane(model), [325.89688788901384, 4.2818721733857376e-08], 1e-9)


@pytest.mark.parametrize("refine", [False, True])
def test_units_do_not_matter(place, refine):
    X, y = noisy(150, 3)
    y[:20] += 30
    scale, shift = np.array([1e-6, 1, 1e6]), np.array([1, 1e6, -1e9])
    expected = fit(X, y, refine=refine)
    model = fit(X * scale + shift, 1e-6 * y + 3, refine=refine)
    assert_allclose(model.coef_ * scale * 1e6, expected.coef_, 1e-6)
    assert_allclose((model.predict(X * scale + shift) - 3) * 1e6, expected.predict(X), atol=1e-6)
    assert_array_equal(model.outlier_mask_, expected.outlier_mask_)


def test_a_fifth_of_y_far_off_costs_little(place):
    X, y = noisy(400, 10)
    y[:80] += 100
    model, clean = fit(X, y), linear_model.LinearRegression().fit(X[80:], y[80:])
    assert np.linalg.norm(plane(model) - 1) < 1.2 * np.linalg.norm(plane(clean) - 1)
    assert model.refined_
    assert model.outlier_mask_[:80].all()
    assert model.scale_ == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_more_features_than_rows_give_the_flattest_exact_plane(place, fit_intercept):
    X, y = noisy(8, 30)
    scale = np.median(np.abs(X - fit_intercept * np.median(X, axis=0)), axis=0)
    expected = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(X / scale, y)
    model = fit(X, y, fit_intercept=fit_intercept)
    assert_allclose(model.coef_ * scale, expected.coef_, atol=1e-10)
    assert_allclose(model.predict(X), y)


def test_wide_data_of_low_rank_is_still_robust():
    x = np.arange(9.0)
    model = fit(np.outer(x, np.arange(1, 21)), np.where(x == 4, 99, 2 * x))
    assert_allclose(model.coef_, [2] + [0] * 19)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_columns_that_say_nothing_leave_the_median(fit_intercept):
    model = fit(np.zeros((5, 2)), [1, 2, 3, 4, 50], fit_intercept=fit_intercept)
    assert_array_equal(plane(model), [3 * fit_intercept, 0, 0])


def test_one_row_is_fitted():
    assert_array_equal(plane(fit([[1, 2]], [7])), [7, 0, 0])


def all_subsets_oracle(X, y, weight, size, fit_intercept):
    """Solve every subset with LAPACK, and minimise the sum of distances with scipy."""
    centre = np.array([np.median(column.repeat(weight)) for column in X.T]) * fit_intercept
    deviations = np.abs(X - centre).repeat(weight, axis=0).T
    scale = np.array([np.median(column[column > 0]) for column in deviations])
    design = np.c_[np.ones((len(X), int(fit_intercept))), (X - centre) / scale]
    planes, votes = [], []
    for rows in map(list, itertools.combinations(range(len(X)), size)):
        roots = np.sqrt(weight[rows])
        solution, _, rank, _ = np.linalg.lstsq(design[rows] * roots[:, None], y[rows] * roots, 1e-9)
        if rank == design.shape[1]:
            planes.append(solution[int(fit_intercept) :])
            votes.append(weight[rows].prod())
    found = optimize.minimize(
        lambda position: np.average(np.linalg.norm(planes - position, axis=1), weights=votes),
        np.median(planes, axis=0),
        method="Nelder-Mead",
        options={"xatol": 1e-9, "fatol": 1e-15, "maxiter": 5000, "maxfev": 5000},
    )
    return found.x / scale


@pytest.mark.interpreted
@pytest.mark.parametrize(
    ("n_features", "size", "fit_intercept", "weighted"),
    [
        (2, 3, True, False),
        (2, 2, False, True),
        (4, 5, True, True),
        (2, 6, True, True),
        (1, 3, True, False),
    ],
)
def test_enumerated_subsets_equal_the_oracle(n_features, size, fit_intercept, weighted):
    X, y = noisy(9, n_features)
    X[:, 0] = X[:, 0].round()
    weight = 1 + np.arange(9) % 3 * weighted
    model = fit(
        X, y, weight, n_subsamples=size, fit_intercept=fit_intercept, refine=False, tol=1e-10
    )
    assert_allclose(model.coef_, all_subsets_oracle(X, y, weight, size, fit_intercept), 1e-6)
    assert model.n_subpopulation_ == math.comb(9, size)
    offsets = (y - X @ model.coef_).repeat(weight)
    assert model.intercept_ == pytest.approx(np.median(offsets) * fit_intercept)


@given(st.randoms(use_true_random=False))
def test_row_order_does_not_matter_when_subsets_are_enumerated(random):
    X, y = noisy(35, 2)
    order = random.sample(range(35), 35)
    assert_allclose(
        plane(fit(X[order], y[order], refine=False)), plane(fit(X, y, refine=False)), 1e-9
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_sampled_subsets_approach_all_subsets(weighted):
    X, y = noisy(150, 2)
    weight = np.where(y > 1 + X.sum(axis=1) + X[:, 0], 3.0, 1.0) if weighted else None
    every = fit(X, y, weight, max_subpopulation=10**6, refine=False)
    some = fit(X, y, weight, max_subpopulation=400_000, refine=False)
    assert (every.n_subpopulation_, some.n_subpopulation_) == (math.comb(150, 3), 400_000)
    assert_allclose(some.coef_, every.coef_, atol=0.01)


@pytest.mark.parametrize("n_rows", [2000, 30_000])
def test_default_sampling_adds_little_to_the_statistical_error(n_rows):
    X, y = noisy(n_rows, 5)
    fits = [
        wf.TheilSenRegressor(refine=False, random_state=seed).fit(X, y).coef_ for seed in range(8)
    ]
    # Even least squares has a variance of 1 / n_rows.
    assert np.var(fits, axis=0, ddof=1).mean() < 0.4 / n_rows


@pytest.mark.interpreted
@pytest.mark.parametrize("n_subsamples", [None, 7])
def test_singular_draws_are_replaced(n_subsamples):
    level = np.repeat([0, 1, 2, 3], [50, 7, 2, 1])
    X = np.c_[noisy(60, 1)[0], level[:, None] == [1, 2, 3]]
    weight = np.where(np.arange(60) == 0, 1e3, 1.0)
    model = fit(
        X, X @ [1, 2, 3, 4], weight, n_subsamples=n_subsamples, max_subpopulation=48, refine=False
    )
    assert_allclose(model.coef_, [1, 2, 3, 4])


def test_subsets_of_all_rows_give_least_squares():
    X, y = noisy(50, 7)
    weight = np.arange(1.0, 51)
    expected = linear_model.LinearRegression().fit(X, y, weight).coef_
    assert_allclose(fit(X, y, weight, n_subsamples=50, refine=False).coef_, expected)


def test_counts_beyond_64_bits_and_attributes_are_as_in_scikit_learn():
    X, y = noisy(500, 30)
    theirs = linear_model.TheilSenRegressor(max_subpopulation=2e2).fit(X, y)
    ours = fit(X, y, max_subpopulation=2e2)
    assert (ours.n_subpopulation_, ours.breakdown_) == (200, pytest.approx(theirs.breakdown_))
    assert set(theirs.get_params()) < set(ours.get_params())
    assert fit(X[:12, :2], y[:12], max_subpopulation=10**30).n_subpopulation_ == 220


@given(
    st.lists(
        st.tuples(st.integers(0, 6), st.integers(0, 9), st.integers(0, 3)), min_size=2, max_size=90
    )
)
def test_integer_weights_give_the_line_of_repeated_rows(rows):
    x, y, weight = np.array(rows).T
    assume(len(set(x[weight > 0])) > 1)
    with np.errstate(invalid="ignore"):
        expected = stats.theilslopes(y.repeat(weight), x.repeat(weight), method="joint")
    model = fit(x, y, weight, refine=False)
    assert_allclose(plane(model), [expected.intercept, expected.slope], atol=1e-12)


@pytest.mark.parametrize("n_rows", [pytest.param(40, marks=pytest.mark.interpreted), 900])
def test_a_weighted_line_is_exact_after_contraction(n_rows, monkeypatch):
    monkeypatch.setattr(slopes, "FEWEST_LISTED", 64)
    X, y = noisy(n_rows, 1)
    weight = np.random.default_rng(0).geometric(0.5, n_rows) - 1
    expected = stats.theilslopes(y.repeat(weight), X[:, 0].repeat(weight), method="joint")
    assert_allclose(plane(fit(X, y, 0.1 * weight)), [expected.intercept, expected.slope], 1e-12)


def test_rows_of_weight_zero_are_as_if_dropped():
    X, y = noisy(3000, 3)
    kept = np.arange(3000) % 5 > 0
    y[~kept] = 1e6
    assert_allclose(
        plane(fit(X, y, kept, refine=True)), plane(fit(X[kept], y[kept], refine=True)), 1e-9
    )


def test_directions_that_few_of_many_rows_have_are_found():
    X, _ = noisy(60_000, 4)
    X[:, 1] = np.isin(np.arange(60_000), [5, 777, 59_000])
    X[:, 3] = X[:, 2]
    X[[11, 12, 40_000], 3] += 1
    for refine in (False, True):
        assert_allclose(
            fit(X, X @ [1, 2, 3, 4], max_subpopulation=2000, refine=refine).coef_, [1, 2, 3, 4]
        )


def test_dependent_columns_get_no_coefficient_even_in_float32():
    X = noisy(300, 3)[0].astype(np.float32)
    X[:, 2] = X[:, 0] + X[:, 1]
    X = np.c_[X, np.where(X[:, 0] > 0, 0.1 + 0.2, 0.3)]
    assert_allclose(fit(X, X[:, 0] - X[:, 1]).coef_, [1, -1, 0, 0], atol=1e-5)


def test_huge_outliers_are_outliers():
    X, y = noisy(300, 3)
    X[:5], y[5:10] = 1e300, -1e300
    for refine in (False, True):
        model = fit(X, y, refine=refine)
        assert_allclose(plane(model), 1, atol=0.25)
        assert model.outlier_mask_[:10].all()


def test_text_and_dates_are_features():
    rng = np.random.default_rng(0)
    day, town = rng.integers(0, 900, 200), rng.choice(["Ayr", "Ely", "Ely", "Rye"], 200)
    table = pd.DataFrame({"town": town, "when": np.datetime64("2020-01-01") + day})
    y = 0.5 * day + 7 * (town == "Ayr") - 3 * (town == "Rye")
    model = fit(table, y)
    assert model.coef_names_ == ["town=Ayr", "town=Ely", "town=Rye", "when"]
    assert_allclose(model.coef_, [7, 0, -3, 0.5 / 86400])
    assert_allclose(model.predict(table), y, atol=1e-8)
    assert_allclose(model.predict(table.assign(town="Diss")), 0.5 * day, atol=1e-8)
    assert "town=Rye     -3" in model.summary()
    assert_allclose(
        fit(table[["town"]], y - 0.5 * day, fit_intercept=False).coef_, [7, 0, -3], atol=1e-9
    )
    assert_allclose(
        fit(table[["town"]][town != "Rye"], 7 * (town == "Ayr")[town != "Rye"]).coef_, [7, 0]
    )


def test_layout_and_precision_of_x_do_not_matter():
    X, y = noisy(3000, 4)
    X = X.astype(np.float32)
    expected = fit(X.astype(np.float64), y, refine=True)
    for form in (X, np.asfortranarray(X, np.float64)):
        model = fit(form, y, refine=True)
        assert_array_equal(plane(model), plane(expected))
        assert_allclose(model.predict(form), expected.predict(X.astype(np.float64)), atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_subsamples": 2}, "n_subsamples=2 is less than the 3 coefficients"),
        ({"n_subsamples": 21}, "n_subsamples=21 is more than the 20 rows"),
        ({"n_subsamples": 2.5}, "n_subsamples must be"),
        ({"max_subpopulation": 0}, "max_subpopulation must be"),
        ({"refine": "yes"}, "refine must be"),
        ({"fit_intercept": "no"}, "fit_intercept must be"),
        ({"tol": np.nan}, "tol must be"),
    ],
)
def test_bad_parameters_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(*noisy(20, 2), **settings)


def test_a_column_of_identifiers_is_refused():
    with pytest.raises(ValueError, match="2500 of them in 'id'"):
        fit(pd.DataFrame({"id": map("row {}".format, range(2500))}), np.zeros(2500))


def test_too_few_passes_warn():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert fit(*noisy(30, 2), max_iter=1, tol=1e-12).n_iter_ == 1


def test_a_saved_model_predicts_the_same(tmp_path):
    X, y = noisy(50, 2)
    model = fit(X, y)
    wf.save(model, tmp_path / "model")
    for copy in (wf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), model.predict(X))
        assert copy.summary() == model.summary()


@pytest.mark.parametrize(("name", "value"), [("coef_", np.zeros(3)), ("intercept_", "1")])
def test_a_state_that_does_not_fit_together_is_refused(name, value):
    model = fit(*noisy(20, 2))
    setattr(model, name, value)
    with pytest.raises(ValueError, match=name):
        model._check_state()


def test_the_summary_gives_a_dates_slope_with_its_unit():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=9)})
    summary = wf.TheilSenRegressor().fit(X, np.arange(9) * 100).summary()
    assert "0.00115741 a second, 36525 a year" in summary


def test_the_summary_spells_out_control_characters():
    X = pd.DataFrame({"a\x1b[2J\nb": [0.0, 1, 2, 3]})
    summary = wf.TheilSenRegressor().fit(X, [1, 3, 5, 7]).summary()
    assert summary.splitlines()[-1].split() == ["a\\x1b[2J\\nb", "2"]
