"""Fits through a real slurmctld and slurmd."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask
import pandas as pd
import pytest
import three_methods
import yaml
from distributed import Client, Security
from real_clusters import until

import windfirm as wf
from windfirm.runtime import open_executor

pytestmark = pytest.mark.deployment

CONFIGURATION = """
ClusterName=windfirm
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000
PartitionName=test Nodes=ALL Default=YES State=UP
"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def jobs(*filters):
    return output("squeue", "--noheader", "--format=%i", *filters)


@pytest.fixture(scope="module")
def slurm(needs, daemon):
    needs("munged", "slurmctld", "slurmd", "sbatch")
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        daemon("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        until((folder / "munge.socket").exists)
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D")
        until(lambda: output("sinfo", "--noheader", "--format=%t") == ["idle"])
        yield
        subprocess.run(["scancel", "--partition=test"])
        until(lambda: not jobs())


@pytest.fixture
def cluster_file(slurm, deploy, tmp_path, monkeypatch):
    """Gives the shipped file, cut down to this machine's size."""
    monkeypatch.chdir(tmp_path)

    def write(n_jobs, **arguments):
        settings = yaml.safe_load((deploy / "hpc" / "slurm.yaml").read_text())
        small = {"cores": 1, "memory": "3GB", "interface": "lo"}
        settings["arguments"] |= small | {"shared_temp_directory": str(tmp_path)} | arguments
        settings["adapt"] = {"minimum_jobs": n_jobs, "maximum_jobs": n_jobs}
        (tmp_path / "slurm.yaml").write_text(yaml.safe_dump(settings))
        return tmp_path / "slurm.yaml"

    # Dask waits this long for a lost worker before it submits a job in its place.
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1s"}):
        yield write


def test_every_method_survives_scancel_over_tls(cluster_file):
    X, y = three_methods.make_data(30_000)
    expected = three_methods.local_states(X, y, three_methods.estimators())
    with wf.connect(cluster_file(2)) as client:
        assert client.scheduler.address.startswith("tls://")
        with pytest.raises(OSError, match="TLS certificate does not match"):
            Client(client.scheduler.address, security=Security.temporary(), timeout=2)
        for estimator, state in zip(three_methods.estimators(), expected, strict=True):
            until(lambda: len(client.nthreads()) == len(jobs("--states=running")) == 2, 120)
            victim = jobs("--states=running")[0]
            job = wf.submit(estimator, X, y)
            until(lambda job=job: job.progress.done or job.done())
            subprocess.run(["scancel", victim], check=True)
            assert not job.done()
            assert three_methods.fitted_state(job.result(200)) == state
    until(lambda: not jobs())


def test_workers_are_renewed_before_their_wall_time(cluster_file):
    def work(_):
        time.sleep(0.25)
        return os.environ["SLURM_JOB_ID"]

    with (
        wf.connect(cluster_file(1, worker_extra_args=["--lifetime", "10s"])),
        open_executor() as executor,
    ):
        assert len(set(executor.map(work, range(44)))) > 1


def test_the_client_runs_as_a_job_too(cluster_file, deploy):
    cluster_file(1)
    X, y = three_methods.make_data(500)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("data.csv", index=False)
    arguments = ["earth", "data.csv", "--target", "y", "--out", "model.windfirm"]
    script = deploy / "hpc" / "client.sbatch"
    subprocess.run(["sbatch", "--wait", script, *arguments], check=True, timeout=200)
    assert wf.load("model.windfirm").rsq_ > 0.5
