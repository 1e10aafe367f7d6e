"""Slow, obvious versions of Earth's parts, and data to try them on."""

import itertools

import numpy as np
import pandas as pd

from windfirm.earth import Factor

MIRRORS = {"left": "right", "right": "left", "missing": "present", "in": "out"}


def factor_values(factor, X):
    x = X[:, factor.feature]
    inside = np.isin(np.nan_to_num(x, nan=-2), factor.levels)
    values = {
        "right": np.maximum(0, x - factor.knot),
        "left": np.maximum(0, factor.knot - x),
        "linear": x - factor.knot,
        "missing": np.isnan(x),
        "present": ~np.isnan(x),
        "in": inside,
        "out": ~inside,
    }
    return np.nan_to_num(values[factor.kind].astype(float))


def design(terms, X):
    ones = np.ones(len(X))
    return np.column_stack([np.prod([ones, *(factor_values(f, X) for f in t)], 0) for t in terms])


def rss(columns, y):
    return float(np.sum((y - columns @ np.linalg.lstsq(columns, y, rcond=1e-11)[0]) ** 2))


def best_step(terms, X, y, weight, categorical, max_degree, minspan=1, endspan=1):
    """Return the least RSS that one step from `terms` can reach, by trying every candidate."""
    root = np.sqrt(weight)[:, None]
    y, basis = y * root, design(terms, X) * root
    mirrors = [(*t[:-1], t[-1]._replace(kind=MIRRORS[t[-1].kind])) for t in terms[1:]]
    tolerance = 1e-3 * min(1, (300 / len(X)) ** 2)
    best = np.inf
    for parent, j in itertools.product({*terms, *mirrors}, range(X.shape[1])):
        if len(parent) >= max_degree or any(factor.feature == j for factor in parent):
            continue

        def column(*fields, parent=parent, j=j, **named):
            return design([(*parent, Factor(j, *fields, **named))], X) * root

        x = X[design([parent], X)[:, 0] != 0, j]
        if j in categorical:
            levels = np.unique(np.nan_to_num(x, nan=-2))
            for size in range(1, len(levels)):
                for subset in itertools.combinations(levels[1:], size):
                    best = min(best, rss(np.hstack([basis, column("in", levels=subset)]), y))
            continue
        straight = np.hstack([basis, column("missing"), column("linear")])
        best = min(best, rss(straight, y))
        x = np.sort(x[~np.isnan(x)])
        last = len(x) - 1 - endspan
        for knot in np.unique(x[endspan + (last - endspan) % minspan // 2 : last + 1 : minspan]):
            if min(np.sum(x < knot), np.sum(x > knot)) >= endspan:
                hinge = min(column("left", knot), column("right", knot), key=np.linalg.norm)
                if rss(straight, hinge) > tolerance * np.sum(hinge**2):
                    best = min(best, rss(np.hstack([straight, hinge]), y))
    return best


def backward_elimination(columns, y):
    """Return the columns in the order of a pruning trace, and each size's RSS."""
    kept, dropped, sums = list(range(columns.shape[1])), [], [rss(columns, y)]
    while len(kept) > 1:
        least, victim = min((rss(columns[:, [k for k in kept if k != j]], y), j) for j in kept[1:])
        kept.remove(victim)
        dropped.append(victim)
        sums.append(least)
    return [0, *dropped[::-1]], sums[::-1]


def mixed_table(n_rows, seed=0):
    """Return a table with a gappy number, a gappy category and a date, and a target on all."""
    random = np.random.default_rng(seed)
    size, age, days = random.random(n_rows), random.normal(40, 10, n_rows), random.random(n_rows)
    colour = random.choice(["red", "green", "blue", "None", None], n_rows)
    gap = random.random(n_rows) < 0.25
    y = 4 * abs(size - 0.4) * (1 + (colour == "red")) + np.where(
        gap, 3, np.maximum(age - 40, 0) / 5
    )
    y += 2 * pd.isna(colour) + 3 * np.maximum(days - 0.5, 0) + 0.1 * random.normal(size=n_rows)
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta((days * 1000).round(), "D")
    table = {"size": size, "age": np.where(gap, np.nan, age), "colour": colour, "when": when}
    return pd.DataFrame(table), y
