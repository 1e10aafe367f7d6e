"""Find planes that fit half of a sample closely, whatever the other half does.

Concentration steps (Rousseeuw and Van Driessen) improve several first guesses: the classical fit,
the best random subsets, and least-absolute-deviation fits that discount far rows. The last still
work where hardly any subset is free of outliers.
"""

import numpy as np

from windfirm.median.lanes import Floats
from windfirm.median.weighted import accumulate, median, reach
from windfirm.theilsen.bisquare import improve
from windfirm.theilsen.columns import find_residuals, weighted_gram
from windfirm.theilsen.subsets import Batch, Plan, pool_of, solve_batch

SUBSETS = 512
BEST_SUBSETS = 10
JUDGING_ROWS = 256
FINALISTS = 3
TINY = 1e-12


def find_starts(
    columns: Floats, weight: Floats | None, classical: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the best few planes, and the residual size up to which each one keeps rows."""
    size = np.square(columns[:-1]).sum(axis=0)
    typical = max(float(median(size, weight)), 1.0)
    central = np.square(typical / np.maximum(size, typical))
    guesses = [
        classical,
        _least_absolute(columns, weight, np.ones(len(size))),
        _least_absolute(columns, weight, central),
        _least_absolute(columns, weight, np.square(central)),
        *_best_subsets(columns, weight, rng),
    ]
    planes = np.array(guesses)
    for steps, survivors in ((2, FINALISTS), (6, FINALISTS)):
        for _ in range(steps):
            planes = _concentrate(columns, weight, planes)
        limits, losses = _trim(find_residuals(columns, planes), weight, planes.shape[1])
        best = np.argsort(losses, kind="stable")[:survivors]
        planes, limits = planes[best], limits[best]
    return planes, limits


def kept_share(n_rows: int, n_terms: int) -> float:
    """The share of rows with which least trimmed squares withstands the most outliers."""
    return min(1.0, (n_rows + n_terms + 1) // 2 / n_rows)


def _trim(residuals: Floats, weight: Floats | None, n_terms: int) -> tuple[Floats, Floats]:
    """Return each plane's largest kept residual, and its sum of kept squares."""
    sizes = np.minimum(np.abs(residuals), 1e150)
    share = kept_share(sizes.shape[1], n_terms)
    if weight is None:
        count = round(share * sizes.shape[1])
        sizes.partition(count - 1)
        return sizes[:, count - 1], np.square(sizes[:, :count]).sum(axis=1)
    limits = reach(*accumulate(sizes, weight), share * (1 - TINY))
    # Rows at the limit count only as far as they fill the share.
    saved = (np.maximum(np.square(limits[:, None]) - np.square(sizes), 0) * weight).sum(axis=1)
    return limits, share * weight.sum() * np.square(limits) - saved


def _concentrate(columns: Floats, weight: Floats | None, planes: Floats) -> Floats:
    """Refit each plane to the rows that it fits best."""
    residuals = find_residuals(columns, planes)
    limits, _ = _trim(residuals, weight, planes.shape[1])
    kept = np.abs(residuals) <= limits[:, None] * (1 + 1e-9) + TINY
    roots = kept * (1.0 if weight is None else np.sqrt(weight))
    grams = (weighted_gram(columns, *pair) for pair in zip(residuals, roots, strict=True))
    return np.array([improve(*pair) for pair in zip(planes, grams, strict=True)])


def _least_absolute(columns: Floats, weight: Floats | None, trust: Floats) -> Floats:
    """Approach the plane of least absolute deviations by reweighting."""
    trust = trust if weight is None else trust * weight
    plane = np.zeros(len(columns) - 1)
    for _ in range(8):
        residual = find_residuals(columns, plane[None])[0]
        sizes = np.abs(residual)
        roots = np.sqrt(trust / np.maximum(sizes, 0.2 * median(sizes) + 1e-6))
        plane = improve(plane, weighted_gram(columns, residual, roots))
    return plane


def _best_subsets(columns: Floats, weight: Floats | None, rng: np.random.Generator) -> Floats:
    n_terms, n_rows = len(columns) - 1, columns.shape[1]
    count = max(BEST_SUBSETS, min(SUBSETS, 2**23 // n_terms**3))
    pool = pool_of(np.ascontiguousarray(columns.T), weight)
    plan = Plan(n_terms, count, enumerated=False, tol=0.0, max_iter=0)
    planes = solve_batch(Batch(int(rng.integers(2**63)), count), pool, plan)[0].T.copy()
    judges = rng.permutation(n_rows)[: max(JUDGING_ROWS, 4 * n_terms)]
    residuals = find_residuals(columns[:, judges], planes)
    _, losses = _trim(residuals, None if weight is None else weight[judges], n_terms)
    return planes[np.argsort(losses, kind="stable")[:BEST_SUBSETS]]
