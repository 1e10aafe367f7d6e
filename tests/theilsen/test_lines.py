"""The exact lines against scipy, all-pairs oracles and reference results."""

import datetime
import json
from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from windfirm import TheilSenRegressor, repeated_median_line, theil_sen_line
from windfirm.theilsen import crew, repeated, slopes, trends

LINES = [theil_sen_line, repeated_median_line]
FIELDS = ["slope", "intercept", "low_slope", "high_slope", "tau", "pvalue"]


def fields(trend):
    return np.array([getattr(trend, name) for name in FIELDS])


def scipy_trend(y, x, confidence=0.95):
    kendall = stats.kendalltau(x, y, method="asymptotic")
    with np.errstate(invalid="ignore"):
        return np.array([*stats.theilslopes(y, x, confidence, method="joint"), *kendall])


def make_points(kind, n):
    rng = np.random.default_rng(n)
    x, index = rng.normal(size=n), np.arange(n, dtype=float)
    return {
        "noisy": lambda: (x, x + rng.standard_cauchy(n)),
        "tied": lambda: (rng.integers(0, 4, n) * 3.0, rng.integers(0, 3, n) * 1.0),
        "rounded": lambda: (x.round(1), (x / 3 + rng.normal(size=n)).round(1)),
        "collinear": lambda: (x, 0.1 * x + 0.3),
        "thirds": lambda: (3 * index, index),
        "flat": lambda: (x, np.where(rng.random(n) < 0.8, 5.0, x)),
        "timestamps": lambda: (1.7e9 + 60 * index, 1e9 + index + x),
        "step": lambda: (index, 1e4 * (index >= n // 2) + x),
        "two places": lambda: (index % 2, x + 50 * (index % 4 == 1)),
        "parabola": lambda: (index, index**2),
        "tiny": lambda: (1e-200 * x, 1e-190 * (x + rng.normal(size=n))),
        "sentinels": lambda: (x, np.where(index % 10 == 0, 1e250, x + rng.normal(size=n))),
    }[kind]()


KINDS = ["noisy", "tied", "rounded", "collinear", "thirds", "flat", "timestamps", "step"]
KINDS += ["two places", "parabola", "tiny", "sentinels"]


def assert_lines_match_scipy(x, y):
    size = 1e-13 * np.median(np.abs(y))
    assert_allclose(fields(theil_sen_line(y, x=x))[:4], scipy_trend(y, x)[:4], 1e-11, size)
    assert_allclose(fields(theil_sen_line(y, x=x))[4:], scipy_trend(y, x)[4:], 1e-9, 1e-300)
    assert_allclose(list(repeated_median_line(y, x=x)), stats.siegelslopes(y, x), 1e-11, size)


@pytest.fixture
def contraction(monkeypatch):
    """Sends a few dozen points the way that a million take."""
    monkeypatch.setattr(trends, "SHORT", 0)
    monkeypatch.setattr("windfirm.theilsen.points.FEW_POINTS", 15)
    monkeypatch.setattr(slopes, "FEWEST_LISTED", 64)
    monkeypatch.setattr(repeated, "FEW_SLOPES", 0)


@pytest.mark.parametrize("n", [40, 301, 1101, 1200])
@pytest.mark.parametrize("kind", KINDS)
def test_lines_equal_scipy(kind, n):
    assert_lines_match_scipy(*make_points(kind, n))


@pytest.mark.interpreted
@pytest.mark.parametrize("kind", ["noisy", "tied", "step"])
def test_contraction_equals_scipy(kind, contraction):
    assert_lines_match_scipy(*make_points(kind, 71))


def test_heavy_ties_equal_all_pairs(contraction):
    @given(st.lists(st.tuples(st.integers(0, 5), st.integers(-3, 3)), min_size=20, max_size=90))
    def check(points):
        x, y = np.array(points, dtype=float).T
        assume(np.ptp(x) > 0)
        assert_lines_match_scipy(x, y)

    check()


@given(
    st.integers(5, 3000), st.integers(-20, 20), st.integers(-20, 20), st.integers(-(10**9), 10**9)
)
@pytest.mark.parametrize("line", LINES)
def test_slope_follows_scales_and_ignores_shifts_and_order(line, n, x_power, y_power, shift):
    rng = np.random.default_rng(n)
    x, y = np.arange(n) // 2, rng.integers(0, 50, n)
    order = rng.permutation(n)
    moved = line((y[order] - shift) * 2.0**y_power, x=(x[order] + shift) * 2.0**x_power)
    assert_allclose(moved.slope, line(y, x=x).slope * 2.0 ** (y_power - x_power), 1e-13)


@pytest.mark.parametrize("name", ["starsCYG", "phones", "nile", "co2"])
def test_lines_equal_the_reference(shared, name):
    known = json.loads((shared / "robust/reference.json").read_text())["datasets"][name]
    table = pd.read_csv(shared / "robust" / known["file"])
    x = pd.to_datetime(table["date"]) if name == "co2" else table[known["x"]]
    for line, key in zip(LINES, ["theilslopes", "siegelslopes"], strict=True):
        found = line(table[known["y"]], x=x, nan_policy="omit")
        assert_allclose(list(found), list(known[key].values()), 1e-9)


def test_a_long_line_has_half_of_its_slopes_on_either_side():
    x, y = make_points("noisy", 100_001)
    trend = theil_sen_line(y, x=x)
    # Kendall's tau between x and the residuals is the balance of slopes above and below.
    assert abs(stats.kendalltau(x, y - trend.slope * x).statistic) < 2 / 5e9
    assert_allclose(trend.tau, stats.kendalltau(x, y).statistic, 1e-12)


@pytest.mark.parametrize("confidence", [0.6, 0.99])
def test_the_interval_follows_the_confidence(confidence):
    x, y = make_points("noisy", 30)
    assert_allclose(
        fields(theil_sen_line(y, x=x, confidence=confidence)), scipy_trend(y, x, confidence)
    )


def test_two_points_give_their_line():
    assert list(theil_sen_line([1, 5], x=[0, 2])) == [2, 1, 2, 2]


def grid_with_gaps(length):
    rng = np.random.default_rng(0)
    grid = rng.normal(size=(3, length, 4)).round(1)
    grid[rng.random(grid.shape) < 0.2] = np.nan
    grid[0, :, 0] = grid[1, 1:, 1] = np.nan
    return grid, rng.permutation(length) // 2 * 1.0


@pytest.mark.parametrize("length", [pytest.param(13, marks=pytest.mark.interpreted), 1400])
def test_each_series_leaves_out_its_own_gaps(length):
    grid, x = grid_with_gaps(length)
    found = fields(theil_sen_line(grid, x=x, axis=1, nan_policy="omit"))
    for i, j in np.ndindex(3, 4):
        present = ~np.isnan(grid[i, :, j])
        expected = scipy_trend(grid[i, present, j], x[present]) if present.sum() > 1 else np.nan
        assert_allclose(found[:, i, j], expected, 1e-9, 1e-14)


def test_a_dask_array_gives_the_same_trends_lazily(cluster):
    grid, x = grid_with_gaps(20)
    lazy = theil_sen_line(da.from_array(grid, (2, 7, 3)), x=x, axis=-2, nan_policy="omit")
    assert isinstance(lazy.slope, da.Array)
    expected = fields(theil_sen_line(grid, x=x, axis=1, nan_policy="omit"))
    assert_array_equal(da.compute(*(getattr(lazy, name) for name in FIELDS)), expected)


def test_threads_do_not_change_trends():
    series = np.random.default_rng(0).normal(size=(3000, 30))
    one, two = (fields(theil_sen_line(series, axis=1, n_jobs=n_jobs)) for n_jobs in (1, 2))
    assert_array_equal(one, two)


DAYS = np.datetime64("1969-12-30") + np.arange(6)


@pytest.mark.parametrize(
    "x",
    [
        DAYS,
        DAYS.astype("datetime64[ns]"),
        DAYS.tolist(),
        DAYS - np.datetime64("1970-01-01"),
        pd.DatetimeIndex(DAYS, tz="UTC").tz_convert("Asia/Tokyo"),
        pl.Series(DAYS),
        np.ma.masked_array(DAYS, [1, 0, 0, 0, 0, 0]),
        [None, *(datetime.datetime(1969, 12, 31) + datetime.timedelta(i) for i in range(5))],
    ],
)
@pytest.mark.parametrize("line", LINES)
def test_dates_give_a_slope_in_the_stated_unit(line, x):
    y = 7 + 2 * np.arange(-2, 4)
    daily = line(y, x=x, unit="day", nan_policy="omit")
    assert (daily.slope, daily.intercept, daily.unit) == (2, 7, "day")
    plain = line(y, x=x, nan_policy="omit")
    assert (plain.slope, plain.unit) == (pytest.approx(2 / 86400), "second")


def test_months_count_by_their_real_length():
    months = np.arange("2001-01", "2002-01", dtype="datetime64[M]")
    days = months.astype("datetime64[D]").astype(float)
    assert theil_sen_line(days, x=months, unit="year").slope == pytest.approx(365.25)


@pytest.mark.parametrize("line", LINES)
def test_integers_and_dates_keep_their_digits(line):
    steps = np.arange(9)
    assert line(steps, x=2**62 + steps).slope == 1
    assert line(steps, x=np.datetime64("2024-01-01", "ns") + steps).slope == pytest.approx(1e9)
    assert line(np.uint8(255 - 30 * steps), x=np.int8(30 * steps - 120)).slope == -1


@pytest.mark.parametrize(
    "y",
    [
        np.ma.masked_array([0, 1, 99, 3], [0, 0, 1, 0]),
        [Decimal(0), Decimal(1), None, Decimal(3)],
        pd.Series([0, 1, None, 3], dtype="Int64"),
    ],
)
def test_every_kind_of_gap_is_a_gap(y):
    assert theil_sen_line(y, nan_policy="omit").low_slope == 1
    with pytest.raises(ValueError, match=r"y is missing \(NaN\) at index 2; pass nan_policy"):
        theil_sen_line(y)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 2, 3], {"x": [4, 4, 4]}, "every x is the same"),
        ([1, 2, np.nan], {"x": [4, 4, 5], "nan_policy": "omit"}, "every x is the same"),
        ([1, np.nan], {"nan_policy": "omit"}, "at least 2 points without gaps"),
        ([], {}, "at least 2 points"),
        ([1, 2, 3], {"x": [1, 2]}, r"3 values, but x has the shape \(2,\)"),
        ([1, 2, 3], {"x": [1, np.nan, 2]}, "x is missing"),
        ([1, np.inf, 3], {"nan_policy": "omit"}, "y is infinite at index 1"),
        (["a", "b"], {}, "convert them to numbers"),
        (np.array([1, "b"], dtype=object), {}, "mixes kinds"),
        ([[1, 2], [3, 4]], {}, r"shape \(2, 2\)"),
        ([1, 2], {"nan_policy": "propagate"}, "'raise' or 'omit'"),
        ([1, 2], {"unit": "day"}, "applies to dates"),
        ([1, 2], {"x": DAYS[:2], "unit": "month"}, "unit must be one of"),
    ],
)
@pytest.mark.parametrize("line", LINES)
def test_bad_input_is_refused(line, y, options, message):
    with pytest.raises(ValueError, match=message):
        line(y, **options)


def test_bad_trend_options_are_refused():
    with pytest.raises(ValueError, match="confidence must lie between 0 and 1"):
        theil_sen_line([1, 2], confidence=95)
    lazy = da.arange(5)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        theil_sen_line(lazy[lazy > 1])
    with pytest.raises(TypeError, match="positional"):
        theil_sen_line([1, 2], [3, 4])


@pytest.mark.parametrize("tied", [False, True])
def test_threads_that_share_a_series_change_no_line(tied, monkeypatch):
    monkeypatch.setattr(crew, "SHORTEST_RUN", 300)
    random = np.random.default_rng(0)
    x, weight = random.normal(size=3000), random.exponential(size=3000)
    y = x + random.normal(size=3000)
    x, y = (np.round(10 * x), np.round(10 * y)) if tied else (x, y)

    def lines(n_jobs):
        model = TheilSenRegressor(refine=False, n_jobs=n_jobs).fit(x[:, None], y, weight)
        trend = theil_sen_line(y, x=x, n_jobs=n_jobs)
        return trend, repeated_median_line(y, x=x, n_jobs=n_jobs), model.coef_[0]

    assert lines(1) == lines(2) == lines(5)
    one, other = np.nonzero(x[:, None] < x)
    slopes, mass = (y[other] - y[one]) / (x[other] - x[one]), weight[one] * weight[other]
    trend, _, weighted = lines(5)
    assert trend.slope == pytest.approx(np.median(slopes), rel=1e-12)
    assert weighted == pytest.approx(np.quantile(slopes, 0.5, weights=mass, method="inverted_cdf"))


@pytest.mark.parametrize("kind", KINDS[:-2])
def test_a_misleading_sample_changes_no_points_median(kind):
    x, y = make_points(kind, 601)
    misleading = np.arange(50.0), 1e6 * np.arange(50.0)
    for point in (0, 300, 600):
        others = x != x[point]
        expected = np.median((y[others] - y[point]) / (x[others] - x[point]))
        for sample in (misleading, (x[::7], y[::7])):
            assert repeated._median_slope(x, y, sample, point) == expected
