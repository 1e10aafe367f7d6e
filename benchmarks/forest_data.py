"""Generated and real tables for the forest benchmarks."""

from pathlib import Path

import numpy as np

from benchmarks.case import Data

TABLES = Path(__file__).parents[2] / "shared" / "data" / "tables"
REGRESSION = {"california": "median_house_value", "diamonds": "price", "flights": "arr_delay"}
CLASSIFICATION = {
    "adult": "income",
    "letter": "lettr",
    "shuttle": "Class",
    "covertype": "Cover_Type",
}


def held_out(X, y, rows: int) -> Data:
    """Train on the first `rows`, and test on the others."""
    return {"X": X[:rows], "y": y[:rows], "X_test": X[rows:], "y_test": y[rows:]}


def friedman(rows: int, features: int, test: int = 10_000, dtype=np.float32) -> Data:
    random = np.random.default_rng(0)
    X = random.random((rows + test, features), dtype)
    a, b, c, d, e = (X[:, i % features].astype(float) for i in range(5))
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return held_out(X, y + random.normal(size=len(y)), rows)


def clusters(rows: int, features: int, classes: int, test: int = 10_000) -> Data:
    from sklearn.datasets import make_classification

    informative = min(20, features - 2)
    X, y = make_classification(
        rows + test,
        features,
        n_informative=informative,
        n_classes=classes,
        flip_y=0.05,
        random_state=0,
    )
    return held_out(X.astype(np.float32), y, rows)


def web_search(rows: int, test: int = 10_000) -> Data:
    """Rows shaped like MSLR-WEB10K: counts, flags, ratios, heavy tails, and five levels."""
    random = np.random.default_rng(0)
    hidden = random.standard_normal((8, rows + test), np.float32)
    X = np.empty((rows + test, 136), np.float32)
    for j in range(136):
        signal = 0.7 * hidden[j % 7] + 0.7 * random.standard_normal(len(X), np.float32)
        X[:, j] = [
            np.floor(np.exp(signal)),
            signal > 1,
            1 / (1 + np.exp(-signal)),
            np.floor(np.exp(3 + 2 * signal)),
            np.maximum(signal, 0) * 10,
        ][j % 5]
    relevance = hidden[0] + 0.5 * hidden[1] * (hidden[2] > 0) + 0.3 * hidden[3] + 1.5 * hidden[7]
    y = np.digitize(relevance, np.quantile(relevance, [0.52, 0.84, 0.973, 0.992]))
    return held_out(X, y.astype(float), rows)


def words(rows: int, vocabulary: int, classes: int) -> Data:
    """Sparse counts of 60 words a row, some of which depend on the class."""
    from scipy import sparse

    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows + 2000)
    drawn = (vocabulary ** random.random((len(y), 60))).astype(np.int32)
    drawn[:, :6] = (drawn[:, :6] + 997 * y[:, None]) % vocabulary
    starts = np.arange(0, drawn.size + 1, 60, dtype=np.int32)
    X = sparse.csr_matrix((np.ones(drawn.size, np.float32), drawn.ravel(), starts))
    X.sum_duplicates()
    return held_out(X, y, rows)


def read(name: str):
    """Return a real table's features as they are, and its target, in a fixed random order."""
    import pandas as pd

    X = pd.read_csv(TABLES / f"{name}.csv.gz").sample(frac=1, random_state=0)
    return X, X.pop((REGRESSION | CLASSIFICATION)[name]).to_numpy()


def table(name: str) -> Data:
    """A real table as numbers that every peer takes: codes for text, and -1 for a gap."""
    X, y = read(name)
    for column in X.select_dtypes(exclude="number"):
        X[column] = X[column].factorize(sort=True)[0]
    y = y.astype(float) if name in REGRESSION else np.unique(y, return_inverse=True)[1]
    return held_out(np.ascontiguousarray(X.fillna(-1), np.float32), y, len(y) * 3 // 4)
