"""One task on this node: it brings the drivers in line with the record, and reports the result.

The main program starts first and stops first. Its sidecars run for as long as it does.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

import structlog

from ..schemas.abilities import drivers_needed
from ..schemas.contents import Contents, keys_used, spoken
from ..schemas.manifest import TaskTemplate
from ..schemas.protocol import Assignment, Report
from ..schemas.task import Cause, TaskState
from . import lifecycle, reports
from .driver import Driver, Launch, Observation, Unstartable
from .drivers import Drivers
from .launch import Site, prepare, require_allowed
from .lifecycle import Halt, Part, Plan, Record, Seen, program_uid
from .masking import Mask
from .ports import HeldPort, held_ports
from .provisions import Provisions
from .records import Records
from .succession import Succession
from .watching import Watch

log = structlog.get_logger()

NO_ENGINE = "waiting for the Docker Engine"
_NO_LEASE = ""
"""It comes with the next heartbeat, so it is not worth a report."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Surroundings:
    site: Site
    drivers: Drivers
    records: Records
    provisions: Provisions
    succession: Succession
    report: Callable[[Report], None]
    stepped: Callable[["SupervisedTask"], None]


class SupervisedTask:
    def __init__(self, around: Surroundings, record: Record, *, saved: Record | None) -> None:
        """`saved` is what an earlier agent left on disk."""
        self.uid = record.uid
        self.record: Record = record
        self.report = Report(uid=record.uid, state=TaskState.STARTING)
        self.assigned = True
        self.leaving = False
        """It is on its way out, and may still have processes."""
        template = record.plan and record.plan.template
        self.mask = Mask(template, None)
        self.watch = Watch(self, around.site, around.drivers)
        self._around = around
        self._saved = saved
        self._recovered = saved is not None
        self._needs_docker = bool(template and "docker" in drivers_needed(template))
        # A record alone starts nothing: the task may have been called off since it was written.
        self._may_start = False
        self._called_off = False
        self._given: set[Part] = set()
        self._contents: Contents = {}
        self._launches: dict[Part, Launch] = {}
        self._obstacle: str | None = None

    def assign(
        self, assignment: Assignment, template: TaskTemplate, contents: Contents | None
    ) -> None:
        self.assigned = self._may_start = True
        self.record = record = lifecycle.updated(self.record, assignment, template)
        if contents and record.plan and not record.final:
            # Those that it was started with stay: they are the ones that it can print.
            self._contents = {**contents, **self._contents}
            self.mask = Mask(record.plan.template, self._contents)
        if assignment.started_before and not record.launched:
            self.record = replace(record, launched=None not in self._given)
        # A rewound store can place a task again, and would then advertise ports that it lacks.
        misplaced = record.plan and record.plan.assignment.ports != assignment.ports
        if misplaced or not assignment.run:
            self._called_off = True
            self.record = lifecycle.halted(self.record, Halt.ASKED)
        self.step()

    def unassign(self) -> None:
        self.assigned = False
        plan, final = self.record.plan, self.record.final
        # An outage of the store ends `fence` tasks, so the store may never have heard of that.
        meant_to_run = final.cause is Cause.FENCED if final else not self.record.halt
        if plan and meant_to_run and not self._called_off:
            self._around.provisions.forgotten.note(plan.assignment)
        self.record = lifecycle.halted(self.record, Halt.ASKED)
        self.step()

    @property
    def out_of_sight(self) -> bool:
        """It may have containers from an earlier agent, and nothing is known of them yet."""
        drivers = self._around.drivers
        return self._recovered and self._needs_docker and not drivers.docker and drivers.engine.used

    def renewable(self) -> list[Part]:
        """One that was called off gets no lease to start on: its start may still be under way."""
        if not (self._may_start and self.assigned):
            return []
        record, seen = self.record, self.observe()
        parts = [part for part in record.parts if part not in seen or not seen[part].gone]
        return [part for part in parts if part in seen or not record.halt]

    def renewed(self) -> None:
        if self._obstacle == _NO_LEASE:
            self.step()

    def programs(self) -> Iterator[tuple[Part, Driver, str]]:
        """Those whose driver is there, each with its uid."""
        for part in self.record.parts:
            if driver := self._around.drivers.of(self.record, part):
                yield part, driver, program_uid(self.uid, part)

    def observe(self) -> Seen:
        seen = ((part, driver.observe(uid)) for part, driver, uid in self.programs())
        return {part: self.mask.observation(each) for part, each in seen if each}

    def step(self) -> None:
        """Act on how things stand. It is safe at any time, whatever has or has not changed."""
        seen, self._obstacle = self.observe(), None
        if self.out_of_sight:
            self._obstacle = NO_ENGINE
        elif not self.record.final:
            self.record = self._settle(seen)
        self._save()
        if self.record.final:
            self._contents, self._launches, self.mask = {}, {}, Mask(None, None)
            self._around.provisions.withdraw(self.uid)
        self._instruct(seen)
        report = reports.current_report(self.record, seen, self._obstacle or "")
        if self.out_of_sight and self.record.launched and not self.record.final:
            report = replace(report, state=TaskState.RUNNING, version=self.record.version)
        if report != self.report:
            self.report = report
            self._around.report(report)
        ending = bool(self.record.halt) or any(each.end for each in seen.values())
        self.leaving = ending and not self.record.final
        self._around.stepped(self)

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
            return self._get_ready(record, record.plan, seen)
        return record

    def _conclude(self, record: Record, seen: Seen) -> Record:
        final = reports.final_report(record, seen)
        suspects = self._held_ports() if reports.may_have_lost_a_port(record, seen, final) else []
        if taken := next((port for port in suspects if port.dynamic), None):
            final = replace(final, cause=Cause.PORT_TAKEN, reason=str(taken))
        return replace(record, final=final)

    @staticmethod
    def _due(record: Record, seen: Seen) -> list[Part]:
        """The programs whose turn it is to start."""
        main = seen.get(None)
        if main is None:
            return [] if record.launched else [None]
        if main.pid is None or main.end:
            return []
        return [part for part in record.parts if part not in seen and part not in record.sidecars]

    def _get_ready(self, record: Record, plan: Plan, seen: Seen) -> Record:
        """Work out every program's launch before the first starts, so none starts in vain."""
        around, first = self._around, not (seen or self._given)
        part: Part = None
        try:
            if first:
                require_allowed(around.site, plan)
                if self._needs_docker and around.drivers.engine.off:
                    raise Unstartable(f"Docker is turned off on {around.site.node}", Cause.DRIVER)
            self._obstacle = self._find_obstacle(record, plan, seen)
            if self._obstacle is not None or not self._may_start:
                return record
            if first and (held := self._held_ports()):
                return lifecycle.refused(record, held[0])
            for part, program in plan.template.programs.items():
                if part not in seen and part not in self._launches:
                    contents = self._contents
                    mounts = around.provisions.mounts(plan.assignment, program, contents)
                    self._launches[part] = prepare(around.site, plan, part, contents, mounts)
        except Unstartable as error:
            reason = reports.about(part, str(error))
            if first:
                return lifecycle.ended(record, TaskState.FAILED, reason, error.cause)
            return lifecycle.gave_up(record, part, str(error))
        return record

    def _find_obstacle(self, record: Record, plan: Plan, seen: Seen) -> str | None:
        drivers = self._around.drivers
        if self._needs_docker and not drivers.docker:
            drivers.want_docker()
            return NO_ENGINE
        if not seen and self._around.succession.must_wait(record):
            return "waiting for an earlier task of its slot to exit"
        for key in keys_used(plan.template):
            if key not in self._contents:
                return f"waiting for {spoken(key)}"
        unseen = ((driver, uid) for part, driver, uid in self.programs() if part not in seen)
        if plan.lease and not all(driver.has_lease(uid) for driver, uid in unseen):
            return _NO_LEASE
        return None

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

    def _instruct(self, seen: Seen) -> None:
        record, plan = self.record, self.record.plan
        may_start = self._may_start and self._obstacle is None and not (record.halt or record.final)
        due = self._due(record, seen) if may_start else []
        for part, driver, uid in self.programs():
            now = seen.get(part)
            if now and (now.end or now.gone):
                continue
            begun = now or (part in self._given and not record.final)
            if plan and begun:
                driver.configure(uid, plan.template.stop)
            if begun and (delay := self._stop_delay(part, seen.get(None))) is not None:
                driver.stop(uid, delay)
            elif plan and part in due and part in self._launches:
                self._given.add(part)
                driver.start(replace(self._launches[part], stop=plan.template.stop))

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
