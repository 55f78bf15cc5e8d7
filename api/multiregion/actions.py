"""Rollout actions on a multi-region service, and its deletion."""

from collections.abc import Iterable

from fastapi import HTTPException
from pydantic import Field

from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.multiregion.peers import Prechecks, precheck_regions
from covey.api.multiregion.state import federation_of, in_progress, listed_regions, planned_service
from covey.api.read.objects import find
from covey.api.server.inputs import Name, Parameters
from covey.bus.cache.view import View
from covey.controllers.domain.audit import note_request
from covey.controllers.domain.regions import coordination, plans, requests
from covey.controllers.domain.services.versions import current_deployment
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Deployment, DeploymentState, Manifest, Service
from covey.schemas.api.regions import RolloutAction
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.metadata import object_key


class OnlyQuery(Parameters):
    only_region: Name | None = Field(
        default=None, alias="onlyRegion", description="Without it, every region of the service."
    )


async def propose_again(context: ApiContext, key: str, *, undo: bool, to: int | None) -> str | None:
    """Undo or restart in every region. Returns this region's deployment, or None to act locally."""
    here = context.region
    federation = federation_of(await context.fresh(), key, here)
    if not (federation and federation.plan.manifest):
        return None
    if to is not None:
        raise NotAllowed(
            f"version numbers are per region, so a version of {federation.metadata.name} can be "
            f"chosen only with --only-region {here}"
        )
    choose = _to_undo_to if undo else _to_restart
    manifest = choose(federation)
    adopt = federation.plan.adopt and in_progress(federation, here)  # It may have yet to take over.
    if here not in listed_regions(manifest):
        raise NotAllowed(
            f"that leaves {here} out; ask one of {', '.join(listed_regions(manifest))}"
        )
    checks = await precheck_regions(context, {key: manifest}, adopt=adopt)
    # Regions that were skipped stay so while they are unreachable.
    checks.skip = federation.ledger.requests.skipped.intersection(checks.unreachable)
    checks.require_consent([manifest])
    if not undo:
        _refuse_if_diverged(federation, checks)

    def decide(view: View, decision: Decision, moment: Moment) -> Federation:
        known = checks.known(view, key)
        if known is None or known.plan.id != federation.plan.id or choose(known) != manifest:
            raise NotAllowed(f"the rollout of {manifest.metadata.name} has moved on; look again")
        checks.require_reach(view, key, manifest)
        proposed = plans.propose(
            known,
            key,
            manifest,
            here,
            moment,
            skip=checks.skip,
            undo=undo,
            restart=not undo,
            adopt=adopt,
            reach=caller().grant.regions,
        )
        return plans.store_federation(view, proposed, here, decision, moment)

    return _deployment_name(await context.write(decide))


def request(
    view: View,
    key: str,
    verb: RolloutAction,
    only: str | None,
    here: str,
    decision: Decision,
    moment: Moment,
) -> str | None:
    """Pass an action to the regions. Returns this region's deployment, or None to act locally."""
    federation = federation_of(view, key, here)
    if federation and federation.plan.manifest:
        decision.guard(federation, "plan", "ledger")
        if verb not in ("undo", "restart") and not _is_local(view, federation, verb, only, here):
            if verb == "skip" and only is None:
                raise NotAllowed("name the region to skip, with onlyRegion")
            # Pacing one region decides nothing for the others. Every other request can.
            alone = [only] if only and verb in requests.PACING else None
            caller().require_reaching(alone or coordination.members(federation), here)
            requests.request(federation, verb, only, decision)
            if own := view.get(Deployment, plans.deployment_key(federation)):
                asked = f"{verb} {only}" if only else verb
                note_request(own, asked, caller().name, moment.now, decision)
            return _deployment_name(federation)
    _check_local(federation, only, here)
    return None


async def precheck_deletions(context: ApiContext, keys: Iterable[str]) -> Prechecks:
    view = await context.fresh()
    if spanning := [key for key in keys if federation_of(view, key, context.region)]:
        return await precheck_regions(context, dict.fromkeys(spanning))
    return Prechecks(context.region)


def propose_deletion(
    view: View, key: str, checks: Prechecks, here: str, decision: Decision, moment: Moment
) -> Service | None:
    """Have every region delete it. Returns the service if it is only planned here, not stored."""
    if (federation := federation_of(view, key, here)) is None:
        return None
    checks.require_reach(view, key, None)
    known, reach = checks.known(view, key), caller().grant.regions
    proposed = plans.propose(known, key, None, here, moment, reach=reach)
    plans.store_federation(view, proposed, here, decision, moment)
    waiting = here in federation.plan.regions and view.get(Service, key) is None
    return planned_service(federation, here) if waiting else None


def require_alone(view: View, key: str, only: str, here: str, decision: Decision) -> None:
    """Refuse a deletion in one region, unless that is this one and no rollout is under way."""
    federation = federation_of(view, key, here)
    _check_local(federation, only, here)
    if federation:
        decision.guard(federation, "plan")


def require_deployment_here(view: View, key: str, verb: RolloutAction, here: str) -> None:
    federation = federation_of(view, key, here)
    if federation and federation.plan.manifest and here not in federation.plan.regions:
        raise NotAllowed(
            f"{here} has no deployment in the rollout of {federation.metadata.name}; use "
            f"regions/{verb}, or ask one of {', '.join(federation.plan.regions)}"
        )


def require_federation(view: View, namespace: str, name: str, here: str) -> Federation:
    if federation := federation_of(view, object_key(namespace, name), here):
        return federation
    find(view, Service, namespace, name)
    raise HTTPException(404, f"{name} is not a multi-region service")


def _is_local(
    view: View, federation: Federation, verb: RolloutAction, only: str | None, here: str
) -> bool:
    """After the rollout, a region can have a deployment of its own, such as a rollback."""
    service = view.get(Service, federation.metadata.key)
    if service is None or verb in ("unblock", "skip") or only not in (None, here):
        return False
    finished = current_deployment(view, service).status.state.finished
    return not (finished or in_progress(federation, here))


def _check_local(federation: Federation | None, only: str | None, here: str) -> None:
    if only not in (None, here):
        raise NotAllowed(
            f"this is {here}, which cannot do that in {only} alone; ask that region, with "
            f"--region {only}"
        )
    if federation and in_progress(federation, here):
        raise NotAllowed(
            f"the rollout of {federation.metadata.name} across regions is under way, so that "
            f"cannot be done in {here} alone; let it end, or abort it, first"
        )


def _to_undo_to(federation: Federation) -> Manifest:
    plan = federation.plan
    repeated = plan.previous == plan.manifest and coordination.succeeded(federation)
    if (manifest := plan.earlier if repeated else plan.previous) is None:
        raise NotAllowed(
            f"{federation.metadata.name} has no other manifest on record that succeeded in every "
            "region; apply the one that you want"
        )
    return manifest


def _refuse_if_diverged(federation: Federation, checks: Prechecks) -> None:
    """A restart must not redeploy to a region where it was undone, aborted or deleted alone."""
    apart = sorted(
        name
        for name, answer in checks.answers[federation.metadata.key].items()
        if answer.other_spec and coordination.state_of(federation, name).finished
    )
    if apart and coordination.succeeded(federation):
        raise NotAllowed(
            f"{federation.metadata.name} does not have the last manifest in {', '.join(apart)}, "
            "and a restart would deploy it there; apply it first, or restart each region with "
            "--only-region"
        )


def _to_restart(federation: Federation) -> Manifest:
    """A restart must not bring back a manifest that was rolled back, nor undo one that was kept."""
    plan = federation.plan
    assert plan.manifest
    if not coordination.cannot_succeed(federation):
        return plan.manifest
    states = {coordination.state_of(federation, name) for name in coordination.counted(federation)}
    if states <= {DeploymentState.FAILED, DeploymentState.CANCELLED}:
        return plan.previous or plan.manifest
    raise NotAllowed(
        f"the last rollout of {federation.metadata.name} left its regions on different manifests; "
        "apply one, or undo it, first"
    )


def _deployment_name(federation: Federation) -> str:
    return plans.deployment_key(federation).partition("/")[2]
