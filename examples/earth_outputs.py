"""Fit three outputs on one basis, and see that only two of twenty inputs matter."""

import numpy as np

import windfirm as wf

random = np.random.default_rng(0)
X = random.uniform(-2, 2, (5000, 20))
a, b = X[:, 3], X[:, 11]
y = np.column_stack([abs(a) + b, np.maximum(a, 0) * abs(b - 0.5), np.sin(a) - abs(b)])
y += 0.3 * random.normal(size=y.shape)

model = wf.EarthRegressor(max_degree=2).fit(X, y)
print(model.summary())
print("Inputs used:", np.flatnonzero(model.feature_importances_))
wf.plot.basis_graph(model).figure.savefig("earth_outputs.png", dpi=90)
