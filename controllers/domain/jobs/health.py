"""A job's health, which depends on the time and on the leaders, and so is never stored."""

from collections.abc import Set
from datetime import datetime, timedelta

from covey.bus.cache.view import View
from covey.controllers.domain.jobs.lookup import runs_of, tasks_of
from covey.controllers.domain.services.status_reasons import format_time, sentence
from covey.schemas import Job, Run, RunState, TaskState
from covey.schemas.api.job_reports import JobHealth, JobReport
from covey.schemas.api.served import next_firing, without_leader
from covey.schemas.objects.job import RunSummary

OVERDUE_AFTER = timedelta(minutes=1)
STUCK_AFTER = timedelta(minutes=10)
"""As long as a deployment may make no progress, by default."""

_ENDINGS = {RunState.FAILED: "failed", RunState.MISSED: "was missed"}


def job_report(view: View, job: Job, leaders: Set[str], now: datetime) -> JobReport:
    firing, active = next_firing(job), active_runs(view, job)
    health, reason = _health(view, job, active, firing, now)
    needed = ("job-orchestrator", "dispatcher", *(("cron",) if firing else ()))
    if stale := without_leader(needed, leaders):
        health, reason = JobHealth.UNKNOWN, f"{sentence(stale.capitalize())} {reason}".strip()
    return JobReport(
        name=job.metadata.name,
        namespace=job.metadata.namespace or "",
        health=health,
        reason=reason,
        active=len(active),
        paused=job.control.paused,
        last_run=job.status.last_run,
        next_firing=firing,
    )


def active_runs(view: View, job: Job) -> list[Run]:
    return [run for run in runs_of(view, job, only_active=True) if run.spec.trigger.of_a_job]


def why_overdue(firing: datetime | None, now: datetime) -> str:
    overdue = firing and now - firing > OVERDUE_AFTER
    return f"The firing of {format_time(firing)} is overdue." if firing and overdue else ""


def _health(
    view: View, job: Job, active: list[Run], firing: datetime | None, now: datetime
) -> tuple[JobHealth, str]:
    """The first problem names the health, and the reason has them all."""
    problems: dict[JobHealth, str] = {}
    if (last := job.status.last_run) and not job.healthy:
        problems[JobHealth.FAILING] = _how_it_ended(last)
    if overdue := why_overdue(firing, now):
        problems[JobHealth.OVERDUE] = overdue
    doing = ""
    if oldest := next(iter(active), None):  # Later ones may only be queued behind it.
        since, reason = _idle_since(view, oldest)
        doing = _what_it_does(oldest, since, reason)
        if since and now - since > STUCK_AFTER:
            problems[JobHealth.STUCK], doing = doing, ""
    return next(iter(problems), JobHealth.HEALTHY), " ".join([*problems.values(), doing]).strip()


def _how_it_ended(run: RunSummary) -> str:
    return (
        f"Run {run.name} {_ENDINGS.get(run.state, 'may or may not have run')}. {run.reason}".strip()
    )


def _idle_since(view: View, run: Run) -> tuple[datetime | None, str]:
    """Since when none of its tasks has run, and what holds it up. None if one is running."""
    tasks = tasks_of(view, run)
    if any(task.status.state is TaskState.RUNNING and not task.status.lost for task in tasks):
        return None, run.status.reason
    times = [run.metadata.created_at or run.spec.due]
    for task in tasks:
        changes = (task.metadata.created_at, task.status.lost_at, task.status.finished_at)
        times += filter(None, changes)
    waiting = (task.status.reason for task in tasks if not task.finished)
    return max(times), run.status.reason or next(filter(None, waiting), "")


def _what_it_does(run: Run, idle_since: datetime | None, reason: str) -> str:
    doing = "has waited" if idle_since else "has been running"
    since = format_time(idle_since or run.status.started_at or run.spec.due)
    return sentence(f"Run {run.metadata.name} {doing} since {since}. {reason}".strip())
