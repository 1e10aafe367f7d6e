"""Project speed-ups from traces of real fits, and check the model on 64 simulated workers.

The simulated workers are Dask's own, behind a real scheduler and windfirm's real runtime, but their
tasks sleep for the traced time and carry no data.
"""

import asyncio
import heapq
import logging
import math
import multiprocessing
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import dask
from distributed import Worker

import windfirm as wf
from benchmarks.clusters.trace import Phase, record
from benchmarks.forest_data import friedman, web_search
from windfirm.runtime import open_executor

SIMULATED = 64
CORES = (8, 80, 1000)
THREADS_A_WORKER = 16
LINK_BYTES_A_SECOND = 1.25e9  # 10 Gbit/s
TREES_A_CORE, TRACED_TREES = 10, 4
PARTITIONS_A_THREAD = 12


class Costs(NamedTuple):
    """The seconds that a round of tasks takes beyond their work."""

    round_trip: float
    task: float
    link: float = LINK_BYTES_A_SECOND


def makespan(tasks, cores):
    ends = [0.0] * cores
    for task in tasks:
        heapq.heapreplace(ends, ends[0] + task)
    return max(ends)


def project(phases, cores, threads, costs):
    workers, total = math.ceil(cores / threads), 0.0
    for phase in phases:
        total += phase.client
        if not phase.tasks:
            continue
        # Values start on different workers, and the one that holds most sends it to each other.
        held = max([sum(phase.broadcast) / workers, *phase.broadcast])
        total += (phase.scattered + held * (workers - 1)) / costs.link
        total += phase.each_alone + phase.each_spread / min(threads, cores)
        most = {"stream": PARTITIONS_A_THREAD * cores, "sweep": cores, "step": workers}[phase.kind]
        count = min(most, len(phase.tasks))
        # The first wave of tasks must be sent and the last received; the others overlap the work.
        wave = min(cores, count) / count
        traffic = count * costs.task + phase.returned / costs.link
        total += costs.round_trip + max(traffic, makespan(phase.tasks, cores) + wave * traffic)
    return total


def serial(phases):
    return sum(p.client + p.each_alone + p.each_spread + sum(p.tasks) for p in phases)


class Sleeper:
    def open(self, part, spread):
        return part

    def advance(self, message, spread):
        time.sleep(message[0])

    def step(self, shard, message, spread):
        time.sleep(message[1][shard])


def replay(phases):
    start, shards = time.perf_counter(), None
    with open_executor() as executor:
        for phase in phases:
            each = phase.each_alone + phase.each_spread
            time.sleep(phase.client + (0 if phase.kind == "step" else each))
            if phase.kind == "step":
                shards = shards or executor.shards(Sleeper, range(len(phase.tasks)))
                shards.step((each, phase.tasks))
            elif phase.tasks:
                (executor.map if phase.kind == "stream" else executor.sweep)(
                    time.sleep, phase.tasks
                )
    return time.perf_counter() - start


def serve(address, security):
    async def run():
        options = {"security": security, "nthreads": 1, "memory_limit": 0, "host": "127.0.0.1"}
        workers = [await Worker(address, protocol="tls", **options) for _ in range(SIMULATED)]
        await workers[0].finished()

    quiet = {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.system-monitor.interval": "1h",
    }
    with dask.config.set(quiet):
        logging.disable()
        asyncio.run(run())


def measure_costs():
    def rounds(n_tasks):
        return replay([Phase(0, "sweep", [0.0] * n_tasks)] * 10) / 10

    rounds(SIMULATED)
    one, many = rounds(1), rounds(SIMULATED)
    return Costs(one, (many - one) / (SIMULATED - 1))


def with_trees(phases, cores):
    """Repeat the traced trees, and the client's work on them, up to ten a core."""
    *before, trees, last = phases
    factor = TREES_A_CORE * cores // TRACED_TREES
    grown = replace(trees, tasks=trees.tasks * factor, returned=trees.returned * factor)
    return [*before, grown, replace(last, client=last.client * factor)]


def trace(estimator, data):
    X, y = data["X"], data["y"]
    estimator.fit(X[:2000, :5], y[:2000])  # Loads the kernels.
    return record(lambda: estimator.fit(X, y), 80)


def main():
    forest = trace(wf.ExtraTreesRegressor(n_estimators=TRACED_TREES), web_search(1_000_000, test=0))
    planes = trace(wf.TheilSenRegressor(max_subpopulation=1_000_000), friedman(20_000, 60, test=0))
    terms = trace(
        wf.EarthRegressor(max_degree=2, max_terms=41, thresh=0), friedman(500_000, 200, test=0)
    )
    workloads = {
        "extra trees, 1,000,000 x 136, 10 trees a core": partial(with_trees, forest),
        "Theil–Sen, 20,000 x 60, 1,000,000 subsets": lambda cores: planes,
        "Earth, 500,000 x 200, degree 2, 41 terms": lambda cores: terms,
    }
    with wf.connect(n_workers=0) as client:
        arguments = client.scheduler.address, client.security
        process = multiprocessing.get_context("spawn").Process(target=serve, args=arguments)
        process.start()
        try:
            client.wait_for_workers(SIMULATED, timeout=120)
            costs = measure_costs()
            print(f"round trip {costs.round_trip * 1e3:.0f} ms, task {costs.task * 1e3:.1f} ms")
            for name, workload in workloads.items():
                print(f"\n{name}")
                for cores in CORES:
                    phases = workload(cores)
                    work = serial(phases)
                    gain = work / project(phases, cores, THREADS_A_WORKER, costs)
                    print(f"  {cores:>5} cores: {gain:.1f}x, {gain / cores:.0%} of {work:,.0f} s")
                phases = workload(SIMULATED)
                expected = project(phases, SIMULATED, 1, costs._replace(link=math.inf))
                print(
                    f"  simulated: {replay(phases):.1f} s, projected {expected:.1f} s", flush=True
                )
        finally:
            process.kill()


if __name__ == "__main__":
    main()
