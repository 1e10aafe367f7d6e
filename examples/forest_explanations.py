"""Explain a forest: impurity importance, permutation importance and SHAP values side by side."""

import matplotlib.pyplot as plt
import numpy as np
import shap
from sklearn.datasets import load_diabetes
from sklearn.inspection import permutation_importance
from sklearn.model_selection import train_test_split

import windfirm as wf

X, y = load_diabetes(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
forest = wf.RandomForestRegressor(min_samples_leaf=5, random_state=0).fit(X_train, y_train)

# Permutation importance needs only `predict`. SHAP reads the trees, so it gets an export.
permuted = permutation_importance(forest, X_test, y_test, random_state=0).importances_mean
explained = shap.TreeExplainer(forest.to_sklearn())(X_test)
gap = explained.base_values + explained.values.sum(axis=1) - forest.predict(X_test)
print(f"test R² {forest.score(X_test, y_test):.2f}")
print(f"SHAP values add up to the predictions within {np.abs(gap).max():.0e}")

measures = {
    "share of the fall in impurity": forest.feature_importances_,
    "fall in test R² when shuffled": permuted,
    "mean absolute SHAP value": np.abs(explained.values).mean(axis=0),
}
order = np.argsort(forest.feature_importances_)
figure, axes = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")
for ax, (label, values) in zip(axes, measures.items(), strict=True):
    ax.barh(X.columns[order], values[order])
    ax.set_xlabel(label)
figure.savefig("forest_explanations.png", dpi=90)
