"""Say why the forward pass ends, or nothing while it goes on."""

from windfirm.earth.candidate import Candidate
from windfirm.earth.rules import Rules

FEWEST_ROWS = 6
EXACT_FIT = 1e-12  # an RSS below this share of the total is rounding error
_WORST_GRSQ = -10
_PATIENCE = 3


def limit_reached(
    rules: Rules, rss: float, total: float, n_terms: int, n_rows: int, gcvs: list[float]
) -> str:
    """Judge the model so far, given its GCV after each step."""
    if n_rows < FEWEST_ROWS:
        return f"there are fewer than {FEWEST_ROWS} rows"
    if total == 0:
        return "the target is constant"
    if n_terms >= rules.max_terms:
        return f"it reached max_terms ({rules.max_terms})"
    if rss <= max(rules.thresh, EXACT_FIT) * total:
        return f"R² reached {1 - rules.thresh:g}"
    if gcvs[-1] > (1 - _WORST_GRSQ) * gcvs[0]:
        return f"GRSq fell below {_WORST_GRSQ}"
    if rules.stop_by_gcv and min(gcvs) not in gcvs[-_PATIENCE:]:
        return f"GCV did not improve for {_PATIENCE} steps"
    return ""


def too_little(rules: Rules, winner: Candidate | None, total: float) -> str:
    """Judge the best next step."""
    if winner is None or winner.gain <= 1e-2 * EXACT_FIT * total:
        return "no further term that the settings allow improves the fit"
    if winner.gain < rules.thresh * total:
        return f"the best next step would raise R² by less than {rules.thresh:g}"
    return ""
