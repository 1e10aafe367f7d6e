"""Walk rows down trees.

Walks advance together, a level at a time, so many loads are in flight at once, and those that
reach a leaf drop out. Many rows share one tree; a lone row walks all the trees.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.forest.tree import HEADER, POSITIONS, QUESTIONS, SHIFT, TABLE
from windfirm.jit import Matrix, OutMatrix, Vector, inline, kernel
from windfirm.simd.gathering import gather, gather_pairs
from windfirm.simd.loops import steps
from windfirm.simd.memory import (
    as_float,
    choose,
    keep_alive,
    raw,
    shifted,
    shorts_at,
    wide,
    words_at,
)
from windfirm.simd.permuting import look_up, store_chosen
from windfirm.simd.single import (
    LANES,
    as_floats,
    below,
    bits,
    count_bits,
    load,
    store,
    where,
    whole,
)
from windfirm.simd.vectors import has_wide_registers

WALKS = 256

# The crown is a copy of a tree's top levels, in which place i has the children 2i and 2i + 1.
# So few nodes are looked up faster by shuffling vectors than by loading each lane.
CROWN_LEVELS = 7
CROWN_NODE, CROWN_THRESHOLD, CROWN_QUESTION, CROWN = (i << CROWN_LEVELS for i in (0, 2, 3, 4))

# The parts of a queue: the node and the name of each walk under way, then of each that has ended.
# A walk's name is its row or its tree. Once at a leaf, it holds the complement of the node.
NODE, NAME, LEAF, ENDED, QUEUE = range(0, 5 * (WALKS + LANES), WALKS + LANES)


class Results(NamedTuple):
    """Where answers go. Either may be empty."""

    sums: Any  # by row and output
    leaves: Any  # by row and tree
    n_trees: int
    width: int
    scalar: bool
    summing: bool


class Cells(NamedTuple):
    """A block of rows, how far apart its rows and its features lie, and the first row in use."""

    values: Any
    row_step: int
    feature_step: int
    start: int


@kernel
def walk_block(
    block: Matrix[np.float32],
    trees: Vector[np.int64],
    scalar: bool,
    columns: Vector[np.int32],
    first_level: Vector[np.int32],
    skipped: Matrix[np.uint8],
    sums: OutMatrix[np.float64],
    leaves: OutMatrix[np.int32],
) -> None:
    """Add each tree's answers to `sums` or, if that is empty, write the leaves reached.

    `trees` holds addresses. `columns` are categorical. Where `skipped` is not empty, a set bit
    keeps that row out of that tree.
    """
    n_rows, n_features = block.shape
    results = Results(raw(sums), raw(leaves), len(trees), sums.shape[1], scalar, len(sums) > 0)
    # Codes are replaced by each tree's positions, which needs a copy.
    copy = np.empty(block.size if len(columns) else 0, np.float32)
    source, placed = raw(block), raw(copy)
    for i in range(len(copy)):
        placed[i] = source[i]
    values = placed if len(columns) else source
    memory = np.zeros(CROWN + QUEUE, np.int32)
    crown, queue = raw(memory), shifted(raw(memory), CROWN)
    widest = n_rows // 4 if has_wide_registers() else min(n_rows // 4, LANES)
    for t in range(len(trees)):
        tree = words_at(trees[t])
        levels = _copy_crown(tree, crown, widest)
        for start in range(0, n_rows, WALKS):
            cells, stop = Cells(values, n_features, 1, start), min(start + WALKS, n_rows)
            for column in columns:
                place_levels(trees[t], first_level[column], source, cells, column, stop)
            active, ended = _begin(queue, start, stop), 0
            if len(skipped):
                for i in steps(0, active, 1):
                    queue[NODE + i] = -int(is_set(skipped, t, start + i))
                active, _ = _drop_ended(queue, active, 0)
            for level in steps(0, levels, 1):
                _advance_in_crown(crown, 1 << level, cells, queue, active)
            for i in steps(0, active, LANES):
                nodes = look_up(
                    crown, CROWN_NODE + (1 << levels), 1 << levels, load(queue, NODE + i)
                )
                store(queue, NODE + i, nodes)
            while active:
                active, ended = walk_on(tree, cells, queue, active, ended)
            record_ended(results, tree, t, queue, ended)
    keep_alive(copy, memory)


@inline
def place_levels(
    address: int, first_level: int, codes: Any, cells: Cells, column: int, stop: int
) -> None:
    """Write a tree's positions for a column's codes, in the rows up to `stop`."""
    positions = shorts_at(address + 4 * words_at(address)[POSITIONS])
    first, step = column * cells.feature_step, cells.row_step
    for at in steps(first + cells.start * step, first + stop * step, step):
        if codes[at] == codes[at]:
            cells.values[at] = positions[first_level + int(codes[at])]


@inline
def walk_on(tree: Any, cells: Cells, queue: Any, active: int, ended: int) -> tuple[int, int]:
    """Advance the walks that are under way; return their new number, and that of the ended."""
    # Where shuffles are slow, dropping the ended walks costs more than an idle step.
    for _ in steps(0, 1 if has_wide_registers() else 2, 1):
        _advance(tree, cells, queue, active)
    return _drop_ended(queue, active, ended)


@inline
def record_ended(results: Results, tree: Any, t: int, queue: Any, ended: int) -> None:
    """Record the rows whose walks have ended."""
    for i in steps(0, ended, 1):
        record(results, tree, t, queue[ENDED + i], ~queue[LEAF + i])


@inline
def _begin(queue: Any, start: int, stop: int) -> int:
    for i in range(stop - start):
        queue[NODE + i], queue[NAME + i] = 0, start + i
    return stop - start


@inline
def _advance(tree: Any, cells: Cells, queue: Any, active: int) -> None:
    """Take each row that is under way one level down the tree."""
    zero, one, shift = whole(0), whole(1), whole(tree[SHIFT])
    for i in steps(0, active, LANES):
        nodes = load(queue, NODE + i)
        inside = below(active - i) & ~(nodes < zero)
        thresholds, words = gather_pairs(tree, HEADER, nodes, inside)
        inner = inside & ~(words < zero)
        questions = words & whole((1 << tree[SHIFT]) - 1)
        if tree[SHIFT] == 0:
            questions = gather(tree, 0, nodes + whole(tree[QUESTIONS]), inner)
        rows = load(queue, NAME + i)
        right = _go_right(cells, rows, thresholds, questions, inner)
        children = (words >> shift) * whole(2) + where(right, whole(2), one)
        store(queue, NODE + i, where(inner, children, where(inside, nodes ^ whole(-1), nodes)))


@inline
def _go_right(cells: Cells, rows: Any, thresholds: Any, questions: Any, asked: Any) -> Any:
    # Counted from the first row in use, places fit 32 bits in a block of any length.
    firsts = (rows + whole(-cells.start)) * whole(cells.row_step)
    places = firsts + (questions >> whole(1)) * whole(cells.feature_step)
    values = gather(cells.values, cells.start * cells.row_step, places, asked)
    return lie_right(values, thresholds, questions)


@inline
def lie_right(values: Any, thresholds: Any, questions: Any) -> Any:
    """Choose the values that go right at splits with these words."""
    one = whole(1)
    return (as_floats(thresholds) < values) | ((values != values) & (questions & one < one))


@inline
def _copy_crown(tree: Any, crown: Any, widest: int) -> int:
    """Copy levels of up to `widest` places, while a quarter of those split; count them."""
    crown[CROWN_NODE + 1] = 0
    for level in range(CROWN_LEVELS):
        width, splits = 1 << level, 0
        if width > widest:
            return level
        for place in steps(width, 2 * width, 1):
            node = wide(crown[CROWN_NODE + place])
            word = tree[HEADER + 2 * node + 1]
            crown[CROWN_THRESHOLD + place] = tree[HEADER + 2 * node]
            crown[CROWN_QUESTION + place] = question_of(tree, tree[SHIFT], node, word)
            # A leaf stands in for both its children.
            left = choose(word < 0, node, 2 * (word >> tree[SHIFT]) + 1)
            crown[CROWN_NODE + 2 * place] = left
            crown[CROWN_NODE + 2 * place + 1] = left + int(word >= 0)
            splits += int(word >= 0)
        if 4 * splits < width:
            return level
    return CROWN_LEVELS


@inline
def _advance_in_crown(crown: Any, width: int, cells: Cells, queue: Any, active: int) -> None:
    """Take each row down from the level of this width. A walk holds its place in the level."""
    for i in steps(0, active, LANES):
        places, rows = load(queue, NODE + i), load(queue, NAME + i)
        thresholds = look_up(crown, CROWN_THRESHOLD + width, width, places)
        questions = look_up(crown, CROWN_QUESTION + width, width, places)
        right = _go_right(cells, rows, thresholds, questions, below(active - i))
        store(queue, NODE + i, places * whole(2) + where(right, whole(1), whole(0)))


@inline
def question_of(tree: Any, shift: int, node: int, word: int) -> int:
    """Return a split's question, and 0 for a leaf."""
    if shift == 0:
        return tree[tree[QUESTIONS] + node] & ~(word >> 31)
    return max(word, 0) & (1 << shift) - 1


@inline
def goes_right(tree: Any, node: int, question: int, value: np.float32) -> bool:
    """Answer a split's question."""
    return (value > as_float(tree[HEADER + 2 * node])) | ((value != value) & (question & 1 == 0))


@inline
def _drop_ended(queue: Any, active: int, ended: int) -> tuple[int, int]:
    """Move the walks that are at a leaf to the list of those ended; return both counts."""
    kept = 0
    for i in steps(0, active, LANES):
        nodes, names, inside = load(queue, NODE + i), load(queue, NAME + i), below(active - i)
        over, going = bits(inside & (nodes < whole(0))), bits(inside & ~(nodes < whole(0)))
        store_chosen(queue, NODE + kept, nodes, going)
        store_chosen(queue, NAME + kept, names, going)
        store_chosen(queue, LEAF + ended, nodes, over)
        store_chosen(queue, ENDED + ended, names, over)
        kept, ended = kept + count_bits(going), ended + count_bits(over)
    return kept, ended


@inline
def is_set(skipped: Any, t: int, row: int) -> bool:
    """Whether a row is kept out of a tree."""
    return skipped[t, row >> 3] >> (row & 7) & 1 == 1


@inline
def record(results: Results, tree: Any, t: int, row: int, leaf: int) -> None:
    """Note the leaf that a row has reached, or add its answer."""
    answer = tree[HEADER + 2 * leaf]
    if not results.summing:
        results.leaves[row * results.n_trees + t] = leaf
    elif results.scalar:
        results.sums[row] += as_float(answer)
    elif answer < results.width:
        results.sums[row * results.width + answer] += 1
    else:
        at = tree[TABLE] + (answer - results.width) * results.width
        for c in steps(0, results.width, 1):
            results.sums[row * results.width + c] += as_float(tree[at + c])


@kernel
def walk_rows(
    block: Matrix[np.float32],
    trees: Vector[np.int64],
    scalar: bool,
    first_level: Vector[np.int32],
    skipped: Matrix[np.uint8],
    sums: OutMatrix[np.float64],
    leaves: OutMatrix[np.int32],
) -> None:
    """Do as `walk_block` a row at a time."""
    results = Results(raw(sums), raw(leaves), len(trees), sums.shape[1], scalar, len(sums) > 0)
    memory = np.empty(QUEUE + WALKS, np.int32)
    queue, levels, addresses = raw(memory), raw(first_level), raw(trees)
    for row in range(len(block)):
        values = shifted(raw(block), row * block.shape[1])
        for start in range(0, len(trees), WALKS):
            stop = min(start + WALKS, len(trees))
            active, ended = _begin(queue, start, stop), 0
            while active:
                _advance_trees(addresses, values, levels, queue, active)
                active, ended = _drop_ended(queue, active, ended)
            # Answers are added in the order of the trees, as they are for a block.
            for i in steps(0, ended, 1):
                queue[QUEUE + queue[ENDED + i] - start] = ~queue[LEAF + i]
            for t in steps(start, stop, 1):
                if len(skipped) == 0 or not is_set(skipped, t, row):
                    record(results, words_at(trees[t]), t, row, queue[QUEUE + t - start])
    keep_alive(memory, memory)


@inline
def _advance_trees(trees: Any, values: Any, first_level: Any, queue: Any, active: int) -> None:
    """Take one row a level down each tree."""
    for i in steps(0, active, 1):
        node, address = queue[NODE + i], trees[queue[NAME + i]]
        tree = words_at(address)
        shift, word = tree[SHIFT] & 31, tree[HEADER + 2 * node + 1]
        question = question_of(tree, shift, node, word)
        value = values[question >> 1]
        if first_level[question >> 1] >= 0 and value == value:
            positions = shorts_at(address + 4 * tree[POSITIONS])
            value = np.float32(positions[first_level[question >> 1] + int(value)])
        child = 2 * (word >> shift) + 1 + int(goes_right(tree, node, question, value))
        queue[NODE + i] = choose(word < 0, ~wide(node), child)
