"""The pods that the chart installs, run on Docker."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx2
import pytest

from covey.controllers.registry import CONTROLLER_NAMES
from tests.support.docker.containers import leave_lease
from tests.support.docker.engine import containers, engine_client
from tests.support.helm.kubernetes import TIMEOUT, output
from tests.support.waiting import eventually

pytestmark = [pytest.mark.xdist_group("images"), pytest.mark.timeout(900)]


NODE = {"spec.nodeName": "worker-1.test", "status.hostIP": "127.0.0.1"}
_PROBE_PERIOD = 0.25


def _expand(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda match: variables.get(match[1], match[0]), text)


def _environment(container, stored):
    variables = {}
    for entry in container.get("env", []):
        match entry:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                value = stored[name][key]
            case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                value = NODE[path]
            case _:
                value = _expand(entry.get("value", ""), variables)
        variables[entry["name"]] = value
    return variables


class Kubelet:
    """Runs pods on Docker as a kubelet would: one copy of each, found by its Services."""

    def __init__(self, socket, directory):
        self.socket, self.directory = socket, directory
        self.engine = engine_client(socket)
        self.network = f"covey-test-helm-{secrets.token_hex(6)}"
        self.hosts = {}
        self.http = httpx2.Client(verify=False, trust_env=False, timeout=30)
        self.engine.post("/networks/create", json={"Name": self.network}).raise_for_status()

    def _containers(self):
        return containers(self.socket, f"covey-test-helm={self.network}")

    def logs(self):
        def tail(container):
            path = f"/containers/{container['Id']}/logs?stdout=1&stderr=1&tail=20"
            return f"--- {container['Names'][0]}\n{self.engine.get(path).text}"

        return "\n".join(map(tail, self._containers()))

    def remove(self, container):
        self.engine.delete(f"/containers/{container}", params={"force": 1, "v": 1})

    def close(self):
        for container in self._containers():
            self.remove(container["Id"])
        self.engine.delete(f"/networks/{self.network}")
        self.engine.close()
        self.http.close()

    def claim(self, release, name):
        """Where a StatefulSet's pod keeps its data."""
        return self.directory / f"{release.namespace}-{name}-claim"

    def start(self, release, name, forward=None):
        """Runs its init containers to their end, and starts its main one."""
        return Pod(self, release, name, forward)


class Pod:
    def __init__(self, kubelet, release, name, forward):
        self._kubelet, self._engine, self._release = kubelet, kubelet.engine, release
        self._name = f"{kubelet.network}-{name}-{secrets.token_hex(3)}"
        template = release.pods()[name]
        self._spec, self._secrets = template["spec"], release.secrets()
        self._aliases = [
            f"{service}.{release.namespace}.svc"
            for service, found in release.objects("services").items()
            if found["spec"]["selector"].items() <= template["metadata"]["labels"].items()
        ]
        self._volumes = {v["name"]: self._volume(v) for v in self._spec.get("volumes") or []}
        if stateful := release.objects("statefulsets").get(name):
            [claim] = stateful["spec"]["volumeClaimTemplates"]
            self._volumes[claim["metadata"]["name"]] = self._directory(kubelet.claim(release, name))
        for init in self._spec.get("initContainers", []):
            self._run(init, None)
            assert self.succeeds(), init["name"]
        [self._main] = self._spec["containers"]
        self._run(self._main, forward)
        attached = self.inspect()["NetworkSettings"]["Networks"].get(kubelet.network)
        self.address = attached["IPAddress"] if attached else NODE["status.hostIP"]
        kubelet.hosts |= dict.fromkeys(self._aliases, self.address)

    def _directory(self, path):
        path.mkdir(exist_ok=True)
        return self._share(path, 0o2770)

    def _share(self, path, mode):
        """Root's, and open to the pod only through its fsGroup."""
        os.chown(path, 0, self._spec["securityContext"]["fsGroup"])
        path.chmod(mode)
        return path

    def _volume(self, volume):
        if host := volume.get("hostPath"):
            if host["type"] == "DirectoryOrCreate":
                Path(host["path"]).mkdir(exist_ok=True)
            return host["path"]
        directory = self._directory(self._kubelet.directory / f"{self._name}-{volume['name']}")
        if source := volume.get("secret"):
            files = self._secrets[source["secretName"]]
        elif source := volume.get("configMap"):
            files = self._release.objects("configmaps")[source["name"]]["data"]
        else:
            assert "emptyDir" in volume
            return directory
        paths = {item["key"]: item["path"] for item in source.get("items", [])}
        for key in paths or files:
            file = directory / paths.get(key, key)
            file.write_text(files[key])
            self._share(file, source["defaultMode"])
        return directory

    def _run(self, container, forward):
        pod, own = self._spec["securityContext"], container["securityContext"]
        network = "host" if self._spec.get("hostNetwork") else self._kubelet.network
        self.environment = _environment(container, self._secrets)
        command, arguments = (
            [_expand(word, self.environment) for word in container.get(field, [])] or None
            for field in ("command", "args")
        )
        mounts = [
            f"{self._volumes[m['name']]}:{m['mountPath']}:{'ro' if m.get('readOnly') else 'rw'}"
            for m in container.get("volumeMounts") or []
        ]
        host = {
            "NetworkMode": network,
            "Binds": mounts,
            "ReadonlyRootfs": own["readOnlyRootFilesystem"],
            "CapDrop": own["capabilities"]["drop"],
            "CapAdd": own["capabilities"].get("add"),
            "GroupAdd": [str(pod["fsGroup"])],
            "SecurityOpt": [] if own["allowPrivilegeEscalation"] else ["no-new-privileges"],
        }
        body = {
            "Image": container["image"],
            "Entrypoint": command,
            "Cmd": arguments,
            "Env": [f"{name}={value}" for name, value in self.environment.items()],
            "User": f"{pod['runAsUser']}:{pod['runAsGroup']}",
            "Labels": {"covey-test-helm": self._kubelet.network},
            "Tty": True,  # Its log is then plain text.
            "HostConfig": host,
        }
        if network == "host":
            assert self._spec["dnsPolicy"] == "ClusterFirstWithHostNet"
            host["ExtraHosts"] = [f"{name}:{ip}" for name, ip in self._kubelet.hosts.items()]
        else:
            body["NetworkingConfig"] = {"EndpointsConfig": {network: {"Aliases": self._aliases}}}
        if forward:
            port = f"{container['ports'][0]['containerPort']}/tcp"
            body["ExposedPorts"] = {port: {}}
            host["PortBindings"] = {port: [{"HostIp": "127.0.0.1", "HostPort": str(forward)}]}
        name = f"{self._name}-{container['name']}"
        created = self._engine.post("/containers/create", params={"name": name}, json=body)
        assert created.is_success, created.text
        self.id = created.json()["Id"]
        started = self._engine.post(f"/containers/{self.id}/start")
        assert started.is_success, started.text

    def inspect(self):
        return self._engine.get(f"/containers/{self.id}/json").json()

    def succeeds(self):
        ended = self._engine.post(f"/containers/{self.id}/wait", timeout=TIMEOUT)
        return ended.json()["StatusCode"] == 0

    def execute(self, *command, stdin=None):
        """Like `kubectl exec -i`."""
        docker = ["docker", "--host", f"unix://{self._kubelet.socket}", "exec", "-i", self.id]
        return subprocess.run(
            [*docker, *command], input=stdin or "", capture_output=True, text=True
        )

    def _passes(self, probe):
        assert self.inspect()["State"]["Running"], f"{self._name} has ended"
        if "exec" in probe:
            return self.execute(*probe["exec"]["command"]).returncode == 0
        get = probe["httpGet"]
        [port] = (p["containerPort"] for p in self._main["ports"] if p["name"] == get["port"])
        with suppress(httpx2.TransportError):
            url = f"{get['scheme'].lower()}://{self.address}:{port}{get['path']}"
            if self._kubelet.http.get(url).is_success:
                return True
        time.sleep(_PROBE_PERIOD)
        return False

    def await_probes(self):
        assert "readinessProbe" in self._main
        for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
            if probe := self._main.get(kind):
                eventually(lambda probe=probe: self._passes(probe), TIMEOUT)
        return self

    def delete(self):
        self._engine.post(f"/containers/{self.id}/stop", params={"t": 30})
        self._kubelet.remove(self.id)


@pytest.fixture
def kubelet(request, docker_socket, images, busybox_image, tmp_path):
    """It ends before the images go, and so before the containers of tasks do."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to give volumes the owners that a kubelet would")
    with closing(Kubelet(docker_socket, tmp_path)) as kubelet:
        yield kubelet
        print(kubelet.logs())


def region_values(name, release, images):
    def image(reference):
        return dict(zip(("repository", "tag"), reference.rsplit(":", 1), strict=True))

    return {
        "region": name,
        "image": image(images.covey),
        "redis": {"image": image(images.redis)},
        "nats": {
            "image": image(images.nats),
            "publicUrls": [f"tls://covey-nats.{release.namespace}.svc:4222"],
        },
        "controllers": {"lease": "30s", "nodeTimeout": "10m"},
    }


def start_region(kubelet, release, controllers, forward=None):
    def start(name):
        port = forward if name == "api" else None
        return name, kubelet.start(release, f"covey-{name}", port).await_probes()

    with ThreadPoolExecutor(4) as pool:
        servers = dict(pool.map(start, ["redis", "nats"]))
        return servers | dict(pool.map(start, ["api", *controllers]))


def command_line(release, port, directory):
    """`covey`, as through a port-forward."""
    authority = directory / "covey-ca.crt"
    authority.write_text(release.objects("configmaps")["covey-trust"]["data"]["ca.crt"])
    environment = {
        "COVEY_URL": f"https://127.0.0.1:{port}",
        "COVEY_TOKEN": release.secrets()["covey-admin-token"]["admin-token"],
        "COVEY_CA_FILE": str(authority),
    }
    program = Path(sys.executable).with_name("covey")
    return lambda *arguments, stdin="": subprocess.run(
        [program, *arguments], env=environment, input=stdin, capture_output=True, text=True
    )


def page(port):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"http://127.0.0.1:{port}/", trust_env=False).text.strip()


def test_the_rendered_pods_run_a_service_join_a_region_and_recover(
    new_release, kubelet, images, busybox_image, docker_socket, free_port, tmp_path
):
    east, west = new_release(), new_release()
    api_port, web_port = free_port(), free_port()

    # West has the other choices: Redis in the clear, and passwords of its own.
    west.set_secret("own", {"nats-control-password": "12e4", "redis-password": "0-a_b.c~"})
    own = {key: {"existingSecret": "own"} for key in ("natsControlPassword", "redisPassword")}
    plain = {"redis": {"enabled": False}}
    west.apply(region_values("west", west, images) | {"tls": plain, "credentials": own})
    east.set_secret("west-admin", west.secrets()["covey-admin-token"])
    peer = {
        "name": "west",
        "url": f"https://covey-api.{west.namespace}.svc:7700",
        "ca": west.authority(),
        "token": {"existingSecret": "west-admin"},
    }
    agent = {
        "enabled": True,
        "dockerSocket": str(docker_socket),
        "directory": str(tmp_path / "agent"),
        "metricsPort": free_port(),
        "network": "engine",  # It is on this machine's network.
        "labels": {"disk": "ssd"},
        "capacity": {"cpu": 1.5, "memory": "1Gi"},
    }
    east.apply(region_values("east", east, images) | {"agent": agent, "peers": [peer]})

    pods = start_region(kubelet, east, CONTROLLER_NAMES, api_port)
    first_agent = kubelet.start(east, "covey-agent").await_probes()
    covey = command_line(east, api_port, tmp_path)

    def get(kind):
        listed = covey("get", kind, "-o", "json")
        return json.loads(listed.stdout)["items"] if listed.returncode == 0 else []

    label = f"covey-test={busybox_image.rpartition(':')[2]}"

    def running():
        return {c["Id"] for c in containers(docker_socket, label) if c["State"] == "running"}

    task = {
        "image": busybox_image,
        "user": "app",
        "command": ["sh", "-c", 'echo "$WORD" > index.html; exec httpd -f -p 8080'],
        "workingDir": "/covey/task",
        "secrets": [{"name": "word", "env": "WORD"}],
        "ports": {"http": {"container": 8080, "host": web_port}},
    }
    manifest = json.dumps(
        {
            "apiVersion": "covey/v1",
            "kind": "Service",
            "metadata": {"name": "web"},
            "spec": {"task": task},
        }
    )
    output(covey("secret", "set", "word", stdin="hello"))
    output(covey("apply", "-f", "-", stdin=manifest))
    eventually(lambda: page(web_port) == "hello", TIMEOUT)
    [node] = get("nodes")
    assert node["metadata"]["name"] == NODE["spec.nodeName"]
    [container] = running()
    [ports] = (c["Ports"] for c in containers(docker_socket, label) if c["Id"] == container)
    assert {port["IP"] for port in ports} == {NODE["status.hostIP"]}

    # The agent's pod goes, and then Redis's with its volume. A backup brings the state back.
    backup = output(covey("backup", "-"))
    first_agent.delete()
    assert running() == {container}
    pods["redis"].delete()
    shutil.rmtree(kubelet.claim(east, "covey-redis"))
    kubelet.start(east, "covey-redis").await_probes()
    output(pods["api"].execute("covey", "restore", "-", stdin=backup))
    second_agent = kubelet.start(east, "covey-agent").await_probes()
    eventually(lambda: covey("exec", "web", "--", "cat", "index.html").stdout == "hello\n", TIMEOUT)
    assert running() == {container}

    start_region(kubelet, west, ["deployment-watcher", "dispatcher"])
    [job] = east.objects("jobs")
    eventually(lambda: kubelet.start(east, job).succeeds(), TIMEOUT)  # A Job is retried.
    eventually(lambda: [r["status"].get("reachable") for r in get("regions")] == [True], TIMEOUT)

    # With the agent's pod gone, the watchdog's ends a lease.
    second_agent.delete()
    leave_lease(tmp_path / "agent", container, 0)
    watchdog = kubelet.start(east, "covey-watchdog")
    eventually(lambda: not running(), TIMEOUT)
    watchdog.delete()
    kubelet.start(east, "covey-agent").await_probes()
    eventually(running, TIMEOUT)

    # The agent has what it takes to stop a task, too.
    output(covey("delete", "service", "web"))
    eventually(lambda: not running(), TIMEOUT)
