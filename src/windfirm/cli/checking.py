"""``windfirm check``: list where fits would run, and compile the kernels there."""

import platform
import time
from importlib.metadata import version
from typing import Any

import numpy as np

import windfirm as wf
from windfirm.cli.messages import print_result, say
from windfirm.runtime import describe_cluster, open_executor, run_on_workers

_PACKAGES = ("windfirm", "numpy", "numba", "scikit-learn", "distributed")


def run_check(cluster: str | None, workers: int, as_json: bool) -> None:
    """Report the workers; fail if one cannot run this version of windfirm."""
    here = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    unfit: list[str] = []
    if cluster is None:
        import joblib
        import psutil

        resources = {"threads": joblib.cpu_count(), "memory": psutil.virtual_memory().total}
        found = [{"address": "this machine", **resources, "versions": here}]
        say("Compiling the kernels")
        found[0]["compile_seconds"] = compile_kernels()
    else:
        with wf.connect(cluster) as client:
            if len(client.nthreads()) < workers:
                say(f"Waiting for {workers} workers")
                client.wait_for_workers(workers)
            found = describe_cluster(client)
            unfit = [w["address"] for w in found if w["versions"]["windfirm"] != here["windfirm"]]
            say("Not compiling the kernels" if unfit else "Compiling the kernels")
            seconds = {} if unfit else run_on_workers(client, compile_kernels)
            for worker in found:
                worker["compile_seconds"] = seconds.get(worker["address"])
    lines = [line for worker in found for line in _describe(worker, here)]
    print_result({"client": here, "workers": found}, lines, as_json)
    if unfit:
        raise RuntimeError(f"install windfirm {here['windfirm']} on {', '.join(unfit)}")


def compile_kernels() -> float:
    """Run every method on a little data, which fills the kernel cache; give the seconds."""
    started = time.perf_counter()
    with open_executor(local=True) as executor:
        executor.map(_exercise, [np.float64])
    return time.perf_counter() - started


def _exercise(dtype: Any) -> None:
    rng = np.random.default_rng(0)
    X = rng.random((300, 12)).astype(dtype)
    y = X[:, 0] * X[:, 1] + rng.random(len(X))
    few = {"n_estimators": 2}
    for model in (
        wf.TheilSenRegressor(max_subpopulation=100, refine=True),
        wf.EarthRegressor(max_degree=2, max_terms=5),
        wf.RandomForestRegressor(**few),
        wf.ExtraTreesRegressor(**few),
    ):
        model.fit(X, y).predict(X)
    for classifier in (
        wf.EarthClassifier(max_terms=5),
        wf.RandomForestClassifier(**few),
        wf.ExtraTreesClassifier(**few),
    ):
        classifier.fit(X, y > 1).predict(X)
    wf.TheilSenRegressor().fit(X[:, :1], y)
    wf.repeated_median_line(y)


def _describe(worker: dict[str, Any], here: dict[str, str]) -> list[str]:
    memory = f"{worker['memory'] / 1e9:.1f} GB" if worker["memory"] else "no memory limit"
    seconds = worker["compile_seconds"]
    ready = "" if seconds is None else f", kernels ready in {seconds:.1f} s"
    versions = [
        f"{name} {found or 'MISSING'}" + (f" (client: {here[name]})" * (found != here[name]))
        for name, found in worker["versions"].items()
    ]
    return [
        f"{worker['address']}: {worker['threads']} threads, {memory}{ready}",
        f"  {', '.join(versions)}",
    ]
