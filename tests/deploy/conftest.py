"""Start real daemons for a test, in a network namespace with nothing but loopback."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest


@pytest.fixture(scope="session")
def deploy():
    return Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="module")
def needs():
    def check(*programs):
        if absent := [program for program in programs if not shutil.which(program)]:
            pytest.skip(f"{', '.join(absent)} not installed; .ci/run installs them")
        networked = [name for name, link in psutil.net_if_stats().items() if link.isup]
        if os.geteuid() or networked != ["lo"]:
            pytest.skip("needs root and a network namespace of its own, as .ci/isolated makes")

    return check


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Gives a function that starts a process, which ends with the module."""
    logs = tmp_path_factory.mktemp("logs")

    def stop(process):
        process.kill()
        process.wait()

    with ExitStack() as running:

        def start(*command, **options):
            with (logs / Path(command[0]).name).open("a") as log:
                process = subprocess.Popen(command, stdout=log, stderr=log, **options)
            running.callback(stop, process)
            return process

        yield start
