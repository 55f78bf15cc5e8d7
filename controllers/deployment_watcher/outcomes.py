"""A running deployment's next status in this region, and the rollback that may come with it."""

from dataclasses import replace

from ...bus.view import View
from ...schemas import DeploymentState, Service, ServiceSpec
from ...schemas.deployment import DeploymentStatus
from ...schemas.federation import Plan
from ..rules import rollouts
from ..rules.progress import Done, Failure, assess
from ..rules.replicas import localized
from ..rules.standing import Standing
from ..rules.transitions import Event, after
from ..runtime.decision import Decision, Moment


def next_status(
    standing: Standing, plan: Plan | None, decision: Decision, moment: Moment
) -> DeploymentStatus:
    view, service, status = standing.view, standing.service, standing.deployment.status
    if standing.deployment.spec.aborted:
        ended = after(status, Event.CANCEL, moment.now, "It was aborted.")
        return with_rollback(view, service, plan, ended, decision, moment)
    match assess(standing, decision, moment):
        case Failure(reason, task):
            failed_task = task and task.metadata.name
            ended = after(status, Event.FAIL, moment.now, reason, failed_task=failed_task)
            return with_rollback(view, service, plan, ended, decision, moment)
        case Done(untried=untried):
            event = Event.FINISH_HERE if plan else Event.FINISH
            return after(status, event, moment.now, untried=untried)
        case going_on:
            return going_on


def with_rollback(
    view: View,
    service: Service,
    plan: Plan | None,
    ended: DeploymentStatus,
    decision: Decision,
    moment: Moment,
) -> DeploymentStatus:
    """Restore the last good spec, if that is called for, and say so in the ended status."""
    in_force = rollouts.current_deployment(view, service).spec
    policy = plan.manifest.spec.update if plan and plan.manifest else service.spec.update
    cancelled = ended.state is DeploymentState.CANCELLED
    # Regions that an aborted undo never reached are on the newer spec, so the rest return to it.
    is_rollback = in_force.rollback_to and not (cancelled and in_force.rollout)
    is_rollback = is_rollback and not in_force.new_secrets
    agreed = None if in_force.takeover else _agreed_spec(plan, service)
    # The plan can name a good spec that this region never got to call good.
    good = in_force.last_good or (agreed and in_force.version)
    if not good or is_rollback or not (cancelled or policy.on_failure == "rollback"):
        return ended
    restored = rollouts.roll_back(
        view,
        service,
        good,
        decision,
        moment,
        spec=agreed,
        takeover=in_force.takeover,
        automatic=True,
    )
    text = f"Version {restored.rollout.version} restores the last good spec."
    return replace(
        ended, reason=f"{ended.reason} {text}", rolled_back_by=restored.rollout.deployment
    )


def _agreed_spec(plan: Plan | None, service: Service) -> ServiceSpec | None:
    """What the plan tells every region to return to, if this region had a part in that."""
    here, spec = service.rollout.region, plan.previous.spec if plan and plan.previous else None
    if not (here and spec and spec.multiregion) or spec.mode is not service.spec.mode:
        return None
    listed = any(region.name == here for region in spec.multiregion.regions)
    return localized(spec, here) if listed else None
