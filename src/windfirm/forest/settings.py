"""Check a forest's parameters, and turn them into numbers for the data at hand."""

import math
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from windfirm.forest.state import Rules

UNLIMITED = 2**31 - 1
LOGARITHMIC = ("poisson", "entropy", "log_loss")


def _refuse(forest: Any, name: str, allowed: str) -> NoReturn:
    raise ValueError(
        f"{name}={getattr(forest, name)!r} is not valid for {type(forest).__name__}; "
        f"it must be {allowed}"
    )


def _whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _between(value: Any, least: float, most: float) -> bool:
    return isinstance(value, Real) and least <= float(value) <= most


def _fraction(value: Any, most: float = 1) -> bool:
    return not isinstance(value, Integral) and _between(value, math.ulp(0), most)


def _flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _among(value: Any, *options: str) -> bool:
    return isinstance(value, str) and value in options


def check_parameters(forest: Any) -> None:
    """Refuse, by name, a parameter that is wrong whatever the data."""
    switch = _flag, "True or False"
    checks: dict[str, tuple[Any, str]] = {
        "n_estimators": (lambda v: _whole(v, 1), "an integer of 1 or more"),
        "criterion": (lambda v: _among(v, *forest._criteria), f"one of {forest._criteria}"),
        "max_depth": (lambda v: v is None or _whole(v, 1), "None or an integer of 1 or more"),
        "min_samples_split": (
            lambda v: _whole(v, 2) or _fraction(v),
            "an integer of 2 or more, or a fraction in (0, 1]",
        ),
        "min_samples_leaf": (
            lambda v: _whole(v, 1) or (_fraction(v) and v < 1),
            "an integer of 1 or more, or a fraction in (0, 1)",
        ),
        "min_weight_fraction_leaf": (lambda v: _between(v, 0, 0.5), "a number from 0 to 0.5"),
        "max_features": (
            lambda v: v is None or _among(v, "sqrt", "log2") or _whole(v, 1) or _fraction(v),
            "None, 'sqrt', 'log2', an integer of 1 or more, or a fraction in (0, 1]",
        ),
        "max_leaf_nodes": (lambda v: v is None or _whole(v, 2), "None or an integer of 2 or more"),
        "min_impurity_decrease": (lambda v: _between(v, 0, math.inf), "a number of 0 or more"),
        "max_samples": (
            lambda v: v is None or _whole(v, 1) or _fraction(v, UNLIMITED),
            "None, an integer of 1 or more, or a positive fraction",
        ),
        "class_weight": (
            lambda v: (
                v is None
                or isinstance(v, dict | list)
                or _among(v, "balanced", "balanced_subsample")
            ),
            "None, 'balanced', 'balanced_subsample', a dict, or a list with a dict for each output",
        ),
        "oob_score": (lambda v: _flag(v) or callable(v), "True, False or a scoring function"),
        "bootstrap": switch,
        "warm_start": switch,
        "quantiles": switch,
        "ccp_alpha": (
            lambda v: _between(v, 0, 0),
            "0, since cost-complexity pruning is not offered; min_impurity_decrease limits trees",
        ),
        "monotonic_cst": (lambda v: v is None, "None, since monotonic constraints are not offered"),
    }
    for name, (valid, allowed) in checks.items():
        if hasattr(forest, name) and not valid(getattr(forest, name)):
            _refuse(forest, name, allowed)
    if forest.oob_score and not forest.bootstrap and forest.max_samples is None:
        _refuse(forest, "oob_score", "False unless bootstrap=True or max_samples leaves rows out")


def _count(value: Any, n_rows: int) -> int:
    return min(int(value) if isinstance(value, Integral) else math.ceil(value * n_rows), UNLIMITED)


def rules_for(forest: Any, n_rows: int, n_features: int) -> Rules:
    """Return the rules for data of this shape."""
    wanted = forest.max_features
    if isinstance(wanted, str):
        wanted = int(math.sqrt(n_features) if wanted == "sqrt" else math.log2(n_features))
    elif not isinstance(wanted, Integral):
        wanted = n_features if wanted is None else int(wanted * n_features)
    min_leaf = _count(forest.min_samples_leaf, n_rows)
    return Rules(
        random=forest._random_thresholds,
        logarithmic=forest.criterion in LOGARITHMIC,
        positive=forest.criterion == "poisson",
        max_features=min(max(1, int(wanted)), n_features),
        max_depth=min(forest.max_depth or UNLIMITED, UNLIMITED),
        max_leaves=min(forest.max_leaf_nodes or 0, n_rows),
        min_split=max(_count(forest.min_samples_split, n_rows), 2 * min_leaf),
        min_leaf=min_leaf,
        min_weight=float(forest.min_weight_fraction_leaf),
        min_decrease=float(forest.min_impurity_decrease),
    )
