"""Use windfirm's estimators inside scikit-learn's pipelines, searches and ensembles.

python examples/with_scikit_learn.py
"""

import joblib
from sklearn.datasets import load_diabetes
from sklearn.ensemble import AdaBoostRegressor, StackingRegressor, VotingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import windfirm as wf


def main():
    X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
    line = wf.TheilSenRegressor(max_subpopulation=2000, random_state=0)
    splines = wf.EarthRegressor()
    forest = wf.ExtraTreesRegressor(50, min_samples_leaf=5, random_state=0)
    three = [("line", line), ("splines", splines), ("forest", forest)]
    shallow = wf.RandomForestRegressor(5, max_depth=3)
    models = {
        # Earth is also a transformer: its basis functions become features.
        "pipeline": make_pipeline(make_union(splines, StandardScaler()), RidgeCV()),
        "grid search": GridSearchCV(forest, {"max_features": [0.3, 1.0]}, n_jobs=-1),
        "voting": VotingRegressor(three, n_jobs=-1),
        "stacking": StackingRegressor(three, n_jobs=-1),
        "AdaBoost": AdaBoostRegressor(shallow, n_estimators=5, random_state=0),
    }

    def scores():
        return [model.fit(X, y).score(X_test, y_test) for model in models.values()]

    with joblib.parallel_config(backend="threading"):
        here = scores()
    # Whole fits now go to the workers, and each stays on the one thread that it was given.
    with wf.connect(n_workers=2, threads_per_worker=1), joblib.parallel_config(backend="dask"):
        there = scores()

    print(f"{'test R²':<12} {'local':>6} {'Dask':>6}")
    for name, local, dask in zip(models, here, there, strict=True):
        print(f"{name:<12} {local:6.3f} {dask:6.3f}")


if __name__ == "__main__":
    main()
