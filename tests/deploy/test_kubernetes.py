"""The manifests on a real API server with the Dask operator. There is no kubelet to run pods."""

import importlib.util
import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from real_clusters import until

pytestmark = pytest.mark.deployment

SERVER = "https://127.0.0.1:6443"


@pytest.fixture(scope="module")
def kubectl(needs, daemon, deploy, tmp_path_factory):
    """Gives kubectl on a cluster to which the manifests have been applied."""
    needs("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl")
    if not (operator := importlib.util.find_spec("dask_kubernetes")):
        pytest.skip("dask-kubernetes is not installed")
    folder = tmp_path_factory.mktemp("kubernetes")
    # Only this test's own server: never the user's, nor one that the environment names.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("KUBERNETES_")}
    environment["KUBECONFIG"] = str(folder / "config")

    def run(*arguments, check=True):
        command = ["kubectl", *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    token, key = secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True)
    daemon("etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync")
    daemon(
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=127.1.0.0/24",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens",
        f"--service-account-issuer={SERVER}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
    )
    authority = f"--certificate-authority={folder}/apiserver.crt"
    until((folder / "apiserver.crt").exists)
    run("config", "set-cluster", "test", f"--server={SERVER}", authority)
    run("config", "set-credentials", "admin", f"--token={token}")
    run("config", "set-context", "test", "--cluster=test", "--user=admin", "--namespace=windfirm")
    run("config", "use-context", "test")
    until(lambda: run("get", "--raw=/readyz", check=False) == "ok", 120)
    daemon(
        "kube-controller-manager",
        f"--kubeconfig={folder}/config",
        "--controllers=deployment,replicaset,job,serviceaccount",
        "--leader-elect=false",
        "--secure-port=0",
    )
    (definitions,) = Path(operator.origin).parent.glob("operator/deployment/helm/*/crds")
    run("create", "-f", definitions)
    run("wait", "--for=condition=established", "crd", "--all")
    run("create", "namespace", "windfirm")
    run("label", "namespace", "windfirm", "pod-security.kubernetes.io/enforce=restricted")
    module = "dask_kubernetes.operator.controller"
    options = ["--standalone", "--namespace=windfirm", "-m", module]
    daemon(sys.executable, "-m", "kopf", "run", *options, env=environment)
    subprocess.run(["sh", deploy / "kubernetes" / "make-secret.sh"], env=environment, check=True)
    run("apply", "--validate=strict", "-f", deploy / "kubernetes")
    return run


def items(kubectl, kind):
    return json.loads(kubectl("get", kind, "-o", "json"))["items"]


@pytest.fixture(scope="module")
def pods(kubectl):
    return until(lambda: len(found := items(kubectl, "pods")) == 4 and found, 120)


def test_the_operator_creates_pods_that_the_restricted_standard_admits(pods):
    containers = [pod["spec"]["containers"][0] for pod in pods]
    assert sorted(each["name"] for each in containers) == ["fit", "scheduler", "worker", "worker"]
    for container in containers:
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}


def test_every_pod_has_the_key_and_the_tls_address(kubectl, pods):
    secret_names = [secret["metadata"]["name"] for secret in items(kubectl, "secrets")]
    settings = {each["metadata"]["name"]: each["data"] for each in items(kubectl, "configmaps")}
    for pod in pods:
        (container,) = pod["spec"]["containers"]
        assert pod["spec"]["volumes"][0]["secret"]["secretName"] in secret_names
        own = settings[container["envFrom"][0]["configMapRef"]["name"]]
        assert own["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] == "True"
        assert "tcp://" not in json.dumps(container)


def test_the_policy_covers_every_pod_and_no_service_is_public(kubectl, pods):
    (policy,) = items(kubectl, "networkpolicies")
    selector = policy["spec"]["podSelector"]["matchLabels"]
    assert all(selector.items() <= pod["metadata"]["labels"].items() for pod in pods)
    (service,) = items(kubectl, "services")
    assert (service["metadata"]["name"], service["spec"]["type"]) == (
        "windfirm-scheduler",
        "ClusterIP",
    )
    (autoscaler,) = items(kubectl, "daskautoscalers")
    assert autoscaler["spec"]["cluster"] == items(kubectl, "daskclusters")[0]["metadata"]["name"]
