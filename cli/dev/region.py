"""One region of a dev cluster: which processes it has, and how each is configured."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.process.runner.control import runner_pid
from covey.agent.network.engine.files import EngineFiles
from covey.agent.network.files import NetworkFiles
from covey.agent.node.identity import forget_if_removed
from covey.bus.messaging.permissions import USERS
from covey.cli.dev.children import Child, stop_children
from covey.cli.dev.directory import DevDirectory
from covey.cli.dev.ports import LOOPBACK, Ports
from covey.cli.dev.probe import ApiProbe
from covey.cli.dev.servers import NATS, REDIS, NatsServer, RedisServer, find_programs
from covey.cli.dev.settings import DevOptions, RegionSettings, child_environment
from covey.controllers.registry import CONTROLLER_NAMES

# -P keeps the working directory off the module path.
_COVEY = (sys.executable, "-P", "-m", "covey.cli")


class DevRegion:
    def __init__(
        self, name: str, options: DevOptions, directory: DevDirectory, ports: Ports
    ) -> None:
        self.name = name
        self._options, self._directory, self._ports = options, directory, ports
        self._among_others = len(options.regions) > 1
        self._logs = directory.logs / name if self._among_others else directory.logs
        home = directory.region(name)
        redis_program, nats_program = find_programs(REDIS, NATS)
        api_port = options.port and options.port + options.regions.index(name)
        self._settings = own = RegionSettings.load(home / "wiring.json", ports, api_port)
        self._redis = RedisServer(redis_program, home / "redis", own.redis_port, own.redis_password)
        passwords = {user: getattr(own, f"{user}_password") for user in USERS}
        self._nats = NatsServer(nats_program, home / "nats", own.nats_port, name, passwords)
        self._servers = {"redis": self._redis, "nats": self._nats}
        self.url = f"http://{LOOPBACK}:{own.api_port}"
        self.probe = ApiProbe(self.url, own.token)
        node_names = [f"node-{number + 1}" for number in range(options.nodes)]
        self.nodes = {node: directory.node(name, node) for node in node_names}
        self.children: dict[str, Child] = {}
        self._network = [EngineFiles(NetworkFiles(each).root) for each in self.nodes.values()]
        self._faults: list[str] = []

    def start_servers(self) -> None:
        environment = child_environment(os.environ)
        for name, server in self._servers.items():
            self._start(name, server.configure(), environment, server.directory)

    def unready_servers(self) -> Iterator[str]:
        for name, server in self._servers.items():
            if not server.answers():
                yield name

    def start_control_plane(self) -> None:
        self._start_covey(
            "api",
            ["api"],
            listen=f"{LOOPBACK}:{self._settings.api_port}",
            admin_token=self._settings.token,
            agent_url=self._nats.url_for("agent"),
            peer_url=self._nats.url_for("peer"),
            secrets_key=self._settings.secrets_key,
            redis_url=self._redis.url,
            nats_url=self._nats.url,
        )
        for name in ["all"] if self._options.compact else CONTROLLER_NAMES:
            self.start_controller(name)

    def start_controller(self, name: str) -> None:
        self._start_covey(
            "controllers" if name == "all" else name,
            ["controller", name],
            metrics_listen=f"{LOOPBACK}:{self._ports.pick()}",
            redis_url=self._redis.url,
            nats_url=self._nats.url,
            node_timeout=self._options.node_timeout,
            secrets_key=self._settings.secrets_key,
        )

    def start_agents(self, join_token: str) -> None:
        for (name, directory), network in zip(self.nodes.items(), self._network, strict=True):
            forget_if_removed(directory)
            # The nodes share one Engine, and so the record of who may run its private images.
            DockerFiles(directory).share_image_access(self._directory.root / "image-access")
            network.share_ports(self._directory.region(self.name) / "ports.lock")
            # Swarm's stack files often ask for a manager.
            role = ["--label", "role=manager"] if name == next(iter(self.nodes)) else []
            self._start_covey(
                f"agent/{name}",
                ["agent", "--name", name, *role],
                metrics_listen=f"{LOOPBACK}:{self._ports.pick()}",
                nats_url=self._nats.url_for("agent"),
                join_token=join_token,
                agent_dir=directory,
                node_address=LOOPBACK,
                allow="all",
                best_effort="true",
                network="engine",
                node_cpu=self._options.node_cpu,
                node_memory=self._options.node_memory,
            )

    def readmit_deleted_nodes(self) -> None:
        """An agent may learn only once it has started that its node was deleted."""
        for name, directory in self.nodes.items():
            for agent in self.named(f"agent/{name}"):
                if forget_if_removed(directory):
                    stop_children([agent])
                    agent.start()

    def new_faults(self) -> list[str]:
        """What has stopped working since the last call, such as a port that cannot be bound."""
        known = self._faults
        self._faults = [fault for each in self._network for fault in each.load_faults()]
        return [fault for fault in dict.fromkeys(self._faults) if fault not in known]

    def unready_processes(self) -> Iterator[str]:
        # The store still says "ready" of the last run's nodes, so each process is asked too.
        for child in self.children.values():
            if child.telemetry and not self.probe.is_ready(child):
                yield child.name
        for name in sorted(set(CONTROLLER_NAMES) - self.probe.controllers_with_leaders()):
            yield self.process_of(name)
        for name in sorted(self.nodes.keys() - self.probe.ready_nodes()):
            yield f"agent/{name}"

    def process_of(self, controller: str) -> str:
        return "controllers" if self._options.compact else controller

    @property
    def controllers(self) -> list[Child]:
        return self.named("controllers", *CONTROLLER_NAMES)

    @property
    def agents(self) -> list[Child]:
        return self.named(*(f"agent/{name}" for name in self.nodes))

    def named(self, *names: str) -> list[Child]:
        return [self.children[name] for name in names if name in self.children]

    def client_entry(self) -> dict[str, str]:
        return {"url": self.url, "token": self._settings.token}

    def cluster_entry(self) -> dict[str, Any]:
        processes: dict[str, dict[str, object]] = {}
        for name, child in self.children.items():
            if child.id:
                processes[name] = {"pid": child.id.pid}
                if child.telemetry:
                    processes[name]["metrics"] = f"{child.telemetry}/metrics"
        for name, directory in self.nodes.items():
            if pid := runner_pid(directory):
                processes[f"runner/{name}"] = {"pid": pid}
        return {
            "api": self.url,
            "token": self._settings.token,
            "nats": self._nats.url_for("subscriber"),
            "agentNats": self._nats.url_for("agent"),
            "peerNats": self._nats.url_for("peer"),
            "redis": self._redis.url,
            "processes": processes,
        }

    def _start_covey(
        self, name: str, arguments: list[str], metrics_listen: str | None = None, **settings: object
    ) -> None:
        environment = child_environment(
            os.environ, region=self.name, metrics_listen=metrics_listen, **settings
        )
        telemetry = metrics_listen and f"http://{metrics_listen}"
        self._start(name, [*_COVEY, *arguments], environment, self._directory.root, telemetry)

    def _start(
        self,
        name: str,
        command: list[str],
        environment: dict[str, str],
        directory: Path,
        telemetry: str | None = None,
    ) -> None:
        log, region = self._logs / f"{name}.log", self.name if self._among_others else None
        child = Child(name, command, environment, directory, log, telemetry, region)
        child.start()
        self.children[child.name] = child
