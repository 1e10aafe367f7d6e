"""Check a loaded grove, so that no kernel can read out of bounds or walk for ever."""

from typing import Any

import numpy as np

from windfirm.data import Schema
from windfirm.forest.calibration import LEVELS
from windfirm.forest.encoding import MOST_CODES, Encoding
from windfirm.forest.grove import Grove
from windfirm.forest.targets import Answers
from windfirm.forest.tree import HEADER, NODES, Tree, split
from windfirm.storage.checks import is_array, require


def _rises(array: Any, bound: int) -> bool:
    """Whether the integers rise strictly from 0 or more to less than `bound`."""
    return bool(np.all(np.diff(array.astype(np.int64), prepend=-1, append=bound) > 0))


def check_grove(grove: Any, schema: Schema, width: int, regression: bool) -> None:
    """Check a grove of a forest that has `width` outputs or classes."""
    require(type(grove) is Grove and type(grove.answers) is Answers, "groves")
    _check_encoding(grove.encoding, schema)
    answers, columns = grove.answers, grove.columns
    require(is_array(columns, np.int32, None) and _rises(columns, width), "outputs")
    require(len(columns) == width if regression else len(columns), "outputs")
    require(
        is_array(answers.offset, np.float64, len(columns))
        and np.isfinite(answers.offset).all()
        and isinstance(answers.scale, float)
        and 0 < answers.scale < np.inf
        and isinstance(answers.criterion, str)
        and answers.scalar is (regression and width == 1)
        and isinstance(answers.quantiles, bool)
        and (regression or not answers.quantiles),
        "answers",
    )
    require(type(grove.trees) is tuple and grove.trees, "trees")
    require(is_array(grove.seeds, np.uint64, len(grove.trees)), "seeds")
    require(is_array(grove.importances, np.float64, len(schema.columns)), "importances")
    table = grove.calibration
    require(is_array(table, np.float64, None, None), "calibrations")
    require(table.shape in ((0, 0), (width, len(LEVELS))), "calibrations")
    require(np.all((table >= 0) & (table <= 1)), "calibrations")
    for words in grove.trees:
        require(is_array(words, np.int32, None) and HEADER < len(words) < 2**31, "trees")
        bounds = [*words[NODES:HEADER].tolist(), len(words)]
        require(bounds[0] == HEADER and bounds == sorted(bounds), "trees' sections")
        tree = split(np.ascontiguousarray(words))
        _check_splits(tree, grove)
        _check_leaves(tree, grove, regression)


def _check_encoding(encoding: Any, schema: Schema) -> None:
    require(type(encoding) is Encoding, "encodings")
    shifted, offset, scale, categorical, first_code, codes, first_level = encoding
    n_levels = schema.n_levels
    require(
        is_array(shifted, np.int32, None)
        and _rises(shifted, len(n_levels))
        and not n_levels[shifted].any()
        and is_array(offset, np.float64, len(shifted))
        and is_array(scale, np.float64, len(shifted))
        and np.isfinite([offset, scale]).all(),
        "shifted columns",
    )
    require(
        is_array(categorical, np.int32, None)
        and _rises(categorical, len(n_levels))
        and is_array(first_code, np.int32, None)
        and np.array_equal(first_code, np.cumsum([0, *(n_levels[categorical] + 1)]))
        and is_array(codes, np.int32, first_code[-1])
        and is_array(first_level, np.int32, len(first_code))
        and first_level[0] == 0
        and _rises(first_level, 2**31),
        "categories",
    )
    n_codes = np.repeat(np.diff(first_level), np.diff(first_code))
    require(np.all((codes >= 0) & (codes < n_codes) & (n_codes <= MOST_CODES)), "categories")


def _check_splits(tree: Tree, grove: Grove) -> None:
    n_nodes = len(tree.nodes) // 2
    require(len(tree.nodes) % 4 == 2 and 0 <= tree.shift < 31, "nodes")
    require(abs(tree.weight_exponent) < 1100, "weights")
    require(len(tree.questions) == (0 if tree.shift else n_nodes), "nodes")
    inner, children, questions = tree.splits()
    # Children follow their parent, so walks end; each pair has one parent, so this is a tree.
    require(
        len(inner) == n_nodes // 2 and np.all((inner < children) & (children < n_nodes)), "nodes"
    )
    require(np.bincount(children >> 1).all(), "nodes")
    require(np.all((questions >= 0) & (questions >> 1 < len(grove.importances))), "features")
    require(len(tree.positions) >= grove.encoding.first_level[-1], "categories")


def _check_leaves(tree: Tree, grove: Grove, regression: bool) -> None:
    width, is_leaf = len(grove.columns), tree.is_leaf
    if not grove.answers.scalar:
        answers = tree.nodes[::2][is_leaf]
        require(len(tree.table) % width == 0, "leaves")
        require(answers.min() >= (width if regression else 0), "leaves")
        require(answers.max() < width + len(tree.table) // width, "leaves")
    require(_rises(tree.impure, len(is_leaf)) and len(tree.impurity) == len(tree.impure), "leaves")
    require(is_leaf[tree.impure].all(), "leaves")
    if grove.answers.quantiles:
        starts = tree.sample_starts
        require(len(starts) == len(tree.impure) + 1, "samples")
        require(_rises(starts, len(tree.samples) // width + 1), "samples")
