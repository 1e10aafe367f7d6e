"""Grow trees from their seeds: the tasks that a forest's driver hands out."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.forest.criteria import LIGHTEST
from windfirm.forest.encoding import Encoding
from windfirm.forest.entries import with_scratch
from windfirm.forest.growth import grow_dense, grow_sparse, grow_with_trunks
from windfirm.forest.layout import Layout, lay_out
from windfirm.forest.levels import order_levels
from windfirm.forest.packing import Leaves, make_room
from windfirm.forest.sampling import Sampling, count_draws, distinct_rows, generator
from windfirm.forest.state import (
    TARGET,
    TREE,
    Crop,
    Dense,
    Rules,
    Sparse,
    Targets,
    allocate,
    narrowed,
)
from windfirm.forest.targets import balance, by_class, some_rows
from windfirm.forest.tree import Words
from windfirm.forest.trunks.columns import Columns, by_column
from windfirm.forest.trunks.masks import allocate_masks
from windfirm.forest.twigs.splitting import most_twig_rows
from windfirm.runtime import Spares, in_turn

# Trees of more words than this stay where they grew, so that they are never held twice.
COPIED_WORDS = 1 << 16


class Plan(NamedTuple):
    """All that a tree needs but features and a seed."""

    rules: Rules
    sampling: Sampling
    targets: Targets
    leaves: Leaves
    balanced: Any  # class indices, if each tree balances its own sample
    folds: tuple[NDArray[np.intp], ...]  # sets of rows that trees may be told to hold out

    @property
    def is_plain(self) -> bool:
        """Whether a row's weight is just the number of times that a tree draws it."""
        return self.sampling.factors is None and self.balanced is None


class Sowing(NamedTuple):
    """All that sets the trees of one task apart."""

    seeds: list[int]
    fold: int | None = None


class Harvest(NamedTuple):
    """Grown trees, and the sum of the shares of their falls in impurity that features earned."""

    trees: list[Words]
    features: NDArray[np.int32]
    importances: NDArray[np.float64]


class Ground(NamedTuple):
    """Rows ready for growing trees."""

    layout: Layout
    encoding: Encoding
    targets: Targets
    n_rows: int
    n_features: int
    order: NDArray[np.int32]  # with labels: the rows, grouped by class
    growers: Spares["_Grower"]
    columns: Columns | None = None  # for trunks


def prepare(spread: Any, X: Any, encoding: Encoding, targets: Targets, rules: Rules) -> Ground:
    """Do the work that trees on the same rows share."""
    layout = lay_out(spread, X, encoding, rules)
    order = by_class(targets.labels, targets.width) if targets.labelled else targets.labels
    return Ground(layout, encoding, targets, X.shape[0], X.shape[1], order, Spares())


def prepare_whole(spread: Any, block: Any, encoding: Encoding, plan: Plan) -> Ground:
    """Prepare all the rows."""
    ground = prepare(spread, block.X, encoding, plan.targets, plan.rules)
    if not (plan.is_plain and plan.sampling.takes_all):
        return ground
    columns = by_column(ground.layout.features, plan.targets, plan.rules, ground.order)
    return ground._replace(columns=columns)


def grow_on_whole(sowing: Sowing, ground: Ground, plan: Plan) -> Harvest:
    """Grow a tree for each seed, weighting the prepared rows by how often it draws them."""
    seeds, sampling = np.array(sowing.seeds, np.uint64), plan.sampling
    held_out = None if sowing.fold is None else plan.folds[sowing.fold]
    plain = plan.is_plain and held_out is None
    with ground.growers.lend(lambda: _Grower(ground, plan)) as grower:
        weights = grower.room_for(len(seeds), 0 if plain and sampling.takes_all else ground.n_rows)
        count_draws(sampling, seeds, weights)
        exponents = [
            0 if plain else _weigh(own, sampling.factors, held_out, plan.balanced)
            for own in weights
        ]
        return grower.grow(ground, seeds, weights, exponents)


def grow_on_sample(
    sowing: Sowing, block: Any, encoding: Encoding, plan: Plan, gathered: bool
) -> Harvest:
    """Grow one tree on its own few rows; `block` holds all rows or, if `gathered`, just those."""
    rows, counts = distinct_rows(plan.sampling, *sowing.seeds)
    X = block.X if gathered else block.X[rows]
    ground = prepare(in_turn, X, encoding, some_rows(plan.targets, rows), plan.rules)
    factors, balanced = (
        None if whole is None else whole[rows] for whole in (plan.sampling.factors, plan.balanced)
    )
    held_out = None if sowing.fold is None else np.isin(rows, plan.folds[sowing.fold])
    weights = counts[None].astype(np.float32)
    exponents = [_weigh(weights[0], factors, held_out, balanced)]
    return _Grower(ground, plan).grow(ground, np.array(sowing.seeds, np.uint64), weights, exponents)


def _weigh(counts: NDArray[np.float32], factors: Any, held_out: Any, balanced: Any) -> int:
    """Turn counts into weights, divided by the power of two whose exponent is returned."""
    weight = counts if factors is None else counts * factors
    if held_out is not None and np.count_nonzero(weight[held_out]) < np.count_nonzero(weight):
        weight[held_out] = 0
    if balanced is not None:
        # The factors of several outputs multiply, and may pass the range of float32.
        weight = weight.astype(np.float64, copy=False) if balanced.size > len(weight) else weight
        balance(balanced, weight)
    elif weight is counts:
        return 0
    exponent, drawn = math.frexp(weight.max())[1], weight > 0
    np.ldexp(weight, -exponent, out=counts)
    np.maximum(counts, LIGHTEST, out=counts, where=drawn)
    return exponent


class _Grower:
    """One thread's scratch memory."""

    def __init__(self, ground: Ground, plan: Plan) -> None:
        self.features, searched = ground.layout.features, ground.layout.searched
        self.rules = plan.rules._replace(max_features=min(plan.rules.max_features, len(searched)))
        if isinstance(self.features, Sparse):
            self.features = with_scratch(self.features, ground.targets.width)
        self.n_positions = int(ground.encoding.first_level[-1] + 1) // 2 * 2
        shape = ground.n_rows, ground.n_features
        self.room, self.most_words = make_room(*shape, ground.targets, plan.rules, plan.leaves)
        shift = self.room.shift * (ground.n_rows < self.room.most_pairs)
        twig_rows = most_twig_rows(self.features, ground.targets, self.rules)
        self.work = allocate(*shape, self.n_positions, shift, twig_rows, ground.targets, self.rules)
        self.work.features[: len(searched)] = searched
        self.words = np.empty(0, np.int32)
        self.masks = ground.columns and allocate_masks(ground.columns)
        self.kernel = grow_sparse if isinstance(self.features, Sparse) else grow_dense
        self.kernel = grow_with_trunks if self.masks else self.kernel

    def room_for(self, n_trees: int, n_rows: int) -> NDArray[np.float32]:
        """Return room for weights. A lone tree's lie in the scratch memory until it is planted."""
        if n_trees > 1:
            return np.empty((n_trees, n_rows), np.float32)
        return self.work.amounts[None, :n_rows]

    def grow(self, ground: Ground, seeds: Any, weights: Any, exponents: list[int]) -> Harvest:
        """Grow a tree for each seed and row of weights; rows of no length stand for ones."""
        features, n_features = self.features, ground.n_features
        positions = np.zeros((len(seeds), self.n_positions), np.uint16)
        if isinstance(features, Dense) and features.has_levels:
            for own, seed, weight in zip(positions, seeds.tolist(), weights, strict=True):
                weight = weight if len(weight) else np.ones(ground.n_rows, np.float32)
                random = generator(seed + 1)
                order_levels(features, ground.targets, weight, ground.encoding, random, own)
        if len(self.words) < (needed := len(seeds) * (self.most_words + self.n_positions // 2)):
            self.words = np.empty(needed, np.int32)
        work = self.work
        if len(seeds) == 1 and weights.size:
            work, given = narrowed(work, int(np.count_nonzero(weights.view(np.int32)))), weights
            weights = work.amounts[TARGET * work.stride :][: ground.n_rows]
            weights[:] = given[0]
        starts, importances = np.zeros(len(seeds) + 1, np.int64), np.zeros(n_features)
        crop = Crop(
            len(seeds), ground.n_rows, n_features, self.n_positions, ground.order, seeds,
            weights.ravel(), np.array(exponents, np.int64), positions.ravel(), self.words, starts,
            importances,
        )  # fmt: skip
        rules, work.progress[TREE] = self.rules._replace(even=not weights.size), 0
        while not self.kernel(
            features, self.masks, ground.layout.source, ground.targets, rules, crop, work, self.room
        ):
            pass
        used = importances.nonzero()[0]
        return Harvest(self._hand_over(starts.tolist()), used.astype(np.int32), importances[used])

    def _hand_over(self, starts: Sequence[int]) -> list[Words]:
        if starts[-1] >= 2**31:
            raise ValueError("a tree outgrew 8 GB; raise min_samples_leaf or set max_samples")
        if starts[-1] <= COPIED_WORDS:
            words = self.words[: starts[-1]].copy()
        else:
            words, self.words = self.words, np.empty(0, np.int32)
            words.resize(starts[-1], refcheck=False)
        return [words[start:end] for start, end in pairwise(starts)]
