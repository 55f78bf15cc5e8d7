"""One task on this node: it brings the drivers in line with the record, and reports the result.

The main program starts first and stops first. Its sidecars run for as long as it does.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import structlog

from covey.agent.drivers.base import Driver, Observation
from covey.agent.health.monitor import Watch
from covey.agent.tasks import lifecycle, reports
from covey.agent.tasks.in_place import edited
from covey.agent.tasks.lifecycle import Halt, Part, Record, Seen, program_uid
from covey.agent.tasks.prepare import NO_ENGINE, Preparation, TaskDeps
from covey.agent.tasks.records import Records
from covey.schemas.manifest.models import ServiceSpec
from covey.schemas.objects.secrets import Contents
from covey.schemas.objects.task import Cause, TaskState
from covey.schemas.protocol import Assignment, Report

log = structlog.get_logger()


class Outlets(NamedTuple):
    """Where the results of each step go."""

    records: Records
    report: Callable[[Report], None]
    stepped: Callable[["SupervisedTask"], None]


class SupervisedTask:
    def __init__(
        self, around: TaskDeps, outlets: Outlets, record: Record, *, saved: Record | None
    ) -> None:
        """`saved` is what an earlier agent left on disk."""
        self.uid = record.uid
        self.record: Record = record
        self.report = Report(uid=record.uid, state=TaskState.STARTING)
        self.assigned = True
        self.leaving = False
        """It is on its way out, and may still have processes."""
        self.watch = Watch(self, around.site, around.drivers)
        self.preparation = Preparation(around, record, self.step)
        self._around, self._outlets = around, outlets
        self._saved = saved
        self._recovered = saved is not None
        self._repeatable = False
        """Its service would run it again after a failure."""
        self._given: set[Part] = set()

    def assign(self, assignment: Assignment, spec: ServiceSpec, contents: Contents | None) -> None:
        self.assigned, self.preparation.order = True, assignment
        self._repeatable = spec.restart.when != "never"
        self.record = record = edited(self.record, assignment.version, spec.task, self.observe())
        if contents:
            self.preparation.contents = {**contents, **self.preparation.contents}
        if assignment.started_before and not record.launched:
            self.record = replace(record, launched=None not in self._given)
        # A rewound store can place a task again, and would then advertise ports that it lacks.
        misplaced = record.plan and record.plan.assignment.ports != assignment.ports
        if misplaced or not assignment.wanted:
            self.record = lifecycle.halted(self.record, Halt.ASKED)
        self.step()
        unstarted = not (self._begun or self.record.final)
        if assignment.run and unstarted and self.uid not in self._around.ledger:
            self._around.ledger.request(self.uid)

    def unassign(self) -> None:
        self.assigned = False
        self.record = lifecycle.halted(self.record, Halt.ASKED)
        self.step()

    def entered(self, failure: OSError | None) -> None:
        """The ledger has taken the task, or has failed to."""
        if failure:
            self._cannot_record(failure, fatal=True)
        self.step()

    @property
    def out_of_sight(self) -> bool:
        """It may have containers from an earlier agent, and nothing is known of them yet."""
        drivers, needs_docker = self._around.drivers, self.preparation.needs_docker
        return self._recovered and needs_docker and not drivers.docker and drivers.engine.used

    @property
    def _begun(self) -> bool:
        return self.record.launched or bool(self._given or self.observe())

    def renewable(self) -> list[Part]:
        """One that is staged or called off gets no lease to start on: a start may be under way."""
        order = self.preparation.order
        if not (order and self.assigned) or (order.prepare and not self.record.launched):
            return []
        record, seen = self.record, self.observe()
        parts = [part for part in record.parts if part not in seen or not seen[part].gone]
        return [part for part in parts if part in seen or not record.halt]

    def renewed(self) -> None:
        if self.preparation.waits_briefly:
            self.step()

    def programs(self) -> Iterator[tuple[Part, Driver, str]]:
        """Those whose driver is there, each with its uid."""
        for part in self.record.parts:
            if driver := self._around.drivers.of(self.record, part):
                yield part, driver, program_uid(self.uid, part)

    def observe(self) -> Seen:
        seen = ((part, driver.observe(uid)) for part, driver, uid in self.programs())
        return {part: each for part, each in seen if each}

    def step(self) -> None:
        """Act on how things stand. It is safe at any time, whatever has or has not changed."""
        seen, self.preparation.obstacle = self.observe(), None
        if self.out_of_sight:
            self.preparation.obstacle = NO_ENGINE
        elif not self.record.final:
            self.record = self._settle(seen)
        self._save()
        if self.record.final:
            self.preparation.abandon()
            self._around.provisions.withdraw(self.uid)
        self._instruct(seen)
        if (report := self._report(seen)) != self.report:
            self.report = report
            self._outlets.report(report)
        ending = bool(self.record.halt) or any(each.end for each in seen.values())
        self.leaving = ending and not self.record.final
        self._outlets.stepped(self)

    def _report(self, seen: Seen) -> Report:
        record, preparation = self.record, self.preparation
        report = reports.current_report(record, seen, preparation.obstacle or "")
        if report.state is not TaskState.STARTING:
            return report
        if self.out_of_sight and record.launched:
            running = TaskState.RUNNING
            return replace(report, state=running, version=record.version, rejected=record.rejected)
        orders = preparation.order, record.plan and record.plan.assignment
        staged = any(order and order.prepare for order in orders)
        prepared = staged and preparation.prepared and not record.halt
        return replace(report, prepared=prepared, images=preparation.images or None)

    def _settle(self, seen: Seen) -> Record:
        record = lifecycle.observed(self.record, seen, time.monotonic())
        main, lost = seen.get(None), record.launched or record.plan is None
        if main.gone if main else lost:
            on_their_way = self._given - {None, *seen, *record.sidecars}
            if on_their_way or not all(each.gone for each in seen.values()):
                return record
            if main is None:
                reason = "the node no longer has the task"
                return lifecycle.ended(record, TaskState.ORPHANED, reason)
            return self._conclude(record, seen)
        if record.halt and not (main or self._given):
            return lifecycle.ended(record, TaskState.STOPPED, "it was never started")
        if record.plan and not record.halt and self._due(record, seen):
            begun = bool(seen or self._given)
            return self.preparation.advance(record, record.plan, seen, begun=begun)
        return record

    def _conclude(self, record: Record, seen: Seen) -> Record:
        final = reports.final_report(record, seen)
        if record.plan and reports.may_have_lost_a_port(record, seen, final):
            suspects = self.preparation.held_ports(record.plan)
            if taken := next((port for port in suspects if port.dynamic), None):
                final = replace(final, cause=Cause.PORT_TAKEN, reason=str(taken))
        record = replace(record, final=final)
        suspect = reports.may_have_lacked_room(record, seen, final, repeatable=self._repeatable)
        return reports.blamed_on_disk(record) if suspect and self._around.disk.look() else record

    @staticmethod
    def _due(record: Record, seen: Seen) -> list[Part]:
        """The programs whose turn it is to start."""
        main = seen.get(None)
        if main is None:
            return [] if record.launched else [None]
        if main.pid is None or main.end:
            return []
        return [part for part in record.parts if part not in seen and part not in record.sidecars]

    def _save(self) -> None:
        if self.record == self._saved:
            return
        try:
            self._outlets.records.save(self.record)
            self._saved = self.record
        except OSError as error:
            self._cannot_record(error, fatal=self._saved is None)

    def _cannot_record(self, error: OSError, *, fatal: bool) -> None:
        """A task that has begun is managed from memory."""
        log.warning("cannot record a task", task=self.uid, error=str(error))
        self._around.disk.refused(error)
        if fatal and not (self.record.final or self._begun):
            reason = f"the node cannot record the task: {error.strerror}"
            self.record = lifecycle.ended(self.record, TaskState.FAILED, reason, Cause.NODE)

    def _instruct(self, seen: Seen) -> None:
        record, plan = self.record, self.record.plan
        due = [] if record.halt or record.final else self._due(record, seen)
        for part, driver, uid in self.programs():
            now = seen.get(part)
            if now and (now.end or now.gone):
                continue
            begun = now or (part in self._given and not record.final)
            if plan and begun:
                driver.configure(uid, plan.template.stop)
            if begun and (delay := self._stop_delay(part, seen.get(None))) is not None:
                driver.stop(uid, delay)
            elif plan and part in due and (launch := self.preparation.launch(part)):
                self._given.add(part)
                driver.start(replace(launch, stop=plan.template.stop))

    def _stop_delay(self, part: Part, main: Observation | None) -> timedelta | None:
        """None unless it is this program's turn to stop."""
        record, plan = self.record, self.record.plan
        if record.final:
            return timedelta()  # It turned up after the task was given up for lost.
        if part:
            return timedelta() if (main.gone if main else not self.out_of_sight) else None
        if not record.halt:
            return None
        # The delay lets clients move away, and only a ready task has any.
        return plan.template.stop.delay if plan and record.ready else timedelta()
