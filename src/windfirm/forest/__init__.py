"""Random forests and extremely randomised trees."""

from windfirm.forest.classifiers import ExtraTreesClassifier, RandomForestClassifier
from windfirm.forest.regressors import ExtraTreesRegressor, RandomForestRegressor

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
