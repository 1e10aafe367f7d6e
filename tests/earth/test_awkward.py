"""Any mix of awkward columns and settings gives a least-squares model that reports itself truly."""

import numpy as np
import pandas as pd
import pytest
from earth_oracles import rss

from windfirm import EarthRegressor


def awkward_column(random, n_rows):
    normal = random.normal(size=n_rows)
    columns = [
        normal,
        normal.round(),
        normal > 2,
        np.exp(4 * normal),
        np.where(normal > 1, normal, 0),
        np.where(normal > 1, -999_999, normal),
        1.7e9 + np.arange(n_rows),
        np.zeros(n_rows),
        random.integers(random.choice([2, 9, 100, 5000]), size=n_rows).astype(str),
    ]
    column = pd.Series(columns[random.integers(len(columns))])
    share = random.choice([0, 0, 0.1, 0.95, 1])
    return column.mask(random.random(n_rows) < share) if column.dtype != bool else column


def check_awkward_fit(seed):
    random = np.random.default_rng(seed)
    n_rows = random.choice([6, 9, 40, 300, 700, 2500])
    table = pd.DataFrame({f"c{j}": awkward_column(random, n_rows) for j in range(1 + seed % 5)})
    ranks = table.rank(pct=True).fillna(0).to_numpy(float)
    y = np.sin(5 * ranks @ random.normal(size=(table.shape[1], random.integers(1, 4))))
    y += random.choice([0, 0.3]) * random.normal(size=y.shape)
    weight = np.exp(random.choice([0, 3]) * random.normal(size=n_rows))
    weight[1:] *= random.random(n_rows - 1) > random.choice([0, 0.5])
    options = {
        "max_terms": [None, 2, 7, 60],
        "max_degree": [1, 2, 4],
        "thresh": [0, 0.001],
        "minspan": [None, 1, 50],
        "endspan": [None, 0, 1],
        "fast_K": [1, 4],
        "fast_h": [1, 3],
    } | dict.fromkeys(["allow_linear", "enable_pruning", "smooth", "use_fast"], (True, False))
    settings = {name: values[random.integers(len(values))] for name, values in options.items()}
    model = EarthRegressor(**settings).fit(table, y, weight)
    model._check_state()

    root, cells = np.sqrt(weight)[:, None], weight.sum() * y.shape[1]
    error = np.sum((root * (y - model.predict(table))) ** 2) / cells
    assert model.mse_ == pytest.approx(error, abs=1e-6)
    basis = model.transform(table) * root
    assert error <= rss(basis / np.linalg.norm(basis, axis=0), root * y) / cells + 1e-6
    assert len(model.forward_trace_.terms) <= (settings["max_terms"] or 201)


@pytest.mark.parametrize("first", range(0, 150, 50))
def test_awkward_tables(first):
    for seed in range(first, first + 50):
        check_awkward_fit(seed)
