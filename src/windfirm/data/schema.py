"""What a model remembers of the columns that it was fitted on."""

import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Kind = Literal["number", "date", "category"]

UNSEEN = -1
"""The code of a level that the training data did not have."""


class Column(NamedTuple):
    """One feature. A date is coded as Unix seconds, and a category as its index in `levels`."""

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    has_missing: bool = False


class Schema(NamedTuple):
    """All features, and whether their names are the user's own."""

    columns: tuple[Column, ...]
    named: bool = False

    @property
    def names(self) -> list[str]:
        """The user's column names, or x0, x1, ... for an array."""
        return [column.name for column in self.columns]

    @property
    def n_levels(self) -> NDArray[np.int64]:
        """The number of levels of each column; 0 unless it is a category."""
        return np.array([len(column.levels) for column in self.columns], dtype=np.int64)

    def check_names(self, names: Sequence[str]) -> None:
        """Refuse a table whose columns are not the training columns, in order."""
        expected = self.names
        if not self.named or list(names) == expected:
            return
        known, given = set(expected), set(names)
        problems = [
            f"{problem} {_some(found)}"
            for problem, found in [
                ("it lacks", [name for name in expected if name not in given]),
                ("it adds", [name for name in names if name not in known]),
            ]
            if found
        ]
        if not problems:
            found, wanted = next(p for p in zip(names, expected, strict=True) if p[0] != p[1])
            problems = [f"column {found!r} stands where {wanted!r} stood"]
        raise ValueError(
            f"X does not have the columns that the model was fitted on: {', and '.join(problems)}; "
            "select them in the same order, as with X[model.feature_names_in_]"
        )


@functools.lru_cache(maxsize=8)
def array_schema(n_features: int) -> Schema:
    """Return the schema of an array of numbers without gaps."""
    return Schema(tuple(map(Column, array_names(n_features))))


def array_names(n_features: int) -> list[str]:
    """Return the names that stand in for an array's."""
    return [f"x{index}" for index in range(n_features)]


def merge(schemas: Sequence[Schema]) -> Schema:
    """Return the schema of the table whose partitions have the given schemas."""
    columns = []
    for versions in zip(*(schema.columns for schema in schemas), strict=True):
        name = versions[0].name
        # A partition in which a column is empty may read it as numbers.
        kinds = {v.kind for v in versions if v.kind != "number" or not v.has_missing}
        if len(kinds) > 1:
            raise ValueError(f"column {name!r} is of several kinds across partitions: {kinds}")
        levels = tuple(sorted({level for version in versions for level in version.levels}))
        has_missing = any(version.has_missing for version in versions)
        columns.append(Column(name, kinds.pop() if kinds else "number", levels, has_missing))
    return Schema(tuple(columns), schemas[0].named)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(map(repr, names[:5])) + more
