"""Continue from the classical fit to one that withstands more outliers, and choose between them."""

import functools
from statistics import NormalDist

import numpy as np

from windfirm.data import Block, Dataset
from windfirm.median.lanes import Floats
from windfirm.theilsen.bisquare import Fit, Sums, add_up, measure, settle
from windfirm.theilsen.columns import Terms
from windfirm.theilsen.design import EPSILON, Design, count_rows, in_chunks
from windfirm.theilsen.starts import find_starts, kept_share


def rounding_error(terms: Terms, plane: Floats) -> float:
    """The residual, in the design's units, that rounding of the data alone can cause."""
    sizes = 1 + np.abs(terms.centre) / terms.scale
    return float(1e-12 + 16 * EPSILON * (sizes * np.abs(np.append(plane, 1.0))).sum())


def refine_on_sample(design: Design, classical: Floats, rng: np.random.Generator) -> Fit:
    """Settle each of the best starts, and keep the one with the least loss at a common scale."""
    columns, weight = design.columns, design.weight
    n_rows, n_terms = columns.shape[1], len(classical)
    planes, limits = find_starts(columns, weight, classical, rng)
    least = rounding_error(design.terms, planes[0])
    normal_limit = NormalDist().inv_cdf(min(0.99, (1 + kept_share(n_rows, n_terms)) / 2))
    # A trimmed fit hugs its rows, the more so the fewer it has for each term.
    scales = limits / normal_limit * (1 + INFLATE * n_terms / n_rows)
    sum_rows = functools.partial(measure, columns, weight)
    fits = [
        settle(Fit(plane, max(scale, least)), sum_rows, n_rows, least, 1e-2)
        for plane, scale in zip(planes, scales, strict=True)
    ]
    common = min(fit.scale for fit in fits)
    best = min(fits, key=lambda fit: sum_rows(Fit(fit.plane, common)).loss)
    return settle(best, sum_rows, n_rows, least, 1e-8 if design.complete else 1e-3)


INFLATE = 4


def refine_on_all_rows(data: Dataset, design: Design, fit: Fit) -> Fit:
    if design.complete:
        return fit
    least = rounding_error(design.terms, fit.plane)
    sum_rows = functools.partial(sum_all_rows, data, design)
    return settle(fit, sum_rows, count_rows(data), least, 0.01 / count_rows(data) ** 0.5)


def sum_all_rows(data: Dataset, design: Design, fit: Fit) -> Sums:
    if design.complete:
        return measure(design.columns, design.weight, fit)
    return add_up(data.executor.sweep(_measure_block, data.row_blocks(), design.terms, fit))


def _measure_block(block: Block, terms: Terms, fit: Fit) -> Sums:
    return add_up([measure(columns, rows.weight, fit) for rows, columns in in_chunks(block, terms)])


def explains_clearly_better(data: Dataset, design: Design, refined: Fit, classical: Floats) -> bool:
    own = sum_all_rows(data, design, refined)
    other = sum_all_rows(data, design, Fit(classical, refined.scale))
    global LAST
    LAST = (other.loss - own.loss, own, other)
    return other.loss - own.loss > 3 * len(classical) + 5
