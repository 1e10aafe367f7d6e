"""What refining withstands, what it costs on clean data, and when the default turns to it."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import windfirm as wf


def fit(X, y, weight=None, **settings):
    return wf.TheilSenRegressor(random_state=0, n_jobs=1, **settings).fit(X, y, weight)


def spoiled(kind, n_rows, n_features, seed=0):
    """Return X, y and the number of leading rows that are outliers. Every coefficient is 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    if kind == "dummies":
        X[:, 1:] = rng.integers(0, n_features, (n_rows, 1)) == np.arange(1, n_features)
    y = 1 + X.sum(axis=1) + rng.normal(size=n_rows)
    count = {"clean": 0, "leverage": 3 * n_rows // 10}.get(kind, 4 * n_rows // 10)
    if kind == "leverage":
        X[:count] = rng.normal(0, 30, (count, n_features))
    else:
        y[:count] += rng.uniform(10, 50, count)
    return X, y, count


def error_beside_least_squares(sets, **settings):
    """Our root-mean-square error over that of least squares on the good rows alone."""
    ours, best = [], []
    for X, y, count in sets:
        model = fit(X, y, **settings)
        ours.append(np.append(model.intercept_, model.coef_) - 1)
        best.append(np.linalg.lstsq(np.c_[np.ones(len(X)), X][count:], y[count:])[0] - 1)
    return np.linalg.norm(ours) / np.linalg.norm(best)


@pytest.mark.parametrize("refine", [True, "auto"])
@pytest.mark.parametrize("n_features", [2, 10, 20])
@pytest.mark.parametrize("kind", ["y", "dummies", "leverage"])
def test_outliers_within_the_limits_cost_little(kind, n_features, refine):
    sets = [spoiled(kind, 600, n_features, seed) for seed in range(6)]
    # A far row that happens to lie on the plane cannot be told from a good one.
    allowed = 3 if kind == "leverage" else 1.2
    assert error_beside_least_squares(sets, refine=refine, max_subpopulation=2000) < allowed


@pytest.mark.parametrize("refine", [True, "auto"])
def test_refining_uses_all_of_many_rows(refine):
    sets = [spoiled("y", 40_000, 5, seed) for seed in range(3)]
    assert error_beside_least_squares(sets, refine=refine, max_subpopulation=2000) < 1.2


@pytest.mark.parametrize(("n_rows", "n_features"), [(60, 5), (500, 10)])
def test_refining_keeps_about_95_percent_efficiency(n_rows, n_features):
    sets = [spoiled("clean", n_rows, n_features, seed) for seed in range(100)]
    assert error_beside_least_squares(sets, refine=True, max_subpopulation=500) ** -2 > 0.92


@pytest.mark.parametrize(("n_rows", "n_features"), [(15, 2), (40, 10), (200, 2), (200, 10)])
def test_the_default_keeps_the_classical_fit_on_clean_data(n_rows, n_features):
    sets = [spoiled("clean", n_rows, n_features, seed)[:2] for seed in range(101)]
    assert sum(fit(X, y).refined_ for X, y in sets) <= 2
    assert_array_equal(fit(*sets[0]).coef_, fit(*sets[0], refine=False).coef_)


def test_few_subsets_alone_are_no_reason_to_refine():
    assert not fit(*spoiled("clean", 50_000, 5)[:2], max_subpopulation=2000).refined_


def test_the_default_leaves_an_exact_line_only_when_it_has_broken_down():
    X, y, _ = spoiled("y", 500, 1)
    assert not fit(X, y).refined_
    X, y, _ = spoiled("clean", 500, 1)
    X[:200], y[:200] = X[:200] / 10 + 3, y[:200] - 100
    assert fit(X, y, refine=False).coef_ < -1
    assert_allclose(fit(X, y).coef_, 1, atol=0.2)


@pytest.mark.parametrize(
    ("name", "x", "y"),
    [("starsCYG", "log.Te", "log.light"), ("phones", "year", "calls"), ("nile", "year", "flow")],
)
def test_the_default_is_the_exact_line_on_classic_data(shared, name, x, y):
    table = pd.read_csv(shared / f"robust/{name}.csv")
    line = json.loads((shared / "robust/reference.json").read_text())["datasets"][name][
        "theilslopes"
    ]
    model = fit(table[[x]], table[y])
    assert_allclose([*model.coef_, model.intercept_], [line["slope"], line["intercept"]], 1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_hbk_has_ten_bad_leverage_points_and_four_good_ones(shared, seed):
    table = pd.read_csv(shared / "robust/hbk.csv")
    lmrob = json.loads((shared / "robust/reference.json").read_text())["datasets"]["hbk"]["lmrob"]
    model = wf.TheilSenRegressor(refine=True, random_state=seed).fit(table.iloc[:, :3], table["Y"])
    assert np.flatnonzero(model.outlier_mask_).tolist() == list(range(10))
    assert_allclose(model.coef_, list(lmrob["coefficients"].values()), atol=0.005)


@pytest.mark.interpreted
@pytest.mark.parametrize("level", [0, 2])
def test_a_level_of_mostly_outliers_keeps_its_coefficient(level):
    rng = np.random.default_rng(0)
    levels = np.repeat([0, 1, 2], [10, 30, 10])
    X = np.c_[rng.normal(size=50), levels[:, None] == [1, 2]]
    y = X.sum(axis=1) + rng.normal(0, 0.01, 50)
    y[np.flatnonzero(levels == level)[:6]] += [3, 5, 8, 13, 21, 34]
    assert_allclose(fit(X, y, refine=True, max_subpopulation=16).coef_, 1, atol=0.03)


def test_weights_decide_which_rows_are_the_bulk():
    X, y, _ = spoiled("clean", 400, 3)
    y[:280] = 20 - 3 * X[:280, 0]
    model = fit(X, y, np.where(np.arange(400) < 280, 0.2, 1.0))
    assert_allclose(model.coef_, 1, atol=0.3)
    assert model.outlier_mask_[:280].all()


@pytest.mark.parametrize("n_features", [1, 3])
def test_the_picture_marks_the_outliers(n_features):
    import matplotlib.pyplot as plt

    from windfirm.plot.theilsen import robust_fit

    X, y, _ = spoiled("y", 100, n_features)
    table = pd.DataFrame(X).rename(columns=str)
    table["0"] = pd.to_datetime(86400 * table["0"], unit="s")
    model = fit(table, y, refine=True)
    ax = robust_fit(model, table, pd.Series(y, name="$ a day"))
    assert_array_equal(ax.lines[1].get_ydata(), y[model.outlier_mask_])
    assert (ax.get_xlabel(), ax.get_ylabel()) == (
        "0" if n_features == 1 else "fitted value",
        "$ a day",
    )
    with pytest.raises(ValueError, match="100 rows, but y has 99"):
        robust_fit(model, table, y[1:])
    with pytest.raises(ValueError, match="got ExtraTreesRegressor"):
        robust_fit(wf.ExtraTreesRegressor(1), table, y)
    plt.close(ax.figure)


def test_a_yes_or_no_target_is_not_mistaken_for_an_exact_fit(shared):
    table = pd.read_csv(shared / "mars/etitanic.csv")
    assert not fit(table.drop(columns="survived"), table["survived"]).refined_


def test_an_exact_plane_is_found_among_outliers():
    X, _, count = spoiled("y", 300, 10)
    y = X.sum(axis=1) + 100 * (np.arange(300) < count)
    model = fit(X, y)
    assert_allclose(model.coef_, 1)
    assert np.flatnonzero(model.outlier_mask_).tolist() == list(range(count))


def test_many_near_outliers_pull_less_than_on_the_median():
    shifts = []
    for seed in range(30):
        X, y, _ = spoiled("clean", 400, 2, seed)
        y[:120] = 1 + X[:120].sum(axis=1) + np.linspace(3, 5, 120)
        shifts.append(fit(X, y, refine=True, max_subpopulation=500).intercept_ - 1)
    # The median of the mixture is the normal quantile at 0.5 / 0.7.
    assert np.mean(shifts) < 0.566
