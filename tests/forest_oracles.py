"""Slow, obvious trees to test the forests against, and the data that they are tested on."""

import numpy as np
from scipy.special import xlogy

import windfirm as wf

REGRESSORS = [wf.RandomForestRegressor, wf.ExtraTreesRegressor]
CLASSIFIERS = [wf.RandomForestClassifier, wf.ExtraTreesClassifier]
FORESTS = REGRESSORS + CLASSIFIERS


def problem(forest, rows=200, features=5, seed=0):
    """Return X and a y that suits the class of forest."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features))
    y = X[:, 0] + X[:, 1] ** 2 + 0.3 * random.normal(size=rows)
    return X, np.digitize(y, [0, 1.5]) if forest in CLASSIFIERS else y


def indicators(y):
    """Return one column for each class of each output."""
    return np.hstack([c[:, None] == np.unique(c) for c in y.reshape(len(y), -1).T]).astype(float)


def loss(criterion, values, weight):
    """Return impurity times weight, summed over the columns of `values`."""
    mean = np.average(values, axis=0, weights=weight)
    if criterion in ("squared_error", "gini"):
        return np.sum(weight[:, None] * (values - mean) ** 2)
    deviance = np.sum(weight[:, None] * (xlogy(values, values) - xlogy(values, mean)))
    return deviance if criterion == "poisson" else deviance / np.log(2)


def possible_splits(X):
    """Yield, for every threshold and either side for missing values, the rows that go left."""
    for column in X.T:
        missing = np.isnan(column)
        for value in np.unique(column[~missing]):
            for left in (column <= value, (column <= value) | missing):
                if not left.all():
                    yield left


def rows_of_nodes(tree, X):
    """Return the rows that reach each node of a scikit-learn tree."""
    rows = {0: np.arange(len(X))}
    for node in np.flatnonzero(tree.children_left >= 0):
        values = X[rows[node], tree.feature[node]].astype(np.float32)
        left = np.where(
            np.isnan(values), tree.missing_go_to_left[node], values <= tree.threshold[node]
        )
        rows[tree.children_left[node]] = rows[node][left == 1]
        rows[tree.children_right[node]] = rows[node][left == 0]
    return rows


def words(forest):
    """Return all the forest's trees as bytes."""
    return [tree.tobytes() for grove in forest.groves_ for tree in grove.trees]
