"""A plan from each region."""

from collections.abc import Collection, Sequence

from covey.api.context import ApiContext
from covey.api.multiregion.apply import refuse_if_foreign
from covey.api.multiregion.peers import Survey, ask, survey
from covey.api.multiregion.state import contact_with, listed
from covey.bus.cache.view import View
from covey.controllers.domain.regions.coordination import members
from covey.controllers.domain.regions.plans import last_success
from covey.schemas import Manifest
from covey.schemas.api.plan import Plan, RegionPlan
from covey.schemas.api.regions import Question


async def plans_elsewhere(
    region: ApiContext, manifests: Sequence[Manifest], skip: Collection[str], *, adopt: bool
) -> Survey:
    """A quick check comes first, so that a silent region is not given a plan's long wait."""
    heard = await survey(region, {each.metadata.key: each for each in manifests}, skip, adopt=adopt)
    if any(answer.forbidden for each in heard.answers.values() for answer in each.values()):
        heard.require_consent(manifests, skip)  # A row would advise skipping, which cannot help.
    view = await region.fresh()
    for manifest in manifests:
        heard.require_reach(view, manifest.metadata.key, manifest, region.name)
        refuse_if_foreign(heard.known(view, manifest.metadata.key), region.name, adopt=adopt)
    questions: dict[str, list[Question]] = {}
    for manifest in manifests:
        for name in set(listed(manifest)).difference(skip, heard.silent, [region.name]):
            question = Question(key=manifest.metadata.key, manifest=manifest, adopt=adopt)
            questions.setdefault(name, []).append(question)
    told = await ask(region, questions, plan=True)
    heard.silent |= told.silent
    for key, answers in told.answers.items():
        heard.answers[key] |= answers
    return heard


def rows(
    view: View, manifest: Manifest, own: Plan, heard: Survey, skip: Collection[str], here: str
) -> tuple[RegionPlan, ...]:
    key, names = manifest.metadata.key, listed(manifest)

    def row(name: str) -> RegionPlan:
        if name in skip:
            return RegionPlan(region=name, skipped=True)
        if name in heard.silent:
            return RegionPlan(
                region=name,
                problem=f"cannot be reached: {heard.silent[name]}",
                last_heard=contact_with(view, name, here).last_heard,
            )
        answer = heard.answers[key][name]
        found = own if name == here else answer.forecast
        return RegionPlan(region=name, forecast=found, problem=answer.problem)

    known = heard.known(view, key)
    before = dict.fromkeys([*known.plan.regions, *listed(last_success(known))] if known else [])
    before |= dict.fromkeys(name for each in heard.adopted(key) for name in sorted(members(each)))
    dropped = (RegionPlan(region=n, loses_service=True) for n in before if n not in names)
    return (*map(row, names), *dropped)
