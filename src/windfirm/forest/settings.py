"""Check a forest's parameters, and turn them into numbers for the data at hand."""

import math
from numbers import Integral
from typing import Any

from windfirm.forest.state import Rules
from windfirm.parameters import (
    FLAG,
    NONE,
    Allowed,
    among,
    check_parameters,
    fraction,
    number,
    whole,
)

UNLIMITED = 2**31 - 1
LOGARITHMIC = ("poisson", "entropy", "log_loss")

_SHARE = fraction(lambda value: value <= 1, "a fraction in (0, 1]")
_ALLOWED = {
    "n_estimators": whole(1),
    "max_depth": whole(1) | NONE,
    "min_samples_split": whole(2) | _SHARE,
    "min_samples_leaf": whole(1) | fraction(lambda value: value < 1, "a fraction in (0, 1)"),
    "min_weight_fraction_leaf": number(0, 0.5),
    "max_features": among("sqrt", "log2") | whole(1) | _SHARE | NONE,
    "max_leaf_nodes": whole(2) | NONE,
    "min_impurity_decrease": number(0),
    "max_samples": whole(1) | fraction(lambda v: v <= UNLIMITED, "a positive fraction") | NONE,
    "class_weight": among("balanced", "balanced_subsample")
    | Allowed(lambda v: isinstance(v, dict | list), "a dict, or a list with one for each output")
    | NONE,
    "oob_score": FLAG | Allowed(callable, "a scoring function"),
    **dict.fromkeys(("bootstrap", "warm_start", "quantiles"), FLAG),
    "ccp_alpha": Allowed(
        number(0, 0).test,
        "0, since cost-complexity pruning is not offered (min_impurity_decrease limits trees)",
    ),
    "monotonic_cst": Allowed(NONE.test, "None, since monotonic constraints are not offered"),
}


def check_settings(forest: Any) -> None:
    """Refuse, by name, a parameter that is wrong whatever the data."""
    check_parameters(vars(forest), {"criterion": among(*forest._criteria), **_ALLOWED})
    if forest.oob_score and not forest.bootstrap and forest.max_samples is None:
        raise ValueError("oob_score needs rows left out; set bootstrap=True or max_samples")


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
