"""What the three bagging estimators share: parameters, fitting and the mean of the members."""

import copy
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from windfirm.bagging.driver import fit_members, out_of_bag, running_sums
from windfirm.bagging.member import Member, Recipe, one_thread
from windfirm.bagging.pieces import Pieces, open_pieces
from windfirm.bagging.sampling import Sampler, count, make_sampler
from windfirm.bagging.slicing import indexable
from windfirm.data import Needs
from windfirm.data.targets import check_target, check_weight
from windfirm.estimator import Estimator, rows_out_of_bag
from windfirm.parameters import FLAG, check_parameters, whole
from windfirm.runtime import is_lazy, map_rows, open_executor, root_seed
from windfirm.storage.checks import require

_SWITCHES = dict.fromkeys(("bootstrap", "bootstrap_features", "oob_score", "warm_start"), FLAG)
PARAMETERS = """
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, optional
        How many {units} each member draws, or what share of them; by default as many
        as there are.
    max_features : int or float, default=1.0
        How many columns each member draws, or what share of them.
    bootstrap : bool, default=True
        Whether {units} are drawn with replacement.
    bootstrap_features : bool, default=False
        Whether columns are. A table's member gets each drawn column once.
    oob_score : bool, default=False
        Whether to score each row by the members that never drew it.
    warm_start : bool, default=False
        Whether ``fit`` keeps the members so far and adds the rest.
    n_jobs : int, optional
        Local threads; by default every core. Each member runs on one.
    random_state : int, RandomState or Generator, optional
        Fixes the draws, and every ``random_state`` inside the members.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    estimators_features_ : list of ndarray
        The columns that each one reads.
    estimators_samples_ : list of ndarray
        The rows that each one drew.
"""


# The dataclass only writes `__init__`, from which scikit-learn reads the parameters.
@dataclass(eq=False, repr=False)
class Bagging(MetaEstimatorMixin, Estimator):
    """Base of the bagging estimators. Members get X as the user gave it, never encoded."""

    estimator: Any = None
    n_estimators: int = 10
    _: KW_ONLY
    max_samples: float | None = None
    max_features: float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: bool = False
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: Any = False

    _state_types = (Sampler,)

    if TYPE_CHECKING:
        estimators_: list[Any] = field(init=False)
        estimators_features_: list[NDArray[np.int64]] = field(init=False)
        # One pair for each call of fit that added members.
        _draws: list[tuple[Sampler, list[int]]] = field(init=False)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        units = "queries" if cls.__name__.endswith("Ranker") else "rows"
        if cls.__doc__:
            text = PARAMETERS.format(units=units).strip()
            if not cls.__doc__.count("\n    {parameters}"):
                text = text.replace("\n    ", "\n")  # Python 3.13 dedents docstrings.
            cls.__doc__ = cls.__doc__.replace("{parameters}", text)

    @property
    def estimator_(self) -> Any:
        """The estimator that each member is a clone of."""
        check_is_fitted(self)
        return self._template()

    @property
    def estimators_samples_(self) -> list[NDArray[np.int64]]:
        """The rows that each member drew, drawn again from its seed."""
        check_is_fitted(self)
        return [sampler.draw(seed).rows for sampler, seeds in self._draws for seed in seeds]

    def __sklearn_tags__(self) -> Tags:
        tags, member = super().__sklearn_tags__(), get_tags(self._template())
        tags.input_tags.sparse = member.input_tags.sparse
        tags.input_tags.allow_nan = member.input_tags.allow_nan
        if tags.estimator_type == "regressor":
            tags.target_tags.multi_output = member.target_tags.multi_output
        tags.target_tags.required = True
        return tags

    def _template(self) -> Any:
        raise NotImplementedError

    def _score_out_of_bag(self, mean: Any, y: Any, weight: Any, queries: Any, known: Any) -> None:
        raise NotImplementedError

    def _queries(self, groups: Any, n_rows: int) -> NDArray[np.intp] | None:
        return None

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Self:
        """Fit a copy and then take its state, so that a failure leaves the last fit whole."""
        grown = self._starting_point(y)
        with open_executor(self.n_jobs, self.verbose) as executor, one_thread():
            pieces, (y, sample_weight, groups) = open_pieces(executor, X, y, sample_weight, groups)
            recipe, queries = grown._plan(pieces, y, sample_weight, groups)
            spawned = root_seed(self.random_state).spawn(self.n_estimators)
            seeds = [int(seed.generate_state(1, np.uint64)[0]) for seed in spawned]
            seeds = seeds[len(grown.estimators_) :]
            done: dict[int, Member] = {}
            executor.offer_partial(lambda: grown._with(done.copy(), recipe.sampler, seeds))
            done.update(fit_members(pieces, recipe, seeds))
            fitted = grown._with(done, recipe.sampler, seeds)
            if self.oob_score:
                mean = out_of_bag(pieces, recipe, seeds, fitted._members(), self.n_jobs)
                known = rows_out_of_bag(mean, "member")
                fitted._score_out_of_bag(mean, recipe.y, recipe.weight, queries, known)
        self.__dict__ = fitted.__dict__
        return self

    def _starting_point(self, y: Any) -> Self:
        self._require_target(y)
        kept = len(getattr(self, "estimators_", ())) if self.warm_start else 0
        check_parameters(vars(self), {"n_estimators": whole(max(kept, 1)), **_SWITCHES})
        if self.oob_score and self.warm_start:
            raise ValueError("oob_score needs every member to see the same data; drop warm_start")
        start = copy.copy(self)
        for name in [name for name in vars(start) if name.endswith("_") and name[0] != "_"]:
            if not kept or name.startswith("oob_"):
                delattr(start, name)
        if not kept:
            start.estimators_, start.estimators_features_, start._draws = [], [], []
        return start

    def _plan(self, X: Pieces, y: Any, sample_weight: Any, groups: Any) -> tuple[Recipe, Any]:
        """Check the data, and note its columns and classes."""
        template, tags, first = self._template(), get_tags(self), not self.estimators_
        shape = (X.n_rows, *X.example.shape[1:])
        if 0 in shape:
            what = "feature(s)" if X.n_rows else "sample(s)"
            raise ValueError(f"X has 0 {what} (shape={shape}) while a minimum of 1 is required.")
        validate_data(self, X.example, skip_check_array=True, reset=first)
        classify = tags.estimator_type == "classifier"
        needs = Needs(multi_output=tags.target_tags.multi_output, classes=classify)
        y, classes = check_target(y, X.n_rows, needs)
        if classify:
            if not first and not np.array_equal(classes, self.classes_):
                raise ValueError(f"warm_start needs the classes {self.classes_}; y has {classes}")
            self.classes_, self.n_classes_ = classes, len(classes)
        weight, queries = check_weight(sample_weight, X.n_rows), self._queries(groups, X.n_rows)
        weigh_draws = not has_fit_parameter(template, "sample_weight")
        sampler = make_sampler(
            X.n_rows, self.max_samples, bool(self.bootstrap), weight, weigh_draws, queries
        )
        if self.oob_score and not self.bootstrap and sampler.n_drawn == sampler.n_units:
            raise ValueError("oob_score needs rows left out; set bootstrap=True or max_samples")
        self._output_shape = (len(classes),) if classify else y.shape[1:] * (y.size > len(y))
        n_features = shape[1] if len(shape) > 1 else 1
        drawn = count("max_features", self.max_features, n_features, self.bootstrap_features)
        config = get_config() | {"enable_metadata_routing": False}
        recipe = Recipe(
            template, sampler, n_features, drawn, self.bootstrap_features,
            y.reshape(-1) if y.size == len(y) else y, classes, weight, config,
        )  # fmt: skip
        return recipe, queries

    def _with(self, done: dict[int, Member], sampler: Sampler, seeds: list[int]) -> Self:
        """Give a copy that also has these members."""
        if not (done or self.estimators_):
            raise ValueError("no member has finished yet")
        model, order = copy.copy(self), sorted(done)
        model.estimators_ = self.estimators_ + [done[index].estimator for index in order]
        model.estimators_features_ = self.estimators_features_ + [done[i].features for i in order]
        model._draws = [*self._draws, (sampler, [seeds[index] for index in order])]
        model.n_estimators = len(model.estimators_)
        return model

    def _members(self) -> list[Member]:
        return list(map(Member, self.estimators_, self.estimators_features_))

    def _sums(self, X: Any) -> Iterator[NDArray[np.float64]]:
        check_is_fitted(self)
        if is_lazy(X):
            raise TypeError("staged predictions need X in memory; pass X.compute()")
        X = indexable(X)
        if len(X.shape) == 1 and hasattr(self, "n_features_in_"):
            raise ValueError(f"X has the shape {X.shape}. Reshape your data to rows and columns")
        validate_data(self, X, skip_check_array=True, reset=False)
        return running_sums(self._members(), X, getattr(self, "classes_", None), self.n_jobs)

    def _staged(self, X: Any) -> Iterator[NDArray[np.float64]]:
        return (total / count for count, total in enumerate(self._sums(X), 1))

    def _mean(self, X: Any, finish: Callable[[Any], Any] = np.asarray) -> Any:
        """Give ``finish`` of the members' mean output, lazily for a Dask collection."""
        if not is_lazy(X):
            return finish(deque(self._sums(X), maxlen=1)[0] / len(self.estimators_))
        check_is_fitted(self)
        frozen, example = copy.copy(self), finish(np.ones((1, *self._output_shape)))
        return map_rows(lambda rows: frozen._mean(rows, finish), X, example)

    def _check_state(self) -> None:
        members = self._members()
        sound = (
            0 < len(members) == len(self.estimators_) == len(self.estimators_features_)
            and all(
                features.dtype.kind == "i"
                and features.shape == (getattr(estimator, "n_features_in_", len(features)),)
                and 0 <= features.min() <= features.max() < self.n_features_in_
                and hasattr(estimator, "predict")
                for estimator, features in members
            )
            and all(type(sampler) is Sampler for sampler, _ in self._draws)
        )
        require(sound, "members' columns")
        if get_tags(self).estimator_type == "classifier":
            for estimator, _ in members:
                require(np.isin(estimator.classes_, self.classes_).all(), "members' classes")
