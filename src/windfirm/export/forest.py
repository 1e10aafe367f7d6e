"""Export a forest to scikit-learn, rebuilding the inner nodes from the leaves."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy
from sklearn import ensemble
from sklearn.base import is_classifier

from windfirm.forest.grove import Grove
from windfirm.forest.tree import Tree, Words, split
from windfirm.jit import OutMatrix, Vector, kernel

LEAF, UNDEFINED = -1, -2


def export_forest(forest: Any) -> Any:
    """Return scikit-learn's forest with the same trees."""
    exported = _unfitted(forest)
    exported.estimators_ = list(ExportedTrees(forest))
    exported.estimator_ = exported.estimator
    _describe(exported, forest)
    for name in ("feature_names_in_", "oob_score_", "oob_prediction_", "oob_decision_function_"):
        if hasattr(forest, name):
            setattr(exported, name, getattr(forest, name))
    return exported


class ExportedTrees(Sequence[Any]):
    """A forest's trees as scikit-learn's, each made when it is read."""

    def __init__(self, forest: Any) -> None:
        self._forest = forest
        self._model = _unfitted(forest)
        self._trees = [(grove, words) for grove in forest.groves_ for words in grove.trees]

    def __len__(self) -> int:
        return len(self._trees)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        grove, words = self._trees[index]
        settings = {name: getattr(self._model, name) for name in self._model.estimator_params}
        tree = type(self._model.estimator)(**settings | {"criterion": grove.answers.criterion})
        _describe(tree, self._forest)
        tree.tree_ = _structure(self._forest, grove, words)
        return tree


def _unfitted(forest: Any) -> Any:
    kind = "ExtraTrees" if forest._random_thresholds else "RandomForest"
    model = getattr(ensemble, kind + ("Classifier" if is_classifier(forest) else "Regressor"))()
    return model.set_params(**{name: getattr(forest, name) for name in model.get_params()})


def _describe(model: Any, forest: Any) -> None:
    for name in ("n_features_in_", "n_outputs_", "classes_", "n_classes_"):
        if hasattr(forest, name):
            setattr(model, name, getattr(forest, name))


def _check_columns(forest: Any, grove: Grove, features: Words) -> None:
    """Refuse a tree whose splits scikit-learn cannot express."""
    encoding, columns = grove.encoding, forest.schema_.columns
    for column in np.intersect1d(features, encoding.categorical):
        raise ValueError(
            f"cannot export to scikit-learn: column {columns[column].name!r} holds categories, and "
            "its trees can only compare numbers; encode the column as numbers and fit again"
        )
    for column in np.intersect1d(features, encoding.shifted):
        at = np.searchsorted(encoding.shifted, column)
        raise ValueError(
            f"cannot export to scikit-learn: it rounds features to float32, which would merge "
            f"values of column {columns[column].name!r}; replace the column by "
            f"(x - {encoding.offset[at]:.17g}) * {encoding.scale[at]:g} and fit again"
        )


def _structure(forest: Any, grove: Grove, words: Words) -> Any:
    """Return scikit-learn's `Tree`, filled as unpickling fills it: it has no other way in."""
    Structure, node_dtype = _structure_types()

    tree = split(words)
    inner, children, questions = tree.splits()
    _check_columns(forest, grove, questions >> 1)
    nodes = np.zeros(len(tree.nodes) // 2, node_dtype)
    nodes["left_child"] = nodes["right_child"] = LEAF
    nodes["feature"] = nodes["threshold"] = UNDEFINED
    nodes["left_child"][inner], nodes["right_child"][inner] = children, children + 1
    nodes["feature"][inner], nodes["missing_go_to_left"][inner] = questions >> 1, questions & 1
    nodes["threshold"][inner] = tree.nodes[::2][inner].view(np.float32)

    weights, counts, means, impurity, depth = _statistics(tree, grove, forest.n_outputs_)
    nodes["weighted_n_node_samples"], nodes["n_node_samples"] = weights, counts
    nodes["impurity"] = impurity
    answers = np.zeros((len(nodes), forest._width))
    answers[:, grove.columns] = means / grove.answers.scale + grove.answers.offset

    sizes = np.atleast_1d(getattr(forest, "n_classes_", [1] * forest.n_outputs_)).astype(np.intp)
    values = np.zeros((len(nodes), len(sizes), sizes.max()))
    for output, part in enumerate(np.split(answers, np.cumsum(sizes)[:-1], axis=1)):
        total = part.sum(axis=1, keepdims=True) if is_classifier(forest) else 1
        values[:, output, : sizes[output]] = part / total
    structure = Structure(forest.n_features_in_, sizes, len(sizes))
    structure.__setstate__(
        {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return structure


@functools.cache
def _structure_types() -> tuple[Any, Any]:
    """The class of a fitted tree's `tree_`, and the dtype of the nodes in its pickled state."""
    from sklearn.tree import DecisionTreeRegressor

    structure = DecisionTreeRegressor(random_state=0).fit([[0]], [0]).tree_
    return type(structure), structure.__getstate__()["nodes"].dtype


def _statistics(tree: Tree, grove: Grove, n_outputs: int) -> tuple[Any, Any, Any, Any, int]:
    """Return each node's weight, count, mean stored answers and impurity, and the tree's depth."""
    criterion, width = grove.answers.criterion, len(grove.columns)
    leaves = np.flatnonzero(tree.is_leaf)
    inner, children, _ = tree.splits()
    weight = np.ldexp(
        -tree.nodes[1::2][leaves].view(np.float32).astype(float), tree.weight_exponent
    )
    answers = tree.answers(leaves, width, grove.answers.scalar).astype(np.float64)

    # Columns: weight, count, depth below, weighted loss, and the weighted answers.
    sums = np.zeros((len(tree.nodes) // 2, 4 + width))
    sums[leaves, 0], sums[leaves, 1] = weight, np.clip(np.rint(weight), 1, 2**32)
    sums[leaves, 4:] = weight[:, None] * answers
    sums[tree.impure, 3] = sums[tree.impure, 0] * tree.impurity * width
    _sum_upwards(inner, children, criterion == "poisson", sums)

    means = sums[:, 4:] / sums[:, :1]
    impurity: NDArray[np.float64] = sums[:, 3] / sums[:, 0] / grove.answers.scale
    if criterion == "squared_error":
        impurity /= grove.answers.scale
    elif criterion == "gini":
        impurity = np.sum(means * (1 - means), axis=1)
    elif criterion != "poisson":
        impurity = -np.sum(xlogy(means, means), axis=1) / math.log(2)
    return sums[:, 0], sums[:, 1], means, impurity / n_outputs, int(sums[0, 2])


@kernel
def _sum_upwards(
    inner: Vector[np.intp], children: Vector[np.int64], poisson: bool, sums: OutMatrix[np.float64]
) -> None:
    for i in range(len(inner) - 1, -1, -1):
        node, left = inner[i], children[i]
        for column in range(sums.shape[1]):
            sums[node, column] = sums[left, column] + sums[left + 1, column]
        sums[node, 2] = 1 + max(sums[left, 2], sums[left + 1, 2])
        # A node's loss is its children's, and that of their means about its own.
        for child in range(left, left + 2):
            for column in range(4, sums.shape[1]):
                part, whole = (
                    sums[child, column] / sums[child, 0],
                    sums[node, column] / sums[node, 0],
                )
                if not poisson:
                    sums[node, 3] += sums[child, 0] * (part - whole) ** 2
                elif part > 0:
                    sums[node, 3] += sums[child, column] * np.log(part / whole)
