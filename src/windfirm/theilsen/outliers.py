"""A robust scale of the residuals, and the rows that lie beyond it."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from windfirm.median.lanes import Floats
from windfirm.median.weighted import ROUNDING, accumulate

LIMIT = 3.0
# The median size of a standard normal variable that lies within LIMIT.
NORMAL_MEDIAN = NormalDist().inv_cdf(0.25 + NormalDist().cdf(LIMIT) / 2)


def find_outliers(
    residual: Floats, weight: Floats | None, n_terms: int, least: float
) -> tuple[float, Any]:
    """Return the scale of the rows within LIMIT scales, and mark the rest.

    Overwrites `residual`. Residuals up to `least` are rounding error, and never outliers.
    """
    sizes = np.abs(residual, out=residual)
    n_rows = len(sizes) if weight is None else np.count_nonzero(weight)
    ordered, mass = (np.sort(sizes), None) if weight is None else accumulate(sizes, weight)
    # Fitting shrinks residuals, by as much as n_terms rows' worth.
    factor = math.sqrt(n_rows / max(n_rows - n_terms, 1)) / NORMAL_MEDIAN
    kept = len(sizes)
    while True:
        if mass is None:
            middle = [(kept - 1) // 2, kept // 2]
        else:
            middle = np.searchsorted(mass, mass[kept - 1] * (0.5 + np.array([-1, 1]) * ROUNDING))  # type: ignore[assignment]
        scale = factor * float(ordered[middle].mean())
        limit = max(LIMIT * scale, least)
        before, kept = kept, int(np.searchsorted(ordered, limit, side="right"))
        if kept >= before:
            return scale, sizes > limit
