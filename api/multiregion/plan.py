"""A plan from each region."""

from collections.abc import Collection, Sequence

from covey.api.context import ApiContext
from covey.api.multiregion.apply import refuse_if_foreign
from covey.api.multiregion.peers import Prechecks, ask, precheck_regions
from covey.api.multiregion.state import contact_with, listed_regions
from covey.bus.cache.view import View
from covey.controllers.domain.regions.coordination import members
from covey.controllers.domain.regions.plans import last_success
from covey.schemas import Manifest
from covey.schemas.api.plan import Plan, RegionPlan
from covey.schemas.api.regions import PrecheckItem


async def plans_elsewhere(
    context: ApiContext, manifests: Sequence[Manifest], skip: Collection[str], *, adopt: bool
) -> Prechecks:
    """A quick check comes first, so that a silent region is not given a plan's long wait."""
    prechecks = await precheck_regions(
        context, {each.metadata.key: each for each in manifests}, skip, adopt=adopt
    )
    if any(answer.forbidden for each in prechecks.answers.values() for answer in each.values()):
        prechecks.require_consent(
            manifests, skip
        )  # A row would advise skipping, which cannot help.
    view = await context.fresh()
    for manifest in manifests:
        prechecks.require_reach(view, manifest.metadata.key, manifest, context.region)
        refuse_if_foreign(prechecks.known(view, manifest.metadata.key), context.region, adopt=adopt)
    questions: dict[str, list[PrecheckItem]] = {}
    for manifest in manifests:
        for name in set(listed_regions(manifest)).difference(
            skip, prechecks.unreachable, [context.region]
        ):
            question = PrecheckItem(key=manifest.metadata.key, manifest=manifest, adopt=adopt)
            questions.setdefault(name, []).append(question)
    told = await ask(context, questions, plan=True)
    prechecks.unreachable |= told.unreachable
    for key, answers in told.answers.items():
        prechecks.answers[key] |= answers
    return prechecks


def rows(
    view: View,
    manifest: Manifest,
    own: Plan,
    prechecks: Prechecks,
    skip: Collection[str],
    here: str,
) -> tuple[RegionPlan, ...]:
    key, names = manifest.metadata.key, listed_regions(manifest)

    def row(name: str) -> RegionPlan:
        if name in skip:
            return RegionPlan(region=name, skipped=True)
        if name in prechecks.unreachable:
            return RegionPlan(
                region=name,
                problem=f"cannot be reached: {prechecks.unreachable[name]}",
                last_heard=contact_with(view, name, here).last_heard,
            )
        answer = prechecks.answers[key][name]
        found = own if name == here else answer.forecast
        return RegionPlan(region=name, forecast=found, problem=answer.problem)

    known = prechecks.known(view, key)
    before = dict.fromkeys(
        [*known.plan.regions, *listed_regions(last_success(known))] if known else []
    )
    before |= dict.fromkeys(
        name for each in prechecks.adopted(key) for name in sorted(members(each))
    )
    dropped = (RegionPlan(region=n, loses_service=True) for n in before if n not in names)
    return (*map(row, names), *dropped)
