"""What every windfirm estimator does around its method: input, the executor and lazy output."""

import copy
import functools
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from windfirm.data import Column, Dataset, Needs, Schema, open_dataset
from windfirm.data.features import encode, find_gaps
from windfirm.runtime import is_lazy, map_rows, open_executor
from windfirm.storage.state import get_state, set_state

Method = TypeVar("Method", bound=Callable[..., Any])


class Encoded(NamedTuple):
    """Features that are already coded as at fit, which `_features` hands on as they are."""

    X: Any


class Estimator(BaseEstimator):
    """Base of the estimators. Their scikit-learn tags say what input they accept."""

    n_jobs: int | None
    verbose: Any
    schema_: Schema
    n_features_in_: int
    _state_types: tuple[type, ...] = (Schema, Column)

    def __getstate__(self) -> dict[str, Any]:
        return get_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        set_state(self, state)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    @contextmanager
    def _training(
        self, X: Any, y: Any, sample_weight: Any = None, reset: bool = True
    ) -> Iterator[Dataset]:
        """Give the checked data on its executor. If the block fails, the last fit stays whole."""
        self._require_target(y)
        before = dict(vars(self))
        try:
            with open_executor(self.n_jobs, self.verbose) as executor:
                schema = None if reset else self.schema_
                data = open_dataset(executor, X, y, sample_weight, self._needs(), schema)
                if reset:
                    for name in [n for n in before if n.endswith("_") and not n.startswith("_")]:
                        delattr(self, name)
                self._remember(data, getattr(X, "columns", ()))
                yield data
        except BaseException:
            self.__dict__ = before
            raise

    def _features(self, X: Any, new_gaps: bool = True) -> Any:
        """Check X against the training data, and code it in the same way."""
        self._check_fitted()
        if isinstance(X, Encoded):
            return X.X
        needs = self._needs()
        X, schema = encode(X, needs, self.schema_)
        gaps = find_gaps(X, schema, needs, self.n_jobs)
        for column in () if new_gaps else (schema.columns[index] for index in sorted(gaps)):
            if not column.has_missing:
                raise ValueError(
                    f"column {column.name!r} has missing values (NaN), but had none when the "
                    "model was fitted; drop those rows or impute them"
                )
        return X

    def _require_target(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )

    def _check_fitted(self) -> None:
        if "schema_" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _needs(self) -> Needs:
        # Tags take longer to build than a forest takes to predict one row.
        if (needs := _needs_by_class.get(type(self))) is None:
            tags = get_tags(self)
            needs = _needs_by_class[type(self)] = Needs(
                type(self).__name__,
                tags.input_tags.allow_nan,
                tags.input_tags.sparse,
                tags.target_tags.multi_output,
                tags.estimator_type == "classifier",
            )
        return needs

    def _remember(self, data: Dataset, labels: Any) -> None:
        self.schema_ = data.schema
        self.n_features_in_ = data.n_features
        # As in scikit-learn, numbers that label pandas columns are not feature names.
        if data.schema.named and not any(isinstance(label, int | np.integer) for label in labels):
            self.feature_names_in_ = np.array(data.schema.names, dtype=object)
        if data.classes is not None:
            self.classes_ = data.classes


_needs_by_class: dict[type, Needs] = {}


def rows_out_of_bag(means: NDArray[np.float64], member: str) -> NDArray[np.bool_]:
    """Mark the rows that have an out-of-bag prediction; `member` is the ensemble's word for one."""
    known = ~np.isnan(means.reshape(len(means), -1)[:, 0])
    advice = "raise n_estimators or lower max_samples"
    if not known.any():
        raise ValueError(f"every {member} drew every row, so none is out of bag; {advice}")
    if not known.all():
        warnings.warn(
            f"{np.count_nonzero(~known)} rows were drawn by every {member}, so their out-of-bag "
            f"predictions are NaN and oob_score_ leaves them out; {advice}",
            stacklevel=4,
        )
    return np.asarray(known)


def lazy_rows(method: Method) -> Method:
    """Make a row-wise method return a lazy Dask array when X is a Dask collection."""

    @functools.wraps(method)
    def wrapper(self: Estimator, X: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(X, np.ndarray) or not is_lazy(X):
            return method(self, X, *arguments, **options)
        self._check_fitted()
        if hasattr(X, "columns"):
            self.schema_.check_names([str(name) for name in X.columns])
        example = method(self, Encoded(np.zeros((1, self.n_features_in_))), *arguments, **options)
        # A copy, so that a later fit does not change what has not been computed yet.
        frozen = copy.copy(self)
        return map_rows(lambda rows: method(frozen, rows, *arguments, **options), X, example)

    return cast(Method, wrapper)
