"""Covey and Docker Swarm behind one interface, each on Engines of its own."""

import ctypes
import time
from collections.abc import Generator
from contextlib import closing, contextmanager, suppress

import psutil

from bench.clusters import POLL_SECONDS, await_running, poll
from bench.figures import Skipped
from tests.support.network import images
from tests.support.network.machine import Lan, Machine, why_unavailable
from tests.support.network.node import Container, DockerMachine
from tests.support.network.world import PROGRAMS, World

SWARM = "Docker Swarm"
SERVE = ["peer", "serve", "80"]


class Covey:
    """As docs/operate/install.md sets it up, and started cold."""

    def __init__(self, world: World, image: str) -> None:
        self.world, self._image = world, image
        self.nodes: list[DockerMachine] = [*world.node.values()]
        self.machines: list[Machine] = [world.control, *self.nodes]

    def start(self, name: str, node: int, count: int = 1, command: list[str] = SERVE) -> None:
        """Returns once the orchestrator says that all run."""
        task = {"image": self._image, "command": command}
        self.world.deploy(name, self.nodes[node].name, replicas=count, task=task, wait=False)
        await_running(self.world, name, count)

    def container(self, name: str) -> Container:
        return self.world.container(*self.world.running(name))

    def remove(self, name: str) -> None:
        self.world.delete(name)
        poll(lambda: not self.world.tasks(name), 0.25)


class Swarm:
    """On a plain overlay, with `dnsrr`: encryption and its balancer need ESP and IPVS."""

    def __init__(self, nodes: list[DockerMachine], image: str, patience: float) -> None:
        self.nodes = self.machines = nodes
        self._patience = patience
        manager, *workers = nodes
        manager.run("docker", "swarm", "init", "--advertise-addr", manager.address)
        token = manager.run("docker", "swarm", "join-token", "--quiet", "worker")
        for worker in workers:
            worker.run("docker", "swarm", "join", "--token", token, f"{manager.address}:2377")
        manager.run("docker", "network", "create", "--driver=overlay", "bench")
        self._engine = manager.engine()
        # By its id, Swarm asks no registry for it.
        self._image = self._engine.get(f"/images/{image}/json").json()["Id"]

    def start(self, name: str, node: int, count: int = 1, command: list[str] = SERVE) -> None:
        template = {
            "ContainerSpec": {"Image": self._image, "Args": command, "Init": True},
            "Networks": [{"Target": "bench"}],
            "Placement": {"Constraints": [f"node.hostname=={self.nodes[node].name}"]},
        }
        service = {
            "Name": name,
            "TaskTemplate": template,
            "Mode": {"Replicated": {"Replicas": count}},
            "EndpointSpec": {"Mode": "dnsrr"},
        }
        deadline = time.monotonic() + self._patience

        def running() -> bool:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{SWARM} needs a higher --patience")
            # The counts cost the Engine far less than a list of the tasks would.
            services = self._engine.get("/services", params={"status": "true"}).json()
            [found] = [each for each in services if each["Spec"]["Name"] == name]
            return found["ServiceStatus"]["RunningTasks"] == count

        self._engine.post("/services/create", json=service).raise_for_status()
        poll(running, POLL_SECONDS)

    def container(self, name: str) -> Container:
        label = f"com.docker.swarm.service.name={name}"
        [(node, found)] = [(node, each) for node in self.nodes for each in node.containers(label)]
        return Container(node, found["Id"])

    def remove(self, name: str) -> None:
        self._engine.delete(f"/services/{name}").raise_for_status()

    def close(self) -> None:
        self._engine.close()


Side = Covey | Swarm


def require(*programs: str) -> None:
    if reason := why_unavailable(*PROGRAMS, *programs):
        raise Skipped(reason)


@contextmanager
def covey(nodes: int, image: str = "glibc", *, encrypted: bool = True) -> Generator[Covey]:
    options = {"controllers": {"network_encryption": encrypted}, "agents": {"network": "mesh"}}
    with closing(World(nodes, cold=True, **options)) as world:
        world.start().add_images(image)
        _filter_alike(*world.node.values())
        yield Covey(world, image)


@contextmanager
def swarm(nodes: int, patience: float, image: str = "glibc") -> Generator[Swarm]:
    with closing(Lan()) as lan:
        machines = engines(lan, "swarm", nodes, image)
        with closing(Swarm(machines, image, patience)) as side:
            yield side


def engines(lan: Lan, name: str, count: int, image: str) -> list[DockerMachine]:
    """Machines for a peer, each with an Engine that has the image."""
    machines = [DockerMachine(lan, f"{name}-{n}", f"192.0.2.{11 + n}") for n in range(count)]
    for machine in machines:
        machine.power_on().start_engine()
    images.load(image, machines)
    _filter_alike(*machines)
    return machines


def _filter_alike(*nodes: Machine) -> None:
    """Reverse-path filtering costs each packet a route lookup. Both get the kernel's default."""
    for node in nodes:
        node.sh("echo 0 >/proc/sys/net/ipv4/conf/all/rp_filter")


def cpu_seconds(*machines: Machine) -> float:
    """Of every process on them, living or collected."""
    total = 0.0
    for process in (process for machine in machines for process in machine.processes()):
        with suppress(psutil.NoSuchProcess, OSError):
            total += _own_seconds(process.pid) + sum(process.cpu_times()[2:4])
    return total


def _own_seconds(pid: int) -> float:
    """Its clock counts in nanoseconds, where /proc counts in ticks of 10 ms."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError
    return time.clock_gettime(clock.value)
