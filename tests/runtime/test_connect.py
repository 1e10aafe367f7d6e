import json
import threading
import urllib.error
import urllib.request

import dask
import psutil
import pytest
from distributed import Security

import windfirm as wf
from windfirm.runtime import describe_cluster, open_executor, run_on_workers


def listening(pids):
    sockets = [s for pid in pids for s in psutil.Process(pid).net_connections()]
    return {s.laddr for s in sockets if s.status == psutil.CONN_LISTEN}


def page(client, path):
    port = client.scheduler_info()["services"]["dashboard"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(f"http://127.0.0.1:{port}/{path}").status
    except urllib.error.HTTPError as error:
        return error.code


def test_a_local_cluster_is_private_and_is_closed():
    before = listening([None])
    with wf.connect(n_workers=1) as client:
        (worker,) = (nanny.pid for nanny in client.cluster.workers.values())
        assert {address.ip for address in listening([None, worker]) - before} == {"127.0.0.1"}
        assert all(a.startswith("tls://") for a in [client.scheduler.address, *client.nthreads()])
        assert {page(client, path) for path in ("status", "json/identity.json", "metrics")} == {404}
        for security in (Security(), Security.temporary()):
            with pytest.raises((OSError, TypeError, RuntimeError)):
                wf.connect(client.scheduler.address, security=security, timeout=1)
        with open_executor() as executor:
            assert executor.remote
            assert executor.map(abs, [-1, -2]) == [1, 2]
    assert not psutil.pid_exists(worker)
    with open_executor() as executor:
        assert not executor.remote


def test_a_client_without_keys_leaves_nothing_for_the_garbage_collector_to_close():
    with wf.connect(n_workers=0) as client:
        before = set(threading.enumerate())
        # The error's frames keep the client from being collected.
        with pytest.raises(TypeError, match="TLS") as _refusal:
            wf.connect(client.scheduler.address, security=Security())
        assert "IO loop" not in {thread.name for thread in set(threading.enumerate()) - before}


def test_a_yaml_file_starts_its_cluster_with_a_dashboard_when_asked(tmp_path):
    file = tmp_path / "cluster.yaml"
    text = (
        "class: distributed.LocalCluster\narguments: {n_workers: 0, processes: false}\nscale: 2\n"
    )
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    with wf.connect(file, dashboard=True) as client:
        client.wait_for_workers(2, timeout=30)
        assert client.scheduler.address.startswith("tls://127.0.0.1")
        assert client.dashboard_link.startswith("http://127.0.0.1")
        assert page(client, "json/identity.json") == 200
        cluster = client.cluster
    assert cluster.status.name == "closed"


@pytest.mark.parametrize("way", ["address", "file", "configuration", "object"])
def test_a_joined_cluster_is_left_running(cluster, tmp_path, way):
    address = cluster.scheduler.address
    identity = {"type": "Scheduler", "address": address, "services": {}, "workers": {}}
    (tmp_path / "scheduler.json").write_text(json.dumps(identity, indent=2))
    target = {"address": address, "file": tmp_path / "scheduler.json", "object": cluster.cluster}
    with (
        dask.config.set({"scheduler-address": address if way == "configuration" else None}),
        wf.connect(target.get(way)) as client,
    ):
        assert client.nthreads() == cluster.nthreads()
    assert cluster.submit(abs, -1).result() == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cores: 2", "neither a scheduler's 'address' nor a cluster 'class'"),
        ("class: [", "nor YAML"),
        ("class: distributed.LocalCluster\ncores: 2", "unknown key 'cores'"),
        ("class: nowhere.Cluster", "not installed"),
        ("class: os.system\narguments: {command: ls}", "not a Dask cluster class"),
        ("class: distributed.deploy.Cluster", "would run without TLS"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, text, message):
    (tmp_path / "cluster.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        wf.connect(tmp_path / "cluster.yaml")


def test_a_missing_file_is_not_taken_for_an_address():
    with pytest.raises(FileNotFoundError, match=r"slurm\.yml"):
        wf.connect("slurm.yml")


def test_workers_describe_themselves(cluster):
    workers = describe_cluster(cluster)
    assert [(w["threads"], w["memory"], w["versions"]["windfirm"]) for w in workers] == [
        (1, 4e9, wf.__version__)
    ] * 3
    assert len(set(run_on_workers(cluster, lambda: psutil.Process().pid).values())) == 3
