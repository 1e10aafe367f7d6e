"""Score cuts from the sums on their left: squared error or Gini, Poisson deviance or entropy.

Gini is squared error on class indicators, and entropy is Poisson deviance on them. Gains are
falls in impurity, with the node's weight and the range of its targets both scaled to 1.
"""

from typing import Any

from windfirm.forest.state import TOTAL, Node, Rules, Work
from windfirm.jit import inline, routine
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import shifted
from windfirm.simd.single import exponent, greater, load, power_below, splat, where

# Below this share of a node's total, a float32 difference is rounding error.
RESOLUTION = 1e-6
# Scores differ from gains by up to this share, so that equal gains win equally often.
JITTER = 2.0**-16
# Scaling by one over both of these stays within float32.
LIGHTEST = NARROWEST = 2.0**-60


@inline
def gains(rules: Rules, work: Work, node: Node, at: int, stride: int, labelled: bool) -> Any:
    """Return the gains of the cuts whose first channel is at `work.left[at]`; -1 if forbidden."""
    if labelled:
        weight = load(work.left, at)
        for c in steps(1, node.n_sums, 1):
            weight = weight + load(work.left, at + c * stride)
    else:
        weight = load(work.left, at + node.n_sums * stride)
    left = greater(splat(1e-30), weight * splat(1 / node.weight))
    right = greater(splat(RESOLUTION), splat(1) - left)
    unit = splat(1 / (node.weight * max(node.spread, NARROWEST)))

    gain = splat(0)
    if rules.logarithmic:
        sums = shifted(work.left, at)
        sides = weight, left, right
        gain = _deviances(sums, stride, work.centre, work.mean, node, sides, rules.positive)
    else:
        for c in steps(0, node.n_sums, 1):
            excess = (load(work.left, at + c * stride) - weight * splat(work.centre[c])) * unit
            gain = gain + excess * excess
        gain = gain / (left * right)

    if rules.min_weight > 0:
        gain = _at_least(gain, weight, node.weight, rules.min_weight * work.scales[TOTAL])
    if rules.min_leaf > 1:
        count = weight if rules.even else load(work.left, at + (node.n_channels - 1) * stride)
        gain = _at_least(gain, count, float(node.end - node.start), float(rules.min_leaf))
    return gain


@inline
def decrease(rules: Rules, node: Node, gain: float) -> float:
    """Undo the scaling of a gain: the fall in impurity times the node's weight."""
    spread = max(node.spread, NARROWEST)
    return gain * node.weight * (spread if rules.logarithmic else spread * spread)


@inline
def _at_least(gain: Any, left: Any, total: float, least: float) -> Any:
    return where((splat(least) <= left) & (left <= splat(total - least)), gain, splat(-1))


@routine
def _deviances(
    sums: Any, stride: int, centres: Any, means: Any, node: Node, sides: Any, positive: bool
) -> Any:
    """Sum over the channels. `sides` has the weight on the left, and both sides' shares."""
    never_inline()
    (weight, left, right), spread, gain = sides, max(node.spread, NARROWEST), splat(0)
    unit, scale = splat(1 / (node.weight * spread)), splat(1 / spread)
    for c in steps(0, node.n_sums, 1):
        if means[c] > 0:
            excess = (load(sums, c * stride) - weight * splat(centres[c])) * unit
            mean = splat(means[c]) * scale
            on_left, on_right = left * mean, right * mean
            gain = gain + _deviance(on_left, excess) + _deviance(on_right, splat(0) - excess)
            if positive:
                floor = mean * splat(2 * RESOLUTION)
                allowed = (floor < on_left + excess) & (floor < on_right - excess)
                gain = where(allowed, gain, splat(-1e30))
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
