"""Describe a fit, so that a checkpoint of another one can be refused."""

from typing import Any

import joblib
import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator

from windfirm.data.partitioned import adopt_together
from windfirm.runtime import is_lazy, open_executor

_WITHOUT_EFFECT = ("n_jobs", "verbose")


def identify(estimator: Any, inputs: dict[str, Any]) -> dict[str, str]:
    """Return a text for the estimator, for each of its parameters and for each input."""
    identity = {"the estimator": type(estimator).__name__}
    for name, value in estimator.get_params().items():
        if name.rpartition("__")[2] not in _WITHOUT_EFFECT:
            identity[name] = _digest(value)
    if getattr(estimator, "warm_start", False):
        fitted = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
        identity["the model that it continues"] = joblib.hash(fitted)
    lazy = {name: value for name, value in inputs.items() if is_lazy(value)}
    identity |= {name: _digest(inputs[name]) for name in inputs.keys() - lazy.keys()}
    if lazy:
        # By content: a file can change while the graph that reads it stays the same.
        with open_executor() as executor:
            pieces = adopt_together(executor, list(lazy.values()))
            for name, refs in zip(lazy, pieces, strict=True):
                identity[name] = _digest(executor.sweep(_digest, refs))
    return identity


def _digest(value: Any) -> str:
    """Hash values, leaving out how a library happens to lay them out."""
    if isinstance(value, BaseEstimator):
        return type(value).__name__  # Its parameters have entries of their own.
    if isinstance(value, list | tuple) and not all(np.isscalar(item) for item in value):
        return joblib.hash([_digest(item) for item in value])
    table = nw.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(table, nw.DataFrame):
        return joblib.hash(
            [(column.name, _digest(column.to_native())) for column in table.iter_columns()]
        )
    if isinstance(table, nw.Series):
        return joblib.hash((str(table.dtype), np.ascontiguousarray(table.to_numpy())))
    if callable(value):
        import cloudpickle

        return joblib.hash(cloudpickle.dumps(value))
    return joblib.hash(value, coerce_mmap=True)
