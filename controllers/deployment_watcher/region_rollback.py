"""Returning to the last manifest that succeeded, in a region where a failed rollout never ran."""

from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.deployment_watcher.outcomes import with_rollback
from covey.controllers.domain.rollouts import start
from covey.controllers.domain.rollouts.options import RolloutOptions
from covey.controllers.domain.services.replicas import localized
from covey.controllers.domain.services.versions import version_spec
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import DeploymentState, Service
from covey.schemas.objects.deployment import DeploymentStatus
from covey.schemas.objects.federation import RolloutPlan


def without_starting(
    view: View,
    service: Service | None,
    plan: RolloutPlan,
    here: str,
    ended: DeploymentStatus,
    decision: Decision,
    moment: Moment,
) -> DeploymentStatus:
    """For a deployment that ends while it is pending. The status says what is done."""
    if service and _superseded(view, service, plan):
        return with_rollback(view, service, plan, ended, decision, moment)
    news = _catch_up(view, service, plan, here, decision, moment)
    return replace(ended, reason=f"{ended.reason} {news}") if news else ended


def without_a_part(
    view: View, service: Service, plan: RolloutPlan, here: str, decision: Decision, moment: Moment
) -> None:
    """For a region that the failed plan would have dropped."""
    if _superseded(view, service, plan):
        in_force = start.current_deployment(view, service)
        status = with_rollback(view, service, plan, in_force.status, decision, moment)
        decision.update(in_force, status=status)
    else:
        _catch_up(view, service, plan, here, decision, moment)


def _superseded(view: View, service: Service, plan: RolloutPlan) -> bool:
    """Whether it runs the version of an earlier rollout that never came to an outcome."""
    in_force = start.current_deployment(view, service)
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
        has_it = start.current_version(view, service).spec == version_spec(spec, here)
        if has_it or not service.rollout.region or service.rollout.counter >= counter:
            return None
    occasion = RolloutOptions(region=here, counter=counter)
    try:
        service = start.begin(view, previous.metadata, spec, decision, moment, occasion)
    except start.NotAllowed as error:
        return f"It cannot catch up with the other regions: {error}."
    return f"Version {service.rollout.version} catches up with the other regions."
