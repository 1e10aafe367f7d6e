"""Score cuts from the sums on their left: squared error or Gini, Poisson deviance or entropy.

Gini is squared error on class indicators, and entropy is Poisson deviance on them. Gains are
falls in impurity, with the node's weight and the range of its targets both scaled to 1.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.state import TOTAL, Node, Rules, Work
from windfirm.jit import inline, routine
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import shifted
from windfirm.simd.single import LANES, exponent, greater, load, power_below, splat, where

# Below this share of a node's total, a float32 difference is rounding error.
RESOLUTION = 1e-6
# Scaling by one over both of these stays within float32.
LIGHTEST = NARROWEST = 2.0**-60


class Parents(NamedTuple):
    """The node that each lane's cut divides. The means of its channels are in `Work`."""

    n_sums: int
    n_channels: int
    size: Any
    weight: Any
    spread: Any
    share: Any  # one over the weight
    unit: Any  # one over the weight and the spread


@inline
def parents_of(n_sums: int, n_channels: int, size: Any, weight: Any, spread: Any) -> Parents:
    """Work out once what all cuts of these nodes need."""
    share, unit = splat(1) / weight, splat(1) / (weight * greater(splat(NARROWEST), spread))
    return Parents(n_sums, n_channels, size, weight, spread, share, unit)


@inline
def in_all_lanes(node: Node) -> Parents:
    """Make one node the parent in every lane."""
    size, weight, spread = splat(node.end - node.start), splat(node.weight), splat(node.spread)
    return parents_of(node.n_sums, node.n_channels, size, weight, spread)


@inline
def gains(rules: Rules, work: Work, parents: Parents, at: int, stride: int, labelled: bool) -> Any:
    """Return the gains of the cuts whose first channel is at `work.left[at]`; -1 if forbidden."""
    if labelled:
        weight = load(work.left, at)
        for c in steps(1, parents.n_sums, 1):
            weight = weight + load(work.left, at + c * stride)
    else:
        weight = load(work.left, at + parents.n_sums * stride)
    left = greater(splat(1e-30), weight * parents.share)
    right = greater(splat(RESOLUTION), splat(1) - left)

    gain = splat(0)
    if rules.logarithmic:
        sums = shifted(work.left, at)
        sides = weight, left, right
        gain = _deviances(sums, stride, work.centre, work.mean, parents, sides, rules.positive)
    else:
        for c in steps(0, parents.n_sums, 1):
            expected = weight * load(work.centre, c * LANES)
            excess = (load(work.left, at + c * stride) - expected) * parents.unit
            gain = gain + excess * excess
        gain = gain / (left * right)

    if rules.min_weight > 0:
        gain = _at_least(gain, weight, parents.weight, rules.min_weight * work.scales[TOTAL])
    if rules.min_leaf > 1:
        count = weight if rules.even else load(work.left, at + (parents.n_channels - 1) * stride)
        gain = _at_least(gain, count, parents.size, np.float64(rules.min_leaf))
    return gain


@inline
def decrease(rules: Rules, weight: float, spread: float, gain: float) -> float:
    """Undo the scaling of a gain: the fall in impurity times the node's weight."""
    spread = max(spread, NARROWEST)
    return gain * weight * (spread if rules.logarithmic else spread * spread)


@inline
def _at_least(gain: Any, left: Any, total: Any, least: float) -> Any:
    return where((splat(least) <= left) & (left <= total - splat(least)), gain, splat(-1))


@routine
def _deviances(
    sums: Any, stride: int, centres: Any, means: Any, parents: Parents, sides: Any, positive: bool
) -> Any:
    """Sum over the channels. `sides` has the weight on the left, and both sides' shares."""
    never_inline()
    (weight, left, right), gain = sides, splat(0)
    for c in steps(0, parents.n_sums, 1):
        excess = (load(sums, c * stride) - weight * load(centres, c * LANES)) * parents.unit
        mean = load(means, c * LANES) / greater(splat(NARROWEST), parents.spread)
        on_left, on_right = left * mean, right * mean
        more = gain + _deviance(on_left, excess) + _deviance(on_right, splat(0) - excess)
        if positive:
            floor = mean * splat(2 * RESOLUTION)
            allowed = (floor < on_left + excess) & (floor < on_right - excess)
            more = where(allowed, more, splat(-1e30))
        gain = where(splat(0) < mean, more, gain)
    return gain


@inline
def _deviance(expected: Any, excess: Any) -> Any:
    """Return s log(s / expected) - excess for the sum s = expected + excess."""
    u = excess / expected
    ratio = greater(splat(1e-30), splat(1) + u)
    # The formula cancels where the excess is small, and its series does not.
    series = u * u * (splat(1 / 2) - u * (splat(1 / 6) - u * (splat(1 / 12) - u * splat(1 / 20))))
    return expected * where(u * u < splat(0.01), series, ratio * _logarithm(ratio) - u)


@inline
def _logarithm(x: Any) -> Any:
    scaled = x * splat(2**0.5)
    power = power_below(scaled)
    z = (x - power) / (x + power)
    square = z * z
    series = splat(2) + square * (splat(2 / 3) + square * (splat(2 / 5) + square * splat(2 / 7)))
    return exponent(scaled) * splat(0.6931471805599453) + z * series
