"""What a region says of a manifest before any region stores it."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from random import Random

from ...bus.view import View
from ...controllers.rules import rollouts
from ...controllers.rules.replicas import localized
from ...controllers.rules.rollouts import NotAllowed
from ...controllers.runtime.decision import Decision, Moment
from ...schemas import Manifest
from ...schemas.base import to_data, to_json
from ...schemas.federation import Federation
from ...schemas.problems import InvalidManifest
from ...schemas.region import Region as Peer
from ...schemas.region_api import Precheck, PrecheckAnswer, Prechecked, Question
from ..forecasts import forecasts
from ..manifests import checked
from ..region import Region
from .standing import listed

TOPIC = "precheck"
_MESSAGE_BYTES = 700_000
"""Well under the 1 MiB that NATS allows."""


def serve_prechecks(region: Region) -> None:
    """Call it before the region runs."""

    async def reply(_: Peer, asked: Precheck) -> PrecheckAnswer:
        items = await precheck(region, asked)
        return PrecheckAnswer(items=tuple(items[: how_many_fit(items)]))

    region.peers.serve(TOPIC, Precheck, lambda name: region.cache.view.get(Peer, name), reply)


def how_many_fit(items: Sequence[object]) -> int:
    """In one message, from the first on. It is at least one, so that a conversation gets on."""
    for count, size in enumerate(accumulate(len(to_json(item)) for item in items)):
        if size > _MESSAGE_BYTES:
            return max(count, 1)
    return len(items)


async def precheck(region: Region, asked: Precheck) -> list[Prechecked]:
    flaws = await asyncio.to_thread(lambda: [_flaw(each.manifest) for each in asked.items])
    view, moment = await region.fresh(), Moment(region.bus.now(), Random())
    judged = partial(judge, view, region.name, moment)
    items = [
        Prechecked(problem=flaw) if flaw else judged(question)
        for question, flaw in zip(asked.items, flaws, strict=True)
    ]
    if asked.forecast:
        sound = {
            index: question.manifest
            for index, question in enumerate(asked.items)
            if question.manifest and not items[index].problem
        }
        for index, found in zip(sound, await forecasts(region, [*sound.values()]), strict=True):
            items[index] = replace(items[index], forecast=found)
    return items


def judge(view: View, here: str, moment: Moment, question: Question) -> Prechecked:
    """Whether the manifest can be put into effect here, and whether that would change anything."""
    known, manifest = view.get(Federation, question.key), question.manifest
    if manifest is None:
        return Prechecked(known=known)
    if strangers := [n for n in listed(manifest) if n != here and not view.get(Peer, n)]:
        problem = f"it is not joined with {', '.join(strangers)}; see `covey region add`"
        return Prechecked(known=known, problem=problem)
    trial, own = Decision(), replace(manifest, spec=localized(manifest.spec, here))
    try:
        rollouts.apply(view, own, trial, moment, region=here)
    except NotAllowed as error:
        return Prechecked(known=known, problem=str(error))
    return Prechecked(known=known, would_change=bool(trial.changes))


def _flaw(manifest: Manifest | None) -> str | None:
    """The region that asks may run a build with other rules."""
    try:
        if manifest:
            checked(to_data(manifest))
    except InvalidManifest as error:
        return "; ".join(map(str, error.problems[:5]))
    return None
