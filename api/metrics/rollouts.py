"""What an alert needs to know of each service's newest deployment."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import DeploymentsByService
from covey.controllers.domain.regions.plans import deployment_key
from covey.controllers.domain.services.versions import current_deployment
from covey.schemas import Deployment, DeploymentState, Service
from covey.schemas.objects.federation import Federation


class RolloutFacts(NamedTuple):
    service_key: str
    state: DeploymentState
    waiting_for: str | None
    """None once it has finished."""
    moved_at: datetime
    failed_at: datetime | None


def rollout_facts(view: View) -> Iterator[RolloutFacts]:
    newest = {key: current_deployment(view, service) for key, service in view.all(Service).items()}
    for key, federation in view.all(Federation).items():
        # Until its turn comes the Service does not point at it, and may not even exist.
        waiting = view.get(Deployment, deployment_key(federation))
        if waiting and waiting.status.state is DeploymentState.PENDING:
            newest[key] = waiting
    for key, deployment in newest.items():
        status = deployment.status
        moved_at = max(status.progress_at, deployment.spec.resumed_at or status.progress_at)
        failed_at = _failed_at(view, deployment)
        yield RolloutFacts(key, status.state, _waiting_for(deployment), moved_at, failed_at)


def _waiting_for(deployment: Deployment) -> str | None:
    if deployment.status.state.finished:
        return None
    if deployment.spec.paused:
        return "resume"
    if deployment.status.state is not DeploymentState.RUNNING:
        return "regions"
    return "promotion" if deployment.status.awaiting_promotion else "tasks"


def _failed_at(view: View, newest: Deployment) -> datetime | None:
    """A rollback begins in the commit that records the failure, so no scrape sees `failed`."""
    if newest.status.state is DeploymentState.FAILED:
        return newest.status.finished_at
    if newest.spec.rollback_to:
        for earlier in view.index(DeploymentsByService)[newest.service_key].values():
            status = earlier.status
            if status.rolled_back_by == newest.metadata.name:
                return status.finished_at if status.state is DeploymentState.FAILED else None
    return None
