"""Bytes on the wire, with each worker in a network namespace behind a 100 Mbit link."""

import os
import subprocess
import sys

import numpy as np
import psutil
import pytest
import three_methods
from distributed import Client, LocalCluster
from real_clusters import until

import windfirm as wf

pytestmark = pytest.mark.deployment

LINKS = ["host1", "host2", "host3"]
LIMIT = "root tbf rate 100mbit burst 64kb latency 200ms"
X, y = three_methods.make_data(20_000, 100)


def shell(*lines):
    for line in lines:
        subprocess.run(line.split(), check=True)


@pytest.fixture(scope="module")
def client(needs, daemon):
    needs("ip", "tc", "unshare", "nsenter")
    shell("ip link add hub type bridge", "ip addr add 10.9.0.254/24 dev hub", "ip link set hub up")
    options = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    try:
        with (
            LocalCluster(n_workers=0, host="10.9.0.254", **options) as cluster,
            Client(cluster) as client,
        ):
            for number, link in enumerate(LINKS, 1):
                pid = daemon("unshare", "--net", "sleep", "infinity").pid
                own = os.readlink("/proc/self/ns/net")
                until(lambda pid=pid, own=own: os.readlink(f"/proc/{pid}/ns/net") != own)
                inside = f"nsenter --target {pid} --net"
                shell(
                    f"ip link add {link} type veth peer name uplink netns {pid}",
                    f"ip link set {link} master hub up",
                    f"tc qdisc add dev {link} {LIMIT}",
                    f"{inside} ip addr add 10.9.0.{number}/24 dev uplink",
                    f"{inside} ip link set uplink up",
                    f"{inside} ip link set lo up",
                    f"{inside} tc qdisc add dev uplink {LIMIT}",
                )
                worker = f"-m dask worker {cluster.scheduler_address} --no-nanny --nthreads 1"
                daemon(*inside.split(), sys.executable, *worker.split(), "--no-dashboard")
            client.wait_for_workers(len(LINKS), timeout=120)
            yield client
    finally:
        subprocess.run(
            ["ip", "-force", "-batch", "-"],
            text=True,
            input="".join(f"link del {link}\n" for link in ["hub", *LINKS]),
        )


def received(work, counter="bytes_sent"):
    """The bytes that each worker receives during `work`, as a share of X; "bytes_recv": sends."""

    def count():
        return np.array(
            [getattr(psutil.net_io_counters(pernic=True)[link], counter) for link in LINKS]
        )

    before = count()
    work()
    return (count() - before) / X.nbytes


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("forest", [wf.ExtraTreesRegressor, wf.RandomForestRegressor])
def test_a_forest_sends_each_worker_its_data_once(forest):
    shares = received(lambda: forest(n_estimators=100).fit(X, y))
    assert shares.min() > 1
    assert shares.max() < 1.15


@pytest.mark.usefixtures("client")
def test_no_worker_sends_a_forests_data_to_all_the_others():
    forest = wf.ExtraTreesRegressor(n_estimators=100, max_depth=3)
    sent = received(lambda: forest.fit(X, y), "bytes_recv")
    assert sent.max() < 1.2  # From one worker it would be 2.


@pytest.mark.usefixtures("client")
def test_earth_sends_each_worker_its_features_and_a_column_a_step():
    shares = received(lambda: wf.EarthRegressor(max_degree=2, max_terms=21, thresh=0).fit(X, y))
    assert shares.max() < 1 / len(LINKS) + 20 / X.shape[1]


@pytest.mark.usefixtures("client")
def test_the_spatial_median_sends_each_block_once_whatever_its_passes():
    points = np.tile(X, (2, 1))
    shares = received(lambda: wf.spatial_median(points, tol=1e-12)) / 2
    assert shares.sum() < 1.2
