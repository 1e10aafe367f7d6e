"""Ask a cluster's workers about themselves."""

from collections.abc import Callable
from typing import Any

_PACKAGES = ("windfirm", "numpy", "numba", "scikit-learn", "distributed")


def _version_reader(packages: tuple[str, ...]) -> Callable[[], dict[str, str | None]]:
    # Nested, so that it travels by value and runs where windfirm is missing.
    def read() -> dict[str, str | None]:
        from importlib.metadata import distributions
        from platform import python_version

        found: dict[str, str | None] = {"python": python_version()}
        for name in packages:
            found[name] = next((each.version for each in distributions(name=name)), None)
        return found

    return read


package_versions = _version_reader(_PACKAGES)


def describe_cluster(client: Any) -> list[dict[str, Any]]:
    """Return each worker's address, threads, memory limit in bytes and package versions.

    A package that a worker lacks has the version None.
    """
    found = client.run(package_versions)
    return [
        {
            "address": address,
            "threads": worker["nthreads"],
            "memory": worker["memory_limit"],
            "versions": found[address],
        }
        for address, worker in sorted(client.scheduler_info(n_workers=-1)["workers"].items())
        if address in found
    ]


def run_on_workers(client: Any, function: Callable[[], Any]) -> dict[str, Any]:
    """Run `function` as a task on each worker, and return the results by address."""
    from windfirm.runtime.cluster.executor import ClusterExecutor
    from windfirm.runtime.watch import Watch

    executor = ClusterExecutor(Watch(), client)
    try:
        return executor.on_each_worker(function)
    finally:
        executor.close()
