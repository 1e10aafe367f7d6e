"""Recover a surface over two inputs from noisy points, with products of hinges."""

import matplotlib.pyplot as plt
import numpy as np

import windfirm as wf


def height(a, b):
    return np.sin(3 * a) * np.cos(2 * b) + 0.5 * abs(a)


random = np.random.default_rng(0)
X = random.uniform(-1, 1, (5000, 2))
y = height(*X.T) + 0.2 * random.normal(size=len(X))
model = wf.EarthRegressor(max_degree=2, max_terms=41).fit(X, y)
print(model.summary())

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
figure.colorbar(left.scatter(*X.T, c=y, s=5), label="y")
left.set(title="Data", xlabel="x0", ylabel="x1", xlim=(-1, 1), ylim=(-1, 1))
wf.plot.pair_effect(model, ax=right).set_title(f"Model of {len(model.basis_)} terms")
figure.savefig("earth_surface.png", dpi=80)
