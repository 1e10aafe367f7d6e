"""Turn an estimator into JSON and arrays, and back, building none but our own classes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import windfirm
from windfirm.data.schema import Column, Schema
from windfirm.storage.container import is_storable
from windfirm.storage.state import get_state, set_state

ESTIMATORS = [n for n in windfirm.__all__ if n.endswith(("Regressor", "Classifier", "Ranker"))]
_PLAIN = (type(None), bool, int, str)


def describe(estimator: Any, arrays: list[NDArray[Any]]) -> dict[str, Any]:
    """Give the estimator as JSON-ready values, and append its arrays to ``arrays``."""
    name = type(estimator).__name__
    if name not in ESTIMATORS or getattr(windfirm, name) is not type(estimator):
        raise TypeError(f"{name} is not one of windfirm's own models; use pickle or joblib.dump")
    state = get_state(estimator)
    attributes = state["attributes"]
    # scikit-learn's routing requests belong to a session's pipelines, not to the model.
    attributes.pop("_metadata_request", None)
    if isinstance(attributes.get("random_state"), np.random.RandomState | np.random.Generator):
        attributes["random_state"] = None
    encoded = {key: _encode(value, arrays, key) for key, value in attributes.items()}
    return {**state, "estimator": name, "attributes": encoded}


def build(content: Any, arrays: list[NDArray[Any] | None]) -> Any:
    """Rebuild an estimator from :func:`describe` and check it. Each array is used once."""
    if content["estimator"] not in ESTIMATORS:
        raise ValueError(f"unknown estimator {content['estimator']!r}")
    kind = getattr(windfirm, content["estimator"])
    estimator = kind()
    parameters = set(vars(estimator))
    attributes = {key: _decode(value, arrays) for key, value in content["attributes"].items()}
    for key in attributes:
        if callable(getattr(kind, key, None)) or key.startswith(("__", "_state_types")):
            raise ValueError(f"the attribute {key!r} would replace part of the class")
    set_state(estimator, {**content, "attributes": attributes})
    if set(attributes) - parameters - {"_sklearn_output_config"}:
        check_schema(estimator)
        estimator._check_state()
    return estimator


def check_schema(estimator: Any) -> None:
    """Check the description of the columns, on which each method's own check relies."""
    if Schema not in estimator._state_types:
        return
    schema = getattr(estimator, "schema_", None)
    sound = (
        type(schema) is Schema
        and type(schema.columns) is tuple
        and type(estimator.n_features_in_) is int
        and len(schema.columns) == estimator.n_features_in_ > 0
        and all(
            type(column) is Column
            and type(column.name) is str
            and column.kind in ("number", "date", "category")
            and type(column.levels) is tuple
            and all(type(level) is str for level in column.levels)
            for column in schema.columns
        )
    )
    if not sound:
        raise ValueError("its columns are not described properly")


def _encode(value: Any, arrays: list[NDArray[Any]], attribute: str) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is float:
        return value if math.isfinite(value) else {"float": str(value)}
    if kind is list:
        return [_encode(item, arrays, attribute) for item in value]
    if kind is dict:
        return {key: _encode(item, arrays, attribute) for key, item in value.items()}
    if kind in (set, frozenset, range):
        return {"tuple": [_encode(item, arrays, attribute) for item in sorted(value)]}
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "O" and value.ndim == 1:
            return {"objects": _encode(value.tolist(), arrays, attribute)}
        if is_storable(np.asarray(value).dtype):
            arrays.append(np.asarray(value))
            return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
    if hasattr(value, "_state_types"):
        return {"model": describe(value, arrays)}
    raise TypeError(
        f"{attribute} holds a {kind.__name__}, which a model file cannot hold without code; "
        "use pickle or joblib.dump"
    )


def _decode(value: Any, arrays: list[NDArray[Any] | None]) -> Any:
    if type(value) is list:
        return [_decode(item, arrays) for item in value]
    if type(value) is not dict:
        return value
    if "record" in value:
        fields = {name: _decode(field, arrays) for name, field in value["fields"].items()}
        return {"record": value["record"], "fields": fields}
    ((tag, inner),) = value.items()
    if tag == "float":
        return float(inner)
    if tag == "model":
        return build(inner, arrays)
    if tag == "objects":
        return np.fromiter(_decode(inner, arrays), dtype=object)
    if tag not in ("array", "scalar"):
        return {tag: _decode(inner, arrays)}
    # Were an array shared, a small file could stand for a huge model.
    array, arrays[inner] = arrays[inner], None
    if array is None:
        raise ValueError(f"array {inner} is used twice")
    return array if tag == "array" else array.reshape(())[()]
