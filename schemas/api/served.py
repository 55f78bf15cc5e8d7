"""What users are shown beyond what is stored. A stale status is never shown as healthy."""

from collections.abc import Set
from dataclasses import replace

from covey.schemas.objects.deployment import Deployment, RegionState
from covey.schemas.objects.federation import RegionReport
from covey.schemas.objects.service import Health, Service
from covey.schemas.objects.task import Task

_STATUS_SOURCES = ("status", "dispatcher")
"""Without either, the stored status stops following what happens on the nodes."""


def with_served_status(service: Service, leaders: Set[str]) -> Service:
    if absent := [name for name in _STATUS_SOURCES if name not in leaders]:
        subject = "controller has" if len(absent) == 1 else "controllers have"
        reason = f"the {' and '.join(absent)} {subject} no leader"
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


def served_task(task: Task) -> Task:
    """Without the output that an earlier build stored, which may hold a secret."""
    return replace(task, status=replace(task.status, stderr=None)) if task.status.stderr else task


def served_report(report: RegionReport | None) -> RegionReport | None:
    """The same for a region's report, which a peer that awaits its upgrade still fills."""
    return report and replace(report, stderr=None)


def with_health(service: Service, health: Health, reason: str) -> Service:
    status = replace(service.status, health=health, reason=reason, since=None)
    return replace(service, status=status)
