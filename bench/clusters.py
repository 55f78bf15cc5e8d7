"""Covey as shipped: a process per controller, started cold, with `appendfsync always`."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import httpx2

from covey.api.read.feed_cursor import commit_of
from tests.support.cluster.dev import Cluster

Json = dict[str, Any]

POLL_SECONDS = 0.05
"""Between polls of long work, for Covey and its peers alike."""
_TIMEOUT_SECONDS = 300
_NAMESPACE = "/v1/namespaces/default"


@contextmanager
def dev_cluster(nodes: int, *args: str, env: dict[str, str] | None = None) -> Generator[Cluster]:
    with tempfile.TemporaryDirectory() as folder:
        directory = Path(folder) / "dev"
        cluster = Cluster(directory, nodes=nodes, compact=False, args=args, env=env, cold=True)
        with closing(cluster):
            yield cluster.start()


@contextmanager
def simulated_fleet(
    cluster: Cluster, size: int, first: int = 0, mesh_tasks: int = 0
) -> Generator[subprocess.Popen]:
    """Nodes `first` to `size` - 1, all joined. See `run_fleet` for `mesh_tasks`."""
    token = cluster.get("/v1/join-token")["token"]
    env = os.environ | {"COVEY_NATS_URL": cluster.info["agentNats"], "COVEY_JOIN_TOKEN": token}
    command = [sys.executable, "-m", "bench.fleet", str(size), str(first), str(mesh_tasks)]
    fleet = subprocess.Popen(command, env=env, stdout=subprocess.PIPE if mesh_tasks else None)

    def joined() -> bool:
        if fleet.poll() is not None:
            raise RuntimeError("the simulated agents have exited")
        last = cluster.http.get(f"/v1/nodes/sim-{size - 1}")
        return last.is_success and len(ready_since(cluster)) == size

    try:
        poll(joined, 0.5)
        yield fleet
    finally:
        fleet.kill()
        fleet.wait()


def compiled(cluster: Cluster) -> dict[str, str]:
    """The command's environment, with the bytecode that a package has and a checkout may lack."""
    return cluster.cli_env | bytecode_in(cluster.directory)


def bytecode_in(directory: Path) -> dict[str, str]:
    return {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{directory}/pyc"}


def pids(cluster: Cluster) -> dict[str, int]:
    return {name: process["pid"] for name, process in cluster.info["processes"].items()}


def ready_since(cluster: Cluster) -> set[tuple[str, str]]:
    """Each ready node, and since when. So one that was down and came back has another entry."""
    return {
        (node["metadata"]["name"], node["status"]["since"])
        for node in cluster.nodes()
        if node["status"]["state"] == "ready"
    }


def last_commit(cluster: Cluster) -> int:
    return commit_of(cluster.get("/v1/configs")["position"]).sequence


def await_running(cluster: Cluster, name: str, count: int, pause: float = POLL_SECONDS) -> None:
    path = f"{_NAMESPACE}/services/{name}"
    _follow(cluster, path, lambda status: status["running"] == count, pause)


def await_success(cluster: Cluster, deployment: str) -> None:
    path = f"{_NAMESPACE}/deployments/{deployment}"
    status = _follow(cluster, path, lambda status: status["state"] != "running", 0)
    if status["state"] != "successful":
        raise RuntimeError(f"the deployment did not succeed: {status['reason']}")


def await_run(cluster: Cluster, run: str) -> None:
    path = f"{_NAMESPACE}/runs/{run}"
    status = _follow(cluster, path, lambda status: status.get("finishedAt"), POLL_SECONDS)
    if status["state"] != "succeeded":
        raise RuntimeError(f"the run did not succeed: {status['reason']}")


def await_quiet(cluster: Cluster) -> None:
    """Until a second passes with no commit, and the event feed has caught up."""
    metrics = cluster.info["processes"]["relay"]["metrics"]

    def quiet() -> bool:
        before = last_commit(cluster)
        time.sleep(1)
        relayed = "\ncovey_relay_lag_commits 0.0" in httpx2.get(metrics, trust_env=False).text
        return relayed and last_commit(cluster) == before

    poll(quiet, 0)


def poll(condition: Callable[[], object], pause: float) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"the cluster did not get there in {_TIMEOUT_SECONDS} s")
        time.sleep(pause)


def _follow(cluster: Cluster, path: str, done: Callable[[Json], object], pause: float) -> Json:
    """The API holds each answer until the object changes."""
    latest: Json = {}

    def changed_and_done() -> bool:
        query = {"after": latest["metadata"]["revision"], "wait": 10} if latest else {}
        latest.update(cluster.get(path, **query))
        return done(latest["status"])

    poll(changed_and_done, pause)
    return latest["status"]
