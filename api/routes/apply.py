"""Applying manifests, and planning an apply.

Both parse the manifests, admit them, and then take each by its kind. Other regions come into it
only for a service that is, or was, a multi-region one.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from covey.api.apply.admission import admit, admit_ports_and_names, parse_manifests
from covey.api.apply.dependencies import Application, among, in_order
from covey.api.apply.jobs import apply_job, plan_job
from covey.api.apply.objects import apply_object, plan_object
from covey.api.apply.services import apply_service, is_federated, plan_services
from covey.api.auth.access import requires
from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.multiregion.apply import admit_across, apply_across
from covey.api.multiregion.peers import precheck_regions
from covey.api.multiregion.plan import plan_across
from covey.api.multiregion.state import planned_service
from covey.api.read.objects import object_response
from covey.api.server.inputs import Context, Name, Parameters, read_json
from covey.api.server.openapi import request_body
from covey.api.server.responses import json_response
from covey.bus.cache.view import View
from covey.controllers.plan.planner import copy_of
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import JobManifest, Manifest, Service
from covey.schemas.api.core import Applied, ApplyAnswer, Outcome
from covey.schemas.api.plan import Plan, PlanAnswer
from covey.schemas.errors import NotAllowed, quoted
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kind_info import Access, AnyManifest
from covey.schemas.objects.kinds import KINDS, MANIFESTS, RESOURCES

router = APIRouter(prefix="/v1")

_MANIFESTS = request_body(*MANIFESTS.values(), listed=True)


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
        description="Refuse unless the one object has this generation; 0 if it must not exist.",
    )


@router.post("/apply", openapi_extra=_MANIFESTS)
@requires(Access.DEPLOY)
async def apply(
    context: Context, request: Request, query: Annotated[ApplyQuery, Query()]
) -> ApplyAnswer:
    """Create or update several objects in one commit: all of them, or none."""
    manifests = await asyncio.to_thread(parse_manifests, await read_json(request))
    return ApplyAnswer(items=await _apply(context, manifests, query))


@router.put(
    "/namespaces/{namespace}/services/{name}",
    response_model=Service,
    responses={
        201: {"model": Service},
        202: {"model": Service, "description": "Planned; this region's turn has not come"},
    },
    openapi_extra=request_body(Manifest),
)
@requires(RESOURCES[Service].write)
async def put_service(
    context: Context,
    namespace: Name,
    name: Name,
    request: Request,
    query: Annotated[ApplyQuery, Query()],
) -> Response:
    """Create or update a service. What a GET gave can be sent back as it is."""
    document, key = _in_namespace(await read_json(request), namespace), f"{namespace}/{name}"
    manifests = await asyncio.to_thread(parse_manifests, document)
    if [(each.kind, each.metadata.key) for each in manifests] != [("Service", key)]:
        message = f"must name the service in the URL, {quoted(name)} in {quoted(namespace)}"
        raise InvalidManifest([Problem(path="metadata", message=message)])
    [applied] = await _apply(context, manifests, query)
    if applied.rollout and not applied.uid:
        federation = (await context.fresh()).get(Federation, key)
        if federation and federation.plan.id == applied.rollout:
            return json_response(planned_service(federation, context.region), 202)
    status = 201 if applied.outcome is Outcome.CREATED else 200
    return await object_response(context, Service, namespace, name, status)


@router.post("/plan", openapi_extra=_MANIFESTS)
@requires(Access.READ)
async def plan(
    context: Context, request: Request, query: Annotated[RegionsQuery, Query()]
) -> PlanAnswer:
    """Say what applying the same body would do. Nothing is stored."""
    manifests = await asyncio.to_thread(parse_manifests, await read_json(request))
    manifests = await _admitted(context, manifests, query)
    skipped = context.region in query.skip_regions
    view = await context.fresh()
    admit_ports_and_names(view, manifests, skipped=skipped)
    in_order(view, manifests)
    services = [each for each in manifests if isinstance(each, Manifest)]
    if any(service.spec.multiregion for service in services):
        plans = iter(await plan_across(context, services, query.skip_regions, adopt=query.adopt))
    else:
        plans = iter(await plan_services(context, services))
    view = await context.fresh()
    if any(isinstance(each, JobManifest) for each in manifests):
        view = copy_of(view)  # Their tasks are tried out on it.
    application, moment = Application(view, manifests), Moment(context.bus.now(), Random())

    def plan_one(manifest: AnyManifest) -> Plan:
        if isinstance(manifest, JobManifest):
            return plan_job(view, manifest, application.base_of(manifest), moment)
        return next(plans) if isinstance(manifest, Manifest) else plan_object(view, manifest)

    items: list[Plan] = []
    for manifest in manifests:
        items.append(plan_one(manifest))
        await asyncio.sleep(0)  # A long plan must not hold up other requests.
    begun = [bool(each.next_version or each.starts_run) for each in items]
    busy = {m.metadata.key for m, begins in zip(manifests, begun, strict=True) if begins}
    waiting = zip(manifests, items, begun, strict=True)
    return PlanAnswer(
        items=tuple(replace(p, awaits=among(m, busy)) if begins else p for m, p, begins in waiting)
    )


async def _apply(
    context: ApiContext, manifests: Sequence[AnyManifest], query: ApplyQuery
) -> tuple[Applied, ...]:
    for manifest in manifests:
        write = RESOURCES[KINDS[manifest.kind]].write
        caller().require(write or Access.ADMIN, manifest.metadata.namespace)
    if query.if_generation is not None and len(manifests) != 1:
        message = f"ifGeneration goes with exactly one manifest, not {len(manifests)}"
        raise InvalidManifest([Problem(path="items", message=message)])
    manifests = await _admitted(context, manifests, query)
    checks = None
    if spanning := [m for m in manifests if isinstance(m, Manifest) and m.spec.multiregion]:
        wanted = {manifest.metadata.key: manifest for manifest in spanning}
        checks = await precheck_regions(
            context, wanted, query.skip_regions, adopt=query.adopt, applying=True
        )
        checks.require_consent(spanning)

    def decide(view: View, decision: Decision, moment: Moment) -> tuple[Applied, ...]:
        def apply_one(manifest: AnyManifest, awaits: tuple[str, ...]) -> Applied:
            if isinstance(manifest, JobManifest):
                return apply_job(view, manifest, awaits, decision, moment)
            if not isinstance(manifest, Manifest):
                return apply_object(view, manifest, decision, moment)
            if checks and manifest.spec.multiregion:
                return apply_across(view, manifest, checks, awaits, decision, moment)
            return apply_service(view, manifest, awaits, decision, moment)

        if query.if_generation is not None:
            _require_generation(view, manifests[0], query.if_generation)
        admit_ports_and_names(view, manifests, skipped=context.region in query.skip_regions)
        applied: dict[int, Applied] = {}
        busy: set[str] = set()
        for index in in_order(view, manifests):
            manifest = manifests[index]
            done = applied[index] = apply_one(manifest, among(manifest, busy))
            if done.deployment or done.rollout or done.run:
                busy.add(manifest.metadata.key)
        return tuple(applied[index] for index in sorted(applied))

    return await context.write(decide)


async def _admitted(
    context: ApiContext, manifests: Sequence[AnyManifest], query: RegionsQuery
) -> Sequence[AnyManifest]:
    """The manifests to plan or apply, if this region alone finds nothing against them."""
    view = await context.fresh()
    admit(view, manifests)
    services = (each for each in manifests if isinstance(each, Manifest))
    if query.skip_regions or any(
        each.spec.multiregion or is_federated(view, each.metadata.key) for each in services
    ):
        return admit_across(view, context.region, manifests, query.skip_regions)
    return manifests


def _require_generation(view: View, manifest: AnyManifest, expected: int) -> None:
    """The commit fails if the generation moves after this, and then it is checked again."""
    stored = view.get(KINDS[manifest.kind], manifest.metadata.key)
    current = stored.metadata.generation if stored else 0
    if current != expected:
        found = f"is at generation {current}" if stored else "does not exist (generation 0)"
        wanted = f"at generation {expected}" if expected else "not to exist"
        raise NotAllowed(
            f"{manifest.metadata.name} {found}, but was expected {wanted}; nothing was applied"
        )


def _in_namespace(document: Any, namespace: str) -> object:
    """A manifest that leaves its namespace out takes the URL's."""
    try:
        return document | {"metadata": {"namespace": namespace} | document["metadata"]}
    except (KeyError, TypeError):
        return document  # The reader says what is wrong with it.
