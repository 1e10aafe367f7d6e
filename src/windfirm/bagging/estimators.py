"""Bagging for regression, classification and ranking."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from windfirm.bagging.ensemble import Bagging
from windfirm.bagging.member import query_parameter
from windfirm.ranking import ndcg
from windfirm.ranking.queries import number_queries


class _OnRows(Bagging):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members, on the active Dask client if there is one.

        Parameters
        ----------
        X : array, sparse matrix, table or Dask collection
            Whatever the estimator accepts.
        y : array-like
            The target.
        sample_weight : array-like of shape (n_rows,), optional
            Passed on if the estimator's ``fit`` takes it; otherwise each row's chance
            of being drawn.
        """
        return self._fit(X, y, sample_weight)


class _OfNumbers(Bagging):
    def predict(self, X: Any) -> Any:
        """Give the mean of the members' predictions; lazily for a Dask collection."""
        return self._mean(X)

    def staged_predict(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """Yield the prediction of the first 1, 2, ... members."""
        return self._staged(X)


class BaggingRegressor(RegressorMixin, _OnRows, _OfNumbers):
    """The mean of clones of a regressor or pipeline, each fitted on its own sample.

    Parameters
    ----------
    estimator : estimator, optional
        By default scikit-learn's ``DecisionTreeRegressor``.
    {parameters}
    oob_prediction_ : ndarray
        With ``oob_score``; NaN in rows that every member drew.
    oob_score_ : float
        Its R².

    Examples
    --------
    >>> import numpy as np, windfirm as wf
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.arange(20.0)[:, None]
    >>> model = wf.BaggingRegressor(LinearRegression(), random_state=0).fit(X, 2 * X[:, 0])
    >>> model.predict([[50]]).round(6)
    array([100.])
    """

    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        from sklearn.tree import DecisionTreeRegressor

        return DecisionTreeRegressor()

    def _score_out_of_bag(self, mean: Any, y: Any, weight: Any, queries: Any, known: Any) -> None:
        from sklearn.metrics import r2_score

        self.oob_prediction_ = mean
        weight = None if weight is None else weight[known]
        self.oob_score_ = float(r2_score(y[known], mean[known], sample_weight=weight))


class BaggingClassifier(ClassifierMixin, _OnRows):
    """The mean probabilities, or the votes, of clones of a classifier or pipeline.

    Parameters
    ----------
    estimator : estimator, optional
        By default scikit-learn's ``DecisionTreeClassifier``.
    {parameters}
    classes_ : ndarray
        The labels, in the order of the columns of ``predict_proba``.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        With ``oob_score``; NaN in rows that every member drew.
    oob_score_ : float
        Its accuracy.

    Examples
    --------
    >>> import numpy as np, windfirm as wf
    >>> X, y = np.arange(20)[:, None], ["low"] * 10 + ["high"] * 10
    >>> wf.BaggingClassifier(random_state=0).fit(X, y).predict([[0], [19]]).tolist()
    ['low', 'high']
    """

    def predict(self, X: Any) -> Any:
        """Give the most probable class; lazily for a Dask collection."""
        classes: Any = getattr(self, "classes_", None)
        return self._mean(X, lambda chances: classes[chances.argmax(axis=1)])

    def predict_proba(self, X: Any) -> Any:
        """Give each class's mean probability, or its share of the votes."""
        return self._mean(X)

    def predict_log_proba(self, X: Any) -> Any:
        """Give the logarithm of :meth:`predict_proba`."""
        return self._mean(X, _log)

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Yield the prediction of the first 1, 2, ... members."""
        return (self.classes_[chances.argmax(axis=1)] for chances in self._staged(X))

    def staged_predict_proba(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """Yield the probabilities of the first 1, 2, ... members."""
        return self._staged(X)

    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier()

    def _score_out_of_bag(self, mean: Any, y: Any, weight: Any, queries: Any, known: Any) -> None:
        self.oob_decision_function_ = mean
        right = mean[known].argmax(axis=1) == y[known]
        self.oob_score_ = float(np.average(right, None, None if weight is None else weight[known]))


class BaggingRanker(_OfNumbers):
    """The mean score of clones of a regressor or ranker, each fitted on whole queries.

    Parameters
    ----------
    estimator : estimator, optional
        A regressor, by default scikit-learn's ``HistGradientBoostingRegressor``; or a
        ranker whose ``fit`` takes query sizes as ``group``, as ``LGBMRanker`` does, or
        query ids as ``groups``; or a pipeline that ends in either.
    {parameters}
    oob_prediction_ : ndarray
        With ``oob_score``; NaN in queries that every member drew.
    oob_score_ : float
        Its NDCG@5.

    Examples
    --------
    >>> import numpy as np, windfirm as wf
    >>> from sklearn.linear_model import Ridge
    >>> y, groups = np.arange(30) % 3, np.arange(30) // 3
    >>> X = (y + 10 * groups)[:, None]
    >>> wf.BaggingRanker(Ridge(), random_state=0).fit(X, y, groups=groups).score(X, y, groups)
    1.0
    """

    # Under metadata routing, searches and pipelines pass the query ids without being asked.
    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__score: ClassVar = {"groups": True}

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit the members, on the active Dask client if there is one.

        Parameters
        ----------
        X : array, sparse matrix, table or Dask collection
            Whatever the estimator accepts.
        y : array-like of shape (n_rows,)
            Relevance labels.
        groups : array-like of shape (n_rows,)
            The query id of each row, in any order.
        sample_weight : array-like of shape (n_rows,), optional
            Passed on to the estimator.
        """
        return self._fit(X, y, sample_weight, groups)

    def score(self, X: Any, y: Any, groups: Any = None) -> float:
        """Give the mean NDCG@5 over queries, with the defaults of :func:`ndcg`."""
        return ndcg(y, self.predict(X), groups)

    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        from sklearn.ensemble import HistGradientBoostingRegressor

        return HistGradientBoostingRegressor()

    def _queries(self, groups: Any, n_rows: int) -> NDArray[np.intp] | None:
        if groups is not None or self.oob_score or query_parameter(self._template()):
            return number_queries(groups, n_rows)
        warnings.warn(
            "groups is None, so rows are drawn instead of queries. In cross-validation or a "
            "search, first call sklearn.set_config(enable_metadata_routing=True)",
            stacklevel=5,
        )
        return None

    def _score_out_of_bag(self, mean: Any, y: Any, weight: Any, queries: Any, known: Any) -> None:
        self.oob_prediction_ = mean
        known = known if weight is None else known & (weight > 0)
        self.oob_score_ = ndcg(y[known], mean[known], queries[known])


def _log(chances: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(divide="ignore"):
        return np.log(chances)
