"""Storing again what nodes' receipts show the store to have forgotten: runs and their tasks."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from covey.bus.cache.view import View
from covey.controllers.dispatcher.reports import after_report
from covey.controllers.dispatcher.session import Session
from covey.controllers.domain.indexes import TasksBySlot, VersionsByOwner
from covey.controllers.domain.jobs.doubt import current_call
from covey.controllers.domain.jobs.indexes import RunsByJob
from covey.controllers.domain.jobs.outcomes import outcomes_of
from covey.controllers.domain.jobs.retention import ONE_OFFS_KEPT, beyond_history
from covey.controllers.domain.jobs.templates import spec_for_tasks
from covey.controllers.orchestration.orphans import is_orphan
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import (
    Desired,
    JobSpec,
    Metadata,
    Mode,
    Run,
    RunState,
    ServiceVersion,
    Task,
    TaskState,
    Trigger,
)
from covey.schemas.manifest.limits import MAX_REPLICAS
from covey.schemas.names import check_generated_name, check_name
from covey.schemas.objects.metadata import Owner, object_key
from covey.schemas.objects.receipts import Ticket
from covey.schemas.objects.run import RUN, RunSpec
from covey.schemas.objects.task import Slot, TaskSpec, TaskStatus
from covey.schemas.protocol import Assignment, Report, RunReceipt

_PER_DECISION = 500
_CALL_DELAY = timedelta(milliseconds=100)


class Recovery:
    """One decision about a node's receipts. Each leaves the session once the store accounts for it.

    The job orchestrator then finds the tasks in their slots, as if it had made them.
    """

    def __init__(self, view: View, session: Session, moment: Moment, era_began: datetime) -> None:
        self._view, self._session, self._moment, self._era_began = view, session, moment, era_began
        self._decision = Decision()
        self._runs: dict[str, tuple[Run, dict[Slot, RunState]] | None] = {}
        self._versions: set[str] = set()

    def decide(self) -> Decision:
        decision, receipts = self._decision, self._session.receipts
        if current_call(self._view, self._era_began) is None:  # It says whether anything was lost.
            decision.wake(self._moment.now + _CALL_DELAY)
            return decision
        for uid, receipt in list(islice(receipts.items(), _PER_DECISION)):
            if decision.full:
                break
            if not self._store(receipt):
                del receipts[uid]
        if receipts:
            decision.wake(self._moment.now)
        return decision

    def _store(self, receipt: RunReceipt) -> bool:
        """Returns whether it wrote anything."""
        assignment, final = receipt.assignment, receipt.final
        if (ticket := assignment.ticket) is None or not _is_valid(assignment, ticket):
            return False
        twin = self._view.get(Task, object_key(assignment.namespace, assignment.name))
        if twin and twin.node == self._session.node:
            if final and not twin.finished:  # The node may have freed it, and so reports nothing.
                self._decision.update(twin, status=self._status(twin.status, final))
            return bool(final and not twin.finished)
        if (final and final.unstarted) or (twin and twin.status.started_at):
            return False
        orphaned = Report(
            uid=assignment.uid, state=TaskState.ORPHANED, reason="the node no longer has the task"
        )
        report = final or self._session.reports.get(assignment.uid) or orphaned
        task = self._task(assignment, ticket, report)
        found = self._run(assignment, ticket, task)
        if not (found and self._is_news(task, found[1].get(task.slot))):
            return False
        if twin:  # The store has it from before it was placed here. It is made again next time.
            self._decision.delete(twin)
            return True
        self._ensure_version(found[0], task)
        self._decision.create(task)
        return True

    def _is_news(self, task: Task, outcome: RunState | None) -> bool:
        if outcome is RunState.SUCCEEDED:
            return False
        if outcome is RunState.FAILED and task.status.state is TaskState.FAILED:
            return False
        if outcome and task.status.state in (TaskState.ORPHANED, TaskState.STOPPED):
            return False
        in_slot = self._view.index(TasksBySlot)[task.owner_key, task.slot].values()
        # A wanted task that counts more starts has been told of this one.
        return all(_starts(other) <= _starts(task) for other in in_slot if other.wanted)

    def _run(
        self, assignment: Assignment, ticket: Ticket, task: Task
    ) -> tuple[Run, dict[Slot, RunState]] | None:
        """The task's run, which is rebuilt if need be. None if it is rightly gone."""
        key = object_key(assignment.namespace, assignment.service)
        if key not in self._runs:
            if run := self._view.get(Run, key):
                self._decision.guard(run, "status")
            elif run := self._rebuilt(assignment, ticket, task):
                self._decision.create(run)
            else:
                return None
            self._runs[key] = run, outcomes_of(run)
        found = self._runs[key]
        fits = found and found[0].metadata.uid == ticket.run_uid
        return found if found and fits and found[0].spec.due < self._era_began else None

    def _rebuilt(self, assignment: Assignment, ticket: Ticket, task: Task) -> Run | None:
        template = JobSpec(
            mode=Mode.GLOBAL if assignment.slot is None else Mode.REPLICATED,
            count=ticket.total,
            timeout=ticket.timeout,
            disconnect=ticket.disconnect,
        )
        run = Run(
            metadata=Metadata(
                name=assignment.service,
                namespace=assignment.namespace,
                uid=ticket.run_uid,
                owner=ticket.owner,
                created_at=ticket.due,
            ),
            spec=RunSpec(
                job=ticket.attempt.job,
                trigger=ticket.trigger,
                due=ticket.due,
                template=template,
                version=ticket.version,
                recovered=True,
            ),
        )
        recent = self._moment.now < ticket.due + ONE_OFFS_KEPT
        # Its versions outlast a run that was deleted, and the reaper may be deleting them just now.
        if ticket.due >= self._era_began or self._view.index(VersionsByOwner)[task.owner_key]:
            return None
        if run.metadata.owner is None or is_orphan(self._view, run):
            # The store may have lost its owner too. A peer can bring a hook's service back.
            hook = recent and ticket.trigger is Trigger.HOOK and self._after_rewind()
            worth_it = hook or not task.finished
            return replace(run, metadata=replace(run.metadata, owner=None)) if worth_it else None
        if not task.finished or ticket.trigger is Trigger.ONE_OFF:
            return run if recent or not task.finished else None
        stored = self._view.index(RunsByJob)[run.job_key].values()
        ended = [run, *(each for each in stored if each.finished)]
        return None if run in beyond_history(self._view, run.job_key, ended) else run

    def _after_rewind(self) -> bool:
        call = current_call(self._view, self._era_began)
        node = self._session.node
        return call is not None and (call.listening or node in call.unheard)

    def _ensure_version(self, run: Run, task: Task) -> None:
        """The node has the task's spec. One without programs stands in for it in the store."""
        if stored := self._view.get(ServiceVersion, task.version_key):
            self._decision.guard(stored, "metadata")
        elif task.version_key not in self._versions:
            self._versions.add(task.version_key)
            namespace, _, name = task.version_key.partition("/")
            metadata = self._moment.new_metadata(
                name, namespace, generation=task.spec.version, owner=task.metadata.owner
            )
            spec = spec_for_tasks(JobSpec(disconnect=run.spec.template.disconnect))
            self._decision.create(ServiceVersion(metadata=metadata, spec=spec))

    def _task(self, assignment: Assignment, ticket: Ticket, report: Report) -> Task:
        node = self._session.node
        return Task(
            metadata=Metadata(
                name=assignment.name,
                namespace=assignment.namespace,
                uid=assignment.uid,
                owner=Owner(kind=RUN, name=assignment.service, uid=ticket.run_uid),
                created_at=ticket.placement.at,
            ),
            spec=TaskSpec(
                service=assignment.service,
                slot=assignment.slot,
                node=node if assignment.slot is None else None,
                epoch=assignment.epoch,
                version=assignment.version,
                desired=Desired.RUNNING,
                attempt=replace(ticket.attempt, recovered=True, cut_short=None),
            ),
            placement=replace(ticket.placement, node=node, volumes={}),
            status=self._status(TaskStatus(state=TaskState.ASSIGNED), report),
        )

    def _status(self, status: TaskStatus, report: Report) -> TaskStatus:
        return after_report(status, report, self._moment.now)


def _starts(task: Task) -> int:
    return task.spec.attempt.starts if task.spec.attempt else 0


def _is_valid(assignment: Assignment, ticket: Ticket) -> bool:
    """What a node says becomes keys in the store."""
    try:
        for name in (assignment.namespace, ticket.attempt.job):
            check_name(name)
        for name in (assignment.name, assignment.service, assignment.uid, ticket.run_uid):
            check_generated_name(name)
    except ValueError:
        return False
    slot_fits = assignment.slot is None or 0 < assignment.slot <= ticket.total
    return slot_fits and ticket.total <= MAX_REPLICAS and assignment.version > 0
