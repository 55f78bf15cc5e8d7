"""What an operator can ask of a service's rollout. The watcher and orchestrators carry it out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from covey.bus.cache.view import View
from covey.controllers.domain.clashes import refuse_clashes
from covey.controllers.domain.indexes import DeploymentsByService
from covey.controllers.domain.rollouts.pins import contents_to_restore, same_release
from covey.controllers.domain.rollouts.rollback import roll_back
from covey.controllers.domain.rollouts.start import redeploy
from covey.controllers.domain.secrets import why_unusable
from covey.controllers.domain.services.versions import current_deployment, current_version
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Deployment, DeploymentState, Service, ServiceVersion
from covey.schemas.errors import NotAllowed


def pause(view: View, service: Service, decision: Decision, moment: Moment) -> Deployment:
    return _request(_unfinished(view, service, "pause"), decision, paused=True)


def resume(view: View, service: Service, decision: Decision, moment: Moment) -> Deployment:
    deployment = _unfinished(view, service, "resume")
    if not deployment.spec.paused:
        return deployment
    return _request(deployment, decision, paused=False, resumed_at=moment.now)


def promote(view: View, service: Service, decision: Decision, moment: Moment) -> Deployment:
    deployment = _unfinished(view, service, "promote")
    if not deployment.spec.canaries:
        raise NotAllowed(f"the deployment of {service.metadata.name} has no canaries to promote")
    if not (deployment.status.awaiting_promotion or deployment.status.promoted):
        raise NotAllowed(f"the canaries of {service.metadata.name} are not all healthy yet")
    return _request(deployment, decision, promoted=True)


def abort(view: View, service: Service, decision: Decision, moment: Moment) -> Deployment:
    return _request(_unfinished(view, service, "abort"), decision, aborted=True)


def restart(view: View, service: Service, decision: Decision, moment: Moment) -> Service:
    """Replace every task with the same spec and the current secrets, at the pace of an update."""
    return redeploy(view, service, decision, moment, restart=True)


def undo(
    view: View,
    service: Service,
    decision: Decision,
    moment: Moment,
    to: int | None = None,
    may_see: Callable[[str], bool] | None = None,
) -> Service:
    """Return to version `to`, or else to the last successful one that had another spec."""
    name = service.metadata.name
    if to is None:
        to = _last_good_other(view, service)
        if to is None:
            raise NotAllowed(f"{name} has no earlier successful version with another spec")
    if (earlier := view.get(ServiceVersion, service.version_key(to))) is None:
        raise NotAllowed(f"{name} has no version {to}; `covey rollout history {name}` lists them")
    deployments = view.index(DeploymentsByService)[service.metadata.key].values()
    if any(d.held and d.spec.hook and d.version_key == earlier.metadata.key for d in deployments):
        raise NotAllowed(
            f"the hook of version {to} of {name} has not succeeded, and an undo runs no hook; "
            "apply its manifest instead"
        )
    contents = contents_to_restore(view, current_version(view, service), earlier)
    if problem := why_unusable(view, service.metadata.namespace or "", earlier.spec, contents):
        raise NotAllowed(f"version {to} of {name} {problem}")
    refuse_clashes(view, {service.metadata.key: earlier.spec}, may_see)
    return roll_back(view, service, to, decision, moment)


def _last_good_other(view: View, service: Service) -> int | None:
    deployment, current = current_deployment(view, service), current_version(view, service)
    if not (deployment.status.state is DeploymentState.SUCCESSFUL or deployment.spec.rollback_to):
        return deployment.spec.last_good
    good = (
        earlier.spec.version
        for earlier in view.index(DeploymentsByService)[service.metadata.key].values()
        if earlier.metadata.owner_uid == service.metadata.uid
        and earlier.status.state is DeploymentState.SUCCESSFUL
        # An undo is not rolled back, so it starts no tasks of a version that has never run.
        and (earlier.proved or not service.spec.replicas)
    )
    for number in sorted(good, reverse=True):
        version = view.get(ServiceVersion, service.version_key(number))
        if version is None or (version.spec, version.contents) == (current.spec, current.contents):
            continue
        # The rollback has just kept the new secrets, and an undo after it does not give them up.
        if not (deployment.spec.new_secrets and same_release(view, version, current)):
            return number
    return None


def _unfinished(view: View, service: Service, verb: str) -> Deployment:
    deployment = current_deployment(view, service)
    if deployment.status.state.finished:
        raise NotAllowed(
            f"there is nothing to {verb}: the deployment of {service.metadata.name} "
            f"version {deployment.spec.version} has ended as {deployment.status.state}"
        )
    return deployment


def _request(deployment: Deployment, decision: Decision, **fields: Any) -> Deployment:
    decision.guard(deployment, "status")
    return decision.update(deployment, spec=replace(deployment.spec, **fields))
