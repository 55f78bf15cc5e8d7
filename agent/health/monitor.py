"""Runs the health checks of one task's programs, including new checks that are on trial."""

import asyncio
import random
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import NamedTuple, Protocol

from covey.agent.drivers.base import DriverUnavailable
from covey.agent.drivers.registry import Drivers
from covey.agent.health.probes import Bridge, probe_container, probe_port
from covey.agent.health.readiness import after_probe, after_readiness_probe, pause_before_probe
from covey.agent.tasks import lifecycle, timeouts
from covey.agent.tasks.in_place import after_trial_probe
from covey.agent.tasks.launch import NodeContext, check_address, listening_ports, render_command
from covey.agent.tasks.lifecycle import Observations
from covey.agent.tasks.task_record import ProgramName, TaskConfig, TaskRecord
from covey.schemas.manifest.models.check import CHECK_KINDS, Check, CheckKind


class MonitoredTask(Protocol):
    record: TaskRecord

    def observe(self) -> Observations: ...

    def step(self) -> None: ...


class Target(NamedTuple):
    name: ProgramName
    kind: CheckKind
    check: Check | None
    """Without a check, the program becomes ready by staying up."""
    on_trial: bool = False

    def applies_to(self, record: TaskRecord) -> bool:
        current = record.trial_check if self.on_trial else record.check
        return self.check == current(self.name, self.kind)

    def __hash__(self) -> int:
        return hash((self.name, self.kind, self.on_trial))  # A check's headers have no hash.


def _targets(record: TaskRecord, live: Observations) -> Iterator[Target]:
    for name, kind in product(live, CHECK_KINDS):
        if (check := record.check(name, kind)) or kind == "check":
            yield Target(name, kind, check)
        if new := record.trial_check(name, kind):
            yield Target(name, kind, new, on_trial=True)


async def _sleep_until(moment: float) -> None:
    while (left := moment - time.monotonic()) > 0:  # noqa: ASYNC110 - timers can be early
        await asyncio.sleep(left)


class HealthMonitor:
    def __init__(self, task: MonitoredTask, node: NodeContext, drivers: Drivers) -> None:
        self._task, self._node, self._drivers = task, node, drivers
        self._running: dict[Target, asyncio.Task[None]] = {}
        self._timers: dict[float, asyncio.Task[None]] = {}
        self._last_misses: dict[tuple[ProgramName, CheckKind], tuple[Target, str]] = {}
        """Each check's last failure, with its output. No report has it: it may hold a secret."""

    def check_output(self, name: ProgramName) -> str | None:
        """Return what the program's check printed when it last failed, unless it passed since."""
        record, seen = self._task.record, self._task.observe().get(name)
        if not (record.check(name) or record.ticket) and seen and seen.unhealthy:
            return seen.unhealthy
        misses = (self._last_misses.get((name, kind)) for kind in CHECK_KINDS)
        return next((last[1] for last in misses if last), None)

    def sync_tasks(self, group: asyncio.TaskGroup) -> None:
        record, live = self._task.record, self._live()
        wanted = list(_targets(record, live))
        for target, loop in list(self._running.items()):
            if loop.done() or target not in wanted:
                loop.cancel()
                del self._running[target]
        for key, (target, _) in list(self._last_misses.items()):
            if not (target.on_trial or record.check(*key)):
                del self._last_misses[key]  # The check has been removed.
        for target in (target for target in wanted if target not in self._running):
            seen = live[target.name]
            if target.check:
                checking = self._keep_checking(target, target.check, seen.started)
                self._running[target] = group.create_task(checking)
            elif not record.readiness_of(target.name).ready and seen.healthy is None:
                ready_at = seen.started + lifecycle.MIN_UPTIME
                self._running[target] = group.create_task(self._step_at(ready_at))
        self._set_timers(group, live=bool(live))

    def _set_timers(self, group: asyncio.TaskGroup, *, live: bool) -> None:
        """Step the task at the moments when time alone changes it."""
        record, seen = self._task.record, self._task.observe()
        blame = lifecycle.sidecar_blame_time(record, seen) if live else 0
        deadline = timeouts.deadline(record, seen)
        moments = set(filter(None, (blame, deadline and deadline.at)))
        for moment in self._timers.keys() - moments:
            self._timers.pop(moment).cancel()
        for moment in moments - self._timers.keys():
            self._timers[moment] = group.create_task(self._step_at(moment))

    def _live(self) -> Observations:
        if self._task.record.stop_reason or self._task.record.final:
            return {}
        seen = self._task.observe()
        if None not in seen or seen[None].end:
            return {}
        return {name: each for name, each in seen.items() if each.pid is not None and not each.end}

    async def _step_at(self, moment: float) -> None:
        await _sleep_until(moment)
        self._task.step()

    async def _keep_checking(self, target: Target, check: Check, started: float) -> None:
        name, kind = target.name, target.kind
        if not target.on_trial and self._task.record.readiness_of(name, kind).ready:
            # After an agent's restart, probes could time out only because all ran at once.
            await asyncio.sleep(random.uniform(0, check.interval.total_seconds()))
        while config := self._task.record.config:
            began = time.monotonic()
            with suppress(DriverUnavailable):
                miss = await self._probe(name, check, config)
                ended = time.monotonic()
                self._take_result(target, check, miss, ended - started, ended - began)
            record, now = self._task.record, time.monotonic()
            trial = record.trial(name, kind) if target.on_trial else None
            readiness = trial or record.readiness_of(name, kind)
            pause = pause_before_probe(readiness, check, now - started, now - began)
            await asyncio.sleep(0)  # Even the shortest interval lets others run.
            await _sleep_until(now + pause)

    async def _probe(self, name: ProgramName, check: Check, config: TaskConfig) -> str | None:
        if check.command is None:
            attachment = self._task.record.attachment
            bridged = config.template.network_mode == "bridge" and self._task.observe().get(name)
            bridge = Bridge(bridged.pid, listening_ports(config)) if bridged else None
            address = check_address(self._node, config, check, attachment)
            if bridge and attachment and attachment.address:
                return await probe_container(check, address, bridge)
            return await probe_port(check, address, config.assignment.ports, bridge)
        record = self._task.record
        if not (driver := self._drivers.of(record, name)):
            raise DriverUnavailable("the Docker Engine does not answer")
        command = render_command(self._node, config, check.command)
        return await driver.execute(record.uid_of(name), command, check.timeout)

    def _take_result(
        self, target: Target, check: Check, miss: str | None, age: float, took: float
    ) -> None:
        record, name, kind = self._task.record, target.name, target.kind
        if not target.applies_to(record) or name not in self._live():
            return  # The check or the program has changed meanwhile.
        self._remember(target, miss)
        if miss and check.command is not None:
            miss = miss.partition(": ")[0]
        before = record.readiness_of(name, kind)
        if target.on_trial:
            after = after_trial_probe(record, name, miss, age, kind)
        elif kind == "readiness":
            readiness = after_readiness_probe(before, check, miss)
            after = lifecycle.with_readiness(record, name, readiness, kind)
        else:
            readiness = after_probe(before, check, miss, age, took)
            after = record if readiness == before else lifecycle.probed(record, name, readiness)
        if after != record:
            self._task.record = after
            self._task.step()

    def _remember(self, target: Target, miss: str | None) -> None:
        """Keep a rejected check's failure while the old check passes, to explain a rollback."""
        key = target.name, target.kind
        last = self._last_misses.get(key)
        if miss or target.on_trial or not (last and last[0].on_trial):
            self._last_misses.pop(key, None)
        if miss and target.check and target.check.command and ": " in miss:
            self._last_misses[key] = target, miss
