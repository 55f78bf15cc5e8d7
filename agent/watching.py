"""Keeps one coroutine on the readiness of each program that needs one."""

import asyncio
import random
import time
from contextlib import suppress
from typing import Protocol

from ..schemas.manifest import Check
from .driver import DriverUnavailable
from .drivers import Drivers
from .launch import Site, listening_ports, render_command
from .lifecycle import PROVING_TIME, Part, Plan, Record, Seen, in_doubt_until, probed, program_uid
from .masking import Mask
from .probes import Bridge, probe_port
from .readiness import after_probe, pause_before_probe


class Watched(Protocol):
    record: Record
    mask: Mask

    def observe(self) -> Seen: ...

    def step(self) -> None: ...


class Watch:
    def __init__(self, task: Watched, site: Site, drivers: Drivers) -> None:
        self._task, self._site, self._drivers = task, site, drivers
        self._jobs: dict[Part, tuple[asyncio.Task[None], Check | None]] = {}
        self._doubt: asyncio.Task[None] | None = None

    def keep_up(self, group: asyncio.TaskGroup) -> None:
        record, live = self._task.record, self._live()
        for part, (job, check) in list(self._jobs.items()):
            if job.done() or part not in live or check != record.check(part):
                job.cancel()
                del self._jobs[part]
        for part in live.keys() - self._jobs.keys():
            check, seen = record.check(part), live[part]
            if check:
                checking = self._keep_checking(part, check, seen.started)
                self._jobs[part] = group.create_task(checking), check
            elif not record.progress(part).readiness.ready and seen.healthy is None:
                proving = self._step_at(seen.started + PROVING_TIME)
                self._jobs[part] = group.create_task(proving), None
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

    async def _keep_checking(self, part: Part, check: Check, started: float) -> None:
        progress = self._task.record.progress(part)
        if progress.readiness.ready and not progress.check_untried:
            # After an agent's restart, all probes at once could time out for no fault of theirs.
            await asyncio.sleep(random.uniform(0, check.interval.total_seconds()))
        while plan := self._task.record.plan:
            with suppress(DriverUnavailable):
                miss = await self._probe(part, check, plan)
                self._take_result(part, check, miss, time.monotonic() - started)
            readiness = self._task.record.progress(part).readiness
            await asyncio.sleep(pause_before_probe(readiness, check, time.monotonic() - started))

    async def _probe(self, part: Part, check: Check, plan: Plan) -> str | None:
        if check.command is None:
            bridged = plan.template.network_mode == "bridge" and self._task.observe().get(part)
            bridge = Bridge(bridged.pid, listening_ports(plan)) if bridged else None
            return await probe_port(check, self._site.address, plan.assignment.ports, bridge)
        record = self._task.record
        if not (driver := self._drivers.of(record, part)):
            raise DriverUnavailable("the Docker Engine does not answer")
        command = render_command(self._site, plan, check.command)
        miss = await driver.execute(program_uid(record.uid, part), command, check.timeout)
        return miss and self._task.mask.miss(miss)

    def _take_result(self, part: Part, check: Check, miss: str | None, age: float) -> None:
        record = self._task.record
        if record.check(part) != check or part not in self._live():
            return  # The result was overtaken.
        progress = record.progress(part)
        readiness = after_probe(progress.readiness, check, miss, age)
        if readiness != progress.readiness or progress.check_untried:
            self._task.record = probed(record, part, readiness)
            self._task.step()
