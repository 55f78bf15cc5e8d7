"""A running deployment's next status in this region, and the rollback that may come with it."""

from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.domain.rollouts import start
from covey.controllers.domain.rollouts.progress import Done, Failure, assess
from covey.controllers.domain.rollouts.transitions import Event, after
from covey.controllers.domain.services.replicas import count_in, localized, with_live_count
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import DeploymentState, Service, ServiceSpec, ServiceVersion
from covey.schemas.objects.deployment import DeploymentSpec, DeploymentStatus
from covey.schemas.objects.federation import RolloutPlan


def next_status(
    standing: ServiceState, plan: RolloutPlan | None, decision: Decision, moment: Moment
) -> DeploymentStatus:
    view, service, status = standing.view, standing.service, standing.deployment.status
    if standing.deployment.spec.aborted:
        ended = after(status, Event.CANCEL, moment.now, "It was aborted.")
        return with_rollback(view, service, plan, ended, decision, moment)
    match assess(standing, decision, moment):
        case Failure(reason, task):
            failed_task = task and task.metadata.name
            ended = after(status, Event.FAIL, moment.now, reason, failed_task=failed_task)
            return with_rollback(view, service, plan, ended, decision, moment, own_failure=True)
        case Done(untried=untried):
            event = Event.FINISH_HERE if plan else Event.FINISH
            return after(status, event, moment.now, untried=untried)
        case going_on:
            return going_on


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
    in_force = start.current_deployment(view, service).spec
    policy = plan.manifest.spec.update if plan and plan.manifest else service.spec.update
    cancelled = ended.state is DeploymentState.CANCELLED
    # Regions that an aborted undo never reached are on the newer spec, so the rest return to it.
    is_rollback = in_force.rollback_to and not (cancelled and in_force.rollout)
    if (is_rollback and not in_force.new_secrets) or (
        policy.on_failure == "halt" and not cancelled
    ):
        return ended
    agreed = None if in_force.takeover else _agreed_spec(plan, service)
    # The plan can name a good spec that this region never got to call good.
    good = in_force.last_good or (agreed and in_force.version) or _taken_over(view, service)
    if not good:
        if not (plan and _was_added(in_force, plan, own_failure=own_failure)):
            return ended
        text = "The service is removed from this region, which did not have it before."
        return replace(ended, reason=f"{ended.reason} {text}", withdrawn=True)
    restored = start.roll_back(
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
    return replace(
        ended, reason=f"{ended.reason} {text}", rolled_back_by=restored.rollout.deployment
    )


def _taken_over(view: View, service: Service) -> int | None:
    takeover = start.current_deployment(view, service).spec.takeover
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
    """What the plan tells every region to return to, if this region had a part in that."""
    here = service.rollout.region
    if not (here and plan and plan.manifest and plan.previous):
        return None
    spec = plan.previous.spec
    listed = spec.multiregion and any(each.name == here for each in spec.multiregion.regions)
    if not listed or spec.mode is not service.spec.mode:
        return None
    spec = localized(spec, here)
    count_untouched = here in plan.keeps_replicas or count_in(plan.manifest.spec, here) is None
    return with_live_count(spec, service, here) if count_untouched else spec
