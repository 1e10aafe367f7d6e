"""Describe basis functions as products of factors, and lay them out for kernels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MISSING_LEVEL = -2
"""Stands for a missing category in `Factor.levels`."""

# The shapes that kernels evaluate, and the fields that describe one factor to them.
END, HINGE, LINE, GAP, SUBSET, CUBIC, HINGE_SLOPE, LINE_SLOPE, CUBIC_SLOPE = range(9)
SHAPE, ROW, SIGN, KNOT, LOW, HIGH, SCALE = range(7)

KINDS = {
    "right": (HINGE, 1),
    "left": (HINGE, -1),
    "linear": (LINE, 1),
    "missing": (GAP, 1),
    "present": (GAP, -1),
    "in": (SUBSET, 1),
    "out": (SUBSET, -1),
}
_SLOPES = {HINGE: HINGE_SLOPE, LINE: LINE_SLOPE, CUBIC: CUBIC_SLOPE}


class Factor(NamedTuple):
    """One feature's part in a basis function.

    Attributes
    ----------
    feature : int
        The column of X.
    kind : str
        ``"right"`` is ``max(0, x - knot)``, ``"left"`` is ``max(0, knot - x)`` and ``"linear"``
        is ``x - knot``; all three are 0 where x is missing. ``"missing"``, ``"present"``,
        ``"in"`` and ``"out"`` (of `levels`) are 1 or 0.
    knot : float
        In the feature's own units.
    low, high : float
        If they differ, a cubic replaces the hinge's corner between them.
    levels : tuple of int
        Indices into the column's levels; -2 is a missing value.
    """

    feature: int
    kind: str
    knot: float = 0.0
    low: float = 0.0
    high: float = 0.0
    levels: tuple[int, ...] = ()

    @property
    def has_slope(self) -> bool:
        """Whether the factor changes with a number, as opposed to being 0 or 1."""
        return KINDS[self.kind][0] in _SLOPES


Term = tuple[Factor, ...]
"""A basis function. The empty product is the intercept."""


def features_of(terms: Iterable[Term]) -> list[int]:
    """Return the features that `terms` use, in order."""
    return sorted({factor.feature for term in terms for factor in term})


def with_room(array: NDArray[Any], used: int, limit: int) -> NDArray[Any]:
    """Return `array`, or a longer copy if its `used` rows fill it.

    Untouched rows take no memory, so a large step wastes little and seldom copies.
    """
    if used < len(array):
        return array
    longer = np.empty((max(used + 1, min(4 * used, limit)), *array.shape[1:]), array.dtype)
    longer[:used] = array
    return longer


class TermTable:
    """Terms as the two arrays that `evaluation.evaluate` reads."""

    def __init__(self, degree: int, capacity: int) -> None:
        self.factors = np.empty((max(capacity, 1), max(degree, 1), SCALE + 1))
        self.members = np.zeros(0, np.bool_)
        self.size = 0

    @classmethod
    def of(
        cls, terms: Sequence[Term], features: Sequence[int], slope_in: int | None = None
    ) -> "TermTable":
        """Tabulate `terms` over the columns `features`, or their derivatives in one feature."""
        table = cls(max(map(len, terms), default=0), len(terms))
        places = {feature: (row, 1.0) for row, feature in enumerate(features)}
        for term in terms:
            table.add(term, places, slope_in)
        return table

    def add(
        self, term: Term, places: Mapping[int, tuple[int, float]], slope_in: int | None = None
    ) -> int:
        """Append `term` and return its index; `places` gives each feature's row and scale."""
        self.factors = with_room(self.factors, self.size, 4 * self.size)
        entry = self.factors[self.size]
        if len(term) < len(entry):
            entry[len(term), SHAPE] = END
        for position, (feature, kind, knot, low, high, levels) in enumerate(term):
            shape, sign = KINDS[kind]
            if shape == SUBSET:
                low, high = self._add_levels(levels)
            elif shape == HINGE and low < high:
                shape = CUBIC
            if feature == slope_in:
                shape = _SLOPES[shape]
            row, scale = places[feature]
            entry[position] = shape, row, sign, knot, low, high, scale
        self.size += 1
        return self.size - 1

    def _add_levels(self, levels: tuple[int, ...]) -> tuple[int, int]:
        flags = np.zeros(max(levels) - MISSING_LEVEL + 1, np.bool_)
        flags[np.array(levels) - MISSING_LEVEL] = True
        self.members = np.concatenate([self.members, flags])
        return len(self.members) - len(flags), len(flags)
