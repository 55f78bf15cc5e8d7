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
        _create_version(service, decision, moment)
        _create_deployment(service, 1, None, decision, moment)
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
    return _amend(service, decision, wanted.labels, spec, service.rollout)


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
) -> Service:
    """Make `spec` the service's next version, and start a deployment of it."""
    previous = current_deployment(view, service)
    decision.guard(previous, "status")
    succeeded = previous.status.state is DeploymentState.SUCCESSFUL
    last_good = previous.spec.version if succeeded else previous.spec.last_good
    number = (previous.metadata.generation or 0) + 1
    rollout = replace(
        service.rollout,
        version=service.rollout.version + 1,
        deployment=_deployment_name(service.metadata, number),
    )
    labels = service.metadata.labels if labels is None else labels
    service = _amend(service, decision, labels, spec, rollout)
    _create_version(service, decision, moment)
    _create_deployment(service, number, last_good, decision, moment)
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


def _deployment_name(service: Metadata, number: int) -> str:
    return f"{service.name}-{service.uid[:8]}-{number}"


def _owned(service: Service, name: str, generation: int, moment: Moment) -> Metadata:
    return Metadata(
        name=name,
        namespace=service.metadata.namespace,
        uid=moment.new_uid(),
        generation=generation,
        owner=service.as_owner,
        created_at=moment.now,
    )


def _create_version(service: Service, decision: Decision, moment: Moment) -> None:
    number = service.rollout.version
    name = version_name(service.metadata.name, service.metadata.uid, number)
    metadata = _owned(service, name, number, moment)
    decision.create(ServiceVersion(metadata=metadata, spec=without_replicas(service.spec)))


def _create_deployment(
    service: Service, number: int, last_good: int | None, decision: Decision, moment: Moment
) -> None:
    decision.create(
        Deployment(
            metadata=_owned(service, service.rollout.deployment, number, moment),
            spec=DeploymentSpec(
                service=service.metadata.name, version=service.rollout.version, last_good=last_good
            ),
            status=DeploymentStatus(state=DeploymentState.RUNNING, progress_at=moment.now),
        )
    )
