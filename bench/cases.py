"""Each case starts a cluster as shipped (a process per controller, `appendfsync always`)."""

import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from tests.support.cluster import Cluster
from tests.support.waiting import eventually

SLEEP = {"command": ["sleep", "600"]}


@contextmanager
def dev_cluster(nodes: int) -> Generator[Cluster]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Cluster(Path(folder) / "dev", nodes=nodes, compact=False)) as cluster,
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


def submit_to_started(samples: int = 40) -> str:
    """From sending the PUT until the task's shell has written to a pipe."""
    seconds: list[float] = []
    with dev_cluster(nodes=1) as cluster:
        fifo = cluster.directory / "started"
        os.mkfifo(fifo)
        pipe = os.open(fifo, os.O_RDWR)
        task = {"command": ["sh", "-c", 'echo > "$0"; exec sleep 600', str(fifo)]}
        for sample in range(samples):
            began = time.perf_counter()
            cluster.apply(f"web-{sample}", task=task)
            if not select.select([pipe], [], [], 30)[0]:
                raise TimeoutError("the task did not start")
            seconds.append(time.perf_counter() - began)
            os.read(pipe, 1)
            cluster.wait_healthy(f"web-{sample}")
        os.close(pipe)
    median, slowest = statistics.median(seconds) * 1000, max(seconds) * 1000
    return f"median {median:.0f} ms, slowest {slowest:.0f} ms, of {samples}"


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


def _poll(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the cluster did not get there in five minutes")
        time.sleep(0.1)


def _cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])
