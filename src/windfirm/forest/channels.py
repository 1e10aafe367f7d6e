"""Describe a node's targets as channels, the sums that decide how good a split is."""

from typing import Any

import numpy as np

from windfirm.forest.state import TARGET, WEIGHT, Node, Rules, Targets, Work
from windfirm.jit import inline
from windfirm.simd.loops import steps
from windfirm.simd.single import (
    LANES,
    STRETCH,
    below,
    bits,
    greater,
    largest,
    load,
    lowest_bit,
    splat,
    store,
    sum_between,
    total_of,
    where,
)

GLANCE = 256


@inline
def describe(targets: Targets, rules: Rules, work: Work, start: int, end: int, key: int) -> Node:
    """Fill in the channels of the node that holds `work.rows[start:end]`."""
    size = end - start
    if targets.labelled:
        n_sums, weight, spread = _class_channels(rules, work, start, size)
        n_channels = n_sums
    else:
        n_sums, n_channels = targets.width, targets.width + 1
        weight = spread = 0.0
        for c in steps(0, n_sums, 1):
            attempts = 2 if size > GLANCE or rules.logarithmic else 1
            weight, reach = _output_channel(work, c, start, size, attempts)
            spread = max(spread, reach)
        _span(work, n_sums, 0, size, WEIGHT * work.stride + start, weight)
    if rules.min_leaf > 1 and not rules.even:
        place = (2 * work.n_carried - TARGET) * work.stride
        for j in steps(0, size, LANES):
            store(work.amounts, place + j, splat(1))
        _span(work, n_channels, 0, size, place, float(size))
        n_channels += 1
    return Node(start, end, n_sums, n_channels, weight, spread, key)


@inline
def note_means(work: Work, channel: int, pivot: Any, centre: Any) -> None:
    """Keep a channel's mean in each lane, given what was taken off its values and their mean."""
    store(work.centre, channel * LANES, centre)
    store(work.mean, channel * LANES, pivot + centre)


@inline
def _span(work: Work, channel: int, first: int, last: int, place: int, total: float) -> None:
    work.first[channel], work.last[channel] = first, last
    work.place[channel], work.total[channel] = place, total


@inline
def _class_channels(rules: Rules, work: Work, start: int, size: int) -> tuple[int, float, float]:
    """Give each class its own stretch of rows, which are grouped by class."""
    weights, labels = WEIGHT * work.stride + start, TARGET * work.stride + start
    n_classes, first, weight = 0, 0, 0.0
    for j in steps(0, size, LANES):
        if j + LANES < size and work.amounts[labels + j] == work.amounts[labels + j + LANES]:
            continue
        differ = load(work.amounts, labels + j) != load(work.amounts, labels + j + 1)
        ends = bits(below(size - j) & (differ | ~below(size - j - 1)))
        while ends:
            last, ends = j + lowest_bit(ends) + 1, ends & ends - 1
            total = float(last - first)
            if not rules.even:
                total = sum_between(work.amounts, weights + first, weights + last)
            _span(work, n_classes, first, last, weights, total)
            n_classes, first, weight = n_classes + 1, last, weight + total
    for c in steps(0, n_classes, 1):
        note_means(work, c, splat(0), splat(np.float32(work.total[c]) / np.float32(weight)))
    return n_classes, weight, 1.0


@inline
def _output_channel(
    work: Work, c: int, start: int, size: int, attempts: int
) -> tuple[float, float]:
    """Centre an output, so that float32 sums keep their digits; return the weight and its reach.

    The first row's value is a good enough centre for a small node. A second attempt takes the
    mean of the first rows.
    """
    weights, values = WEIGHT * work.stride + start, (TARGET + c) * work.stride + start
    place = (work.n_carried + c) * work.stride
    work.mean[c * LANES] = work.amounts[values]
    weight = total = reach = 0.0
    for attempt in steps(0, attempts, 1):
        pivot, farthest = work.mean[c * LANES], splat(0)
        weight = total = 0.0
        seen = size if attempt == attempts - 1 else min(size, GLANCE)
        for stretch in steps(0, seen, STRETCH):
            weight_sums = sums = splat(0)
            for j in steps(stretch, min(stretch + STRETCH, seen), LANES):
                inside = below(size - j)
                share = where(inside, load(work.amounts, weights + j), splat(0))
                centred = where(inside, load(work.amounts, values + j) - splat(pivot), splat(0))
                store(work.amounts, place + j, centred * share)
                weight_sums, sums = weight_sums + share, sums + centred * share
                farthest = greater(farthest, greater(centred, splat(0) - centred))
            weight += np.float64(total_of(weight_sums))
            total += np.float64(total_of(sums))
        reach = np.float64(largest(farthest))
        note_means(work, c, splat(pivot), splat(total / weight))
    _span(work, c, 0, size, place, total)
    return weight, reach
