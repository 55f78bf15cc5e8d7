"""Covey and a single-node Docker Swarm, taking turns on a private Engine."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import httpx2

from tests.support.cluster import Cluster
from tests.support.docker import built_image, containers, engine_client
from tests.support.waiting import eventually

from .clusters import POLL_SECONDS, await_running, dev_cluster, poll
from .figures import Figure, median_of
from .isolation import require_isolation
from .meters import SLEEP
from .options import Options

CGROUP = "coveybench"
_SWARM = "Docker Swarm"


def many_containers(options: Options) -> Iterator[Figure]:
    """From creating the service until its orchestrator says that all run.

    Both use the Engine's default bridge, and an init process in each container.
    """
    ours: list[float] = []
    theirs: list[float] = []
    with (
        _private_engine() as socket,
        engine_client(socket) as engine,
        built_image(socket) as image,
        dev_cluster(nodes=1, env={"COVEY_DOCKER_SOCKET": str(socket)}) as cluster,
    ):
        sides: list[tuple[list[float], Callable[[int], float]]] = []
        sides.append((ours, lambda count: _with_covey(cluster, image, count)))
        if options.peers:
            loopback = {"ListenAddr": "127.0.0.1:2377", "AdvertiseAddr": "127.0.0.1:2377"}
            engine.post("/swarm/init", json=loopback).raise_for_status()
            sides.append((theirs, lambda count: _with_swarm(engine, image, count, options)))
        for count in (1, *[options.containers] * options.rounds):  # The first only warms up.
            for seconds, measure in sides:
                seconds.append(measure(count))
                poll(lambda: not containers(socket), 0.25)
            sides.reverse()
        row = f"{options.containers} containers all running"
        yield median_of(row, ours[1:], note=f"on {engine.get('/info').json()['Driver']}")
        if options.peers:
            figure = median_of(row, theirs[1:], _SWARM)
            yield replace(figure, unfinished=figure.value >= options.patience)


def _with_covey(cluster: Cluster, image: str, count: int) -> float:
    began = time.perf_counter()
    cluster.apply("web", replicas=count, task={"image": image, "command": SLEEP})
    await_running(cluster, "web", count)
    elapsed = time.perf_counter() - began
    cluster.delete_services()
    return elapsed


def _with_swarm(engine: httpx2.Client, image: str, count: int, options: Options) -> float:
    service = {
        "Name": "web",
        "TaskTemplate": {"ContainerSpec": {"Image": image, "Args": SLEEP, "Init": True}},
        "Mode": {"Replicated": {"Replicas": count}},
    }

    def finished() -> bool:
        # The counts cost the Engine far less than a list of the tasks would.
        [found] = engine.get("/services", params={"status": "true"}).json()
        out_of_patience = time.perf_counter() > began + options.patience
        return found["ServiceStatus"]["RunningTasks"] == count or out_of_patience

    began = time.perf_counter()
    engine.post("/services/create", json=service).raise_for_status()
    poll(finished, POLL_SECONDS)
    elapsed = time.perf_counter() - began
    engine.delete("/services/web").raise_for_status()
    return min(elapsed, options.patience)


@contextmanager
def _private_engine() -> Generator[Path]:
    require_isolation()
    folder = Path(tempfile.mkdtemp())
    socket, config, log = folder / "socket", folder / "config.json", folder / "log"
    settings = {
        "hosts": [f"unix://{socket}"],
        "data-root": str(folder / "data"),
        "cgroup-parent": f"/{CGROUP}",
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "iptables": False,
    }
    config.write_text(json.dumps(settings))
    with log.open("wb") as output:
        command = ["dockerd", "--config-file", str(config)]
        daemon = subprocess.Popen(command, stdout=output, stderr=output)

    def answers() -> bool | None:
        if daemon.poll() is not None:
            raise RuntimeError(f"dockerd exited:\n{log.read_text()[-2000:]}")
        with suppress(httpx2.HTTPError), engine_client(socket) as engine:
            return engine.get("/_ping").is_success

    eventually(answers, 60)
    yield socket  # The Engine ends with its namespace.
