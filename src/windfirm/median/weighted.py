"""Medians and quantiles along the last axis, where integer weights act as repeats."""

from typing import Any

import numpy as np

from windfirm.simd.double import Floats

# Sums of weights that differ by less than this share are taken as equal.
ROUNDING = 1e-13


def median(values: Floats, weight: Floats | None = None) -> Any:
    """Return the middle value, or the mean of the two between which the weight divides."""
    if weight is None:
        half, odd = divmod(values.shape[-1], 2)
        parted = np.partition(values, half)
        upper = parted[..., half]
        return 1.0 * upper if odd else 0.5 * parted[..., :half].max(axis=-1) + 0.5 * upper
    ordered, mass = accumulate(values, weight)
    return 0.5 * reach(ordered, mass, 0.5 - ROUNDING) + 0.5 * reach(ordered, mass, 0.5 + ROUNDING)


def accumulate(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return the sorted values and their running weight."""
    order = np.argsort(values)
    weight = weight[order] if weight.ndim == 1 else np.take_along_axis(weight, order, -1)
    return np.take_along_axis(values, order, -1), np.cumsum(weight, axis=-1)


def reach(ordered: Floats, mass: Floats, share: float) -> Any:
    """Return the first value at which the running weight reaches `share` of the whole."""
    position = (mass < share * mass[..., -1:]).sum(axis=-1, keepdims=True)
    return np.take_along_axis(ordered, position, -1)[..., 0]


def spread_evenly(weight: Floats, count: int) -> Any:
    """Pick `count` rows at even steps of weight, so that heavy rows repeat."""
    mass = np.cumsum(weight)
    return np.searchsorted(mass, (np.arange(count) + 0.5) * (mass[-1] / count))
