"""The status that a service is served with. Old news is never shown as healthy."""

from collections.abc import Set
from dataclasses import replace

from .service import Health, Service

_WITNESSES = ("status", "dispatcher")
"""Without either, the stored status stops following what happens on the nodes."""


def with_served_status(service: Service, leaders: Set[str]) -> Service:
    status = service.status
    behind = status.observed_generation < (service.metadata.generation or 0)
    if absent := [name for name in _WITNESSES if name not in leaders]:
        subject = "controller has" if len(absent) == 1 else "controllers have"
        health, reason = Health.UNKNOWN, f"the {' and '.join(absent)} {subject} no leader"
    elif behind and status.health in (Health.HEALTHY, Health.UNKNOWN):
        health, reason = Health.PROGRESSING, "the latest change has not been observed yet"
    else:
        return service
    return with_health(service, health, reason)


def with_health(service: Service, health: Health, reason: str) -> Service:
    status = replace(service.status, health=health, reason=reason, since=None)
    return replace(service, status=status)
