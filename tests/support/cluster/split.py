"""A cluster whose processes the test kills and starts one by one. Nothing else restarts them."""

import signal
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from covey.agent.drivers.process.runner.control import runner_pid
from covey.cli.dev.ports import Ports
from covey.controllers.registry import CONTROLLER_NAMES
from tests.support.cluster.dev import show_logs_on_failure
from tests.support.cluster.external_servers import ControlPlane
from tests.support.servers.local import nats_in, redis_in
from tests.support.waiting import eventually

APART = ("cron", "deployment-watcher", "job-orchestrator", "scheduler", "dispatcher")
"""These controllers have a process each. The rest share one, `others`."""
CONTROL_PLANE = (*APART, "others", "api")
NODES = ("node-1", "node-2")


class SplitCluster(ControlPlane):
    """An agent's process has the name of its node."""

    def __init__(self, directory, port, redis_url, nats_url, node_timeout):
        settings = {"redis_url": redis_url, "nats_url": nats_url, "redis_replicas": 0}
        super().__init__(directory, port, lease="2s", node_timeout=node_timeout, **settings)
        self._named = {}

    @property
    def info(self):
        return super().info | {"redis": self._settings["redis_url"]}

    def start(self):
        self.connect()
        self.revive(*CONTROL_PLANE)
        self._join_token = eventually(lambda: self.ask("/v1/join-token"), 120)["token"]
        self.revive(*NODES)
        self.wait_until_whole()
        return self

    def wait_until_whole(self):
        def ready():
            nodes = (self.ask("/v1/nodes") or {}).get("items", ())
            return [node["status"]["state"] for node in nodes] == ["ready"] * len(NODES)

        eventually(ready, 120)

    def pid(self, process):
        return self._named[process].pid

    def crash(self, *names):
        for name in names:
            self._named[name].send_signal(signal.SIGKILL)
            self._named[name].wait()

    def suspend(self, name):
        process = psutil.Process(self.pid(name))
        process.suspend()
        eventually(lambda: process.status() == psutil.STATUS_STOPPED)

    def power_off(self, node):
        """Its agent, its runner and its tasks die, and none sees another do so."""
        self.crash(node)
        runner = psutil.Process(runner_pid(self.directory / node))
        runner.suspend()
        for process in (*runner.children(recursive=True), runner):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        eventually(lambda: not runner_pid(self.directory / node))

    def revive(self, *names):
        """Start those that are dead, and wake those that are suspended. By default all."""
        for name in names or list(self._named):
            if name in self._named and self._named[name].poll() is None:
                self._named[name].send_signal(signal.SIGCONT)
            else:
                self._named[name] = self._launch(name)
        eventually(lambda: self._named["api"].poll() is not None or self.ask("/v1/nodes"), 120)

    def _launch(self, name):
        if name == "api":
            own = {"listen": f"127.0.0.1:{self._port}", "admin_token": self.token}
            return self._run("api", log=name, **own, **self._settings)
        if name in NODES:
            own = {"node_name": name, "agent_dir": self.directory / name, "allow": "process"}
            own |= {"docker_socket": "off", "node_address": "127.0.0.1"}
            own |= {"nats_url": self._settings["nats_url"], "join_token": self._join_token}
            return self._run("agent", log=name, **own)
        names = [name] if name in APART else [n for n in CONTROLLER_NAMES if n not in APART]
        return self._run("controller", *names, log=name, **self._settings)


def _started(stack, directories, node_timeout, redis_url=None):
    port = stack.enter_context(closing(Ports())).pick
    nats = stack.enter_context(nats_in(directories.mktemp("nats"), port()))
    own = None if redis_url else stack.enter_context(redis_in(directories.mktemp("redis"), port()))
    directory = directories.mktemp("split") / "covey"
    cluster = SplitCluster(directory, port(), redis_url or own.url, nats.url, node_timeout)
    cluster.redis, cluster.nats = own, nats
    return stack.enter_context(closing(cluster)).start()


@pytest.fixture
def start_split(request, stack, tmp_path_factory):
    """Starts one of the test's own, on the given Redis or a new one. Nodes go down in 3 s."""

    def start(redis_url=None):
        cluster = _started(stack, tmp_path_factory, "3s", redis_url)
        show_logs_on_failure(request, cluster)
        return cluster

    return start


@pytest.fixture(scope="package")
def shared_split(tmp_path_factory):
    with ExitStack() as stack:
        yield _started(stack, tmp_path_factory, "1m")


@pytest.fixture
def split(request, shared_split):
    """Two nodes that run processes. Afterwards it is whole again, and has no jobs or services."""
    show_logs_on_failure(request, shared_split)
    yield shared_split
    shared_split.revive()
    shared_split.wait_until_whole()
    shared_split.delete_services()
