"""Check an estimator's parameters and turn them into the rules of one fit."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.data import Schema
from windfirm.earth.pairs import CATEGORY, LINEAR_ONLY, NUMBER
from windfirm.parameters import FLAG, NONE, Allowed, among, check_parameters, number, whole

IMPORTANCES = ("gcv", "rss", "nb_subsets")

_ALPHA = Allowed(number(1e-100, 1 - 1e-9).test, "a number strictly between 0 and 1")
_ALLOWED = {
    **dict.fromkeys(("max_terms", "max_kept_terms"), whole(1) | NONE),
    **dict.fromkeys(("max_degree", "fast_K", "fast_h"), whole(1)),
    "penalty": number(0) | NONE,
    "thresh": number(0, 1),
    **dict.fromkeys(("endspan", "minspan"), whole(-1) | NONE),
    **dict.fromkeys(("endspan_alpha", "minspan_alpha"), _ALPHA),
    **dict.fromkeys(("allow_linear", "enable_pruning", "smooth", "use_fast", "intervals"), FLAG),
    "feature_importance_type": Allowed(
        among(*IMPORTANCES).test, f"one of {IMPORTANCES}, all of which are in importances_"
    ),
    "cv": Allowed(
        lambda value: not isinstance(value, Integral) or int(value) >= 2,
        "at least 2 folds, a splitter or None",
    ),
}


class Rules(NamedTuple):
    """The settings of a fit, with every default worked out."""

    max_terms: int
    max_degree: int
    max_kept_terms: int
    penalty: float
    thresh: float
    stop_by_gcv: bool
    endspan: int
    adjust_endspan: bool  # whether it is Friedman's, and so adapts to the parent
    minspan: int  # 0 asks for Friedman's formula
    minspan_odds: float
    allow_linear: bool
    enable_pruning: bool
    smooth: bool
    fast_parents: int  # 0 searches every parent at every step
    fast_interval: int
    kinds: NDArray[np.int64]
    most_levels: int
    apart: tuple[frozenset[int], ...]  # no term has two features of one set
    alone: frozenset[int]  # features that never interact

    def gcv(self, mse: Any, n_terms: Any, n_rows: int) -> Any:
        """Generalised cross-validation; infinite once the terms have used up the rows."""
        spare = 1 - (n_terms + self.penalty * (n_terms - 1) / 2) / n_rows
        if isinstance(spare, float):
            return mse / spare**2 if spare > 0 else math.inf
        return np.divide(mse, spare.clip(0) ** 2, out=np.full(len(spare), np.inf), where=spare > 0)


def check_settings(values: Mapping[str, Any]) -> None:
    """Refuse a parameter of the wrong type or out of range."""
    check_parameters(values, _ALLOWED)
    if values["cv"] is not None and not values["enable_pruning"]:
        raise ValueError("cv chooses how far to prune; set enable_pruning=True or cv=None")


def make_rules(values: Mapping[str, Any], schema: Schema, n_rows: int) -> Rules:
    """Work out the defaults that depend on the data."""
    n_features = len(schema.columns)
    levels = schema.n_levels
    kinds = np.where(levels > 0, CATEGORY, NUMBER)
    for feature in _find(values["linvars"], schema, "linvars"):
        if kinds[feature] == CATEGORY:
            name = schema.columns[feature].name
            raise ValueError(f"linvars names the category {name!r}; only numbers can be linear")
        kinds[feature] = LINEAR_ONLY
    apart, alone = [], set[int]()
    for entry in _listed(values["forbid_interactions"]):
        group = _find(entry, schema, "forbid_interactions")
        if len(group) == 1:
            alone |= group
        else:
            apart.append(group)

    # A category counts as the indicator columns that it would otherwise take.
    n_columns = int(np.maximum(levels - 1, 1).sum())
    max_terms = min(values["max_terms"] or min(200, max(20, 2 * n_columns)) + 1, n_rows)
    endspan, minspan, penalty = values["endspan"], values["minspan"], values["penalty"]
    adjust_endspan = endspan in (None, -1)
    if adjust_endspan:
        endspan = 3 - math.log2(values["endspan_alpha"] / n_features)
    return Rules(
        max_terms=int(max_terms),
        max_degree=int(min(values["max_degree"], n_features, max_terms)),
        max_kept_terms=int(values["max_kept_terms"] or max_terms),
        penalty=float((2 if values["max_degree"] == 1 else 3) if penalty is None else penalty),
        thresh=float(values["thresh"]),
        stop_by_gcv=bool(values["thresh"] and values["enable_pruning"]) and values["cv"] is None,
        endspan=int(min(endspan, n_rows)),
        adjust_endspan=adjust_endspan,
        minspan=0 if minspan in (None, -1) else int(min(max(minspan, 1), n_rows)),
        minspan_odds=n_features / -math.log1p(-values["minspan_alpha"]),
        allow_linear=bool(values["allow_linear"]),
        enable_pruning=bool(values["enable_pruning"]),
        smooth=bool(values["smooth"]),
        fast_parents=int(values["fast_K"]) if values["use_fast"] else 0,
        fast_interval=int(values["fast_h"]),
        kinds=kinds,
        most_levels=int(levels.max()),
        apart=tuple(apart),
        alone=frozenset(alone),
    )


def find_feature(feature: Any, schema: Schema, parameter: str) -> int:
    """Return the position of a feature that is given by name or by position."""
    n_features = len(schema.columns)
    if isinstance(feature, int | np.integer) and not isinstance(feature, bool):
        if 0 <= feature < n_features:
            return int(feature)
    elif isinstance(feature, str) and feature in (names := schema.names):
        return names.index(feature)
    raise ValueError(
        f"{parameter} holds {feature!r}, which is not a feature; give a column name such as "
        f"{schema.columns[0].name!r} or a position from 0 to {n_features - 1}"
    )


def find_features(features: Any, schema: Schema, parameter: str) -> list[int]:
    """Return the positions of one feature or several."""
    return [find_feature(feature, schema, parameter) for feature in _listed(features)]


def _find(features: Any, schema: Schema, parameter: str) -> frozenset[int]:
    return frozenset(find_features(features, schema, parameter))


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
