"""The cells of jobs and runs in tables, and the same facts in words."""

from datetime import UTC, datetime, timedelta
from shlex import join

from covey.cli.output.tasks import template_columns
from covey.cli.output.text import Row, age, cut, pairs, time_until
from covey.schemas import Job, JobSpec, Run, Task
from covey.schemas.api.served import next_firing
from covey.schemas.units import format_duration


def job_row(job: Job) -> tuple[Row, Row, Row]:
    spec, last, success = job.spec, job.status.last_run, job.status.last_success
    usual: Row = {
        "PAUSED": "yes" if job.control.paused else "no",
        "ACTIVE": job.status.active,
        "LAST-RUN": last and last.state,
        "ENDED": last and age(last.finished_at),
        "NEXT": time_until(next_firing(job)),
    }
    extra: Row = {
        "MODE": spec.mode,
        "COUNT": spec.count,
        "LAST-SUCCESS": success and age(success.finished_at),
        "LABELS": pairs(job.metadata.labels),
        "FROM": spec.from_,
        **template_columns(spec.task),
        "COMMAND": cut(join(spec.task.command)),
    }
    return usual, extra, {"SCHEDULE": when_it_runs(spec)}


def run_row(run: Run) -> tuple[Row, Row, Row]:
    spec, status = run.spec, run.status
    usual: Row = {
        "JOB": spec.job,
        "TRIGGER": spec.trigger,
        "STATE": status.state,
        "SUCCEEDED": (status.total and f"{status.succeeded}/{status.total}") or None,
        "DURATION": duration(run),
        "EXIT": status.exit_code,
    }
    extra: Row = {
        "DUE": spec.due.astimezone().isoformat(timespec="seconds"),
        "VERSION": spec.version,
        "RUNNING": status.running,
        "FAILED": status.failed,
        "BY": run.metadata.changed_by,
        "RETRY-OF": spec.retry_of,
    }
    return usual, extra, {"REASON": status.reason}


def when_it_runs(spec: JobSpec) -> str:
    schedule = spec.schedule
    ways = [f"{schedule.cron} ({schedule.time_zone})"] if schedule else []
    ways += ["on apply"] if spec.runs_on_apply else []
    return ", and ".join(ways) or "manual"


def duration(run: Run) -> str:
    """From its first start, and up to now if it has not ended."""
    if (start := run.status.started_at) is None:
        return ""
    seconds = ((run.status.finished_at or datetime.now(UTC)) - start).total_seconds()
    return format_duration(timedelta(seconds=max(0, round(seconds))))


def is_finished_work(obj: object) -> bool:
    """Whether it is a run's task that has ended. These soon outnumber all other tasks."""
    return isinstance(obj, Task) and obj.finished and obj.spec.attempt is not None
