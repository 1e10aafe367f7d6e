"""A node's random choices: its candidates, their cuts, and the luck that breaks their ties.

Each follows from the node's key and the candidate's turn, so it is the same whether lanes hold
the candidates of one node or one candidate of many nodes.
"""

from typing import Any

from windfirm.forest.state import Work
from windfirm.jit import inline
from windfirm.simd.chance import lane_shares, lanes_below
from windfirm.simd.loops import steps
from windfirm.simd.single import LANES, lane_numbers, load, splat, store, where, whole

# Scores differ from gains by up to this share, so that equal gains win equally often.
JITTER = 2.0**-16
# Each kind of choice has its own turns, from these on.
CUT, LUCK = 1 << 29, 1 << 30


@inline
def _swaps(keys: Any, turns: Any, n_features: int) -> Any:
    """Return the places that these turns of a shuffle take their features from."""
    return turns + lanes_below(keys, turns, whole(n_features) - turns)


@inline
def draw(work: Work, key: int, n_features: int, start: int, count: int) -> None:
    """Move `count` more features, chosen at random, to `work.features[start:]`."""
    for first in steps(start, start + count, LANES):
        store(work.swaps, 0, _swaps(whole(key), whole(first) + lane_numbers(), n_features))
        for i in steps(first, min(first + LANES, start + count), 1):
            j = work.swaps[i - first]
            work.features[i], work.features[j] = work.features[j], work.features[i]


@inline
def put_back(work: Work, n_features: int, count: int) -> None:
    """Undo the draws of `count` features, so that no node's candidates depend on another's."""
    cheap = n_features <= 2 * LANES * count
    for i in steps(0, 0 if cheap else count, 1):
        if work.features[i] >= count:
            work.features[work.features[i]] = work.features[i]
    for k in steps(0, n_features if cheap else count, LANES):
        store(work.features, k, lane_numbers() + whole(k))


@inline
def draw_in_lanes(work: Work, keys: Any, n_features: int, turn: int) -> Any:
    """Return the feature that `draw` gives each key, by following the earlier turns' swaps back."""
    places = _swaps(keys, whole(turn), n_features)
    store(work.swaps, turn * LANES, places)
    for back in steps(1, turn + 1, 1):
        moved = places == load(work.swaps, (turn - back) * LANES)
        places = where(moved, whole(turn - back), places)
    return places


@inline
def random_cuts(keys: Any, turns: Any, low: Any, high: Any) -> Any:
    """Draw thresholds from `low` up to, but not including, `high`."""
    cuts = low + lane_shares(keys, turns + whole(CUT)) * (high - low)
    return where(cuts < high, cuts, low)


@inline
def scores_of(keys: Any, turns: Any, gains: Any) -> Any:
    """Break the ties among gains. Adding as well as multiplying does so among gains of zero."""
    jitter = splat(1) + lane_shares(keys, turns + whole(LUCK)) * splat(JITTER)
    return (gains + splat(1e-30)) * jitter
