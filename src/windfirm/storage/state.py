"""An estimator's state as plain values with a version: what files and pickles both carry.

The state names no class of ours but the estimator, so modules can move between releases.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

import windfirm
from windfirm.data.schema import Column, Schema, array_names

# Raise this when a release changes what a fitted attribute means.
FORMAT = 2


def get_state(estimator: Any) -> dict[str, Any]:
    """Give the estimator's attributes, with its NamedTuples as named fields."""
    records = _record_types(estimator)
    return {
        "format": FORMAT,
        "windfirm": windfirm.__version__,
        "attributes": {name: _flatten(value, records) for name, value in vars(estimator).items()},
    }


def set_state(estimator: Any, state: Mapping[str, Any]) -> None:
    """Give an empty estimator the attributes from :func:`get_state`."""
    check_format(state["format"], f"this {type(estimator).__name__}")
    records = _record_types(estimator)
    attributes = state["attributes"].items()
    vars(estimator).update({name: _rebuild(value, records) for name, value in attributes})


def check_format(found: Any, what: str) -> None:
    """Refuse a state that a later release wrote."""
    if found not in range(1, FORMAT + 1):
        raise ValueError(
            f"{what} was saved in format {found!r}, but windfirm {windfirm.__version__} reads "
            f"formats 1 to {FORMAT}; upgrade windfirm"
        )


def _record_types(estimator: Any) -> dict[str, type]:
    return {kind.__name__: kind for kind in estimator._state_types}


def _flatten(value: Any, records: dict[str, type]) -> Any:
    """Tag each container, so that no value of the user's can be taken for a record."""
    kind = type(value)
    if kind is Schema:
        return {"schema": _flatten_schema(value)}
    if records.get(kind.__name__) is kind:
        fields = {name: _flatten(field, records) for name, field in value._asdict().items()}
        return {"record": kind.__name__, "fields": fields}
    if kind is dict:
        pairs = [[_flatten(part, records) for part in pair] for pair in value.items()]
        return {"dict": pairs}
    if kind is tuple:
        return {"tuple": [_flatten(item, records) for item in value]}
    if kind is list:
        return [_flatten(item, records) for item in value]
    return value


def _rebuild(value: Any, records: dict[str, type]) -> Any:
    if type(value) is list:
        return [_rebuild(item, records) for item in value]
    if type(value) is not dict:
        return value
    if "tuple" in value:
        return tuple(_rebuild(item, records) for item in value["tuple"])
    if "schema" in value:
        return _rebuild_schema(*value["schema"])
    if "dict" in value:
        return {_rebuild(key, records): _rebuild(item, records) for key, item in value["dict"]}
    fields = {name: _rebuild(field, records) for name, field in value["fields"].items()}
    return records[value["record"]](**fields)


def _flatten_schema(schema: Schema) -> list[Any]:
    """Leave out what goes without saying: on thousands of columns it would outweigh the model."""
    columns = schema.columns
    gaps = np.array([column.has_missing for column in columns], np.bool_)
    special = [[i, c.kind, list(c.levels)] for i, c in enumerate(columns) if c.kind != "number"]
    return [schema.names if schema.named else None, gaps, special]


def _rebuild_schema(names: list[str] | None, gaps: Any, special: list[Any]) -> Schema:
    flags = gaps.ravel().tolist()
    labels = array_names(len(flags)) if names is None else names
    columns = [Column(name, has_missing=flag) for name, flag in zip(labels, flags, strict=True)]
    for index, kind, levels in special:
        columns[index] = columns[index]._replace(kind=kind, levels=tuple(levels))
    return Schema(tuple(columns), names is not None)
