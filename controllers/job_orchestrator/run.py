"""One step of a run: admit it, begin it or stop it, follow its slots, and say how it stands."""

from collections import Counter
from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.domain.dependencies import Obstacle
from covey.controllers.domain.jobs.doubt import COLLECTING, current_call, doubt_about
from covey.controllers.domain.jobs.indexes import TasksByRun
from covey.controllers.domain.jobs.outcomes import packed
from covey.controllers.domain.services.status_reasons import format_time, sentence
from covey.controllers.domain.template_specs import replaceable_at, template_spec
from covey.controllers.job_orchestrator.begin import begin
from covey.controllers.job_orchestrator.overlap import Verdict, why_not_admitted, why_superseded
from covey.controllers.job_orchestrator.slots import OpenTasks, Slots, fits
from covey.controllers.orchestration.orphans import is_orphan
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Run, RunState, Task, TaskState, Trigger
from covey.schemas.objects.run import RunStatus
from covey.schemas.units import format_duration

_LOST = "The store lost this run, and it was rebuilt from what nodes remember."
_OTHER_MODE = "It had started in another mode, and the store lost that edit of the job."


def next_status(view: View, run: Run, decision: Decision, moment: Moment) -> RunStatus:
    """What it does to tasks, and the version that it begins with, are added to the decision."""
    status, tasks = run.status, view.index(OpenTasks)[run.metadata.uid].values()
    if run.finished and not tasks:
        return status
    if run.finished or run.spec.recovered:
        closed = _LOST if run.spec.recovered else status.reason or "It has ended."
        status = replace(status, admitted=True, closed=status.closed or closed)
    elif not (status.closed or all(fits(run, task.slot) for task in tasks)):
        status = replace(status, admitted=True, closed=_OTHER_MODE)
    live = not run.finished or any(task.wanted for task in tasks)
    if live and not status.stop_as and (stop := _why_stop(view, run, decision, moment)):
        status = replace(status, stop_as=stop.state, closed=stop.reason)
    status, waiting = replace(status, awaiting_promotion_of=None), ""
    if not (status.closed or status.version):
        status, waiting = _towards_its_start(view, run, status, decision, moment)
        if status.state.finished:
            return status
    slots = Slots(view, run, status, decision, moment)
    slots.settle()
    if not status.closed:
        slots.fill()
    elif not _close_vacant(view, run, status, slots, moment):
        waiting = _capitalised(COLLECTING)
    if run.finished and not (slots.changed or slots.occupied):
        return run.status
    return _summary(view, run, status, slots, waiting, moment)


def _why_stop(view: View, run: Run, decision: Decision, moment: Moment) -> Verdict | None:
    owner, deadline = run.metadata.owner, run.spec.template.deadline
    if run.spec.cancelled_by:
        return Verdict(RunState.CANCELLED, f"It was cancelled by {run.spec.cancelled_by}.")
    if owner and is_orphan(view, run):
        return Verdict(RunState.CANCELLED, f"Its {owner.kind.lower()} was deleted.")
    began = run.metadata.created_at or run.spec.due
    if deadline and decision.due(began + deadline, moment.now):
        text = f"It did not end within its deadline of {format_duration(deadline)}."
        return Verdict(RunState.FAILED, f"{text} {run.status.reason}".strip())
    if not run.spec.recovered and (reason := why_superseded(view, run)):
        for task in view.index(OpenTasks)[run.metadata.uid].values():
            decision.guard(task, "placement")
        return Verdict(RunState.CANCELLED, reason)
    return None


def _towards_its_start(
    view: View, run: Run, status: RunStatus, decision: Decision, moment: Moment
) -> tuple[RunStatus, str]:
    """Also returns what it waits for. It has tasks already only if they were recovered."""
    # The run that it must not overlap may be one that only a node remembers.
    if moment.era_began and run.spec.trigger is not Trigger.ONE_OFF:
        call = current_call(view, moment.era_began)
        if call is None or call.awaited or (call.listening and run.overlap != "allow"):
            return status, _capitalised(COLLECTING)
    has_tasks = status.started_at or view.index(TasksByRun)[run.metadata.uid]
    if not (status.admitted or has_tasks) and (verdict := why_not_admitted(view, run, moment.now)):
        if verdict.state is RunState.PENDING:
            return status, verdict.reason
        ended = replace(status, state=verdict.state, reason=verdict.reason, finished_at=moment.now)
        return ended, ""
    begun = begin(view, run, status := replace(status, admitted=True), decision, moment)
    if not isinstance(begun, Obstacle):
        return begun, ""
    if begun.fatal:
        return replace(status, stop_as=RunState.FAILED, closed=begun.reason), ""
    return replace(status, awaiting_promotion_of=begun.promotion_of), begun.reason


def _close_vacant(view: View, run: Run, status: RunStatus, slots: Slots, moment: Moment) -> bool:
    """End the slots that will get no task. False while nodes may be about to tell of some."""
    doubt = doubt_about(view, run.spec.due, moment.era_began)
    if doubt and doubt.collecting and not run.finished:
        return False
    unsure = doubt or run.spec.recovered
    state = RunState.UNKNOWN if unsure else status.stop_as or RunState.UNKNOWN
    for slot in list(slots.vacant()):
        slots.record(slot, state, why=doubt.reason if doubt else "")
    return True


def _summary(
    view: View, run: Run, status: RunStatus, slots: Slots, waiting: str, moment: Moment
) -> RunStatus:
    counts = Counter(slots.outcomes.values())
    total = max(len(slots.all), run.spec.template.count or 0)
    starts = (task.status.started_at for task in slots.tasks)
    active = [task for task in slots.occupied.values() if task]
    status = replace(
        status,
        total=total,
        running=sum(t.status.state is TaskState.RUNNING and not t.status.lost for t in active),
        succeeded=counts[RunState.SUCCEEDED],
        failed=counts[RunState.FAILED],
        cancelled=counts[RunState.CANCELLED],
        unknown=counts[RunState.UNKNOWN],
        slots=packed(slots.outcomes) if slots.changed or run.spec.inherited else status.slots,
        failures=tuple(slots.failures.values()),
        started_at=status.started_at or min(filter(None, starts), default=None),
    )
    all_ended = _knows_its_slots(run, status) and len(slots.outcomes) == total
    over = all_ended or (status.closed and not waiting)
    if over and not slots.occupied and (run.finished or not slots.stopping):
        return _ended(run, status, moment)
    trouble = next(filter(None, (_trouble(view, task) for task in active)), "")
    return replace(
        status,
        state=RunState.RUNNING if status.started_at else RunState.PENDING,
        reason=(status.stop_as and status.closed) or waiting or trouble,
        exit_code=None,
        finished_at=None,
    )


def _knows_its_slots(run: Run, status: RunStatus) -> bool:
    """A global run that has yet to begin has only those of its recovered tasks."""
    return bool(run.spec.template.count or status.nodes)


def _ended(run: Run, status: RunStatus, moment: Moment) -> RunStatus:
    if _knows_its_slots(run, status) and status.succeeded == status.total:
        state = RunState.SUCCEEDED
    elif status.cancelled or not status.total:
        state = RunState.UNKNOWN if status.unknown else status.stop_as or RunState.UNKNOWN
    else:
        state = RunState.FAILED if status.failed else RunState.UNKNOWN
    failure = next((each for each in status.failures if each.state is state), None)
    count = status.failed if state is RunState.FAILED else status.unknown
    ending = "failed" if state is RunState.FAILED else "may or may not have done their work"
    tally = f"{count} of {status.total} slots {ending}."
    if state is RunState.SUCCEEDED:
        reason = ""
    elif failure and not (status.stop_as and state is status.stop_as):
        many = f"{tally} " if status.total > 1 else ""
        who = f"Task {failure.task} on {failure.node}" if failure.task else f"Slot {failure.slot}"
        reason = sentence(f"{many}{who}: {failure.reason}")
    elif status.stop_as or run.spec.recovered:
        reason = status.closed or tally
    else:
        reason = tally
    return replace(
        status,
        state=state,
        reason=reason,
        exit_code=0 if state is RunState.SUCCEEDED else failure and failure.exit_code,
        finished_at=run.status.finished_at if state is run.status.state else moment.now,
    )


def _trouble(view: View, task: Task) -> str:
    """What holds a task up, if anything does."""
    name, status, restarts = task.metadata.name, task.status, task.spec.restarts
    if status.lost:
        until = replaceable_at(task, template_spec(view, task))
        patience = f", and waits for it until {format_time(until)}" if until else ""
        return f"Node {task.node} is down. Covey does not know how {name} is doing{patience}."
    if status.reason and status.state.step < TaskState.RUNNING.step:
        where = f"Task {name} on {task.node} is starting: " if task.placement else ""
        return sentence(where + status.reason)
    if restarts and restarts.last_failure and not status.started_at:
        return sentence(f"Slot {task.slot} is tried again. Its last task: {restarts.last_failure}")
    return ""


def _capitalised(text: str) -> str:
    return sentence(text[:1].upper() + text[1:])
