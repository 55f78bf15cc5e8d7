"""Covey with real processes."""

import os
import signal
import time
from collections.abc import Iterator

import psutil

from bench.clusters import await_quiet, await_running, await_success, compiled, dev_cluster, pids
from bench.figures import COVEY, Figure, Rows, median_of
from bench.meters import SLEEP, Usage, announcing_command, own_memory, status_command
from bench.options import Options
from tests.support.cluster.warm import COVEY as COVEY_COMMAND
from tests.support.waiting import eventually


def submit_to_started(options: Options) -> Iterator[Figure]:
    """From sending the PUT until the task's shell has written to a pipe."""
    seconds: list[float] = []
    with (
        dev_cluster(nodes=1) as cluster,
        announcing_command(cluster.directory) as (command, wait_for_start),
    ):
        for sample in range(options.samples):
            began = time.perf_counter()
            cluster.apply(f"web-{sample}", task={"command": command})
            wait_for_start()
            seconds.append(time.perf_counter() - began)
            cluster.wait_healthy(f"web-{sample}")
        yield median_of(Rows.submit, seconds)


def many_processes(options: Options) -> Iterator[Figure]:
    """From sending the PUT until the status says that all run, then what all processes grew by."""
    with dev_cluster(nodes=1) as cluster:
        before, _ = own_memory(cluster.processes())
        usage, began = Usage(pids(cluster)), time.perf_counter()
        cluster.apply("web", replicas=options.processes, task={"command": SLEEP})
        await_running(cluster, "web", options.processes)
        yield Figure(Rows.processes(options), time.perf_counter() - began, note=usage.table())
        await_quiet(cluster)
        after, running = own_memory(cluster.processes())
        yield Figure(Rows.task_memory, (after - before) / running, "bytes", note=f"of {running}")


def rolling_update(options: Options) -> Iterator[Figure]:
    """From sending the PUT until the deployment is successful, with 20 processes on one node."""
    seconds: list[float] = []
    update = {"parallelism": 5, "minHealthy": "0s"}
    with dev_cluster(nodes=1) as cluster:
        for release in range(options.rounds + 1):
            task = {"command": SLEEP, "env": {"RELEASE": str(release)}}
            began = time.perf_counter()
            service = cluster.apply("web", replicas=20, task=task, update=update)
            await_success(cluster, service["rollout"]["deployment"])
            seconds.append(time.perf_counter() - began)
            cluster.wait_healthy("web")
        yield median_of(Rows.rolling, seconds[1:])  # The first only creates the service.


def at_rest(options: Options) -> Iterator[Figure]:
    """The memory of an empty cluster without its supervisor, then `covey status` of one service."""
    with dev_cluster(nodes=1) as cluster:
        await_quiet(cluster)
        total, _ = own_memory(map(psutil.Process, pids(cluster).values()))
        yield Figure(Rows.idle_memory, total, "bytes", note=f"{len(pids(cluster))} processes")
        cluster.apply("web", task={"command": SLEEP})
        cluster.wait_healthy("web")
        command = [*COVEY_COMMAND, "status", "web"]
        yield status_command(COVEY, command, compiled(cluster), options.samples)


def freed_memory_to_started(options: Options) -> Iterator[Figure]:
    """From killing the task that fills a node until a global task held for memory has started."""
    seconds: list[float] = []
    most = {"resources": {"memory": "768Mi"}}
    with (
        dev_cluster(1, "--node-memory", "1Gi") as cluster,
        announcing_command(cluster.directory) as (command, wait_for_start),
    ):
        for _ in range(options.samples):
            cluster.apply("hog", task={"command": SLEEP} | most, restart={"when": "never"})
            [hog] = cluster.wait_healthy("hog")
            cluster.apply("held", mode="global", task={"command": command} | most)
            eventually(lambda: "memory" in cluster.service("held")["status"]["reason"])
            began = time.perf_counter()
            os.kill(hog["status"]["pid"], signal.SIGKILL)
            wait_for_start()
            seconds.append(time.perf_counter() - began)
            cluster.delete_services()
        yield median_of("Memory freed to a held global task started", seconds)
