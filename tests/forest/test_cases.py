"""Inputs that other forests get wrong."""

import numpy as np
import pandas as pd
import pytest
from forest_oracles import CLASSIFIERS, FORESTS, REGRESSORS, problem, words
from numpy.testing import assert_allclose
from sklearn import ensemble


def fine_wave(random):
    X = random.random((30_000, 2))
    return X, np.sin(300 * X[:, 0]) + 0.05 * random.normal(size=30_000)


def heavy_tails(random):
    X = np.exp(1.5 * random.normal(size=(30_000, 3)))
    return X, X[:, 0] + 0.1 * random.normal(size=30_000)


def rare_step(random):
    X = random.random((30_000, 3))
    return X, 100 * (X[:, 0] > 0.9987) + random.normal(size=30_000)


def errors(forest, make, seeds, trees):
    """Return our test RMSE and scikit-learn's, averaged over seeds."""
    found = []
    for seed in range(seeds):
        X, y = make(np.random.default_rng(seed))
        cut = len(y) * 3 // 4
        for kind in (forest, getattr(ensemble, forest.__name__)):
            model = kind(trees, random_state=seed).fit(X[:cut], y[:cut])
            found.append(np.sqrt(np.mean((model.predict(X[cut:]) - y[cut:]) ** 2)))
    return np.mean(found[::2]), np.mean(found[1::2])


@pytest.mark.slow
@pytest.mark.parametrize("make", [fine_wave, heavy_tails, rare_step])
@pytest.mark.parametrize("forest", REGRESSORS)
def test_fine_structure_is_fitted_as_well_as_by_scikit_learn(forest, make):
    # On heavy tails one extra tree in fifty is far off, so a small forest is a matter of luck.
    ours, theirs = errors(forest, make, seeds=3, trees=60)
    assert ours < 1.05 * theirs


@pytest.mark.slow
@pytest.mark.parametrize("forest", REGRESSORS)
def test_coordinates_are_fitted_as_well_as_by_scikit_learn(forest, shared):
    table = pd.read_csv(shared / "tables/california.csv.gz")

    def make(random):
        rows = table.sample(frac=1, random_state=random)
        return rows[["longitude", "latitude"]].to_numpy(), rows.median_house_value.to_numpy()

    ours, theirs = errors(forest, make, seeds=3, trees=30)
    assert ours < 1.01 * theirs


@pytest.mark.parametrize("forest", CLASSIFIERS)
def test_unix_seconds_are_told_apart(forest):
    i = np.arange(100)
    X, y = 1.7e9 + i[:, None], i >= 50
    assert forest(random_state=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("forest", REGRESSORS)
def test_a_shifted_target_is_fitted_as_well(forest):
    X, y = problem(forest, 4000)
    plain = forest(20, random_state=0).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])
    shifted = forest(20, random_state=0).fit(X[:3000], y[:3000] + 1e9)
    assert shifted.score(X[3000:], y[3000:] + 1e9) == pytest.approx(plain, abs=0.003)


@pytest.mark.parametrize("max_samples", [None, 0.1])
@pytest.mark.parametrize("forest", REGRESSORS)
def test_ordered_partitions_give_the_model_from_memory(forest, max_samples, shared):
    import dask.dataframe as dd

    X = pd.read_csv(shared / "tables/diamonds.csv.gz")
    parts = dd.from_pandas(X, npartitions=8)
    model = forest(2, max_samples=max_samples, random_state=0)
    lazy = words(model.fit(parts.drop(columns="price"), parts.price))
    assert lazy == words(model.fit(X.drop(columns="price"), X.price))


@pytest.mark.parametrize("forest", CLASSIFIERS)
def test_every_class_has_its_column_though_partitions_and_samples_lack_it(forest, shared):
    import dask.dataframe as dd

    table = pd.read_csv(shared / "tables/shuttle.csv.gz").sort_values("Class", ignore_index=True)
    parts = dd.from_pandas(table, npartitions=8)
    model = forest(10, max_samples=500, random_state=0).fit(
        parts.drop(columns="Class"), parts.Class
    )
    probabilities = model.predict_proba(table.drop(columns="Class"))
    assert model.classes_.tolist() == sorted(set(table.Class))
    assert probabilities.shape == (58_000, 7)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert np.mean(model.classes_[probabilities.argmax(axis=1)] == table.Class) > 0.98


@pytest.mark.parametrize("forest", FORESTS)
def test_fits_without_a_seed_differ(forest):
    X, y = problem(forest)
    assert not set(words(forest(5).fit(X, y))) & set(words(forest(5).fit(X, y)))


@pytest.mark.parametrize("random_state", [None, 0, np.random.RandomState(0)])
@pytest.mark.parametrize("forest", FORESTS)
def test_a_warm_start_repeats_no_tree(forest, random_state):
    X, y = problem(forest)
    model = forest(5, warm_start=True, random_state=random_state).fit(X, y)
    assert len(set(words(model.set_params(n_estimators=12).fit(X, y)))) == 12
