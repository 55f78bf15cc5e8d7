"""Jobs as metrics. The label is `job_name`, since Prometheus keeps `job` for the scrape's job."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from covey.api.network_metrics import Family
from covey.bus.cache.view import View
from covey.controllers.domain.jobs.indexes import RunsByJob
from covey.schemas import Job, Run, RunState, Trigger
from covey.schemas.api.served import next_firing

_JOB = ["namespace", "job_name"]
_OUTCOMES = [state for state in RunState if state.finished]
_LAST_RUN_STATES = [state for state in _OUTCOMES if state is not RunState.SKIPPED]


class JobFacts(NamedTuple):
    job: Job
    runs: list[Run]
    """Those of its name, which include one-offs and a deleted namesake's."""


def job_facts(view: View) -> list[JobFacts]:
    runs = view.index(RunsByJob)
    return [JobFacts(job, [*runs[key].values()]) for key, job in view.all(Job).items()]


def job_families(facts: Sequence[JobFacts]) -> Iterator[Family]:
    jobs = [(job.metadata.key.split("/", 1), job, runs) for job, runs in facts]
    yield (
        "covey_job_runs_total",
        "Runs that have ended, since the job was created.",
        [*_JOB, "outcome"],
        [
            ([*labels, outcome], job.status.outcomes.get(outcome, 0))
            for labels, job, _ in jobs
            for outcome in _OUTCOMES
        ],
    )
    yield (
        "covey_job_active_runs",
        "Runs that are pending or running.",
        _JOB,
        [(labels, job.status.active) for labels, job, _ in jobs],
    )
    yield (
        "covey_job_last_run_state",
        "1 for the state of the newest run that has ended and was not skipped, and 0 for others.",
        [*_JOB, "state"],
        [
            ([*labels, state], bool((last := job.status.last_run) and last.state is state))
            for labels, job, _ in jobs
            for state in _LAST_RUN_STATES
        ],
    )
    yield (
        "covey_job_last_success_timestamp_seconds",
        "When the newest successful run ended.",
        _JOB,
        [
            (labels, success.finished_at.timestamp())
            for labels, job, _ in jobs
            if (success := job.status.last_success)
        ],
    )
    yield (
        "covey_job_next_run_timestamp_seconds",
        "When the schedule fires next. A time in the past means that the firing is late.",
        _JOB,
        [(labels, at.timestamp()) for labels, job, _ in jobs if (at := next_firing(job))],
    )
    yield (
        "covey_job_waiting_since_timestamp_seconds",
        "When the oldest pending run was due, or the first of the firings that are being skipped.",
        [*_JOB, "cause"],
        [
            ([*labels, cause], since.timestamp())
            for labels, job, runs in jobs
            for cause, since in _waits(job, runs)
        ],
    )


def _waits(job: Job, runs: Sequence[Run]) -> Iterator[tuple[RunState, datetime]]:
    owner = job.as_owner
    own = [run for run in runs if run.metadata.owner == owner and run.spec.trigger.of_a_job]
    if pending := [run.spec.due for run in own if run.status.state is RunState.PENDING]:
        yield RunState.PENDING, min(pending)
    if since := _skipped_since(job, own):
        yield RunState.SKIPPED, since


def _skipped_since(job: Job, runs: Sequence[Run]) -> datetime | None:
    """The schedule says which firing was skipped first, since `history` may not reach that far."""
    skipped = [
        run.spec.due
        for run in runs
        if run.status.state is RunState.SKIPPED and run.spec.trigger is Trigger.SCHEDULE
    ]
    if not (skipped and job.spec.schedule) or job.control.paused:
        return None
    others = [run.spec.due for run in runs if run.status.state is not RunState.SKIPPED]
    if last := job.status.last_run:
        others.append(last.due)
    after = max([job.control.since, *others])
    return next(job.spec.schedule.firings(after), None) if max(skipped) > after else None
