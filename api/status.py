"""Whether everything that should be running is running, and why not."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from ..controllers.names import CONTROLLER_NAMES
from ..controllers.rules.why import findings
from ..schemas import Health, Service
from ..schemas.api import ControllerStatus, Explanation, RegionStatus
from ..schemas.base import to_data
from ..schemas.kinds import to_document
from ..schemas.metadata import DEFAULT_NAMESPACE
from ..schemas.region import Region as Peer
from .caller import caller
from .documents import answer, list_answer
from .inputs import NO_PARAMETERS, Name, Parameters, ThisRegion
from .objects import Reading, find
from .openapi import shapes

router = APIRouter(prefix="/v1")


class StatusQuery(Parameters):
    namespace: Name | None = Field(default=None, description="Without it, every namespace.")
    service: Name | None = Field(
        default=None, description="Only this one, of `namespace` or else `default`. It must exist."
    )


@router.get("/status", openapi_extra=shapes(RegionStatus))
async def get_status(region: ThisRegion, query: Annotated[StatusQuery, Query()]) -> Response:
    """The services, and which controllers have a leader."""
    reading = await Reading.of(region, Service)
    view, leaders = reading.view, reading.leaders
    if query.service:
        chosen = [find(view, Service, query.namespace or DEFAULT_NAMESPACE, query.service)]
    else:
        chosen = [
            service
            for _, service in sorted(view.all(Service).items())
            if query.namespace in (None, service.metadata.namespace)
            and caller().grant.covers(service.metadata.namespace)
        ]
    services = list(map(reading.served, chosen))
    controllers = _controllers(leaders)
    healthy = leaders.issuperset(CONTROLLER_NAMES) and all(
        service.status.health is Health.HEALTHY for service in services
    )
    silent = [peer for _, peer in sorted(view.all(Peer).items()) if not peer.status.reachable]
    return list_answer(
        services,
        region=region.name,
        healthy=healthy,
        controllers=list(map(to_data, controllers)),
        unreachable=[to_document(reading.served(peer)) for peer in silent],
    )


@router.get(
    "/namespaces/{namespace}/services/{name}/why",
    dependencies=[NO_PARAMETERS],
    openapi_extra=shapes(Explanation),
)
async def explain_service(region: ThisRegion, namespace: Name, name: Name) -> Response:
    """Why each missing replica is missing."""
    reading = await Reading.of(region, Service)
    service = find(reading.view, Service, namespace, name)
    explanation = Explanation(
        name=name,
        namespace=namespace,
        status=reading.served(service).status,
        controllers=_controllers(reading.leaders),
        findings=tuple(findings(reading.view, service, region.bus.now())),
    )
    return answer(explanation)


def _controllers(leaders: frozenset[str]) -> tuple[ControllerStatus, ...]:
    return tuple(
        ControllerStatus(name=name, has_leader=name in leaders) for name in CONTROLLER_NAMES
    )
