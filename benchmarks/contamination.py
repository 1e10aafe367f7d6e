"""Coefficient error against contamination, for windfirm and five other linear fits.

    python -m benchmarks.contamination [--cache FOLDER] [--picture FILE]

Needs Rscript with robustbase. The other fits take many minutes; --cache keeps their errors.
The exit status is 1 if windfirm misses a target within its stated limits.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn import linear_model

import windfirm as wf

N_SETS = 50
N_ROWS = 400
FEATURES = (2, 10, 20)
PERCENTS = (0, 10, 20, 30, 40)
# Each kind, and the most contamination up to which the targets hold.
KINDS = {
    "gross outliers in y": 40,
    "outliers within 5 sd": 40,
    "scattered leverage": 30,
    "dummies, outliers in y": 40,
    "tight leverage cluster": 0,
}
REFINED, DEFAULT = "windfirm, refine=True", "windfirm, default"
OURS = {
    REFINED: lambda: wf.TheilSenRegressor(refine=True, random_state=0, n_jobs=1),
    DEFAULT: lambda: wf.TheilSenRegressor(random_state=0, n_jobs=1),
}
PEERS = {
    "least squares": linear_model.LinearRegression,
    "Huber": linear_model.HuberRegressor,
    "RANSAC": lambda: linear_model.RANSACRegressor(random_state=0),
}
SLOW_PEER = "scikit-learn Theil–Sen"


def make_set(kind, n_features, percent, seed, n_rows=N_ROWS):
    """Return X, y and the true intercept and slopes. The errors are standard normal."""
    rng = np.random.default_rng([seed, n_features, percent])
    X = rng.normal(size=(n_rows, n_features))
    if kind.startswith("dummies"):
        n_levels = n_features // 2 + 1
        shares = np.linspace(2, 1, n_levels)
        level = rng.choice(n_levels, n_rows, p=shares / shares.sum())
        X[:, : n_levels - 1] = level[:, None] == np.arange(1, n_levels)
    truth = rng.choice([-1, 1], n_features + 1) * rng.uniform(1, 3, n_features + 1)
    y = truth[0] + X @ truth[1:] + rng.normal(size=n_rows)
    count = n_rows * percent // 100
    if kind == "outliers within 5 sd":
        y[:count] = truth[0] + X[:count] @ truth[1:] + rng.uniform(3, 5, count)
    elif kind == "scattered leverage":
        X[:count] = rng.normal(0, 10, (count, n_features))
    elif kind == "tight leverage cluster":
        X[:count] = rng.normal(0, 0.1, (count, n_features))
        X[:count, 0] += 10
        y[:count] = truth[0] + X[:count] @ truth[1:] + rng.normal(20, 0.1, count)
    else:
        y[:count] += rng.uniform(10, 50, count)
    return X, y, truth


def error_of(make, sets):
    """The root-mean-square error of the intercept and slopes."""
    errors = []
    for X, y, truth in sets:
        model = make().fit(X, y)
        model = getattr(model, "estimator_", model)
        errors.append(np.append(model.intercept_, model.coef_) - truth)
    return float(np.sqrt(np.mean(np.square(errors))))


def lmrob_error(sets):
    """Sets on which lmrob fails are left out, in its favour."""
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "sets"), Path(folder, "coefficients")
        np.array([np.vstack([X.T, y]) for X, y, _ in sets]).tofile(given)
        script = Path(__file__).parent / "r" / "lmrob_sets.R"
        shape = map(str, (len(sets), *sets[0][0].shape))
        subprocess.run(["Rscript", script, given, found, *shape], check=True)
        errors = np.fromfile(found).reshape(len(sets), -1) - [truth for *_, truth in sets]
    return float(np.sqrt(np.nanmean(np.square(errors))))


def peer_errors(sets):
    with warnings.catch_warnings(action="ignore"):
        errors = {name: error_of(make, sets) for name, make in PEERS.items()}
        errors["R lmrob"] = lmrob_error(sets)

        # This one takes longer than all the others together, so it gets every set only where
        # the first five leave it a chance of being the best.
        def make():
            return linear_model.TheilSenRegressor(random_state=0)

        slow = error_of(make, sets[:5])
        errors[SLOW_PEER] = slow if slow > 1.25 * min(errors.values()) else error_of(make, sets)
    return errors


def cell_sets(kind, n_features, percent):
    return [make_set(kind, n_features, percent, seed) for seed in range(N_SETS)]


def cached_peer_errors(kind, n_features, percent, cache):
    if percent == 0 and not kind.startswith("dummies"):
        kind = "clean"
    kept = cache / f"{kind} {n_features} {percent}.json"
    if not kept.exists():
        kept.write_text(json.dumps(peer_errors(cell_sets(kind, n_features, percent))))
    return json.loads(kept.read_text())


def draw(results, path):
    import matplotlib.pyplot as plt

    figure, grid = plt.subplots(
        len(FEATURES), len(KINDS), figsize=(13, 7.5), sharex=True, sharey=True, layout="constrained"
    )
    styles = {REFINED: {"color": "black", "lw": 2}, DEFAULT: {"color": "black", "ls": ":", "lw": 2}}
    for row, n_features in zip(grid, FEATURES, strict=True):
        row[0].set_ylabel(f"RMS error, {n_features} features")
        for ax, (kind, limit) in zip(row, KINDS.items(), strict=True):
            cells = [results[kind, n_features, percent] for percent in PERCENTS]
            for name in cells[0]:
                ax.plot(
                    PERCENTS, [cell[name] for cell in cells], label=name, **styles.get(name, {})
                )
            ax.axvspan(limit, PERCENTS[-1], color="0.93", zorder=0)
            ax.set_yscale("log")
    for top, bottom, kind in zip(grid[0], grid[-1], KINDS, strict=True):
        top.set_title(kind)
        bottom.set_xlabel("contamination (%)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    figure.savefig(path, dpi=80)


def main(cache, picture):
    results, missed = {}, False
    print(f"{'kind':24} features   %  {'best other fit':22} error  refine=True  default")
    for kind, limit in KINDS.items():
        for n_features in FEATURES:
            for percent in PERCENTS:
                peers = cached_peer_errors(kind, n_features, percent, cache)
                sets = cell_sets(kind, n_features, percent)
                ours = {name: error_of(make, sets) for name, make in OURS.items()}
                results[kind, n_features, percent] = peers | ours
                best = min(peers, key=peers.get)
                refined, default = ours[REFINED] / peers[best], ours[DEFAULT] / peers[best]
                met = refined <= (1.3 if "within" in kind and percent else 1.2) and default <= 2
                missed |= not met and percent <= limit
                print(
                    f"{kind:24} {n_features:8} {percent:3}  {best:22} {peers[best]:5.3f} "
                    f"{refined:11.2f}x {default:7.2f}x",
                    "(beyond the limits)" if percent > limit else "" if met else "MISSED",
                    flush=True,
                )
    draw(results, picture)
    return int(missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--picture", default="contamination.png")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (options.cache or Path(scratch)).mkdir(exist_ok=True)
        sys.exit(main(options.cache or Path(scratch), options.picture))
