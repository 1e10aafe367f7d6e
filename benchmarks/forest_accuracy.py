"""Test errors of the forests and of scikit-learn's on the real tables, averaged over seeds.

Each seed splits the rows anew. A table with text is fitted twice: with the same integer codes for
both, and then with text as it is for windfirm and one-hot columns for scikit-learn.
"""

import argparse
import re

import numpy as np
import pandas as pd
from sklearn import ensemble

import windfirm as wf
from benchmarks.forest_data import CLASSIFICATION, REGRESSION, read


def errors(forest, X, y, options) -> np.ndarray:
    """Return the RMSE, or the share of wrong classes, for each seed."""
    found = []
    for seed in range(options.seeds):
        rows = np.random.default_rng(seed).permutation(len(y))[: options.rows]
        train, test = np.split(rows, [len(rows) * 3 // 4])
        model = forest(options.trees, random_state=seed, n_jobs=options.jobs)
        predicted = model.fit(X.iloc[train], y[train]).predict(X.iloc[test])
        if hasattr(model, "classes_"):
            found.append(np.mean(predicted != y[test]))
        else:
            found.append(np.sqrt(np.mean((predicted - y[test]) ** 2)))
    return np.array(found)


def versions(X: pd.DataFrame) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """Return our features and scikit-learn's, for each way to treat text."""
    text = X.select_dtypes(exclude="number")
    coded = X.assign(**{name: column.factorize(sort=True)[0] for name, column in text.items()})
    if text.empty:
        return {"numbers": (X, X)}
    return {"codes": (coded, coded), "text": (X, pd.get_dummies(X, dtype=np.float32))}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.forest_accuracy", description=__doc__
    )
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for tables")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=int, help="use at most so many rows of each table")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    print(
        "| Table | Columns | Forest | windfirm | scikit-learn | Change | Its seed noise | Holds |"
    )
    print("| --- " * 8 + "|")
    for table in filter(re.compile(options.pattern).search, REGRESSION | CLASSIFICATION):
        X, y = read(table)
        for columns, (given, encoded) in versions(X).items():
            for method in ("RandomForest", "ExtraTrees"):
                name = method + ("Regressor" if table in REGRESSION else "Classifier")
                ours = errors(getattr(wf, name), given, y, options).mean()
                theirs = errors(getattr(ensemble, name), encoded, y, options)
                change, noise = ours / theirs.mean() - 1, theirs.std(ddof=1) / theirs.mean()
                holds = "yes" if change <= max(0.01, noise) else "NO"
                print(
                    f"| {table} | {columns} | {method} | {ours:.4g} | {theirs.mean():.4g} "
                    f"| {change:+.1%} | {noise:.1%} | {holds} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
