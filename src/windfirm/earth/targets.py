"""Centre, scale and weight the outputs for least squares."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.scaling import unit_scale

# An output of weight 0 has no say in the terms, but still gets its coefficients.
_LEAST_WEIGHT = 1e-200
WIDEST_SPAN = 1e140


def middle(values: NDArray[Any]) -> NDArray[Any]:
    """Return the median of about a hundred evenly spaced rows, or NaN if they are all missing."""
    sample = values[:: max(1, len(values) // 100)].copy()
    sample.sort(axis=0)
    n_present = len(sample) if sample.ndim > 1 else sample.searchsorted(np.nan)
    return sample[n_present // 2]


class Targets(NamedTuple):
    """What a basis is fitted to. Rows of weight 0 are gone from `y` and `weight`."""

    y: NDArray[Any]  # (rows, outputs) numbers, or (rows,) class indices
    weight: NDArray[np.float64] | None
    rows: NDArray[np.intp] | None  # where those rows are in X, unless they are all of it
    shift: NDArray[np.float64]
    multiplier: NDArray[np.float64]
    scale: float  # the part of the multiplier that all outputs share

    @classmethod
    def of(
        cls,
        y: NDArray[Any],
        weight: NDArray[np.float64] | None,
        output_weight: NDArray[np.float64],
    ) -> "Targets":
        """Prepare `y`; `output_weight` sums to 1."""
        rows = None
        if weight is not None:
            if not weight.all():
                rows = np.flatnonzero(weight)
                y, weight = y[rows], weight[rows]
            even = weight.min() == weight.max()
            weight = None if even else np.maximum(weight / weight.max(), _LEAST_WEIGHT)
        shift, scale = np.zeros(len(output_weight)), 1.0
        if y.ndim == 2:
            span = float(y.max()) - float(y.min())
            if span and not 1 / WIDEST_SPAN < span < WIDEST_SPAN:
                raise ValueError(f"y spans {span:g}, too far from 1 to be squared; rescale it")
            shift, scale = middle(y), unit_scale(span)
        multiplier = scale * np.sqrt(np.maximum(output_weight, _LEAST_WEIGHT))
        return cls(y, weight, rows, shift, multiplier, scale)

    def select(self, X: NDArray[Any]) -> NDArray[Any]:
        """Return the rows of X that count."""
        return X if self.rows is None else X[self.rows]

    def output(self, index: int) -> NDArray[np.float64]:
        """Return one output, scaled. Classes are indicators; two classes need only the second."""
        if self.y.ndim == 2:
            values = self.y[:, index] - self.shift[index]
        else:
            values = self.y == (index if len(self.shift) > 1 else 1)
        return values * self.multiplier[index]
