import multiprocessing
import os
import threading
import time
import uuid
from typing import NamedTuple

import dask
import numpy as np
import pytest
import toy_methods as toy
from joblib import Parallel, cpu_count, delayed

from windfirm.runtime import open_executor, root_seed

VALUES = np.arange(50_000.0)
PARTS = np.split(VALUES, 10)


@pytest.fixture(params=["threads", "cluster"])
def executor(request):
    if request.param == "cluster":
        request.getfixturevalue("cluster")
    with open_executor(2) as executor:
        assert executor.remote == (request.param == "cluster")
        yield executor


def keys_left(client):
    for _ in range(100):
        keys = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))
        keys += [
            k for held in client.run(lambda dask_worker: [*dask_worker.data]).values() for k in held
        ]
        if not keys:
            break
        time.sleep(0.05)
    return keys


@pytest.mark.parametrize("count", [0, 1, 7, 203])
def test_map_gives_one_result_a_spec_in_order(executor, count):
    results = executor.map(toy.scaled_sum, range(count), executor.share(VALUES))
    assert results == [i * VALUES.sum() for i in range(count)]


def test_refs_arrive_as_values_inside_containers(executor):
    class Pair(NamedTuple):
        first: object
        second: object

    ref = executor.share(VALUES)
    specs = [Pair(ref, {"inner": [ref, "x"]})]
    results = executor.map(lambda pair: (pair.first + pair.second["inner"][0]).sum(), specs)
    assert results == [2 * VALUES.sum()]


def test_kept_values_outlive_their_sources(executor):
    shared = [executor.share(part) for part in PARTS]
    kept = executor.keep_each(toy.doubled, shared)
    executor.release(*shared)
    assert executor.sweep(toy.total, kept) == [2 * part.sum() for part in PARTS]
    assert np.array_equal(executor.fetch(executor.keep(np.concatenate, kept)), 2 * VALUES)


def test_a_value_kept_everywhere_is_computed_once_a_process(executor):
    def prepare(spread, parts):
        return sum(spread(np.sum, parts)), os.getpid(), uuid.uuid4()

    prepared = executor.keep_everywhere(prepare, [executor.share(part) for part in PARTS])
    seen = set(executor.map(lambda _, value: (*value, os.getpid()), range(30), prepared))
    assert len(seen) == (3 if executor.remote else 1)
    assert all(total == VALUES.sum() and maker == user for total, maker, _, user in seen)


def test_supplied_values_exist_a_window_at_a_time(executor):
    asked = []

    def supply(spec):
        asked.append(spec)
        return executor.keep(toy.doubled, executor.share(PARTS[spec]))

    results = {}
    for index, result in executor.stream(toy.scaled_sum, range(10), 0.02, supply=supply, window=2):
        results[index] = result
        assert len(asked) <= len(results) + 3
    assert results == {i: 2 * i * PARTS[i].sum() for i in range(10)}


def test_shards_keep_their_state_between_steps(executor):
    shards = executor.shards(toy.RunningSums, [executor.share(part) for part in PARTS])
    shards.step(1.0)
    common, results = shards.step(executor.share(np.array([2.0, 3.0])))
    assert common == 6
    assert [value for value, _ in results] == [7 * part.sum() for part in PARTS]
    shards.close()


def test_a_tasks_error_reaches_the_driver(executor):
    with pytest.raises(ZeroDivisionError, match="from the task"):
        executor.map(toy.fail, range(5))


@pytest.mark.parametrize("pattern", ["map", "sweep", "shards"])
def test_every_worker_takes_part_in_each_pattern(everywhere, pattern):
    def fit(n_jobs):
        with open_executor(n_jobs) as executor:
            parts = [executor.share(part) for part in PARTS]
            if pattern == "map":
                return executor.map(toy.scaled_sum, range(10), parts[0])
            if pattern == "sweep":
                return executor.sweep(toy.total, parts)
            return [value for value, _ in executor.shards(toy.RunningSums, parts).step(1.0)[1]]

    first, *others = everywhere(fit)
    assert all(other == first for other in others)


@pytest.mark.parametrize("ending", [None, ZeroDivisionError, KeyboardInterrupt])
def test_a_fit_frees_what_it_placed_however_it_ends(cluster, ending):
    def fit():
        with open_executor() as executor:
            parts = executor.keep_each(toy.doubled, [executor.share(part) for part in PARTS])
            executor.shards(toy.RunningSums, parts).step(1.0)
            stream = executor.stream(toy.scaled_sum, range(100), parts[0], 0.005)
            next(stream)
            if ending is ZeroDivisionError:
                executor.sweep(toy.fail, parts)
            if ending:
                raise ending

    if ending:
        # The traceback keeps the fit's variables alive, as a notebook does.
        with pytest.raises(ending) as _kept:
            fit()
    else:
        fit()
    assert keys_left(cluster) == []

    def hosts():
        from windfirm.runtime.cluster.hosts import _tenants

        time.sleep(0.4)
        return len(_tenants)

    assert set(cluster.run(hosts).values()) == {0}


def test_data_reaches_each_worker_once_and_stays_out_of_the_graph(cluster):
    data = np.ones(1_000_000)

    def received(dask_worker):
        return sum(entry["total"] for entry in dask_worker.transfer_incoming_log)

    def largest_task(dask_scheduler):
        import cloudpickle

        return max(len(cloudpickle.dumps(task.run_spec)) for task in dask_scheduler.tasks.values())

    before = cluster.run(received)
    with open_executor() as executor:
        # Passed bare, and for longer than the memory manager takes to drop idle replicas.
        stream = executor.stream(toy.scaled_sum, range(150), data, 0.05)
        next(stream)
        assert cluster.run_on_scheduler(largest_task) < 20_000
        assert len(list(stream)) == 149
    moved = sorted(round((n - before[w]) / data.nbytes) for w, n in cluster.run(received).items())
    assert moved == [0, 1, 1]


def test_an_idle_worker_keeps_its_copy_while_others_work(cluster):
    with open_executor() as executor:
        data = executor.share(VALUES)
        stream = executor.stream(lambda pause, _: time.sleep(pause), [0.01, 0.01, 1.5], data)
        next(stream), next(stream)
        cluster.amm.run_once()
        time.sleep(0.3)
        assert len(cluster.who_has([data.future])[data.future.key]) == 3


def place():
    with open_executor() as executor:
        return executor.remote, executor.width


def test_the_scheduler_setting_keeps_work_local(cluster):
    assert place() == (True, 3)
    with dask.config.set(scheduler="threads"):
        assert place() == (False, cpu_count())


def test_a_fit_inside_any_worker_is_local_and_on_one_thread(cluster):
    def nested(_):
        from windfirm.runtime import open_executor

        with open_executor() as executor:
            return executor.remote, executor.width

    assert cluster.submit(nested, 0).result() == (False, 1)
    assert Parallel(2, "threading")(delayed(nested)(i) for i in range(2)) == [(False, 1)] * 2
    with open_executor(local=True) as executor:
        assert executor.map(nested, range(4)) == [(False, 1)] * 4


def test_n_jobs_counts_as_in_scikit_learn():
    with open_executor(-1) as every, open_executor(-1000) as one:
        assert (every.width, one.width) == (cpu_count(), 1)
    with pytest.raises(ValueError, match="n_jobs"), open_executor(0):
        pass


def test_too_large_a_need_is_refused_with_its_sizes(cluster):
    with open_executor() as executor, pytest.raises(MemoryError, match=r"9,000 MB.*2,800 MB; less"):
        executor.require(9e9, "the tree", "less")


def test_seeds_follow_random_state():
    assert root_seed(3).entropy == root_seed(np.int8(3)).entropy == 3
    assert root_seed(None).entropy != root_seed(None).entropy
    for make in (np.random.RandomState, np.random.default_rng):
        assert (
            root_seed(make(1)).entropy == root_seed(make(1)).entropy != root_seed(make(2)).entropy
        )
    with pytest.raises(ValueError, match="random_state"):
        root_seed(-1)


def test_verbose_draws_a_bar_on_standard_error(capsys):
    with open_executor(verbose=True) as executor:
        executor.map(toy.scaled_sum, range(12), VALUES, label="trees")
    printed = capsys.readouterr()
    assert "trees" in printed.err
    assert "12/12" in printed.err
    assert not printed.out


def meet_on_two_threads():
    with open_executor(2, local=True) as executor:
        barrier = threading.Barrier(2, timeout=20)
        return sorted(executor.map(lambda _: barrier.wait(), range(2)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_forked_process_gets_threads_of_its_own():
    assert meet_on_two_threads() == [0, 1]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(meet_on_two_threads) == [0, 1]


def test_closing_waits_for_running_tasks_and_keeps_their_threads():
    both, ended = threading.Barrier(2, timeout=20), []

    def work(_):
        both.wait()
        if threading.current_thread().name.startswith("windfirm"):
            time.sleep(0.2)
            ended.append(threading.current_thread())

    with open_executor(2, local=True) as executor:
        next(executor.stream(work, range(2)))
    assert [thread.is_alive() for thread in ended] == [True]
