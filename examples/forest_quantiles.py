"""Predict an interval that widens with the noise, from a table with text and gaps."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import windfirm as wf

random = np.random.default_rng(0)
rows = 8000
hour, line = random.uniform(0, 24, rows), random.choice(["north", "south", "coast"], rows)
rush = np.exp(-((hour - 8) ** 2) / 3) + np.exp(-((hour - 17.5) ** 2) / 5)
delay = np.where(line == "coast", 2, 5) * (1 + 3 * rush) * random.gamma(4, 0.25, rows)
rain = np.where(random.random(rows) < 0.2, np.nan, random.exponential(size=rows))
X = pd.DataFrame({"hour": hour, "line": line, "rain": rain})

forest = wf.ExtraTreesRegressor(min_samples_leaf=10, quantiles=True, random_state=0)
forest.fit(X[:6000], delay[:6000])
low, high = forest.predict_quantiles(X[6000:], [0.05, 0.95]).T
inside = (low <= delay[6000:]) & (delay[6000:] <= high)
print(f"the 90% interval holds {inside.mean():.1%} of new rows")

day = pd.DataFrame({"hour": np.linspace(0, 24, 200), "line": "north", "rain": 0.5})
low, median, high = forest.predict_quantiles(day, [0.05, 0.5, 0.95]).T
new = np.flatnonzero(line[6000:] == "north") + 6000
figure, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
ax.fill_between(day.hour, low, high, alpha=0.25, label="90% interval")
ax.plot(day.hour, median, label="median")
ax.plot(hour[new], delay[new], ".", color="0.3", markersize=2, label="new rows")
ax.set(xlabel="hour of the day", ylabel="delay on the north line (minutes)")
ax.legend()
figure.savefig("forest_quantiles.png", dpi=90)
