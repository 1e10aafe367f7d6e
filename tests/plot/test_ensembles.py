"""The ensembles' pictures show the models' own numbers."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error

import windfirm as wf

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.random((80, 3)), columns=["noise", r"$\cost$", "long " * 20])
y = (4 * X.iloc[:, 1] + 2 * X.iloc[:, 2]).round().to_numpy()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_importances_are_sorted_and_names_stay_text():
    forest = wf.ExtraTreesRegressor(10, random_state=0).fit(X, y)
    ax = wf.plot.importances(forest, top=2)
    ax.figure.canvas.draw()
    assert [bar.get_width() for bar in ax.patches] == list(forest.feature_importances_[1:])
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"$\cost$", "long " * 7 + "long…"]
    assert "top 2 of 3" in ax.get_xlabel()
    with pytest.raises(ValueError, match="top must be"):
        wf.plot.importances(forest, top=0)


@pytest.mark.parametrize(
    "kind", [wf.ExtraTreesRegressor, wf.RandomForestClassifier, wf.BaggingRegressor]
)
def test_each_point_is_the_score_of_a_smaller_ensemble(kind):
    models = [kind(n_estimators=n, random_state=0).fit(X[:50], y[:50]) for n in (1, 2, 3)]
    given = plt.subplots()[1]
    assert wf.plot.score_by_trees(models[-1], X[50:], y[50:], ax=given) is given
    expected = [[n, model.score(X[50:], y[50:])] for n, model in enumerate(models, 1)]
    np.testing.assert_allclose(given.lines[0].get_xydata(), expected)


def test_long_curves_are_thinned_and_end_at_the_whole_model():
    forest, groups = wf.ExtraTreesRegressor(200, max_depth=2).fit(X, y), np.arange(80) // 8
    ax = wf.plot.score_by_trees(forest, X, y, groups=groups, label=r"$\a$")
    wf.plot.score_by_trees(forest, X, y, metric=mean_absolute_error, trees_per_member=2, ax=ax)
    ax.figure.canvas.draw()
    ranking, error = (line.get_xydata() for line in ax.lines)
    assert len(ranking) <= 120
    np.testing.assert_allclose(ranking[-1], [200, wf.ndcg(y, forest.predict(X), groups)])
    np.testing.assert_allclose(error[-1], [400, mean_absolute_error(y, forest.predict(X))])
