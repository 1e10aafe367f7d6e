"""Theil–Sen regression, and the exact Theil–Sen and repeated-median lines."""

from typing import TYPE_CHECKING, Any

from windfirm.theilsen.lines import Line, Trend, repeated_median_line, theil_sen_line

if TYPE_CHECKING:
    from windfirm.theilsen.estimator import TheilSenRegressor

__all__ = ["Line", "TheilSenRegressor", "Trend", "repeated_median_line", "theil_sen_line"]


def __getattr__(name: str) -> Any:
    # The lines do without scikit-learn, which takes a second and 100 MB to import.
    if name == "TheilSenRegressor":
        from windfirm.theilsen.estimator import TheilSenRegressor

        return TheilSenRegressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
