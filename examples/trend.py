"""A trend with its interval, in a dated series with gaps and spikes."""

import matplotlib.pyplot as plt
import numpy as np

import windfirm as wf

rng = np.random.default_rng(0)
dates = np.arange("1985-01", "2025-01", 6, dtype="datetime64[M]")
years = (dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D") / 365.25
level = 4 + 0.03 * years + 0.3 * rng.standard_t(3, len(dates))
level[30:36] = np.nan

trend = wf.theil_sen_line(level, x=dates, unit="year", nan_policy="omit")
title = (
    f"{trend.slope:.3f} a {trend.unit} ({trend.low_slope:.3f} to {trend.high_slope:.3f}), "
    f"Mann–Kendall p = {trend.pvalue:.1g}"
)
print(title)

# The interval is for the slope alone, so its lines turn about the middle of the series.
line = trend.intercept + trend.slope * years
from_middle = years - np.median(years)
low, high = (line + (slope - trend.slope) * from_middle for slope in list(trend)[2:])

_, ax = plt.subplots(layout="constrained")
ax.plot(dates, level, ".")
ax.plot(dates, line, color="black", label="Theil–Sen line")
ax.fill_between(dates, low, high, color="0.8", label="95% interval of the slope")
ax.set(title=title, ylabel="level")
ax.legend()
plt.savefig("trend.png")
