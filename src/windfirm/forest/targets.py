"""Turn y and class weights into what the kernels read."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.forest.encoding import SURVEYED_ROWS, offsets, starts
from windfirm.forest.state import Targets
from windfirm.jit import Vector, kernel
from windfirm.scaling import unit_scale

_PIECE = 1 << 14
_NO_LABELS, _NO_VALUES = np.empty(0, np.int32), np.empty(0, np.float32)


class Answers(NamedTuple):
    """How to read what leaves hold: column `c` is `stored / scale + offset[c]`."""

    criterion: str
    scalar: bool  # a leaf holds one number, not a class or a row of a table
    quantiles: bool
    offset: NDArray[np.float64]
    scale: float


def number_targets(y: Any, criterion: str, quantiles: bool) -> tuple[Targets, Answers]:
    """Encode regression targets, shifted where float32 would blur them."""
    y = y.reshape(len(y), -1)
    offset = np.zeros(y.shape[1])
    if criterion != "poisson":
        offset = offsets(y[:: -(-len(y) // SURVEYED_ROWS)], constants=True)
    elif y.min() < 0 or not y.any():
        raise ValueError(
            f"criterion='poisson' needs y to be 0 or more and not all 0, but y goes from "
            f"{y.min():g} to {y.max():g}; use criterion='squared_error'"
        )
    scale = unit_scale(np.maximum(y.max(axis=0) - offset, offset - y.min(axis=0)).max())
    values, step = np.empty(y.shape, np.float32), max(1, _PIECE // y.shape[1])
    for start in range(0, len(y), step):
        values[start : start + step] = (y[start : start + step] - offset) * scale
    targets = Targets(False, y.shape[1], _NO_LABELS, values.ravel())
    return targets, Answers(criterion, y.shape[1] == 1, quantiles, offset, scale)


def class_targets(y: Any, n_classes: list[int], criterion: str) -> tuple[Targets, Answers]:
    """Encode class indices: as they are for one output, and as indicators for several."""
    *first, width = starts(n_classes).tolist()
    answers = Answers(criterion, False, False, np.zeros(width), 1.0)
    if len(n_classes) == 1:
        return Targets(True, width, y.ravel(), _NO_VALUES), answers
    indicators = np.zeros((len(y), width), np.float32)
    np.put_along_axis(indicators, y + np.array(first), 1, axis=1)
    return Targets(False, width, _NO_LABELS, indicators.ravel()), answers


@kernel
def by_class(labels: Vector[np.int32], n_classes: int) -> NDArray[np.int32]:
    """Return the rows in the order of their labels, by a counting sort."""
    order, following = np.empty(len(labels), np.int32), np.zeros(n_classes + 1, np.int64)
    for label in labels:
        following[label + 1] += 1
    for label in range(n_classes):
        following[label + 1] += following[label]
    for row in range(len(labels)):
        order[following[labels[row]]] = row
        following[labels[row]] += 1
    return order


def some_rows(targets: Targets, rows: NDArray[np.intp]) -> Targets:
    """Return the targets of the given rows."""
    if targets.labelled:
        return targets._replace(labels=targets.labels[rows])
    return targets._replace(values=targets.values.reshape(-1, targets.width)[rows].ravel())


def balance(y: NDArray[np.int32], weight: NDArray[np.floating]) -> None:
    """Scale the weights in place, so that every class of every output has the same total."""
    pieces = [slice(start, start + _PIECE) for start in range(0, len(y), _PIECE)]
    outputs, n_classes, factors = y.reshape(len(y), -1).T, int(y.max()) + 1, []
    for labels in outputs:
        totals: Any = sum(np.bincount(labels[rows], weight[rows], n_classes) for rows in pieces)
        share = math.fsum(totals) / np.count_nonzero(totals)
        factors.append(share / np.where(totals > 0, totals, share))
    for labels, factor in zip(outputs, factors, strict=True):
        for rows in pieces:
            weight[rows] *= factor[labels[rows]]


def class_factors(class_weight: Any, y: Any, classes: list[Any]) -> NDArray[np.float64]:
    """Return each row's factor under a dict of class weights, or a list of them."""
    from sklearn.utils.class_weight import compute_class_weight

    dicts = [class_weight] if isinstance(class_weight, dict) else class_weight
    if len(dicts) != len(classes) or not all(isinstance(each, dict) for each in dicts):
        raise ValueError(
            f"class_weight={class_weight!r} must be a list with one dict for each of the "
            f"{len(classes)} outputs"
        )
    factors = np.ones(len(y))
    for weights, names, labels in zip(dicts, classes, y.reshape(len(y), -1).T, strict=True):
        factors *= compute_class_weight(weights, classes=names, y=names)[labels]
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise ValueError(f"class_weight={class_weight!r} must hold finite numbers of 0 or more")
    return factors
