"""Each case is measured as Covey's of the same name is."""

import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

import psutil

from bench.clusters import POLL_SECONDS, poll
from bench.figures import Figure, Rows, median_of
from bench.meters import (
    SHORT,
    SHORT_MEMORY_MB,
    SLEEP,
    Usage,
    announcing_command,
    own_memory,
    status_command,
)
from bench.nomad.agents import NOMAD, Json, Nomad
from bench.options import Options

_LEAST = {"CPU": 1, "MemoryMB": 10}


def submit_to_started(options: Options) -> Iterator[Figure]:
    nomad = Nomad(client=True)
    seconds: list[float] = []
    with announcing_command(nomad.folder) as (command, wait_for_start):
        for name in (f"web-{sample}" for sample in range(options.samples)):
            began = time.perf_counter()
            nomad.submit(_job(name, command=command))
            wait_for_start()
            seconds.append(time.perf_counter() - began)
            _await_running(nomad, name, 1, options.patience)
    yield median_of(Rows.submit, seconds, NOMAD)


def many_processes(options: Options) -> Iterator[Figure]:
    nomad = Nomad(client=True)
    before, _ = own_memory(psutil.Process().children(recursive=True))
    job = _job("web", options.processes)
    figure = _run_job(nomad, Rows.processes(options), job, options, Usage(nomad.pids))
    yield figure
    time.sleep(1)
    after, running = own_memory(psutil.Process().children(recursive=True))
    # Tasks that are still starting have helpers too, so an unfinished run divides by all of them.
    note = f"of {options.processes}, with {running} running"
    share = (after - before) / options.processes
    yield Figure(Rows.task_memory, share, "bytes", NOMAD, note, running < options.processes)


def rolling_update(options: Options) -> Iterator[Figure]:
    nomad = Nomad(client=True)
    update = {"MaxParallel": 5, "MinHealthyTime": 0, "HealthCheck": "task_states"}
    seconds: list[float] = []
    for release in range(options.rounds + 1):

        def succeeded(found: Json | None, version: int = release) -> bool:
            return bool(found) and (found["JobVersion"], found["Status"]) == (version, "successful")

        began = time.perf_counter()
        nomad.submit(_job("web", 20, env={"RELEASE": str(release)}) | {"Update": update})
        if not nomad.follow("/job/web/deployment", succeeded, options.patience, 0):
            if not release:
                raise TimeoutError("the job to update did not start; raise --patience")
            yield Figure(Rows.rolling, options.patience, who=NOMAD, unfinished=True)
            return
        seconds.append(time.perf_counter() - began)
    yield median_of(Rows.rolling, seconds[1:], NOMAD)


def at_rest(options: Options) -> Iterator[Figure]:
    nomad = Nomad(client=True)
    time.sleep(1)
    total, _ = own_memory(map(psutil.Process, nomad.pids.values()))
    yield Figure(Rows.idle_memory, total, "bytes", NOMAD, "server and client")
    nomad.submit(_job("web"))
    _await_running(nomad, "web", 1, options.patience)
    yield status_command(NOMAD, ["nomad", "job", "status", "web"], nomad.env, options.samples)


def many_tasks(options: Options, spread: bool = False) -> Iterator[Figure]:
    nomad = Nomad(client=False)
    fleet = subprocess.Popen([sys.executable, "-m", "bench.nomad.fleet", str(options.nodes)])

    def check_fleet() -> None:
        if fleet.poll() is not None:
            raise RuntimeError("the simulated clients have exited")

    poll(lambda: check_fleet() or nomad.ready_nodes() == options.nodes, 0.5)
    job = _job("web", options.tasks, resources={"CPU": 100, "MemoryMB": 64})
    if spread:
        job["Spreads"] = [{"Attribute": "${meta.rack}", "Weight": 100}]
    usage = Usage(nomad.pids | {"simulated clients": fleet.pid})
    figure = _run_job(nomad, Rows.tasks(options.tasks, options.nodes, spread), job, options, usage)
    check_fleet()
    down = options.nodes - nomad.ready_nodes()
    yield replace(figure, note=f"{down} nodes down at the end; {figure.note}")


def spread_tasks(options: Options) -> Iterator[Figure]:
    return many_tasks(options, spread=True)


def short_tasks(options: Options) -> Iterator[Figure]:
    """A batch job has no parallelism, so its client has room for just that many tasks."""
    nomad = Nomad(client=True, memory_mb=options.at_a_time * SHORT_MEMORY_MB)
    resources = _LEAST | {"MemoryMB": SHORT_MEMORY_MB}
    job = _job("batch", options.short_tasks, command=SHORT, resources=resources) | {"Type": "batch"}
    counts: Json = {}
    most = 0

    def all_complete(summary: Json) -> bool:
        nonlocal most
        counts.update(summary["Summary"]["main"])
        most = max(most, counts["Starting"] + counts["Running"])
        return counts["Complete"] == options.short_tasks

    usage, began = Usage(nomad.pids), time.perf_counter()
    nomad.submit(job)
    done = nomad.follow("/job/batch/summary", all_complete, options.patience, POLL_SECONDS)
    seconds = time.perf_counter() - began if done else options.patience
    note = f"{counts['Complete']:,} complete, {counts['Failed']:,} failed, at most {most} at a time"
    for row, table in zip(Rows.short_tasks(options), ("", usage.table()), strict=True):
        yield Figure(row, seconds, "s", NOMAD, note + table, not done)


def _run_job(nomad: Nomad, row: str, job: Json, options: Options, usage: Usage) -> Figure:
    began = time.perf_counter()
    nomad.submit(job)
    done = _await_running(nomad, job["ID"], job["TaskGroups"][0]["Count"], options.patience)
    elapsed, table = time.perf_counter() - began, usage.table()
    counts = nomad.get(f"/job/{job['ID']}/summary")["Summary"]["main"]
    note = f"{counts['Running']:,} running, {counts['Starting']:,} starting, "
    note += f"{counts['Failed']:,} failed{table}"
    return Figure(row, elapsed if done else options.patience, "s", NOMAD, note, not done)


def _await_running(nomad: Nomad, name: str, count: int, patience: float) -> bool:
    def all_run(summary: Json) -> bool:
        return summary["Summary"]["main"]["Running"] == count

    return nomad.follow(f"/job/{name}/summary", all_run, patience, POLL_SECONDS)


def _job(
    name: str,
    count: int = 1,
    *,
    command: list[str] = SLEEP,
    resources: Json = _LEAST,
    env: Json | None = None,
) -> Json:
    task = {
        "Name": "main",
        "Driver": "raw_exec",
        "Config": {"command": command[0], "args": command[1:]},
        "Env": env,
        "Resources": resources,
        "LogConfig": {"MaxFiles": 5, "MaxFileSizeMB": 2},
    }
    group = {"Name": "main", "Count": count, "Tasks": [task], "EphemeralDisk": {"SizeMB": 11}}
    return {"ID": name, "Name": name, "Type": "service", "TaskGroups": [group]}
