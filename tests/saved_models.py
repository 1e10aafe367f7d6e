"""One small model of each kind. Run this file to save them for later releases to open.

Add a folder when the format changes; the folders of released formats must stay as they are.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import windfirm as wf
from windfirm.storage.state import FORMAT

FOLDER = Path(__file__).parent / "storage" / "saved"


def table():
    """Sixty rows, by arithmetic, so that no release of NumPy changes them."""
    i = np.arange(60)
    X = pd.DataFrame(
        {
            "size": (i * 37 % 61) / 10,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(i * 11 % 47, unit="D"),
            "town": np.array(["Bern", "Chur", "None"])[i % 3],
        }
    )
    y = abs(X["size"].to_numpy() - 3) * (1 + (i % 3 == 1)) + (i * 17 % 13) / 40
    return X, y


def features(name):
    X = table()[0]
    if "TheilSen" not in name:
        X.loc[::7, "size"] = np.nan
    return X


def fit(name):
    y, trees = table()[1], {"n_estimators": 3, "random_state": 0}
    options = {
        "TheilSenRegressor": {"max_subpopulation": 100, "random_state": 0},
        "EarthRegressor": {"max_degree": 2, "max_terms": 9, "intervals": True},
        "EarthClassifier": {"max_terms": 7},
        "RandomForestRegressor": {**trees, "quantiles": True},
        "RandomForestClassifier": {**trees, "class_weight": {"high": 2, "low": 1, "mid": 1}},
    }.get(name, trees)
    if name.startswith("Bagging"):
        member = wf.ExtraTreesClassifier if "Classifier" in name else wf.ExtraTreesRegressor
        options = {"estimator": member(1, max_depth=3), "n_estimators": 2, "random_state": 0}
    if "Classifier" in name:
        y = np.array(["low", "mid", "high"])[np.digitize(y, [1.2, 2.5])]
    queries = {"groups": np.arange(60) // 6} if "Ranker" in name else {}
    return getattr(wf, name)(**options).fit(features(name), y, **queries)


def answers(model):
    X = features(type(model).__name__)
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


NAMES = [name for name in wf.__all__ if name.endswith(("Regressor", "Classifier", "Ranker"))]

if __name__ == "__main__":
    folder = FOLDER / f"format{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    models = {name: fit(name) for name in NAMES}
    for name, model in models.items():
        wf.save(model, folder / f"{name}.wf")
    np.savez(folder / "answers.npz", **{name: answers(model) for name, model in models.items()})
