"""Keeps one coroutine on the readiness of each program that needs one, and on each new check."""

import asyncio
import random
import time
from contextlib import suppress
from typing import NamedTuple, Protocol

from covey.agent.drivers.base import DriverUnavailable
from covey.agent.drivers.registry import Drivers
from covey.agent.health.probes import Bridge, probe_port
from covey.agent.health.readiness import after_probe, pause_before_probe
from covey.agent.tasks.in_place import tried
from covey.agent.tasks.launch import NodeContext, check_address, listening_ports, render_command
from covey.agent.tasks.lifecycle import (
    PROVING_TIME,
    Part,
    Record,
    Seen,
    TaskConfig,
    in_doubt_until,
    probed,
    program_uid,
)
from covey.schemas.manifest.models import Check


class Watched(Protocol):
    record: Record

    def observe(self) -> Seen: ...

    def step(self) -> None: ...


class Job(NamedTuple):
    part: Part
    check: Check | None
    """Without one, the program proves itself by staying up."""
    on_trial: bool = False

    def applies_to(self, record: Record) -> bool:
        return self.check == (record.trial_check if self.on_trial else record.check)(self.part)


class Watch:
    def __init__(self, task: Watched, site: NodeContext, drivers: Drivers) -> None:
        self._task, self._site, self._drivers = task, site, drivers
        self._jobs: dict[Job, asyncio.Task[None]] = {}
        self._doubt: asyncio.Task[None] | None = None
        self._last_misses: dict[Part, tuple[Job, str]] = {}
        """Each with what the command printed. That may hold a secret, so no report has it."""

    def check_output(self, part: Part) -> str | None:
        """What the program's check said when it last missed, unless it has passed since."""
        record, seen = self._task.record, self._task.observe().get(part)
        if not record.check(part) and seen and seen.unhealthy:
            return seen.unhealthy
        return self._last_misses[part][1] if part in self._last_misses else None

    def keep_up(self, group: asyncio.TaskGroup) -> None:
        record, live = self._task.record, self._live()
        wanted = [Job(part, record.check(part)) for part in live]
        wanted += (Job(part, new, True) for part in live if (new := record.trial_check(part)))
        for job, running in list(self._jobs.items()):
            if running.done() or job not in wanted:
                running.cancel()
                del self._jobs[job]
        for job in (job for job in wanted if job not in self._jobs):
            seen = live[job.part]
            if job.check:
                checking = self._keep_checking(job, job.check, seen.started)
                self._jobs[job] = group.create_task(checking)
            elif not record.progress(job.part).readiness.ready and seen.healthy is None:
                self._jobs[job] = group.create_task(self._step_at(seen.started + PROVING_TIME))
        until = in_doubt_until(record, self._task.observe()) if live else 0
        if until and (self._doubt is None or self._doubt.done()):
            self._doubt = group.create_task(self._step_at(until))

    def _live(self) -> Seen:
        if self._task.record.halt or self._task.record.final:
            return {}
        seen = self._task.observe()
        if None not in seen or seen[None].end:
            return {}
        return {part: each for part, each in seen.items() if each.pid is not None and not each.end}

    async def _step_at(self, moment: float) -> None:
        while (left := moment - time.monotonic()) > 0:  # noqa: ASYNC110 - timers can be early
            await asyncio.sleep(left)
        self._task.step()

    async def _keep_checking(self, job: Job, check: Check, started: float) -> None:
        if not job.on_trial and self._task.record.progress(job.part).readiness.ready:
            # After an agent's restart, all probes at once could time out for no fault of theirs.
            await asyncio.sleep(random.uniform(0, check.interval.total_seconds()))
        while plan := self._task.record.plan:
            with suppress(DriverUnavailable):
                miss = await self._probe(job.part, check, plan)
                self._take_result(job, check, miss, time.monotonic() - started)
            record = self._task.record
            trial = record.trial(job.part) if job.on_trial else None
            readiness = trial or record.progress(job.part).readiness
            await asyncio.sleep(pause_before_probe(readiness, check, time.monotonic() - started))

    async def _probe(self, part: Part, check: Check, plan: TaskConfig) -> str | None:
        if check.command is None:
            bridged = plan.template.network_mode == "bridge" and self._task.observe().get(part)
            bridge = Bridge(bridged.pid, listening_ports(plan)) if bridged else None
            address = check_address(self._site, plan, check)
            return await probe_port(check, address, plan.assignment.ports, bridge)
        record = self._task.record
        if not (driver := self._drivers.of(record, part)):
            raise DriverUnavailable("the Docker Engine does not answer")
        command = render_command(self._site, plan, check.command)
        return await driver.execute(program_uid(record.uid, part), command, check.timeout)

    def _take_result(self, job: Job, check: Check, miss: str | None, age: float) -> None:
        record, part = self._task.record, job.part
        if not job.applies_to(record) or part not in self._live():
            return  # The result was overtaken.
        self._remember(job, miss)
        if miss and check.command is not None:
            miss = miss.partition(": ")[0]
        if job.on_trial:
            after = tried(record, part, miss, age)
        else:
            before = record.progress(part).readiness
            readiness = after_probe(before, check, miss, age)
            after = record if readiness == before else probed(record, part, readiness)
        if after != record:
            self._task.record = after
            self._task.step()

    def _remember(self, job: Job, miss: str | None) -> None:
        """A rejected check's miss outlasts the earlier one's passes, to explain a rollback."""
        last = self._last_misses.get(job.part)
        if miss or job.on_trial or not (last and last[0].on_trial):
            self._last_misses.pop(job.part, None)
        if miss and job.check and job.check.command and ": " in miss:
            self._last_misses[job.part] = job, miss
