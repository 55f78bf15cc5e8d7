"""A real `covey dev`, driven as a user would drive it: by the command line and over HTTP."""

import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress

import httpx2
import psutil

from tests.support.waiting import eventually

COVEY = [sys.executable, "-P", "-m", "covey.cli"]
_START_SECONDS = 150
_STOP_SECONDS = 90
_MARK = "PYTHON_TEST_CLUSTER"
"""A variable that every child inherits. With this prefix it reaches the runners too."""


def clean_environment():
    """This process's environment, without any way to find the developer's own cluster."""
    return {name: value for name, value in os.environ.items() if not name.startswith("COVEY_")}


class Cluster:
    def __init__(self, directory, *, nodes=3, compact=True, node_timeout=None, args=(), env=None):
        """The options are attributes, and may be changed between `stop` and `start`."""
        self.directory = directory
        self.node_count = nodes
        self.compact = compact
        self.node_timeout = node_timeout
        self.args = list(args)
        self.env = dict(env or {})
        self.process = None
        self.http = None
        self._output = directory.with_name(f"{directory.name}.out")
        self._mark = uuid.uuid4().hex
        self._seen = set()

    # Its life

    def launch(self):
        """Start `covey dev`, without waiting for it."""
        command = [*COVEY, "dev", "--dir", str(self.directory), "--port", "0"]
        command += ["--nodes", str(self.node_count), *self.args]
        command += ["--compact"] if self.compact else []
        command += ["--node-timeout", self.node_timeout] if self.node_timeout else []
        with self._output.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                env=clean_environment() | self.env | {_MARK: self._mark},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def start(self):
        """Returns once every node is ready and every controller has a leader."""
        self.launch()
        eventually(lambda: self.process.poll() is not None or self._is_up(), _START_SECONDS)
        assert self.process.poll() is None, f"covey dev did not start:\n{self.output()}"
        self.url, self.token = self.info["api"], self.info["token"]
        if self.http:
            self.http.close()
        authorization = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx2.Client(
            base_url=self.url, headers=authorization, timeout=30, trust_env=False
        )
        return self

    def stop(self, number=signal.SIGTERM):
        """Signal `covey dev`, and return its exit code."""
        self.processes()
        self.process.send_signal(number)
        return self.process.wait(_STOP_SECONDS)

    def close(self):
        """Stop, and fail if any process is left. None is, afterwards."""
        if self.process is None:
            return
        if self.http:
            self.http.close()
        try:
            self.resume()
            if self.process.poll() is None:
                assert self.stop() == 0, self.output()
        finally:
            left = self.processes()
            described = [_describe(process) for process in left]
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
            self.process.wait()
        assert not described, f"covey dev left processes behind: {described}"

    def _is_up(self):
        with suppress(FileNotFoundError):
            return self._cluster_file()["pid"] == self.process.pid

    # Its processes

    @property
    def info(self):
        """The region's entry in cluster.json, as it is now."""
        [region] = self._cluster_file()["regions"].values()
        return region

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

    def resume(self):
        """Wake whatever was frozen with SIGSTOP."""
        for process in self.processes():
            with suppress(psutil.Error):
                process.resume()

    def processes(self):
        """Every live process that this cluster started, tasks included."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                variables = process.environ()
                in_directory = variables.get("COVEY_TASK_DIR", "").startswith(f"{self.directory}/")
                if in_directory or variables.get(_MARK) == self._mark:
                    # Redis overwrites its environment, so descendants are noted too.
                    self._seen.update([process, *process.children(recursive=True)])
        return [process for process in self._seen if _is_alive(process)]

    def output(self):
        """What `covey dev` has printed."""
        return self._output.read_text()

    def log(self, process):
        return (self.directory / "logs" / f"{process}.log").read_text()

    def log_tails(self, lines=15):
        paths = [self._output, *sorted(self.directory.glob("logs/**/*.log"))]
        return "\n".join(
            "\n".join([f"--- {path}", *path.read_text(errors="replace").splitlines()[-lines:]])
            for path in paths
            if path.exists()
        )

    # The command line

    @property
    def cli_env(self):
        return clean_environment() | {"COVEY_CONFIG": str(self.directory / "client.yaml")}

    def covey(self, *args, check=True, input="", timeout=120):
        """Run the real command. With `check`, any exit code but 0 fails the test."""
        command = [*COVEY, *map(str, args)]
        result = subprocess.run(
            command, env=self.cli_env, input=input, capture_output=True, text=True, timeout=timeout
        )
        if check:
            assert result.returncode == 0, f"covey {args}:\n{result.stdout}{result.stderr}"
        return result

    # HTTP. `self.http` is there for answers that are not a success.

    def request(self, method, path, **options):
        response = self.http.request(method, path, **options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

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
        """Returns once they are gone, with their tasks."""
        for service in self.get("/v1/services")["items"]:
            metadata = service["metadata"]
            self.http.delete(_service_path(metadata["name"], metadata["namespace"]))
        eventually(lambda: not self.get("/v1/services")["items"], timeout=60)
        eventually(lambda: not self.get("/v1/tasks")["items"], timeout=60)


def _service_path(name, namespace):
    return f"/v1/namespaces/{namespace}/services/{name}"


def _is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def _describe(process):
    with suppress(psutil.Error):
        return process.pid, " ".join(process.cmdline())
    return process.pid, "ended just now"
