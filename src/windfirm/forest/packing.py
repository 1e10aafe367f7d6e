"""Turn a grown draft into a stored tree, working out what each leaf predicts."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.loops import steps
from windfirm.forest.pointers import as_word, random_share, raw
from windfirm.forest.state import (
    BELOW,
    CHILD,
    DRAFT,
    END,
    MADE,
    QUESTION,
    START,
    TARGET,
    WEIGHT,
    Targets,
    Work,
)
from windfirm.forest.tree import Tree, Words, join
from windfirm.jit import OutVector, Vector, inline, kernel

WORD_BITS = 31
# For quantiles, a leaf keeps at most this many of its targets.
MOST_SAMPLES = 64


class Leaves(NamedTuple):
    """What leaves hold."""

    regression: bool
    poisson: bool
    quantiles: bool


class Grown(NamedTuple):
    """The parts of `Work` that hold a finished draft."""

    drafts: OutVector[np.int32]
    weight: OutVector[np.float32]  # in the order of the leaves
    targets: OutVector[np.float32]  # likewise: the class, or each output `stride` apart
    stride: int
    width: int
    labelled: bool


class Sections(NamedTuple):
    """Room for the sections of a tree."""

    nodes: OutVector[np.int32]
    table: OutVector[np.float32]
    impure: OutVector[np.int32]
    impurity: OutVector[np.float32]
    sums: OutVector[np.float64]


class Packer:
    """Packs the trees that one `Work` grows."""

    def __init__(self, targets: Targets, leaves: Leaves, work: Work) -> None:
        self.leaves, self.work = leaves, work
        carried = work.amounts[WEIGHT * work.stride :], work.amounts[TARGET * work.stride :]
        self.grown = Grown(work.drafts, *carried, work.stride, targets.width, targets.labelled)
        self.room = Sections(
            np.empty(4 * work.stride, np.int32),
            np.empty(work.stride * targets.width, np.float32),
            np.empty(work.stride, np.int32),
            np.empty(work.stride, np.float32),
            np.empty(targets.width),
        )

    def pack(self, positions: Any, weight_exponent: int) -> Words:
        """Return the words of the tree just grown."""
        n_nodes, room = int(self.work.progress[MADE]), self.room
        shift = (2 * len(self.work.importances) - 1).bit_length()
        if shift + (n_nodes // 2 + 1).bit_length() > WORD_BITS:
            shift = 0
        table_size, n_impure = _pack(
            self.grown, self.leaves.regression, self.leaves.poisson, n_nodes, shift, room
        )
        impure = room.impure[:n_impure]
        questions = impure[:0] if shift else self.work.drafts[QUESTION::DRAFT][:n_nodes].copy()
        samples = self._samples(impure) if self.leaves.quantiles else (impure[:0], room.table[:0])
        sections = room.nodes[: 2 * n_nodes], questions, room.table[:table_size], positions
        return join(
            Tree(shift, weight_exponent, *sections, impure, room.impurity[:n_impure], *samples)
        )

    def _samples(self, impure: Words) -> tuple[Words, Any]:
        drafts = self.work.drafts.reshape(-1, DRAFT)[impure]
        starts = np.zeros(len(impure) + 1, np.int32)
        np.cumsum(np.minimum(drafts[:, END] - drafts[:, START], MOST_SAMPLES), out=starts[1:])
        samples = np.empty(int(starts[-1]) * self.grown.width, np.float32)
        _sample(self.grown, impure, starts, self.work.random, samples)
        return starts, samples


@kernel
def _pack(
    grown: Grown, regression: bool, poisson: bool, n_nodes: int, shift: int, room: Sections
) -> tuple[int, int]:
    return _pack_nodes(raw(grown), Leaves(regression, poisson, False), n_nodes, shift, raw(room))


@inline
def _pack_nodes(
    grown: Grown, leaves: Leaves, n_nodes: int, shift: int, room: Sections
) -> tuple[int, int]:
    width = grown.width
    n_table = n_impure = 0
    for node in range(n_nodes):
        draft = node * DRAFT
        child = grown.drafts[draft + CHILD]
        if child:
            question = grown.drafts[draft + QUESTION] if shift else 0
            room.nodes[2 * node] = grown.drafts[draft + BELOW]
            room.nodes[2 * node + 1] = child >> 1 << shift | question
            continue
        start, end = grown.drafts[draft + START], grown.drafts[draft + END]
        if end - start == 1 and leaves.regression and width == 1:
            room.nodes[2 * node] = as_word(grown.targets[start])
            room.nodes[2 * node + 1] = as_word(-grown.weight[start])
            continue
        weight = 0.0
        for j in steps(start, end, 1):
            weight += np.float64(grown.weight[j])
        room.nodes[2 * node + 1] = as_word(-weight)
        if grown.labelled and int(grown.targets[start]) == int(grown.targets[end - 1]):
            room.nodes[2 * node] = int(grown.targets[start])
            continue
        pure = _average(grown, start, end, weight, room.sums)
        if leaves.regression and width == 1:
            room.nodes[2 * node] = as_word(room.sums[0])
        else:
            for c in steps(0, width, 1):
                room.table[n_table * width + c] = room.sums[c]
            room.nodes[2 * node] = width + n_table
            n_table += 1
        if leaves.regression and not pure:
            room.impure[n_impure] = node
            loss = _loss(grown, start, end, room.sums, leaves.poisson)
            room.impurity[n_impure] = loss / (weight * width)
            n_impure += 1
    return n_table * width, n_impure


@inline
def _average(grown: Grown, start: int, end: int, weight: float, out: Any) -> bool:
    """Write the leaf's mean targets or shares of classes, and tell whether its rows agree."""
    if grown.labelled:
        for c in steps(0, grown.width, 1):
            out[c] = 0
        for j in steps(start, end, 1):
            out[int(grown.targets[j])] += grown.weight[j] / np.float64(weight)
        return False
    pure = True
    for c in steps(0, grown.width, 1):
        first, excess = np.float64(grown.targets[c * grown.stride + start]), 0.0
        for j in steps(start + 1, end, 1):
            difference = grown.targets[c * grown.stride + j] - first
            excess += grown.weight[j] * difference
            pure &= difference == 0
        out[c] = first + excess / weight
    return pure


@inline
def _loss(grown: Grown, start: int, end: int, means: Any, poisson: bool) -> float:
    loss = 0.0
    for j in steps(start, end, 1):
        for c in steps(0, grown.width, 1):
            value = np.float64(grown.targets[c * grown.stride + j])
            if not poisson:
                loss += grown.weight[j] * (value - means[c]) ** 2
            elif value > 0:
                loss += grown.weight[j] * value * np.log(value / means[c])
    return loss


@kernel
def _sample(
    grown: Grown,
    impure: Vector[np.int32],
    starts: Vector[np.int32],
    random: OutVector[np.uint64],
    samples: OutVector[np.float32],
) -> None:
    """Draw each impure leaf's targets at even steps of weight from a random start."""
    for i in range(len(impure)):
        draft = np.int64(impure[i]) * DRAFT
        start, end = grown.drafts[draft + START], grown.drafts[draft + END]
        weight = 0.0
        for j in range(start, end):
            weight += np.float64(grown.weight[j])
        step = weight / (starts[i + 1] - starts[i])
        j, ahead = start, random_share(raw(random)) * step
        for sample in range(starts[i], starts[i + 1]):
            while ahead >= grown.weight[j] and j < end - 1:
                ahead -= np.float64(grown.weight[j])
                j += 1
            for c in steps(0, grown.width, 1):
                samples[sample * grown.width + c] = grown.targets[c * grown.stride + j]
            ahead += step
