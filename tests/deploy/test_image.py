"""Build the image, and run the manifests' commands in it: not as root, on a read-only root."""

import json
import os
import shlex
import shutil
import subprocess

import pandas as pd
import pytest
import three_methods
import yaml

import windfirm as wf

pytestmark = [pytest.mark.deployment, pytest.mark.timeout(900)]

BASE = os.environ.get("WINDFIRM_BASE_ROOT")
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Gives a folder in memory, because buildah's plainest driver copies every layer whole."""
    if not (BASE and shutil.which("buildah")):
        pytest.skip("needs buildah and a Debian root in WINDFIRM_BASE_ROOT, as .ci/run sets up")
    folder = tmp_path_factory.mktemp("image")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8G", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--recursive", "--lazy", folder], check=True)


@pytest.fixture(scope="module")
def image(deploy, store):
    """Gives the built image's root folder and its configuration."""

    def buildah(*arguments):
        where = ["--root", store / "root", "--runroot", store / "run", "--storage-driver=vfs"]
        command = ["buildah", *where, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    container = buildah("from", "scratch")
    buildah("copy", container, BASE, "/")
    # pip trusts what this machine trusts.
    buildah("copy", container, CERTIFICATES, CERTIFICATES)
    buildah("config", f"--env=PIP_CERT={CERTIFICATES}", "--env=PATH=/usr/bin:/bin", container)
    buildah("commit", "--rm", container, "localhost/base")
    options = ["--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base"]
    recipe = deploy / "kubernetes" / "Dockerfile"
    buildah("build", *options, "--file", recipe, "--tag=localhost/windfirm", deploy.parent)
    settings = json.loads(buildah("inspect", "localhost/windfirm"))["OCIv1"]["config"]
    return buildah("mount", buildah("from", "--pull-never", "localhost/windfirm")), settings


def test_the_manifests_fit_a_model_in_the_image_without_compiling(image, deploy, tmp_path):
    root, settings = image
    assert not settings["User"].startswith("0")

    def manifest(name):
        return list(yaml.safe_load_all((deploy / "kubernetes" / name).read_text()))

    cluster = manifest("cluster.yaml")[0]["spec"]
    specs = [cluster["scheduler"], cluster["worker"], manifest("job.yaml")[1]["spec"]["template"]]
    scheduler, worker, fit = (spec["spec"]["containers"][0] for spec in specs)
    variables = [f"{name}={value}" for name, value in manifest("settings.yaml")[0]["data"].items()]

    def start(container):
        own = [f"{each['name']}={each['value']}" for each in container.get("env", [])]
        command = ["chroot", f"--userspec={settings['User']}", root, "env", "-i"]
        command += [*settings["Env"], *variables, *own, *settings["Entrypoint"], *container["args"]]
        line = shlex.join(command).replace("windfirm-scheduler", "127.0.0.1")
        return f"unshare --mount sh -c {shlex.quote(f'mount -t tmpfs tmp {root}/tmp; exec {line}')}"

    X, y = three_methods.make_data(500)
    table = pd.DataFrame(X).add_prefix("x")
    table.assign(price=y).to_csv(tmp_path / "train.csv", index=False)
    tmp_path.chmod(0o777)
    script = f"""
        set -e
        mkdir -p {root}/data {root}/tls
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=windfirm \
            -keyout {root}/tls/tls.key -out {root}/tls/tls.crt
        chown -R {settings["User"]} {root}/tls
        mount --bind -o ro {root} {root}
        mount --bind {tmp_path} {root}/data
        mount --rbind /dev {root}/dev
        mount -t proc proc {root}/proc
        {start(scheduler)} &
        {start(worker)} &
        {start(fit)}
    """
    # In a PID namespace, the scheduler and the worker end with the script.
    isolated = [deploy.parent / ".ci" / "isolated", "unshare", "--mount", "--pid", "--kill-child"]
    done = subprocess.run(
        [*isolated, "sh", "-c", script], capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    assert "compiling" not in done.stderr
    assert "Register worker addr: tls://" in done.stderr
    assert wf.load(tmp_path / "model.windfirm").score(table, y) > 0.9
