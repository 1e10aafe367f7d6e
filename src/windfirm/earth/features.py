"""Divide the features into shards, and reach single columns, wherever the data lies."""

import math
from bisect import bisect_right
from operator import itemgetter
from typing import Any

from numpy.typing import NDArray

from windfirm.data import Dataset
from windfirm.earth import grid
from windfirm.earth.basis import Column, vectors_held
from windfirm.earth.rules import Rules
from windfirm.earth.runs import count_runs
from windfirm.earth.shard import CACHE_BYTES
from windfirm.earth.targets import WIDEST_SPAN
from windfirm.runtime import Ref, even_runs

_SHARD_FEATURES, _WIDE_SHARD_FEATURES = 32, 128
_LEAST_SHARD_CELLS = 20_000
_TYPICAL_KNOTS = 140


class FeatureShards:
    """The features of a data set in groups, and single columns of them, where work runs."""

    def __init__(self, data: Dataset) -> None:
        self.executor = data.executor
        self._data = data
        self._groups = _split(data)
        self._columns: dict[int, Ref[Any]] = {}
        self._parts: list[tuple[Ref[Any], int]] = []

    def require_room(self, rules: Rules, n_outputs: int) -> None:
        """Refuse a fit whose basis and share of the features no worker can hold."""
        if not self.executor.remote:
            return
        data = self._data
        n_workers = min(self.executor.n_workers, len(self._groups))
        widest = max(map(len, self._groups))
        share = widest * math.ceil(len(self._groups) / n_workers)
        n_parents = rules.max_terms if rules.max_degree > 1 else 1
        caches = 8 * _TYPICAL_KNOTS * (5 + n_outputs) * n_parents * data.n_features
        basis = 8 * data.n_rows * vectors_held(rules.max_terms, data.n_features, n_outputs)
        # Dask may spill the features as given, but reads a group back to take one column of it.
        codes, group = 4 * data.n_rows * share, data.nbytes / data.n_features * widest
        self.executor.require(
            codes + group + basis + min(caches, CACHE_BYTES) / n_workers,
            f"Earth with {rules.max_terms} terms on {data.n_rows:,} rows",
            f"lower max_terms, each of which takes {12 * data.n_rows / 1e6:,.1f} MB, add workers "
            f"to share the {data.nbytes / 1e6:,.0f} MB of features, or raise their memory limit",
        )

    def require_scale(self, columns: list[Column]) -> None:
        """Refuse a term whose coefficient could overflow or vanish in the user's units."""
        for column in columns:
            if not 1 / WIDEST_SPAN < column.scale < WIDEST_SPAN:
                names = [self._data.schema.names[factor.feature] for factor in column.term]
                raise ValueError(
                    f"a term in {names} spans more than {WIDEST_SPAN:g} or less than "
                    f"{1 / WIDEST_SPAN:g}; rescale those columns"
                )

    def parts(self) -> list[tuple[Ref[Any], int]]:
        """Return each group of columns with the position of its first."""
        if not self._parts:
            refs = self._data.column_groups(self._groups)
            self._parts = [(ref, own.start) for ref, own in zip(refs, self._groups, strict=True)]
        return self._parts

    def column(self, feature: int) -> Ref[Any]:
        """Return one feature, which then travels from worker to worker."""
        if feature not in self._columns:
            parts = self.parts()
            ref, first = parts[bisect_right(parts, feature, key=itemgetter(1)) - 1]
            self._columns[feature] = self.executor.keep(
                _column, ref, feature - first, self.executor.remote
            )
        return self._columns[feature]


def _split(data: Dataset) -> list[range]:
    """Make groups that keep their sums in the CPU's cache, and the same number for each thread."""
    n_features, executor = data.n_features, data.executor
    most = _WIDE_SHARD_FEATURES if n_features > grid.WIDE else _SHARD_FEATURES
    # A worker that spilled a group reads it back to take one column, beside the basis.
    most = max(1, int(min(most, executor.room() / 10 / (data.nbytes / n_features))))
    width = max(1, min(executor.width, data.n_rows * n_features // _LEAST_SHARD_CELLS))
    # Threads that share one shard's rows evaluate each parent once, not once each.
    n_runs = count_runs(data.n_rows, int(data.schema.n_levels.max()))
    if n_features <= most and n_runs >= width and not executor.remote:
        return [range(n_features)]
    count = width * math.ceil(n_features / most / width)
    return [range(n_features)[run] for run in even_runs(n_features, count)]


def _column(group: NDArray[Any], position: int, copy: bool) -> NDArray[Any]:
    """A view costs nothing locally, but on a worker it would keep the group from spilling."""
    return group[:, position].copy() if copy else group[:, position]
