"""Steering and deleting a service, in this region alone or in all that it runs in."""

from collections.abc import Callable
from functools import partial

from fastapi import HTTPException
from pydantic import Field

from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.multiregion.peers import Prechecks, precheck_regions
from covey.api.multiregion.state import federation_of, in_progress, listed_regions, planned_service
from covey.api.routes.objects import find
from covey.api.server.inputs import Name, Parameters
from covey.bus.cache.view import View
from covey.controllers.domain.audit import note_request
from covey.controllers.domain.errors import NotAllowed
from covey.controllers.domain.regions import coordination, plans, requests
from covey.controllers.domain.rollouts import actions
from covey.controllers.domain.services.versions import current_deployment
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Deployment, DeploymentState, Manifest, Service
from covey.schemas.api.regions import Steering
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.metadata import object_key

_LOCAL: dict[Steering, Callable[[View, Service, Decision, Moment], Service | Deployment]] = {
    "pause": actions.pause,
    "resume": actions.resume,
    "promote": actions.promote,
    "abort": actions.abort,
    "restart": actions.restart,
}


class OnlyQuery(Parameters):
    only_region: Name | None = Field(
        default=None, alias="onlyRegion", description="Without it, every region of the service."
    )


async def request_action(
    context: ApiContext, namespace: str, name: str, verb: Steering, only: str | None, to: int | None
) -> str:
    """Returns the name of this region's deployment to follow."""
    here, key = context.region, object_key(namespace, name)
    if verb in ("undo", "restart") and only is None:
        federation = federation_of(await context.fresh(), key, here)
        if federation and federation.plan.manifest:
            if to is not None:
                raise NotAllowed(
                    f"version numbers are per region, so a version of {name} can be chosen only "
                    f"with --only-region {here}"
                )
            return _deployment_name(await _propose_again(context, federation, undo=verb == "undo"))

    def decide(view: View, decision: Decision, moment: Moment) -> str:
        federation = federation_of(view, key, here)
        if federation and federation.plan.manifest:
            decision.guard(federation, "plan", "ledger")
            if verb not in ("undo", "restart") and not _is_local(
                view, federation, verb, only, here
            ):
                if verb == "skip" and only is None:
                    raise NotAllowed("name the region to skip, with onlyRegion")
                # Pacing one region decides nothing for the others. Every other request can.
                alone = only and verb in requests.PACING
                caller().require_reaching(
                    [only] if only and alone else coordination.members(federation), here
                )
                requests.request(federation, verb, only, decision)
                if own := view.get(Deployment, plans.deployment_key(federation)):
                    asked = f"{verb} {only}" if only else verb
                    note_request(own, asked, caller().name, moment.now, decision)
                return _deployment_name(federation)
        _check_local(federation, name, only, here)
        service = find(view, Service, namespace, name)
        act = partial(actions.undo, to=to) if verb == "undo" else _LOCAL.get(verb)
        if act is None:
            raise NotAllowed(f"there is nothing to {verb}: {name} is not a multi-region service")
        decision.guard(service, "metadata")  # A newer apply must not slip in between.
        result = act(view, service, decision, moment)
        if isinstance(result, Service):
            return result.rollout.deployment
        note_request(result, verb, caller().name, moment.now, decision)
        return result.metadata.name

    return await context.write(decide)


async def delete(context: ApiContext, namespace: str, name: str, only: str | None) -> Service:
    """Returns the service as it was stored here, or else as it was planned."""
    here, key = context.region, object_key(namespace, name)
    everywhere = only is None and federation_of(await context.fresh(), key, here)
    prechecks = await precheck_regions(context, {key: None} if everywhere else {})

    def decide(view: View, decision: Decision, moment: Moment) -> Service:
        federation = federation_of(view, key, here)
        if federation and only is None:
            prechecks.require_reach(view, key, None, here)
            known, reach = prechecks.known(view, key), caller().grant.regions
            news = plans.propose(known, key, None, here, moment, reach=reach)
            plans.store_federation(view, news, here, decision, moment)
            if here in federation.plan.regions and view.get(Service, key) is None:
                return planned_service(federation, here)
        else:
            _check_local(federation, name, only, here)
            if federation:
                decision.guard(federation, "plan")
        service = find(view, Service, namespace, name)
        decision.delete(service)
        return context.cache.with_revision(service)

    return await context.write(decide)


def require_federation(view: View, namespace: str, name: str, here: str) -> Federation:
    if federation := federation_of(view, object_key(namespace, name), here):
        return federation
    find(view, Service, namespace, name)
    raise HTTPException(404, f"{name} is not a multi-region service")


def _is_local(
    view: View, federation: Federation, verb: Steering, only: str | None, here: str
) -> bool:
    """After the rollout, a region can have a deployment of its own, such as a rollback."""
    service = view.get(Service, federation.metadata.key)
    if (
        service is None
        or verb not in _LOCAL
        or only not in (None, here)
        or in_progress(federation, here)
    ):
        return False
    return not current_deployment(view, service).status.state.finished


def _check_local(federation: Federation | None, name: str, only: str | None, here: str) -> None:
    if only not in (None, here):
        raise NotAllowed(
            f"this is {here}, which cannot do that in {only} alone; ask that region, with "
            f"--region {only}"
        )
    if federation and in_progress(federation, here):
        raise NotAllowed(
            f"the rollout of {name} across regions is under way, so that cannot be done in {here} "
            "alone; let it end, or abort it, first"
        )


async def _propose_again(context: ApiContext, federation: Federation, *, undo: bool) -> Federation:
    here, key = context.region, federation.metadata.key
    choose = _to_undo_to if undo else _to_restart
    manifest = choose(federation)
    adopt = federation.plan.adopt and in_progress(federation, here)  # It may have yet to take over.
    if here not in listed_regions(manifest):
        raise NotAllowed(
            f"that leaves {here} out; ask one of {', '.join(listed_regions(manifest))}"
        )
    prechecks = await precheck_regions(context, {key: manifest}, adopt=adopt)
    skip = federation.ledger.requests.skipped.intersection(
        prechecks.unreachable
    )  # They are still away.
    prechecks.require_consent([manifest], skip)
    if not undo:
        _check_in_line(federation, prechecks)

    def decide(view: View, decision: Decision, moment: Moment) -> Federation:
        known = prechecks.known(view, key)
        if known is None or known.plan.id != federation.plan.id or choose(known) != manifest:
            raise NotAllowed(f"the rollout of {manifest.metadata.name} has moved on; look again")
        prechecks.require_reach(view, key, manifest, here)
        news = plans.propose(
            known,
            key,
            manifest,
            here,
            moment,
            skip=skip,
            undo=undo,
            restart=not undo,
            adopt=adopt,
            reach=caller().grant.regions,
        )
        return plans.store_federation(view, news, here, decision, moment)

    return await context.write(decide)


def _to_undo_to(federation: Federation) -> Manifest:
    plan = federation.plan
    repeated = plan.previous == plan.manifest and coordination.succeeded(federation)
    if (manifest := plan.earlier if repeated else plan.previous) is None:
        raise NotAllowed(
            f"{federation.metadata.name} has no other manifest on record that succeeded in every "
            "region; apply the one that you want"
        )
    return manifest


def _check_in_line(federation: Federation, prechecks: Prechecks) -> None:
    """A restart must not bring a region back in line that was undone, aborted or deleted alone."""
    apart = sorted(
        name
        for name, answer in prechecks.answers[federation.metadata.key].items()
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
