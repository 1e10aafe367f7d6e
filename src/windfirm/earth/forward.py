"""The forward pass: add the terms that lower the RSS most, until a limit or no gain."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.data import Dataset
from windfirm.earth import grid
from windfirm.earth.basis import Column
from windfirm.earth.fast import ParentQueue
from windfirm.earth.growth import FEWEST_ROWS, Growth, Outcome, Step
from windfirm.earth.rules import Rules
from windfirm.earth.shard import CACHE_BYTES, Candidate, Findings
from windfirm.earth.targets import Targets
from windfirm.earth.terms import Term
from windfirm.runtime import Ref

EXACT_FIT = 1e-12  # an RSS below this share of the total is rounding error
_WORST_GRSQ = -10
_SHARD_FEATURES, _WIDE_SHARD_FEATURES = 32, 128
_LEAST_SHARD_CELLS = 20_000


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


class FeatureShards:
    """The features of a data set in groups, and single columns of them, where work runs."""

    def __init__(self, data: Dataset) -> None:
        self.executor = data.executor
        self._data = data
        self._groups = _split(data.n_rows, data.n_features, self.executor.width)
        self._columns: dict[int, Ref[Any]] = {}
        self._parts: list[tuple[Ref[Any], int]] = []

    def require_room(self, rules: Rules, n_outputs: int) -> None:
        """Refuse a fit whose basis and share of the features no worker can hold."""
        if not self.executor.remote:
            return
        data = self._data
        n_vectors = rules.max_terms + min(rules.max_terms // 2, data.n_features) + 2 * n_outputs
        # Each cell is held as given and as a four-byte code, and caches are rarely larger.
        codes = 4 * data.n_rows * data.n_features
        caches = min(CACHE_BYTES, codes) if rules.max_degree > 1 else 0
        share = (data.nbytes + codes + caches) / min(self.executor.width, len(self._groups))
        self.executor.require(
            8 * data.n_rows * n_vectors + share,
            f"Earth with {rules.max_terms} terms on {data.n_rows:,} rows",
            f"lower max_terms, each of which takes {12 * data.n_rows / 1e6:,.1f} MB, add workers "
            f"to share the {data.nbytes / 1e6:,.0f} MB of features, or raise their memory limit",
        )

    def parts(self) -> list[tuple[Ref[Any], int]]:
        """Return each group of columns with the position of its first."""
        if not self._parts:
            refs = self._data.column_groups(self._groups)
            self._parts = [(ref, g.start) for ref, g in zip(refs, self._groups, strict=True)]
        return self._parts

    def column(self, feature: int) -> Ref[Any]:
        """Return one feature, which then travels from worker to worker."""
        if feature not in self._columns:
            ref, first = next(part for part in reversed(self.parts()) if part[1] <= feature)
            self._columns[feature] = self.executor.keep(_column, ref, feature - first)
        return self._columns[feature]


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
        if step.winner and outcome.extent:
            extents[step.winner.feature] = outcome.extent
        complete = queue is None or queue.record(outcome.searched, findings)

        winner = _winner(findings)
        reason = _limit_reached(outcome, len(columns), len(targets.y), rules)
        if not reason and (reason := _too_little(winner, outcome, rules)) and not complete:
            step = Step()  # the queue may have overlooked a parent
        elif reason or winner is None:
            return Grown(columns, steps, outcome.rss, extents, reason)
        else:
            column = None if winner.feature in extents else features.column(winner.feature)
            step = Step(winner, column, queue.next() if queue else None)


def _winner(findings: list[Findings]) -> Candidate | None:
    """The largest gain; of equals, the earliest parent and then the earliest feature."""
    best, winner = (0.0, 0), None
    for found in findings:
        if found.best and (key := (found.gains.max(), -found.best.parent)) > best:
            best, winner = key, found.best
    return winner


def _limit_reached(outcome: Outcome, n_terms: int, n_rows: int, rules: Rules) -> str:
    rss, total = outcome.rss, outcome.total
    if n_rows < FEWEST_ROWS:
        return f"there are fewer than {FEWEST_ROWS} rows"
    if total == 0:
        return "the target is constant"
    if n_terms >= rules.max_terms:
        return f"it reached max_terms ({rules.max_terms})"
    if rss <= max(rules.thresh, EXACT_FIT) * total:
        return f"R² reached {1 - rules.thresh:g}"
    if rules.gcv(rss, n_terms, n_rows) > (1 - _WORST_GRSQ) * rules.gcv(total, 1, n_rows):
        return f"GRSq fell below {_WORST_GRSQ}"
    return ""


def _too_little(winner: Candidate | None, outcome: Outcome, rules: Rules) -> str:
    if winner is None or winner.gain <= 1e-2 * EXACT_FIT * outcome.total:
        return "no further term that the settings allow improves the fit"
    if winner.gain < rules.thresh * outcome.total:
        return f"the best next step would raise R² by less than {rules.thresh:g}"
    return ""


def _split(n_rows: int, n_features: int, width: int) -> list[range]:
    """Make groups that keep their sums in the CPU's cache, and the same number for each thread."""
    most = _WIDE_SHARD_FEATURES if n_features > grid.WIDE else _SHARD_FEATURES
    width = max(1, min(width, n_rows * n_features // _LEAST_SHARD_CELLS))
    count = min(n_features, width * math.ceil(n_features / most / width))
    return [range(n_features * i // count, n_features * (i + 1) // count) for i in range(count)]


def _column(group: NDArray[Any], position: int) -> NDArray[Any]:
    return group[:, position]
