"""Clusters that a test may break, on loopback."""

import multiprocessing.forkserver
import multiprocessing.popen_forkserver  # Now, or the nannies' threads race to import it.
import os
import signal
import time
from contextlib import contextmanager, suppress

import dask
from distributed import Client, LocalCluster

SETTINGS = {
    # Workers that fork from a process with the libraries loaded start in a tenth of the time.
    "distributed.worker.multiprocessing-method": "forkserver",
    # Dask keeps trying a dead worker's port for this long.
    "distributed.comm.timeouts.connect": "10s",
    # After this long, the cluster closes the nanny of a worker that is away just then.
    "distributed.deploy.lost-worker-timeout": "1h",
}
PRELOADED = [
    "distributed",
    "dask.dataframe",
    "dask.bag",
    "numba",
    "sklearn.base",
    "sklearn.metrics",
]


def start_cluster(n_workers, **options):
    multiprocessing.set_forkserver_preload(PRELOADED)
    multiprocessing.forkserver.ensure_running()
    with dask.config.set(SETTINGS):
        return LocalCluster(
            n_workers=n_workers,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            **{"threads_per_worker": 1, "memory_limit": "4GB", "silence_logs": 50} | options,
        )


@contextmanager
def own_cluster(n_workers, **options):
    with (
        dask.config.set(SETTINGS),
        start_cluster(n_workers, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def worker_pids(client):
    """The processes that this cluster's nannies have running."""
    return [nanny.pid for nanny in client.cluster.workers.values() if nanny.pid]


def kill(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def restored(client, n_workers):
    """Wait until the nannies have replaced every killed worker."""

    def all_there():
        pids = client.run(os.getpid, on_error="ignore").values()
        return len(pids) == n_workers and sorted(pids) == sorted(worker_pids(client))

    until(all_there)
