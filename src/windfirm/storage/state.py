"""An estimator's state as plain values with a version: what files and pickles both carry.

The state names no class of ours but the estimator, so modules can move between releases.
"""

from collections.abc import Mapping
from typing import Any

import windfirm

# Raise this when a release changes what a fitted attribute means.
FORMAT = 1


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
    if found != FORMAT:
        raise ValueError(
            f"{what} was saved in format {found!r}, but windfirm {windfirm.__version__} reads "
            f"format {FORMAT}; upgrade windfirm"
        )


def _record_types(estimator: Any) -> dict[str, type]:
    return {kind.__name__: kind for kind in estimator._state_types}


def _flatten(value: Any, records: dict[str, type]) -> Any:
    """Tag each container, so that no value of the user's can be taken for a record."""
    kind = type(value)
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
    if "dict" in value:
        return {_rebuild(key, records): _rebuild(item, records) for key, item in value["dict"]}
    fields = {name: _rebuild(field, records) for name, field in value["fields"].items()}
    return records[value["record"]](**fields)
