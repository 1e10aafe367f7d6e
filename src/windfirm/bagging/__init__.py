"""Bagging of any scikit-learn estimator, on threads or a cluster."""

from windfirm.bagging.estimators import BaggingClassifier, BaggingRanker, BaggingRegressor

__all__ = ["BaggingClassifier", "BaggingRanker", "BaggingRegressor"]
