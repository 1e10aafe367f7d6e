"""The stored form of a tree: one array of 32-bit words, with eight bytes to a node.

A node is two words. A split holds its threshold, then `pair << shift | question`: its children
are nodes `2 * pair + 1` and `2 * pair + 2`, and the question is twice the feature, plus one if
missing values go left. Where those outgrow 31 bits, `shift` is 0 and questions have a section
of their own. A leaf holds its answer, then minus its weight, so its second word is negative.

An answer is a float32 if there is one number to predict. Otherwise it is a class, for a pure
leaf, or `width` plus a row of the table.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.int32]


class Tree(NamedTuple):
    """A tree's sections, as views of its words."""

    shift: int
    weight_exponent: int  # true weights are the stored ones times 2 to this power
    nodes: Words
    questions: Words
    table: NDArray[np.float32]
    positions: NDArray[np.uint16]  # the tree's order of levels
    impure: Words  # in regression, the leaves whose targets differ, and for each of them:
    impurity: NDArray[np.float32]
    sample_starts: Words  # for quantiles, its stretch of samples
    samples: NDArray[np.float32]

    @property
    def is_leaf(self) -> NDArray[np.bool_]:
        """Whether each node is a leaf."""
        return self.nodes[1::2] < 0

    def splits(self) -> tuple[NDArray[np.intp], NDArray[np.int64], Words]:
        """Return the splitting nodes, with the left child and the question of each."""
        inner = np.flatnonzero(~self.is_leaf)
        words = self.nodes[1::2][inner]
        questions = words & (1 << self.shift) - 1 if self.shift else self.questions[inner]
        return inner, 2 * (words >> self.shift).astype(np.int64) + 1, questions

    def answers(self, leaves: NDArray[np.integer], width: int, scalar: bool) -> NDArray[np.float32]:
        """Return what the leaves predict, `width` numbers each."""
        words = self.nodes[::2][leaves]
        if scalar:
            return words.view(np.float32)[:, None]
        answers = np.zeros((len(words), width), np.float32)
        pure = words < width
        answers[pure, words[pure]] = 1
        answers[~pure] = self.table.reshape(-1, width)[words[~pure] - width]
        return answers


# The header has a word for each field: its value, or where its section starts.
HEADER = len(Tree._fields)
SHIFT, EXPONENT, NODES, QUESTIONS, TABLE, POSITIONS = range(6)
IMPURE, IMPURITY, SAMPLE_STARTS, SAMPLES = range(6, HEADER)
_DTYPES = (np.int32, np.int32, np.float32, np.uint16, np.int32, np.float32, np.int32, np.float32)


def split(words: Words) -> Tree:
    """Return the sections of a tree."""
    shift, weight_exponent, *starts = words[:HEADER].tolist()
    bounds = zip(starts, [*starts[1:], len(words)], _DTYPES, strict=True)
    sections = [words[start:end].view(dtype) for start, end, dtype in bounds]
    return Tree._make([shift, weight_exponent, *sections])
