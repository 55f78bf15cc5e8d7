"""A job or a run in detail, as `covey describe` prints it."""

from datetime import UTC, datetime
from itertools import islice
from shlex import join

from covey.cli.output.job_rows import duration, when_it_runs
from covey.cli.output.schedules import firing_time
from covey.cli.output.sections import dependencies, fact_list, listing, section, spec_section, when
from covey.cli.output.tables import TableContext
from covey.cli.output.tasks import template_facts
from covey.cli.output.text import age, local_time, table, time_until, with_reason
from covey.cli.task_lookup import runs_of, tasks_of
from covey.cli.wait.last_lines import output_of
from covey.client import Client
from covey.schemas import Job, Node, Run, Service, TaskState
from covey.schemas.base import to_data
from covey.schemas.errors import some_of
from covey.schemas.objects.job import RunSummary
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

_FIRINGS = 3
_MOST_RUNS = 10
_MOST_TASKS = 30


async def describe_job(client: Client, job: Job) -> list[str]:
    metadata, spec, status = job.metadata, job.spec, job.status
    reports = (await client.status(metadata.name, namespace=metadata.namespace)).jobs
    facts = {
        "Health": "".join(report.health for report in reports),
        "Reason": "".join(report.reason for report in reports),
        "Schedule": when_it_runs(spec),
        "Paused": "yes" if job.control.paused else None,
        "Version": job.control.version,
        "From": spec.from_ and f"service {spec.from_}",
        "Depends on": dependencies(spec.depends_on),
        **template_facts(spec.task, None),
        "Active runs": status.active,
        "Last run": _summary(status.last_run),
        "Last success": _summary(status.last_success),
        "Last failure": _summary(status.last_failure),
        "Outcomes": ", ".join(f"{count} {state}" for state, count in status.outcomes.items()),
    }
    return [
        fact_list(job, facts),
        section("Next firings", _next_firings(job)),
        spec_section(spec),
        await recent_runs(client, job),
    ]


async def recent_runs(client: Client, owner: Job | Service) -> str:
    runs = await runs_of(client, owner)
    title = f"Runs (the last {_MOST_RUNS} of {len(runs)})" if runs[_MOST_RUNS:] else "Runs"
    return listing(title, runs[-_MOST_RUNS:], TableContext())


def _summary(run: RunSummary | None) -> str | None:
    return run and with_reason(f"{run.name}, {age(run.finished_at)} ago, {run.state}", run.reason)


def _next_firings(job: Job) -> str | None:
    if (schedule := job.spec.schedule) is None or job.control.paused:
        return None
    return "\n".join(
        f"{firing_time(at, schedule)} (in {time_until(at)})"
        for at in islice(schedule.firings(datetime.now(UTC)), _FIRINGS)
    )


async def describe_run(client: Client, run: Run) -> list[str]:
    spec, status, template = run.spec, run.status, run.spec.template
    namespace, owner = run.metadata.namespace or DEFAULT_NAMESPACE, run.metadata.owner_kind
    facts = {
        owner or "Job": spec.job,
        "Version": spec.version,
        "Trigger": spec.trigger,
        "Due": when(spec.due),
        "Passed over": spec.missed_since
        and f"the earlier firings from {local_time(spec.missed_since)} on, during an outage",
        "Retry of": spec.retry_of,
        "Recovered": "yes: from its nodes, after a restore or failover" if spec.recovered else None,
        "State": status.state,
        "Reason": status.reason,
        "Cancelled by": spec.cancelled_by,
        "Exit code": status.exit_code,
        "Started": when(status.started_at),
        "Finished": when(status.finished_at),
        "Duration": duration(run),
        "Slots": _slot_counts(run),
        **{f"Slots {end}": some_of(slots) for end, slots in _ended_slots(run).items()},
        "Command": join(template.task.command),
        "From": template.from_ and f"service {template.from_}",
        "Depends on": dependencies(template.depends_on),
        **template_facts(template.task, None),
    }
    failures = [
        (each.slot, each.state, each.task, each.node, each.exit_code, each.reason)
        for each in status.failures
    ]
    headings = ("SLOT", "STATE", "TASK", "NODE", "EXIT", "REASON")
    tasks = await tasks_of(client, namespace, run)
    tasks.sort(key=lambda t: (t.finished, t.status.state is TaskState.COMPLETED, t.spec.epoch))
    title = f"Tasks ({_MOST_TASKS} of {len(tasks)})" if tasks[_MOST_TASKS:] else "Tasks"
    return [
        fact_list(run, facts),
        section("Failures", table(headings, failures) if failures else None),
        listing(title, tasks[:_MOST_TASKS], TableContext(await client.list(Node))),
        (await output_of(client, namespace, run.failed_task)).lstrip() if run.failed_task else "",
    ]


def _slot_counts(run: Run) -> str:
    status = run.status
    counts: dict[str, int] = {state.value: count for state, count in status.counts.items()}
    counts["not started" if run.finished else "waiting"] = status.total - sum(counts.values())
    parts = ", ".join(f"{count} {state}" for state, count in counts.items() if count > 0)
    return parts and f"{status.total}: {parts}"


def _ended_slots(run: Run) -> dict[str, list[str]]:
    """By their outcome, unless there is only one slot."""
    ended: dict[str, list[str]] = to_data(run.status.slots)
    return {outcome: slots for outcome, slots in ended.items() if slots and run.status.total > 1}
