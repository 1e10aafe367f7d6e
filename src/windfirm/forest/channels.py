"""Describe a node's targets as channels, the sums that decide how good a split is."""

import numpy as np

from windfirm.forest.lanes import LANES, load, splat, store
from windfirm.forest.state import Node, Rules, Targets, Work
from windfirm.jit import inline


@inline
def describe(targets: Targets, rules: Rules, work: Work, start: int, end: int) -> Node:
    """Fill in the channels of the node that holds `work.rows[start:end]`."""
    size = end - start
    if targets.labelled:
        n_sums, weight, spread = _class_channels(targets, work, start, size)
        n_channels, place = n_sums, size
    else:
        n_sums = targets.width
        weight, spread = _output_channels(targets, work, start, size)
        n_channels, place = n_sums + 1, (n_sums + 1) * (size + LANES)
    if rules.counting:
        for j in range(0, size, LANES):
            store(work.amounts, place + j, splat(1))
        _span(work, n_channels, size, place, size)
        n_channels += 1
    return Node(start, end, n_sums, n_channels, weight, spread)


@inline
def _span(work: Work, channel: int, size: int, place: int, total: float) -> None:
    work.first[channel] = 0
    work.last[channel] = size
    work.place[channel] = place
    work.total[channel] = total


@inline
def _class_channels(
    targets: Targets, work: Work, start: int, size: int
) -> tuple[int, float, float]:
    """Give each class its own stretch of rows, which are grouped by class."""
    previous = targets.labels[work.rows[start]]
    channel = 0
    weight = 0.0
    for j in range(size):
        row = work.rows[start + j]
        label = targets.labels[row]
        channel += int(label != previous)
        previous = label
        work.amounts[j] = work.weight[row]
        weight += np.float64(work.weight[row])
        work.last[channel] = j + 1
        work.total[channel] = weight
    first, before, inverse = 0, 0.0, 1 / weight
    for c in range(channel + 1):
        total = work.total[c] - before
        before = work.total[c]
        work.first[c], work.place[c], work.total[c] = first, 0, total
        work.centre[c] = work.mean[c] = total * inverse
        first = work.last[c]
    return channel + 1, weight, 1.0 if channel else 0.0


@inline
def _output_channels(targets: Targets, work: Work, start: int, size: int) -> tuple[float, float]:
    """Centre each output on the node's mean, so that float32 sums keep their digits."""
    weight = spread = 0.0
    for c in range(targets.width):
        place = (c + 1) * (size + LANES)
        low = high = targets.values[work.rows[start] * targets.width + c]
        weight = total = 0.0
        for j in range(size):
            row = work.rows[start + j]
            value = targets.values[row * targets.width + c]
            work.amounts[j] = work.weight[row]
            work.amounts[place + j] = value
            weight += np.float64(work.weight[row])
            total += np.float64(work.weight[row]) * np.float64(value)
            low, high = min(low, value), max(high, value)
        mean = total / weight
        work.mean[c] = mean
        for j in range(0, size, LANES):
            centred = load(work.amounts, place + j) - splat(mean)
            store(work.amounts, place + j, centred * load(work.amounts, j))
        rounding = mean - np.float64(work.mean[c])
        work.centre[c] = rounding
        _span(work, c, size, place, rounding * weight)
        spread = max(spread, np.float64(high - low))
    _span(work, targets.width, size, 0, weight)
    return weight, spread
