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
from ...schemas.service import Rollout, version_name
from ..runtime.decision import Decision, Moment
from .census import Census, Trouble


class NotAllowed(CoveyError):
    """The request is well formed, but cannot be done to the service as it stands."""


def without_replicas(spec: ServiceSpec) -> ServiceSpec:
    """What a version is: changing only `replicas` makes no new one."""
    return replace(spec, replicas=None)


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
        _create_records(service, DeploymentSpec(service=wanted.name, version=1), decision, moment)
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


def begin(
    view: View,
    service: Service,
    spec: ServiceSpec,
    decision: Decision,
    moment: Moment,
    *,
    labels: dict[str, str] | None = None,
    rollback_to: int | None = None,
) -> Service:
    """Make `spec` the service's next version, and start a deployment of it."""
    previous = current_deployment(view, service)
    decision.guard(previous, "status")
    succeeded = previous.status.state is DeploymentState.SUCCESSFUL
    last_good = previous.spec.version if succeeded else previous.spec.last_good
    version = service.rollout.version + 1
    name = _deployment_name(service.metadata, version)
    rollout = replace(service.rollout, version=version, deployment=name)
    labels = service.metadata.labels if labels is None else labels
    service = _amend(service, decision, labels, spec, rollout)
    deployment = DeploymentSpec(
        service=service.metadata.name, version=version, last_good=last_good, rollback_to=rollback_to
    )
    _create_records(service, deployment, decision, moment)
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


def _create_records(
    service: Service, deployment: DeploymentSpec, decision: Decision, moment: Moment
) -> None:
    """The service's newest version, and the deployment of it. They share a name."""

    def metadata() -> Metadata:
        return Metadata(
            name=service.rollout.deployment,
            namespace=service.metadata.namespace,
            uid=moment.new_uid(),
            generation=service.rollout.version,
            owner=service.as_owner,
            created_at=moment.now,
        )

    decision.create(ServiceVersion(metadata=metadata(), spec=without_replicas(service.spec)))
    status = DeploymentStatus(state=DeploymentState.RUNNING, progress_at=moment.now)
    decision.create(Deployment(metadata=metadata(), spec=deployment, status=status))
