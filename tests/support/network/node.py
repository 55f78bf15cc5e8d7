"""A machine with a Docker Engine of its own, firewall rules included, and an agent."""

import json
import signal
from contextlib import suppress
from pathlib import Path

import httpx2

from tests.support.docker.engine import containers, engine_client
from tests.support.network.machine import Machine, Place
from tests.support.waiting import eventually


class Container(Place):
    """Commands run in it as root, without the Engine, which may be down."""

    def __init__(self, machine, id):
        with machine.engine() as engine:
            self.inspected = engine.get(f"/containers/{id}/json").raise_for_status().json()
        self.id, self.machine = id, machine
        self.proc = machine.path(f"/proc/{self.inspected['State']['Pid']}")
        self.env = dict(each.split("=", 1) for each in self.inspected["Config"]["Env"])
        self.hostname = self.inspected["Config"]["Hostname"]


class DockerMachine(Machine):
    def __init__(self, lan, name, address, **engine_config):
        super().__init__(lan, name, address)
        self.engine_config = {
            "data-root": str(self.directory / "docker"),
            "cgroup-parent": f"/{lan.cgroup}/{name}",
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "shutdown-timeout": 2,
        } | engine_config

    @property
    def socket(self):
        return self.path("/run/docker.sock")

    def engine(self):
        """An HTTP client of its Engine, to close."""
        return engine_client(self.socket)

    def start_engine(self, wait=True):
        config = self.directory / "daemon.json"
        config.write_text(json.dumps(self.engine_config))
        self.start("dockerd", "dockerd", "--config-file", config)
        if wait:
            self.await_engine()

    def await_engine(self):
        def answers():
            assert self.is_running("dockerd"), self.log("dockerd")
            with suppress(httpx2.HTTPError), self.engine() as engine:
                return engine.get("/_ping").is_success

        eventually(lambda: self.socket.exists() or not self.is_running("dockerd"), 90)
        eventually(answers, 90)

    def stop_engine(self, number=signal.SIGTERM):
        self.stop("dockerd", number)

    def containers(self, *labels):
        """Those that run and have these `KEY=VALUE` labels, as the Engine lists them."""
        return [each for each in containers(self.socket, *labels) if each["State"] == "running"]


class Node(DockerMachine):
    def __init__(self, lan, name, address, **settings):
        """`settings` are the agent's, as in `network="mesh"`. They may change between starts."""
        super().__init__(lan, name, address)
        self.agent_dir = self.directory / "agent"
        self.settings = {"agent_dir": self.agent_dir, "allow": "all"} | settings
        self.release: Path | None = None

    def start_agent(self):
        self.start_covey("agent", "agent", release=self.release, **self.settings)

    def stop_agent(self, number=signal.SIGKILL):
        self.stop("agent", number)

    def restart_agent(self, number=signal.SIGKILL):
        self.stop_agent(number)
        self.start_agent()

    def boot(self):
        """After `power_off`: fresh namespaces, and the same disk."""
        self.power_on()
        self.start_engine()
        self.start_agent()

    def reboot(self):
        self.power_off()
        self.boot()
