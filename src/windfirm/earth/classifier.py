"""Multivariate adaptive regression splines as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin

from windfirm.earth.base import Earth
from windfirm.earth.documentation import documented
from windfirm.earth.driver import fit_model
from windfirm.earth.logistic import fit_logistic
from windfirm.earth.refit import beside_data
from windfirm.earth.rules import check_settings
from windfirm.estimator import lazy_rows
from windfirm.storage.checks import require


@documented
class EarthClassifier(ClassifierMixin, Earth):
    """Logistic regression on a basis that adaptive regression splines choose.

    The terms are chosen by least squares on the classes' indicators. Their coefficients then come
    from a logistic or multinomial fit, which a slight ridge keeps finite on separable classes.

    Parameters
    ----------
    $PARAMETERS

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
        The coefficients of the second class's log-odds, or of each class's score.
    $ATTRIBUTES

    Examples
    --------
    >>> import numpy as np
    >>> from windfirm import EarthClassifier
    >>> x = np.linspace(-2, 2, 200)
    >>> model = EarthClassifier().fit(x[:, None], np.where(abs(x) < 1, "near", "far"))
    >>> model.predict([[-1.5], [0.2], [1.5]]).tolist()
    ['far', 'near', 'far']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), default=None
            Relative weights of the rows. A row of weight 0 is left out.
        groups : array-like of shape (n_rows,), default=None
            Rows of one group stay in one fold of `cv`.
        """
        check_settings(vars(self))
        with self._training(X, y, sample_weight) as data:
            if len(self.classes_) < 2:
                raise ValueError(
                    f"y has only one class, {self.classes_.tolist()[0]!r}; give rows of two or more"
                )
            n_outputs = self._n_outputs()
            problem = self._problem(data, data.y, np.full(n_outputs, 1 / n_outputs))
            model = fit_model(problem, self._folds(data, self.cv, groups))
            coefficients = beside_data(
                problem.features, fit_logistic, model.terms, problem.targets()
            )
            self._store(model, coefficients)
        return self

    @lazy_rows
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return the second class's log-odds, or with more classes a score for each."""
        scores = self._sums(X)
        return scores if len(self.coef_) > 1 else scores[:, 0]

    @lazy_rows
    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row."""
        scores = self._sums(X)
        if len(self.coef_) > 1:
            return self.classes_[scores.argmax(axis=1)]
        return self.classes_[(scores[:, 0] > 0).astype(np.intp)]

    @lazy_rows
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the probability of each class, in the order of `classes_`."""
        scores = self._sums(X)
        return softmax(scores, axis=1) if len(self.coef_) > 1 else expit(scores * [-1, 1])

    @lazy_rows
    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the logarithm of `predict_proba`, finite also where that rounds to 0."""
        scores = self._sums(X)
        return log_softmax(scores, axis=1) if len(self.coef_) > 1 else log_expit(scores * [-1, 1])

    def _n_outputs(self) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else 1

    def _headings(self) -> list[str]:
        labels = self.classes_.tolist()
        return [str(label) for label in labels] if len(labels) > 2 else [f"log-odds of {labels[1]}"]

    def _check_state(self) -> None:
        classes = vars(self).get("classes_")
        require(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes_")
        require(len(self.classes_) > 1, "classes_")
        self._check_model(self._n_outputs())
