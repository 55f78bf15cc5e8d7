"""One run: start a region, put it to work, deal the faults, and gather the evidence."""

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
from tests.support.feed.subscriber import pulling

_PATIENCE = 120
_QUIET = 2


@dataclass
class Outcome:
    seconds: float
    settled_in: float
    blows: list
    writes: list
    readings: list
    lives: list
    events: list
    samples: dict
    checks: dict[str, list[str]]
    """What is wrong, under each promise."""

    @property
    def problems(self):
        return [problem for problems in self.verdicts.values() for problem in problems]


def run(rig, faults, timing):
    """The caller closes the rig."""
    rig.start()
    workload, injector = Workload(rig, timing), Injector(rig)
    workload.deploy()
    _, problems = _settle(rig, injector, quiet=0)
    assert not problems, f"the region did not settle before the first fault: {problems}"

    began = time.monotonic()
    with memory.sampling(rig) as samples, workload.going():
        injector.run(faults)
    ended = time.monotonic()
    state, unsettled = _settle(rig, injector, _QUIET)
    settled_in = time.monotonic() - ended - _QUIET
    workload.read_back()
    lives = workload.lives()
    events = asyncio.run(_read_feed(rig, state))

    writes, readings = workload.writes, workload.readings
    undealt = len(faults) - len(injector.blows)
    mishaps = injector.crashes + workload.errors + _tracebacks(rig)
    found = {
        "every fault was dealt": [f"{undealt} found no target"] if undealt else [],
        "no acknowledged write lost": checks.lost_writes(writes, readings, events),
        "no fence overlap": checks.fence_breaches(lives),
        "no replace task restarted by the control plane": checks.needless_restarts(lives, events),
        "the feed is whole, in order, and rebuilds the state": checks.feed_flaws(
            events, state, lives
        ),
        "converged, and then wrote nothing": unsettled,
        "no crash, traceback or unexpected answer": mishaps,
    }
    if memory.levels(samples):
        found["flat memory"] = memory.leaks(samples)
    evidence = injector.blows, writes, readings, lives, events, samples
    return Outcome(ended - began, settled_in, *evidence, found)


def _settle(rig, injector, quiet):
    """The state once all is well and it has not changed for `quiet` seconds, or what is amiss."""
    deadline, state, since = time.monotonic() + _PATIENCE, {}, 0
    while True:
        injector.revive_crashed()
        latest = {kind: rig.listed(kind) for kind in checks.KINDS}
        if None in latest.values():
            problems = ["the API does not answer"]
        else:
            problems = checks.unsettled(latest, task_processes(rig))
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
    events, deadline = _Events(), time.monotonic() + _PATIENCE
    async with pulling(rig.nats.subscriber_url, events) as pull:
        while time.monotonic() < deadline:
            before = len(events)
            await pull()
            if len(events) == before:
                if not any("differ" in flaw for flaw in checks.feed_flaws(events, state, [])):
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
