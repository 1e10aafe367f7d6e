"""A robust scale of the residuals, and the limit beyond which a row is an outlier."""

import math
from statistics import NormalDist

import numpy as np

from windfirm.median.weighted import ROUNDING, accumulate
from windfirm.simd.double import Floats
from windfirm.theilsen.columns import Terms
from windfirm.theilsen.design import EPSILON

LIMIT = 3.0


def robust_scale(sizes: Floats, weight: Floats | None, n_terms: int, limit: float = LIMIT) -> float:
    """Estimate the standard deviation from the median of the sizes within `limit` of them."""
    n_rows = len(sizes) if weight is None else np.count_nonzero(weight)
    ordered, mass = (np.sort(sizes), None) if weight is None else accumulate(sizes, weight)
    normal_median = NormalDist().inv_cdf(0.25 + NormalDist().cdf(limit) / 2)
    # Fitting shrinks residuals, by as much as n_terms rows' worth.
    factor = math.sqrt(n_rows / max(n_rows - n_terms, 1)) / normal_median
    kept = len(sizes)
    # Trimming further could end on the few rows that a plane happens to pass through.
    fewest = (kept + 1) // 2 if mass is None else int(mass.searchsorted(mass[-1] / 2)) + 1
    while True:
        low, high = (kept - 1) // 2, kept // 2
        if mass is not None:
            low, high = mass.searchsorted(mass[kept - 1] * (0.5 + np.array([-ROUNDING, ROUNDING])))
        scale = factor * float(ordered[low] + ordered[high]) / 2
        before, kept = kept, max(fewest, int(ordered.searchsorted(limit * scale, side="right")))
        if kept >= before:
            return scale


def rounding_error(terms: Terms, plane: Floats) -> float:
    """The residual, in the design's units, that rounding of the data alone can cause."""
    sizes = 1 + np.abs(terms.centre) / terms.scale
    return float(1e-12 + 16 * EPSILON * (sizes[-1] + (sizes[:-1] * np.abs(plane)).sum()))
