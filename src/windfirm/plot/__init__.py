"""Pictures of fitted models. They need matplotlib, which the extra ``plot`` installs."""

from windfirm.plot.earth import basis_graph, effects, pair_effect, pruning_curve
from windfirm.plot.ensembles import importances, score_by_trees
from windfirm.plot.theilsen import robust_fit

__all__ = [
    "basis_graph",
    "effects",
    "importances",
    "pair_effect",
    "pruning_curve",
    "robust_fit",
    "score_by_trees",
]
