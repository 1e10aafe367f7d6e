"""Check the arguments of a fit, and wrap them as a Dataset."""

from typing import Any

from windfirm.data.dataset import Dataset, HeldDataset
from windfirm.data.features import Needs, learn
from windfirm.data.partitioned import PartitionedDataset, adopt_together, gather_column
from windfirm.data.schema import Schema
from windfirm.data.targets import check_target, check_weight
from windfirm.runtime import Executor, is_lazy


def open_dataset(
    executor: Executor,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    needs: Needs = Needs(),  # noqa: B008
    schema: Schema | None = None,
) -> Dataset:
    """Encode X, by `schema` if one is given. Any argument may be a Dask collection."""
    given = {"X": X, "y": y, "weight": sample_weight}
    pieces = {}
    if lazy := {name: value for name, value in given.items() if is_lazy(value)}:
        pieces = dict(zip(lazy, adopt_together(executor, list(lazy.values())), strict=True))
    # These first: as views, they keep whole partitions of a frame in memory.
    given |= {name: gather_column(executor, pieces[name]) for name in lazy if name != "X"}
    data: Dataset
    if "X" in pieces:
        data = PartitionedDataset(executor, pieces["X"], needs, schema)
    else:
        X, schema = learn(X, needs, schema, None if executor.remote else executor.width)
        data = HeldDataset(executor, schema, X)
    if y is not None:
        data.y, data.classes = check_target(given["y"], data.n_rows, needs)
    data.weight = check_weight(given["weight"], data.n_rows)
    return data
