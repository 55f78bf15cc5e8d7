"""The three commands that deploy a Compose file, each to one Engine of its own."""

import subprocess
import time
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path

from bench.clusters import POLL_SECONDS, bytecode_in, poll
from bench.network import sides
from bench.stacks.files import CONTAINERS
from tests.support.cluster.warm import COVEY
from tests.support.docker.engine import containers
from tests.support.network.machine import Lan, Machine
from tests.support.network.node import DockerMachine
from tests.support.network.world import World

COMPOSE = "Docker Compose"
IMAGE = "glibc"
_TIMEOUT_SECONDS = 300


class Deployer:
    def __init__(self, node: DockerMachine, client: Machine, **env: str) -> None:
        """The command runs on `client`, with `env`."""
        self.node, self._client = node, client
        self.machines = {node, client}
        # Given an id, no side asks a registry for the image.
        image = node.run("docker", "inspect", "--format={{.Id}}", IMAGE)
        self._env = client.env | env | {"IMAGE": image}

    def up(self, file: Path, stack: str) -> None:
        """Returns once this side says that all is healthy."""
        raise NotImplementedError

    def _remove(self, stack: str) -> None:
        raise NotImplementedError

    def down(self, stack: str) -> None:
        self._remove(stack)
        poll(lambda: not containers(self.node.socket), 0.25)

    def run(self, *command: object) -> None:
        done = subprocess.run(
            self._client.command(*command),
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_TIMEOUT_SECONDS,
        )
        if done.returncode:
            raise RuntimeError(f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}")


class Covey(Deployer):
    def __init__(self, world: World) -> None:
        [node] = world.node.values()
        env = bytecode_in(world.lan.directory) | {"COVEY_CONFIG": str(world.client_file)}
        super().__init__(node, world.control, **env)
        self.world = world

    def covey(self, verb: str, file: Path, stack: str) -> None:
        self.run(*COVEY, verb, "-f", file, "--stack", stack)

    def up(self, file: Path, stack: str) -> None:
        self.covey("apply", file, stack)

    def _remove(self, stack: str) -> None:
        self.run(*COVEY, "delete", "stack", stack)


class Compose(Deployer):
    def up(self, file: Path, stack: str) -> None:
        self.run("docker-compose", "--file", file, "--project-name", stack, "up", "--wait")

    def _remove(self, stack: str) -> None:
        self.run("docker-compose", "--project-name", stack, "down")


class Swarm(Deployer):
    def __init__(self, node: DockerMachine, patience: float) -> None:
        super().__init__(node, node)
        self._patience = patience

    def up(self, file: Path, stack: str) -> None:
        """The command's own wait would add 5 s for each service, so this polls in its place."""
        deadline = time.monotonic() + self._patience
        self.run("docker", "stack", "deploy", "--resolve-image=never", "-c", file, stack)
        with self.node.engine() as engine:

            def all_run() -> bool:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{sides.SWARM} needs a higher --patience")
                # A task that has a check counts as running only once it is healthy.
                services = engine.get("/services", params={"status": "true"}).json()
                return sum(each["ServiceStatus"]["RunningTasks"] for each in services) == CONTAINERS

            poll(all_run, POLL_SECONDS)

    def _remove(self, stack: str) -> None:
        self.run("docker", "stack", "rm", stack)
        listed = ("docker", "network", "ls", "--quiet", f"--filter=name={stack}_")
        poll(lambda: not self.node.run(*listed), 0.25)


@contextmanager
def covey() -> Generator[Covey]:
    with sides.covey(1, IMAGE) as side:
        yield Covey(side.world)


@contextmanager
def compose() -> Generator[Compose]:
    with closing(Lan()) as lan:
        [node] = sides.engines(lan, "compose", 1, IMAGE)
        yield Compose(node, node)


@contextmanager
def swarm(patience: float) -> Generator[Swarm]:
    with sides.swarm(1, patience, IMAGE) as side:
        yield Swarm(side.nodes[0], patience)
