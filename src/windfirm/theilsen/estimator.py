"""The Theil–Sen regressor as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from windfirm.estimator import Estimator, lazy_rows
from windfirm.median.spatial import STOPPING, warn_unfinished
from windfirm.parameters import FLAG, NONE, among, check_parameters, number, whole
from windfirm.runtime import root_seed
from windfirm.storage.checks import is_array, require
from windfirm.text import printable
from windfirm.theilsen.design import count_rows
from windfirm.theilsen.fitting import Settings, fit_theil_sen
from windfirm.theilsen.series import SECONDS

_ALLOWED = {
    "fit_intercept": FLAG,
    "refine": FLAG | among("auto"),
    "max_subpopulation": number(1) | among("auto"),
    "n_subsamples": whole(1) | NONE,
    **STOPPING,
}


class TheilSenRegressor(RegressorMixin, Estimator):
    """Linear regression that outliers do not drag along.

    With one feature, the slope is the exact median over all pairs of rows. With several, the
    slopes are the spatial median of the planes through small subsets of rows. The intercept is
    the median residual. The fit does not depend on the units of the columns.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    max_subpopulation : int or "auto", default="auto"
        If there are more subsets than this, this many are drawn at random. "auto" is 10 for
        each row and at least 10,000; fewer for each row when there are many features, and
        10,000 with ``refine=True``.
    n_subsamples : int, optional
        The rows in a subset. The default, one for each coefficient, is the most robust; all
        rows give least squares.
    max_iter : int, default=300
        The most passes for the spatial median.
    tol : float, default=1e-3
        The tolerance of the spatial median, as a share of the subsets' spread.
    refine : bool or "auto", default="auto"
        True continues to a fit that withstands 40% outliers in y, or 30% scattered leverage
        points, at about 95% efficiency. False is the classical estimator. "auto" keeps the
        classical fit unless the refined one explains the bulk of the rows clearly better.
    random_state : int, RandomState or Generator, optional
        Fixes the draws. The model does not depend on threads or workers.
    n_jobs : int, optional
        The number of local threads; all cores by default. An active Dask client is used instead.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_coefficients,)
        One for each number or date (a second), and one for each level of a text column. A
        column that depends on earlier ones gets 0, as does a text column's commonest level.
    coef_names_ : list of str
        What each coefficient belongs to, as ``"name"`` or ``"name=level"``.
    intercept_ : float
    refined_ : bool
        Whether the coefficients are those of the refined fit.
    scale_ : float
        The standard deviation of the errors, estimated without the outliers.
    outlier_mask_ : ndarray of bool of shape (n_samples,)
        The training rows that lie more than 3 `scale_` from the fit.
    breakdown_ : float
        The approximate share of arbitrary outliers that the classical fit withstands.
    n_iter_ : int
        The passes that the spatial median took.
    n_subpopulation_ : int
        The number of subsets taken into account.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set when X has column names.

    Examples
    --------
    >>> from windfirm import TheilSenRegressor
    >>> model = TheilSenRegressor().fit([[0], [1], [2], [3], [4]], [1, 3, 5, 70, 9])
    >>> model.coef_, model.intercept_
    (array([2.]), 1.0)
    >>> model.outlier_mask_
    array([False, False, False,  True, False])
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        max_subpopulation: int | float | str = "auto",
        n_subsamples: int | None = None,
        max_iter: int = 300,
        tol: float = 1e-3,
        refine: bool | str = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.max_subpopulation = max_subpopulation
        self.n_subsamples = n_subsamples
        self.max_iter = max_iter
        self.tol = tol
        self.refine = refine
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, data frame or Dask collection of shape (n_samples, n_features)
            Numbers; a data frame may also hold dates and text.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            A subset counts by the product of its rows' weights.
        """
        settings = self._settings()
        with self._training(X, y, sample_weight) as data:
            rng = np.random.default_rng(root_seed(self.random_state))
            result = fit_theil_sen(data, settings, rng)
            median, size, self.n_subpopulation_ = result.votes
            self.coef_, self.intercept_ = result.coef, result.intercept
            self.refined_, self.scale_ = result.refined, float(result.scale)
            self.outlier_mask_ = result.outliers
            self.n_iter_ = median.passes
            n_rows = count_rows(data)
            self.breakdown_ = 1 - (0.5 ** (1 / size) * (n_rows - size + 1) + size - 1) / n_rows
        if not median.converged:
            warn_unfinished(self.tol, self.max_iter)
        return self

    @lazy_rows
    def predict(self, X: Any) -> Any:
        """Predict y. A level not seen in training counts as the commonest one."""
        X = self._features(X)
        coef, prediction = self.coef_, self.intercept_
        if any(column.levels for column in self.schema_.columns):
            counts = self.schema_.n_levels
            firsts = np.cumsum(np.maximum(counts, 1)) - np.maximum(counts, 1)
            for j in np.flatnonzero(counts):
                effects = np.append(coef[firsts[j] : firsts[j] + counts[j]], 0.0)
                prediction = prediction + effects[X[:, j].astype(np.intp)]
            coef = np.where(counts, 0.0, coef[firsts])
        # einsum widens float32 piece by piece, where a product would copy all of X.
        return prediction + (X @ coef if X.dtype == np.float64 else np.einsum("ij,j->i", X, coef))

    @property
    def coef_names_(self) -> list[str]:
        self._check_fitted()
        return [
            name
            for column in self.schema_.columns
            for name in [f"{column.name}={level}" for level in column.levels] or [column.name]
        ]

    def summary(self) -> str:
        """Describe the fit and list its coefficients."""
        names = ["(intercept)", *map(printable, self.coef_names_)]
        width, mask = max(map(len, names)), self.outlier_mask_
        lines = [
            f"Theil–Sen regression, {'refined' if self.refined_ else 'classical'}, "
            f"from {self.n_subpopulation_:,} subsets",
            f"scale {self.scale_:.6g}; {mask.sum():,} of {len(mask):,} rows are outliers",
            "",
        ]
        dates = {printable(column.name) for column in self.schema_.columns if column.kind == "date"}
        for name, value in zip(names, [self.intercept_, *self.coef_], strict=True):
            unit = f" a second, {value * SECONDS['year']:.6g} a year" if name in dates else ""
            lines.append(f"{name:<{width}}  {value: .6g}{unit}")
        return "\n".join(lines)

    def _settings(self) -> Settings:
        check_parameters(vars(self), _ALLOWED)
        most, size, refine = self.max_subpopulation, self.n_subsamples, self.refine
        return Settings(
            bool(self.fit_intercept),
            None if most == "auto" else int(most),
            None if size is None else int(size),
            int(self.max_iter),
            float(self.tol),
            refine if refine == "auto" else bool(refine),
        )

    def _check_state(self) -> None:
        require(is_array(self.coef_, np.float64, len(self.coef_names_)), "coef_")
        require(is_array(self.outlier_mask_, np.bool_, None), "outlier_mask_")
        kinds = {"intercept_": float, "scale_": float, "breakdown_": float, "refined_": bool}
        for name, kind in (kinds | {"n_iter_": int, "n_subpopulation_": int}).items():
            require(isinstance(getattr(self, name), kind), name)
