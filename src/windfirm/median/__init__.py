"""The spatial median: the position with the least sum of distances to a set of points."""

from windfirm.median.spatial import spatial_median

__all__ = ["spatial_median"]
