"""The requests that may start a rollout: apply, scale, and deploying the same spec again."""

from dataclasses import replace
from typing import Any

from covey.bus.cache.view import View
from covey.controllers.domain.rollouts.new_version import (
    begin_rollout,
    next_retries,
    update_service,
)
from covey.controllers.domain.rollouts.options import RolloutOptions
from covey.controllers.domain.secrets import current_revisions
from covey.controllers.domain.services.replicas import with_count, with_default_count
from covey.controllers.domain.services.versions import (
    current_deployment,
    current_version,
    version_spec,
)
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Deployment, DeploymentState, Manifest, Mode, Service, ServiceSpec
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.federation import Federation


def apply(
    view: View,
    manifest: Manifest,
    decision: Decision,
    moment: Moment,
    *,
    region: str | None = None,
    awaits: tuple[str, ...] = (),
) -> Service:
    """Store a checked manifest in this region alone. Returns the service as it will be.

    `region` is for a dry run of this region's part in a multi-region rollout.
    """
    wanted, spec = manifest.metadata, manifest.spec
    assert region or not spec.multiregion, "a multi-region manifest goes through `regions.plans`"
    service = view.get(Service, wanted.key)
    if service and service.rollout.region and not region:
        _check_alone(view, service)
    spec = with_default_count(spec, service, region)
    if service is None or _needs_version(view, service, spec, region):
        options = RolloutOptions(region=region, awaits=awaits)
        return begin_rollout(view, wanted, spec, decision, moment, options)
    decision.guard(service, "metadata")
    _guard_first_run(view, service, spec, decision)
    rollout = replace(service.rollout, region=region, retries=next_retries(view, service))
    return update_service(service, decision, wanted.labels, spec, rollout)


def scale(
    view: View, service: Service, replicas: int, decision: Decision, moment: Moment
) -> Service:
    """Set `replicas`. A version that has never run gets a deployment, so that it can roll back."""
    if service.spec.mode is Mode.GLOBAL:
        raise NotAllowed(
            f"{service.metadata.name} is a global service: it runs one task on each eligible node, "
            "and cannot be scaled"
        )
    spec = with_count(service.spec, service.rollout.region, replicas)
    if awaits_first_run(view, service, spec):
        options = RolloutOptions(region=service.rollout.region, scaling=True)
        return begin_rollout(view, service.metadata, spec, decision, moment, options)
    _guard_first_run(view, service, spec, decision)
    return update_service(service, decision, service.metadata.labels, spec, service.rollout)


def awaits_first_run(view: View, service: Service, spec: ServiceSpec) -> bool:
    """Whether `spec` asks for tasks of a version that succeeded without any."""
    deployment = current_deployment(view, service)
    untried = deployment.status.state is DeploymentState.SUCCESSFUL and deployment.status.untried
    return bool(untried and spec.replicas and deployment.spec.last_good != deployment.spec.version)


def _guard_first_run(view: View, service: Service, spec: ServiceSpec, decision: Decision) -> None:
    """Conflict with the watcher, which may be marking a deployment of no replicas as untried."""
    if spec.replicas and not service.spec.replicas:
        decision.guard(current_deployment(view, service), "status")


def redeploy(
    view: View, service: Service, decision: Decision, moment: Moment, **purpose: Any
) -> Service:
    """Redeploy the spec in force. A paused rollout stays paused, since the spec is the same."""
    in_force = current_deployment(view, service)
    if reason := why_unreleased(in_force):
        raise NotAllowed(f"{service.metadata.name} cannot be restarted while {reason}")
    decision.guard(in_force, "spec")
    options = RolloutOptions(region=service.rollout.region, **purpose)
    paused = in_force.spec.paused and not in_force.status.state.finished
    return begin_rollout(
        view, service.metadata, service.spec, decision, moment, options, paused=paused
    )


def why_unreleased(in_force: Deployment) -> str | None:
    """Why its spec must not be deployed again: that would start it without its hook."""
    if not in_force.held:
        return None
    if in_force.status.state.finished:
        return "its newest version has never been cleared to start; apply its manifest again"
    return "its deployment waits for a hook or a dependency"


def _check_alone(view: View, service: Service) -> None:
    here, federation = service.rollout.region, view.get(Federation, service.metadata.key)
    others = [name for name in federation.plan.regions if name != here] if federation else []
    if others:
        raise NotAllowed(
            f"{service.metadata.name} also runs in {', '.join(others)}, and this manifest has no "
            f"multiregion; to drop those regions, list only {here} there first"
        )


def _needs_version(view: View, service: Service, spec: ServiceSpec, region: str | None) -> bool:
    given_up = current_deployment(view, service).status.state.given_up
    if given_up or awaits_first_run(view, service, spec):
        return True
    version = current_version(view, service)
    # A secret that was deleted after a rollback brought it back is no reason for a new version.
    contents = version.contents | current_revisions(view, service.metadata.namespace, spec)
    return version_spec(spec, region) != version.spec or contents != version.contents
