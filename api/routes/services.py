"""Changing services."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from covey.api.apply.admission import checked
from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.discovery.traefik.isolation import violations
from covey.api.multiregion.actions import OnlyQuery, delete
from covey.api.multiregion.apply import apply_across, refuse_if_awaited
from covey.api.multiregion.peers import check_names, precheck_regions
from covey.api.multiregion.state import as_written, planned_service
from covey.api.routes.objects import find, object_response
from covey.api.server.inputs import (
    NO_PARAMETERS,
    Context,
    Name,
    Parameters,
    read_json,
    read_model,
)
from covey.api.server.openapi import shapes
from covey.api.server.responses import json_response
from covey.bus.cache.view import View
from covey.controllers.domain.alarms import alarms, strangers
from covey.controllers.domain.errors import NotAllowed
from covey.controllers.domain.rollouts import start
from covey.controllers.domain.services.versions import current_deployment
from covey.controllers.domain.volumes.changes import volumes_changed
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Manifest, Node, Service
from covey.schemas.api.core import Applied, ApplyAnswer, Outcome, ScaleRequest
from covey.schemas.manifest.reader import MAX_REPLICAS, InvalidManifest, Problem
from covey.schemas.objects.federation import Federation
from covey.schemas.wording import quoted

router = APIRouter(prefix="/v1")

_SERVICE = "/namespaces/{namespace}/services/{name}"


class RegionsQuery(Parameters):
    skip_regions: list[Name] = Field(
        default=[], alias="skipRegion", description="A multi-region rollout goes on without these."
    )
    adopt: bool = Field(
        default=False, description="Take over another region's own service of the same name."
    )


class ApplyQuery(RegionsQuery):
    if_generation: int | None = Field(
        default=None,
        ge=0,
        alias="ifGeneration",
        description="Refuse unless the one service has this generation; 0 if it must not exist.",
    )


@router.post("/apply", openapi_extra=shapes(ApplyAnswer, body_items=Manifest))
async def apply(
    context: Context, request: Request, query: Annotated[ApplyQuery, Query()]
) -> Response:
    """Create or update several services in one commit: all of them, or none."""
    manifests = await asyncio.to_thread(checked, await read_json(request))
    return json_response(ApplyAnswer(items=await _apply(context, manifests, query)))


@router.put(_SERVICE, openapi_extra=shapes(Service, body=Manifest, creates=True, defers=True))
async def put_service(
    context: Context,
    namespace: Name,
    name: Name,
    request: Request,
    query: Annotated[ApplyQuery, Query()],
) -> Response:
    """Create or update a service. What a GET gave can be sent back as it is."""
    document = _in_namespace(await read_json(request), namespace)
    manifests = await asyncio.to_thread(checked, document)
    if [manifest.metadata.key for manifest in manifests] != [f"{namespace}/{name}"]:
        message = f"must name the service in the URL, {quoted(name)} in {quoted(namespace)}"
        raise InvalidManifest([Problem(path="metadata", message=message)])
    [applied] = await _apply(context, manifests, query)
    view, key = await context.fresh(), manifests[0].metadata.key
    federation = view.get(Federation, key)
    if federation and federation.plan.id == applied.rollout and not applied.uid:
        return json_response(planned_service(federation, context.region), 202)
    status = 201 if applied.outcome is Outcome.CREATED else 200
    return await object_response(context, Service, namespace, name, status)


@router.put(
    f"{_SERVICE}/scale",
    dependencies=[NO_PARAMETERS],
    openapi_extra=shapes(Service, body=ScaleRequest),
)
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


@router.delete(_SERVICE, openapi_extra=shapes(Service))
async def delete_service(
    context: Context, namespace: Name, name: Name, query: Annotated[OnlyQuery, Query()]
) -> Response:
    """Delete a service, and give it as it last was stored. Its tasks stop afterwards."""
    return json_response(await delete(context, namespace, name, query.only_region))


def admitted(
    view: View, here: str, manifests: Sequence[Manifest], skip: Sequence[str]
) -> list[Manifest]:
    """The manifests to plan or apply, if this region alone finds nothing against them."""
    sender = caller()
    for manifest in manifests:
        sender.require_reading(manifest.metadata.namespace)
    if sender.grant.namespaces and (attempt := next(violations(view, manifests, sender.grant), "")):
        raise sender.forbidden(attempt)
    if strangers(view).store_lost and not view.all(Node):
        # Nothing could run, and a restore needs a store with no services.
        raise NotAllowed(alarms(view)[0].message)
    check_names(view, here, manifests, skip)
    for manifest in manifests:
        if not manifest.spec.multiregion:
            refuse_if_awaited(view, manifest, here)
    return [as_written(view, manifest, here) for manifest in manifests]


def _in_namespace(document: Any, namespace: str) -> object:
    """A manifest that leaves its namespace out takes the URL's."""
    try:
        return document | {"metadata": {"namespace": namespace} | document["metadata"]}
    except (KeyError, TypeError):
        return document  # The reader says what is wrong with it.


async def _apply(
    context: ApiContext, manifests: Sequence[Manifest], query: ApplyQuery
) -> tuple[Applied, ...]:
    here, skip, if_generation = context.region, query.skip_regions, query.if_generation
    for manifest in manifests:
        caller().require_deploying(manifest.metadata.namespace)
    if if_generation is not None and len(manifests) != 1:
        message = f"ifGeneration goes with exactly one service, not {len(manifests)}"
        raise InvalidManifest([Problem(path="items", message=message)])
    manifests = admitted(await context.fresh(), here, manifests, skip)
    regional = [manifest for manifest in manifests if manifest.spec.multiregion]
    wanted = {manifest.metadata.key: manifest for manifest in regional}
    prechecks = await precheck_regions(context, wanted, skip, adopt=query.adopt)
    prechecks.require_consent(regional, skip)

    def decide(view: View, decision: Decision, moment: Moment) -> tuple[Applied, ...]:
        if if_generation is not None:
            _require_generation(view, manifests[0], if_generation)
        return tuple(
            apply_across(view, manifest, prechecks, skip, here, decision, moment, adopt=query.adopt)
            if manifest.spec.multiregion
            else _apply_one(view, manifest, decision, moment)
            for manifest in manifests
        )

    return await context.write(decide)


def _require_generation(view: View, manifest: Manifest, expected: int) -> None:
    """The commit fails if the generation moves after this, and then it is checked again."""
    service = view.get(Service, manifest.metadata.key)
    current = service.metadata.generation if service else 0
    if current != expected:
        found = f"is at generation {current}" if service else "does not exist (generation 0)"
        wanted = f"at generation {expected}" if expected else "not to exist"
        raise NotAllowed(
            f"{manifest.metadata.name} {found}, but was expected {wanted}; nothing was applied"
        )


def _apply_one(view: View, manifest: Manifest, decision: Decision, moment: Moment) -> Applied:
    before = view.get(Service, manifest.metadata.key)
    service = start.apply(view, manifest, decision, moment)
    if before is None:
        outcome, deploying, retrying = Outcome.CREATED, True, False
    else:
        began = service.rollout.deployment != before.rollout.deployment
        edited = (service.spec, service.metadata.labels) != (before.spec, before.metadata.labels)
        outcome = Outcome.UPDATED if began or edited else Outcome.UNCHANGED
        deploying = began or not current_deployment(view, before).status.state.finished
        retrying = not began and service.rollout.retries > before.rollout.retries
    return Applied(
        name=manifest.metadata.name,
        namespace=manifest.metadata.namespace,
        uid=service.metadata.uid,
        outcome=outcome,
        generation=service.metadata.generation or 0,
        version=service.rollout.version,
        deployment=service.rollout.deployment if deploying else None,
        retrying=retrying,
        volumes=volumes_changed(view, before, service),
    )
