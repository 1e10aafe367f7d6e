"""Check a loaded model before any kernel indexes with it."""

import math
from typing import Any

import numpy as np

from windfirm.data import Schema
from windfirm.earth.forward import ForwardTrace
from windfirm.earth.intervals import Noise
from windfirm.earth.pruning import PruningTrace
from windfirm.earth.rules import IMPORTANCES
from windfirm.earth.terms import KINDS, MISSING_LEVEL, Factor
from windfirm.storage.checks import is_array, require

_MOST_TABLE_CELLS = 2**26


def check_array(value: Any, shape: tuple[int, ...], name: str, dtype: Any = np.float64) -> None:
    """Require an array of this shape and type."""
    require(is_array(value, dtype, *shape), name)


def check_terms(terms: Any, schema: Schema, name: str) -> None:
    """Require the intercept, then products of factors that suit their columns."""
    require(isinstance(terms, list) and terms and all(type(t) is tuple for t in terms), name)
    require(terms[0] == () and all(terms[1:]), name)
    cells = len(terms) * max(map(len, terms))
    for term in terms:
        require(all(_sound(factor, schema) for factor in term), name)
        require(len({factor.feature for factor in term}) == len(term), name)
        cells += sum(max(factor.levels, default=0) // 64 for factor in term)
    require(cells <= _MOST_TABLE_CELLS, name)


def check_traces(forward: Any, pruning: Any, schema: Schema) -> None:
    """Require traces that describe the same terms."""
    require(isinstance(forward, ForwardTrace) and isinstance(forward.stop_reason, str), "trace")
    require(isinstance(pruning, PruningTrace), "trace")
    check_terms(forward.terms, schema, "forward_trace_")
    shape = (len(forward.terms),)
    held_out = [] if pruning.cv_mse is None else [pruning.cv_mse]
    for errors in (forward.mse, forward.gcv, pruning.mse, pruning.gcv, *held_out):
        check_array(errors, shape, "trace")
    check_array(forward.step, shape, "forward_trace_", np.int64)
    check_array(pruning.order, shape, "pruning_trace_", np.int64)
    require(np.array_equal(np.sort(pruning.order), np.arange(*shape)), "pruning_trace_")
    require(type(pruning.selected) is int and 1 <= pruning.selected <= shape[0], "pruning_trace_")


def check_importances(importances: Any, n_features: int) -> None:
    """Require every measure, for every feature."""
    require(isinstance(importances, dict) and set(importances) == set(IMPORTANCES), "importances_")
    for values in importances.values():
        check_array(values, (n_features,), "importances_")


def check_noise(noise: Any, n_outputs: int, schema: Schema) -> None:
    """Require a model of the noise for each output."""
    require(isinstance(noise, Noise) and isinstance(noise.quantiles, np.ndarray), "noise_")
    check_terms(noise.terms, schema, "noise_")
    check_array(noise.coefficients, (len(noise.terms), n_outputs), "noise_")
    check_array(noise.floor, (n_outputs,), "noise_")
    check_array(noise.quantiles, (max(noise.quantiles.size // n_outputs, 2), n_outputs), "noise_")


def _sound(factor: Any, schema: Schema) -> bool:
    if not isinstance(factor, Factor):
        return False
    feature, kind, knot, low, high, levels = factor
    if not (type(feature) is int and 0 <= feature < len(schema.columns)):
        return False
    n_levels = len(schema.columns[feature].levels)
    return (
        isinstance(kind, str)
        and kind in KINDS
        and all(isinstance(value, float) and math.isfinite(value) for value in (knot, low, high))
        and type(levels) is tuple
        and bool(levels) == bool(n_levels) == (kind in ("in", "out"))
        and all(type(i) is int and (0 <= i < n_levels or i == MISSING_LEVEL) for i in levels)
    )
