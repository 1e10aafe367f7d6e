"""Compare three measures of importance on Friedman's first function, which uses x0 to x4."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_friedman1

import windfirm as wf

X, y = make_friedman1(2000, n_features=10, noise=1, random_state=0)
model = wf.EarthRegressor(max_degree=2, max_terms=31, thresh=0).fit(X, y)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
for offset, (measure, shares) in enumerate(model.importances_.items()):
    print(f"{measure:>10}", shares.round(3))
    left.bar(np.arange(10) + 0.27 * (offset - 1), shares, width=0.27, label=measure)
left.set_xticks(range(10), [f"x{j}" for j in range(10)])
left.set(ylabel="share of importance")
left.legend()
wf.plot.pruning_curve(model, ax=right)
figure.savefig("earth_importance.png", dpi=85)
