"""The picture of a robust fit and its outliers."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from windfirm.data.targets import to_array
from windfirm.estimator import Encoded
from windfirm.theilsen.estimator import TheilSenRegressor
from windfirm.theilsen.outliers import LIMIT

# More marks than this of one kind only hide each other, so an even sample is drawn.
MAX_POINTS = 20_000


def robust_fit(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Draw rows, a `TheilSenRegressor`'s fit, and the band outside which rows are outliers.

    With one number or date, y is drawn against it; otherwise against the fitted values.

    Parameters
    ----------
    model : TheilSenRegressor
        A fitted model.
    X, y : array or data frame, and array
        The training rows, or others.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import windfirm as wf
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 5, 70, 9]
    >>> ax = wf.plot.robust_fit(wf.TheilSenRegressor().fit(X, y), X, y)
    >>> ax.get_legend_handles_labels()[1]
    ['within 3 scales', 'inliers (4)', 'outliers (1)', 'fit']
    """
    if not isinstance(model, TheilSenRegressor):
        raise ValueError(f"robust_fit draws a TheilSenRegressor; got {type(model).__name__}")
    features = model._features(X)
    fitted, target = model.predict(Encoded(features)), to_array(y).astype(np.float64).ravel()
    if target.shape != fitted.shape:
        raise ValueError(f"X has {len(fitted)} rows, but y has {len(target)} values")
    column, *others = model.schema_.columns
    across, label = fitted, "fitted value"
    if not others and column.kind != "category":
        across, label = features[:, 0], column.name
        if column.kind == "date":
            across = (across * 1e6).astype("datetime64[us]")
    reach = LIMIT * model.scale_
    rounding = 1e-12 * (np.abs(fitted) + abs(model.intercept_))
    outside = np.abs(target - fitted) > np.maximum(reach, rounding)

    if ax is None:
        ax = plt.subplots(layout="constrained")[1]
    ends = [across.argmin(), across.argmax()]
    band = f"within {LIMIT:g} scales"
    ax.fill_between(
        across[ends], fitted[ends] - reach, fitted[ends] + reach, color="0.9", label=band
    )
    for name, chosen, marker in [("inliers", ~outside, "C0."), ("outliers", outside, "C3x")]:
        rows = np.flatnonzero(chosen)
        shown = rows[:: 1 + len(rows) // MAX_POINTS]
        ax.plot(across[shown], target[shown], marker, ms=4, label=f"{name} ({len(rows):,})")
    ax.plot(across[ends], fitted[ends], color="black", label="fit")
    ax.set_xlabel(label, parse_math=False)
    ax.set_ylabel(str(getattr(y, "name", None) or "y"), parse_math=False)
    ax.legend(loc="upper left")
    return ax
