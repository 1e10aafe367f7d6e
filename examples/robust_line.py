"""A line through outliers, beside least squares and RANSAC."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LinearRegression, RANSACRegressor

import windfirm as wf

rng = np.random.default_rng(0)
x = np.sort(rng.uniform(0, 10, 200))
y = 2 + 3 * x + rng.normal(size=200)
wrong = (x > 6) & (rng.random(200) < 0.4)
y[wrong] -= rng.uniform(5, 35, wrong.sum())
X = x[:, None]

model = wf.TheilSenRegressor(refine=True, random_state=0).fit(X, y)
ax = wf.plot.robust_fit(model, X, y)
print("true slope     3.000")
print(f"Theil–Sen      {model.coef_[0]:.3f}")

others = {
    "least squares": LinearRegression().fit(X, y),
    "RANSAC": RANSACRegressor(random_state=0).fit(X, y).estimator_,
}
for (name, other), colour in zip(others.items(), ["C1", "C2"], strict=True):
    ax.plot(x, other.predict(X), "--", color=colour, label=name)
    print(f"{name:14} {other.coef_[0]:.3f}")
ax.legend()
plt.savefig("robust_line.png")
