"""Say which values a parameter may take, and refuse others by name."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Allowed:
    """Some values, and their description. `a | b` allows both."""

    test: Callable[[Any], Any]
    text: str

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(lambda v: self.test(v) or other.test(v), f"{self.text}, or {other.text}")


NONE = Allowed(lambda value: value is None, "None")
FLAG = Allowed(lambda value: isinstance(value, bool | np.bool_), "True or False")


def whole(least: int) -> Allowed:
    """Allow integers from `least` on."""
    return Allowed(lambda v: _is(v, Integral) and v >= least, f"an integer of {least} or more")


def number(least: float, most: float = math.inf) -> Allowed:
    """Allow finite numbers from `least` to `most`."""
    bounds = f"from {least} to {most}" if most < math.inf else f"of {least} or more"
    return Allowed(
        lambda v: _is(v, Real) and least <= v <= most and v < math.inf, f"a number {bounds}"
    )


def fraction(test: Callable[[Any], bool], text: str) -> Allowed:
    """Allow the positive numbers, other than integers, that pass `test`."""
    return Allowed(lambda v: _is(v, Real) and not _is(v, Integral) and v > 0 and test(v), text)


def among(*options: str) -> Allowed:
    """Allow these words."""
    listed = ", ".join(map(repr, options))
    text = f"one of {listed}" if len(options) > 1 else listed
    return Allowed(lambda value: isinstance(value, str) and value in options, text)


def check_parameters(values: Mapping[str, Any], allowed: Mapping[str, Allowed]) -> None:
    """Refuse the first of the `values` that is not allowed. Names in only one map are ignored."""
    for name, own in allowed.items():
        if name in values and not own.test(values[name]):
            raise ValueError(f"{name} must be {own.text}; got {values[name]!r}")


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
