"""Fit a curve whose noise grows, with hinges, with rounded hinges and with 90% intervals."""

import matplotlib.pyplot as plt
import numpy as np

import windfirm as wf

random = np.random.default_rng(0)
x = np.sort(random.uniform(0, 10, 1500))
y = np.sin(x) + 0.15 * x + (0.05 + 0.05 * x) * random.normal(size=len(x))
X = x[:, None]

hinges = wf.EarthRegressor().fit(X, y)
smooth = wf.EarthRegressor(smooth=True, intervals=True).fit(X, y)
print(hinges.summary())

figure, (top, bottom) = plt.subplots(
    2, sharex=True, height_ratios=[2, 1], figsize=(7, 5), layout="constrained"
)
top.plot(x, y, ".", color="0.7", markersize=2)
top.fill_between(x, *smooth.predict_interval(X).T, color="C1", alpha=0.2, label="90% interval")
for model, label in (hinges, "hinges"), (smooth, "smooth=True"):
    top.plot(x, model.predict(X), label=label)
    bottom.plot(x, model.predict_deriv(X)[:, 0, 0])
bottom.plot(x, np.cos(x) + 0.15, "k:", label="true slope")
top.set(ylabel="y")
bottom.set(xlabel="x", ylabel="slope")
top.legend()
bottom.legend()
figure.savefig("earth_curve.png", dpi=90)
