"""Two one-thread workers against two local threads, data transfer and TLS included."""

import time

import dask
from sklearn import clone

import windfirm as wf
from benchmarks.forest_data import friedman

# Each takes 10 s or more on two threads. The last item is the ratio to stay under.
WORK = [
    (wf.TheilSenRegressor(max_subpopulation=4_000_000, random_state=0), (20_000, 60), 1.15),
    (wf.EarthRegressor(max_degree=2, max_terms=101, thresh=0), (500_000, 60), 1.25),
    (wf.ExtraTreesRegressor(n_estimators=300, random_state=0), (200_000, 50), 1.15),
    (wf.RandomForestRegressor(n_estimators=300, random_state=0), (200_000, 50), 1.15),
]
EARTH_STEP_SECONDS = 0.05


def timed(estimator, X, y):
    """Return the seconds of a fit, and its number of steps if it is Earth's."""
    start = time.perf_counter()
    model = estimator.fit(X, y)
    seconds = time.perf_counter() - start
    return seconds, max(model.forward_trace_.step) if hasattr(model, "forward_trace_") else 0


def main():
    with wf.connect(n_workers=2, threads_per_worker=1) as client:
        for estimator, shape, target in WORK:
            data = friedman(*shape, test=0)
            X, y = data["X"], data["y"]
            small = clone(estimator)
            if "max_subpopulation" in small.get_params():
                small.set_params(max_subpopulation=20_000)
            # Loads the kernels in all three processes.
            for scheduler in ("threads", client):
                with dask.config.set(scheduler=scheduler):
                    small.fit(X[:10_000], y[:10_000])
            with dask.config.set(scheduler="threads"):
                local, steps = timed(estimator, X, y)
            remote = timed(estimator, X, y)[0]
            allowed = target * local + EARTH_STEP_SECONDS * steps
            print(
                f"{type(estimator).__name__:<22} {shape[0]:>7,} x {shape[1]}  threads {local:.1f} s"
                f"  workers {remote:.1f} s  {remote / local:.2f}x  allowed {allowed / local:.2f}x"
                f" {'met' if remote <= allowed else 'MISSED'}",
                flush=True,
            )


if __name__ == "__main__":
    main()
