"""What users are shown of an object beyond what is stored, as far as the object alone says."""

from dataclasses import replace

from ...schemas import Deployment, Health, Service
from ...schemas.deployment import RegionState


def served_service(service: Service) -> Service:
    """A status from before the latest change is never shown as healthy."""
    status = service.status
    behind = status.observed_generation < (service.metadata.generation or 0)
    if not behind or status.health not in (Health.HEALTHY, Health.UNKNOWN):
        return service
    reason = "the latest change has not been observed yet"
    status = replace(status, health=Health.PROGRESSING, reason=reason, since=None)
    return replace(service, status=status)


def served_deployment(deployment: Deployment, region: str) -> Deployment:
    """A rollout in one region lists that region."""
    status = deployment.status
    regions = status.regions or (RegionState(name=region, state=status.state),)
    return replace(deployment, status=replace(status, regions=regions))
