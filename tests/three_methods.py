"""One estimator of each method, and data on which each takes many tasks."""

import hashlib

import dask
import numpy as np

import windfirm as wf


def make_data(n_rows=6000, n_features=8):
    random = np.random.default_rng(0)
    X = random.uniform(size=(n_rows, n_features))
    return X, 10 * np.sin(3 * X[:, 0] * X[:, 1]) + 5 * X[:, 2] + random.normal(size=n_rows)


def estimators():
    return [
        wf.TheilSenRegressor(max_subpopulation=400_000, refine=True, random_state=0),
        wf.EarthRegressor(max_degree=2, max_terms=31),
        wf.ExtraTreesRegressor(n_estimators=96, random_state=0),
    ]


def fitted_state(model):
    """A hash of the bits of each attribute that a fit has set."""
    return {name: _bits(value) for name, value in vars(model).items() if name.endswith("_")}


def _bits(value):
    if isinstance(value, np.ndarray) and value.dtype != object:
        value = value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, dict):
        value = _bits(sorted(value.items()))
    elif isinstance(value, list | tuple | np.ndarray):
        value = [_bits(item) for item in value]
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def local_states(X, y, models):
    with dask.config.set(scheduler="threads"):
        return [fitted_state(model.fit(X, y)) for model in models]
