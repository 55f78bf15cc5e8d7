"""Each case starts a cluster as shipped (a process per controller, `appendfsync always`)."""

import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psutil

from tests.support.cluster import Cluster
from tests.support.waiting import eventually

SLEEP = {"command": ["sleep", "600"]}


@contextmanager
def dev_cluster(nodes: int, *args: str) -> Generator[Cluster]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Cluster(Path(folder) / "dev", nodes=nodes, compact=False, args=args)) as cluster,
    ):
        yield cluster.start()


@contextmanager
def simulated_fleet(cluster: Cluster, size: int) -> Generator[psutil.Process]:
    token = cluster.get("/v1/join-token")["token"]
    env = os.environ | {"COVEY_NATS_URL": cluster.info["agentNats"], "COVEY_JOIN_TOKEN": token}
    fleet = subprocess.Popen([sys.executable, "-m", "bench.fleet", str(size)], env=env)
    try:
        eventually(lambda: len(cluster.nodes()) == size, timeout=120)
        yield psutil.Process(fleet.pid)
    finally:
        fleet.kill()
        fleet.wait()


@contextmanager
def announcing_task(cluster: Cluster) -> Generator[tuple[dict[str, Any], Callable[[], None]]]:
    """A task whose shell writes to a pipe, and a function that waits for one to do so."""
    fifo = cluster.directory / "started"
    os.mkfifo(fifo)
    pipe = os.open(fifo, os.O_RDWR)

    def wait_for_start() -> None:
        if not select.select([pipe], [], [], 30)[0]:
            raise TimeoutError("the task did not start")
        os.read(pipe, 1)

    try:
        yield {"command": ["sh", "-c", 'echo > "$0"; exec sleep 600', str(fifo)]}, wait_for_start
    finally:
        os.close(pipe)


def submit_to_started(samples: int = 40) -> str:
    """From sending the PUT until the task's shell has written to a pipe."""
    seconds: list[float] = []
    with dev_cluster(nodes=1) as cluster, announcing_task(cluster) as (task, wait_for_start):
        for sample in range(samples):
            began = time.perf_counter()
            cluster.apply(f"web-{sample}", task=task)
            wait_for_start()
            seconds.append(time.perf_counter() - began)
            cluster.wait_healthy(f"web-{sample}")
    return summary(seconds)


def rolling_update(samples: int = 9) -> str:
    """From sending the PUT until the deployment is successful, with 20 real processes."""
    seconds: list[float] = []
    update = {"parallelism": 5, "minHealthy": "0s"}
    with dev_cluster(nodes=3) as cluster:
        for release in range(samples + 1):
            task = SLEEP | {"env": {"RELEASE": str(release)}}
            began = time.perf_counter()
            service = cluster.apply("web", replicas=20, task=task, update=update)
            _await_success(cluster, service["rollout"]["deployment"])
            seconds.append(time.perf_counter() - began)
            cluster.wait_healthy("web")
    return summary(seconds[1:])  # The first only creates the service.


def room_to_started(samples: int = 20) -> str:
    """From killing the task that fills a node until a global task held for memory has started."""
    seconds: list[float] = []
    most = {"resources": {"memory": "768Mi"}}
    with (
        dev_cluster(1, "--node-memory", "1Gi") as cluster,
        announcing_task(cluster) as (task, wait_for_start),
    ):
        for _ in range(samples):
            cluster.apply("hog", task=SLEEP | most, restart={"when": "never"})
            [hog] = cluster.wait_healthy("hog")
            cluster.apply("held", mode="global", task=task | most)
            eventually(lambda: "memory" in cluster.service("held")["status"]["reason"])
            began = time.perf_counter()
            os.kill(hog["status"]["pid"], signal.SIGKILL)
            wait_for_start()
            seconds.append(time.perf_counter() - began)
            cluster.delete_services()
    return summary(seconds)


def many_tasks(tasks: int = 10_000, nodes: int = 1000, spread: bool = False) -> str:
    """From sending the PUT until the service's status says that all are running."""
    with dev_cluster(nodes=0) as cluster, simulated_fleet(cluster, nodes) as fleet:
        watched = {name: psutil.Process(cluster.pid(name)) for name in cluster.info["processes"]}
        watched["simulated agents"] = fleet
        cpu_before = {name: _cpu_seconds(process) for name, process in watched.items()}
        task = SLEEP | {"resources": {"cpu": 0.1, "memory": "64Mi"}}
        placement = {"spread": ["node.labels.rack"]} if spread else {}
        began = time.perf_counter()
        cluster.apply("web", replicas=tasks, task=task, placement=placement)
        _poll(lambda: cluster.service("web")["status"]["running"] == tasks)
        elapsed = time.perf_counter() - began
        cpu = ", ".join(
            f"{name} {_cpu_seconds(process) - cpu_before[name]:.1f}"
            for name, process in watched.items()
        )
        down = sum(node["status"]["state"] == "down" for node in cluster.nodes())
    return f"{elapsed:.1f} s, {down} nodes down\n    CPU seconds: {cpu}"


def _await_success(cluster: Cluster, name: str) -> None:
    path = f"/v1/namespaces/default/deployments/{name}"
    deployment = cluster.get(path)
    while deployment["status"]["state"] == "running":
        deployment = cluster.get(path, after=deployment["metadata"]["revision"], wait=20)
    if deployment["status"]["state"] != "successful":
        raise RuntimeError(f"the deployment did not succeed: {deployment['status']['reason']}")


def summary(seconds: list[float]) -> str:
    median, slowest = statistics.median(seconds) * 1000, max(seconds) * 1000
    return f"median {median:.0f} ms, slowest {slowest:.0f} ms, of {len(seconds)}"


def _poll(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the cluster did not get there in five minutes")
        time.sleep(0.1)


def _cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])
