"""Steering a service's rollout, following it across regions, and listing its versions."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from covey.api.context import ApiContext
from covey.api.multiregion.actions import OnlyQuery, request_action, require_federation
from covey.api.multiregion.state import federation_of, regional_rollout
from covey.api.read.history import history
from covey.api.routes.objects import ReadView, Wait, find, object_response
from covey.api.server.inputs import NO_PARAMETERS, Context, Name, read_model
from covey.api.server.openapi import shapes
from covey.api.server.responses import json_response
from covey.controllers.domain.errors import NotAllowed
from covey.schemas import Deployment, Service
from covey.schemas.api.core import History, UndoRequest
from covey.schemas.api.regions import RegionalRollout, Steering
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.metadata import object_key

router = APIRouter(prefix="/v1/namespaces/{namespace}/services/{name}")

Only = Annotated[OnlyQuery, Query()]


@router.post("/rollout/pause", openapi_extra=shapes(Deployment))
async def pause_rollout(context: Context, namespace: Name, name: Name, query: Only) -> Response:
    """Update no more slots, and stop the deadline."""
    return await _act(context, namespace, name, "pause", query)


@router.post("/rollout/resume", openapi_extra=shapes(Deployment))
async def resume_rollout(context: Context, namespace: Name, name: Name, query: Only) -> Response:
    """Go on after a pause."""
    return await _act(context, namespace, name, "resume", query)


@router.post("/rollout/promote", openapi_extra=shapes(Deployment))
async def promote_rollout(context: Context, namespace: Name, name: Name, query: Only) -> Response:
    """Accept healthy canaries, and update the other slots."""
    return await _act(context, namespace, name, "promote", query)


@router.post("/rollout/abort", openapi_extra=shapes(Deployment))
async def abort_rollout(context: Context, namespace: Name, name: Name, query: Only) -> Response:
    """Have the deployment cancelled and rolled back. It gives the one that is to be cancelled."""
    return await _act(context, namespace, name, "abort", query)


@router.post("/rollout/unblock", openapi_extra=shapes(Deployment))
async def unblock_rollout(context: Context, namespace: Name, name: Name, query: Only) -> Response:
    """Keep the new version in the regions that are blocked."""
    return await _act(context, namespace, name, "unblock", query)


@router.post("/rollout/skip", openapi_extra=shapes(Deployment))
async def skip_region(context: Context, namespace: Name, name: Name, query: Only) -> Response:
    """Go on without `onlyRegion`."""
    return await _act(context, namespace, name, "skip", query)


@router.post("/rollout/restart", openapi_extra=shapes(Deployment))
async def restart_rollout(context: Context, namespace: Name, name: Name, query: Only) -> Response:
    """Replace every task with the same spec, at the pace of an update."""
    return await _act(context, namespace, name, "restart", query)


@router.post("/rollout/undo", openapi_extra=shapes(Deployment, body=UndoRequest, optional=True))
async def undo_rollout(
    context: Context, namespace: Name, name: Name, request: Request, query: Only
) -> Response:
    """Deploy an earlier version's spec as a new version."""
    to = (await read_model(request, UndoRequest, optional=True)).to
    return await _act(context, namespace, name, "undo", query, to)


@router.get("/regions", openapi_extra=shapes(RegionalRollout))
async def get_regional_rollout(
    context: Context, namespace: Name, name: Name, query: Wait
) -> Response:
    """A multi-region service's newest rollout, or its deletion, with a row for each region."""
    if query.after is not None:
        await context.changed(Federation, object_key(namespace, name), query.after, query.wait)
    return await _regional(context, namespace, name)


@router.post("/regions/{verb}", openapi_extra=shapes(RegionalRollout))
async def steer_regions(
    context: Context, namespace: Name, name: Name, verb: Steering, query: Only
) -> Response:
    """As `rollout/{verb}`, for a multi-region service only, answered with every region's row."""
    require_federation(await context.fresh(), namespace, name, context.region)
    await request_action(context, namespace, name, verb, query.only_region, None)
    return await _regional(context, namespace, name)


@router.get("/versions", dependencies=[NO_PARAMETERS], openapi_extra=shapes(History))
async def list_versions(context: Context, namespace: Name, name: Name) -> Response:
    """The versions that are kept, oldest first, with what each changed and how it fared."""
    view = await context.fresh()
    return json_response(history(view, find(view, Service, namespace, name)))


async def _act(
    context: ApiContext,
    namespace: str,
    name: str,
    verb: Steering,
    query: OnlyQuery,
    to: int | None = None,
) -> Response:
    federation = federation_of(await context.fresh(), object_key(namespace, name), context.region)
    if federation and federation.plan.manifest and context.region not in federation.plan.regions:
        raise NotAllowed(
            f"{context.region} has no deployment in the rollout of {name}; use regions/{verb}, or "
            f"ask one of {', '.join(federation.plan.regions)}"
        )
    # By name: a newer deployment would have the caller wait for someone else's change.
    deployment = await request_action(context, namespace, name, verb, query.only_region, to)
    return await object_response(context, Deployment, namespace, deployment)


async def _regional(context: ApiContext, namespace: str, name: str) -> Response:
    cache, leaders, here = await ReadView.of(context, Service)
    federation = cache.with_revision(require_federation(cache.view, namespace, name, here))
    watched = "deployment-watcher" in leaders
    return json_response(regional_rollout(cache.view, federation, here, watched=watched))
