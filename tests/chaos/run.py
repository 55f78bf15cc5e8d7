"""One run: start a region, put it to work, inject the faults, and gather the evidence."""

import asyncio
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.chaos import checks, memory
from tests.chaos.injector import Injector
from tests.chaos.workload import STAMPER, Workload
from tests.support.bus.subscriber import pulling

_TIMEOUT_SECONDS = 120
_QUIET = 2


@dataclass
class Outcome:
    seconds: float
    converged_in: float
    injections: list
    writes: list
    reads: list
    runs: list
    events: list
    samples: dict
    results: dict[str, list[str]]
    """What is wrong, under each invariant."""

    @property
    def problems(self):
        return [problem for problems in self.results.values() for problem in problems]


def run(rig, faults, timing):
    """The caller closes the rig."""
    rig.start()
    workload, injector = Workload(rig, timing), Injector(rig)
    workload.deploy()
    _, problems = _converge(rig, injector, quiet=0)
    assert not problems, f"the region did not settle before the first fault: {problems}"

    began = time.monotonic()
    with memory.sampling(rig) as samples, workload.running():
        injector.run(faults)
    ended = time.monotonic()
    state, unconverged = _converge(rig, injector, _QUIET)
    converged_in = time.monotonic() - ended - _QUIET
    workload.read_back()
    runs = workload.runs()
    events = asyncio.run(_read_feed(rig, state))

    writes, reads = workload.writes, workload.reads
    missed = len(faults) - len(injector.injections)
    errors = injector.crashes + workload.errors + _tracebacks(rig)
    found = {
        "every fault was injected": [f"{missed} found no target"] if missed else [],
        "no acknowledged write lost": checks.lost_writes(writes, reads, events),
        "no fence overlap": checks.fence_violations(runs),
        "no replace task restarted by the control plane": checks.needless_restarts(runs, events),
        "the feed is whole, in order, and rebuilds the state": checks.feed_problems(
            events, state, runs
        ),
        "converged, and then wrote nothing": unconverged,
        "no crash, traceback or unexpected answer": errors,
    }
    if memory.levels(samples):
        found["flat memory"] = memory.leaks(samples)
    evidence = injector.injections, writes, reads, runs, events, samples
    return Outcome(ended - began, converged_in, *evidence, found)


def _converge(rig, injector, quiet):
    """The state once all is well and it has not changed for `quiet` seconds, or what is wrong."""
    deadline, state, since = time.monotonic() + _TIMEOUT_SECONDS, {}, 0
    while True:
        injector.revive_crashed()
        latest = {kind: rig.listed(kind) for kind in checks.KINDS}
        if None in latest.values():
            problems = ["the API does not answer"]
        else:
            problems = checks.unconverged(latest, task_processes(rig))
            if problems or latest != state:
                state, since = latest, time.monotonic()
            if not problems and time.monotonic() >= since + quiet:
                return state, []
        if time.monotonic() > deadline:
            return state, problems or ["objects go on changing"]
        time.sleep(0.5)


def task_processes(rig):
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, ValueError, IndexError):
            command = process.cmdline()
            records = Path(command[command.index(STAMPER) + 1])
            if records.is_relative_to(rig.directory):
                found[process.pid] = records.parent.name, int(records.name)
    return found


class _Events(list):
    def take(self, message):
        self.append(json.loads(message.data))


async def _read_feed(rig, state):
    """From its first event, until it has caught up with the state."""
    events, deadline = _Events(), time.monotonic() + _TIMEOUT_SECONDS
    async with pulling(rig.nats.url_for("subscriber"), events) as pull:
        while time.monotonic() < deadline:
            before = len(events)
            await pull()
            if len(events) == before:
                if not any(
                    "differ" in problem for problem in checks.feed_problems(events, state, [])
                ):
                    break
                await asyncio.sleep(1)
                state |= {kind: rig.listed(kind) or state[kind] for kind in state}
    return events


def _tracebacks(rig):
    return [
        f"{path.relative_to(rig.directory)} has a traceback"
        for path in sorted(rig.directory.glob("logs/*.log"))
        + sorted(rig.directory.glob("*/runner/*.log"))
        if b"Traceback (most recent call last)" in path.read_bytes()
    ]
