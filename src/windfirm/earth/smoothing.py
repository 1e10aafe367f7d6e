"""Round the corners of hinges, for a continuous first derivative (Friedman 1991, section 3.7)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from windfirm.earth.terms import Factor, Term

_HINGES = ("left", "right")


def smooth(terms: Sequence[Term], extents: Mapping[int, tuple[float, float, float]]) -> list[Term]:
    """Put side knots midway to the next knot of the terms on the same features, or to the end."""
    knots: dict[tuple[frozenset[int], int], set[float]] = defaultdict(set)
    for term in terms:
        for factor in term:
            if factor.kind in _HINGES:
                knots[_features(term), factor.feature].add(factor.knot)

    def rounded(factor: Factor, term: Term) -> Factor:
        if factor.kind not in _HINGES:
            return factor
        knot, (least, _, greatest) = factor.knot, extents[factor.feature]
        if knot == least:
            return factor._replace(kind="linear")
        others = knots[_features(term), factor.feature]
        below = max((other for other in others if other < knot), default=least)
        above = min((other for other in others if other > knot), default=greatest)
        return factor._replace(low=below / 2 + knot / 2, high=above / 2 + knot / 2)

    return [tuple(rounded(factor, term) for factor in term) for term in terms]


def _features(term: Term) -> frozenset[int]:
    return frozenset(factor.feature for factor in term)
