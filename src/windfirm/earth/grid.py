"""Sort the rows of each feature into bins: between candidate knots, or by level.

A row's code holds its bin in the high bits, and its place between two knots in the rest.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.targets import unit_scale
from windfirm.earth.terms import MISSING_LEVEL
from windfirm.jit import OutVector, kernel

MAX_BINS = 4095
WIDE = 256  # past this many features, a coarser grid keeps the search's memory down
_MANY_LEVELS = 64
_RARE_ROWS = 5
_TAIL_RATIO = 1.5


class Bins(NamedTuple):
    """How one feature was binned."""

    size: int
    knots: NDArray[np.float64]  # empty for a category
    level_bins: NDArray[np.intp]  # the bin of each level, from MISSING_LEVEL up
    exact: bool  # whether every value is a knot

    @property
    def shift(self) -> int:
        """The number of bits below the bin; missing numbers take one more bin."""
        return 32 - max(8, self.size.bit_length())


_NO_KNOTS, _NO_LEVELS = np.zeros(0), np.zeros(0, np.intp)


def bin_numbers(x: NDArray[np.float64], wide: bool, codes: NDArray[np.uint32]) -> Bins:
    """Bin at every distinct value, or at their quantiles and ever closer towards both ends."""
    values = np.sort(x)
    values = values[: _keep_distinct(values)]
    exact = len(values) <= (127 if wide else 511)
    knots = values.copy() if exact else values[_grid_ranks(len(values), 48 if wide else 192)]
    return bin_at(x, knots, exact, codes)


def bin_at(
    x: NDArray[np.float64], knots: NDArray[np.float64], exact: bool, codes: NDArray[np.uint32]
) -> Bins:
    """Bin between `knots`, which rise from the least value of x to the greatest."""
    bins = Bins(len(knots), knots, _NO_LEVELS, exact)
    _encode(x, knots, bins.shift, codes)
    return bins


def bin_levels(x: NDArray[np.float64], codes: NDArray[np.uint32]) -> Bins:
    """Give each level a bin; among many levels, those too rare to learn from share one."""
    places = np.where(x == x, x - MISSING_LEVEL, 0).astype(np.intp)
    counts = np.bincount(places)
    least = _RARE_ROWS if np.count_nonzero(counts) > _MANY_LEVELS else 1
    if len(counts) >= MAX_BINS:
        least = max(least, np.sort(counts)[-MAX_BINS] + 1)
    own = counts >= least
    n_own = int(np.count_nonzero(own))
    level_bins = np.where(own, np.cumsum(own) - 1, np.where(counts > 0, n_own, -1))
    bins = Bins(int(level_bins.max()) + 1, _NO_KNOTS, level_bins, True)
    codes[:] = (level_bins << bins.shift)[places]
    return bins


def scaled_knots(bins: Bins) -> NDArray[np.float64]:
    """Return the knots in units in which their squares can neither overflow nor vanish."""
    knots = bins.knots
    return knots * unit_scale(knots[-1] - knots[0]) if len(knots) else knots


@functools.lru_cache(maxsize=64)
def _grid_ranks(n_values: int, n_quantiles: int) -> NDArray[Any]:
    reach = math.log(2 * n_values / n_quantiles, _TAIL_RATIO)
    tail = _TAIL_RATIO ** np.linspace(0, reach, min(math.ceil(reach), n_quantiles // 6))
    ranks = np.concatenate(
        [np.linspace(0, n_values - 1, n_quantiles - 1), tail, n_values - 1 - tail]
    )
    return np.unique(ranks.round().astype(np.intp))


@kernel
def _keep_distinct(ordered: OutVector[np.float64]) -> int:
    count = 0
    for value in ordered:
        if value == value and (count == 0 or value != ordered[count - 1]):
            ordered[count] = value + 0.0  # the sort may put either zero first
            count += 1
    return count


@kernel
def _encode(
    x: OutVector[np.float64], knots: OutVector[np.float64], shift: int, codes: OutVector[np.uint32]
) -> None:
    n_knots, steps = len(knots), 1 << shift
    for start in range(0, len(x), 256):
        values, found = x[start : start + 256], codes[start : start + 256]
        for i in range(len(values)):
            found[i] = 0
        # Bisect a block in step, so that no row waits for another's comparison.
        span = n_knots
        while span > 1:
            half = np.uint32(span >> 1)
            for i in range(len(values)):
                found[i] += half * np.uint32(knots[found[i] + half] <= values[i])
            span -= span >> 1
        for i in range(len(values)):
            low, fraction = int(found[i]), 0
            if values[i] != values[i]:
                low = n_knots
            elif values[i] > knots[low]:
                along = (values[i] - knots[low]) / (knots[low + 1] - knots[low])
                # A fraction of 0 is kept for the rows that equal the knot.
                fraction = max(1, min(steps - 1, int(along * steps + 0.5)))
            found[i] = (low << shift) | fraction
