"""`covey why` for a job, a run and a service's hook: what is wrong, and what to do next."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import DeploymentsByService
from covey.controllers.domain.jobs.health import active_runs, why_overdue
from covey.controllers.domain.jobs.lookup import runs_of, tasks_of
from covey.controllers.domain.services.findings import command, recent_failures, unmet_dependencies
from covey.controllers.domain.services.status_reasons import format_time, sentence
from covey.schemas import Job, Run, RunState, Service, Task, TaskState, Trigger
from covey.schemas.api.findings import Finding, TaskFailure
from covey.schemas.api.served import next_firing
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.run import SlotFailure

_MOST_SLOTS = 5
_MOST_RUNS = 3
_VERBS = {RunState.FAILED: "", RunState.CANCELLED: "was ", RunState.MISSED: "was "}


def job_findings(view: View, job: Job, now: datetime) -> list[Finding]:
    """Its last run if that ended badly, the runs under way, and its schedule."""
    name, last, active = job.metadata.name, job.status.last_run, active_runs(view, job)
    found: list[Finding] = []
    ended = last and view.get(Run, object_key(job.metadata.namespace, last.name))
    for run in filter(None, [None if job.healthy else ended, *active[:_MOST_RUNS]]):
        of_slots = list(_of_slots(view, run, now))
        found += _headline(f"Run {run.metadata.name}", run, of_slots), *of_slots
        # A run under way is already the second try.
        found += _advice(run) if not (run.finished and active) else ()
    if more := len(active[_MOST_RUNS:]):
        found.append(Finding(text=f"{more} more of its runs are under way."))
    if overdue := why_overdue(next_firing(job), now):
        found.append(Finding(text=f"{overdue} The cron controller's log may say why."))
    if job.control.paused:
        resume = command(job, f"job resume {name}")
        found.append(Finding(text=f"Its schedule is paused. To end that, run {resume}."))
    return found


def run_findings(view: View, run: Run, now: datetime) -> list[Finding]:
    of_slots = list(_of_slots(view, run, now))
    reason = _reason(run, of_slots)
    return [*([Finding(text=reason)] if reason else []), *of_slots, *_advice(run)]


def hook_findings(view: View, service: Service, now: datetime) -> list[Finding]:
    """A hook that is under way, or that ended the latest deployment or the one it rolled back."""
    current = service.rollout.deployment
    hooks = {
        deployment.spec.hook
        for deployment in view.index(DeploymentsByService)[service.metadata.key].values()
        if current in (deployment.metadata.name, deployment.status.rolled_back_by)
    }
    found: list[Finding] = []
    for run in runs_of(view, service):
        stopped_it = run.metadata.name in hooks and run.status.state is not RunState.SUCCEEDED
        if run.spec.trigger is Trigger.HOOK and (stopped_it or not run.finished):
            # Here a slot would be taken for one of the service's.
            of_slots = [replace(each, slot=None) for each in _of_slots(view, run, now)]
            subject = f"The hook of version {run.spec.version}, {run.metadata.name},"
            found += _headline(subject, run, of_slots), *of_slots, *_advice(run)
    return found


def _headline(subject: str, run: Run, of_slots: Sequence[Finding]) -> Finding:
    state = run.status.state
    return Finding(
        text=f"{subject} {_VERBS.get(state, 'is ')}{state}. {_reason(run, of_slots)}".strip()
    )


def _reason(run: Run, of_slots: Sequence[Finding]) -> str:
    """Without what the findings that follow it say too."""
    reason = run.status.reason
    for finding in of_slots:
        reason = "" if reason in finding.text else reason.replace(finding.text, "")
    return reason.strip()


def _of_slots(view: View, run: Run, now: datetime) -> Iterator[Finding]:
    status, tasks = run.status, tasks_of(view, run)
    if not (run.finished or status.version):
        yield from unmet_dependencies(view, run, run.spec.template.depends_on)
    shown = status.failures[:_MOST_SLOTS]
    yield from (_failed(failure, tasks) for failure in shown)
    if shown and (more := status.failed + status.unknown - len(shown)) > 0:
        yield Finding(text=f"{more} more of its slots did not succeed.")
    # Those that wait come first, since they are what holds the run up.
    live = sorted((task for task in tasks if not task.finished), key=_is_running)
    if not run.finished:
        yield from (_under_way(task, tasks, now) for task in live[:_MOST_SLOTS])
        if more := len(live[_MOST_SLOTS:]):
            yield Finding(text=f"{more} more of its tasks have yet to end.")


def _is_running(task: Task) -> bool:
    return task.status.state is TaskState.RUNNING and not task.status.lost


def _failed(failure: SlotFailure, tasks: Sequence[Task]) -> Finding:
    where = f" on {failure.node}" if failure.node else ""
    text = f"Task {failure.task}{where}: {failure.reason}" if failure.task else failure.reason
    earlier = [t for t in tasks if t.slot == failure.slot and t.metadata.name != failure.task]
    return Finding(
        slot=failure.slot, text=sentence(text), failures=_attempts(earlier), task=failure.task
    )


def _under_way(task: Task, tasks: Sequence[Task], now: datetime) -> Finding:
    failures = _attempts([each for each in tasks if each.slot == task.slot])
    last_failed = failures[0].task if failures else None
    telling = task.metadata.name if task.status.started_at else last_failed
    text = sentence(f"Task {task.metadata.name} {_doing(task, now)}")
    return Finding(slot=task.slot, text=text, failures=failures, task=telling)


def _attempts(tasks: Sequence[Task]) -> tuple[TaskFailure, ...]:
    return recent_failures([task for task in reversed(tasks) if task.finished])


def _doing(task: Task, now: datetime) -> str:
    status, node = task.status, task.node
    reason = f": {status.reason}" if status.reason else ""
    if status.lost:
        return f"is lost, since {node} went silent. It may still be running there"
    if not task.wanted:
        return f"is stopping: {task.spec.retired_because or 'it is no longer wanted'}"
    if status.started_at:
        return f"has been running on {node} since {format_time(status.started_at)}"
    if (at := task.spec.not_before) and at > now:
        return f"is the next try, at {format_time(at)}"
    if node:
        return f"is starting on {node}{reason}"
    return f"cannot be placed. {status.reason}" if reason else "is about to be placed"


def _advice(run: Run) -> Iterator[Finding]:
    name, state = run.metadata.name, run.status.state
    again = command(run, f"retry {name}")
    if run.spec.trigger is Trigger.HOOK:
        again = "`covey apply` with the same manifest"
    elif run.spec.trigger is Trigger.ONE_OFF and (run.spec.interactive or run.spec.recovered):
        again = "the same `covey run`"
    if state is RunState.UNKNOWN:
        yield Finding(
            text="It may have run, in whole or in part, and a node that returns may still tell. "
            f"Check its effects first. If it is safe to repeat, run {again}."
        )
    elif state is RunState.FAILED and run.spec.trigger is Trigger.HOOK:
        yield Finding(text="No task of that version was started. Fix the cause, and apply again.")
    elif state is RunState.FAILED:
        yield Finding(
            text=f"To try {'the failed slots ' * (run.status.total > 1)}again, run {again}."
        )
    elif state in (RunState.MISSED, RunState.SKIPPED):
        now = command(run, f"run {run.spec.job}")
        yield Finding(text=f"Nothing was started. To run the job now, run {now}.")
    elif state is RunState.CANCELLED and run.spec.trigger is not Trigger.HOOK:
        yield Finding(text=f"To run the slots that did not succeed, run {again}.")
    elif not state.finished and not run.status.stop_as:
        yield Finding(text=f"To stop it, run {command(run, f'cancel {name}')}.")
