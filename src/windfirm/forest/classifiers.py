"""Classification forests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from windfirm.data import Dataset
from windfirm.estimator import lazy_rows
from windfirm.forest import merging
from windfirm.forest.base import Forest
from windfirm.forest.grove import Grove
from windfirm.forest.state import Targets
from windfirm.forest.targets import Answers, balance, class_factors, class_targets
from windfirm.storage.checks import require


@dataclass(eq=False, repr=False, kw_only=True)
class ForestClassifier(ClassifierMixin, Forest):
    """Base of the classification forests."""

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None

    _criteria: ClassVar[tuple[str, ...]] = ("gini", "entropy", "log_loss")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @lazy_rows
    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class, with a column for each of several outputs."""
        return self._labels(self._means(X))

    @lazy_rows
    def predict_proba(self, X: Any) -> Any:
        """Return the probability of each of `classes_`, or a list of them for several outputs."""
        return self._probabilities(self._means(X))

    @lazy_rows
    def predict_log_proba(self, X: Any) -> Any:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return self._unlisted([np.log(part) for part in self._by_output(self._means(X))])

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Yield the prediction of the first tree, of the first two, and so on."""
        return map(self._labels, self._staged_means(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """Yield the probabilities from the first tree, from the first two, and so on."""
        return map(self._probabilities, self._staged_means(X))

    @property
    def n_classes_(self) -> Any:
        """The number of classes, or a list of them for several outputs."""
        self._check_fitted()
        return self._unlisted([len(names) for names in self._classes])

    @property
    def _classes(self) -> list[NDArray[Any]]:
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    @property
    def _width(self) -> int:
        return sum(map(len, self._classes))

    def _unlisted(self, by_output: list[Any]) -> Any:
        return by_output if len(by_output) > 1 else by_output[0]

    def _parts(self, means: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        if self.n_outputs_ == 1:
            return [means]
        return np.split(means, np.cumsum(self.n_classes_[:-1]), axis=1)

    def _by_output(self, means: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        # Shares are stored as float32, so their sum is not quite 1.
        return [part / np.einsum("ij->i", part)[:, None] for part in self._parts(means)]

    def _probabilities(self, means: NDArray[np.float64]) -> Any:
        return self._unlisted(self._by_output(means))

    def _indices(self, means: NDArray[np.float64]) -> list[NDArray[np.intp]]:
        return [part.argmax(axis=1) for part in self._parts(means)]

    def _labels(self, means: NDArray[np.float64]) -> NDArray[Any]:
        return self._named(self._indices(means))

    def _named(self, indices: Any) -> NDArray[Any]:
        labels = [names[chosen] for names, chosen in zip(self._classes, indices, strict=True)]
        return np.column_stack(labels) if len(labels) > 1 else labels[0]

    def _targets(self, data: Dataset) -> tuple[Targets, Answers]:
        self.classes_ = self._unlisted(self._classes)
        return class_targets(data.y, [len(names) for names in self._classes], self.criterion)

    def _weights(self, data: Dataset) -> tuple[Any, Any]:
        if self.class_weight is None:
            return data.weight, None
        if self.class_weight == "balanced_subsample" and (self.bootstrap or self.max_samples):
            return data.weight, data.y
        weight = np.ones(data.n_rows) if data.weight is None else data.weight.copy()
        if isinstance(self.class_weight, str):
            balance(data.y, weight)
        else:
            weight *= class_factors(self.class_weight, data.y, self._classes)
        if not weight.any():
            raise ValueError(
                f"class_weight={self.class_weight!r} leaves every row a weight of zero"
            )
        return weight, None

    def _check_outputs(self, other: Any) -> None:
        super()._check_outputs(other)
        if not all(map(np.array_equal, self._classes, other._classes)):
            raise ValueError(
                f"warm_start needs the classes {other.classes_} again, but y has {self.classes_}; "
                "fit a second forest and merge the two"
            )

    def _unite(self, forests: Sequence[Self]) -> list[Sequence[Grove]]:
        classes = merging.common_classes([forest._classes for forest in forests])
        self.classes_ = self._unlisted(classes)
        return [
            [merging.with_classes(grove, forest._classes, classes) for grove in forest.groves_]
            for forest in forests
        ]

    def _keep_out_of_bag(self, means: Any, known: Any, y: Any) -> None:
        parts = self._by_output(means)
        # Several outputs are stacked on a last axis, as in scikit-learn, if their shapes allow.
        stackable = len(parts) > 1 and len(set(self.n_classes_)) == 1
        self.oob_decision_function_ = np.stack(parts, -1) if stackable else self._unlisted(parts)
        true, chosen = y.reshape(len(y), -1).T, self._indices(means[known])
        if callable(self.oob_score):
            self.oob_score_ = float(self.oob_score(self._named(true), self._named(chosen)))
        else:
            self.oob_score_ = float(np.mean(np.all(true == chosen, axis=0)))

    def _check_state(self) -> None:
        require("classes_" in vars(self), "classes")
        require(
            all(isinstance(c, np.ndarray) and c.ndim == 1 and len(c) for c in self._classes),
            "classes",
        )
        require(len(self._classes) == vars(self).get("n_outputs_"), "classes")
        super()._check_state()


class RandomForestClassifier(ForestClassifier):
    """A random forest: each tree draws a bootstrap sample, and each node takes its best threshold.

    Parameters and attributes are those of `RandomForestRegressor`, except for `quantiles` and
    those below.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
    class_weight : {"balanced", "balanced_subsample"}, dict or list of dicts, optional
        Multiplies `sample_weight`. "balanced" gives each class the same total weight, and
        "balanced_subsample" does so in each tree's own sample.
    oob_score : bool or callable, default=False
        The default score is accuracy.

    Attributes
    ----------
    classes_ : array of shape (n_classes,), or a list of them for several outputs
    n_classes_ : int, or a list of them
    oob_decision_function_ : array of shape (n_samples, n_classes)

    Examples
    --------
    >>> import windfirm as wf
    >>> X = [[i] for i in range(100)]
    >>> y = ["low"] * 50 + ["high"] * 50
    >>> wf.RandomForestClassifier(random_state=0).fit(X, y).predict([[10], [90]]).tolist()
    ['low', 'high']
    """


@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised trees: each node takes the best of one random threshold a feature.

    Parameters and attributes are those of `RandomForestClassifier`, but `bootstrap` is False by
    default.

    Examples
    --------
    >>> import windfirm as wf
    >>> forest = wf.ExtraTreesClassifier(random_state=0).fit([[0], [1], [2]], ["a", "b", "b"])
    >>> forest.predict_proba([[0]])
    array([[1., 0.]])
    """

    bootstrap: bool = False

    _random_thresholds: ClassVar[bool] = True
