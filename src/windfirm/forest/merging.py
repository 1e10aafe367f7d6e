"""Bring forests that were grown apart to common levels and classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from windfirm.data import Schema
from windfirm.data.schema import merge
from windfirm.forest.encoding import join_codes, starts
from windfirm.forest.grove import Grove


def common_schema(schemas: Sequence[Schema]) -> Schema:
    """Return the schema with the levels of all, which must have the same columns."""
    first = [(column.name, column.kind) for column in schemas[0].columns]
    for schema in schemas[1:]:
        other = [(column.name, column.kind) for column in schema.columns]
        if len(other) != len(first):
            raise ValueError(f"cannot merge forests on {len(first)} and {len(other)} columns")
        for ours, theirs in zip(first, other, strict=True):
            if ours != theirs:
                raise ValueError(
                    f"cannot merge forests on different columns: one has {ours[0]!r} ({ours[1]}) "
                    f"where the other has {theirs[0]!r} ({theirs[1]})"
                )
    return merge(schemas)


def with_levels(grove: Grove, old: Schema, new: Schema) -> Grove:
    """Let a grove read categories by the `new` levels. Those it never saw count as rare."""
    encoding, parts = grove.encoding, []
    for column, start in zip(encoding.categorical, encoding.first_code, strict=False):
        known = {level: 1 + index for index, level in enumerate(old.columns[column].levels)}
        places = [0, *(known.get(level, 0) for level in new.columns[column].levels)]
        parts.append(encoding.codes[start + np.array(places)])
    first_code, codes = join_codes(parts)
    return grove._replace(encoding=encoding._replace(first_code=first_code, codes=codes))


def common_classes(classes: Sequence[list[Any]]) -> list[Any]:
    """Return, for each output, the classes of all forests."""
    for versions in zip(*classes, strict=True):
        if len({isinstance(version[0], str) for version in versions}) > 1:
            raise ValueError(
                "cannot merge forests whose classes are text in one and not in another"
            )
    return [np.unique(np.concatenate(versions)) for versions in zip(*classes, strict=True)]


def with_classes(grove: Grove, old: list[Any], new: list[Any]) -> Grove:
    """Let a grove answer in the columns of the `new` classes."""
    outputs = zip(starts([len(names) for names in new]), old, new, strict=False)
    moved = np.concatenate([start + np.searchsorted(to, names) for start, names, to in outputs])
    return grove._replace(columns=moved[grove.columns].astype(np.int32))
