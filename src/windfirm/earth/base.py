"""What the Earth regressor and classifier share: parameters, the basis, and reading a model."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin

from windfirm.data import Dataset
from windfirm.earth import report, state
from windfirm.earth.driver import Fold, Model, Problem
from windfirm.earth.evaluation import combine
from windfirm.earth.features import FeatureShards
from windfirm.earth.forward import ForwardTrace
from windfirm.earth.importance import importances
from windfirm.earth.pruning import PruningTrace
from windfirm.earth.rules import find_features, make_rules
from windfirm.earth.terms import Factor, Term, features_of
from windfirm.estimator import Estimator, lazy_rows
from windfirm.storage.checks import require


class _TermCoefficients:
    """`coef_`, which scikit-learn's feature selectors must not find.

    They would take its entries, one a term, for the features' importances, and offer no hook to
    say otherwise. Without it they use `feature_importances_`.
    """

    def __get__(self, model: Any, owner: Any = None) -> NDArray[np.float64]:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        fitted = {} if model is None else vars(model)
        if "coef_" not in fitted or caller.startswith("sklearn.feature_selection"):
            raise AttributeError("coef_ exists after a fit, and has one entry a term")
        return fitted["coef_"]

    def __set__(self, model: Any, value: NDArray[np.float64]) -> None:
        vars(model)["coef_"] = value

    def __delete__(self, model: Any) -> None:
        del vars(model)["coef_"]


# The dataclass only writes `__init__`, from which scikit-learn reads the parameters.
@dataclass(eq=False, repr=False, kw_only=True)
class Earth(TransformerMixin, Estimator):
    """A basis of hinge products, and coefficients on it."""

    max_terms: int | None = None
    max_degree: int = 1
    penalty: float | None = None
    thresh: float = 0.001
    endspan: int | None = None
    endspan_alpha: float = 0.05
    minspan: int | None = None
    minspan_alpha: float = 0.05
    allow_linear: bool = True
    linvars: Any = None
    forbid_interactions: Any = None
    enable_pruning: bool = True
    max_kept_terms: int | None = None
    cv: Any = None
    smooth: bool = False
    use_fast: bool = False
    fast_K: int = 20
    fast_h: int = 1
    feature_importance_type: str = "gcv"
    n_jobs: int | None = None
    verbose: bool = False

    _state_types = (*Estimator._state_types, Factor, ForwardTrace, PruningTrace)
    coef_ = _TermCoefficients()

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share by the measure `feature_importance_type`."""
        self._check_fitted()
        return self.importances_[self.feature_importance_type]

    @lazy_rows
    def transform(self, X: Any) -> NDArray[np.float64]:
        """Return the value of each term of `basis_`, the intercept's column of ones included."""
        return combine(self._features(X, new_gaps=False), self.basis_, None, self.n_jobs)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the names of the columns of `transform`."""
        self._check_fitted()
        schema = self.schema_
        if input_features is not None:
            names = [str(name) for name in input_features]
            if len(names) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to the number of features "
                    f"({self.n_features_in_}), got {len(names)}"
                )
            if hasattr(self, "feature_names_in_") and names != schema.names:
                raise ValueError("input_features is not equal to feature_names_in_")
            renamed = (c._replace(name=name) for c, name in zip(schema.columns, names, strict=True))
            schema = schema._replace(columns=tuple(renamed))
        return np.array(report.distinct_names(self.basis_, schema), dtype=object)

    @lazy_rows
    def predict_deriv(self, X: Any, variables: Any = None) -> NDArray[np.float64]:
        """Return the slopes of the prediction, or of a classifier's log-odds.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
        variables : str, int or a list of them, default=None
            The features to differentiate in; None gives all.

        Returns
        -------
        ndarray of shape (n_rows, n_variables, n_outputs)
            0 for a category or a missing value. At a knot, the slope to its right.
        """
        X = self._features(X, new_gaps=False)
        features: Sequence[int] = range(self.n_features_in_)
        if variables is not None:
            features = find_features(variables, self.schema_, "variables")
        sloped: dict[int, list[int]] = {}
        for index, term in enumerate(self.basis_):
            for factor in term:
                if factor.has_slope:
                    sloped.setdefault(factor.feature, []).append(index)
        slopes = np.zeros((len(features), len(X), len(self.coef_)))
        for out, feature in zip(slopes, features, strict=True):
            if indices := sloped.get(feature):
                terms = [self.basis_[index] for index in indices]
                out[:] = combine(X, terms, self.coef_.T[indices], self.n_jobs, slope_in=feature)
        return slopes.transpose(1, 0, 2)

    def summary(self) -> str:
        """Return the terms, their coefficients and the quality of the fit, as a table."""
        self._check_fitted()
        table = report.coefficient_table(self.basis_, self.coef_.T, self._headings(), self.schema_)
        return "\n".join([
            *table,
            f"Kept {len(self.basis_)} of {len(self.forward_trace_.terms)} terms, on "
            f"{len(features_of(self.basis_))} of {self.n_features_in_} features.",
            report.stop_sentence(self.forward_trace_),
            f"MSE {self.mse_:.6g}, GCV {self.gcv_:.6g}, R² {self.rsq_:.4f}, GRSq {self.grsq_:.4f}",
        ])  # fmt: skip

    def forward_trace(self) -> str:
        """Return a table of the forward pass, and why it stopped."""
        self._check_fitted()
        return report.forward_table(self.forward_trace_, self.schema_)

    def pruning_trace(self) -> str:
        """Return a table of the pruning pass."""
        self._check_fitted()
        return report.pruning_table(self.pruning_trace_, self.forward_trace_.terms, self.schema_)

    def export_python(self, name: str = "predict") -> str:
        """Return the source of a function of one row that needs only the standard library.

        It takes a sequence, or a mapping by column name, and returns what `predict` does, or a
        classifier's `decision_function`.
        """
        from windfirm.export.earth import python_source

        self._check_fitted()
        return python_source(self.basis_, self.coef_, self.schema_, name)

    def export_function(self) -> Callable[[Any], Any]:
        """Return the function that `export_python` writes."""
        namespace: dict[str, Any] = {}
        exec(self.export_python(), namespace)
        return namespace["predict"]

    def export_sympy(self) -> Any:
        """Return the model as a SymPy expression, or a list of them for several outputs."""
        from windfirm.export.earth import sympy_expressions

        self._check_fitted()
        expressions = sympy_expressions(self.basis_, self.coef_, self.schema_)
        return expressions if len(expressions) > 1 else expressions[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _headings(self) -> list[str]:
        """Name the rows of `coef_`."""
        raise NotImplementedError

    def _sums(self, X: Any) -> NDArray[np.float64]:
        return combine(self._features(X, new_gaps=False), self.basis_, self.coef_.T, self.n_jobs)

    def _problem(self, data: Dataset, y: NDArray[Any], output_weight: NDArray[Any]) -> Problem:
        n_rows = data.n_rows if data.weight is None else int(np.count_nonzero(data.weight))
        rules = make_rules(vars(self), data.schema, n_rows)
        features = FeatureShards(data)
        features.require_room(rules, len(output_weight))
        return Problem(features, rules, y, data.weight, output_weight)

    def _folds(self, data: Dataset, cv: Any, groups: Any = None) -> list[Fold]:
        """Split the rows. Folds of our own ignore rows of weight 0, as the fit does."""
        if cv is None:
            return []
        from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, check_cv

        rows = np.arange(data.n_rows)
        if isinstance(cv, Integral):
            rows = rows if data.weight is None else np.flatnonzero(data.weight)
            kind = KFold if data.classes is None else StratifiedKFold
            cv = (kind if groups is None else GroupKFold)(cv, shuffle=True, random_state=0)
        if groups is not None and np.shape(groups) != (data.n_rows,):
            raise ValueError(
                f"groups needs {data.n_rows} values, one a row; got {np.shape(groups)}"
            )
        own_groups = None if groups is None else np.asarray(groups)[rows]
        splits = check_cv(cv).split(rows, data.y[rows], own_groups)
        folds = [(rows[train], rows[test]) for train, test in splits if len(test)]
        if not folds:
            raise ValueError(f"cv holds out no rows; got {cv!r}")
        return folds

    def _store(self, model: Model, coefficients: NDArray[np.float64]) -> None:
        self.basis_: list[Term] = model.terms
        self.coef_ = np.ascontiguousarray(coefficients.T)
        self.mse_, self.gcv_ = model.mse, model.gcv
        self.rsq_ = report.explained(model.mse, model.pruning.mse[0])
        self.grsq_ = report.explained(model.gcv, model.pruning.gcv[0])
        self.forward_trace_, self.pruning_trace_ = model.forward, model.pruning
        self.importances_ = importances(model.forward, model.pruning, self.n_features_in_)
        self.extents_ = np.full((self.n_features_in_, 3), np.nan)
        for feature in features_of(model.terms):
            self.extents_[feature] = model.extents[feature]

    def _check_model(self, n_outputs: int) -> None:
        fitted, n_features = vars(self), len(self.schema_.columns)
        require(self.n_features_in_ == n_features, "n_features_in_")
        state.check_terms(fitted.get("basis_"), self.schema_, "basis_")
        state.check_array(fitted.get("coef_"), (n_outputs, len(self.basis_)), "coef_")
        state.check_array(fitted.get("extents_"), (n_features, 3), "extents_")
        state.check_traces(fitted.get("forward_trace_"), fitted.get("pruning_trace_"), self.schema_)
        state.check_importances(fitted.get("importances_"), n_features)
        for name in ("mse_", "gcv_", "rsq_", "grsq_"):
            require(isinstance(fitted.get(name), float), name)
