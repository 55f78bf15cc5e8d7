"""Why a service, a job or a run is not as it should be, slot by slot."""

from collections.abc import Iterator
from datetime import timedelta

from covey.cli.output.tasks import last_lines_text
from covey.cli.output.text import (
    age,
    clean,
    counted,
    indented,
    local_time,
    no_leader,
    service_label,
)
from covey.schemas import Health
from covey.schemas.api.core import Explanation, JobExplanation, RunExplanation
from covey.schemas.api.findings import Finding, TaskFailure
from covey.schemas.api.job_reports import JobHealth
from covey.schemas.units import format_duration

AnyExplanation = Explanation | JobExplanation | RunExplanation


def explanation_lines(explanation: AnyExplanation) -> Iterator[str]:
    label = service_label(explanation.namespace, explanation.name)
    yield clean(f"{label}: {_headline(explanation)}")
    yield from (no_leader(each.name) for each in explanation.controllers if not each.has_leader)
    yield from (clean(alarm.message) for alarm in explanation.alarms)
    for finding in explanation.findings:
        yield from _finding(finding)
    if not explanation.findings and (text := _without_findings(explanation)):
        yield clean(text)


def _headline(explanation: AnyExplanation) -> str:
    match explanation:
        case Explanation(status=status):
            last_known = " when last known" if status.health is Health.UNKNOWN else ""
            return f"{status.health}, {status.ready} of {status.desired} ready{last_known}"
        case JobExplanation(status=report):
            parts = [str(report.health)]
            if report.active:
                parts.append(counted(report.active, "active run"))
            if last := report.last_run:
                parts.append(f"last run {last.state} {age(last.finished_at)} ago")
            if report.next_firing:
                parts.append(f"next firing at {local_time(report.next_firing)}")
            return ", ".join(parts)
        case RunExplanation(status=run):
            done = f", {run.succeeded} of {run.total} slots succeeded" if run.total > 1 else ""
            return f"{run.state}{done}"


def _without_findings(explanation: AnyExplanation) -> str:
    match explanation:
        case Explanation(status=status) if status.health is not Health.UNKNOWN:
            return status.reason or "Nothing is missing." * (status.health is Health.HEALTHY)
        case JobExplanation(status=report) if report.health is not JobHealth.UNKNOWN:
            return report.reason or ("Nothing is wrong." if report.last_run else "It has not run.")
        case _:
            return ""


def _finding(finding: Finding) -> Iterator[str]:
    if finding.slot is None:
        yield clean(finding.text)
    else:
        place = "Slot" if isinstance(finding.slot, int) else "Node"
        yield clean(f"{place} {finding.slot}: {finding.text}")
    if finding.failures:
        yield indented("Recent failures:")
        yield from (indented(indented(_failure(each))) for each in finding.failures)
    if finding.task:
        yield from map(indented, last_lines_text(finding.task, finding))


def _failure(failure: TaskFailure) -> str:
    start, end = failure.started_at, failure.finished_at
    when = f"{local_time(end)}  " if end else ""
    lasted = timedelta(seconds=round((end - start).total_seconds())) if start and end else None
    after = f", after {format_duration(lasted)}" if lasted else ""
    return clean(f"{when}{failure.task} on {failure.node}{after}: {failure.reason}")
