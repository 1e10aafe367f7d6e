"""Regression forests."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from windfirm.data import Dataset
from windfirm.estimator import lazy_rows
from windfirm.forest.base import Forest
from windfirm.forest.calibration import levels_to_ask
from windfirm.forest.prediction import by_blocks
from windfirm.forest.quantiles import draws_per_tree, pooled_quantiles
from windfirm.forest.state import Targets
from windfirm.forest.targets import Answers, number_targets


@dataclass(eq=False, repr=False, kw_only=True)
class ForestRegressor(RegressorMixin, Forest):
    """Base of the regression forests."""

    quantiles: bool = False

    _criteria: ClassVar[tuple[str, ...]] = ("squared_error", "poisson")

    @lazy_rows
    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return the mean of the trees' predictions, with a column for each of several outputs."""
        return self._shaped(self._means(X))

    def staged_predict(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """Yield the prediction of the first tree, of the first two, and so on."""
        return map(self._shaped, self._staged_means(X))

    @lazy_rows
    def predict_quantiles(self, X: Any, levels: ArrayLike = (0.05, 0.5, 0.95)) -> Any:
        """Return quantiles of y given X, from a forest fitted with `quantiles=True`.

        Parameters
        ----------
        X : array, sparse matrix, table or Dask collection of shape (n_samples, n_features)
        levels : float or sequence of floats from 0 to 1

        Returns
        -------
        array of shape (n_samples, n_outputs, n_levels)
            Without the axis of outputs if there is one, nor that of levels for a single float.
        """
        X = self._features(X)
        if not all(grove.answers.quantiles for grove in self.groves_):
            raise ValueError("predict_quantiles needs every tree to be fitted with quantiles=True")
        wanted = np.asarray(levels, np.float64)
        if wanted.ndim > 1 or not np.all((wanted >= 0) & (wanted <= 1)):
            raise ValueError(f"levels={levels!r} must be one or more numbers from 0 to 1")
        walkers = self._walkers()
        asked, draws = levels_to_ask(wanted.ravel(), walkers), draws_per_tree(walkers)
        size = self._n_trees * draws * self.n_outputs_
        found = by_blocks(pooled_quantiles, X, self.n_jobs, walkers, asked, draws, row_size=size)
        return self._shaped(found if wanted.ndim else found[..., 0])

    def _shaped(self, by_output: NDArray[np.float64]) -> NDArray[np.float64]:
        return by_output[:, 0] if self.n_outputs_ == 1 else by_output

    def _targets(self, data: Dataset) -> tuple[Targets, Answers]:
        return number_targets(data.y, self.criterion, bool(self.quantiles))

    def _keep_out_of_bag(self, means: Any, known: Any, y: Any) -> None:
        from sklearn.metrics import r2_score

        score = self.oob_score if callable(self.oob_score) else r2_score
        self.oob_prediction_ = self._shaped(means)
        self.oob_score_ = float(
            score(self._shaped(y.reshape(len(y), -1)), self.oob_prediction_[known])
        )


class RandomForestRegressor(ForestRegressor):
    """A random forest: each tree draws a bootstrap sample, and each node takes its best threshold.

    Columns may hold numbers, dates, categories or text, and missing values.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "poisson"}, default="squared_error"
    max_depth : int, optional
    min_samples_split, min_samples_leaf : int or float, default=2 and 1
        The fewest distinct rows to split, and to leave in a leaf; a float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the tree's weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default=1.0
        The features tried at each node; a float is a share of them.
    max_leaf_nodes : int, optional
        Grow best first, up to so many leaves.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, for which to split.
    bootstrap : bool, default=True
        Whether each tree draws rows with replacement.
    max_samples : int or float, optional
        The rows that each tree draws, without replacement unless `bootstrap`. At a quarter of the
        rows or less, the data need not fit on one worker.
    oob_score : bool or callable, default=False
        Score each row with the trees that did not draw it: by R², or by `oob_score(y, predicted)`.
    quantiles : bool, default=False
        Keep what `predict_quantiles` needs, and calibrate it with up to 32 more trees for each
        set of held-out rows. Other predictions do not change.
    warm_start : bool, default=False
        Let `fit` keep the trees, and add more up to `n_estimators`.
    random_state : int, RandomState or Generator, optional
        An integer gives the same forest on any number of threads or workers.
    n_jobs : int, optional
        Local threads; by default every core.
    verbose : bool or int, default=0
        Show a progress bar.
    ccp_alpha, monotonic_cst
        Accepted only at scikit-learn's defaults, 0.0 and None.

    Attributes
    ----------
    feature_importances_ : array of shape (n_features,)
    estimators_ : sequence of scikit-learn trees
    oob_score_ : float
    oob_prediction_ : array of shape (n_samples,) or (n_samples, n_outputs)
    n_outputs_, n_features_in_ : int
    feature_names_in_ : array of shape (n_features,)

    Examples
    --------
    >>> import windfirm as wf
    >>> X = [[i] for i in range(100)]
    >>> y = [0.0] * 50 + [8.0] * 50
    >>> wf.RandomForestRegressor(random_state=0).fit(X, y).predict([[10], [90]])
    array([0., 8.])
    """


@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised trees: each node takes the best of one random threshold a feature.

    Parameters and attributes are those of `RandomForestRegressor`, but `bootstrap` is False by
    default.

    Examples
    --------
    >>> import windfirm as wf
    >>> forest = wf.ExtraTreesRegressor(random_state=0).fit([[0], [1], [2]], [0.0, 1.0, 4.0])
    >>> forest.predict([[2]])
    array([4.])
    """

    bootstrap: bool = False

    _random_thresholds: ClassVar[bool] = True
