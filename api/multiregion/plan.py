"""A plan from each region."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace

from covey.api.apply.services import plan_services
from covey.api.context import ApiContext
from covey.api.multiregion.apply import refuse_if_foreign
from covey.api.multiregion.peers import ItemsByRegion, Prechecks, ask, needed_in, precheck_regions
from covey.api.multiregion.state import contact_with, listed_regions
from covey.bus.cache.view import View
from covey.controllers.domain.regions.coordination import members
from covey.controllers.domain.regions.plans import last_success
from covey.schemas import Manifest
from covey.schemas.api.plan import Plan, RegionPlan
from covey.schemas.api.regions import PrecheckItem


async def plan_across(
    context: ApiContext,
    copy: View,
    manifests: Sequence[Manifest],
    skip: Collection[str],
    *,
    adopt: bool,
) -> list[Plan]:
    """This region's plan for each manifest, with a row for each region of a multi-region one."""
    spanning = [manifest for manifest in manifests if manifest.spec.multiregion]
    plans, checks = await asyncio.gather(
        plan_services(context, copy, manifests), _ask_others(context, spanning, skip, adopt=adopt)
    )
    view = await context.fresh()
    return [
        replace(own, regions=_rows(view, manifest, own, checks))
        if manifest.spec.multiregion
        else own
        for manifest, own in zip(manifests, plans, strict=True)
    ]


async def _ask_others(
    context: ApiContext, manifests: Sequence[Manifest], skip: Collection[str], *, adopt: bool
) -> Prechecks:
    """A quick check comes first, so that an unreachable region is not given a plan's long wait."""
    wanted = {each.metadata.key: each for each in manifests}
    checks = await precheck_regions(context, wanted, skip, adopt=adopt, applying=True)
    if any(answer.forbidden for each in checks.answers.values() for answer in each.values()):
        checks.require_consent(manifests)  # A row would advise skipping, which cannot help.
    view = await context.fresh()
    items: ItemsByRegion = {}
    for manifest in manifests:
        key = manifest.metadata.key
        checks.require_reach(view, key, manifest)
        refuse_if_foreign(checks.known(view, key), context.region, adopt=adopt)
        for name in set(listed_regions(manifest)) - {*skip, *checks.unreachable, context.region}:
            needs = needed_in(name, manifest, wanted)
            item = PrecheckItem(key=key, manifest=manifest, adopt=adopt, needs=needs)
            items.setdefault(name, []).append(item)
    await ask(context, items, checks, plan=True)
    return checks


def _rows(view: View, manifest: Manifest, own: Plan, checks: Prechecks) -> tuple[RegionPlan, ...]:
    key, names, here = manifest.metadata.key, listed_regions(manifest), checks.here

    def row(name: str) -> RegionPlan:
        if name in checks.skip:
            return RegionPlan(region=name, skipped=True)
        if name in checks.unreachable:
            return RegionPlan(
                region=name,
                problem=f"cannot be reached: {checks.unreachable[name]}",
                last_heard=contact_with(view, name, here).last_heard,
            )
        if name == here:  # Its own plan has raised any problem, and knows what the apply brings.
            return RegionPlan(region=name, forecast=own)
        answer = checks.answers[key][name]
        return RegionPlan(region=name, forecast=answer.forecast, problem=answer.problem)

    known = checks.known(view, key)
    before = dict.fromkeys(
        [*known.plan.regions, *listed_regions(last_success(known))] if known else []
    )
    before |= dict.fromkeys(name for each in checks.adopted(key) for name in sorted(members(each)))
    dropped = (RegionPlan(region=n, loses_service=True) for n in before if n not in names)
    return (*map(row, names), *dropped)
