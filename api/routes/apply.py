"""Applying manifests, and planning an apply.

Both parse the manifests, admit them, and then take each by its kind. Other regions come into it
only for a service that is, or was, a multi-region one.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from covey.api.apply.admission import admit, parse_manifests
from covey.api.apply.contents import all_compared, new_values
from covey.api.apply.dependencies import among
from covey.api.apply.groundwork import ApplyRequest, Groundwork, lay_groundwork
from covey.api.apply.jobs import apply_job
from covey.api.apply.objects import apply_object
from covey.api.apply.plan import plan_request
from covey.api.apply.services import apply_service, is_federated
from covey.api.apply.stacks import StackQuery, precheck_members
from covey.api.auth.access import requires
from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.multiregion.apply import admit_across, apply_across
from covey.api.multiregion.peers import Prechecks, precheck_regions
from covey.api.multiregion.state import planned_service
from covey.api.read.objects import object_response
from covey.api.server.inputs import Context, Name, read_json
from covey.api.server.openapi import request_body
from covey.api.server.responses import json_response
from covey.bus.cache.view import View
from covey.controllers.domain.stacks import membership
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import JobManifest, Manifest, Service
from covey.schemas.api.core import Applied, ApplyAnswer, Outcome
from covey.schemas.api.plan import PlanAnswer
from covey.schemas.errors import NotAllowed, quoted
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kind_info import Access, AnyManifest
from covey.schemas.objects.kinds import KINDS, MANIFESTS, RESOURCES

router = APIRouter(prefix="/v1")

_MANIFESTS = request_body(*MANIFESTS.values(), listed=True)
_MOST_COMPARISONS = 5


class PlanQuery(StackQuery):
    skip_regions: list[Name] = Field(
        default=[], alias="skipRegion", description="A multi-region rollout goes on without these."
    )


class ApplyQuery(PlanQuery):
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
    return await _apply(context, manifests, query)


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
    if query.stack:
        raise InvalidManifest([Problem(path="stack", message="goes only with /v1/apply")])
    [applied] = (await _apply(context, manifests, query)).items
    if applied.rollout and not applied.uid:
        federation = (await context.fresh()).get(Federation, key)
        if federation and federation.plan.id == applied.rollout:
            return json_response(planned_service(federation, context.region), 202)
    status = 201 if applied.outcome is Outcome.CREATED else 200
    return await object_response(context, Service, namespace, name, status)


@router.post("/plan", openapi_extra=_MANIFESTS)
@requires(Access.READ)
async def plan(
    context: Context, request: Request, query: Annotated[PlanQuery, Query()]
) -> PlanAnswer:
    """Say what applying the same body would do. Nothing is stored."""
    manifests = await asyncio.to_thread(parse_manifests, await read_json(request))
    admitted = await _admitted(context, manifests, query)
    return await plan_request(context, admitted, query.skip_regions, adopt=query.adopt)


async def _apply(
    context: ApiContext, manifests: Sequence[AnyManifest], query: ApplyQuery
) -> ApplyAnswer:
    for manifest in manifests:
        write = RESOURCES[KINDS[manifest.kind]].write
        caller().require(write or Access.ADMIN, manifest.metadata.namespace)
    if query.if_generation is not None and len(manifests) != 1:
        message = f"ifGeneration goes with exactly one manifest, not {len(manifests)}"
        raise InvalidManifest([Problem(path="items", message=message)])
    request = await _admitted(context, manifests, query)
    manifests, checks = request.manifests, None
    if spanning := [m for m in manifests if isinstance(m, Manifest) and m.spec.multiregion]:
        wanted = {manifest.metadata.key: manifest for manifest in spanning}
        checks = await precheck_regions(
            context, wanted, query.skip_regions, adopt=query.adopt, applying=True
        )
        if request.has_groundwork:
            checks.forget_problems_here()  # `apply_across` looks again, with that in place.
        checks.require_consent(spanning)

    def decide(view: View, decision: Decision, moment: Moment) -> ApplyAnswer:
        def apply_one(index: int, ground: Groundwork, awaits: tuple[str, ...]) -> Applied:
            manifest = manifests[index]
            if index in ground.values:
                return ground.values[index].applied
            if isinstance(manifest, JobManifest):
                new_input = ground.has_new_input(manifest)
                return apply_job(view, manifest, awaits, decision, moment, new_input=new_input)
            if not isinstance(manifest, Manifest):
                return apply_object(view, manifest, decision, moment)
            if checks and manifest.spec.multiregion:
                return apply_across(view, manifest, checks, awaits, decision, moment)
            return apply_service(view, manifest, awaits, decision, moment)

        if query.if_generation is not None:
            _require_generation(view, manifests[0], query.if_generation)
        applied: dict[int, Applied] = {}
        busy: set[str] = set()
        with view.supposing() as suppose:
            ground = lay_groundwork(context, view, suppose, request, decision, moment)
            for index in ground.order:
                done = applied[index] = apply_one(index, ground, among(manifests[index], busy))
                if done.deployment or done.rollout or done.run:
                    busy.add(manifests[index].metadata.key)
            items = tuple(applied[index] for index in sorted(applied))
            stack = ground.store_stack(view, [each.uid for each in items], decision, moment)
        return ApplyAnswer(items=items, stack=stack)

    def unless_stale(view: View, decision: Decision, moment: Moment) -> ApplyAnswer | None:
        stale = any(value.is_stale(view) for value in request.values.values())
        return None if stale else decide(view, decision, moment)

    # Otherwise the same apply, twice at once, would roll its services and run its jobs twice.
    for _ in range(_MOST_COMPARISONS):
        if answer := await context.write(unless_stale):
            return answer
        request = replace(request, values=await all_compared(context, request.values))
    return await context.write(decide)


async def _admitted(
    context: ApiContext, manifests: Sequence[AnyManifest], query: PlanQuery
) -> ApplyRequest:
    """What to plan or apply, if this region alone finds nothing against it."""
    view = await context.fresh()
    admit(view, manifests)
    services = (each for each in manifests if isinstance(each, Manifest))
    if query.skip_regions or any(
        each.spec.multiregion or is_federated(view, each.metadata.key) for each in services
    ):
        manifests = admit_across(view, context.region, manifests, query.skip_regions)
    stack, deletions = query.request(manifests), Prechecks(context.region)
    if stack and stack.prune:
        pruned = membership(view, stack, manifests).pruned
        deletions = await precheck_members(context, stack.namespace, pruned)
    values = await new_values(context, manifests)
    return ApplyRequest(manifests, values, stack, deletions, context.region in query.skip_regions)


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
