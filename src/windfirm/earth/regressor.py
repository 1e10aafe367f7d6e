"""Multivariate adaptive regression splines as a scikit-learn regressor."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin

from windfirm.earth import state
from windfirm.earth.base import Earth
from windfirm.earth.documentation import documented
from windfirm.earth.driver import fit_model
from windfirm.earth.evaluation import combine
from windfirm.earth.intervals import Noise, fit_noise
from windfirm.earth.rules import check_settings
from windfirm.estimator import lazy_rows
from windfirm.storage.checks import require

_INTERVAL_FOLDS = 5


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class EarthRegressor(MultiOutputMixin, RegressorMixin, Earth):
    """Multivariate adaptive regression splines (Friedman 1991).

    A forward pass adds products of hinges, and a pruning pass drops those that do not pay. X may
    have missing values, dates and categories. Several outputs share one basis.

    Parameters
    ----------
    $PARAMETERS
    intervals : bool, default=False
        Also model the size of the errors, for `predict_interval`. This takes six more fits.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_terms)
        The coefficient of each term of `basis_`, the intercept first.
    $ATTRIBUTES
    noise_ : Noise or None
        The model behind `predict_interval`.

    Examples
    --------
    >>> import numpy as np
    >>> from windfirm import EarthRegressor
    >>> x = np.repeat(np.arange(11.0), 20)
    >>> model = EarthRegressor().fit(x[:, None], abs(x - 5))
    >>> sorted(model.get_feature_names_out())
    ['(Intercept)', 'h(5-x0)', 'h(x0-5)']
    >>> model.predict([[2.5], [12.0]]).round(6)
    array([2.5, 7. ])
    """

    intervals: bool = False

    _state_types = (*Earth._state_types, Noise)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        output_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), default=None
            Relative weights of the squared errors. A row of weight 0 is left out.
        output_weight : array-like of shape (n_outputs,), default=None
            Each output's say in the choice of terms.
        groups : array-like of shape (n_rows,), default=None
            Rows of one group stay in one fold, for `cv` and `intervals`.
        """
        check_settings(vars(self))
        with self._training(X, y, sample_weight) as data:
            outputs = data.y.reshape(data.n_rows, -1)
            problem = self._problem(data, outputs, _shares(output_weight, outputs.shape[1]))
            folds = self._folds(data, self.cv, groups)
            model = fit_model(problem, folds)
            self._store(model, model.coefficients)
            self.output_shape_ = data.y.shape[1:]
            self.noise_ = None
            if self.intervals:
                size = model.pruning.selected if folds else None
                folds = folds or self._folds(data, _INTERVAL_FOLDS, groups)
                self.noise_ = fit_noise(problem, folds, size)
        return self

    @lazy_rows
    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return a prediction for each row, shaped as `y` was."""
        return self._sums(X).reshape(-1, *self.output_shape_)

    @lazy_rows
    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray[np.float64]:
        """Return bounds that hold the share `coverage` of new targets; needs ``intervals=True``.

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, n_outputs, 2)
            The lower and the upper bound.
        """
        X = self._features(X, new_gaps=False)
        if self.noise_ is None:
            raise ValueError("predict_interval needs a model that was fitted with intervals=True")
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}")
        centre = combine(X, self.basis_, self.coef_.T, self.n_jobs)
        offsets = np.stack(self.noise_.offsets(X, coverage, self.n_jobs), axis=-1)
        return (centre[..., None] + offsets).reshape(-1, *self.output_shape_, 2)

    def _headings(self) -> list[str]:
        n_outputs = len(self.coef_)
        return [f"y{index}" for index in range(n_outputs)] if n_outputs > 1 else ["coefficient"]

    def _check_state(self) -> None:
        shape: Any = vars(self).get("output_shape_")
        require(type(shape) is tuple and len(shape) <= 1, "output_shape_")
        n_outputs = shape[0] if shape else 1
        require(type(n_outputs) is int and n_outputs > 0, "output_shape_")
        self._check_model(n_outputs)
        if (noise := vars(self).get("noise_", False)) is not None:
            state.check_noise(noise, n_outputs, self.schema_)


def _shares(output_weight: Any, n_outputs: int) -> NDArray[np.float64]:
    if output_weight is None:
        return np.full(n_outputs, 1 / n_outputs)
    weight = np.asarray(output_weight, np.float64)
    if weight.shape != (n_outputs,) or not (weight.min() >= 0 and 0 < weight.max() < np.inf):
        raise ValueError(
            f"output_weight needs {n_outputs} finite numbers, one an output, none negative and "
            f"not all 0; got {output_weight!r}"
        )
    weight = weight / weight.max()
    return weight / np.cumsum(weight)[-1]
