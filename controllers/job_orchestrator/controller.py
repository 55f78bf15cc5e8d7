"""The job orchestrator's loop: which runs a change concerns, and what it stores for one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from covey.bus.cache.interest import Interest
from covey.bus.cache.view import Change, Index, View, add_or_discard
from covey.controllers.domain.indexes import grouping
from covey.controllers.domain.jobs.indexes import ActiveRuns, TasksByRun
from covey.controllers.job_orchestrator.overlap import may_supersede
from covey.controllers.job_orchestrator.run import next_status
from covey.controllers.orchestration.orphans import stop_orphans
from covey.controllers.runtime.controller import Controller
from covey.controllers.runtime.decision import BATCH_OBJECTS, Decision, Moment
from covey.controllers.runtime.wiring import Wiring
from covey.schemas import (
    Config,
    Deployment,
    Desired,
    Job,
    Node,
    Run,
    RunState,
    Secret,
    Service,
    ServiceVersion,
    Task,
    Trigger,
    Volume,
)
from covey.schemas.objects.job import JobStatus, RunSummary
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.receipts import ReceiptCall
from covey.schemas.objects.secrets import ContentRevision, HeldKeys
from covey.schemas.objects.service import ImagePins

_ActiveByOwner = grouping(
    Run,
    lambda run: run.metadata.owner_uid if run.spec.trigger.of_a_job and not run.finished else None,
)


class RunKey(NamedTuple):
    key: str
    uid: str
    """A deleted run's tasks are still to be stopped when another run has taken its name."""


class _Unbegun(Index):
    """By the key of a job or a service, the runs that have not begun and may be waiting for it."""

    kinds = (Run,)

    def __init__(self) -> None:
        self._of: dict[str, set[RunKey]] = {}

    def __getitem__(self, key: str) -> list[RunKey]:
        return sorted(self._of.get(key, ()))

    def update(self, old: Run | None, new: Run | None) -> None:
        for run, step in ((old, -1), (new, +1)):
            if run and not (run.finished or run.status.version):
                template = run.spec.template
                for name in filter(None, {run.spec.job, template.from_, *template.depends_on}):
                    key = object_key(run.metadata.namespace, name)
                    add_or_discard(self._of, key, _key_of(run), step)


class JobOrchestrator(Controller[RunKey]):
    name = "job-orchestrator"
    watches = (
        *(Run, Job, Task, Node, ReceiptCall, Service, Deployment, ServiceVersion, ImagePins),
        *(Secret, Config, ContentRevision, HeldKeys, Volume),
    )

    def interest(self, task: Task) -> Interest:
        return Interest.EVERYTHING if task.spec.attempt else Interest.END

    def keys(self, view: View) -> Iterator[RunKey]:
        yield from map(_key_of, view.all(Run).values())
        for tasks in view.index(TasksByRun).groups.values():
            yield _run_of(next(iter(tasks.values())))

    def wiring(self) -> Wiring[RunKey]:
        return (
            Wiring[RunKey]()
            .watches(Run, keys=_after_run)
            .watches(Task, keys=_after_task)
            .watches(Job, Service, Deployment, keys=_after_owner)
            .watches(Node, ReceiptCall, keys=_all_active)
        )

    def reconcile(self, view: View, key: RunKey, moment: Moment) -> Decision:
        decision, run = Decision(), view.get(Run, key.key)
        if run is None or run.metadata.uid != key.uid:
            tasks = view.index(TasksByRun)[key.uid].values()
            left = (task for task in tasks if task.spec.desired is not Desired.REMOVE)
            stop_orphans(view, islice(left, BATCH_OBJECTS), decision, moment.now)
            return decision
        decision.guard(run, "spec")  # Nothing starts once a cancellation is stored.
        updated = decision.update(run, status=next_status(view, run, decision, moment))
        job = view.get(Job, run.job_key)
        if job and job.as_owner == run.metadata.owner and run.spec.trigger.of_a_job:
            decision.update(job, status=_job_status(view, job, run, updated))
        return decision


def _job_status(view: View, job: Job, old: Run, new: Run) -> JobStatus:
    """It changes in the commit that ends a run, so no outcome is counted twice or lost."""
    active = len(view.index(_ActiveByOwner)[job.metadata.uid]) + old.finished - new.finished
    status = replace(job.status, active=active)
    state, at, name = new.status.state, new.status.finished_at, new.metadata.name
    if at is None or state is old.status.state:
        return status
    summary = RunSummary(
        name=name, state=state, due=new.spec.due, finished_at=at, reason=new.status.reason
    )

    def newest(stored: RunSummary | None, counts: bool) -> RunSummary | None:
        if counts and not (stored and (stored.due, stored.name) > new.order):
            return summary
        return None if stored and stored.name == name else stored

    last = status.last_run
    if last and last.state is RunState.CANCELLED and state.bad and not old.finished:
        last = None  # Cancelling a queued run must not hide the failure of the one ahead of it.
    return replace(
        status,
        last_run=newest(last, state is not RunState.SKIPPED),
        last_success=newest(status.last_success, state is RunState.SUCCEEDED),
        last_failure=newest(status.last_failure, state.bad),
        outcomes=status.outcomes | {state.value: status.outcomes.get(state, 0) + 1},
    )


def _key_of(run: Run) -> RunKey:
    return RunKey(run.metadata.key, run.metadata.uid)


def _run_of(task: Task) -> RunKey:
    return RunKey(object_key(task.metadata.namespace, task.spec.service), task.metadata.owner_uid)


def _after_task(view: View, change: Change) -> Iterator[RunKey]:
    task = change.obj
    assert isinstance(task, Task)
    # The dispatcher deletes a wanted task that a receipt shows to have run on another node.
    if (attempt := task.spec.attempt) and (change.new or not task.finished):
        yield _run_of(task)
        if attempt.recovered:
            yield from view.index(_Unbegun)[object_key(task.metadata.namespace, attempt.job)]


def _after_run(view: View, change: Change) -> Iterator[RunKey]:
    """A rival that has begun cares only if this one may take its place."""
    old, run = change.old, change.obj
    assert isinstance(run, Run)
    yield _key_of(run)
    if run.spec.trigger is Trigger.ONE_OFF:
        return
    yield from view.index(_Unbegun)[run.job_key]
    if run.status.admitted and not (
        isinstance(old, Run) and old.status.admitted and not old.finished
    ):
        rivals = view.index(ActiveRuns)[run.job_key].values()
        yield from (_key_of(each) for each in rivals if may_supersede(run, each))


def _after_owner(view: View, change: Change) -> Iterator[RunKey]:
    """A run that has begun cares only if its owner goes, and a hook if its deployment ends."""
    obj, (old, new) = change.obj, change
    key = obj.service_key if isinstance(obj, Deployment) else obj.metadata.key
    yield from view.index(_Unbegun)[key]
    replaced = not (old and new and old.metadata.uid == new.metadata.uid)
    if replaced or not isinstance(obj, Job):
        active = view.index(ActiveRuns)[key].values()
        yield from (_key_of(r) for r in active if replaced or r.spec.trigger is Trigger.HOOK)


def _all_active(view: View, _: Change) -> Iterable[RunKey]:
    return [
        _key_of(run) for runs in view.index(ActiveRuns).groups.values() for run in runs.values()
    ]
