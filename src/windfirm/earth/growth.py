"""One process's side of the forward pass: add each winner to the basis, and serve its shards."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.basis import Basis, Column
from windfirm.earth.candidate import Candidate
from windfirm.earth.hinges import make_spans
from windfirm.earth.pairs import CATEGORY, LEAST_ROWS, LINEAR_ONLY
from windfirm.earth.refinement import refine
from windfirm.earth.rules import Rules
from windfirm.earth.shard import Findings, Shard
from windfirm.earth.stopping import limit_reached
from windfirm.earth.targets import Targets
from windfirm.earth.terms import Factor, Term, with_room
from windfirm.runtime import Spread

_ROUNDING = 1e-12  # of the total sum of squares
_INTERACTION_ENDSPAN = 1.5


class Step(NamedTuple):
    """What the client asks of every process."""

    winner: Candidate | None = None
    column: Any = None  # the winner's feature, the first time that it is used
    queue: list[tuple[int, int]] | None = None  # FastMARS: parents, each with one feature or -1


class Outcome(NamedTuple):
    """What a step did, the same in every process."""

    columns: list[Column]
    rss: float
    total: float
    extent: tuple[float, float, float] | None  # of a feature used for the first time
    searched: list[int]  # the parents, in the order of the shards' findings
    limit: str  # why nothing was searched, if the pass is over


class Growth:
    """The basis and the parents, which the shards of a process share."""

    def __init__(self, rules: Rules, targets: Targets) -> None:
        self._rules, self._targets = rules, targets
        self._basis = Basis(targets, rules.max_terms, rules.max_degree)
        self._total = 0.0
        self._gcvs: list[float] = []
        self._spans = make_spans(rules.minspan, rules.minspan_odds, len(targets.y))
        self._parents: list[Term] = []
        self._known: set[frozenset[Factor]] = set()
        self._described = np.zeros((16, LEAST_ROWS + 1), np.int64)
        self._allowed = np.zeros((16, len(rules.kinds)), np.bool_)

    def open(self, part: tuple[NDArray[Any], int], spread: Spread) -> Shard:
        """Bin a group of features."""
        return Shard(*part, self._rules, self._spans, self._targets, spread)

    def advance(self, step: Step, spread: Spread) -> Outcome:
        """Add the winner's terms, or first the intercept, and choose what to search next."""
        basis, n_old, extent = self._basis, len(self._parents), None
        columns = []
        if not basis.size:
            columns = self._add([()], [], spread)
            self._total = basis.rss
        elif winner := step.winner:
            if step.column is not None:
                is_category = self._rules.kinds[winner.feature] == CATEGORY
                basis.load(winner.feature, self._targets.select(step.column), spread, is_category)
                extent = basis.extents[winner.feature]
            term, _, endspan, _ = self._described[winner.parent].tolist()
            room = self._rules.max_terms - basis.size
            winner = refine(winner, basis, term, endspan, self._spans, room, spread)
            terms, mirrors = self._terms_of(winner)
            # Far in the left tail, only the left hinge differs measurably from a line.
            columns = self._add(terms, mirrors, spread) or self._add(mirrors, [], spread)
            if not columns:
                self._allowed[winner.parent, winner.feature] = False
        rules, rss, total = self._rules, basis.rss, self._total
        if columns:
            self._gcvs.append(rules.gcv(rss, basis.size, basis.n_rows))
        if limit := limit_reached(rules, rss, total, basis.size, basis.n_rows, self._gcvs):
            self._searched: list[int] = []
        else:
            self._plan(step.queue, n_old)
        return Outcome(columns, rss, total, extent, self._searched, limit)

    def step(self, shard: Shard, _: Step, spread: Spread) -> Findings:
        """Search one shard."""
        if not self._searched:
            return Findings(np.empty(0), np.empty(0, np.int64), None)
        wanted = np.ascontiguousarray(self._wanted[:, shard.first : shard.stop])
        return shard.search(self._basis, self._searched, self._described_searched, wanted, spread)

    def _plan(self, queue: list[tuple[int, int]] | None, n_old: int) -> None:
        rules, n_parents = self._rules, len(self._parents)
        if queue is None:
            self._searched = list(range(n_parents))
            self._described_searched, self._wanted = self._described, self._allowed[:n_parents]
            return
        # New parents have not had their chance, so they come first.
        fresh = [(parent, -1) for parent in range(n_old, n_parents)]
        queue = sorted(fresh + queue[: max(1, rules.fast_parents - len(fresh))])
        self._searched = [parent for parent, _ in queue]
        self._described_searched = self._described[self._searched]
        self._wanted = self._allowed[self._searched]
        for wanted, (_, only) in zip(self._wanted, queue, strict=True):
            if only >= 0:
                wanted[:only] = wanted[only + 1 :] = False

    def _terms_of(self, winner: Candidate) -> tuple[list[Term], list[Term]]:
        """Return the winner's terms, and their mirror images that the basis will span anyway."""
        feature = winner.feature
        new, mirrors = [], []
        if winner.levels:
            new.append(Factor(feature, "in", levels=winner.levels))
            mirrors.append(Factor(feature, "out", levels=winner.levels))
        if winner.new_present:
            new.append(Factor(feature, "missing"))
            mirrors.append(Factor(feature, "present"))
        if winner.knot is not None and self._knot_pays(winner):
            left, right = (
                Factor(feature, "left", winner.knot),
                Factor(feature, "right", winner.knot),
            )
            if winner.new_line:
                # The smaller hinge is nearly spanned by the larger, so it goes first.
                new += [left, right] if winner.left_is_smaller else [right, left]
            else:
                new.append(right)
                mirrors.append(left)
        elif winner.new_line:
            kind = "linear" if self._rules.allow_linear or self._is_linear(feature) else "right"
            new.append(Factor(feature, kind, self._basis.extents[feature][0]))
        parent = self._parents[winner.parent]
        return [(*parent, factor) for factor in new], [(*parent, factor) for factor in mirrors]

    def _is_linear(self, feature: int) -> bool:
        return bool(self._rules.kinds[feature] == LINEAR_ONLY)

    def _knot_pays(self, winner: Candidate) -> bool:
        """Whether GCV prefers the knot to a plain line."""
        basis, rules = self._basis, self._rules
        if not (rules.allow_linear and winner.new_line):
            return True
        n_terms = basis.size + winner.new_present + 1
        bent = max(basis.rss - winner.gain, 0.0) + _ROUNDING * self._total
        straight = basis.rss - winner.straight_gain
        return bool(
            rules.gcv(bent, n_terms + 1, basis.n_rows) < rules.gcv(straight, n_terms, basis.n_rows)
        )

    def _add(self, terms: list[Term], mirrors: list[Term], spread: Spread) -> list[Column]:
        columns = []
        for term in terms:
            index = self._basis.register(term)
            if column := self._basis.append(term, index, spread):
                columns.append(column)
                self._offer_parent(term, index)
        for term in mirrors if columns else ():
            self._offer_parent(term, None)
        return columns

    def _offer_parent(self, term: Term, index: int | None) -> None:
        rules, basis, number = self._rules, self._basis, len(self._parents)
        if len(term) >= rules.max_degree or frozenset(term) in self._known:
            return
        used = {factor.feature for factor in term}
        if used & rules.alone:
            return
        self._known.add(frozenset(term))
        self._parents.append(term)
        self._described = with_room(self._described, number, 4 * number)
        self._allowed = with_room(self._allowed, number, 4 * number)
        barred = used.union(*(group for group in rules.apart if group & used))
        self._allowed[number] = True
        for feature in barred | rules.alone if term else ():
            self._allowed[number, feature] = False

        endspan = rules.endspan
        if rules.adjust_endspan:
            endspan = (
                int(_INTERACTION_ENDSPAN * endspan) if term else min(endspan, basis.n_rows // 2 - 1)
            )
        index = basis.register(term) if index is None else index
        self._described[number] = index, 0, endspan, max(1, rules.endspan) if term else 1
