"""Which runs are too old to keep."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from covey.bus.cache.view import View
from covey.schemas import Job, Run, Trigger

ONE_OFFS_KEPT = timedelta(days=7)
_HOOKS_KEPT = 10


def expires_at(run: Run) -> datetime | None:
    """For a one-off, and for a run that was recovered without its owner. Others go by count."""
    by_age = run.spec.trigger is Trigger.ONE_OFF or run.metadata.owner is None
    return (run.status.finished_at or run.spec.due) + ONE_OFFS_KEPT if by_age else None


def beyond_history(view: View, key: str, ended: Iterable[Run]) -> Iterator[Run]:
    """Of these runs of the job or service `key`, those that enough newer ones have displaced."""
    job = view.get(Job, key)
    counted = (run for run in ended if expires_at(run) is None)
    newest_first = sorted(counted, key=lambda run: run.order, reverse=True)
    for run in newest_first[job.spec.history if job else _HOOKS_KEPT :]:
        if not (job and _is_needed(job, run)):
            yield run


def _is_needed(job: Job, run: Run) -> bool:
    status, fired = job.status, job.cursor.last or job.control.since
    quoted = (status.last_run, status.last_success, status.last_failure)
    # After a rewind, only the run itself keeps `cron` from making it again.
    ahead_of_cron = run.spec.trigger is Trigger.SCHEDULE and run.spec.due > fired
    names = (job.control.run, *(each.name for each in quoted if each))
    return run.metadata.name in names or (ahead_of_cron and job.cursor.next is not None)
