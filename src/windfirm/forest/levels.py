"""Give each tree its own order for the levels of each categorical column.

Ordering levels by their mean target would leak it where levels are many and small. Instead a
level's effect is drawn from its posterior in a random-effects model fitted to the tree's rows:
a column with no real effect gets a random order, and a strong effect gets its true order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.forest.encoding import Encoding
from windfirm.forest.reading import value_at
from windfirm.forest.state import Dense, Targets
from windfirm.jit import OutMatrix, OutVector, Vector, inline, kernel

WEIGHT, WEIGHT_SQUARED, SUM, SQUARES = range(4)


def order_levels(
    data: Dense,
    targets: Targets,
    weights: Any,
    encoding: Encoding,
    random: np.random.Generator,
    positions: NDArray[np.uint16],
) -> None:
    """Write each code's position among its column's, for a tree with these row weights."""
    first_level = encoding.first_level
    # Several classes or outputs become one number along a direction that differs between trees.
    direction = random.standard_normal(targets.width)
    effects = random.standard_normal(first_level[-1])
    rows, moments = np.flatnonzero(weights > 0), np.zeros((len(effects), 4))
    _sum_levels(data, targets, rows, weights, encoding.categorical, direction, moments)
    _draw_effects(first_level, moments, effects)
    column_start = np.repeat(first_level[:-1], np.diff(first_level))
    positions[np.lexsort((effects, column_start))] = np.arange(len(effects)) - column_start


@kernel
def _sum_levels(
    data: Dense,
    targets: Targets,
    rows: Vector[np.intp],
    weights: Vector[np.float32],
    columns: Vector[np.int32],
    direction: Vector[np.float64],
    moments: OutMatrix[np.float64],
) -> None:
    for row in rows:
        weight, target = np.float64(weights[row]), 0.0
        if targets.labelled:
            target = direction[targets.labels[row]]
        else:
            for c in range(targets.width):
                target += direction[c] * targets.values[row * np.int64(targets.width) + c]
        for column in columns:
            code = value_at(data, row, column)
            if code == code:
                level = data.first_level[column] + int(code)
                moments[level, WEIGHT] += weight
                moments[level, WEIGHT_SQUARED] += weight * weight
                moments[level, SUM] += weight * target
                moments[level, SQUARES] += weight * target * target


@kernel
def _draw_effects(
    first_level: Vector[np.int32], moments: OutMatrix[np.float64], effects: OutVector[np.float64]
) -> None:
    """Turn standard normal `effects` into draws from each level's posterior."""
    for i in range(len(first_level) - 1):
        mean, noise, signal = _variances(moments, first_level[i], first_level[i + 1])
        if signal > 0:
            for level in range(first_level[i], first_level[i + 1]):
                weight, trust, seen = moments[level, WEIGHT], 0.0, 0.0
                if weight > 0:
                    trust = signal / (signal + noise * moments[level, WEIGHT_SQUARED] / weight**2)
                    seen = moments[level, SUM] / weight - mean
                effects[level] = trust * seen + np.sqrt(signal * (1 - trust)) * effects[level]


@inline
def _variances(moments: Any, start: int, end: int) -> tuple[float, float, float]:
    """Estimate the mean and the variances within and between levels, by the method of moments."""
    weight = total = squares = explained = repeats = weight_squared = level_squared = 0.0
    for level in range(start, end):
        if moments[level, WEIGHT] > 0:
            weight += moments[level, WEIGHT]
            total += moments[level, SUM]
            squares += moments[level, SQUARES]
            explained += moments[level, SUM] ** 2 / moments[level, WEIGHT]
            repeats += moments[level, WEIGHT_SQUARED] / moments[level, WEIGHT]
            weight_squared += moments[level, WEIGHT_SQUARED]
            level_squared += moments[level, WEIGHT] ** 2
    if weight == 0 or level_squared >= weight**2:
        return 0.0, 0.0, 0.0
    between = explained - total**2 / weight
    # With one row a level nothing tells noise from signal; the levels are then few, and trusted.
    noise = max(squares - explained, 1e-9 * between) / max(weight - repeats, 1e-3 * weight)
    signal = (between - noise * (repeats - weight_squared / weight)) / (
        weight - level_squared / weight
    )
    return total / weight, noise, signal
