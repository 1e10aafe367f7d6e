"""Each pattern when workers die, come late or are unfit; tests/test_chaos.py covers the methods."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
import toy_methods as toy
from distributed import Client
from real_clusters import kill, own_cluster, restored, until, worker_pids

import windfirm as wf
from windfirm.runtime import open_executor

VALUES = np.arange(60_000.0)
PARTS = np.split(VALUES, 6)


@pytest.fixture(scope="module")
def _two_workers():
    with own_cluster(2) as client:
        yield client


@pytest.fixture
def client(_two_workers):
    restored(_two_workers, 2)
    with _two_workers.as_current():
        yield _two_workers


def runs(folder):
    return [line.split() for line in (folder / "runs").read_text().splitlines()]


@pytest.mark.parametrize("victims", [1, 2])
def test_a_stream_redoes_only_what_was_lost(client, tmp_path, victims):
    results = {}
    with open_executor() as executor:
        data = executor.share(VALUES)
        for index, result in executor.stream(toy.held_after, range(48), data, tmp_path, 24):
            results[index] = result
            if len(results) == 24:
                dead = worker_pids(client)[:victims]
                kill(dead)
                (tmp_path / "go").touch()
    assert results == {i: i * VALUES.sum() for i in range(48)}
    # One task may have slipped past the gate beside the 24th, and died with its worker.
    assert len(runs(tmp_path)) <= 48 + 1
    by_the_living = [spec for spec, pid in runs(tmp_path) if int(pid) not in dead]
    assert len(by_the_living) == len(set(by_the_living))


@pytest.mark.slow
@pytest.mark.parametrize("victims", [1, 2])
def test_resident_blocks_are_made_again_from_released_sources(client, victims):
    with open_executor() as executor:
        sources = [executor.share(part) for part in PARTS]
        blocks = executor.keep_each(toy.doubled, sources)
        executor.release(*sources)
        expected = executor.sweep(toy.total, blocks)
        kill(worker_pids(client)[:victims])
        assert executor.sweep(toy.total, blocks) == expected == [2 * p.sum() for p in PARTS]


@pytest.mark.parametrize("victims", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_lost_shards_are_rebuilt_by_replay(client, victims):
    with open_executor() as executor:
        shards = executor.shards(toy.RunningSums, [executor.share(part) for part in PARTS])
        shards.step(executor.share(np.ones(1)))
        before = shards.step(2.0)[1]
        dead = worker_pids(client)[:victims]
        kill(dead)
        after = shards.step(3.0)[1]
    assert [value for value, _ in after] == [(1 + 3 + 6) * part.sum() for part in PARTS]
    for (_, was), (_, now) in zip(before, after, strict=True):
        assert (now != was) == (was in dead)


@pytest.mark.slow
def test_a_task_that_keeps_killing_workers_is_an_error(client):
    with open_executor() as executor, pytest.raises(RuntimeError, match="workers keep dying"):
        executor.map(toy.kill_own_worker, range(8), executor.share(VALUES))


def test_two_fits_at_once_keep_their_own_data(client):
    def fit(matrix):
        with client.as_current(), open_executor() as executor:
            rows = executor.map(lambda i, X: X[i].sum(), range(20), executor.share(matrix))
            shards = executor.shards(toy.RunningSums, [executor.share(row) for row in matrix[:4]])
            return rows, [[value for value, _ in shards.step(1.0)[1]] for _ in range(3)][-1]

    matrix = np.arange(40_000.0).reshape(200, 200)
    with ThreadPoolExecutor(2) as pool:
        for X, (rows, sums) in zip(
            [matrix, matrix.T], pool.map(fit, [matrix, matrix.T]), strict=True
        ):
            assert rows == list(X[:20].sum(axis=1))
            assert sums == list(6 * X[:4].sum(axis=1))


@pytest.mark.slow
def test_late_workers_are_used_and_retired_ones_hand_over(tmp_path):
    with own_cluster(1) as client, open_executor() as executor:
        parts = [executor.share(part) for part in PARTS]
        shards = executor.shards(toy.RunningSums, parts)
        shards.step(1.0)
        stream = executor.stream(toy.logged, range(48), parts[0], tmp_path, 0.25)
        next(stream)
        client.cluster.scale(2)
        assert len(list(stream)) == 47
        assert len({pid for _, pid in runs(tmp_path)}) == 2
        assert len(set(executor.sweep(lambda _: os.getpid(), parts))) == 2
        assert len({pid for _, pid in shards.step(1.0)[1]}) == 2
        client.retire_workers([min(client.nthreads())])
        assert [value for value, _ in shards.step(1.0)[1]] == [6 * part.sum() for part in PARTS]


def test_an_empty_cluster_is_waited_for_and_an_adaptive_one_grows(tmp_path, caplog):
    with own_cluster(0) as client:
        job = wf.submit(toy.Draws(tmp_path), [[1.0]], [1.0])
        until(lambda: job.progress.stage == "waiting for workers")
        until(lambda: "has no workers" in caplog.text)
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert len(job.result(60).members_) == 40


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("import sys; sys.modules['windfirm'] = None", "does not have windfirm"),
        ("import windfirm; windfirm.__version__ = '0.0.1'", "has windfirm 0.0.1, but the client"),
    ],
)
def test_an_unfit_worker_is_named(damage, message):
    with (
        own_cluster(1, preload=[damage + "\n"]),
        open_executor() as executor,
        pytest.raises(RuntimeError, match=message),
    ):
        executor.map(toy.scaled_sum, range(3), executor.share(VALUES))


@pytest.mark.slow
def test_a_lost_scheduler_is_an_error(tmp_path):
    def start(*arguments):
        options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *options, "--scheduler-file", file],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )

    file = str(tmp_path / "scheduler.json")
    processes = [
        start("scheduler", "--port", "0"),
        start("worker", "--no-nanny", "--nthreads", "1"),
    ]
    try:
        with Client(scheduler_file=file, timeout=30):
            job = wf.submit(toy.Draws(tmp_path, pause=0.2), [[1.0]], [1.0])
            until(lambda: job.progress.done > 1)
            processes[0].kill()
            with pytest.raises(ConnectionError, match="scheduler was lost"):
                job.result(20)
            assert 1 < len(job.partial()) < 40
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_workers_that_stay_paused_are_an_error(monkeypatch):
    monkeypatch.setattr("windfirm.runtime.cluster.roster._PAUSE_POLL_SECONDS", 0.1)
    with (
        dask.config.set({"distributed.worker.memory.terminate": False}),
        own_cluster(1, memory_limit="20MB") as client,
        open_executor() as executor,
    ):
        until(
            lambda: client.run(lambda dask_worker: dask_worker.status.name == "paused").popitem()[1]
        )
        with pytest.raises(MemoryError, match=r"paused the worker .* 20 MB"):
            executor.map(toy.scaled_sum, range(3), executor.share(VALUES))


def test_tasks_that_need_no_lost_data_outlive_every_worker(client):
    with open_executor() as executor:
        kept = executor.keep_each(np.ones, [2, 3])
        stream = executor.stream(time.sleep, [0.05] * 48)
        next(stream)
        kill(worker_pids(client))
        assert len(list(stream)) == 47
        executor.wait(kept)
        restored(client, 2)
        kill(worker_pids(client))
        restored(client, 2)
        assert executor.sweep(toy.total, kept) == [2, 3]
