"""The forward pass: add the terms that lower the RSS most, until a limit or no gain."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.basis import Column
from windfirm.earth.candidate import Candidate
from windfirm.earth.fast import ParentQueue
from windfirm.earth.features import FeatureShards
from windfirm.earth.growth import Growth, Step
from windfirm.earth.rules import Rules
from windfirm.earth.shard import Findings
from windfirm.earth.stopping import too_little
from windfirm.earth.targets import Targets
from windfirm.earth.terms import Term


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
    step = Step()
    while True:
        outcome, findings = shards.step(step)
        steps += [steps[-1] + 1 if steps else 0] * len(outcome.columns)
        columns += outcome.columns
        features.require_scale(outcome.columns)
        if step.winner and outcome.extent:
            extents[step.winner.feature] = outcome.extent
        reason, winner = outcome.limit, _winner(findings)
        complete = reason or queue is None or queue.record(outcome.searched, findings)
        if not reason and (reason := too_little(rules, winner, outcome.total)) and not complete:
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
