"""Compare FastMARS with the full search, in time and in error on new rows."""

import time

import matplotlib.pyplot as plt
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error

import windfirm as wf

X, y = make_friedman1(4000, n_features=30, noise=0.3, random_state=0)
X_test, y_test = make_friedman1(4000, n_features=30, noise=0.3, random_state=1)
wf.EarthRegressor().fit(X, y)  # load the kernels before timing

searches = {"full search": {}}
for parents, interval in (20, 1), (5, 1), (5, 5), (1, 1):
    fast = {"use_fast": True, "fast_K": parents, "fast_h": interval}
    searches[f"fast_K={parents}, fast_h={interval}"] = fast

seconds, errors = [], []
for name, settings in searches.items():
    start = time.perf_counter()
    model = wf.EarthRegressor(max_degree=3, max_terms=81, thresh=0, **settings).fit(X, y)
    seconds.append(time.perf_counter() - start)
    errors.append(root_mean_squared_error(y_test, model.predict(X_test)))
    print(f"{name:>22}  {seconds[-1]:.3f} s  test RMSE {errors[-1]:.3f}")

figure, (left, right) = plt.subplots(1, 2, sharey=True, figsize=(8, 2.6), layout="constrained")
left.barh(list(searches), [value / seconds[0] for value in seconds])
right.barh(list(searches), errors, color="C1")
right.axvline(0.3, color="k", linestyle=":")
left.set(xlabel="time, as a share of the full search")
right.set(xlabel="test RMSE (dotted: the noise)")
left.invert_yaxis()
figure.savefig("earth_fastmars.png", dpi=90)
