"""Where work runs: local threads or a Dask cluster. No other package imports Dask."""

from windfirm.runtime.executor import Executor, Ref
from windfirm.runtime.inspection import describe_cluster, package_versions, run_on_workers
from windfirm.runtime.lazy import is_lazy, map_rows, map_series, partitions, read_parquet
from windfirm.runtime.selection import open_executor
from windfirm.runtime.shards import Shards, ShardWork
from windfirm.runtime.spares import Spares
from windfirm.runtime.spreading import Spread, even_runs, in_turn
from windfirm.runtime.watch import root_seed

__all__ = [
    "Executor",
    "Ref",
    "ShardWork",
    "Shards",
    "Spares",
    "Spread",
    "describe_cluster",
    "even_runs",
    "in_turn",
    "is_lazy",
    "map_rows",
    "map_series",
    "open_executor",
    "package_versions",
    "partitions",
    "read_parquet",
    "root_seed",
    "run_on_workers",
]
