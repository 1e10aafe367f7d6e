"""Sort the rows of each feature into bins: between candidate knots, or by level.

A row's code holds its bin in the high bits, and its place between two knots in the rest.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.terms import MISSING_LEVEL
from windfirm.jit import OutMatrix, OutVector, kernel, routine
from windfirm.runtime import Spread
from windfirm.scaling import unit_scale

WIDE = 256  # past this many features, a coarser grid keeps the search's memory down
_NUMBER_SHIFT, _MOST_KNOTS = 23, 511  # missing numbers take the bin after the last knot's
_LEVEL_SHIFT, _MOST_LEVELS = 16, 65_535
_MANY_LEVELS = 64
_RARE_ROWS = 5
_LEAST_SORTED, _MOST_SORTED = 2**18, 2**22  # values at a time


class Bins(NamedTuple):
    """How one feature was binned."""

    size: int
    knots: NDArray[np.float64]  # empty for a category
    exact: bool = True  # whether every value is a knot
    level_bins: NDArray[np.intp] = np.zeros(0, np.intp)  # from MISSING_LEVEL up

    @property
    def shift(self) -> int:
        """The number of a code's bits below the bin."""
        return _LEVEL_SHIFT if len(self.level_bins) else _NUMBER_SHIFT


def bin_features(
    X: NDArray[Any],
    rows: NDArray[np.intp] | None,
    categories: Sequence[bool],
    wide: bool,
    spread: Spread,
) -> tuple[NDArray[np.uint32], list[Bins]]:
    """Return the codes of the chosen rows, with a row for each feature, and the bins."""
    codes = np.empty((X.shape[1], len(X if rows is None else rows)), np.uint32)
    limits = (127, 40) if wide else (_MOST_KNOTS, 96)
    step = max(1, _LEAST_SORTED // len(X), min(_MOST_SORTED // len(X), len(codes) // 4))

    def bin_some(start: int) -> list[Bins]:
        columns = _transposed(X[:, start : start + step])
        columns = columns if rows is None else columns.take(rows, axis=1)
        ordered, sizes = np.sort(columns), np.empty((len(columns), 2), np.int64)
        _bin_numbers(columns, ordered, *limits, sizes, codes[start : start + step])
        return [
            _bin_levels(columns[j], codes[start + j])
            if categories[start + j]
            else Bins(n_knots, ordered[j, :n_knots].copy(), n_knots == n_values)
            for j, (n_knots, n_values) in enumerate(sizes.tolist())
        ]

    return codes, [bins for some in spread(bin_some, range(0, len(codes), step)) for bins in some]


def _transposed(X: NDArray[Any]) -> NDArray[np.float64]:
    """Copy in blocks of rows, so that a row-major X passes through the cache once."""
    out = np.empty(X.shape[::-1])
    for start in range(0, len(X), 4096):
        out[:, start : start + 4096] = X[start : start + 4096].T
    return out


def _bin_levels(x: NDArray[np.float64], codes: NDArray[np.uint32]) -> Bins:
    """Give each level a bin; among many levels, those too rare to learn from share one."""
    places = np.where(x == x, x - MISSING_LEVEL, 0).astype(np.intp)
    counts = np.bincount(places)
    least = _RARE_ROWS if np.count_nonzero(counts) > _MANY_LEVELS else 1
    if len(counts) >= _MOST_LEVELS:
        least = max(least, np.sort(counts)[-_MOST_LEVELS] + 1)
    own = counts >= least
    n_own = int(np.count_nonzero(own))
    level_bins = np.where(own, np.cumsum(own) - 1, np.where(counts > 0, n_own, -1))
    bins = Bins(int(level_bins.max()) + 1, np.zeros(0), True, level_bins)
    codes[:] = (level_bins << bins.shift)[places]
    return bins


def scaled_knots(bins: Bins) -> NDArray[np.float64]:
    """Return the knots in units in which their squares can neither overflow nor vanish."""
    knots = bins.knots
    return knots * unit_scale(knots.item(-1) - knots.item(0)) if len(knots) else knots


@kernel
def _bin_numbers(
    columns: OutMatrix[np.float64],
    ordered: OutMatrix[np.float64],
    most_exact: int,
    n_quantiles: int,
    sizes: OutMatrix[np.int64],
    codes: OutMatrix[np.uint32],
) -> None:
    """Move each feature's knots to the front of its sorted values, and encode its rows.

    The knots are all distinct values, or their quantiles and ever closer towards both ends.
    """
    for j in range(len(columns)):
        values, n_values = ordered[j], 0
        for i in range(len(values)):
            if values[i] == values[i] and (n_values == 0 or values[i] != values[n_values - 1]):
                values[n_values] = values[i] + 0.0  # the sort may put either zero first
                n_values += 1
        stride = 1 if n_values <= most_exact else -(-n_values // n_quantiles)
        n_knots = rank = 0
        while rank < n_values:
            values[n_knots] = values[rank]
            n_knots += 1
            rank += max(1, min(stride, rank // 2, (n_values - 1 - rank) // 3))
        sizes[j, 0], sizes[j, 1] = n_knots, n_values
        _encode(columns[j], values[:n_knots], codes[j])


@routine
def _encode(
    x: OutVector[np.float64], knots: OutVector[np.float64], codes: OutVector[np.uint32]
) -> None:
    n_knots, steps = len(knots), 1 << _NUMBER_SHIFT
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
            found[i] = (low << _NUMBER_SHIFT) | fraction
