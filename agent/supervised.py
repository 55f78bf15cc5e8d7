"""One task on this node: it brings the driver in line with the record, and reports the result."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import structlog

from ..schemas.manifest import Check, TaskTemplate
from ..schemas.protocol import Assignment, Report
from ..schemas.task import Cause, TaskState
from . import lifecycle
from .driver import Driver, DriverUnavailable, Observation
from .launch import Site, prepare, render_command
from .lifecycle import PROVING_TIME, Halt, Plan, Record
from .ports import HeldPort, held_ports
from .probes import probe_port
from .readiness import after_probe, pause_before_probe
from .records import Records
from .succession import Succession

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, kw_only=True)
class Surroundings:
    site: Site
    driver: Driver
    records: Records
    succession: Succession
    report: Callable[[Report], None]
    stepped: Callable[["SupervisedTask"], None]


class SupervisedTask:
    def __init__(self, around: Surroundings, record: Record, *, saved: bool) -> None:
        self.uid = record.uid
        self.record: Record = record
        self.report = Report(uid=record.uid, state=TaskState.STARTING)
        self.assigned = True
        self.leaving = False
        """It is on its way out, and may still have processes."""
        self._around = around
        self._saved: Record | None = record if saved else None
        # A record alone starts nothing: the task may have been called off since it was written.
        self._may_start = False
        self._start_given = False
        self._held_up = self._lacks_lease = False
        self._watcher: asyncio.Task[None] | None = None
        self._watched: Check | None = None

    def assign(self, assignment: Assignment, template: TaskTemplate) -> None:
        self.assigned = self._may_start = True
        self.record = lifecycle.updated(self.record, assignment, template)
        if assignment.started_before and not self.record.launched:
            self.record = replace(self.record, launched=not self._start_given)
        if not assignment.run:
            self.record = lifecycle.halted(self.record, Halt.ASKED)
        self.step()

    def unassign(self) -> None:
        self.assigned = False
        self.record = lifecycle.halted(self.record, Halt.ASKED)
        self.step()

    @property
    def renewable(self) -> bool:
        """One that was called off gets no lease to start on: its start may still be under way."""
        record = self.record
        return self._may_start and self.assigned and (record.launched or not record.halt)

    def renewed(self) -> None:
        if self._lacks_lease:
            self.step()

    def step(self) -> None:
        """Act on how things stand. It is safe at any time, whatever has or has not changed."""
        seen = self._around.driver.observe(self.uid)
        self._look_ahead(seen)
        if not self.record.final:
            self.record = self._settle(seen) if seen else self._settle_unseen()
        self._save()
        if not self.record.final:
            self._instruct(seen)
        report = lifecycle.current_report(self.record, seen, held_up=self._held_up)
        if report != self.report:
            self.report = report
            self._around.report(report)
        self.leaving = not self.record.final and bool(self.record.halt or (seen and seen.end))
        self._around.stepped(self)

    def watch(self, group: asyncio.TaskGroup) -> None:
        """Keep one coroutine on the task's readiness, for as long as that needs one."""
        record, seen = self.record, self._around.driver.observe(self.uid)
        live = seen and not (seen.end or record.halt or record.final)
        check = record.plan.template.check if record.plan else None
        if self._watcher and (self._watcher.done() or not live or check != self._watched):
            self._watcher.cancel()
            self._watcher = None
        if seen and live and not self._watcher and (check or not record.readiness.ready):
            job = self._keep_checking(check, seen.started) if check else self._prove(seen.started)
            self._watcher, self._watched = group.create_task(job), check

    def _look_ahead(self, seen: Observation | None) -> None:
        """Note what stands in the way of a start."""
        around, record = self._around, self.record
        self._held_up = self._lacks_lease = False
        if record.plan and not (seen or record.halt or record.final):
            self._held_up = around.succession.must_wait(record)
            self._lacks_lease = bool(record.plan.lease) and not around.driver.has_lease(self.uid)

    @property
    def _clear_to_start(self) -> bool:
        return self._may_start and not (self._held_up or self._lacks_lease)

    def _settle_unseen(self) -> Record:
        record = self.record
        if record.launched or record.plan is None:
            return lifecycle.ended(record, TaskState.ORPHANED, "the node no longer has the task")
        if self._start_given:
            return record
        if record.halt:
            return lifecycle.ended(record, TaskState.STOPPED, "it was never started")
        if self._clear_to_start and (held := self._held_ports()):
            return lifecycle.refused(record, held[0])
        return record

    def _settle(self, seen: Observation) -> Record:
        record = self.record
        if not seen.gone:
            return lifecycle.observed(record, seen, time.monotonic())
        final = lifecycle.final_report(record, seen)
        suspects = self._held_ports() if lifecycle.failed_starting_up(record, seen, final) else []
        if taken := next((port for port in suspects if port.dynamic), None):
            final = replace(final, cause=Cause.PORT_TAKEN, reason=str(taken))
        return replace(record, final=final)

    def _held_ports(self) -> list[HeldPort]:
        plan, address = self.record.plan, self._around.site.address
        return held_ports(plan.template.ports, plan.assignment.ports, address) if plan else []

    def _save(self) -> None:
        if self.record == self._saved:
            return
        try:
            self._around.records.save(self.record)
            self._saved = self.record
        except OSError as error:
            log.warning("cannot record a task", task=self.uid, error=str(error))
            if self._saved is None and not (self.record.final or self.record.launched):
                reason = f"the node cannot record the task: {error.strerror}"
                self.record = lifecycle.ended(self.record, TaskState.FAILED, reason, Cause.START)

    def _instruct(self, seen: Observation | None) -> None:
        driver, record, plan = self._around.driver, self.record, self.record.plan
        if seen and seen.end:
            return
        if plan and (seen or self._start_given):
            driver.configure(self.uid, plan.template.stop)
        if record.halt:
            # The delay lets clients move away, and only a ready task has any.
            serving = record.readiness.ready
            driver.stop(self.uid, plan.template.stop.delay if plan and serving else timedelta())
        elif plan and not seen and self._clear_to_start:
            self._start_given = True
            site, leased = self._around.site, plan.lease is not None
            driver.start(prepare(site, plan.assignment, plan.template, leased=leased))

    async def _prove(self, started: float) -> None:
        await asyncio.sleep(started + PROVING_TIME - time.monotonic())
        self.step()

    async def _keep_checking(self, check: Check, started: float) -> None:
        if self.record.readiness.ready and not self.record.check_untried:
            # After an agent's restart, all probes at once could time out for no fault of theirs.
            await asyncio.sleep(random.uniform(0, check.interval.total_seconds()))
        while plan := self.record.plan:
            with suppress(DriverUnavailable):
                miss = await self._probe(check, plan)
                self._take_result(check, miss, time.monotonic() - started)
            age = time.monotonic() - started
            await asyncio.sleep(pause_before_probe(self.record.readiness, check, age))

    async def _probe(self, check: Check, plan: Plan) -> str | None:
        site = self._around.site
        if check.command is None:
            return await probe_port(check, site.address, plan.assignment.ports)
        command = render_command(site, plan.assignment, check.command)
        return await self._around.driver.execute(self.uid, command, check.timeout)

    def _take_result(self, check: Check, miss: str | None, age: float) -> None:
        record, seen = self.record, self._around.driver.observe(self.uid)
        plan = record.plan
        if not plan or plan.template.check != check or record.halt or not seen or seen.end:
            return  # The result was overtaken.
        readiness = after_probe(record.readiness, check, miss, age)
        if readiness != record.readiness or record.check_untried:
            self.record = lifecycle.probed(record, plan, readiness)
            self.step()
