"""Asking every region that a change concerns, all at once."""

import asyncio
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.multiregion.precheck import TOPIC, how_many_fit, precheck
from covey.api.multiregion.state import NOT_JOINED, listed_regions
from covey.bus.cache.view import View
from covey.bus.errors import Unavailable
from covey.bus.store.client import FORMAT
from covey.controllers.domain.regions.coordination import members
from covey.controllers.domain.regions.plans import merge_all
from covey.schemas import Manifest
from covey.schemas.api.regions import Precheck, PrecheckAnswer, PrecheckItem, PrecheckResult
from covey.schemas.errors import NotAllowed, closest, printable, quoted
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.region import Region

_CHECK_SECONDS, _PLAN_SECONDS = 5, 45
_OPTIONAL_SECONDS = 2
"""For a region whose answer is welcome, but not needed."""
_MOST_ITEMS = 100
_MOST_REFUSALS = 20

ItemsByRegion = dict[str, list[PrecheckItem]]


@dataclass
class Prechecks:
    """What the regions said of a change that is asked for in the region `here`."""

    here: str
    skip: Collection[str] = ()
    adopt: bool = False
    answers: dict[str, dict[str, PrecheckResult]] = field(
        default_factory=dict[str, dict[str, PrecheckResult]]
    )
    """By service key, and then by region."""
    unreachable: dict[str, str] = field(default_factory=dict[str, str])
    """Why each region that did not answer could not be reached."""

    def known(self, view: View, key: str) -> Federation | None:
        """All that this region now knows of the service, and that the others knew."""
        theirs = (each.known for each in self.answers.get(key, {}).values() if not each.adopted)
        return merge_all([view.get(Federation, key), *theirs])

    def adopted(self, key: str) -> list[Federation]:
        """What the regions whose service would be taken over know of theirs."""
        answers = self.answers.get(key, {}).values()
        return [each.known for each in answers if each.adopted and each.known]

    def require_reach(self, view: View, key: str, manifest: Manifest | None) -> None:
        """A plan changes the regions that it lists, and those that it takes the service from."""
        losing = map(members, [self.known(view, key), *self.adopted(key)])
        caller().require_reaching(set(listed_regions(manifest)).union(*losing), self.here)

    def forget_problems_here(self) -> None:
        for answers in self.answers.values():
            if own := answers.get(self.here):
                answers[self.here] = replace(own, problem=None)

    def require_consent(self, manifests: Sequence[Manifest]) -> None:
        """Raise unless every region that is not skipped accepts every manifest."""
        refusals: dict[str, str] = {}
        may_skip = True
        for manifest in manifests:
            for name in listed_regions(manifest):
                answer = self.answers.get(manifest.metadata.key, {}).get(name)
                if answer is None and name not in self.skip:
                    refusals[f"{name} cannot be reached: {self.unreachable[name]}"] = name
                elif answer and answer.problem and (answer.forbidden or name not in self.skip):
                    refusals[f"{name} refuses {manifest.metadata.name}: {answer.problem}"] = name
                    may_skip = may_skip and not answer.forbidden
        if refusals:
            reasons = ". ".join(list(refusals)[:_MOST_REFUSALS])
            flags = " ".join(f"--skip-region {name}" for name in dict.fromkeys(refusals.values()))
            advice = f". To go on regardless, apply the manifest with {flags}" if may_skip else ""
            raise NotAllowed(printable(f"{reasons}. Nothing was changed in any region") + advice)


def check_names(
    view: View, here: str, manifests: Mapping[int, Manifest], skip: Collection[str]
) -> None:
    """Refuse wrong names of regions. `manifests` are keyed by their place in the request."""
    joined = [here, *sorted(view.all(Region))]
    problems = [
        Problem(path=f"spec.multiregion.regions{path}", message=message, document=index)
        for index, manifest in manifests.items()
        if manifest.spec.multiregion
        for path, message in _misnamed(listed_regions(manifest), joined, skip)
    ]
    problems += [
        Problem(path="skipRegion", message=_unknown(name, joined))
        for name in skip
        if name not in joined
    ]
    if problems:
        raise InvalidManifest(problems)


def _misnamed(
    names: list[str], joined: list[str], skip: Collection[str]
) -> Iterator[tuple[str, str]]:
    for index, name in enumerate(names):
        if name not in joined:
            yield f"[{index}].name", _unknown(name, joined)
    if joined[0] not in names:
        yield "", f"does not list this region, {joined[0]}; apply it in one that it lists"
    if all(name in skip for name in names):
        yield "", "every one of them is skipped"


def _unknown(name: str, joined: list[str]) -> str:
    meant = closest(name, joined)
    advice = f"did you mean {quoted(meant)}?" if meant else "see `covey region add`"
    return f"{joined[0]} is not joined with a region {quoted(name)}; {advice}"


async def precheck_regions(
    context: ApiContext,
    wanted: Mapping[str, Manifest | None],
    skip: Collection[str] = (),
    *,
    adopt: bool = False,
    applying: bool = False,
) -> Prechecks:
    """Have the listed regions check each manifest. Others that had a part say what they know."""
    view = await context.fresh()
    items: ItemsByRegion = {}
    for key, manifest in wanted.items():
        stored, names = view.get(Federation, key), listed_regions(manifest)
        caller().require_reaching({*names, *members(stored)}, context.region)
        for name in {*names, *(stored.ledger.audience if stored else ())}:
            shown = manifest if name in names else None
            needs = needed_in(name, shown, wanted) if applying and name != context.region else ()
            item = PrecheckItem(
                key=key, manifest=shown, skipped=name in skip, adopt=adopt, needs=needs
            )
            items.setdefault(name, []).append(item)
    checks = Prechecks(context.region, skip, adopt)
    await ask(context, items, checks)
    return checks


def needed_in(
    region: str, manifest: Manifest | None, applied: Mapping[str, Manifest | None]
) -> tuple[str, ...]:
    """The manifest's dependencies that the same apply does not bring to that other region."""
    if manifest is None:
        return ()
    keys = {n: object_key(manifest.metadata.namespace, n) for n in manifest.spec.depends_on}
    return tuple(n for n, key in keys.items() if region not in listed_regions(applied.get(key)))


async def ask(
    context: ApiContext, items: ItemsByRegion, found: Prechecks, *, plan: bool = False
) -> None:
    """Add each region's answers to `found`."""

    async def collect(name: str) -> None:
        try:
            answers = await _ask_one(context, name, items[name], plan)
        except Unavailable as error:
            if name == context.region:
                raise
            found.unreachable[name] = str(error)
            return
        for item, answer in zip(items[name], answers, strict=True):
            found.answers.setdefault(item.key, {})[name] = answer

    await context.drop_old_peers()
    await asyncio.gather(*map(collect, items))


async def _ask_one(
    context: ApiContext, name: str, items: Sequence[PrecheckItem], plan: bool
) -> list[PrecheckResult]:
    if name == context.region:
        own = Precheck(items=tuple(items), forecast=plan, grant=caller().grant)
        return await precheck(context, name, own)
    if (peer := context.cache.view.get(Region, name)) is None:
        raise Unavailable(NOT_JOINED)
    needed = any(item.manifest and not item.skipped for item in items)
    seconds = _PLAN_SECONDS if plan else _CHECK_SECONDS if needed else _OPTIONAL_SECONDS
    answers: list[PrecheckResult] = []
    while rest := items[len(answers) :][:_MOST_ITEMS]:
        fitting = tuple(rest[: how_many_fit(rest)])
        asked = Precheck(items=fitting, forecast=plan, grant=caller().grant)
        page = await context.peers.ask(peer, TOPIC, asked, PrecheckAnswer, seconds)
        if not 0 < len(page.items) <= len(asked.items):
            raise Unavailable("its answer does not match the question")
        older = page.store_format < FORMAT
        answers += map(_from_older_build, rest, page.items) if older else page.items
    return answers


def _from_older_build(item: PrecheckItem, result: PrecheckResult) -> PrecheckResult:
    """It would ignore a hook, for one. Skipping it is no cure, since it would catch up later."""
    problem = "it runs an older Covey, which would misread the manifest; upgrade it first"
    return replace(result, problem=problem, forbidden=True) if item.manifest else result
