"""One task on this node: it brings the drivers in line with the record, and reports the result.

Its init steps run one after another. Then the main program starts, and its sidecars run for as
long as it does.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta

import structlog

from covey.agent.drivers.base import Driver, Observation
from covey.agent.drivers.shared.leases import lease_clock
from covey.agent.health.monitor import HealthMonitor
from covey.agent.tasks import lifecycle, reports, timeouts
from covey.agent.tasks.attachment import reported
from covey.agent.tasks.in_place import edited
from covey.agent.tasks.lifecycle import Observations
from covey.agent.tasks.prepare import NO_ENGINE, Preparation, TaskDeps
from covey.agent.tasks.task_record import ProgramName, StopReason, TaskRecord
from covey.schemas.objects.secrets import SecretValues
from covey.schemas.objects.task import Cause, TaskState
from covey.schemas.objects.template_spec import TemplateSpec
from covey.schemas.protocol import Assignment, Report

log = structlog.get_logger()


class SupervisedTask:
    def __init__(
        self,
        deps: TaskDeps,
        record: TaskRecord,
        saved: TaskRecord | None,
        stepped: Callable[["SupervisedTask"], None],
    ) -> None:
        """`saved` is what an earlier agent left on disk."""
        self.uid = record.uid
        self.record: TaskRecord = record
        self.report = Report(uid=record.uid, state=TaskState.STARTING)
        self.assigned = True
        self.leaving = False
        """The task is ending, and may still have processes."""
        self.health = HealthMonitor(self, deps.node, deps.drivers)
        self.preparation = Preparation(deps, record, self.step)
        self._deps, self._saved, self._stepped = deps, saved, stepped
        self._recovered = saved is not None
        self._inherited_start = record.uid in deps.records.ledger
        """An earlier agent may have asked a driver to start it."""
        self._repeatable = False
        """Its template spec allows running it again after a failure."""
        self._started: set[ProgramName] = set()

    def assign(
        self, assignment: Assignment, spec: TemplateSpec, secrets: SecretValues | None
    ) -> None:
        self.assigned, self.preparation.assignment = True, assignment
        self.preparation.network.latest = assignment, spec.task
        self._repeatable = spec.restart.when != "never"
        self.record = record = edited(self.record, assignment.version, spec.task, self.observe())
        if secrets:
            self.preparation.secrets = {**secrets, **self.preparation.secrets}
        if assignment.started_before and not record.launched:
            self.record = replace(record, launched=None not in self._started)
        # A rewound store can place a task again, and would then advertise ports that it lacks.
        misplaced = record.config and record.config.assignment.ports != assignment.ports
        if misplaced or not assignment.wanted:
            self.record = lifecycle.stopping(self.record, StopReason.ASKED)
        self.step()
        unstarted = not (self._begun or self.record.final)
        if assignment.run and unstarted and self.uid not in self._deps.records.ledger:
            self._deps.records.ledger.request(self.uid)

    @property
    def abandoned(self) -> bool:
        """Whether the store has forgotten the task, or has stopped waiting for its end."""
        latest = self.preparation.assignment
        return not self.assigned or bool(latest and latest.orphaned)

    def unassign(self) -> None:
        self.assigned = False
        self.record = lifecycle.stopping(self.record, StopReason.ASKED)
        self.step()

    def ledger_written(self, failure: OSError | None) -> None:
        """Continue now that the ledger has recorded the task, or has failed to."""
        if failure:
            self._cannot_record(failure, fatal=True)
        self.step()

    @property
    def awaits_docker(self) -> bool:
        """Whether it may have containers from an earlier agent, of which nothing is known yet."""
        drivers, needs_docker = self._deps.drivers, self.preparation.needs_docker
        return self._recovered and needs_docker and not drivers.docker and drivers.engine.used

    @property
    def _begun(self) -> bool:
        return bool(self.record.begun or self._started or self.observe())

    def renewable(self) -> list[ProgramName]:
        """Return the programs whose leases to renew.

        A staged or cancelled task gets no lease to start on, since a start may be under way.
        """
        assignment = self.preparation.assignment
        if not (assignment and self.assigned) or (assignment.prepare and not self.record.launched):
            return []
        record, seen = self.record, self.observe()
        programs = [name for name in record.programs if name not in seen or not seen[name].gone]
        return [name for name in programs if name in seen or not record.stop_reason]

    def programs(self) -> Iterator[tuple[ProgramName, Driver, str]]:
        """Yield the programs whose driver is available, each with its uid."""
        for name in self.record.programs:
            if driver := self._deps.drivers.of(self.record, name):
                yield name, driver, self.record.uid_of(name)

    def observe(self) -> Observations:
        seen = ((name, driver.observe(uid)) for name, driver, uid in self.programs())
        return {name: each for name, each in seen if each}

    def step(self) -> None:
        """Reconcile the task. It is safe to call at any time, whatever has or has not changed."""
        seen, self.preparation.waiting_reason = self.observe(), None
        if self.awaits_docker:
            self.preparation.waiting_reason = NO_ENGINE
        elif not self.record.final:
            self.record = self._with_unstarted(self._next_record(seen), seen)
        self._save()
        self.preparation.network.announce(self.record)
        if self.record.final:
            self.preparation.abandon()
            self._deps.mounts.remove_files(self.uid)
        self._drive(seen)
        if (report := self._report(seen)) != self.report:
            self.report = report
            self._deps.report(report)
        self.leaving = lifecycle.is_ending(self.record, seen) and not self.record.final
        self._stepped(self)

    def _report(self, seen: Observations) -> Report:
        record, preparation = self.record, self.preparation
        report = reports.current_report(record, seen, preparation.waiting_reason or "")
        if report.state is TaskState.STARTING and self.awaits_docker and record.launched:
            state, version = TaskState.RUNNING, record.version
            report = replace(report, state=state, version=version, rejected=record.rejected)
        # The table has no use for it sooner, and each new report costs three commits.
        if report.state is TaskState.RUNNING and record.attachment and record.config:
            return replace(report, network=reported(record.attachment, record.config))
        if report.state is not TaskState.STARTING:
            return report
        assignments = preparation.assignment, record.config and record.config.assignment
        staged = any(assignment and assignment.prepare for assignment in assignments)
        prepared = staged and preparation.prepared and not record.stop_reason
        return replace(report, prepared=prepared, images=preparation.images or None)

    def _next_record(self, seen: Observations) -> TaskRecord:
        now = time.monotonic()
        record = lifecycle.observed(timeouts.enforced(self.record, seen, now), seen, now)
        record = self.preparation.network.updated(record)
        main, lost = seen.get(None), record.launched or record.config is None
        if main.gone if main else lost or record.stop_reason:
            on_their_way = self._started - {*seen, *record.begun}
            if on_their_way or not all(each.gone for each in seen.values()):
                return record
            return (
                self._finish(record, seen) if main else self._finish_early(record, seen, lost=lost)
            )
        if record.config and not record.stop_reason and lifecycle.due_programs(record, seen):
            begun = bool(seen or self._started)
            return self.preparation.advance(record, record.config, seen, begun=begun)
        return record

    def _finish_early(self, record: TaskRecord, seen: Observations, *, lost: bool) -> TaskRecord:
        """End a task whose driver has no main program."""
        if lost:
            return lifecycle.ended(record, TaskState.ORPHANED, "the node no longer has the task")
        if record.steps_begun:
            return self._finish(replace(record, culprit=record.steps_begun[-1]), seen)
        if record.stop_reason is StopReason.NETWORK:
            return lifecycle.ended(record, TaskState.FAILED, reports.STRANDED, Cause.NODE)
        return lifecycle.ended(record, TaskState.STOPPED, "it was never started")

    def _with_unstarted(self, record: TaskRecord, seen: Observations) -> TaskRecord:
        in_doubt = self._inherited_start or not self._started <= seen.keys()
        if record.final and reports.never_began(record, seen, in_doubt=in_doubt):
            return replace(record, final=replace(record.final, unstarted=True))
        return record

    def _finish(self, record: TaskRecord, seen: Observations) -> TaskRecord:
        final = reports.final_report(record, seen)
        if record.config and reports.may_have_lost_a_port(record, seen, final):
            suspects = self.preparation.held_ports(record, record.config)
            if taken := next((port for port in suspects if port.dynamic), None):
                final = replace(final, cause=Cause.PORT_TAKEN, reason=str(taken))
        record = replace(record, final=final)
        suspect = reports.may_have_lacked_space(record, seen, final, repeatable=self._repeatable)
        return reports.blamed_on_disk(record) if suspect and self._deps.disk.check() else record

    def _save(self) -> None:
        if self.record == self._saved:
            return
        try:
            self._deps.records.save(self.record)
            self._saved = self.record
        except OSError as error:
            # An attachment that only memory holds would be removed by the next agent.
            saved = self._saved
            self._cannot_record(
                error, fatal=not saved or saved.attachment != self.record.attachment
            )

    def _cannot_record(self, error: OSError, *, fatal: bool) -> None:
        """Report a failed write. A task that has begun is managed from memory."""
        log.warning("cannot record a task", task=self.uid, error=str(error))
        self._deps.disk.write_failed(error)
        if fatal and not (self.record.final or self._begun):
            reason = f"the node cannot record the task: {error.strerror}"
            record = lifecycle.ended(self.record, TaskState.FAILED, reason, Cause.NODE)
            self.record = self._with_unstarted(record, {})

    def _drive(self, seen: Observations) -> None:
        record, config = self.record, self.record.config
        due = [] if record.stop_reason or record.final else lifecycle.due_programs(record, seen)
        for name, driver, uid in self.programs():
            now = seen.get(name)
            if now and (now.end or now.gone):
                continue
            begun = now or (name in self._started and not record.final)
            if config and begun:
                driver.configure(uid, config.template.stop)
                self._lease_until_deadline(name, driver, seen)
            if begun and (delay := self._stop_delay(name, seen.get(None))) is not None:
                driver.stop(uid, delay)
            elif config and name in due and (launch := self.preparation.launch(name)):
                self._started.add(name)
                leased = launch.leased or self._lease_until_deadline(name, driver, seen)
                driver.start(replace(launch, stop=config.template.stop, leased=leased))

    def _lease_until_deadline(self, name: ProgramName, driver: Driver, seen: Observations) -> bool:
        """Have a program time out even if the agent dies. Return whether it has such a lease."""
        uid = self.record.uid_of(name)
        if (seconds := timeouts.lease_time(self.record, seen, name, time.monotonic())) is None:
            return False
        driver.renew({uid: lease_clock() + seconds})
        return driver.has_lease(uid)

    def _stop_delay(self, name: ProgramName, main: Observation | None) -> timedelta | None:
        """Return the program's stop delay, or None if it is not its turn to stop."""
        record, config = self.record, self.record.config
        if record.final:
            return timedelta()  # It appeared after the task was declared lost.
        if name in record.init_steps:
            return timedelta() if record.stop_reason or record.launched else None
        if name:
            return timedelta() if (main.gone if main else not self.awaits_docker) else None
        if not record.stop_reason:
            return None
        # The delay lets clients move away, and only a ready task has any.
        serves = record.ready and not record.ticket
        return config.template.stop.delay if config and serves else timedelta()
