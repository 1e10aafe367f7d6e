"""The parameters and attributes that the Earth estimators document alike."""

from typing import Any

PARAMETERS = """max_terms : int, default=None
        The most terms that the forward pass makes, the intercept included. None gives twice the
        number of features plus one, from 21 to 201; a category counts as its levels less one.
    max_degree : int, default=1
        The most features in one term. 1 gives an additive model.
    penalty : float, default=None
        What GCV charges for a knot. None gives 2 if `max_degree` is 1, else 3.
    thresh : float, default=0.001
        The forward pass stops when a step would raise R² by less, or R² is this close to 1.
        Where GCV prunes, it also stops after three steps without a better GCV. 0 turns all off.
    endspan : int, default=None
        The fewest rows of a parent on each side of a knot. None or -1 takes it from
        `endspan_alpha`, and widens it in interactions.
    endspan_alpha : float, default=0.05
        The chance that a run of noise at a feature's end passes for a trend.
    minspan : int, default=None
        The number of a parent's rows from one allowed knot to the next. None or -1 takes it from
        `minspan_alpha`.
    minspan_alpha : float, default=0.05
        The chance that a run of noise between two knots passes for a trend.
    allow_linear : bool, default=True
        Let a feature enter as a line where GCV does not pay for a knot.
    linvars : list of str or int, default=None
        Features that get no knots.
    forbid_interactions : list, default=None
        Each entry is a feature that never interacts, or a list of features of which no two share
        a term.
    enable_pruning : bool, default=True
        Keep the number of terms with the best GCV, or the best error under `cv`.
    max_kept_terms : int, default=None
        The most terms after pruning, the intercept included.
    cv : int, splitter or list of (train, test), default=None
        Choose the number of terms by cross-validation. An integer makes that many shuffled folds,
        the same on every run.
    smooth : bool, default=False
        Round the hinges' corners, so that the first derivative is continuous.
    use_fast : bool, default=False
        Search only the most promising parents at each step (FastMARS).
    fast_K : int, default=20
        The number of parents that FastMARS searches.
    fast_h : int, default=1
        FastMARS tries all features under a parent once in this many steps, and otherwise only
        the one that was best.
    feature_importance_type : {"gcv", "rss", "nb_subsets"}, default="gcv"
        The measure in `feature_importances_`.
    n_jobs : int, default=None
        Local threads; None uses every core. An active Dask client is used instead.
    verbose : bool, default=False
        Show a progress bar."""

ATTRIBUTES = """basis_ : list of tuple of Factor
        The terms kept. The first, with no factors, is the intercept.
    mse_, gcv_, rsq_, grsq_ : float
        The least-squares fit to the training rows: its weighted mean squared error, its GCV, and
        how much of the intercept's own MSE and GCV it removes.
    forward_trace_ : ForwardTrace
    pruning_trace_ : PruningTrace
    importances_ : dict of ndarray of shape (n_features,)
        Each feature's share by "gcv", "rss" and "nb_subsets".
    feature_importances_ : ndarray of shape (n_features,)
    extents_ : ndarray of shape (n_features, 3)
        The least, a typical and the greatest value of each feature used; NaN for the others."""


def documented(cls: Any) -> Any:
    """Fill the shared parts into a class's docstring."""
    if cls.__doc__:
        cls.__doc__ = cls.__doc__.replace("$PARAMETERS", PARAMETERS)
        cls.__doc__ = cls.__doc__.replace("$ATTRIBUTES", ATTRIBUTES)
    return cls
