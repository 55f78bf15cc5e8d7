"""Steering a service's rollout, and listing its versions."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, Request, Response

from ..bus.view import View
from ..controllers.rules import steering
from ..controllers.runtime.decision import Decision, Moment
from ..schemas import Deployment, Service
from ..schemas.api import History, UndoRequest
from .documents import answer
from .history import history
from .inputs import NO_PARAMETERS, Name, ThisRegion, read_model
from .objects import find, one
from .openapi import shapes
from .region import Region

router = APIRouter(
    prefix="/v1/namespaces/{namespace}/services/{name}", dependencies=[NO_PARAMETERS]
)

_Steer = Callable[[View, Service, Decision, Moment], Service | Deployment]


@router.post("/rollout/pause", openapi_extra=shapes(Deployment))
async def pause_rollout(region: ThisRegion, namespace: Name, name: Name) -> Response:
    """Update no more slots, and stop the deadline."""
    return await _steer(region, namespace, name, steering.pause)


@router.post("/rollout/resume", openapi_extra=shapes(Deployment))
async def resume_rollout(region: ThisRegion, namespace: Name, name: Name) -> Response:
    """Go on after a pause."""
    return await _steer(region, namespace, name, steering.resume)


@router.post("/rollout/promote", openapi_extra=shapes(Deployment))
async def promote_rollout(region: ThisRegion, namespace: Name, name: Name) -> Response:
    """Accept healthy canaries, and update the other slots."""
    return await _steer(region, namespace, name, steering.promote)


@router.post("/rollout/abort", openapi_extra=shapes(Deployment))
async def abort_rollout(region: ThisRegion, namespace: Name, name: Name) -> Response:
    """Have the deployment cancelled and rolled back. It gives the one that is to be cancelled."""
    return await _steer(region, namespace, name, steering.abort)


@router.post("/rollout/restart", openapi_extra=shapes(Deployment))
async def restart_rollout(region: ThisRegion, namespace: Name, name: Name) -> Response:
    """Replace every task with the same spec, at the pace of an update."""
    return await _steer(region, namespace, name, steering.restart)


@router.post("/rollout/undo", openapi_extra=shapes(Deployment, body=UndoRequest, optional=True))
async def undo_rollout(
    region: ThisRegion, namespace: Name, name: Name, request: Request
) -> Response:
    """Deploy an earlier version's spec as a new version."""
    to = (await read_model(request, UndoRequest, optional=True)).to
    return await _steer(region, namespace, name, partial(steering.undo, to=to))


@router.get("/versions", openapi_extra=shapes(History))
async def list_versions(region: ThisRegion, namespace: Name, name: Name) -> Response:
    """The versions that are kept, oldest first, with what each changed and how it fared."""
    view = await region.fresh()
    return answer(history(view, find(view, Service, namespace, name)))


async def _steer(region: Region, namespace: str, name: str, steer: _Steer) -> Response:
    def decide(view: View, decision: Decision, moment: Moment) -> str:
        service = find(view, Service, namespace, name)
        decision.guard(service, "metadata")  # A newer apply must not slip in between.
        result = steer(view, service, decision, moment)
        return result.rollout.deployment if isinstance(result, Service) else result.metadata.name

    # By name: a newer deployment would have the caller wait for someone else's change.
    return await one(region, Deployment, namespace, await region.write(decide))
