"""Runs the chart's pods as Docker containers."""

import os
import re
import secrets
import subprocess
import time
from contextlib import suppress

import httpx2

from tests.support.docker.engine import containers, engine_client
from tests.support.helm.kubernetes import TIMEOUT
from tests.support.waiting import eventually

_PROBE_PERIOD = 0.25


def _expand(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda match: variables.get(match[1], match[0]), text)


def _environment(container, stored, node):
    variables = {}
    for entry in container.get("env", []):
        match entry:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                value = stored[name][key]
            case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                value = {"spec.nodeName": node.name, "status.hostIP": node.address}[path]
            case _:
                value = _expand(entry.get("value", ""), variables)
        variables[entry["name"]] = value
    return variables


class Kubelet:
    """Runs pods on Docker as a kubelet would: one copy of each, found by its Services."""

    def __init__(self, socket, directory, name="worker-1.test", address="127.0.0.1"):
        self.socket, self.directory, self.name, self.address = socket, directory, name, address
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
        self.address = attached["IPAddress"] if attached else kubelet.address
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
            return host["path"]  # The Engine makes one that is missing.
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
            self._share(file, source.get("defaultMode", 0o644))
        return directory

    def _run(self, container, forward):
        pod, own = self._spec["securityContext"], container["securityContext"]
        network = "host" if self._spec.get("hostNetwork") else self._kubelet.network
        self.environment = _environment(container, self._secrets, self._kubelet)
        command, arguments = (
            [_expand(word, self.environment) for word in container.get(field, [])] or None
            for field in ("command", "args")
        )
        mounts = [
            f"{self._volumes[m['name']]}:{m['mountPath']}:{'ro' if m.get('readOnly') else 'rw'}"
            for m in container.get("volumeMounts") or []
        ]
        options = [] if own["allowPrivilegeEscalation"] else ["no-new-privileges"]
        if own.get("appArmorProfile") == {"type": "Unconfined"}:
            options.append("apparmor=unconfined")
        # The Engine masks /proc, and makes /proc/sys and /sys read-only, as Kubernetes does.
        host = {
            "NetworkMode": network,
            "PidMode": "host" if self._spec.get("hostPID") else "",
            "Binds": mounts,
            "ReadonlyRootfs": own["readOnlyRootFilesystem"],
            "CapDrop": own["capabilities"]["drop"],
            "CapAdd": own["capabilities"].get("add"),
            "GroupAdd": [str(pod["fsGroup"])],
            "SecurityOpt": options,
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
        if network != "host":
            body["NetworkingConfig"] = {"EndpointsConfig": {network: {"Aliases": self._aliases}}}
        elif self._spec.get("dnsPolicy") == "ClusterFirstWithHostNet":
            host["ExtraHosts"] = [f"{name}:{ip}" for name, ip in self._kubelet.hosts.items()]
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
