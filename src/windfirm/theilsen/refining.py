"""Continue from the classical fit to one that withstands more outliers, and choose between them."""

import functools
import math
from typing import Any

import numpy as np

from windfirm.data import Block, Dataset
from windfirm.simd.double import Floats
from windfirm.theilsen.bisquare import (
    NORMAL_SQUARE,
    Fit,
    Sums,
    add_up,
    improve,
    measure,
    settle,
    weigh,
)
from windfirm.theilsen.columns import INTERCEPT, Terms, find_residuals, weighted_gram
from windfirm.theilsen.design import Design, count_rows, in_chunks
from windfirm.theilsen.levels import Level, find_levels, recentre_levels
from windfirm.theilsen.outliers import LIMIT, robust_scale, rounding_error
from windfirm.theilsen.starts import find_starts, trust_rows

# An exact line gives way only if it has this many rows, and this many times the refined scale.
LINE_ROWS = 30
LINE_RATIO = 2.5


def refine(data: Dataset, design: Design, classical: Floats, rng: np.random.Generator) -> Floats:
    """Return the refined plane."""
    return _settle_on_all_rows(data, design, _refine_on_sample(design, classical, rng)).plane


def refine_if_better(
    data: Dataset, design: Design, classical: Floats, rng: np.random.Generator
) -> Floats | None:
    """Return the refined plane if it explains the bulk of the rows clearly better.

    The gain is the fall in a bounded sum of squared residuals, in scales. On clean normal data
    it is about a fifth of the number of terms, and five times that with skewed columns.
    """
    n_terms, n_sampled = len(classical), design.columns.shape[1]
    is_line = np.count_nonzero(design.terms.feature != INTERCEPT) <= 1
    if is_line and n_sampled < LINE_ROWS:
        return None
    fit = _refine_on_sample(design, classical, rng)
    if _fits_ties(design, fit):
        return None
    if is_line:
        broken = _scale_on_sample(design, classical) > LINE_RATIO * fit.scale
        return _settle_on_all_rows(data, design, fit).plane if broken else None

    rival, trust = Fit(classical, fit.scale), trust_rows(design.columns, design.weight)
    sums = [measure(design.columns, trust, each) for each in (rival, fit)]
    if _gain(sums, trust, n_sampled) > max(5 * n_terms + 10, n_sampled / 5):
        return _settle_on_all_rows(data, design, fit).plane
    # A smaller gain counts only if there are outliers to explain it.
    if not _shows_outliers(design, fit):
        return None
    fit = _settle_on_all_rows(data, design, fit)
    sums = [_sum_all_rows(data, design, each) for each in (rival, fit)]
    return fit.plane if _gain(sums, data.weight, data.n_rows) > 1.5 * n_terms + 4 else None


def _refine_on_sample(design: Design, classical: Floats, rng: np.random.Generator) -> Fit:
    """Reweight from each of the best starts, and keep the least loss at a common scale."""
    columns, weight = design.columns, design.weight
    n_rows, n_terms = _effective_rows(weight, columns.shape[1]), len(classical)
    sum_rows = functools.partial(measure, columns, weight)
    levels, trust = find_levels(design), trust_rows(columns, weight)
    fits = [
        _approach(design, levels, plane)
        for plane in find_starts(columns, weight, trust, classical, rng)
    ]
    common = 0.6 * min(fit.scale for fit in fits)
    losses = np.array([measure(columns, trust, Fit(fit.plane, common)).loss for fit in fits])
    best = fits[np.argmax(losses <= losses.min() * (1 + 1e-6))]
    # With few rows for each term, some half of them lies close to a plane by chance alone.
    # The constant is such that this misleads in under 1% of simulated clean data sets.
    chance = 100 * ((n_terms + 2) / max(n_rows - n_terms, 1)) ** 3
    if chance > 0.1:
        plain = _reweight_gently(design, classical if chance > 5 else best.plane)
        best = plain if plain.scale < (1 + chance) * best.scale else best
    tol = _tolerance(design, best, 1e-9 if design.complete else 1e-3)
    return settle(recentre_levels(design, levels, best), sum_rows, tol)


def _approach(design: Design, levels: list[Level], plane: Floats) -> Fit:
    """Alternate between scale and plane, but not so long that near outliers can widen the scale."""
    sum_rows = functools.partial(measure, design.columns, design.weight)
    for _ in range(2):
        fit = recentre_levels(design, levels, Fit(plane, _scale_on_sample(design, plane)))
        plane = settle(fit, sum_rows, 1e-2, most_steps=3).plane
    return Fit(plane, _scale_on_sample(design, plane))


def _reweight_gently(design: Design, plane: Floats) -> Fit:
    """Reweight with a weighted mean square for a scale, which no close half can shrink."""
    n_terms, n_rows = len(plane), design.columns.shape[1]
    fit = Fit(plane, 2 * _scale_on_sample(design, plane))
    for _ in range(8):
        residual = find_residuals(design.columns, fit.plane[None])[0]
        roots, mass, _ = weigh(residual, design.weight, fit.scale)
        gram = weighted_gram(design.columns, residual, roots)
        freedom = max(np.square(roots).sum() - n_terms * mass / n_rows, mass / n_rows)
        scale = math.sqrt(gram[n_terms, n_terms] / freedom / NORMAL_SQUARE)
        fit = Fit(improve(fit.plane, gram), max(scale, rounding_error(design.terms, plane)))
    return fit


def _scale_on_sample(design: Design, plane: Floats) -> float:
    sizes = np.abs(find_residuals(design.columns, plane[None])[0])
    # A robust fit passes close to a row for each term, and hugs the others too.
    weight, n_terms = design.weight, len(plane)
    hugged = min(n_terms, len(sizes) // 6)
    others = np.argpartition(sizes, hugged)[hugged:]
    rest = (sizes[others], None if weight is None else weight[others], n_terms - hugged)
    scale, core = robust_scale(*rest), robust_scale(*rest, limit=2.0)
    # Many near outliers inflate the first. The second is noisy: it needs rows and a clear lead.
    n_rows = _effective_rows(weight, len(sizes))
    if n_rows > 50 + 15 * n_terms and scale > core * (
        1 + 3 / math.sqrt(n_rows) + 3 * n_terms / n_rows
    ):
        scale = 0.8 * core  # So near, they would pull at the usual reach.
    scale *= 1 + (n_terms + 4) / max(n_rows, n_terms)
    return max(scale, rounding_error(design.terms, plane))


def _fits_ties(design: Design, fit: Fit) -> bool:
    """Whether the fit is exact on most rows only because y takes few values, as a rating does."""
    if fit.scale > 100 * rounding_error(design.terms, fit.plane):
        return False
    y, far = design.columns[-1], _find_far_rows(design, fit)
    fitted = np.unique(y[~far])
    return len(fitted) <= len(fit.plane) and 2 * np.isin(y[far], fitted).sum() > far.sum()


def _find_far_rows(design: Design, fit: Fit) -> Any:
    return np.abs(find_residuals(design.columns, fit.plane[None])[0]) > LIMIT * fit.scale


def _shows_outliers(design: Design, fit: Fit) -> bool:
    """Whether clearly more rows lie beyond the limit than the 0.3% of normal errors."""
    far = _find_far_rows(design, fit)
    share = np.average(far, weights=design.weight)
    return share > 0.004 + 3 * math.sqrt(0.003 / _effective_rows(design.weight, len(far)))


def _gain(sums: list[Sums], weight: Floats | None, n_rows: int) -> float:
    before, after = sums
    return (before.loss - after.loss) / after.mass * _effective_rows(weight, n_rows)


def _effective_rows(weight: Floats | None, n_rows: int) -> float:
    """Kish's number of equally weighted rows that would be as precise."""
    return n_rows if weight is None else 1 / np.square(weight / weight.sum()).sum()


def _tolerance(design: Design, fit: Fit, wanted: float) -> float:
    return max(wanted, rounding_error(design.terms, fit.plane) / fit.scale)


def _settle_on_all_rows(data: Dataset, design: Design, fit: Fit) -> Fit:
    """Reweight until a step is a small part of the standard error."""
    if design.complete:
        return fit
    tol = _tolerance(design, fit, 0.05 / math.sqrt(count_rows(data)))
    return settle(fit, functools.partial(_sum_all_rows, data, design), tol)


def _sum_all_rows(data: Dataset, design: Design, fit: Fit) -> Sums:
    if design.complete:
        return measure(design.columns, design.weight, fit)
    return add_up(data.executor.sweep(_measure_block, data.row_blocks(), design.terms, fit))


def _measure_block(block: Block, terms: Terms, fit: Fit) -> Sums:
    return add_up([measure(columns, rows.weight, fit) for rows, columns in in_chunks(block, terms)])
