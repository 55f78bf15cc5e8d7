"""What the API's metrics say of jobs."""

from dataclasses import replace
from datetime import timedelta

from covey.api.job_metrics import JobFacts, job_families
from covey.schemas import Job, Run
from covey.schemas.base import adapter
from tests.support.objects import START

NEXT, WAITING = "covey_job_next_run_timestamp_seconds", "covey_job_waiting_since_timestamp_seconds"
HOURLY = {"schedule": {"cron": "@hourly"}}


def hour(number):
    return START + timedelta(hours=number)


def job(spec=HOURLY, since=START, paused=False, **parts):
    metadata = {"name": "report", "namespace": "shop", "uid": "uid"}
    control = {"since": since, "paused": paused}
    parts |= {"metadata": metadata, "spec": spec, "control": control}
    return adapter(Job).validate_python(parts)


def run(due, state, trigger="schedule"):
    metadata = {"name": f"report-{due}", "namespace": "shop", "uid": "u", "owner": job().as_owner}
    spec = {"job": "report", "trigger": trigger, "due": hour(due), "template": {}}
    parts = {"metadata": metadata, "spec": spec, "status": {"state": state}}
    return adapter(Run).validate_python(parts)


def samples(metric, of, *runs):
    """By the value of the last label."""
    [found] = [each[3] for each in job_families([JobFacts(of, [*runs])]) if each[0] == metric]
    return {labels[-1]: value for labels, value in found}


def test_every_outcome_is_counted_from_zero_and_the_last_run_is_shown():
    def summary(state, due):
        return {"name": "any", "state": state, "due": hour(due), "finishedAt": hour(due + 0.5)}

    status = {"lastRun": summary("failed", 2), "lastSuccess": summary("succeeded", 1)}
    used = job(status=status | {"outcomes": {"failed": 1, "succeeded": 4}})
    zeros = dict.fromkeys(("succeeded", "failed", "cancelled", "missed", "unknown"), 0)
    assert samples("covey_job_runs_total", job()) == zeros | {"skipped": 0}
    assert samples("covey_job_runs_total", used)["succeeded"] == 4
    assert samples("covey_job_last_run_state", job()) == zeros
    assert samples("covey_job_last_run_state", used) == zeros | {"failed": 1}
    success = "covey_job_last_success_timestamp_seconds"
    assert samples(success, job()) == {}
    assert samples(success, used) == {"report": hour(1.5).timestamp()}


def test_the_next_firing_is_known_without_cron_and_absent_while_paused():
    cursor = {"last": hour(4), "next": hour(5)}
    assert samples(NEXT, job()) == {"report": hour(1).timestamp()}
    assert samples(NEXT, job(cursor=cursor)) == {"report": hour(5).timestamp()}
    assert samples(NEXT, job(cursor=cursor, since=hour(7.5))) == {"report": hour(8).timestamp()}
    assert samples(NEXT, job(cursor=cursor, paused=True)) == samples(NEXT, job({})) == {}


def test_only_the_jobs_own_work_counts_as_pending():
    namesakes = run(1, "pending")
    owner = replace(job().as_owner, uid="earlier")
    namesakes = replace(namesakes, metadata=replace(namesakes.metadata, owner=owner))
    runs = namesakes, run(2, "pending", "one-off"), run(3, "pending"), run(4, "pending")
    assert samples(WAITING, job(), *runs) == {"pending": hour(3).timestamp()}


def test_skipping_counts_from_the_first_firing_even_if_its_run_is_gone():
    runs = run(1, "running"), run(9, "skipped")
    assert samples(WAITING, job(), *runs) == {"skipped": hour(2).timestamp()}
    assert samples(WAITING, job(), *runs, run(10, "running")) == {}
    assert samples(WAITING, job(paused=True), *runs) == {}
    assert samples(WAITING, job(since=hour(9.5)), *runs) == {}
