"""The forward pass: add the terms that lower the RSS most, until a limit or no gain."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.basis import Column
from windfirm.earth.candidate import Candidate
from windfirm.earth.fast import ParentQueue
from windfirm.earth.features import FeatureShards
from windfirm.earth.growth import FEWEST_ROWS, Growth, Outcome, Step
from windfirm.earth.rules import Rules
from windfirm.earth.shard import Findings
from windfirm.earth.targets import Targets
from windfirm.earth.terms import Term

EXACT_FIT = 1e-12  # an RSS below this share of the total is rounding error
_WORST_GRSQ = -10
_PATIENCE = 3


class ForwardTrace(NamedTuple):
    """The forward pass, with an entry for each term that it added.

    Attributes
    ----------
    terms : list of Term
    step : ndarray of int
        The step that added the term; 0 for the intercept.
    mse, gcv : ndarray of float
        Of the model that ends with this term.
    stop_reason : str
        Why the pass ended.
    """

    terms: list[Term]
    step: NDArray[np.int64]
    mse: NDArray[np.float64]
    gcv: NDArray[np.float64]
    stop_reason: str


class Grown(NamedTuple):
    """What a forward pass leaves on the client."""

    columns: list[Column]
    steps: list[int]
    rss: float
    extents: dict[int, tuple[float, float, float]]
    stop_reason: str


def forward_pass(features: FeatureShards, rules: Rules, targets: Targets) -> Grown:
    """Friedman's (1991) algorithm 2, with one round trip to the shards a step."""
    executor = features.executor
    shared = executor.share(targets)
    shards = executor.shards(
        Growth, features.parts(), rules, shared, label="terms", steps=rules.max_terms // 2 + 1
    )
    queue = ParentQueue(rules.fast_parents, rules.fast_interval) if rules.fast_parents else None
    columns: list[Column] = []
    steps: list[int] = []
    extents: dict[int, tuple[float, float, float]] = {}
    gcvs: list[float] = []
    step = Step()
    while True:
        outcome, findings = shards.step(step)
        steps += [steps[-1] + 1 if steps else 0] * len(outcome.columns)
        columns += outcome.columns
        features.require_scale(outcome.columns)
        if step.winner and outcome.extent:
            extents[step.winner.feature] = outcome.extent
        complete = queue is None or queue.record(outcome.searched, findings)

        winner = _winner(findings)
        if outcome.columns:
            gcvs.append(rules.gcv(outcome.rss, len(columns), len(targets.y)))
        reason = _limit_reached(outcome, len(columns), len(targets.y), gcvs, rules)
        if not reason and (reason := _too_little(winner, outcome, rules)) and not complete:
            step = Step()  # the queue may have overlooked a parent
        elif reason or winner is None:
            shards.close()
            executor.release(shared)
            return Grown(columns, steps, outcome.rss, extents, reason)
        else:
            column = None if winner.feature in extents else features.column(winner.feature)
            step = Step(winner, column, queue.next() if queue else None)


def _winner(findings: list[Findings]) -> Candidate | None:
    """The largest gain; of equals, the earliest parent and then the earliest feature."""
    best, winner = (0.0, 0), None
    for found in findings:
        if found.best and (key := (found.best_gain, -found.best.parent)) > best:
            best, winner = key, found.best
    return winner


def _limit_reached(
    outcome: Outcome, n_terms: int, n_rows: int, gcvs: list[float], rules: Rules
) -> str:
    rss, total = outcome.rss, outcome.total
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
    if rules.stop_by_gcv and min(gcvs[-_PATIENCE:]) > min(gcvs):
        return f"GCV did not improve for {_PATIENCE} steps"
    return ""


def _too_little(winner: Candidate | None, outcome: Outcome, rules: Rules) -> str:
    if winner is None or winner.gain <= 1e-2 * EXACT_FIT * outcome.total:
        return "no further term that the settings allow improves the fit"
    if winner.gain < rules.thresh * outcome.total:
        return f"the best next step would raise R² by less than {rules.thresh:g}"
    return ""
