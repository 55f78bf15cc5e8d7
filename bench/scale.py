"""Covey with simulated nodes."""

import select
import statistics
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager

from bench.clusters import (
    await_quiet,
    await_running,
    await_success,
    dev_cluster,
    last_commit,
    pids,
    poll,
    ready_since,
    simulated_fleet,
)
from bench.figures import Figure, Rows, amount, median_of
from bench.meters import SLEEP, Usage
from bench.options import Options
from tests.support.cluster.dev import Cluster

_TASK = {"command": SLEEP, "resources": {"cpu": 0.1, "memory": "64Mi"}}
_BATCH = 250


class _Metered:
    """A cluster whose simulated nodes have all joined."""

    def __init__(self, cluster: Cluster, fleet_pid: int) -> None:
        self.cluster = cluster
        self._ready = ready_since(cluster)
        self._usage = Usage(pids(cluster) | {"simulated agents": fleet_pid})

    def usage_note(self) -> str:
        table = self._usage.table()
        down = len(self._ready - ready_since(self.cluster))
        return f"{down} nodes down at any time{table}"

    def run_tasks(self, tasks: int, spread: bool = False) -> Figure:
        """From sending the PUT until the service's status says that all are running."""
        placement = {"spread": ["node.labels.rack"]} if spread else {}
        began = time.perf_counter()
        self.cluster.apply("web", replicas=tasks, task=_TASK, placement=placement)
        await_running(self.cluster, "web", tasks)
        elapsed = time.perf_counter() - began
        return Figure(Rows.tasks(tasks, len(self._ready), spread), elapsed, note=self.usage_note())

    def settle(self, service: str) -> None:
        await_success(self.cluster, self.cluster.service(service)["rollout"]["deployment"])
        await_quiet(self.cluster)

    def one_more(self, row: str, empty: float, samples: int) -> Figure:
        seconds = _single_tasks(self.cluster, "more", samples)
        ratio = statistics.median(seconds) / empty
        note = f"{ratio:.2f}x an empty cluster's {amount(empty)}; {self.usage_note()}"
        return median_of(row, seconds, note=note)


def many_tasks(options: Options, spread: bool = False, idle: bool = False) -> Iterator[Figure]:
    with dev_cluster(nodes=0) as cluster, simulated_fleet(cluster, options.nodes) as fleet:
        metered = _Metered(cluster, fleet.pid)
        yield metered.run_tasks(options.tasks, spread)
        if idle:
            metered.settle("web")
            yield _idle(cluster, options)


def many_tasks_on_mesh(options: Options) -> Iterator[Figure]:
    """`many_tasks` off the mesh and on it, by turns, and until every node has the whole table."""
    off, on, everywhere, note = list[float](), list[float](), list[float](), ""
    for _ in range(options.rounds):
        for mesh_tasks, seconds in ((0, off), (options.tasks, on)):
            with (
                dev_cluster(nodes=0) as cluster,
                simulated_fleet(cluster, options.nodes, mesh_tasks=mesh_tasks) as fleet,
            ):
                _await_idle(cluster, fleet.pid)
                metered, began = _Metered(cluster, fleet.pid), time.monotonic()
                figure = metered.run_tasks(options.tasks)
                seconds.append(figure.value)
                if fleet.stdout:
                    if not select.select([fleet.stdout], [], [], options.patience)[0]:
                        raise TimeoutError("the table did not reach every node")
                    everywhere.append(float(fleet.stdout.readline()) - began)
                    note = figure.note
    row = f"{options.tasks:,} tasks on {options.nodes:,} simulated nodes"
    ratio = statistics.median(on) / statistics.median(off)
    yield median_of(f"{row}, off the mesh", off)
    yield median_of(f"{row}, on the mesh", on, note=f"{ratio:.2f}x the time off it; {note}")
    yield median_of(f"{row}, until each is in every node's table", everywhere)


def _await_idle(cluster: Cluster, fleet_pid: int) -> None:
    """Until the nodes have had the table of their peers, which takes no commit."""

    def idle() -> bool:
        usage = Usage({"dispatcher": cluster.pid("dispatcher"), "fleet": fleet_pid})
        time.sleep(2)
        return sum(usage.cpu_seconds().values()) < 0.2

    poll(idle, 0)


def huge(options: Options) -> Iterator[Figure]:
    with _grown_from_empty(options.huge_nodes, options.samples) as (metered, empty):
        yield metered.run_tasks(options.huge_tasks)
        metered.settle("web")
        row = f"One more task beside {options.huge_tasks:,}"
        yield metered.one_more(row, empty, options.samples)


def many_services(options: Options) -> Iterator[Figure]:
    names = [f"small-{number}" for number in range(options.services)]
    service = {"apiVersion": "covey/v1", "kind": "Service", "spec": {"replicas": 2, "task": _TASK}}
    with _grown_from_empty(options.nodes, options.samples) as (metered, empty):
        cluster = metered.cluster
        for first in range(0, len(names), _BATCH):
            items = [service | {"metadata": {"name": name}} for name in names[first:][:_BATCH]]
            cluster.request("POST", "/v1/apply", json={"items": items})
        metered.settle(names[-1])
        poll(lambda: cluster.get("/v1/status")["healthy"], 5)
        row = f"One more task beside {options.services:,} small services"
        yield metered.one_more(row, empty, options.samples)


@contextmanager
def _grown_from_empty(nodes: int, samples: int) -> Generator[tuple[_Metered, float]]:
    """It also yields the latency that it had with one node and no services."""
    with dev_cluster(nodes=0) as cluster, simulated_fleet(cluster, 1):
        empty = statistics.median(_single_tasks(cluster, "first", samples))
        cluster.delete_services()
        with simulated_fleet(cluster, nodes, first=1) as fleet:
            yield _Metered(cluster, fleet.pid), empty


def _single_tasks(cluster: Cluster, prefix: str, samples: int) -> list[float]:
    """From sending the PUT of a new service until its status says that its one task runs."""
    seconds: list[float] = []
    for name in (f"{prefix}-{sample}" for sample in range(samples)):
        began = time.perf_counter()
        cluster.apply(name, task=_TASK)
        await_running(cluster, name, 1, pause=0)
        seconds.append(time.perf_counter() - began)
        time.sleep(0.05)  # So that a sample does not queue behind the rest of the last one's work.
    return seconds


def _idle(cluster: Cluster, options: Options) -> Figure:
    """The whole control plane, with Redis and NATS, while nothing is asked of it."""
    before, seconds = last_commit(cluster), options.idle_seconds
    usage = Usage(pids(cluster))
    time.sleep(seconds)
    cpu = usage.cpu_seconds()
    shares = ", ".join(f"{name} {used / seconds:.1%}" for name, used in cpu.items())
    note = f"{last_commit(cluster) - before} commits in {seconds} s\n      {shares}"
    row = f"Idle, {options.nodes:,} nodes and {options.tasks:,} tasks"
    return Figure(row, sum(cpu.values()) / seconds, "cores", note=note)
