"""Holds back a placed task whose start rests on something that only the nodes can confirm."""

from collections.abc import Callable, Container
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import TasksByService, TasksBySlot, grouping
from covey.controllers.domain.jobs.doubt import doubt_about
from covey.controllers.runtime.controller import Term
from covey.schemas import Run, ServiceVersion, Task, TaskState, Trigger
from covey.schemas.objects.metadata import object_key
from covey.schemas.protocol import Report

_RecoveredAtWork = grouping(
    Task,
    lambda task: (
        object_key(task.metadata.namespace, attempt.job)
        if (attempt := task.spec.attempt)
        and attempt.recovered
        and not (task.finished or task.status.lost)
        else None
    ),
)
"""By the key of their job."""


class Hold(NamedTuple):
    reason: str
    for_good: bool = False
    """It is never to start, and is reported as orphaned."""


class Witness(Protocol):
    def report_since(self, task: Task, since: float) -> Report | None:
        """What the task's node says of it, if that node has been heard since. If not, it asks."""
        ...


def run_of(view: View, task: Task) -> Run | None:
    run = view.get(Run, object_key(task.metadata.namespace, task.spec.service))
    return run if run and run.metadata.uid == task.metadata.owner_uid else None


class StartGate:
    """For one term."""

    def __init__(self, term: Term[str], witness: Witness, clock: Callable[[], float]) -> None:
        self._term, self._witness, self._clock = term, witness, clock
        self._first_asked: dict[str, float] = {}

    def hold(self, view: View, task: Task) -> Hold | None:
        """For a task of which its node has no record."""
        if task.spec.attempt:
            return why_in_doubt(view, task, self._term.era_began, self._term.now())
        return self._why_too_soon(view, task) if task.spec.rechecks else None

    def forget_except(self, held: Container[str]) -> None:
        self._first_asked = {uid: at for uid, at in self._first_asked.items() if uid in held}

    def _why_too_soon(self, view: View, task: Task) -> Hold | None:
        """When machines reboot, the store lists their tasks as ready until each is heard from."""
        since = self._first_asked.setdefault(task.metadata.uid, self._clock())

        def confirmed(service: str, *, ready: bool) -> bool:
            tasks = view.index(TasksByService)[object_key(task.metadata.namespace, service)]
            running = (
                t for t in tasks.values() if t.status.state is TaskState.RUNNING and t.wanted
            )
            reports = filter(None, (self._witness.report_since(each, since) for each in running))
            return any(r.state is TaskState.RUNNING and (r.ready or not ready) for r in reports)

        for name, condition in view.all(ServiceVersion)[task.version_key].spec.depends_on.items():
            if condition != "completed" and not confirmed(name, ready=condition == "ready"):
                running = confirmed(task.spec.service, ready=False)
                return None if running else Hold(f"it waits for {name} to be {condition}")
        return None


def _recovered_rival(view: View, run: Run) -> Run | None:
    """A rewound store goes on with a run that had ended, although the next may be running."""
    tasks = () if run.overlap == "allow" else view.index(_RecoveredAtWork)[run.job_key].values()
    others = (run_of(view, task) for task in tasks if task.metadata.owner_uid != run.metadata.uid)
    return next((each for each in others if each and each.spec.trigger != Trigger.ONE_OFF), None)


def why_in_doubt(view: View, task: Task, era_began: datetime, now: datetime) -> Hold | None:
    """Why a run's task might be the second to do its slot's work."""
    run, in_slot = run_of(view, task), view.index(TasksBySlot)[task.owner_key, task.slot].values()
    if run is None or any(other.wanted and other is not task for other in in_slot):
        return Hold("")  # The job orchestrator is about to retire one of them.
    if run.status.closed and not run.status.stop_as:
        return Hold(run.status.closed_because, for_good=True)
    if rival := _recovered_rival(view, run):
        return Hold(f"it waits for {rival.metadata.name}, which the store had lost")
    if (doubt := doubt_about(view, run.spec.due, era_began, task.spec.node)) is None:
        return None
    template = run.spec.template
    patience = template.disconnect.after or timedelta()
    if doubt.collecting or (doubt.silent_since and now < doubt.silent_since + patience):
        return Hold(doubt.reason)
    return None if template.retries else Hold(doubt.reason, for_good=True)
