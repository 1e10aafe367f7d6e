"""The scores that the command line prints."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.cli.messages import say
from windfirm.cli.rows import Rows
from windfirm.ranking import ndcg
from windfirm.runtime import is_lazy


def outputs(model: Any, X: Any) -> NDArray[np.float64]:
    """Give a classifier's probabilities, or a regressor's predictions."""
    result = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    return np.asarray(result.compute() if is_lazy(result) else result)


def measure(model: Any, output: NDArray[np.float64], rows: Rows, k: int) -> dict[str, float]:
    """Score :func:`outputs` against the rows' targets."""
    y, weight = rows.y, rows.weight

    def mean(values: Any) -> float:
        return float(np.average(values, weights=weight))

    if hasattr(model, "classes_"):
        # A class that the model never saw has no column, and so the probability 0.
        truth = np.equal.outer(y, model.classes_)
        chance = np.maximum((output * truth).sum(axis=1), np.finfo(float).eps)
        right = truth[np.arange(len(y)), output.argmax(axis=1)]
        scores = {"accuracy": mean(right), "log_loss": mean(-np.log(chance))}
        if y.dtype.kind not in "iufb":
            return scores
        output = output @ model.classes_
    else:
        y = y.astype(np.float64)
        error, spread = mean((y - output) ** 2), mean((y - mean(y)) ** 2)
        r2 = 1 - error / spread if spread else float("nan")
        scores = {"r2": r2, "rmse": error**0.5, "mae": mean(abs(y - output))}
    if rows.groups is not None and y.min() < 0:
        say("No NDCG: the target has negative values")
    elif rows.groups is not None:
        scores[f"ndcg@{k}"] = ndcg(y, output, rows.groups, k)
    return scores
