"""What users are shown beyond what is stored. A stale status is never shown as healthy."""

from collections.abc import Iterable, Set
from dataclasses import replace
from datetime import datetime

from covey.schemas.objects.deployment import Deployment, RegionState
from covey.schemas.objects.federation import RegionReport
from covey.schemas.objects.job import Job
from covey.schemas.objects.service import Health, Service
from covey.schemas.objects.task import Task

_STATUS_SOURCES = ("status", "dispatcher")
"""Without either, the stored status stops following what happens on the nodes."""


def without_leader(needed: Iterable[str], leaders: Set[str]) -> str:
    """Says which of the controllers have no leader. Empty if they all have one."""
    absent = [name for name in needed if name not in leaders]
    subject = "controller has" if len(absent) == 1 else "controllers have"
    return f"the {' and '.join(absent)} {subject} no leader" if absent else ""


def with_served_status(service: Service, leaders: Set[str]) -> Service:
    if reason := without_leader(_STATUS_SOURCES, leaders):
        return with_health(service, Health.UNKNOWN, reason)
    return served_service(service)


def served_service(service: Service) -> Service:
    """As far as the object alone says."""
    status = service.status
    behind = status.observed_generation < (service.metadata.generation or 0)
    if not behind or status.health not in (Health.HEALTHY, Health.UNKNOWN):
        return service
    return with_health(service, Health.PROGRESSING, "the latest change has not been observed yet")


def served_deployment(deployment: Deployment, region: str) -> Deployment:
    """A rollout in one region lists that region. Stored output is left out, as for a task."""
    status = deployment.status
    regions = status.regions or (RegionState(name=region, state=status.state),)
    return replace(deployment, status=replace(status, regions=regions, stderr=None))


def next_firing(job: Job) -> datetime | None:
    """The first firing that has no run, even if `cron` has yet to see the job as it is now."""
    schedule, since, cursor = job.spec.schedule, job.control.since, job.cursor
    if schedule is None or job.control.paused:
        return None
    if cursor.next and cursor.next > since:
        return cursor.next
    return next(schedule.firings(max(since, cursor.last or since)), None)


def served_task(task: Task) -> Task:
    """Without the output that an earlier build stored, which may hold a secret."""
    return replace(task, status=replace(task.status, stderr=None)) if task.status.stderr else task


def served_report(report: RegionReport | None) -> RegionReport | None:
    """The same for a region's report, which a peer that awaits its upgrade still fills."""
    return report and replace(report, stderr=None)


def with_health(service: Service, health: Health, reason: str) -> Service:
    status = replace(service.status, health=health, reason=reason, since=None)
    return replace(service, status=status)
