"""One region of a running `covey dev`: its API and its processes."""

import json
import os
import signal
from contextlib import suppress

import httpx2

from tests.support.waiting import eventually


class Region:
    def __init__(self, directory, name=None):
        """`directory` is the cluster's. With no name, it is the first region."""
        self.directory = directory
        self.http = None
        self._name = name

    def connect(self):
        self.disconnect()
        self.url, self.token = self.info["api"], self.info["token"]
        authorization = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx2.Client(
            base_url=self.url, headers=authorization, timeout=30, trust_env=False
        )
        return self

    def disconnect(self):
        if self.http:
            self.http.close()

    # Its processes

    @property
    def name(self):
        return self._name or next(iter(self._cluster_file()["regions"]))

    @property
    def info(self):
        """The region's entry in cluster.json, as it is now."""
        return self._cluster_file()["regions"][self.name]

    def _cluster_file(self):
        return json.loads((self.directory / "cluster.json").read_text())

    def pid(self, process):
        """Of a name in cluster.json, such as `scheduler`, `agent/node-1` or `runner/node-1`."""
        return eventually(lambda: self.info["processes"].get(process))["pid"]

    def kill(self, process, number=signal.SIGKILL):
        """Returns the pid that was signalled. `covey dev` restarts a child that dies."""
        pid = self.pid(process)
        os.kill(pid, number)
        return pid

    def restart(self, process):
        """Kill a process, and wait until another has been started in its place."""
        killed = self.kill(process)
        eventually(lambda: self.pid(process) != killed)

    def freeze(self):
        """Suspend the whole control plane, Redis and NATS too. Agents and tasks run on."""
        self._signal_control_plane(signal.SIGSTOP)

    def thaw(self):
        self._signal_control_plane(signal.SIGCONT)

    def _signal_control_plane(self, number):
        for name, process in self.info["processes"].items():
            if not name.startswith(("agent/", "runner/")):
                os.kill(process["pid"], number)

    def log(self, process):
        logs = self.directory / "logs"
        return (logs / (self._name or "") / f"{process}.log").read_text()

    # HTTP. `self.http` is there for answers that are not a success.

    def request(self, method, path, **options):
        response = self.http.request(method, path, **options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def ask(self, path):
        """None during an outage."""
        with suppress(httpx2.TransportError):
            response = self.http.get(path)
            if response.status_code != 503:
                return response.raise_for_status().json()
        return None

    def get(self, path, **query):
        return self.request("GET", path, params=query or None)

    def apply(self, name, *, namespace="default", labels=None, **spec):
        """Store a service with this `spec`, keyed as in a manifest. It does not wait."""
        metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
        manifest = {"apiVersion": "covey/v1", "kind": "Service", "metadata": metadata, "spec": spec}
        return self.request("PUT", _service_path(name, namespace), json=manifest)

    def delete(self, name, namespace="default"):
        return self.request("DELETE", _service_path(name, namespace))

    def service(self, name, namespace="default"):
        return self.get(_service_path(name, namespace))

    def tasks(self, name, namespace="default"):
        """Finished ones too."""
        return self.get("/v1/tasks", service=name, namespace=namespace)["items"]

    def running(self, name, namespace="default"):
        return [t for t in self.tasks(name, namespace) if t["status"]["state"] == "running"]

    def nodes(self):
        return self.get("/v1/nodes")["items"]

    def peers(self):
        """Each joined region's name, to whether it is reachable."""
        regions = self.get("/v1/regions")["items"]
        return {each["metadata"]["name"]: each["status"]["reachable"] for each in regions}

    def wait_healthy(self, name, namespace="default"):
        """Wait until the latest spec is healthy, and return the running tasks."""

        def healthy():
            service = self.service(name, namespace)
            status = service["status"]
            current = status["observedGeneration"] == service["metadata"]["generation"]
            return current and status["health"] == "healthy"

        eventually(healthy, timeout=60)
        return self.running(name, namespace)

    def delete_services(self):
        """Jobs too. Returns once they are gone, with their tasks."""
        for job in self.get("/v1/jobs")["items"]:
            self.http.delete("/v1/namespaces/{namespace}/jobs/{name}".format(**job["metadata"]))
        for service in self.get("/v1/services")["items"]:
            metadata = service["metadata"]
            self.http.delete(_service_path(metadata["name"], metadata["namespace"]))
        eventually(lambda: not self.get("/v1/services")["items"], timeout=60)
        eventually(lambda: not self.get("/v1/tasks")["items"], timeout=60)


def _service_path(name, namespace):
    return f"/v1/namespaces/{namespace}/services/{name}"
