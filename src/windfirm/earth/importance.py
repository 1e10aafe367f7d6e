"""Measure each feature's importance from the pruning pass."""

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.forward import ForwardTrace
from windfirm.earth.pruning import PruningTrace
from windfirm.earth.rules import IMPORTANCES


def importances(
    forward: ForwardTrace, pruning: PruningTrace, n_features: int
) -> dict[str, NDArray[np.float64]]:
    """Credit the features of each kept term; each measure sums to 1 unless no term is kept.

    "gcv" and "rss" share out the rise when the term is dropped. "nb_subsets" counts the models,
    up to the chosen size, that use the feature.
    """
    by_gcv, by_rss, by_subsets = lists = [[0.0] * n_features for _ in range(3)]
    gcv, mse, order = pruning.gcv.tolist(), pruning.mse.tolist(), pruning.order.tolist()
    for size in range(1, pruning.selected):
        term = forward.terms[order[size]]
        for factor in term:
            if gcv[size] < gcv[size - 1]:
                by_gcv[factor.feature] += (gcv[size - 1] - gcv[size]) / len(term)
            by_rss[factor.feature] += (mse[size - 1] - mse[size]) / len(term)
            by_subsets[factor.feature] = max(by_subsets[factor.feature], pruning.selected - size)
    scores = np.array(lists)
    totals = scores.sum(axis=1, keepdims=True)
    np.divide(scores, totals, out=scores, where=totals > 0)
    return dict(zip(IMPORTANCES, scores, strict=True))
