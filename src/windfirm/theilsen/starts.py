"""Find planes that fit half of a sample closely, whatever the other half does.

Concentration steps (Rousseeuw and Van Driessen) improve several first guesses: the classical fit,
the best random subsets, and regression quantiles that discount far rows. The last still work
where hardly any subset is free of outliers.
"""

import numpy as np

from windfirm.median.weighted import accumulate, median, reach
from windfirm.simd.double import Floats
from windfirm.theilsen.bisquare import improve, weigh
from windfirm.theilsen.columns import find_residuals, weighted_gram
from windfirm.theilsen.votes import Batch, Plan, pool_of, solve_batch

SUBSETS = 512
BEST_SUBSETS = 10
JUDGING_ROWS = 256
FINALISTS = 3
TINY = 1e-12


def trust_rows(columns: Floats, weight: Floats | None) -> Floats:
    """Return weights that discount the rows whose features lie far out.

    Planes are compared under these, or one that bends to fit a group of far rows could win.
    """
    squares = np.square(columns[:-1])
    trust = np.ones(columns.shape[1]) if weight is None else weight
    # Far in all features together, or in one of them.
    for size in (squares.sum(axis=0), squares.max(axis=0)):
        usual = 2 * max(float(median(size, weight)), 1.0)
        trust = trust * (usual / np.maximum(size, usual))
    return trust


def find_starts(
    columns: Floats,
    weight: Floats | None,
    trust: Floats,
    classical: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Return the few planes that fit their half best."""
    guesses = [
        classical,
        *(_fit_quantile(columns, trust, quantile) for quantile in (0.2, 0.5, 0.8)),
        _fit_quantile(columns, trust * np.square(trust if weight is None else trust / weight), 0.5),
        *_best_subsets(columns, weight, rng),
    ]
    planes = np.array(guesses)
    for steps in (2, 4):
        for _ in range(steps):
            planes = _concentrate(columns, weight, planes)
        residuals = find_residuals(columns, planes)
        # A smooth loss, because trimmed squares favour a plane through a tight cluster.
        scale = 0.6 * _find_limits(residuals, weight, len(classical)).min() + TINY
        losses = [weigh(residual, trust, scale)[2] for residual in residuals]
        planes = planes[np.argsort(losses, kind="stable")[:FINALISTS]]
    return planes


def _kept_share(n_rows: int, n_terms: int) -> float:
    """Rousseeuw's share, but under 60% wherever that leaves two rows for each term."""
    return min((n_rows + n_terms + 1) // 2, max(int(0.58 * n_rows), 2 * n_terms), n_rows) / n_rows


def _find_limits(residuals: Floats, weight: Floats | None, n_terms: int) -> Floats:
    """Return the largest residual that each plane keeps."""
    sizes = np.abs(residuals)
    share = _kept_share(sizes.shape[1], n_terms)
    if weight is not None:
        return reach(*accumulate(sizes, weight), share * (1 - TINY))
    last = round(share * sizes.shape[1]) - 1
    sizes.partition(last)
    return sizes[:, last]


def _concentrate(columns: Floats, weight: Floats | None, planes: Floats) -> Floats:
    """Refit each plane to the rows that it fits best."""
    residuals = find_residuals(columns, planes)
    limits = _find_limits(residuals, weight, planes.shape[1])
    kept = np.abs(residuals) <= limits[:, None] * (1 + 1e-9) + TINY
    roots = kept * (1.0 if weight is None else np.sqrt(weight))
    grams = (weighted_gram(columns, *pair) for pair in zip(residuals, roots, strict=True))
    return np.array([improve(*pair) for pair in zip(planes, grams, strict=True)])


def _fit_quantile(columns: Floats, trust: Floats, quantile: float) -> Floats:
    """Approach a regression quantile by reweighting."""
    plane = np.zeros(len(columns) - 1)
    for _ in range(8):
        residual = find_residuals(columns, plane[None])[0]
        sizes = np.abs(residual)
        side = np.where(residual > TINY, quantile, 1 - quantile)
        roots = np.sqrt(side * trust / np.maximum(sizes, 0.2 * median(sizes) + 1e-6))
        plane = improve(plane, weighted_gram(columns, residual, roots))
    return plane


def _best_subsets(columns: Floats, weight: Floats | None, rng: np.random.Generator) -> Floats:
    n_terms, n_rows = len(columns) - 1, columns.shape[1]
    count = max(BEST_SUBSETS, min(SUBSETS, 2**23 // n_terms**3))
    pool = pool_of(np.ascontiguousarray(columns.T), weight, n_rows)
    plan = Plan(n_terms, count, enumerated=False, tol=0.0, max_iter=0)
    planes = solve_batch(Batch(int(rng.integers(2**63)), count), pool, plan)[0].T.copy()
    judges = rng.permutation(n_rows)[: max(JUDGING_ROWS, 4 * n_terms)]
    residuals = find_residuals(columns[:, judges], planes)
    limits = _find_limits(residuals, None if weight is None else weight[judges], n_terms)
    return planes[np.argsort(limits, kind="stable")[:BEST_SUBSETS]]
