"""Accuracy on real data, beside R earth's."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from windfirm import EarthClassifier, EarthRegressor


@pytest.fixture(scope="module")
def sets(shared):
    found = {}
    for name, entry in json.loads((shared / "mars/reference.json").read_text())["datasets"].items():
        table = pd.read_csv(shared / "mars" / entry["file"], keep_default_na=False)
        y = table.pop(entry["y"])
        for degree in (1, 2):
            if reference := entry.get(f"degree_{degree}"):
                found[name, degree] = table, np.log10(y) if name == "ames" else y, reference
    return found


def out_of_fold_r2(model, X, y):
    return r2_score(y, cross_val_predict(model, X, y, cv=PredefinedSplit(np.arange(len(y)) % 5)))


def test_gcv_is_within_3_percent_of_r_earth_or_better(sets):
    ratios = {
        key: EarthRegressor(max_degree=key[1]).fit(X, y).gcv_ / reference["gcv"]
        for key, (X, y, reference) in sets.items()
        if "gcv" in reference
    }
    assert len(ratios) == 9
    assert max(ratios.values()) <= 1.03, ratios


def test_out_of_fold_r2_is_never_far_below_r_earth_and_higher_on_average(sets):
    scores = {
        key: (out_of_fold_r2(EarthRegressor(max_degree=key[1]), X, y), reference["oof_r2"])
        for key, (X, y, reference) in sets.items()
        if "oof_r2" in reference
    }
    leads = [ours - theirs for ours, theirs in scores.values()]
    assert len(leads) == 8
    assert min(leads) >= -0.03, scores
    assert np.mean(leads) > 0
    assert min(scores["mcycle", 1][0], scores["mcycle", 2][0]) >= 0.72


def test_etitanic_deviance_is_within_1_percent_of_r_earth_or_lower(sets):
    X, y, reference = sets["etitanic", 2]
    probabilities = EarthClassifier(max_degree=2).fit(X, y).predict_proba(X)
    assert 2 * log_loss(y, probabilities, normalize=False) <= 1.01 * reference["deviance"]


def test_airquality_fits_with_gaps_in_x_but_not_in_y(shared):
    table = pd.read_csv(shared / "mars/airquality.csv")
    y = table.pop("Ozone")
    with pytest.raises(ValueError, match=r"missing|NaN"):
        EarthRegressor().fit(table, y)
    table, y = table[y.notna()], y.dropna()
    assert table["Solar.R"].isna().any()
    filled = table.fillna(table.mean())
    line = LinearRegression().fit(filled, y)
    assert EarthRegressor().fit(table, y).score(table, y) > line.score(filled, y)
