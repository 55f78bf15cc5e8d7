"""Whether a deployment that failed or was aborted is rolled back, and to which spec."""

from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.domain.clashes import clashes, refuse_clashes
from covey.controllers.domain.rollouts.new_version import begin_rollout
from covey.controllers.domain.rollouts.options import RolloutOptions
from covey.controllers.domain.services.replicas import (
    count_in,
    localized,
    override_of,
    with_live_count,
)
from covey.controllers.domain.services.versions import (
    current_deployment,
    current_version,
    version_of,
    version_spec,
)
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import DeploymentState, Service, ServiceSpec, ServiceVersion
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.deployment import DeploymentSpec, DeploymentStatus, Takeover
from covey.schemas.objects.federation import RolloutPlan


def with_rollback(
    view: View,
    service: Service,
    plan: RolloutPlan | None,
    ended: DeploymentStatus,
    decision: Decision,
    moment: Moment,
    *,
    own_failure: bool = False,
) -> DeploymentStatus:
    """Restore the last good spec, if that is called for, and say so in the ended status."""
    in_force = current_deployment(view, service).spec
    policy = plan.manifest.spec.update if plan and plan.manifest else service.spec.update
    cancelled = ended.state is DeploymentState.CANCELLED
    # Regions that an aborted undo never reached are on the newer spec, so the rest return to it.
    is_rollback = in_force.rollback_to and not (cancelled and in_force.rollout)
    halts = policy.on_failure == "halt" and not cancelled
    if halts or (is_rollback and not in_force.new_secrets):
        return ended
    agreed = None if in_force.takeover else _agreed_spec(plan, service)
    # The plan can name a spec that succeeded, although this region never saw it succeed.
    good = in_force.last_good or (agreed and in_force.version) or _taken_over(view, service)
    if not good:
        if not (plan and _was_added(in_force, plan, own_failure=own_failure)):
            return ended
        text = "The service is removed from this region, which did not have it before."
        return replace(ended, reason=f"{ended.reason} {text}", withdrawn=True)
    restored = roll_back(
        view,
        service,
        good,
        decision,
        moment,
        spec=agreed,
        takeover=in_force.takeover,
        automatic=True,
        keep_secrets=plan is not None and not own_failure,
    )
    text = f"Version {restored.rollout.version} restores the last good spec."
    key = service.metadata.key
    for _, clash in clashes(view, {key: agreed or version_of(view, service, good).spec}):
        text += f" But {clash.explain(key)}."
    return replace(
        ended, reason=f"{ended.reason} {text}", rolled_back_by=restored.rollout.deployment
    )


def _taken_over(view: View, service: Service) -> int | None:
    takeover = current_deployment(view, service).spec.takeover
    number = takeover and takeover.version
    return number if number and view.get(ServiceVersion, service.version_key(number)) else None


def _was_added(in_force: DeploymentSpec, plan: RolloutPlan, *, own_failure: bool) -> bool:
    """Whether this region, which has no good version, is to be without the service again.

    A new service stays where it failed, as in a single region, so that its tasks can be looked at.
    """
    if in_force.takeover:
        return False
    created_it = in_force.version == 1 and in_force.rollout == plan.id
    return plan.previous is not None or (created_it and not own_failure)


def _agreed_spec(plan: RolloutPlan | None, service: Service) -> ServiceSpec | None:
    """What the plan tells every region to return to, if this region was in that manifest."""
    here = service.rollout.region
    if not (here and plan and plan.manifest and plan.previous):
        return None
    spec = plan.previous.spec
    if override_of(spec, here) is None or spec.mode is not service.spec.mode:
        return None
    spec = localized(spec, here)
    count_untouched = here in plan.keeps_replicas or count_in(plan.manifest.spec, here) is None
    return with_live_count(spec, service, here) if count_untouched else spec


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
    """Deploy `spec` as the next version. By default it is version `to`'s, at today's `replicas`."""
    earlier = version_of(view, service, to)
    region = None if takeover else service.rollout.region
    wanted = service.metadata
    if takeover:
        spec = replace(earlier.spec, replicas=takeover.replicas)
        wanted = wanted if takeover.labels is None else replace(wanted, labels=takeover.labels)
    elif spec is None:
        unchanged = version_spec(service.spec, region) == earlier.spec
        spec = service.spec if unchanged else with_live_count(earlier.spec, service, region)
    options = RolloutOptions(
        region=region, rollback_to=to, automatic=automatic, keep_secrets=keep_secrets
    )
    return begin_rollout(view, wanted, spec, decision, moment, options)


def roll_back_pending(
    view: View,
    service: Service | None,
    plan: RolloutPlan,
    here: str,
    ended: DeploymentStatus,
    decision: Decision,
    moment: Moment,
) -> DeploymentStatus:
    """Return to the last good manifest when a multi-region rollout ends before it starts here."""
    if service and _superseded(view, service, plan):
        return with_rollback(view, service, plan, ended, decision, moment)
    outcome = _catch_up(view, service, plan, here, decision, moment)
    return replace(ended, reason=f"{ended.reason} {outcome}") if outcome else ended


def roll_back_dropped(
    view: View, service: Service, plan: RolloutPlan, here: str, decision: Decision, moment: Moment
) -> None:
    """The same for a region that the failed rollout would have dropped, which has no deployment."""
    if _superseded(view, service, plan):
        in_force = current_deployment(view, service)
        status = with_rollback(view, service, plan, in_force.status, decision, moment)
        decision.update(in_force, status=status)
    else:
        _catch_up(view, service, plan, here, decision, moment)


def _superseded(view: View, service: Service, plan: RolloutPlan) -> bool:
    """Whether it runs the version of an earlier rollout that never came to an outcome."""
    in_force = current_deployment(view, service)
    earlier = in_force.spec.rollout not in (None, plan.id)
    return earlier and in_force.status.state is DeploymentState.CANCELLED


def _catch_up(
    view: View,
    service: Service | None,
    plan: RolloutPlan,
    here: str,
    decision: Decision,
    moment: Moment,
) -> str | None:
    """Deploy the manifest that succeeded while this region was skipped, if it still lacks that."""
    counter, previous = plan.behind.get(here), plan.previous
    if counter is None or previous is None:
        return None
    spec = localized(previous.spec, here)
    if service:
        has_it = current_version(view, service).spec == version_spec(spec, here)
        if has_it or not service.rollout.region or service.rollout.counter >= counter:
            return None
    hook = spec.update.before
    options = RolloutOptions(
        region=here, counter=counter, hook_elsewhere=bool(hook and hook.regions == "first")
    )
    try:
        refuse_clashes(view, {previous.metadata.key: spec})
        service = begin_rollout(view, previous.metadata, spec, decision, moment, options)
    except NotAllowed as error:
        return f"It cannot catch up with the other regions: {error}."
    return f"Version {service.rollout.version} catches up with the other regions."
