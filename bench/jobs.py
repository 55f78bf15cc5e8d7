"""Covey's jobs: many short tasks, a one-off command, and schedules."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from bench.clusters import Json, await_quiet, await_run, compiled, dev_cluster, last_commit, pids
from bench.figures import Figure, Rows, amount, median_of
from bench.meters import SHORT, SHORT_MEMORY_MB, SLEEP, Usage, announcing_command
from bench.options import Options
from covey.cli.exits import Exit
from covey.schemas.manifest.limits import MAX_DOCUMENTS
from tests.support.cluster.dev import Cluster
from tests.support.cluster.warm import COVEY


def short_tasks(options: Options) -> Iterator[Figure]:
    """From sending the job until its run has succeeded, on one node.

    Nomad can limit a batch job only by the node's room, so Covey is measured that way too.
    """
    task = {"command": SHORT, "resources": {"memory": f"{SHORT_MEMORY_MB}Mi"}}
    by_parallelism, by_room = Rows.short_tasks(options)
    room = ("--node-memory", f"{options.at_a_time * SHORT_MEMORY_MB}Mi")
    for row, args, limit in ((by_parallelism, (), options.at_a_time), (by_room, room, None)):
        with dev_cluster(1, *args) as cluster:
            job = _job("batch", task=task, count=options.short_tasks, parallelism=limit)
            usage, began = Usage(pids(cluster)), time.perf_counter()
            [applied] = _apply(cluster, [job])
            await_run(cluster, applied["run"])
            yield Figure(row, time.perf_counter() - began, note=usage.table())


def one_off(options: Options) -> Iterator[Figure]:
    """`covey run web -- true`, less the same command when it stops at a wrong flag, by turns."""
    whole, start_up = list[float](), list[float]()
    with dev_cluster(nodes=1) as cluster:
        cluster.apply("web", task={"command": SLEEP})
        cluster.wait_healthy("web")
        env = compiled(cluster)

        def seconds(*flags: str, code: int) -> float:
            command, began = [*COVEY, "run", "web", *flags, "--", *SHORT], time.perf_counter()
            done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
            if done.returncode != code:
                raise RuntimeError(f"`covey run` exited with {done.returncode}: {done.stderr}")
            return time.perf_counter() - began

        seconds(code=Exit.YES)  # It only warms up.
        usage = Usage(pids(cluster))
        for _ in range(options.samples):
            start_up.append(seconds("--detach", "--tty", code=Exit.USAGE))
            whole.append(seconds(code=Exit.YES))
        least = statistics.median(start_up)
        note = f"beyond a start-up of {amount(least)}{usage.table()}"
        yield median_of("`covey run` of `true`", [each - least for each in whole], note=note)


def schedules(options: Options) -> Iterator[Figure]:
    """Schedules that are hours away, and then one that fires each minute beside them."""
    hour = (datetime.now(UTC).hour + 12) % 24
    idle = [
        _job(f"idle-{n}", task={"command": SHORT}, schedule={"cron": f"{n % 60} {hour} * * *"})
        for n in range(options.schedules)
    ]
    with (
        dev_cluster(nodes=1) as cluster,
        announcing_command(cluster.directory, SHORT) as (command, wait_for_start),
    ):
        for first in range(0, len(idle), MAX_DOCUMENTS):
            _apply(cluster, idle[first : first + MAX_DOCUMENTS])
        await_quiet(cluster)
        usage, head = Usage(pids(cluster)), last_commit(cluster)
        time.sleep(options.idle_seconds)
        cores = sum(usage.cpu_seconds().values()) / options.idle_seconds
        if commits := last_commit(cluster) - head:
            raise RuntimeError(f"idle schedules made {commits} commits")
        note = f"no commit in {options.idle_seconds} s{usage.table()}"
        yield Figure(f"{len(idle):,} idle schedules", cores, "cores", note=note)

        _apply(cluster, [_job("tick", task={"command": command}, schedule={"cron": "* * * * *"})])
        delays: list[float] = []
        for _ in range(options.rounds):
            wait_for_start()
            delays.append(time.time() % 60)
        yield median_of(f"A firing to its process started, beside {len(idle):,} schedules", delays)


def _job(name: str, **spec: object) -> Json:
    return {"apiVersion": "covey/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def _apply(cluster: Cluster, manifests: list[Json]) -> list[Json]:
    return cluster.request("POST", "/v1/apply", json={"items": manifests})["items"]
