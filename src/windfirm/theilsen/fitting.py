"""The steps of a Theil–Sen fit, from the data to coefficients in the data's own units."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.data import Block, Dataset
from windfirm.median.search import Median
from windfirm.median.weighted import median
from windfirm.simd.double import Floats
from windfirm.theilsen.columns import INTERCEPT, NUMBER, Terms, find_residuals
from windfirm.theilsen.crew import open_crew
from windfirm.theilsen.design import Design, build_design, count_rows, in_chunks, list_terms
from windfirm.theilsen.outliers import LIMIT, robust_scale, rounding_error
from windfirm.theilsen.refining import refine, refine_if_better
from windfirm.theilsen.slopes import median_slope, slope_through_origin
from windfirm.theilsen.subsets import FEWEST_SUBSETS, median_of_subsets, plan_subsets
from windfirm.theilsen.wide import interpolate

LINE_BYTES_A_ROW = 130


class Settings(NamedTuple):
    """The estimator's parameters, checked."""

    fit_intercept: bool
    max_subpopulation: int | None
    n_subsamples: int | None
    max_iter: int
    tol: float
    refine: bool | str


class Votes(NamedTuple):
    """The classical slopes, and how they came about."""

    median: Median
    subset_size: int
    n_subsets: int


class Result(NamedTuple):
    coef: Floats
    intercept: float
    votes: Votes
    refined: bool
    scale: float
    outliers: Any


def fit_theil_sen(data: Dataset, settings: Settings, rng: np.random.Generator) -> Result:
    everything = list_terms(data.schema, settings.fit_intercept)
    _check_subset_size(settings.n_subsamples, count_rows(data))
    refined = False
    if wide := interpolate(data, everything):
        terms, plane = wide
        votes = Votes(Median(plane, 0, True), count_rows(data), 1)
        residual = _find_all_residuals(data, terms, plane)
    else:
        design = build_design(data, everything, rng)
        terms = design.terms
        votes = _find_slopes(data, design, settings, rng)
        plane = np.append([0.0] * settings.fit_intercept, votes.median.position)
        residual = _find_all_residuals(data, terms, plane)
        if settings.fit_intercept:
            plane[0] = median(residual, data.weight)
            residual -= plane[0]
        better = None
        if settings.refine and 0 < len(plane) < count_rows(data):
            better = (refine if settings.refine is True else refine_if_better)(
                data, design, plane, rng
            )
        if better is not None:
            refined, plane, residual = True, better, _find_all_residuals(data, terms, better)
    sizes = np.abs(residual, out=residual)
    scale = robust_scale(sizes, data.weight, len(plane))
    outliers = sizes > max(LIMIT * scale, rounding_error(terms, plane))
    coef, intercept = _in_data_units(plane, terms, everything)
    return Result(coef, intercept, votes, refined, scale * terms.scale[-1], outliers)


def _find_slopes(
    data: Dataset, design: Design, settings: Settings, rng: np.random.Generator
) -> Votes:
    terms = design.terms
    n_terms = len(terms.feature)
    size = n_terms if settings.n_subsamples is None else settings.n_subsamples
    if size < n_terms:
        raise ValueError(
            f"n_subsamples={size} is less than the {n_terms} coefficients that a subset must "
            "determine; raise it, or leave it None"
        )
    n_slopes = n_terms - settings.fit_intercept
    if n_slopes == 0:
        return Votes(Median(np.empty(0), 0, True), max(size, 1), count_rows(data))
    if n_slopes == 1 and size == n_terms:
        slope, n_subsets = _exact_slope(data, terms)
        return Votes(Median(np.array([slope]), 1, True), size, n_subsets)
    most, tol, max_iter = settings.max_subpopulation, settings.tol, settings.max_iter
    if most is None and settings.refine is True:
        most = FEWEST_SUBSETS  # They only give refining one of its starts.
    plan = plan_subsets(count_rows(data), size, most, tol, max_iter)
    found = median_of_subsets(data, design, plan, rng)
    if found is None:
        raise ValueError(
            f"all {plan.n_subsets} subsets were singular, because the columns are all but "
            "dependent; drop one of those that repeat the others"
        )
    return Votes(found, size, plan.n_subsets)


def _exact_slope(data: Dataset, terms: Terms) -> tuple[float, int]:
    executor, feature = data.executor, int(terms.feature[-1])
    executor.require(
        LINE_BYTES_A_ROW * data.n_rows,
        f"the exact line through {data.n_rows:,} points",
        "raise the workers' memory limit, or set n_subsamples=3 to sample subsets instead",
    )
    (x,) = data.column_groups([range(feature, feature + 1)])
    spec = (x, executor.share(data.y), executor.share(data.weight))
    n_jobs = None if executor.remote else executor.width
    ((slope, n_subsets),) = executor.map(
        _slope_of_column, [spec], terms, n_jobs, label="exact line"
    )
    return slope * terms.scale[-2] / terms.scale[-1], n_subsets


def _slope_of_column(
    spec: tuple[Any, Floats, Any], terms: Terms, n_jobs: int | None
) -> tuple[float, int]:
    column, y, weight = spec
    x = column[:, 0] if terms.level[-1] == NUMBER else column[:, 0] == terms.level[-1]
    x = np.ascontiguousarray(x, dtype=np.float64)
    if weight is not None:
        x, y, weight = x[weight > 0], y[weight > 0], weight[weight > 0]
        weight = None if weight.min() == weight.max() else weight
    if terms.feature[0] != INTERCEPT:
        return slope_through_origin(x, y, weight)
    with open_crew(n_jobs, len(x)) as crew:
        return median_slope(x, y, weight, crew)


def _find_all_residuals(data: Dataset, terms: Terms, plane: Floats) -> Floats:
    return np.concatenate(data.executor.sweep(_residuals_in, data.row_blocks(), terms, plane))


def _residuals_in(block: Block, terms: Terms, plane: Floats) -> Floats:
    parts = [find_residuals(columns, plane[None])[0] for _, columns in in_chunks(block, terms)]
    return np.concatenate(parts)


def _in_data_units(plane: Floats, terms: Terms, everything: Terms) -> tuple[Floats, float]:
    """Return a coefficient for every feature and level, 0 where it was dropped, and intercept."""
    values = plane * terms.scale[-1] / terms.scale[:-1]
    slopes = terms.feature != INTERCEPT
    intercept = terms.centre[-1] + values[~slopes].sum() - (values * terms.centre[:-1]).sum()
    features = everything.feature[everything.feature != INTERCEPT]
    places = np.searchsorted(features, terms.feature) + np.maximum(terms.level, 0)
    coef = np.zeros(len(features))
    coef[places[slopes]] = values[slopes]
    return coef, float(intercept)


def _check_subset_size(n_subsamples: int | None, n_rows: int) -> None:
    if n_subsamples is not None and n_subsamples > n_rows:
        raise ValueError(
            f"n_subsamples={n_subsamples} is more than the {n_rows} rows (n_samples = {n_rows}); "
            "lower it, or leave it None"
        )
