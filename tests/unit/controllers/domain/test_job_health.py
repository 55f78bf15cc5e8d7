"""What status and `why` say of a job, at times and in outages that a test cannot wait for."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from covey.bus.cache.view import View
from covey.controllers.domain.jobs.findings import job_findings, run_findings
from covey.controllers.domain.jobs.health import job_report
from covey.controllers.registry import CONTROLLER_NAMES
from covey.schemas import Job, JobSpec, Metadata, Run, RunState, Trigger
from covey.schemas.manifest.models.job import JobTask, Schedule
from covey.schemas.objects.job import JobControl, JobStatus, RunSummary
from covey.schemas.objects.kinds import KINDS
from covey.schemas.objects.run import RunSpec, RunStatus

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
SPEC = JobSpec(task=JobTask(command=("true",)), schedule=Schedule(cron="30 12 * * *"))
JOB = Job(
    metadata=Metadata(name="report", namespace="shop", uid="j"),
    spec=SPEC,
    control=JobControl(since=NOON),
)
LEADERS = frozenset(CONTROLLER_NAMES)


def with_run(state, reason=""):
    run = Run(
        metadata=Metadata(name="report-1", namespace="shop", uid="r", owner=JOB.as_owner),
        spec=RunSpec(job="report", trigger=Trigger.MANUAL, due=NOON, template=SPEC),
        status=RunStatus(state=state, reason=reason),
    )
    view = View(KINDS.values())
    view.put(Run, run.metadata.key, run)
    last = RunSummary(name="report-1", state=state, due=NOON, finished_at=NOON)
    return view, replace(JOB, status=JobStatus(last_run=last if run.finished else None)), run


def health(view, job, minutes=0, leaders=LEADERS):
    return job_report(view, job, leaders, NOON + timedelta(minutes=minutes)).health


@pytest.mark.parametrize("state", RunState)
def test_only_a_failed_unknown_or_missed_last_run_makes_a_job_failing(state):
    view, job, _ = with_run(state)
    bad = state in ("failed", "unknown", "missed")
    assert health(view, job) == ("failing" if bad else "healthy")


def test_a_firing_is_overdue_even_if_cron_has_never_seen_the_job():
    view = View(KINDS.values())
    assert [health(view, JOB, minutes) for minutes in (30.5, 32)] == ["healthy", "overdue"]
    [finding] = job_findings(view, JOB, NOON + timedelta(hours=1))
    assert finding.text.startswith("The firing of 2030-01-01 12:30:00 UTC is overdue.")
    assert health(view, replace(JOB, control=JobControl(since=NOON, paused=True)), 32) == "healthy"


def test_a_run_that_waits_is_shown_at_once_and_is_stuck_later():
    view, job, _ = with_run(RunState.PENDING, "It waits for db to be ready.")
    assert job_report(view, job, LEADERS, NOON).reason.endswith("It waits for db to be ready.")
    assert [health(view, job, minutes) for minutes in (9, 11)] == ["healthy", "stuck"]


def test_a_job_is_unknown_without_the_controllers_that_it_needs():
    view, job, _ = with_run(RunState.SUCCEEDED)
    for absent in ("cron", "job-orchestrator", "dispatcher"):
        assert health(view, job, leaders=LEADERS - {absent}) == "unknown"
    unscheduled = replace(job, spec=replace(SPEC, schedule=None))
    assert health(view, unscheduled, leaders=LEADERS - {"cron"}) == "healthy"


def test_an_unknown_run_is_not_to_be_retried_blindly():
    view, _, run = with_run(RunState.UNKNOWN)
    advice = run_findings(view, run, NOON)[-1].text
    assert advice.startswith("It may have run")
    assert advice.endswith("If it is safe to repeat, run `covey retry report-1 -n shop`.")
