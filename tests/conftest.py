"""Fixtures for all tests: the shared data, and real clusters on loopback."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the data sets in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def _clients():
    """Gives the client of a cluster with so many one-thread processes, started once."""
    from distributed import Client
    from real_clusters import start_cluster

    started = {}

    def client(n_workers):
        if n_workers not in started:
            started[n_workers] = Client(start_cluster(n_workers), set_as_default=False)
        return started[n_workers]

    yield client
    for each in started.values():
        cluster = each.cluster
        each.close()
        cluster.close()


@contextmanager
def _active(client):
    import dask

    with dask.config.set(scheduler=client), client.as_current():
        yield client


@pytest.fixture
def cluster(_clients):
    """The client of three worker processes, active during the test."""
    with _active(_clients(3)) as client:
        yield client


@pytest.fixture
def everywhere(_clients):
    """Gives `fit(n_jobs)` on 1 and 2 threads and on 1, 2 and 3 workers, who must all take part."""

    def _tasks_run(dask_worker):
        done = [
            event[0] for event in dask_worker.state.log if event[1:3] == ("executing", "memory")
        ]
        return {key for key in done if "hello" not in str(key)}

    def run(fit):
        import dask

        with dask.config.set(scheduler="threads"):
            results = [fit(1), fit(2)]
        for n_workers in (1, 2, 3):
            with _active(_clients(n_workers)) as client:
                before = client.run(_tasks_run)
                results.append(fit(None))
                after = client.run(_tasks_run)
            idle = [worker for worker in after if not after[worker] - before[worker]]
            assert not idle, f"{len(idle)} of {n_workers} workers took no part"
        return results

    return run
