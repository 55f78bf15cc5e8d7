"""Writing a service's next version, and the deployment that rolls it out."""

from collections.abc import Mapping
from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.domain.clashes import without_taken
from covey.controllers.domain.indexes import DeploymentsByService, TasksByVersion
from covey.controllers.domain.rollouts.gate import with_gate
from covey.controllers.domain.rollouts.options import RolloutOptions
from covey.controllers.domain.rollouts.pins import (
    builds_differ,
    builds_of,
    builds_to_keep,
    contents_to_restore,
)
from covey.controllers.domain.secrets import (
    ChosenRevisions,
    choose_revisions,
    current_revisions,
    guard_revisions,
    why_unusable,
)
from covey.controllers.domain.services.replicas import with_default_count
from covey.controllers.domain.services.slot_index import SlotIndex, SlotProblem
from covey.controllers.domain.services.versions import (
    current_deployment,
    current_version,
    effect_between,
    version_of,
    version_spec,
)
from covey.controllers.domain.template_specs import is_fenced
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import (
    Deployment,
    DeploymentState,
    Job,
    ManifestMetadata,
    Metadata,
    Service,
    ServiceSpec,
    ServiceVersion,
)
from covey.schemas.errors import NotAllowed
from covey.schemas.manifest.diff import Effect
from covey.schemas.objects.deployment import DeploymentSpec, DeploymentStatus
from covey.schemas.objects.service import ImagePins, Rollout, version_name


def check_mode(service: Service | None, spec: ServiceSpec) -> None:
    if service and spec.mode is not service.spec.mode:
        raise NotAllowed(
            f"{service.metadata.name} is a {service.spec.mode} service, and a mode cannot be "
            "changed; delete the service first"
        )


def write_version(
    view: View,
    wanted: Metadata | ManifestMetadata,
    spec: ServiceSpec,
    decision: Decision,
    moment: Moment,
    options: RolloutOptions,
) -> tuple[Service, DeploymentSpec]:
    """Write the service and its next version. The caller writes the deployment, from its spec."""
    service = view.get(Service, wanted.key)
    check_mode(service, spec)
    if view.get(Job, wanted.key):  # Another region's rollout can meet one.
        raise NotAllowed(f"There is a job called {wanted.name}, and jobs share names with services")
    spec = with_default_count(spec, service, options.region)
    own_spec = version_spec(spec, options.region)
    restored = service and _restored_version(view, service, own_spec, options)
    if options.automatic:  # It must not fail, and must take nothing from another service.
        spec = without_taken(view, wanted.key, spec)
        own_spec = version_spec(spec, options.region)
    namespace, leaving = wanted.namespace or "", service and current_version(view, service)
    keep = _contents_to_keep(view, leaving, restored, options) if leaving else dict[str, str]()
    chosen = choose_revisions(view, namespace, spec, leaving, keep)
    # A rollback is never refused: the watcher has nobody to tell.
    problem = not options.rollback_to and why_unusable(view, namespace, spec, chosen.contents)
    if problem:
        raise NotAllowed(f"{wanted.name} {problem}")
    guard_revisions(view, namespace, chosen.contents, decision, moment)
    if not (service and leaving):
        service = decision.create(_new_service(wanted, spec, options, moment))
        version = decision.create(_newest_version(service, None, chosen, moment))
        first = DeploymentSpec(service=wanted.name, version=1)
        return service, with_gate(view, first, version, None, options, moment)

    previous = current_deployment(view, service)
    decision.guard(previous, "status")
    succeeded = previous.status.state is DeploymentState.SUCCESSFUL
    last_good = previous.spec.version if previous.proved else previous.spec.last_good
    good = view.get(ServiceVersion, service.version_key(last_good)) if last_good else None
    version = leaving
    # A multi-region rollout has a deployment even in a region where it changes only `replicas`.
    same = (version.spec, version.contents) == (own_spec, chosen.contents) and not options.restart
    number = service.rollout.version + (not (options.deployment and succeeded and same))
    rollout = Rollout(
        version=number,
        deployment=options.deployment or version_name(wanted.name, service.metadata.uid, number),
        retries=next_retries(view, service) if options.deployment else service.rollout.retries,
        region=options.region,
        counter=options.counter or service.rollout.counter,
    )
    retried = previous.status.state.given_up and _retries_failed_build(view, leaving, spec, options)
    restarted_in = number if options.restart or retried else version.restarted_in
    if options.rollback_to and not succeeded:
        # A restart that did not get through is undone too; one that did is not repeated.
        restarted_in = version_of(view, service, options.rollback_to).restarted_in
    if succeeded and builds_differ(view, restored, leaving):
        restarted_in = number  # The spec may be the same, but the tasks run another build.
    is_new = number != service.rollout.version
    idle = previous.status.untried and not service.spec.replicas
    service = update_service(service, decision, wanted.labels, spec, rollout)
    if is_new:
        version = decision.create(_newest_version(service, restarted_in, chosen, moment))
        if builds := builds_of(view, restored) or builds_to_keep(view, version, (leaving, good)):
            decision.create(ImagePins(metadata=_owned(service, moment), spec=builds.spec))

    rollback_to = last_good if options.undo else options.rollback_to
    risky = good and effect_between(good, version) is Effect.REPLACE and not is_fenced(good.spec)
    deployment = DeploymentSpec(
        service=wanted.name,
        version=number,
        last_good=last_good,
        rollback_to=rollback_to,
        new_secrets=bool(restored and restored.contents != chosen.contents),
        automatic=options.automatic,
        canaries=spec.update.canaries if risky and not (rollback_to or idle) else 0,
    )
    if not is_new:
        return service, deployment
    released, held = good if previous.held else leaving, previous.held
    return service, with_gate(
        view, deployment, version, released, options, moment, follows_held=held
    )


def begin_rollout(
    view: View,
    wanted: Metadata | ManifestMetadata,
    spec: ServiceSpec,
    decision: Decision,
    moment: Moment,
    options: RolloutOptions,
    *,
    paused: bool = False,
) -> Service:
    service, deployment = write_version(view, wanted, spec, decision, moment, options)
    deployment = replace(deployment, paused=paused)
    now = moment.now
    status = DeploymentStatus(state=DeploymentState.RUNNING, started_at=now, progress_at=now)
    decision.create(Deployment(metadata=_owned(service, moment), spec=deployment, status=status))
    return service


def _contents_to_keep(
    view: View, leaving: ServiceVersion, restored: ServiceVersion | None, options: RolloutOptions
) -> Mapping[str, str]:
    """The revisions that `options` call for. Any others are the current ones."""
    if restored:
        return contents_to_restore(view, leaving, restored, keep_secrets=options.keep_secrets)
    if options.restart or options.rollback_to:
        # The current ones too, unless one has been deleted.
        return leaving.contents | current_revisions(view, leaving.metadata.namespace, leaving.spec)
    return options.contents or {}


def _restored_version(
    view: View, service: Service, spec: ServiceSpec, options: RolloutOptions
) -> ServiceVersion | None:
    """The version that a rollback or an undo returns to, if this region has had it."""
    if options.rollback_to:
        named = version_of(view, service, options.rollback_to)
        # All regions return to one manifest, which need not be what this one last ran well.
        return named if named.spec == spec else _last_good_with(view, service, spec)
    return _last_good_with(view, service, spec) if options.undo else None


def _last_good_with(view: View, service: Service, spec: ServiceSpec) -> ServiceVersion | None:
    good = (
        view.get(ServiceVersion, each.version_key)
        for each in view.index(DeploymentsByService)[service.metadata.key].values()
        if each.metadata.owner == service.as_owner and each.proved
    )
    alike = (version for version in good if version and version.spec == spec)
    return max(alike, key=lambda version: version.metadata.generation or 0, default=None)


def _retries_failed_build(
    view: View, failed: ServiceVersion, spec: ServiceSpec, options: RolloutOptions
) -> bool:
    """Whether a failed spec, of which no task is ready, is applied again: its tag may be fixed."""
    if options.rollback_to or options.undo or options.contents:
        return False
    again = replace(failed, spec=version_spec(spec, options.region))
    tasks = view.index(TasksByVersion)[failed.metadata.key].values()
    return bool(builds_to_keep(view, again, [failed])) and not any(t.serving for t in tasks)


def next_retries(view: View, service: Service) -> int:
    """One more if any slot has given up, which makes those slots start again."""
    slots = view.index(SlotIndex)[service.metadata.uid].by_state()
    return service.rollout.retries + any(state.trouble is SlotProblem.GAVE_UP for state, _ in slots)


def update_service(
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


def _new_service(
    wanted: Metadata | ManifestMetadata, spec: ServiceSpec, options: RolloutOptions, moment: Moment
) -> Service:
    metadata = moment.new_metadata(
        wanted.name, wanted.namespace, generation=1, labels=wanted.labels
    )
    deployment = options.deployment or version_name(wanted.name, metadata.uid, 1)
    rollout = Rollout(
        version=1, deployment=deployment, region=options.region, counter=options.counter
    )
    return Service(metadata=metadata, spec=spec, rollout=rollout)


def _newest_version(
    service: Service, restarted_in: int | None, chosen: ChosenRevisions, moment: Moment
) -> ServiceVersion:
    spec = version_spec(service.spec, service.rollout.region)
    return ServiceVersion(
        metadata=_owned(service, moment),
        spec=spec,
        restarted_in=restarted_in,
        contents=chosen.contents,
        passed_over=chosen.passed_over,
    )


def _owned(service: Service, moment: Moment) -> Metadata:
    """For the service's newest version, and for the deployment of it. They share a name."""
    owner, number = service.metadata, service.rollout.version
    name = version_name(owner.name, owner.uid, number)
    return moment.new_metadata(name, owner.namespace, generation=number, owner=service.as_owner)
