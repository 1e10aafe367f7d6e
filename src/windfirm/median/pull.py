"""The kernel that sums how a block of points pulls on a trial position."""

import numpy as np

from windfirm.jit import Matrix, OutMatrix, OutVector, Strided, Vector, kernel
from windfirm.median.gram import TILE, add_gram
from windfirm.simd.double import (
    LANES,
    clip,
    gather,
    load,
    multiply_add,
    root,
    splat,
    store,
    total,
    zeros,
)
from windfirm.simd.memory import prefetch
from windfirm.simd.vectors import where

# Offsets are cut here so that their squares stay finite.
FAR = 1e150


@kernel
def sum_pull(
    points: Strided[np.float64],
    weight: Vector[np.float64],
    frame: Matrix[np.float64],
    zoom: float,
    radius: float,
    pull: OutVector[np.float64],
    curvature: OutMatrix[np.float64],
) -> tuple[float, float, float, float, int, bool]:
    """Sum the unit vectors from a trial position to the points into `pull`.

    `frame` holds the origin, the position after shifting and zooming, and the step that led
    there. Empty weights mean ones. Unless `curvature` is empty it receives the sum of
    ``weight * offset * offset.T / distance**3``.

    Returns what the step took off the sum of distances, the sum of inverse distances, the weight
    within `radius`, the nearest point's distance and row, and whether every value is finite.
    """
    n_points, width = points.shape
    # Whether rows or columns are contiguous, this touches each cache line of the next tile.
    row_step, column_step = points.strides[0] // 8, max(LANES, points.strides[1] // 8)
    curved = len(curvature) > 0
    stride = TILE if curved else LANES
    tile = zeros(max(width, len(curvature)) * stride)
    pulls = zeros(width * LANES)
    weights = zeros(TILE)
    nearest = zeros(2 * LANES)
    for lane in range(LANES):
        nearest[lane] = lane
    zero, one, far, near = splat(0.0), splat(1.0), splat(FAR), splat(radius)
    gain = closeness = resting = nearest_row = spoiled = zero
    nearest_distance = splat(np.inf)
    step_square = zero
    for j in range(width):
        step_square = step_square + splat(frame[2, j] * frame[2, j])

    for start in range(0, n_points, TILE):
        count = min(TILE, n_points - start)
        for i in range(count):
            weights[i] = weight[start + i] if len(weight) else 1.0
        for i in range(count, TILE):
            weights[i] = 0.0
        for i in range(0, count, LANES):
            slot = i if curved else 0
            square = along = gaps = zero
            for j in range(width):
                prefetch(points, (start + i + TILE) * row_step + j * column_step)
                values = gather(points, start + i, j)
                gaps = multiply_add(values, zero, gaps)
                shifted = values - splat(frame[0, j])
                offset = clip(multiply_add(shifted, splat(zoom), -splat(frame[1, j])), far)
                store(tile, j * stride + slot, offset)
                square = multiply_add(offset, offset, square)
                along = multiply_add(offset, splat(frame[2, j]), along)
            spoiled = spoiled + gaps
            mass = load(weights, i)
            distance = root(square)

            # A difference of squares keeps its digits where a difference of sums would not.
            change = along + along + step_square
            both = distance + root(where(zero < square + change, square + change, zero))
            gain = gain + where(zero < both, mass * change / both, zero)

            inverse = where(near < distance, one / distance, zero)
            strength = mass * inverse
            closeness = closeness + strength
            resting = resting + where(near < distance, zero, mass)
            counted = where(zero < mass, distance, nearest_distance)
            rows = load(nearest, 0) + splat(float(start + i))
            nearest_row = where(counted < nearest_distance, rows, nearest_row)
            nearest_distance = where(counted < nearest_distance, counted, nearest_distance)

            factor = root(strength) * inverse
            for j in range(width):
                offset = load(tile, j * stride + slot)
                store(pulls, j * LANES, multiply_add(offset, strength, load(pulls, j * LANES)))
                store(tile, j * stride + slot, offset * factor)
        if curved:
            add_gram(tile, count, curvature)

    for j in range(width):
        pull[j] = total(load(pulls, j * LANES))
    store(nearest, 0, nearest_distance)
    store(nearest, LANES, nearest_row)
    best = 0
    for lane in range(LANES):
        if nearest[lane] < nearest[best]:
            best = lane
    row, finite = int(nearest[LANES + best]), total(spoiled) == 0
    return total(gain), total(closeness), total(resting), nearest[best], row, finite
