"""The spatial median of a Dask array, computed by the workers of a local cluster."""

import dask.array as da
import matplotlib.pyplot as plt

import windfirm as wf

if __name__ == "__main__":
    rng = da.random.default_rng(0)
    cloud = rng.normal(0, 1, (800_000, 2), chunks=(200_000, 2))
    strays = rng.normal(12, 4, (200_000, 2), chunks=(200_000, 2))
    points = da.concatenate([cloud, strays])

    with wf.connect():
        median = wf.spatial_median(points)
        mean, shown = da.compute(points.mean(axis=0), points[::500])
    print("spatial median", median.round(3))
    print("mean          ", mean.round(3))

    _, ax = plt.subplots(layout="constrained")
    ax.plot(*shown.T, ".", color="0.7", ms=3, label="one point in 500")
    ax.plot(*median, "o", ms=9, label="spatial median")
    ax.plot(*mean, "s", ms=8, label="mean")
    ax.set_aspect("equal")
    ax.legend()
    plt.savefig("spatial_median.png")
