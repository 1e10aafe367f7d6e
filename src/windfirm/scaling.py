"""Bring numbers near 1 without changing a digit."""

import math


def unit_scale(size: float) -> float:
    """Return the power of two that brings `size` just below 1."""
    return math.ldexp(1.0, max(-1000, min(1000, -math.frexp(size)[1])))
