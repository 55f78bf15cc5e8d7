"""The apply of a multi-region manifest: every region agrees, and then a plan is proposed."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from covey.api.auth.caller import caller
from covey.api.multiregion.peers import Prechecks, check_names
from covey.api.multiregion.precheck import evaluate
from covey.api.multiregion.state import (
    as_written,
    federation_of,
    in_progress,
    listed_regions,
    planned_service,
)
from covey.bus.cache.view import View
from covey.controllers.domain.regions import coordination, plans
from covey.controllers.domain.volumes.changes import volumes_changed
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Manifest, Service
from covey.schemas.api.core import Applied, Outcome
from covey.schemas.api.regions import PrecheckItem
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.metadata import object_key


def admit_across(
    view: View, here: str, manifests: Sequence[AnyManifest], skip: Collection[str]
) -> list[AnyManifest]:
    """The manifests as they are meant, unless this region alone can tell that one is wrong."""
    services = {index: each for index, each in enumerate(manifests) if isinstance(each, Manifest)}
    check_names(view, here, services, skip)
    for manifest in services.values():
        if not manifest.spec.multiregion:
            _refuse_if_awaited(view, manifest, here)
    return [as_written(view, m, here) if isinstance(m, Manifest) else m for m in manifests]


def apply_across(
    view: View,
    manifest: Manifest,
    checks: Prechecks,
    awaits: tuple[str, ...],
    decision: Decision,
    moment: Moment,
) -> Applied:
    """The regions have consented, in `checks`."""
    here, skip, adopt = checks.here, checks.skip, checks.adopt
    key = manifest.metadata.key
    stored, before = view.get(Federation, key), view.get(Service, key)
    answers = checks.answers[key]
    if here not in skip:  # This region may have changed while the others were asked.
        item = PrecheckItem(key=key, manifest=manifest)
        answers = answers | {here: evaluate(view, here, moment, item, caller().grant)}
        if problem := answers[here].problem:
            raise NotAllowed(f"{here} refuses {manifest.metadata.name}: {problem}")
    if before:
        decision.guard(before, "metadata")
    known = checks.known(view, key)
    checks.require_reach(view, key, manifest)
    refuse_if_foreign(known, here, adopt=adopt)
    adopting = any(answer.adopted for answer in answers.values())
    drifted = any(answer.would_change for answer in answers.values())
    # A rollout that may not take over is no substitute for one that may.
    enough = known and (known.plan.adopt or not adopting)
    proposed = _already_planned(known, manifest, skip, drifted) if known and enough else None
    if proposed:
        outcome = Outcome.UNCHANGED
    else:
        exists = before or adopting or (known and known.plan.manifest)
        outcome = Outcome.UPDATED if exists else Outcome.CREATED
        proposed = plans.propose(
            known,
            key,
            manifest,
            here,
            moment,
            skip=skip,
            adopt=adopt,
            adopted=checks.adopted(key),
            reach=caller().grant.regions,
            awaits=awaits,
            awaited=_federations(view, decision, manifest.metadata.namespace, awaits),
        )
    same_plan = stored and stored.plan.id == proposed.plan.id
    if not (stored and same_plan and stored.ledger.requests == proposed.ledger.requests):
        plans.store_federation(view, proposed, here, decision, moment)

    written = (change.new for change in reversed(decision.changes))
    service = next((s for s in written if isinstance(s, Service) and s.metadata.key == key), before)
    return Applied(
        name=manifest.metadata.name,
        namespace=manifest.metadata.namespace,
        uid=service.metadata.uid if service else "",
        outcome=outcome,
        generation=(service and service.metadata.generation) or 0,
        version=service.rollout.version if service else 1,
        retrying=bool(before and service and service.rollout.retries > before.rollout.retries),
        rollout=proposed.plan.id,
        volumes=volumes_changed(view, before, planned_service(proposed, here, before)),
    )


def _federations(
    view: View, decision: Decision, namespace: str, names: Sequence[str]
) -> list[Federation]:
    """Of those services that have one, as the decision leaves them."""
    found = {key: view.get(Federation, key) for key in (object_key(namespace, n) for n in names)}
    for _, new in decision.changes if found else ():
        if isinstance(new, Federation) and new.metadata.key in found:
            found[new.metadata.key] = new
    return list(filter(None, found.values()))


def _already_planned(
    known: Federation, manifest: Manifest, skip: Collection[str], drifted: bool
) -> Federation | None:
    """The rollout that does all that a new one would, with the regions that are newly skipped."""
    if known.plan.manifest != manifest:
        return None
    if coordination.succeeded(known):
        return None if drifted else known
    requests, counted = known.ledger.requests, set(coordination.counted(known))
    if coordination.cannot_succeed(known) or counted & requests.aborted or counted.issubset(skip):
        return None
    skipped = requests.skipped | frozenset(skip).intersection(listed_regions(manifest))
    return replace(known, ledger=replace(known.ledger, requests=replace(requests, skipped=skipped)))


def refuse_if_foreign(known: Federation | None, here: str, *, adopt: bool) -> None:
    """A region that was dropped takes the service over if it plans again, whatever it lists."""
    holders = coordination.members(known)
    if known and holders and here not in holders and not adopt:
        raise NotAllowed(
            f"{known.metadata.name} runs in {', '.join(sorted(holders))}, and not in {here}; apply "
            "it there, or take it over with --adopt"
        )


def _refuse_if_awaited(view: View, manifest: Manifest, here: str) -> None:
    """A rollout that has yet to reach this region would overwrite a manifest of its own."""
    key = manifest.metadata.key
    federation, service = federation_of(view, key, here), view.get(Service, key)
    if not federation or (service and service.rollout.region):
        return
    if here in federation.plan.regions and in_progress(federation, here):
        raise NotAllowed(
            f"{manifest.metadata.name} is being rolled out across regions, "
            "and this manifest has no multiregion; let that rollout end, or abort it, first"
        )
