"""Theil–Sen regression, adaptive regression splines and forests, on threads or a Dask cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from windfirm.garbage import collecting_seldom

if TYPE_CHECKING:
    from windfirm.bagging import BaggingClassifier, BaggingRanker, BaggingRegressor
    from windfirm.data.tables import read_table
    from windfirm.earth import EarthClassifier, EarthRegressor
    from windfirm.forest import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from windfirm.jobs import Job, submit
    from windfirm.median import spatial_median
    from windfirm.ranking import ndcg, ndcg_scorer, read_ranking
    from windfirm.runtime.connecting import connect
    from windfirm.storage import load, save
    from windfirm.theilsen import TheilSenRegressor, repeated_median_line, theil_sen_line

__version__ = "0.2.0"

__all__ = [
    "BaggingClassifier",
    "BaggingRanker",
    "BaggingRegressor",
    "EarthClassifier",
    "EarthRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "Job",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "TheilSenRegressor",
    "connect",
    "load",
    "ndcg",
    "ndcg_scorer",
    "read_ranking",
    "read_table",
    "repeated_median_line",
    "save",
    "spatial_median",
    "submit",
    "theil_sen_line",
]

# Names are imported at first use, so that `import windfirm` loads no heavy library.
_PACKAGES = {
    "bagging": ["BaggingClassifier", "BaggingRanker", "BaggingRegressor"],
    "data.tables": ["read_table"],
    "earth": ["EarthClassifier", "EarthRegressor"],
    "forest": [name for name in __all__ if name.startswith(("ExtraTrees", "RandomForest"))],
    "jobs": ["Job", "submit"],
    "median": ["spatial_median"],
    "ranking": ["ndcg", "ndcg_scorer", "read_ranking"],
    "runtime.connecting": ["connect"],
    "storage": ["load", "save"],
    "theilsen": ["TheilSenRegressor", "repeated_median_line", "theil_sen_line"],
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("windfirm.plot")
    for package, names in _PACKAGES.items():
        if name in names:
            with collecting_seldom():
                globals()[name] = value = getattr(import_module(f"windfirm.{package}"), name)
            return value
    raise AttributeError(f"module 'windfirm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__", "plot"]
