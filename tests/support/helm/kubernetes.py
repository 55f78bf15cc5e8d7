"""A real Kubernetes API server, which runs no pods, and Helm's releases on it."""

import base64
import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx2
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from ruamel.yaml import YAML

from covey.cli.dev.ports import Ports
from tests.support.paths import ROOT
from tests.support.waiting import eventually

CHART = ROOT / "charts" / "covey"
TIMEOUT = 240
_GROUPS = {
    "api/v1": "secrets configmaps services",
    "apis/apps/v1": "deployments statefulsets daemonsets",
    "apis/batch/v1": "jobs",
    "apis/policy/v1": "poddisruptionbudgets",
    "apis/networking.k8s.io/v1": "ingresses networkpolicies",
    "apis/monitoring.coreos.com/v1": "servicemonitors prometheusrules",
}
KINDS = {kind: group for group, kinds in _GROUPS.items() for kind in kinds.split()}


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)} on the PATH; conda-forge has them")


def helm(*arguments, values=None, kubeconfig=os.devnull):
    require("helm")
    environment = {name: value for name, value in os.environ.items() if name[:5] != "HELM_"}
    return subprocess.run(
        ["helm", *map(str, arguments), *(() if values is None else ("--values", "-"))],
        input=json.dumps(values),
        env=environment | {"KUBECONFIG": str(kubeconfig), "HELM_QPS": "500"},
        capture_output=True,
        text=True,
    )


def output(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def decoded(secret):
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


class Release:
    """A release called covey, in a new namespace."""

    def __init__(self, api, kubeconfig, namespace):
        self.api, self.namespace, self._kubeconfig = api, namespace, kubeconfig
        api.post("/api/v1/namespaces", json={"metadata": {"name": namespace}}).raise_for_status()

    def helm(self, *arguments, values=None):
        return helm(*arguments, "-n", self.namespace, values=values, kubeconfig=self._kubeconfig)

    def kubectl(self, *arguments, stdin=""):
        place = [f"--kubeconfig={self._kubeconfig}", f"--cache-dir={self._kubeconfig}.cache"]
        command = ["kubectl", *place, "-n", self.namespace, *arguments]
        return output(subprocess.run(command, input=stdin, capture_output=True, text=True))

    def attempt(self, values, chart=CHART):
        return self.helm("upgrade", "--install", "covey", chart, values=values)

    def apply(self, values, chart=CHART):
        return output(self.attempt(values, chart))

    def path(self, kind):
        return f"/{KINDS[kind]}/namespaces/{self.namespace}/{kind}"

    def objects(self, kind):
        """By name, without Helm's own records."""
        listed = self.api.get(self.path(kind), params={"labelSelector": "owner!=helm"})
        return {item["metadata"]["name"]: item for item in listed.json()["items"]}

    def secrets(self):
        return {name: decoded(secret) for name, secret in self.objects("secrets").items()}

    def set_secret(self, name, data):
        self.api.delete(f"{self.path('secrets')}/{name}")
        secret = {"metadata": {"name": name}, "stringData": data}
        self.api.post(self.path("secrets"), json=secret).raise_for_status()

    def authority(self):
        return self.secrets()["covey-ca-tls"]["tls.crt"]

    def pods(self):
        """Each workload's pod template."""
        kinds = ("statefulsets", "deployments", "daemonsets", "jobs")
        found = (item for kind in kinds for item in self.objects(kind).items())
        templates = {name: workload["spec"]["template"] for name, workload in found}
        for template in templates.values():
            for prefix in ("", "batch.kubernetes.io/"):  # The server's own, new with each Job.
                template["metadata"]["labels"].pop(f"{prefix}controller-uid", None)
        return templates


def render(values, release="covey"):
    text = output(helm("template", release, CHART, values=values))
    return [found for found in YAML(typ="safe").load_all(text) if found]


class Rendered:
    """Reads like a `Release`, with no API server. `secrets` are those that the values name."""

    namespace = "default"

    def __init__(self, values, secrets):
        self._objects, self._secrets = render(values), secrets

    def objects(self, kind):
        found = (item for item in self._objects if f"{item['kind'].lower()}s" == kind)
        return {item["metadata"]["name"]: item for item in found}

    def secrets(self):
        return self._secrets

    pods = Release.pods


@contextmanager
def _running(directory, program, **flags):
    command = [program, *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
    log = directory / f"{program}.log"
    with log.open("wb") as file:
        process = subprocess.Popen(command, cwd=directory, stdout=file, stderr=file)

    def check():
        assert process.poll() is None, log.read_text()[-4000:]

    try:
        yield check
    finally:
        process.kill()
        process.wait()


def _define_monitoring_kinds(api):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    for kind in ("ServiceMonitor", "PrometheusRule"):
        group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
        names = {"kind": kind, "plural": plural}
        definition = {
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
        }
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        api.post(path, json=definition).raise_for_status()

    def discovered():
        accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
        listed = api.get("/apis", headers={"Accept": accept}).text
        return "servicemonitors" in listed and "prometheusrules" in listed

    eventually(discovered, TIMEOUT)


@contextmanager
def api_server(directory, pick_port):
    """Gives a client, and the path of a kubeconfig."""
    require("helm", "etcd", "kube-apiserver", "kubectl")
    port, token = pick_port(), secrets.token_hex(16)
    url, kubeconfig = f"https://127.0.0.1:{port}", directory / "kubeconfig"
    clients, peers = (f"http://127.0.0.1:{pick_port()}" for _ in range(2))
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (directory / "sa.key").write_bytes(key)
    (directory / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    config = {
        "clusters": [{"name": "it", "cluster": {"server": url, "insecure-skip-tls-verify": True}}],
        "users": [{"name": "it", "user": {"token": token}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    }
    kubeconfig.touch(mode=0o600)
    kubeconfig.write_text(json.dumps(config))
    etcd = _running(
        directory,
        "etcd",
        data_dir="etcd",
        unsafe_no_fsync="true",
        listen_client_urls=clients,
        advertise_client_urls=clients,
        listen_peer_urls=peers,
    )
    server = _running(
        directory,
        "kube-apiserver",
        etcd_servers=clients,
        bind_address="127.0.0.1",
        advertise_address="127.0.0.1",
        secure_port=port,
        endpoint_reconciler_type="none",
        cert_dir="certs",
        token_auth_file="tokens.csv",
        service_account_key_file="sa.key",
        service_account_signing_key_file="sa.key",
        service_account_issuer=url,
        service_cluster_ip_range="10.0.0.0/24",
        # No controller makes the account that it would ask of every pod.
        disable_admission_plugins="ServiceAccount",
    )
    headers = {"Authorization": f"Bearer {token}"}
    client = httpx2.Client(
        base_url=url, headers=headers, verify=False, trust_env=False, timeout=TIMEOUT
    )
    with ExitStack() as stack:
        api = stack.enter_context(client)
        for process, health in ((etcd, f"{clients}/health"), (server, "/readyz")):
            check = stack.enter_context(process)

            def ready(check=check, health=health):
                check()
                with suppress(httpx2.TransportError):
                    return api.get(health).is_success

            eventually(ready, TIMEOUT)
        _define_monitoring_kinds(api)
        yield api, kubeconfig


@pytest.fixture(scope="package")
def kubernetes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kubernetes")
    with closing(Ports()) as ports, api_server(directory, ports.pick) as server:
        yield server


@pytest.fixture
def new_release(kubernetes):
    return lambda: Release(*kubernetes, f"test-{secrets.token_hex(4)}")


@pytest.fixture
def release(new_release):
    return new_release()
