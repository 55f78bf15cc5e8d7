"""Beginning a rollout. The API commits it for an apply, the watcher for a rollback or a plan."""

from collections.abc import Mapping
from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.domain.disconnect import is_fenced
from covey.controllers.domain.rollouts.options import RolloutOptions
from covey.controllers.domain.rollouts.reuse import (
    builds_differ,
    builds_of,
    builds_to_keep,
    contents_to_keep,
    restored_version,
    retries_dead_build,
)
from covey.controllers.domain.secrets import Pins, choose_pins, hold, newest, objection
from covey.controllers.domain.services.replicas import (
    with_count,
    with_default_count,
    with_live_count,
)
from covey.controllers.domain.services.slot_index import SlotIndex, SlotProblem
from covey.controllers.domain.services.versions import effect_between, version_spec
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import (
    CoveyError,
    Deployment,
    DeploymentState,
    Manifest,
    ManifestMetadata,
    Metadata,
    Mode,
    Service,
    ServiceSpec,
    ServiceVersion,
)
from covey.schemas.manifest.diff import Effect
from covey.schemas.objects.deployment import DeploymentSpec, DeploymentStatus, Takeover
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.service import ImagePins, Rollout, version_name


class NotAllowed(CoveyError):
    """The request is well formed, but cannot be done to the service as it stands."""


def current_version(view: View, service: Service) -> ServiceVersion:
    return view.all(ServiceVersion)[service.version_key(service.rollout.version)]


def current_deployment(view: View, service: Service) -> Deployment:
    deployment = view.get(Deployment, service.deployment_key)
    assert deployment, "a service and its deployment are written in one commit"
    return deployment


def check_mode(service: Service | None, spec: ServiceSpec) -> None:
    if service and spec.mode is not service.spec.mode:
        raise NotAllowed(
            f"{service.metadata.name} is a {service.spec.mode} service, and a mode cannot be "
            "changed; delete the service first"
        )


def apply(
    view: View, manifest: Manifest, decision: Decision, moment: Moment, *, region: str | None = None
) -> Service:
    """Store a checked manifest in this region alone. Returns the service as it will be.

    `region` is for a dry run of this region's part in a multi-region rollout.
    """
    wanted, spec = manifest.metadata, manifest.spec
    assert region or not spec.multiregion, "a multi-region manifest goes through `federating`"
    service = view.get(Service, wanted.key)
    if service and service.rollout.region and not region:
        _check_alone(view, service)
    spec = with_default_count(spec, service, region)
    if service is None or _needs_version(view, service, spec, region):
        return begin(view, wanted, spec, decision, moment, RolloutOptions(region=region))
    decision.guard(service, "metadata")
    _guard_first_run(view, service, spec, decision)
    rollout = replace(service.rollout, region=region, retries=_retries(view, service))
    return _amend(service, decision, wanted.labels, spec, rollout)


def scale(
    view: View, service: Service, replicas: int, decision: Decision, moment: Moment
) -> Service:
    """Only a version that has never run gets a deployment, so that it can fail and roll back."""
    if service.spec.mode is Mode.GLOBAL:
        raise NotAllowed(
            f"{service.metadata.name} is a global service: it runs one task on each eligible node, "
            "and cannot be scaled"
        )
    spec = with_count(service.spec, service.rollout.region, replicas)
    if awaits_first_run(view, service, spec):
        occasion = RolloutOptions(region=service.rollout.region)
        return begin(view, _identity(service), spec, decision, moment, occasion)
    _guard_first_run(view, service, spec, decision)
    return _amend(service, decision, service.metadata.labels, spec, service.rollout)


def awaits_first_run(view: View, service: Service, spec: ServiceSpec) -> bool:
    """Whether `spec` asks for tasks of a version that succeeded without any."""
    deployment = current_deployment(view, service)
    untried = deployment.status.state is DeploymentState.SUCCESSFUL and deployment.status.untried
    return bool(untried and spec.replicas and deployment.spec.last_good != deployment.spec.version)


def _guard_first_run(view: View, service: Service, spec: ServiceSpec, decision: Decision) -> None:
    """A deployment with no replicas may be about to succeed untried."""
    if spec.replicas and not service.spec.replicas:
        decision.guard(current_deployment(view, service), "status")


def restart(view: View, service: Service, decision: Decision, moment: Moment) -> Service:
    """Replace every task with the same spec and the current secrets, at the pace of an update."""
    occasion = RolloutOptions(region=service.rollout.region, restart=True)
    return _begin_again(view, service, decision, moment, occasion)


def with_contents(
    view: View, service: Service, contents: Mapping[str, str], decision: Decision, moment: Moment
) -> Service:
    """Deploy the spec in force with other revisions."""
    occasion = RolloutOptions(region=service.rollout.region, contents=contents)
    return _begin_again(view, service, decision, moment, occasion)


def _begin_again(
    view: View, service: Service, decision: Decision, moment: Moment, occasion: RolloutOptions
) -> Service:
    """A rollout that is paused stays so, since this one brings the spec that it holds back."""
    in_force = current_deployment(view, service)
    decision.guard(in_force, "spec")
    paused = in_force.spec.paused and not in_force.status.state.finished
    return begin(view, _identity(service), service.spec, decision, moment, occasion, paused=paused)


def roll_back(
    view: View,
    service: Service,
    to: int,
    decision: Decision,
    moment: Moment,
    *,
    spec: ServiceSpec | None = None,
    takeover: Takeover | None = None,
    automatic: bool = False,
    keep_secrets: bool = False,
) -> Service:
    """Make version `to`'s spec, at the present `replicas`, the next version; or else `spec`."""
    earlier = view.all(ServiceVersion)[service.version_key(to)]
    region = None if takeover else service.rollout.region
    wanted = _identity(service)
    if takeover:
        spec = replace(earlier.spec, replicas=takeover.replicas)
        wanted = wanted if takeover.labels is None else replace(wanted, labels=takeover.labels)
    elif spec is None:
        unchanged = version_spec(service.spec, region) == earlier.spec
        spec = service.spec if unchanged else with_live_count(earlier.spec, service, region)
    occasion = RolloutOptions(
        region=region, rollback_to=to, automatic=automatic, keep_secrets=keep_secrets
    )
    return begin(view, wanted, spec, decision, moment, occasion)


def put_into_effect(
    view: View,
    wanted: ManifestMetadata,
    spec: ServiceSpec,
    decision: Decision,
    moment: Moment,
    occasion: RolloutOptions,
) -> tuple[Service, DeploymentSpec]:
    """Write the service and its next version, and say what the deployment of that is to be."""
    service = view.get(Service, wanted.key)
    check_mode(service, spec)
    spec = with_default_count(spec, service, occasion.region)
    restored = service and restored_version(
        view, service, version_spec(spec, occasion.region), occasion
    )
    pins = _pins(view, wanted, service, spec, occasion, restored)
    hold(view, wanted.namespace, pins.contents, decision, moment)
    if service is None:
        service = decision.create(_new_service(wanted, spec, occasion, moment))
        decision.create(_newest_version(service, None, pins, moment))
        return service, DeploymentSpec(service=wanted.name, version=1)

    previous = current_deployment(view, service)
    decision.guard(previous, "status")
    succeeded = previous.status.state is DeploymentState.SUCCESSFUL
    last_good = previous.spec.version if previous.proved else previous.spec.last_good
    good = view.get(ServiceVersion, service.version_key(last_good)) if last_good else None
    version = leaving = current_version(view, service)
    # A multi-region rollout has a deployment even in a region where it changes only `replicas`.
    same = version.spec == version_spec(spec, occasion.region) and not occasion.restart
    same = same and version.contents == pins.contents
    number = service.rollout.version + (not (occasion.deployment and succeeded and same))
    rollout = Rollout(
        version=number,
        deployment=occasion.deployment or version_name(wanted.name, service.metadata.uid, number),
        retries=_retries(view, service) if occasion.deployment else service.rollout.retries,
        region=occasion.region,
        counter=occasion.counter or service.rollout.counter,
    )
    afresh = occasion.restart or (
        _gave_up(view, service) and retries_dead_build(view, leaving, spec, occasion)
    )
    restarted_in = number if afresh else version.restarted_in
    if occasion.rollback_to and not succeeded:
        # A restart that did not get through is undone too; one that did is not repeated.
        restarted_in = view.all(ServiceVersion)[
            service.version_key(occasion.rollback_to)
        ].restarted_in
    if succeeded and builds_differ(view, restored, leaving):
        restarted_in = number  # The spec may be the same, but the tasks run another build.
    is_new = number != service.rollout.version
    idle = previous.status.untried and not service.spec.replicas
    service = _amend(service, decision, wanted.labels, spec, rollout)
    if is_new:
        version = decision.create(_newest_version(service, restarted_in, pins, moment))
        if builds := builds_of(view, restored) or builds_to_keep(view, version, (leaving, good)):
            decision.create(ImagePins(metadata=_owned(service, moment), spec=builds.spec))

    rollback_to = last_good if occasion.undo else occasion.rollback_to
    risky = good and effect_between(good, version) is Effect.REPLACE and not is_fenced(good.spec)
    return service, DeploymentSpec(
        service=wanted.name,
        version=number,
        last_good=last_good,
        rollback_to=rollback_to,
        new_secrets=bool(restored and restored.contents != pins.contents),
        automatic=occasion.automatic,
        canaries=spec.update.canaries if risky and not (rollback_to or idle) else 0,
    )


def begin(
    view: View,
    wanted: ManifestMetadata,
    spec: ServiceSpec,
    decision: Decision,
    moment: Moment,
    occasion: RolloutOptions,
    *,
    paused: bool = False,
) -> Service:
    service, deployment = put_into_effect(view, wanted, spec, decision, moment, occasion)
    deployment = replace(deployment, paused=paused)
    now = moment.now
    status = DeploymentStatus(state=DeploymentState.RUNNING, started_at=now, progress_at=now)
    decision.create(Deployment(metadata=_owned(service, moment), spec=deployment, status=status))
    return service


def _pins(
    view: View,
    wanted: ManifestMetadata,
    service: Service | None,
    spec: ServiceSpec,
    occasion: RolloutOptions,
    restored: ServiceVersion | None,
) -> Pins:
    """An apply and a restart take the current secrets and configs."""
    leaving = current_version(view, service) if service else None
    keep = contents_to_keep(view, leaving, restored, occasion) if leaving else dict[str, str]()
    pins = choose_pins(view, wanted.namespace, spec, leaving, keep)
    # A rollback is never refused: the watcher has nobody to tell.
    problem = not occasion.rollback_to and objection(view, wanted.namespace, spec, pins.contents)
    if problem:
        raise NotAllowed(f"{wanted.name} {problem}")
    return pins


def _check_alone(view: View, service: Service) -> None:
    here, federation = service.rollout.region, view.get(Federation, service.metadata.key)
    others = [name for name in federation.plan.regions if name != here] if federation else []
    if others:
        raise NotAllowed(
            f"{service.metadata.name} also runs in {', '.join(others)}, and this manifest has no "
            f"multiregion; to drop those regions, list only {here} there first"
        )


def _gave_up(view: View, service: Service) -> bool:
    state = current_deployment(view, service).status.state
    return state.given_up


def _needs_version(view: View, service: Service, spec: ServiceSpec, region: str | None) -> bool:
    if _gave_up(view, service) or awaits_first_run(view, service, spec):
        return True
    version = current_version(view, service)
    # One that was deleted after a rollback brought it back is no reason for a new version.
    contents = version.contents | newest(view, service.metadata.namespace, spec)
    return version_spec(spec, region) != version.spec or contents != version.contents


def _retries(view: View, service: Service) -> int:
    slots = view.index(SlotIndex)[service.metadata.uid].by_state()
    return service.rollout.retries + any(state.trouble is SlotProblem.GAVE_UP for state, _ in slots)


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
    metadata = replace(service.metadata, labels=labels, generation=generation, changed_by=None)
    return decision.update(service, metadata=metadata, spec=spec, rollout=rollout)


def _identity(service: Service) -> ManifestMetadata:
    stored = service.metadata
    return ManifestMetadata(
        name=stored.name, namespace=stored.namespace or "", labels=stored.labels
    )


def _new_service(
    wanted: ManifestMetadata, spec: ServiceSpec, occasion: RolloutOptions, moment: Moment
) -> Service:
    metadata = Metadata(
        name=wanted.name,
        namespace=wanted.namespace,
        uid=moment.new_uid(),
        generation=1,
        labels=wanted.labels,
        created_at=moment.now,
    )
    deployment = occasion.deployment or version_name(wanted.name, metadata.uid, 1)
    rollout = Rollout(
        version=1, deployment=deployment, region=occasion.region, counter=occasion.counter
    )
    return Service(metadata=metadata, spec=spec, rollout=rollout)


def _newest_version(
    service: Service, restarted_in: int | None, pins: Pins, moment: Moment
) -> ServiceVersion:
    spec = version_spec(service.spec, service.rollout.region)
    return ServiceVersion(
        metadata=_owned(service, moment),
        spec=spec,
        restarted_in=restarted_in,
        contents=pins.contents,
        passed_over=pins.passed_over,
    )


def _owned(service: Service, moment: Moment) -> Metadata:
    """For the service's newest version, and for the deployment of it. They share a name."""
    return Metadata(
        name=version_name(service.metadata.name, service.metadata.uid, service.rollout.version),
        namespace=service.metadata.namespace,
        uid=moment.new_uid(),
        generation=service.rollout.version,
        owner=service.as_owner,
        created_at=moment.now,
    )
