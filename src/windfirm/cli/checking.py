"""``windfirm check``: list where fits would run, and compile the kernels there."""

import time
from typing import Any

import windfirm as wf
from windfirm.cli.messages import print_result, say
from windfirm.precompile import compile_kernels
from windfirm.runtime import describe_cluster, package_versions, run_on_workers


def run_check(cluster: str | None, workers: int, as_json: bool) -> None:
    """Report the workers; fail if one cannot run this version of windfirm."""
    here = package_versions()
    unfit: list[str] = []
    if cluster is None:
        import joblib
        import psutil

        resources = {"threads": joblib.cpu_count(), "memory": psutil.virtual_memory().total}
        found = [{"address": "this machine", **resources, "versions": here}]
        say("Compiling the kernels")
        found[0]["compile_seconds"] = _compile()
    else:
        with wf.connect(cluster) as client:
            if len(client.nthreads()) < workers:
                say(f"Waiting for {workers} workers")
                client.wait_for_workers(workers)
            found = describe_cluster(client)
            unfit = [w["address"] for w in found if w["versions"]["windfirm"] != here["windfirm"]]
            say("Not compiling the kernels" if unfit else "Compiling the kernels")
            seconds = {} if unfit else run_on_workers(client, _compile)
            for worker in found:
                worker["compile_seconds"] = seconds.get(worker["address"])
    lines = [line for worker in found for line in _describe(worker, here)]
    print_result({"client": here, "workers": found}, lines, as_json)
    if unfit:
        raise RuntimeError(f"install windfirm {here['windfirm']} on {', '.join(unfit)}")


def _compile() -> float:
    started = time.perf_counter()
    compile_kernels()
    return time.perf_counter() - started


def _describe(worker: dict[str, Any], here: dict[str, Any]) -> list[str]:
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
