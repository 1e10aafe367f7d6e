"""The best way to extend a parent with a feature, as read from a cache."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from windfirm.earth import hinges, subsets
from windfirm.earth.grid import Bins
from windfirm.earth.terms import MISSING_LEVEL


@dataclass(slots=True)
class Candidate:
    """A subset of levels, a knot, or with neither a plain line."""

    parent: int
    feature: int
    gain: float  # the fall in RSS
    straight_gain: float = 0.0  # the part of it that needs no knot
    new_present: bool = False  # whether the parent still needs its term for missing values
    new_line: bool = False
    knot: float | None = None
    left_is_smaller: bool = False
    between: tuple[float, float] | None = None  # the grid's neighbours, if rows lie between them
    levels: tuple[int, ...] = ()


def read_candidate(parent: int, feature: int, cache: NDArray[np.float64], bins: Bins) -> Candidate:
    """Describe what the last scoring of `cache` found."""
    head = cache[: hinges.HEAD].tolist()
    found = parent, feature, head[hinges.GAIN]
    if len(bins.level_bins):
        members = cache[hinges.HEAD :].reshape(bins.size, -1)[:, subsets.MEMBER] > 0
        levels = np.flatnonzero(members[bins.level_bins] & (bins.level_bins >= 0))
        return Candidate(*found, levels=tuple((levels + MISSING_LEVEL).tolist()))
    parts, b = int(head[hinges.NEW_PARTS]), int(head[hinges.BEST_BIN])
    straight = head[hinges.STRAIGHT_GAIN], bool(parts & 1), bool(parts & 2)
    if b < 0:
        return Candidate(*found, *straight)
    near = bins.knots[max(b - 1, 0) : b + 2].tolist()
    between = None if bins.exact else (near[0], near[-1])
    return Candidate(*found, *straight, near[min(b, 1)], b < head[hinges.MIDDLE], between)
