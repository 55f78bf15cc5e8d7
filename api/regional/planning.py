"""A forecast from each region."""

from collections.abc import Collection, Sequence

from ...bus.view import View
from ...controllers.rules.federating import last_success
from ...schemas import Manifest
from ...schemas.forecast import Forecast, RegionForecast
from ...schemas.region_api import Question
from ..region import Region
from .asking import Survey, ask, survey
from .standing import contact_with, listed


async def forecasts_elsewhere(
    region: Region, manifests: Sequence[Manifest], skip: Collection[str]
) -> Survey:
    """A quick check comes first, so that a silent region is not given a forecast's long wait."""
    heard = await survey(region, {each.metadata.key: each for each in manifests}, skip)
    questions: dict[str, list[Question]] = {}
    for manifest in manifests:
        for name in set(listed(manifest)).difference(skip, heard.silent, [region.name]):
            question = Question(key=manifest.metadata.key, manifest=manifest)
            questions.setdefault(name, []).append(question)
    told = await ask(region, questions, forecast=True)
    heard.silent |= told.silent
    for key, answers in told.answers.items():
        heard.answers[key] |= answers
    return heard


def rows(
    view: View, manifest: Manifest, own: Forecast, heard: Survey, skip: Collection[str], here: str
) -> tuple[RegionForecast, ...]:
    key, names = manifest.metadata.key, listed(manifest)

    def row(name: str) -> RegionForecast:
        if name in skip:
            return RegionForecast(region=name, skipped=True)
        if name in heard.silent:
            return RegionForecast(
                region=name,
                problem=f"cannot be reached: {heard.silent[name]}",
                last_heard=contact_with(view, name, here).last_heard,
            )
        answer = heard.answers[key][name]
        found = own if name == here else answer.forecast
        return RegionForecast(region=name, forecast=found, problem=answer.problem)

    known = heard.known(view, key)
    before = dict.fromkeys([*known.plan.regions, *listed(last_success(known))] if known else [])
    dropped = (RegionForecast(region=n, loses_service=True) for n in before if n not in names)
    return (*map(row, names), *dropped)
