"""What can be done to one service besides an apply: scale it, delete it, act on its rollout."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from covey.api.apply.services import is_federated
from covey.api.auth.access import requires
from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.multiregion import actions as multiregion
from covey.api.multiregion.actions import OnlyQuery, require_federation
from covey.api.multiregion.peers import Prechecks
from covey.api.multiregion.state import regional_rollout
from covey.api.read.history import history
from covey.api.read.objects import Wait, find, fresh_for, object_response
from covey.api.server.inputs import Context, Name, read_model
from covey.api.server.openapi import request_body
from covey.api.server.responses import json_response
from covey.bus.cache.view import View
from covey.controllers.domain.audit import note_request
from covey.controllers.domain.rollouts import actions, start
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Deployment, Service
from covey.schemas.api.core import History, ScaleRequest, UndoRequest
from covey.schemas.api.regions import RegionalRollout, RolloutAction
from covey.schemas.errors import NotAllowed
from covey.schemas.manifest.limits import MAX_REPLICAS
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.kinds import RESOURCES
from covey.schemas.objects.metadata import object_key

router = APIRouter(prefix="/v1/namespaces/{namespace}/services/{name}")

Only = Annotated[OnlyQuery, Query()]

_ACTIONS: dict[RolloutAction, Callable[[View, Service, Decision, Moment], Service | Deployment]] = {
    "pause": actions.pause,
    "resume": actions.resume,
    "promote": actions.promote,
    "abort": actions.abort,
    "restart": actions.restart,
}


@router.put("/scale", response_model=Service, openapi_extra=request_body(ScaleRequest))
@requires(RESOURCES[Service].write)
async def scale_service(
    context: Context, namespace: Name, name: Name, request: Request
) -> Response:
    """Set `replicas`. That begins a deployment only if the version has never run."""
    replicas = (await read_model(request, ScaleRequest)).replicas
    if not 0 <= replicas <= MAX_REPLICAS:
        message = f"must be from 0 to {MAX_REPLICAS}"
        raise InvalidManifest([Problem(path="replicas", message=message)])

    def decide(view: View, decision: Decision, moment: Moment) -> None:
        start.scale(view, find(view, Service, namespace, name), replicas, decision, moment)

    await context.write(decide)
    return await object_response(context, Service, namespace, name)


@router.delete("", response_model=Service)
@requires(RESOURCES[Service].write)
async def delete_service(context: Context, namespace: Name, name: Name, query: Only) -> Response:
    """Delete a service, and give it as it last was stored. Its tasks stop afterwards."""
    key, only, here = object_key(namespace, name), query.only_region, context.region
    checks = Prechecks(here)
    if only is None and is_federated(await context.fresh(), key):
        checks = await multiregion.precheck_deletions(context, [key])

    def decide(view: View, decision: Decision, moment: Moment) -> Service:
        if only is not None:
            multiregion.require_alone(view, key, only, here, decision)
        elif is_federated(view, key) and (
            planned := multiregion.propose_deletion(view, key, checks, here, decision, moment)
        ):
            return planned
        service = find(view, Service, namespace, name)
        decision.delete(service)
        return context.cache.with_revision(service)

    return json_response(await context.write(decide))


def _add_route(verb: RolloutAction, description: str, name: str | None = None) -> None:
    path, name = f"/rollout/{verb}", name or f"{verb}_rollout"

    @router.post(path, name=name, description=description, response_model=Deployment)
    @requires(Access.DEPLOY)
    async def _(context: Context, namespace: Name, name: Name, query: Only) -> Response:
        return await _deployment_after(context, namespace, name, verb, query.only_region)


_add_route("pause", "Update no more slots, and stop the deadline.")
_add_route("resume", "Go on after a pause.")
_add_route("promote", "Accept healthy canaries, and update the other slots.")
_add_route("abort", "Cancel the deployment and roll back. It gives the one that is cancelled.")
_add_route("unblock", "Keep the new version in the regions that are blocked.")
_add_route("skip", "Go on without `onlyRegion`.", name="skip_region")
_add_route("restart", "Replace every task with the same spec, at the pace of an update.")


@router.post(
    "/rollout/undo",
    response_model=Deployment,
    openapi_extra=request_body(UndoRequest, optional=True),
)
@requires(Access.DEPLOY)
async def undo_rollout(
    context: Context, namespace: Name, name: Name, request: Request, query: Only
) -> Response:
    """Deploy an earlier version's spec as a new version."""
    to = (await read_model(request, UndoRequest, optional=True)).to
    return await _deployment_after(context, namespace, name, "undo", query.only_region, to)


@router.get("/regions")
@requires(Access.READ)
async def get_regional_rollout(
    context: Context, namespace: Name, name: Name, query: Wait
) -> RegionalRollout:
    """A multi-region service's newest rollout, or its deletion, with a row for each region."""
    if query.after is not None:
        await context.changed(Federation, object_key(namespace, name), query.after, query.wait)
    return await _regional(context, namespace, name)


@router.post("/regions/{verb}", name="steer_regions")
@requires(Access.DEPLOY)
async def act_across_regions(
    context: Context, namespace: Name, name: Name, verb: RolloutAction, query: Only
) -> RegionalRollout:
    """As `rollout/{verb}`, for a multi-region service only, answered with every region's row."""
    require_federation(await context.fresh(), namespace, name, context.region)
    await _act(context, namespace, name, verb, query.only_region)
    return await _regional(context, namespace, name)


@router.get("/versions")
@requires(Access.READ)
async def list_versions(context: Context, namespace: Name, name: Name) -> History:
    """The versions that are kept, oldest first, with what each changed and how it fared."""
    view = await context.fresh()
    return history(view, find(view, Service, namespace, name))


async def _deployment_after(
    context: ApiContext,
    namespace: str,
    name: str,
    verb: RolloutAction,
    only: str | None,
    to: int | None = None,
) -> Response:
    view, key = await context.fresh(), object_key(namespace, name)
    if is_federated(view, key):
        multiregion.require_deployment_here(view, key, verb, context.region)
    # By name: a newer deployment would have the caller wait for someone else's change.
    deployment = await _act(context, namespace, name, verb, only, to)
    return await object_response(context, Deployment, namespace, deployment)


async def _act(
    context: ApiContext,
    namespace: str,
    name: str,
    verb: RolloutAction,
    only: str | None,
    to: int | None = None,
) -> str:
    """Returns the name of this region's deployment to follow. Refresh the view just before."""
    here, key = context.region, object_key(namespace, name)
    everywhere = only is None and is_federated(context.cache.view, key)
    if everywhere and verb in ("undo", "restart"):
        proposed = await multiregion.propose_again(context, key, undo=verb == "undo", to=to)
        if proposed:
            return proposed

    def decide(view: View, decision: Decision, moment: Moment) -> str:
        if (only or is_federated(view, key)) and (
            deployment := multiregion.request(view, key, verb, only, here, decision, moment)
        ):
            return deployment
        service = find(view, Service, namespace, name)
        undo = partial(actions.undo, to=to, may_see=caller().grant.covers)
        act = undo if verb == "undo" else _ACTIONS.get(verb)
        if act is None:
            raise NotAllowed(f"there is nothing to {verb}: {name} is not a multi-region service")
        decision.guard(service, "metadata")  # A newer apply must not slip in between.
        result = act(view, service, decision, moment)
        if isinstance(result, Service):
            return result.rollout.deployment
        note_request(result, verb, caller().name, moment.now, decision)
        return result.metadata.name

    return await context.write(decide)


async def _regional(context: ApiContext, namespace: str, name: str) -> RegionalRollout:
    view, leaders = await fresh_for(context, Service)
    federation = require_federation(view, namespace, name, context.region)
    federation, watched = context.cache.with_revision(federation), "deployment-watcher" in leaders
    return regional_rollout(view, federation, context.region, watched=watched)
