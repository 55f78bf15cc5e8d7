"""Why a service is not healthy, slot by slot."""

from collections.abc import Iterator
from datetime import timedelta

from covey.cli.output.tasks import last_lines_text
from covey.cli.output.text import clean, indented, local_time, no_leader, service_label
from covey.schemas import Health
from covey.schemas.api.core import Explanation
from covey.schemas.api.findings import Finding, TaskFailure
from covey.schemas.units import format_duration


def explanation_lines(explanation: Explanation) -> Iterator[str]:
    status = explanation.status
    label = service_label(explanation.namespace, explanation.name)
    last_known = " when last known" if status.health is Health.UNKNOWN else ""
    yield f"{label}: {status.health}, {status.ready} of {status.desired} ready{last_known}"
    yield from (no_leader(each.name) for each in explanation.controllers if not each.has_leader)
    yield from (clean(alarm.message) for alarm in explanation.alarms)
    for finding in explanation.findings:
        yield from _finding(finding)
    if explanation.findings or status.health is Health.UNKNOWN:
        return
    if status.reason:
        yield clean(status.reason)
    elif status.health is Health.HEALTHY:
        yield "Nothing is missing."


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
