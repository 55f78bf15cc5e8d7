"""Scaling and deleting a service."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from covey.api.apply.services import is_federated
from covey.api.auth.access import requires
from covey.api.multiregion import actions as multiregion
from covey.api.multiregion.actions import OnlyQuery
from covey.api.multiregion.peers import Prechecks
from covey.api.read.objects import find, object_response
from covey.api.server.inputs import Context, Name, read_model
from covey.api.server.openapi import request_body
from covey.api.server.responses import json_response
from covey.bus.cache.view import View
from covey.controllers.domain.rollouts import start
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Service
from covey.schemas.api.core import ScaleRequest
from covey.schemas.manifest.limits import MAX_REPLICAS
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.kinds import RESOURCES
from covey.schemas.objects.metadata import object_key

router = APIRouter(prefix="/v1/namespaces/{namespace}/services/{name}")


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
async def delete_service(
    context: Context, namespace: Name, name: Name, query: Annotated[OnlyQuery, Query()]
) -> Response:
    """Delete a service, and give it as it last was stored. Its tasks stop afterwards."""
    key, only, here = object_key(namespace, name), query.only_region, context.region
    checks = Prechecks(here)
    if only is None and is_federated(await context.fresh(), key):
        checks = await multiregion.precheck_deletion(context, key)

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
