"""A file's rows by role: features, target, weights and queries."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from windfirm.cli.messages import say
from windfirm.data.frames import is_text
from windfirm.data.tables.table import TableFile
from windfirm.runtime import is_lazy


class Roles(NamedTuple):
    """The columns that are not features."""

    target: str
    weight: str | None
    group: str | None

    @property
    def named(self) -> list[str]:
        """Those that there are."""
        return [name for name in self if name is not None]


class Rows(NamedTuple):
    """X is an Arrow table, an array or a Dask frame; the rest is on the client."""

    X: Any
    y: NDArray[Any]
    weight: NDArray[np.float64] | None
    groups: NDArray[Any] | None

    def where(self, chosen: NDArray[np.bool_]) -> "Rows":
        """Give the chosen rows, in order."""
        if chosen.all():
            return self
        if is_lazy(self.X):
            X = _filter_partitions(self.X, chosen)
        else:
            X = self.X.filter(chosen) if isinstance(self.X, pa.Table) else self.X[chosen]
        y, weight, groups = (None if part is None else part[chosen] for part in self[1:])
        return Rows(X, np.asarray(y), weight, groups)


def labelled_rows(X: Any, table: Any, roles: Roles) -> Rows:
    """Pair X with the role columns of ``table``, without the rows that lack a target."""
    has_target = ~gaps(table[roles.target])
    if not has_target.any():
        raise ValueError(f"the target {roles.target!r} is empty in every row")
    say(f"Rows: {has_target.sum():,}; left out for lack of a target: {(~has_target).sum():,}")
    for name in filter(None, roles[1:]):
        if (lacking := gaps(table[name]) & has_target).any():
            raise ValueError(f"column {name!r} is empty in row {lacking.argmax() + 1}; fill it in")
    X = Rows(X, has_target, None, None).where(has_target).X
    labelled = table.select(roles.named).filter(has_target)
    y, weight, groups = (None if name is None else _values(labelled[name]) for name in roles)
    return Rows(X, np.asarray(y), weight, groups)


def gaps(column: Any) -> NDArray[np.bool_]:
    """Mark a column's missing values."""
    return np.asarray(pc.is_null(column, nan_is_null=True))


def count_gaps(column: Any) -> int:
    """Count a column's missing values."""
    return int(pc.sum(pc.is_null(column, nan_is_null=True), min_count=0).as_py())


def rows_with_gaps(table: Any) -> NDArray[np.bool_]:
    """Mark the rows that have a missing value in any column."""
    return functools.reduce(np.logical_or, map(gaps, table.columns))


def plain_text(table: Any) -> Any:
    """Give every kind of text one type, the same in each batch."""
    fields = [
        field.with_type(pa.string()) if is_text(field.type) else field for field in table.schema
    ]
    return table.cast(pa.schema(fields))


def split_names(values: Sequence[str], file: TableFile) -> list[str]:
    """Split ``a,b`` into names, unless a column has just that name."""
    return [
        name
        for value in values
        for name in ([value] if value in file.source.names else value.split(","))
    ]


def _values(column: Any) -> NDArray[Any]:
    return np.asarray(column.to_pandas(date_as_object=False))


def _filter_partitions(X: Any, chosen: NDArray[np.bool_]) -> Any:
    # Both steps must see the same partitions, so they are fixed first.
    X = X.optimize()
    edges = np.cumsum([0, *X.map_partitions(len).compute()])
    packed = np.packbits(chosen)

    def keep(partition: Any, partition_info: Any = None) -> Any:
        start, stop = edges[partition_info["number"] :][:2]
        bits = np.unpackbits(packed[start // 8 : stop // 8 + 1])[start % 8 :]
        return partition[bits[: stop - start].astype(bool)]

    return X.map_partitions(keep, meta=X.dtypes.to_dict())
