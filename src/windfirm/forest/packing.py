"""Finish a grown tree in place: work out what each leaf predicts, and add the other sections."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.state import MADE, TARGET, WEIGHT, Crop, Rules, Targets, Work
from windfirm.forest.tree import (
    EXPONENT,
    HEADER,
    IMPURE,
    IMPURITY,
    NODES,
    POSITIONS,
    QUESTIONS,
    SAMPLE_STARTS,
    SAMPLES,
    SHIFT,
    TABLE,
)
from windfirm.jit import OutVector, inline, routine
from windfirm.simd.chance import random_share
from windfirm.simd.loops import never_inline, steps
from windfirm.simd.memory import as_word, wide
from windfirm.simd.single import sum_between

WORD_BITS = 31
# For quantiles, a leaf keeps at most this many of its targets.
MOST_SAMPLES = 64
LISTED_LEAVES = 256
# Shares that are multiples of this add up exactly, however trees are grouped.
GRAIN = 2.0**-40


class Leaves(NamedTuple):
    """What leaves hold."""

    regression: bool
    quantiles: bool


class Sections(NamedTuple):
    """Room for the sections that follow a tree's nodes, as words."""

    leaves: Leaves
    shift: int
    most_pairs: int  # with more, questions need a section of their own
    table: OutVector[np.int32]
    impure: OutVector[np.int32]
    impurity: OutVector[np.int32]
    sample_starts: OutVector[np.int32]
    samples: OutVector[np.int32]
    means: OutVector[np.float64]
    listed: OutVector[np.int64]


def make_room(
    n_rows: int, n_features: int, targets: Targets, rules: Rules, leaves: Leaves
) -> tuple[Sections, int]:
    """Return room for the sections of a tree on so many rows, and the most words that it takes."""
    n_leaves = min(n_rows, rules.max_leaves or n_rows, 1 << min(rules.max_depth, 31))
    n_mixed, width = min(n_leaves, n_rows // 2), targets.width
    tabled = n_mixed if targets.labelled else n_leaves * (width > 1 or not leaves.regression)
    n_impure = n_mixed * leaves.regression
    n_samples = min(n_rows, MOST_SAMPLES * n_impure) * leaves.quantiles
    sizes = tabled * width, n_impure, n_impure, n_impure + 1, n_samples * width
    table, impure, impurity, starts, samples = (np.empty(size, np.int32) for size in sizes)
    shift = (2 * n_features - 1).bit_length()
    room = Sections(
        leaves, shift, 2**WORD_BITS >> shift, table, impure, impurity, starts, samples,
        np.empty(width), np.empty(LISTED_LEAVES + 1, np.int64),
    )  # fmt: skip
    return room, HEADER + 6 * n_leaves + sum(sizes)


@routine
def pack(targets: Targets, rules: Rules, crop: Crop, work: Work, room: Sections, tree: int) -> None:
    """Give the tree its stored form, and add its share to the crop's importances."""
    never_inline()
    head, n_nodes, words = crop.starts[tree], work.progress[MADE], crop.words
    shift = room.shift if n_nodes // 2 + 1 < room.most_pairs else 0
    words[head + SHIFT], words[head + EXPONENT] = shift, crop.exponents[tree]
    nodes, at = head + HEADER, head + HEADER + 2 * n_nodes
    words[head + NODES], words[head + QUESTIONS] = HEADER, at - head
    for node in steps(0, 0 if shift else n_nodes, 1):
        pair = words[nodes + 2 * node + 1]
        words[at], at = work.questions[pair] if pair >= 0 else 0, at + 1

    work.random[0], room.sample_starts[0] = ~crop.seeds[tree], 0
    n_table = n_impure = 0
    for first in steps(0, n_nodes, LISTED_LEAVES):
        # Leaves are listed first, because a branch on the kind of node cannot be predicted.
        n_listed = 0
        for node in steps(first, min(first + LISTED_LEAVES, n_nodes), 1):
            word = wide(words[nodes + 2 * node + 1])
            if shift != work.shift and word >= 0:
                words[nodes + 2 * node + 1] = word << shift | work.questions[word]
            room.listed[n_listed], n_listed = node, n_listed + int(word < 0)
        for i in steps(0, n_listed, 1):
            n_table, n_impure = _finish_leaf(
                targets, rules, work, room, words, nodes, room.listed[i], n_table, n_impure
            )

    at = _append(words, head, TABLE, at, room.table, n_table * targets.width)
    words[head + POSITIONS] = at - head
    for i in steps(0, crop.n_positions, 2):
        high = (wide(work.positions[i + 1]) ^ 0x8000) - 0x8000
        words[at], at = high << 16 | wide(work.positions[i]), at + 1
    at = _append(words, head, IMPURE, at, room.impure, n_impure)
    at = _append(words, head, IMPURITY, at, room.impurity, n_impure)
    kept = int(room.leaves.quantiles)
    at = _append(words, head, SAMPLE_STARTS, at, room.sample_starts, kept * (n_impure + 1))
    n_samples = room.sample_starts[kept * n_impure] * targets.width
    crop.starts[tree + 1] = _append(words, head, SAMPLES, at, room.samples, n_samples)

    total = 0.0
    for i in steps(0, crop.n_features, 1):
        total += work.importances[i]
    for i in steps(0, crop.n_features if total else 0, 1):
        crop.importances[i] += np.ceil(work.importances[i] / total / GRAIN) * GRAIN


@inline
def _append(words: Any, head: int, field: int, at: int, section: Any, size: int) -> int:
    words[head + field] = at - head
    for i in steps(0, size, 1):
        words[at + i] = section[i]
    return at + size


@inline
def _finish_leaf(
    targets: Targets,
    rules: Rules,
    work: Work,
    room: Sections,
    words: Any,
    nodes: int,
    node: int,
    n_table: int,
    n_impure: int,
) -> tuple[int, int]:
    """Write a leaf's answer and weight; return the rows of the table and the impure leaves."""
    at, width = nodes + 2 * node, targets.width
    start, end = wide(words[at]), ~wide(words[at + 1])
    weights, values = WEIGHT * work.stride, TARGET * work.stride
    scalar = room.leaves.regression and width == 1
    if scalar and end - start == 1:
        words[at] = as_word(work.amounts[values + start])
        words[at + 1] = as_word(-work.amounts[weights + start])
        return n_table, n_impure
    weight = sum_between(work.amounts, weights + start, weights + end)
    words[at + 1] = as_word(-weight)
    if targets.labelled and work.amounts[values + start] == work.amounts[values + end - 1]:
        words[at] = int(work.amounts[values + start])
        return n_table, n_impure

    weight, pure = _average(targets, work, start, end, room.means)
    words[at] = as_word(room.means[0]) if scalar else width + n_table
    for c in steps(0, 0 if scalar else width, 1):
        room.table[n_table * width + c] = as_word(room.means[c])
    if room.leaves.regression and not pure:
        loss = _loss(work, width, start, end, room.means, rules.positive)
        room.impure[n_impure], room.impurity[n_impure] = node, as_word(loss / (weight * width))
        if room.leaves.quantiles:
            _sample(work, room, width, start, end, weight, n_impure)
        n_impure += 1
    return n_table + int(not scalar), n_impure


@inline
def _average(targets: Targets, work: Work, start: int, end: int, out: Any) -> tuple[float, bool]:
    """Write the leaf's mean targets or shares of classes; give its weight, and if rows agree."""
    weights, values, weight = WEIGHT * work.stride, TARGET * work.stride, 0.0
    for j in steps(start, end, 1):
        weight += np.float64(work.amounts[weights + j])
    if targets.labelled:
        for c in steps(0, targets.width, 1):
            out[c] = 0
        for j in steps(start, end, 1):
            out[int(work.amounts[values + j])] += work.amounts[weights + j] / np.float64(weight)
        return weight, False
    pure = True
    for c in steps(0, targets.width, 1):
        first, excess = np.float64(work.amounts[values + c * work.stride + start]), 0.0
        for j in steps(start + 1, end, 1):
            difference = work.amounts[values + c * work.stride + j] - first
            excess += work.amounts[weights + j] * difference
            pure &= difference == 0
        out[c] = first + excess / weight
    return weight, pure


@inline
def _loss(work: Work, width: int, start: int, end: int, means: Any, poisson: bool) -> float:
    loss = 0.0
    for j in steps(start, end, 1):
        weight = work.amounts[WEIGHT * work.stride + j]
        for c in steps(0, width, 1):
            value = np.float64(work.amounts[(TARGET + c) * work.stride + j])
            if not poisson:
                loss += weight * (value - means[c]) ** 2
            elif value > 0:
                loss += weight * value * np.log(value / means[c])
    return loss


@inline
def _sample(
    work: Work, room: Sections, width: int, start: int, end: int, weight: float, leaf: int
) -> None:
    """Draw an impure leaf's targets at even steps of weight from a random start."""
    first, count = room.sample_starts[leaf], min(end - start, MOST_SAMPLES)
    room.sample_starts[leaf + 1], weights = first + count, WEIGHT * work.stride
    j, ahead = start, random_share(work.random) * weight / count
    for sample in steps(first, first + count, 1):
        while ahead >= work.amounts[weights + j] and j < end - 1:
            ahead -= np.float64(work.amounts[weights + j])
            j += 1
        for c in steps(0, width, 1):
            room.samples[sample * width + c] = as_word(work.amounts[(TARGET + c) * work.stride + j])
        ahead += weight / count
