"""Move the coefficient of a level that has settled on its outliers.

A level's rows are few, so outliers can be most of them although they are not most of the data.
Reweighting cannot leave such a fit, because the level's good rows have no weight in it.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.simd.double import Floats
from windfirm.theilsen.bisquare import REACH, Fit, weigh
from windfirm.theilsen.columns import INTERCEPT, find_residuals
from windfirm.theilsen.design import Design


class Level(NamedTuple):
    """Rows of the sample, and the change of coefficients that adds 1 to their fit alone."""

    rows: Any
    direction: Floats


def find_levels(design: Design) -> list[Level]:
    """Return a level for each two-valued column, and a baseline for each run of disjoint ones."""
    columns = design.columns[:-1]
    centred = design.terms.feature[0] == INTERCEPT
    low, high = columns.min(axis=1), columns.max(axis=1)
    is_high = columns == high[:, None]
    two_valued = (low < high) & (is_high | (columns == low[:, None])).all(axis=1)
    levels: list[Level] = []
    baselines: list[Level] = []
    for j in np.flatnonzero(two_valued & (centred | (low == 0))):
        direction = np.zeros(len(columns))
        direction[0] = -low[j] / (high[j] - low[j])
        direction[j] = 1 / (high[j] - low[j])
        levels.append(Level(is_high[j], direction))
        if centred:
            if not baselines or (is_high[j] & ~baselines[-1].rows).any():
                baselines.append(Level(np.ones(columns.shape[1], bool), np.eye(1, len(columns))[0]))
            baselines[-1] = Level(
                baselines[-1].rows & ~is_high[j], baselines[-1].direction - direction
            )
    return [Level(np.flatnonzero(rows), direction) for rows, direction in baselines + levels]


def recentre_levels(design: Design, levels: list[Level], fit: Fit) -> Fit:
    """Shift each level to where its residuals are densest, if that lowers the loss."""
    plane, scale = fit
    residual = find_residuals(design.columns, plane[None])[0]
    for rows, direction in levels:
        own = residual[rows]
        if 3 * np.count_nonzero(np.abs(own) > REACH * scale) <= len(own):
            continue
        weight = np.ones(len(own)) if design.weight is None else design.weight[rows]
        order = np.argsort(own)
        mass = np.append(0.0, np.cumsum(weight[order]))
        ends = np.searchsorted(own[order], own[order] + 3 * scale, side="right")
        first = np.argmax(mass[ends] - mass[:-1])
        shift = own[order[(first + ends[first] - 1) // 2]]
        if weigh(own - shift, weight, scale)[2] < weigh(own, weight, scale)[2] * (1 - 1e-9):
            plane = plane + shift * direction
            residual[rows] -= shift
    return Fit(plane, scale)
