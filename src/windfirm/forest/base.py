"""What the four forests share: fitting, leaves, importances, merging and export."""

import copy
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from windfirm.data import Dataset
from windfirm.estimator import Estimator, lazy_rows, rows_out_of_bag
from windfirm.forest import merging, prediction
from windfirm.forest.builder import Plan
from windfirm.forest.calibration import choose_folds
from windfirm.forest.driver import grow_groves
from windfirm.forest.encoding import Encoding
from windfirm.forest.grove import Grove
from windfirm.forest.integrity import check_grove
from windfirm.forest.out_of_bag import out_of_bag
from windfirm.forest.packing import Leaves
from windfirm.forest.prediction import Walker
from windfirm.forest.sampling import choose_sampling
from windfirm.forest.settings import check_settings, rules_for
from windfirm.forest.state import Targets
from windfirm.forest.targets import Answers
from windfirm.runtime import root_seed
from windfirm.storage.checks import require

# Walkers hold addresses in this process, so they are kept beside a forest and not in its state.
_walkers: WeakKeyDictionary["Forest", tuple[Any, list[Walker]]] = WeakKeyDictionary()


# The dataclass only writes `__init__`, from which scikit-learn reads the parameters.
@dataclass(eq=False, repr=False)
class Forest(Estimator, ABC):
    """Base of the forests."""

    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = 1.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: Any = 0
    warm_start: bool = False
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: None = None

    _criteria: ClassVar[tuple[str, ...]]
    _random_thresholds: ClassVar[bool] = False
    _state_types = (*Estimator._state_types, Grove, Encoding, Answers)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees, on the active Dask cluster if there is one.

        Parameters
        ----------
        X : array, sparse matrix, table or Dask collection of shape (n_samples, n_features)
            Columns may hold numbers, dates, categories or text, and missing values.
        y : array of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array of shape (n_samples,), optional
            With `bootstrap`, the chance of drawing each row; otherwise its weight in each tree.
        """
        check_settings(self)
        _walkers.pop(self, None)
        earlier = copy.copy(self) if self.warm_start and hasattr(self, "groves_") else None
        with self._training(X, y, sample_weight, reset=earlier is None) as data:
            self.n_outputs_: int = 1 if data.y.ndim == 1 else data.y.shape[1]
            self.groves_: tuple[Grove, ...] = earlier.groves_ if earlier else ()
            self._forget_out_of_bag()
            plan, answers = self._plan(data)
            if earlier:
                self._check_continues(earlier)
            self._grow(data, plan, answers)
            if self.oob_score:
                self._score_out_of_bag(data, plan)
        return self

    def _plan(self, data: Dataset) -> tuple[Plan, Answers]:
        targets, answers = self._targets(data)
        weight, balanced = self._weights(data)
        rules = rules_for(self, data.n_rows, data.n_features)
        # Kernels sum impurity over the outputs, in the targets' scale, and take entropy in nats.
        unit = answers.scale * (1 if rules.logarithmic else answers.scale) * self.n_outputs_
        if rules.min_decrease:
            unit *= math.log(2) if rules.logarithmic and not rules.positive else 1
            rules = rules._replace(min_decrease=rules.min_decrease * unit)
        sampling = choose_sampling(data.n_rows, self.max_samples, bool(self.bootstrap), weight)
        leaves = Leaves(data.classes is None, answers.quantiles)
        return Plan(rules, sampling, targets, leaves, balanced, ()), answers

    def _grow(self, data: Dataset, plan: Plan, answers: Answers) -> None:
        # A tree's seed follows from its number, so a warm start repeats none.
        seeds = root_seed(self.random_state).generate_state(self.n_estimators, np.uint64).tolist()
        if self._n_trees == len(seeds):
            warnings.warn("warm_start adds no trees unless n_estimators is raised", stacklevel=3)
            return
        if answers.quantiles:
            plan = plan._replace(folds=choose_folds(data.n_rows, data.weight, seeds[0]))
        # A copy, since a fit that fails puts this estimator back as it was.
        as_forest = copy.copy(self)._with_groves
        self.groves_ = grow_groves(data, plan, answers, seeds, self.groves_, as_forest)

    def _with_groves(self, groves: tuple[Grove, ...]) -> Self | None:
        forest = copy.copy(self)
        forest.groves_ = groves
        forest.n_estimators = forest._n_trees
        return forest if groves else None

    def _check_continues(self, earlier: "Forest") -> None:
        if self.n_estimators < earlier._n_trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} is less than the {earlier._n_trees} trees that "
                "warm_start keeps; raise it or set warm_start=False"
            )
        self._check_outputs(earlier)

    def _check_outputs(self, other: "Forest") -> None:
        if other.n_outputs_ != self.n_outputs_:
            raise ValueError(
                f"cannot join trees for {self.n_outputs_} and for {other.n_outputs_} outputs"
            )

    def _score_out_of_bag(self, data: Dataset, plan: Plan) -> None:
        means = out_of_bag(data, self.groves_, plan.sampling, self._width)
        known = rows_out_of_bag(means, "tree")
        self._keep_out_of_bag(means, known, data.y[known])

    def _forget_out_of_bag(self) -> None:
        for name in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
            self.__dict__.pop(name, None)

    @lazy_rows
    def apply(self, X: Any) -> NDArray[np.int32]:
        """Return the number of the leaf that each row reaches in each tree.

        The shape is (n_samples, n_estimators). Numbers are those of the nodes in `estimators_`.
        """
        X = self._features(X)
        walkers, size = self._walkers(), self._n_trees
        return prediction.by_blocks(
            prediction.all_leaves, X, self.n_jobs, walkers, row_size=size // 8
        )

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the fall in impurity, averaged over the trees."""
        self._check_fitted()
        total = sum(grove.importances for grove in self.groves_)
        return np.asarray(total) / (math.fsum(np.asarray(total).tolist()) or 1)

    @property
    def estimators_(self) -> Sequence[Any]:
        """The trees, each exported to scikit-learn when it is read."""
        from windfirm.export.forest import ExportedTrees

        self._check_fitted()
        return ExportedTrees(copy.copy(self))

    def merge(self, *others: Self) -> Self:
        """Return a new forest with the trees of this one and of `others`.

        They must be of one class and fitted on the same columns, but may have seen different rows,
        levels and classes. The result has this forest's parameters and no out-of-bag score.
        """
        forests = (self, *others)
        for forest in forests:
            if type(forest) is not type(self):
                raise ValueError(
                    f"cannot merge a {type(self).__name__} and a {type(forest).__name__}"
                )
            forest._check_fitted()
            Forest._check_outputs(self, forest)
        merged = copy.copy(self)
        merged.schema_ = merging.common_schema([forest.schema_ for forest in forests])
        merged.groves_ = tuple(
            merging.with_levels(grove, forest.schema_, merged.schema_)
            for forest, groves in zip(forests, merged._unite(forests), strict=True)
            for grove in groves
        )
        merged.n_estimators = merged._n_trees
        merged._forget_out_of_bag()
        return merged

    def to_sklearn(self) -> Any:
        """Return scikit-learn's forest of the same name, with the same trees and predictions.

        Raises a ValueError that names the column if a tree splits on a category, or on values
        that scikit-learn's float32 features cannot tell apart.
        """
        from windfirm.export.forest import export_forest

        self._check_fitted()
        return export_forest(self)

    def _means(self, X: Any) -> NDArray[np.float64]:
        X = self._features(X)
        walkers, width = self._walkers(), self._width
        return prediction.by_blocks(
            prediction.mean_answers, X, self.n_jobs, walkers, width, row_size=width
        )

    def _staged_means(self, X: Any) -> Iterator[NDArray[np.float64]]:
        return prediction.staged_answers(self._features(X), self._walkers(), self._width)

    def _walkers(self) -> list[Walker]:
        groves, walkers = _walkers.get(self, (None, []))
        if groves is not self.groves_:
            walkers = [Walker(grove) for grove in self.groves_]
            _walkers[self] = self.groves_, walkers
        return walkers

    def _check_state(self) -> None:
        state = vars(self)
        require(type(state.get("groves_")) is tuple and self.groves_, "groves")
        require(type(state.get("n_outputs_")) is int and self.n_outputs_ > 0, "outputs")
        require(state.get("n_features_in_") == len(self.schema_.columns) > 0, "columns")
        for grove in self.groves_:
            check_grove(grove, self.schema_, self._width, not hasattr(self, "class_weight"))

    @property
    def _n_trees(self) -> int:
        return sum(len(grove.trees) for grove in self.groves_)

    @property
    def _width(self) -> int:
        """The number of outputs or, for a classifier, of all their classes."""
        return self.n_outputs_

    def _weights(self, data: Dataset) -> tuple[Any, Any]:
        """Return the rows' weights and, if each tree is to balance its classes, the classes."""
        return data.weight, None

    def _unite(self, forests: Sequence[Self]) -> list[Sequence[Grove]]:
        """Take on the outputs of all the forests, and return their groves in those terms."""
        return [forest.groves_ for forest in forests]

    @abstractmethod
    def _targets(self, data: Dataset) -> tuple[Targets, Answers]:
        """Encode y for the kernels."""

    @abstractmethod
    def _keep_out_of_bag(self, means: Any, known: Any, y: Any) -> None:
        """Store the out-of-bag predictions, and their score on the `known` rows' `y`."""
