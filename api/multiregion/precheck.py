"""What a region says of a manifest before any region stores it."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from random import Random

from covey.api.apply.admission import parse_manifests
from covey.api.apply.dependencies import Application
from covey.api.apply.services import plan_services
from covey.api.context import ApiContext
from covey.api.discovery.traefik.isolation import violations
from covey.api.multiregion.state import listed_regions
from covey.bus.cache.view import View
from covey.bus.store.client import FORMAT
from covey.controllers.domain.clashes import refuse_clashes
from covey.controllers.domain.regions.plans import adoption_needed, has_part
from covey.controllers.domain.rollouts import start
from covey.controllers.domain.services.replicas import localized
from covey.controllers.domain.services.versions import current_version, version_spec
from covey.controllers.plan.planner import copy_of
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import JobSpec, Manifest, Service, ServiceSpec
from covey.schemas.api.regions import Precheck, PrecheckAnswer, PrecheckItem, PrecheckResult
from covey.schemas.base import to_data, to_json
from covey.schemas.errors import NotAllowed
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.region import Region
from covey.schemas.objects.token import Grant, reaches

TOPIC = "precheck"
_MESSAGE_BYTES = 700_000
"""Well under the 1 MiB that NATS allows."""


def serve_prechecks(context: ApiContext) -> None:
    """Call it before the context runs."""

    async def reply(sender: Region, asked: Precheck) -> PrecheckAnswer:
        items = await precheck(context, sender.metadata.name, asked)
        return PrecheckAnswer(items=tuple(items[: how_many_fit(items)]), store_format=FORMAT)

    context.peers.serve(TOPIC, Precheck, lambda name: context.cache.view.get(Region, name), reply)


def how_many_fit(items: Sequence[object]) -> int:
    """How many of the first items fit in one message. At least one, so that asking ends."""
    for count, size in enumerate(accumulate(len(to_json(item)) for item in items)):
        if size > _MESSAGE_BYTES:
            return max(count, 1)
    return len(items)


async def precheck(context: ApiContext, origin: str, asked: Precheck) -> list[PrecheckResult]:
    errors = await asyncio.to_thread(lambda: [_invalid(each.manifest) for each in asked.items])
    view, moment = await context.fresh(), Moment(context.bus.now(), Random())
    here = context.region

    def reply(item: PrecheckItem, error: str | None) -> PrecheckResult:
        if origin == here:
            return (
                PrecheckResult(problem=error)
                if error
                else evaluate(view, here, moment, item, asked.grant)
            )
        if asked.grant and not reaches(asked.grant.regions, here):
            return PrecheckResult(problem=f"the token was not made to reach {here}", forbidden=True)
        if error:
            return PrecheckResult(problem=error)
        adopted = _is_foreign(view, item.key, origin)
        if adopted and item.manifest is None:
            return PrecheckResult()  # It has only a namesake, which the change must not reach.
        found = replace(evaluate(view, here, moment, item, asked.grant), adopted=adopted)
        if found.problem:
            return found
        if adopted and not item.adopt:
            problem = adoption_needed(item.key.partition("/")[2], "it")
        else:
            problem = _tag_violation(view, item.manifest, asked.grant)
        return replace(found, problem=problem, forbidden=True) if problem else found

    results = list(map(reply, asked.items, errors))
    if asked.forecast:
        accepted = {
            index: item.manifest
            for index, item in enumerate(asked.items)
            if item.manifest and not results[index].problem
        }
        plans = await plan_services(context, copy_of(view), [*accepted.values()])
        for index, found in zip(accepted, plans, strict=True):
            results[index] = replace(results[index], forecast=found)
    return results


def evaluate(
    view: View, here: str, moment: Moment, item: PrecheckItem, grant: Grant | None
) -> PrecheckResult:
    """Whether the manifest can be put into effect here, and whether that would change anything."""
    known, manifest = view.get(Federation, item.key), item.manifest
    if manifest is None or item.skipped:
        return PrecheckResult(known=known)
    if unjoined := [n for n in listed_regions(manifest) if n != here and not view.get(Region, n)]:
        problem = f"it is not joined with {', '.join(unjoined)}; see `covey region add`"
        return PrecheckResult(known=known, problem=problem)
    stored, namespace = Application(view, ()), manifest.metadata.namespace
    for name, condition in manifest.spec.depends_on.items():
        spec, kind = (JobSpec, "job") if condition == "completed" else (ServiceSpec, "service")
        if name in item.needs and not isinstance(stored.spec(object_key(namespace, name)), spec):
            problem = f"it has no {kind} {name}, which dependsOn names; apply that there first"
            return PrecheckResult(known=known, problem=problem)
    trial, own = Decision(), replace(manifest, spec=localized(manifest.spec, here))
    try:
        refuse_clashes(view, {item.key: own.spec}, grant and grant.covers)
        start.apply(view, own, trial, moment, region=here)
    except NotAllowed as error:
        return PrecheckResult(known=known, problem=str(error))
    service = view.get(Service, item.key)
    in_force = service and current_version(view, service).spec
    other_spec = in_force != version_spec(manifest.spec, here)
    return PrecheckResult(known=known, would_change=bool(trial.changes), other_spec=other_spec)


def _is_foreign(view: View, key: str, origin: str) -> bool:
    """Whether this region has a service of that name, in which `origin` has had no part."""
    service, federation = view.get(Service, key), view.get(Federation, key)
    return service is not None and not (service.rollout.region and has_part(federation, origin))


def _tag_violation(view: View, manifest: Manifest | None, grant: Grant | None) -> str | None:
    if not (manifest and grant and grant.namespaces):
        return None
    attempt = next(violations(view, [manifest], grant), None)
    return attempt and f"the token may not {attempt}"


def _invalid(manifest: Manifest | None) -> str | None:
    """The region that asks may run a build with other rules."""
    try:
        if manifest:
            parse_manifests(to_data(manifest))
    except InvalidManifest as error:
        return "; ".join(map(str, error.problems[:5]))
    return None
