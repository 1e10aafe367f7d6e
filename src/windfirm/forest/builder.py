"""Grow trees from their seeds: the tasks that a forest's driver hands out."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.forest.criteria import LIGHTEST
from windfirm.forest.encoding import Encoding
from windfirm.forest.growth import grow_dense, grow_sparse, plant
from windfirm.forest.layout import Layout, lay_out, with_scratch
from windfirm.forest.levels import order_levels
from windfirm.forest.packing import Leaves, Packer
from windfirm.forest.ranks import place_thresholds
from windfirm.forest.sampling import Sampling, all_weights, drawn_weights, generator
from windfirm.forest.state import DRAFT, MADE, Rules, Sparse, Targets, allocate
from windfirm.forest.targets import balancing, some_rows
from windfirm.forest.tree import Words

_NO_POSITIONS = np.empty(0, np.uint16)


class Plan(NamedTuple):
    """All that a tree needs but features and a seed."""

    rules: Rules
    sampling: Sampling
    targets: Targets
    leaves: Leaves
    balanced: Any  # class indices, if each tree balances its own sample
    folds: tuple[NDArray[np.intp], ...]  # sets of rows that trees may be told to hold out


class Seed(NamedTuple):
    """All that sets one tree apart."""

    number: int
    fold: int | None = None


class Member(NamedTuple):
    """A grown tree, and the share of its fall in impurity that each feature it uses earned."""

    words: Words
    features: NDArray[np.int32]
    importances: NDArray[np.float64]


class Ground(NamedTuple):
    """Rows ready for growing trees."""

    layout: Layout
    encoding: Encoding
    targets: Targets
    order: NDArray[np.int32]  # the rows, grouped by class


def prepare(spread: Any, X: Any, encoding: Encoding, targets: Targets, ranked: bool) -> Ground:
    """Do the work that trees on the same rows share."""
    order = np.arange(X.shape[0])
    if targets.labelled:
        # NumPy sorts 16-bit integers by radix.
        narrow = np.min_scalar_type(targets.width)
        order = np.argsort(targets.labels.astype(narrow), kind="stable")
    return Ground(lay_out(spread, X, encoding, ranked), encoding, targets, order.astype(np.int32))


def prepare_whole(spread: Any, block: Any, encoding: Encoding, plan: Plan) -> Ground:
    """Prepare all the rows."""
    return prepare(spread, block.X, encoding, plan.targets, not plan.rules.random)


def grow_on_whole(seeds: list[Seed], ground: Ground, plan: Plan) -> list[Member]:
    """Grow a tree for each seed, weighting the prepared rows by how often it draws them."""
    grower = _Grower(ground, plan, plan.balanced)
    return [grower.grow(seed, all_weights(plan.sampling, seed.number)) for seed in seeds]


def grow_on_sample(
    seeds: list[Seed], block: Any, encoding: Encoding, plan: Plan, gathered: bool
) -> list[Member]:
    """Grow one tree on its own few rows; `block` holds all rows or, if `gathered`, just those."""
    (seed,) = seeds
    rows, weight = drawn_weights(plan.sampling, seed.number)
    X = block.X if gathered else block.X[rows]
    ground = prepare(_in_turn, X, encoding, some_rows(plan.targets, rows), not plan.rules.random)
    balanced = None if plan.balanced is None else plan.balanced[rows]
    if seed.fold is not None:
        held_out = np.flatnonzero(np.isin(rows, plan.folds[seed.fold]))
        plan, seed = plan._replace(folds=(held_out,)), seed._replace(fold=0)
    return [_Grower(ground, plan, balanced).grow(seed, weight)]


def _in_turn(function: Any, items: Any) -> list[Any]:
    return [function(item) for item in items]


class _Grower:
    """Grows one tree after another in the same scratch memory."""

    def __init__(self, ground: Ground, plan: Plan, balanced: Any) -> None:
        self.ground, self.plan, self.balanced = ground, plan, balanced
        self.features = ground.layout.features
        if isinstance(self.features, Sparse):
            self.features = with_scratch(self.features, ground.targets.width)
        self.weights = np.empty(len(ground.order), np.float32)
        self.work = allocate(
            len(ground.order), self.features.n_features, ground.targets, plan.rules
        )
        self.packer = Packer(ground.targets, plan.leaves, self.work)

    def grow(self, seed: Seed, weight: Any) -> Member:
        ground, features, work = self.ground, self.features, self.work
        if seed.fold is not None:
            others = np.ones(len(ground.order)) if weight is None else weight.copy()
            others[self.plan.folds[seed.fold]] = 0
            weight = others if others.any() else weight
        rules, weight_exponent = self._weigh(weight)
        plant(ground.order, self.weights, ground.targets, np.uint64(seed.number), work)
        positions = _NO_POSITIONS
        if isinstance(features, Sparse):
            while not grow_sparse(features, ground.targets, rules, work):
                pass
        else:
            if features.has_levels:
                random = generator(seed.number + 1)
                positions = order_levels(
                    features, ground.targets, self.weights, ground.encoding, random
                )
                features = features._replace(positions=positions)
            while not grow_dense(features, ground.targets, rules, work):
                pass
        if ground.layout.ranked:
            place_thresholds(*ground.layout.ranked, work.drafts[: work.progress[MADE] * DRAFT])
        words = self.packer.pack(positions, weight_exponent)
        used = work.importances.nonzero()[0]
        falls = work.importances[used]
        return Member(words, used.astype(np.int32), falls / math.fsum(falls.tolist()))

    def _weigh(self, weight: Any) -> tuple[Rules, int]:
        """Store the rows' weights, scaled by a power of two, and give the rules in those units."""
        rules, stored, exponent = self.plan.rules, self.weights, 0
        if self.balanced is not None:
            weight = weight * balancing(self.balanced, weight)
        if weight is not None and weight.dtype.kind == "f":
            exponent = math.frexp(weight.max())[1]
            weight = np.maximum(np.ldexp(weight, -exponent), LIGHTEST * (weight > 0))
            rules = rules._replace(unit_weight=2.0 ** min(-exponent, 1000))
        stored[:] = 1 if weight is None else weight
        if rules.min_weight or rules.min_decrease:
            total = float(np.cumsum(stored, dtype=np.float64)[-1])
            rules = rules._replace(
                min_weight=rules.min_weight * total, min_decrease=rules.min_decrease * total
            )
        if rules.counting and weight is None:
            rules = rules._replace(counting=False, min_weight=max(rules.min_weight, rules.min_leaf))
        return rules, exponent
