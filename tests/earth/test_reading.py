"""Reading a model: its basis, slopes, words, exports and saved state."""

import copy

import numpy as np
import pandas as pd
import pytest
import sympy
from earth_oracles import design, mixed_table, rss
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import windfirm as wf
from windfirm import EarthClassifier, EarthRegressor
from windfirm.earth import Factor

X, y = make_friedman1(300, 6, noise=0.5, random_state=0)
TABLE, TARGET = mixed_table(200)


def coded(table):
    colour = pd.Categorical(table["colour"], sorted(table["colour"].dropna().unique())).codes
    seconds = (table["when"] - pd.Timestamp(0)).dt.total_seconds()
    return np.column_stack(
        [table["size"], table["age"], np.where(colour < 0, np.nan, colour), seconds]
    )


@pytest.mark.interpreted
def test_transform_and_predict_follow_the_basis():
    model = EarthRegressor(max_degree=2, max_terms=14).fit(TABLE, TARGET)
    basis = design(model.basis_, coded(TABLE))
    np.testing.assert_allclose(model.transform(TABLE), basis)
    np.testing.assert_allclose(model.predict(TABLE), basis @ model.coef_[0])
    assert model.rsq_ == pytest.approx(model.score(TABLE, TARGET))


def test_many_rows_on_threads_match_the_basis():
    model = EarthRegressor(max_degree=2, n_jobs=2).fit(X, y)
    many = np.random.default_rng(0).random((300_001, 6), np.float32)
    expected = design(model.basis_, many[::97].astype(float)) @ model.coef_[0]
    np.testing.assert_allclose(model.predict(many)[::97], expected, atol=1e-10)


def test_a_pipeline_gets_named_columns():
    pipeline = make_pipeline(EarthRegressor(), LinearRegression()).set_output(transform="pandas")
    pipeline.fit(X, y)
    assert pipeline[1].feature_names_in_[0] == "(Intercept)"
    np.testing.assert_allclose(pipeline.predict(X), pipeline[0].predict(X))
    assert any(
        "ddd" in name for name in pipeline[0].get_feature_names_out([c * 3 for c in "abcdef"])
    )
    with pytest.raises(ValueError, match="length"):
        pipeline[0].get_feature_names_out(["a"])
    with pytest.raises(ValueError, match="feature_names_in_"):
        EarthRegressor().fit(TABLE, TARGET).get_feature_names_out(list("abcd"))


@pytest.mark.interpreted
@pytest.mark.parametrize("smooth", [False, True])
def test_derivatives_match_finite_differences(smooth):
    gappy = np.where(np.random.default_rng(0).random((120, 6)) < 0.1, np.nan, X[:120])
    model = EarthRegressor(max_degree=2, max_terms=12, smooth=smooth, linvars=[3])
    model.fit(gappy, np.column_stack([y, -y])[:120])
    points = gappy[:30] + 1e-3
    slopes = [model.predict(points + h) - model.predict(points - h) for h in 1e-7 * np.eye(6)]
    np.testing.assert_allclose(model.predict_deriv(points), np.stack(slopes, 1) / 2e-7, atol=1e-5)
    chosen = model.predict_deriv(points.astype(np.float32), ["x3", 0])
    np.testing.assert_allclose(chosen, model.predict_deriv(points)[:, [3, 0]], atol=1e-3)


def test_the_slope_at_a_knot_is_the_one_to_its_right():
    x = np.repeat(np.arange(11.0), 20)
    model = EarthRegressor().fit(x[:, None], np.maximum(2 * x, 3 * x - 5))
    np.testing.assert_allclose(model.predict_deriv([[4], [5], [6]]).ravel(), [2, 3, 3])


@pytest.mark.parametrize("allow_linear", [True, False])
def test_smooth_models_have_no_jump_in_slope_and_are_refitted(allow_linear):
    line = np.tile(0.5, (20_001, 6))
    line[:, 2] = np.linspace(-0.2, 1.2, len(line))
    jumps = []
    for smooth in (False, True):
        model = EarthRegressor(max_degree=2, smooth=smooth, allow_linear=allow_linear).fit(X, y)
        jumps.append(abs(np.diff(model.predict_deriv(line, 2).ravel())).max())
    assert jumps[1] < 0.1 < 1 < jumps[0]
    assert model.mse_ * 300 == pytest.approx(rss(model.transform(X), y))
    assert model.rsq_ == pytest.approx(model.score(X, y))


def test_importances_find_the_features_that_matter():
    X, y = make_friedman1(3000, noise=1, random_state=0)
    model = EarthRegressor(max_degree=2).fit(X, y)
    for kind in ("gcv", "nb_subsets", "rss"):
        shares = model.set_params(feature_importance_type=kind).feature_importances_
        assert shares.sum() == pytest.approx(1)
        assert shares[:5].min() > 0.04 > shares[5:].max()
    # 10 x3 and 5 x4 have variances 100/12 and 25/12.
    np.testing.assert_allclose(shares[3:5], np.array([100, 25]) / 12 / (y.var() - 1), rtol=0.15)


def test_summary_uses_the_users_names_and_units():
    model = EarthRegressor(max_degree=2).fit(TABLE, TARGET)
    text = model.summary()
    for words in ["missing(age)", "[colour in {", "(missing)", "h(when-[2021-0", "in seconds"]:
        assert words in text
    assert f"{model.coef_[0, 1]:.6g}" in text
    assert len(model.pruning_trace().splitlines()) == len(model.forward_trace_.terms) + 2
    x = np.repeat(np.arange(11.0), 20)
    shifted = EarthRegressor().fit(pd.DataFrame({"a\nb": x - 1234567.5}), abs(x - 5)).summary()
    assert "h(a\\nb+1234562.5)" in shifted
    assert "h(-1234562.5-a\\nb)" in shifted
    assert "log-odds of True" in EarthClassifier().fit(X, y > 14).summary()


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_exports_equal_predict(smooth, n_outputs):
    target = TARGET if n_outputs == 1 else np.column_stack([TARGET, TABLE["size"]])
    model = EarthRegressor(max_degree=2, smooth=smooth).fit(TABLE, target)
    expected, function = model.predict(TABLE), model.export_function()
    for rows in TABLE.convert_dtypes().to_dict("records"), TABLE.itertuples(index=False):
        np.testing.assert_allclose([function(row) for row in rows], expected, atol=1e-10)
    new = TABLE[:5].assign(colour="new")
    np.testing.assert_allclose([function(row) for _, row in new.iterrows()], model.predict(new))

    cells = coded(TABLE)
    symbols = [sympy.Symbol(name) for name in [*TABLE, "missing(age)"]]
    formula = sympy.lambdify(symbols, model.export_sympy(), "math")
    rows = np.column_stack([np.nan_to_num(cells, nan=-2), np.isnan(cells[:, 1])])
    np.testing.assert_allclose([formula(*row) for row in rows], expected, atol=1e-9)


def test_exports_of_a_classifier_and_of_a_constant():
    model = EarthClassifier().fit(X, y > 14)
    np.testing.assert_allclose([*map(model.export_function(), X)], model.decision_function(X))
    constant = EarthRegressor(max_terms=1).fit(X, y)
    assert constant.export_function()(X[0]) == pytest.approx(y.mean())
    assert float(constant.export_sympy()) == pytest.approx(y.mean())


def test_names_and_levels_stay_text_in_exported_code():
    odd = ['"""\n1/0', "'); 1/0 #", "{1/0}\\", "lambda"]
    table = pd.DataFrame({odd[0]: X[:, 3], odd[1]: np.array(odd)[np.arange(300) % 4]})
    model = EarthRegressor().fit(table, X[:, 3] + np.arange(300) % 4)
    rows = table.to_dict("records")
    np.testing.assert_allclose([*map(model.export_function(), rows)], model.predict(table))
    assert {symbol.name for symbol in model.export_sympy().free_symbols} == set(odd[:2])
    with pytest.raises(ValueError, match="identifier"):
        model.export_python("f(): pass")


def test_saved_models_predict_the_same(tmp_path):
    regressor = EarthRegressor(max_degree=2, smooth=True, cv=3, intervals=True).fit(TABLE, TARGET)
    classifier = EarthClassifier().fit(TABLE, np.digitize(TARGET, [2, 4]))
    for model, method in (regressor, "predict_interval"), (classifier, "predict_proba"):
        wf.save(model, tmp_path / "model")
        loaded = wf.load(tmp_path / "model")
        assert loaded.summary() == model.summary()
        np.testing.assert_array_equal(getattr(loaded, method)(TABLE), getattr(model, method)(TABLE))


@pytest.mark.parametrize(
    "factor",
    [
        Factor(4, "right"),
        Factor(-1, "right"),
        Factor(0, "up"),
        Factor(0, "left", np.nan),
        Factor(0, "in", levels=(0,)),
        Factor(2, "in"),
        Factor(2, "in", levels=(-3,)),
        Factor(2, "in", levels=(10**12,)),
        (0, "right"),
    ],
)
def test_a_damaged_factor_is_refused(factor):
    model = EarthRegressor().fit(TABLE, TARGET)
    model.basis_[1] = (factor,)
    with pytest.raises(ValueError, match="basis_"):
        model._check_state()


def test_any_lost_or_shortened_attribute_is_refused():
    model = EarthRegressor(intervals=True).fit(X, y)
    model._check_state()
    for name in {n for n in vars(model) if n.endswith("_")} - {"schema_", "n_features_in_"}:
        value = vars(model)[name]
        for damage in ["text", *([value[:-1]] if isinstance(value, list | np.ndarray) else [])]:
            damaged = copy.copy(model)
            setattr(damaged, name, damage)
            with pytest.raises(ValueError, match="damaged"):
                damaged._check_state()
