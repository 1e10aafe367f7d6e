"""Pictures of fitted models. They need matplotlib: ``pip install "windfirm[plot]"``."""

from windfirm.plot.earth import basis_graph, effects, pair_effect, pruning_curve
from windfirm.plot.ensembles import importances, score_by_trees

__all__ = [
    "basis_graph",
    "effects",
    "importances",
    "pair_effect",
    "pruning_curve",
    "score_by_trees",
]
