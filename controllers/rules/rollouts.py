"""Beginning a rollout. The API commits the result for an apply, the watcher for a rollback."""

from dataclasses import replace

from ...bus.view import View
from ...schemas import (
    CoveyError,
    Deployment,
    DeploymentState,
    Manifest,
    Metadata,
    Mode,
    Service,
    ServiceSpec,
    ServiceVersion,
)
from ...schemas.deployment import DeploymentSpec, DeploymentStatus
from ...schemas.effects import Effect
from ...schemas.service import Rollout, version_name
from ..runtime.decision import Decision, Moment
from .census import Census, Trouble
from .partitions import is_fenced
from .versions import effect_between, without_replicas


class NotAllowed(CoveyError):
    """The request is well formed, but cannot be done to the service as it stands."""


def current_version(view: View, service: Service) -> ServiceVersion:
    return view.all(ServiceVersion)[service.version_key(service.rollout.version)]


def current_deployment(view: View, service: Service) -> Deployment:
    deployment = view.get(Deployment, service.deployment_key)
    assert deployment, "a service and its deployment are written in one commit"
    return deployment


def apply(view: View, manifest: Manifest, decision: Decision, moment: Moment) -> Service:
    """Store a checked manifest. Returns the service as it will be."""
    wanted, spec = manifest.metadata, manifest.spec
    service = view.get(Service, wanted.key)
    if service is None:
        metadata = Metadata(
            name=wanted.name,
            namespace=wanted.namespace,
            uid=moment.new_uid(),
            generation=1,
            labels=wanted.labels,
            created_at=moment.now,
        )
        rollout = Rollout(version=1, deployment=_deployment_name(metadata, 1))
        service = decision.create(Service(metadata=metadata, spec=spec, rollout=rollout))
        version = decision.create(_newest_version(service, None, moment))
        _deploy(version, DeploymentSpec(service=wanted.name, version=1), decision, moment)
        return service
    if spec.mode is not service.spec.mode:
        raise NotAllowed(
            f"{wanted.name} is a {service.spec.mode} service, and a mode cannot be changed; "
            "delete the service first"
        )
    deployment = current_deployment(view, service)
    gave_up = deployment.status.state in (DeploymentState.FAILED, DeploymentState.CANCELLED)
    if gave_up or without_replicas(spec) != without_replicas(service.spec):
        return begin(view, service, spec, decision, moment, labels=wanted.labels)
    decision.guard(service, "metadata")
    rollout, slots = service.rollout, view.index(Census)[service.metadata.uid].by_state()
    if any(state.trouble is Trouble.GAVE_UP for state, _ in slots):
        rollout = replace(rollout, retries=rollout.retries + 1)
    return _amend(service, decision, wanted.labels, spec, rollout)


def scale(service: Service, replicas: int, decision: Decision) -> Service:
    if service.spec.mode is Mode.GLOBAL:
        raise NotAllowed(
            f"{service.metadata.name} is a global service: it runs one task on each eligible node, "
            "and cannot be scaled"
        )
    spec = replace(service.spec, replicas=replicas)
    return _amend(service, decision, service.metadata.labels, spec, service.rollout)


def roll_back(view: View, service: Service, to: int, decision: Decision, moment: Moment) -> Service:
    """Make an earlier version's spec the next version. `replicas` stays as it is."""
    earlier = view.all(ServiceVersion)[service.version_key(to)]
    spec = replace(earlier.spec, replicas=service.spec.replicas)
    # A restart that did not get through is undone too; one that did is not repeated.
    succeeded = current_deployment(view, service).status.state is DeploymentState.SUCCESSFUL
    restarted_in = (current_version(view, service) if succeeded else earlier).restarted_in or 0
    return begin(view, service, spec, decision, moment, rollback_to=to, restarted_in=restarted_in)


def begin(
    view: View,
    service: Service,
    spec: ServiceSpec,
    decision: Decision,
    moment: Moment,
    *,
    labels: dict[str, str] | None = None,
    rollback_to: int | None = None,
    restarted_in: int | None = None,
) -> Service:
    """Make `spec` the service's next version, and start a deployment of it."""
    previous = current_deployment(view, service)
    decision.guard(previous, "status")
    succeeded = previous.status.state is DeploymentState.SUCCESSFUL
    last_good = previous.spec.version if succeeded else previous.spec.last_good
    if restarted_in is None:
        restarted_in = current_version(view, service).restarted_in

    number = service.rollout.version + 1
    name = _deployment_name(service.metadata, number)
    rollout = replace(service.rollout, version=number, deployment=name)
    labels = service.metadata.labels if labels is None else labels
    service = _amend(service, decision, labels, spec, rollout)
    version = decision.create(_newest_version(service, restarted_in or None, moment))

    good = view.get(ServiceVersion, service.version_key(last_good)) if last_good else None
    risky = good and not rollback_to and effect_between(good, version) is Effect.REPLACE
    deployment = DeploymentSpec(
        service=service.metadata.name,
        version=number,
        last_good=last_good,
        rollback_to=rollback_to,
        canaries=spec.update.canaries if good and risky and not is_fenced(good.spec) else 0,
    )
    _deploy(version, deployment, decision, moment)
    return service


def _amend(
    service: Service,
    decision: Decision,
    labels: dict[str, str],
    spec: ServiceSpec,
    rollout: Rollout,
) -> Service:
    if (labels, spec, rollout) == (service.metadata.labels, service.spec, service.rollout):
        return service
    generation = (service.metadata.generation or 0) + 1
    metadata = replace(service.metadata, labels=labels, generation=generation)
    return decision.update(service, metadata=metadata, spec=spec, rollout=rollout)


def _deployment_name(service: Metadata, version: int) -> str:
    return version_name(service.name, service.uid, version)


def _newest_version(service: Service, restarted_in: int | None, moment: Moment) -> ServiceVersion:
    metadata = Metadata(
        name=version_name(service.metadata.name, service.metadata.uid, service.rollout.version),
        namespace=service.metadata.namespace,
        uid=moment.new_uid(),
        generation=service.rollout.version,
        owner=service.as_owner,
        created_at=moment.now,
    )
    spec = without_replicas(service.spec)
    return ServiceVersion(metadata=metadata, spec=spec, restarted_in=restarted_in)


def _deploy(
    version: ServiceVersion, spec: DeploymentSpec, decision: Decision, moment: Moment
) -> None:
    metadata = replace(version.metadata, uid=moment.new_uid())
    status = DeploymentStatus(state=DeploymentState.RUNNING, progress_at=moment.now)
    decision.create(Deployment(metadata=metadata, spec=spec, status=status))
