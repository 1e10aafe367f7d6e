"""Class probabilities, against scikit-learn's logistic regression on the same basis."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_friedman1
from sklearn.linear_model import LogisticRegression

from windfirm import EarthClassifier, EarthRegressor


def labelled(n_rows, n_classes):
    X, y = make_friedman1(n_rows, 5, noise=3, random_state=0)
    cuts = np.quantile(y, np.arange(1, n_classes) / n_classes)
    return X, np.array(list("abcd"))[np.searchsorted(cuts, y)]


@pytest.mark.parametrize(
    ("n_rows", "n_classes"),
    [pytest.param(120, 2, marks=pytest.mark.interpreted), (3000, 2), (3000, 4)],
)
def test_probabilities_are_the_weighted_maximum_likelihood(n_rows, n_classes):
    X, y = labelled(n_rows, n_classes)
    weight = np.random.default_rng(0).integers(4, size=n_rows)
    model = EarthClassifier(max_degree=2, max_terms=7).fit(X, y, weight)
    basis = model.transform(X)[:, 1:]
    oracle = LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-9).fit(basis, y, weight)
    np.testing.assert_allclose(model.predict_proba(X), oracle.predict_proba(basis), atol=3e-3)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    assert np.mean(model.predict(X) == oracle.predict(basis)) > 0.995


@pytest.mark.parametrize("n_classes", [2, 3])
def test_terms_are_those_of_least_squares_on_the_indicators(n_classes):
    X, y = labelled(500, n_classes)
    model = EarthClassifier(max_degree=2, cv=[(np.arange(300), np.arange(300, 500))]).fit(X, y)
    squares = EarthRegressor(**model.get_params()).fit(X, 1.0 * (y[:, None] == model.classes_))
    assert model.basis_ == squares.basis_
    np.testing.assert_allclose(model.pruning_trace_.cv_mse, squares.pruning_trace_.cv_mse)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_classes_give_finite_confident_answers(n_classes):
    x = np.linspace(0, n_classes, 300, endpoint=False)[:, None]
    y = x[:, 0].astype(int)
    model = EarthClassifier().fit(x, y)
    assert model.score(x, y) == 1
    assert abs(model.coef_).max() < 1e5
    assert np.isfinite(model.predict_log_proba(x * 100)).all()
    assert np.median(model.predict_proba(x).max(axis=1)) > 0.999


def test_a_class_without_weight_keeps_its_column():
    X, y = load_iris(return_X_y=True)
    model = EarthClassifier(cv=3, smooth=True).fit(X, y, y != 1)
    assert model.predict_proba(X).shape == (150, 3)
    assert 1 not in model.predict(X)
    assert model.score(X[y != 1], y[y != 1]) == 1


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="only one class, 'a'"):
        EarthClassifier().fit(np.eye(9), ["a"] * 9)
