"""Multivariate adaptive regression splines."""

from windfirm.earth.classifier import EarthClassifier
from windfirm.earth.regressor import EarthRegressor
from windfirm.earth.terms import Factor

__all__ = ["EarthClassifier", "EarthRegressor", "Factor"]
