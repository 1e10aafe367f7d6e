"""The public functions for exact robust lines through points in the plane."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from windfirm.median.weighted import median
from windfirm.runtime import is_lazy, map_series
from windfirm.simd.double import Floats
from windfirm.theilsen.crew import ALONE, Crew, open_crew
from windfirm.theilsen.points import sort_along
from windfirm.theilsen.repeated import repeated_median_slope
from windfirm.theilsen.series import Times, read_policy, read_times, read_values, require_two_places
from windfirm.theilsen.trends import fit_trends

BATCH_VALUES = 1 << 15
N_OUTPUTS = 6


@dataclass(frozen=True)
class Line:
    """A line, which unpacks as ``slope, intercept``.

    Attributes
    ----------
    slope, intercept : float
        With dates, the intercept is the value at the start of 1970, UTC.
    unit : str or None
        The time over which y changes by `slope`, if x held dates or durations.
    """

    slope: float
    intercept: float
    unit: str | None

    def __iter__(self) -> Iterator[float]:
        return iter((self.slope, self.intercept))


@dataclass(frozen=True)
class Trend:
    """A line with its uncertainty, which unpacks as ``slope, intercept, low_slope, high_slope``.

    Attributes
    ----------
    slope, intercept : float or array
        With dates, the intercept is the value at the start of 1970, UTC.
    low_slope, high_slope : float or array
        Sen's confidence interval for the slope.
    tau, pvalue : float or array
        Kendall's tau-b, and the two-sided p-value of the Mann–Kendall test: the normal
        approximation, corrected for ties but not for continuity.
    unit : str or None
        The time over which y changes by `slope`, if x held dates or durations.
    """

    slope: Any
    intercept: Any
    low_slope: Any
    high_slope: Any
    tau: Any
    pvalue: Any
    unit: str | None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.slope, self.intercept, self.low_slope, self.high_slope))


def theil_sen_line(
    y: Any,
    *,
    x: Any = None,
    confidence: float = 0.95,
    axis: int | None = None,
    nan_policy: str = "raise",
    unit: str | None = None,
    n_jobs: int | None = None,
) -> Trend:
    """Fit the exact Theil–Sen line: the median slope over all pairs of points with distinct x.

    Parameters
    ----------
    y : array or Dask array
        One series, or many along `axis`. A Dask array gives lazy results.
    x : array of shape (n_points,), optional
        Numbers, dates or durations, shared by all series; 0, 1, 2, ... by default.
    confidence : float, default=0.95
        The level of the interval.
    axis : int, optional
        The axis along which each series runs. Needed when y has several.
    nan_policy : {"raise", "omit"}, default="raise"
        With "omit", each series leaves out its own gaps. One of many series that is left
        without two distinct x gets NaN.
    unit : {"second", "minute", "hour", "day", "week", "year", "decade"}, optional
        For dates, the slope's unit of time; a second by default. A year is 365.25 days.
    n_jobs : int, optional
        The number of threads, for data in memory; all cores by default.

    Returns
    -------
    Trend
        Floats for one series, otherwise arrays with the shape of y less `axis`.

    Examples
    --------
    >>> from windfirm import theil_sen_line
    >>> trend = theil_sen_line([1, 3, 5, 70, 9], x=[0, 1, 2, 3, 4])
    >>> trend.slope, trend.intercept
    (2.0, 1.0)
    """
    omit = read_policy(nan_policy)
    if not isinstance(confidence, Real) or not 0 < float(confidence) < 1:
        raise ValueError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence!r}")
    lazy = is_lazy(y) and hasattr(y, "chunks")
    y = y if lazy else read_values(y, "y", omit)
    if axis is None and y.ndim != 1:
        raise ValueError(f"y has the shape {y.shape}; pass the axis along which each series runs")
    axis = normalize_axis_index(axis or 0, y.ndim)
    if math.isnan(y.shape[axis]):
        raise ValueError("the length of y is unknown; call y.compute_chunk_sizes() first")
    times = read_times(x, y.shape[axis], unit, omit)
    x = times.values
    if omit:
        x = x[~np.isnan(x) & (lazy or y.ndim > 1 or ~np.isnan(y))]
    require_two_places(x)
    del x
    z = -NormalDist().inv_cdf((1 - float(confidence)) / 2)
    if lazy:
        fit = functools.partial(_fit_partition, times=times, z=z, omit=omit)
        results = map_series(fit, y, axis, N_OUTPUTS)
    else:
        results = _fit_block(y if y.ndim == 1 else np.moveaxis(y, axis, -1), times, z, n_jobs)
    many = lazy or y.ndim > 1
    slope, intercept, low, high, tau, pvalue = (
        [results[..., i] for i in range(N_OUTPUTS)] if many else results.tolist()
    )
    return Trend(slope, intercept, low, high, tau, pvalue, times.unit)


def repeated_median_line(
    y: Any,
    *,
    x: Any = None,
    nan_policy: str = "raise",
    unit: str | None = None,
    n_jobs: int | None = None,
) -> Line:
    """Fit Siegel's line, which withstands outliers in up to half of the points.

    Its slope is the median over the points of each point's median slope to the others.

    Parameters
    ----------
    y : array of shape (n_points,)
    x, nan_policy, unit, n_jobs
        As for `theil_sen_line`.

    Returns
    -------
    Line

    Examples
    --------
    >>> from windfirm import repeated_median_line
    >>> repeated_median_line([1, 3, 5, 7, 9, -50, -60])
    Line(slope=2.0, intercept=1.0, unit=None)
    """
    omit = read_policy(nan_policy)
    y = read_values(y, "y", omit)
    if y.ndim != 1:
        raise ValueError(f"y must be one series, but has the shape {y.shape}")
    x, origin, unit = read_times(x, len(y), unit, omit)
    if not (usable := ~np.isnan(x) & ~np.isnan(y)).all():
        x, y = x[usable], y[usable]
    require_two_places(x)
    with open_crew(n_jobs, len(x)) as crew:
        slope = repeated_median_slope(x, y, crew)
    return Line(slope, float(median(y - slope * x)) - slope * origin, unit)


def _fit_partition(block: Any, times: Times, z: float, omit: bool) -> Floats:
    return _fit_block(read_values(block, "y", omit), times, z, 1)


def _fit_block(block: Floats, times: Times, z: float, n_jobs: int | None) -> Floats:
    """Fit the series along the last axis."""
    series = block.reshape(-1, len(times.values))
    x, order = times.values, None
    with open_crew(n_jobs, series.size) as crew:
        if not (x[:-1] <= x[1:]).all():
            order, x = _sort_times(x, crew)

        def fit(batch: Floats, own: Crew = ALONE) -> Floats:
            return fit_trends(batch if order is None else own.take(batch, order), x, z, own)

        step = max(1, BATCH_VALUES // len(x))
        batches = [series[start : start + step] for start in range(0, len(series) or 1, step)]
        # Threads share out the series or, if those are too few, the passes over each.
        if len(batches) < crew.size:
            results = np.concatenate([fit(batch, crew) for batch in batches])
        else:
            results = np.concatenate(crew.spread(fit, batches))
    if times.origin:
        results[:, 1] -= results[:, 0] * times.origin
    return results.reshape(*block.shape[:-1], N_OUTPUTS)


def _sort_times(x: Floats, crew: Crew) -> tuple[Any, Floats]:
    """Return the places of the times that are no gaps, in order of time, and those times."""
    if (gaps := np.isnan(x)).any():
        order, x = _sort_times(x[~gaps], crew)
        return np.flatnonzero(~gaps)[order], x
    order = sort_along(x, x, -np.inf, crew)
    return order, crew.take(x, order)
