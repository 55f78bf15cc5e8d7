"""Covey and a single-node Docker Swarm, taking turns on a private Engine."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx2
import psutil

from bench.clusters import POLL_SECONDS, await_running, dev_cluster, poll
from bench.figures import COVEY, Figure, amount, median_of
from bench.isolation import require_isolation
from bench.meters import SLEEP
from bench.options import Options
from tests.support.cluster.dev import Cluster
from tests.support.docker.engine import built_image, containers, engine_client
from tests.support.waiting import eventually

CGROUP = "coveybench"
_SWARM = "Docker Swarm"


def many_containers(options: Options) -> Iterator[Figure]:
    """From creating the service until its orchestrator says that all run.

    Both use the Engine's default bridge, and an init process in each container.
    """
    with (
        _private_engine() as socket,
        engine_client(socket) as engine,
        built_image(socket) as image,
        dev_cluster(nodes=1, env={"COVEY_DOCKER_SOCKET": str(socket)}) as cluster,
    ):
        sides = {COVEY: partial(_with_covey, cluster, image)}
        if options.peers:
            loopback = {"ListenAddr": "127.0.0.1:2377", "AdvertiseAddr": "127.0.0.1:2377"}
            engine.post("/swarm/init", json=loopback).raise_for_status()
            sides[_SWARM] = partial(_with_swarm, engine, image, options.patience)
        seconds: dict[str, list[float]] = {who: [] for who in sides}
        cpu: dict[str, list[float]] = {who: [] for who in sides}
        for turn, count in enumerate([1, *[options.containers] * options.rounds]):
            for who in sorted(sides, reverse=turn % 2 == 0):
                used = _all_cpu_seconds()
                began = time.perf_counter()
                with sides[who](count):
                    if turn:  # The first only warms up.
                        seconds[who].append(time.perf_counter() - began)
                        cpu[who].append(_all_cpu_seconds() - used)
                poll(lambda: not containers(socket), 0.25)
        row = f"{options.containers} containers all running"
        storage = engine.get("/info").json()["Driver"]
        for who in sides:
            note = f"{amount(statistics.median(cpu[who]))} of CPU with the Engine's, on {storage}"
            figure = median_of(row, seconds[who], who, note)
            yield replace(figure, unfinished=who == _SWARM and figure.value >= options.patience)


def _all_cpu_seconds() -> float:
    """Of every process in this namespace, living or collected."""
    times = (process.info["cpu_times"] for process in psutil.process_iter(["cpu_times"]))
    return sum(sum(each[:4]) for each in times if each)


@contextmanager
def _with_covey(cluster: Cluster, image: str, count: int) -> Generator[None]:
    cluster.apply("web", replicas=count, task={"image": image, "command": SLEEP})
    await_running(cluster, "web", count)
    yield
    cluster.delete_services()


@contextmanager
def _with_swarm(engine: httpx2.Client, image: str, timeout: float, count: int) -> Generator[None]:
    service = {
        "Name": "web",
        "TaskTemplate": {"ContainerSpec": {"Image": image, "Args": SLEEP, "Init": True}},
        "Mode": {"Replicated": {"Replicas": count}},
    }
    deadline = time.monotonic() + timeout

    def finished() -> bool:
        # The counts cost the Engine far less than a list of the tasks would.
        [found] = engine.get("/services", params={"status": "true"}).json()
        return found["ServiceStatus"]["RunningTasks"] == count or time.monotonic() > deadline

    engine.post("/services/create", json=service).raise_for_status()
    poll(finished, POLL_SECONDS)
    yield
    engine.delete("/services/web").raise_for_status()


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
