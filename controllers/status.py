"""The status controller: what is true of each service now, from its spec and its live tasks."""

from datetime import datetime

from covey.bus.cache.view import Change, View
from covey.controllers.domain.dependencies import dependents_affected
from covey.controllers.domain.restarts import how_it_ended
from covey.controllers.domain.services.restart_count import count_restarts
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.domain.services.status_reasons import (
    describe_faults,
    describe_kept_tasks,
    describe_trouble,
    why_outdated,
)
from covey.controllers.domain.services.watches import (
    only_status_changed,
    service_of_deployment,
    services_on_node,
)
from covey.controllers.runtime.controller import Controller
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.runtime.wiring import Wiring
from covey.schemas import (
    Deployment,
    DeploymentState,
    Health,
    Job,
    Mode,
    Node,
    Service,
    ServiceVersion,
    Task,
)
from covey.schemas.manifest.constraints import role_advice
from covey.schemas.objects.service import GaveUp, ImagePins, ServiceStatus


class StatusController(Controller[str]):
    name = "status"
    watches = (Service, ServiceVersion, ImagePins, Deployment, Task, Node, Job)

    def wiring(self) -> Wiring[str]:
        return (
            Wiring[str]()
            .for_(Service, keys=_itself_and_dependents)
            .watches(Job, keys=dependents_affected)
            .owns(Task, ImagePins)
            .watches(Deployment, keys=service_of_deployment)
            .watches(Node, keys=services_on_node)
        )

    def reconcile(self, view: View, key: str, moment: Moment) -> Decision:
        decision = Decision()
        if service := view.get(Service, key):
            decision.update(service, status=service_status(ServiceState(view, service), moment.now))
        return decision


def _itself_and_dependents(view: View, change: Change) -> list[str]:
    edited = [] if only_status_changed(change) else [change.obj.metadata.key]
    return edited + dependents_affected(view, change)


def service_status(state: ServiceState, now: datetime) -> ServiceStatus:
    service, desired = state.service, state.desired
    running = state.count(lambda slot: slot.running)
    ready = state.count(lambda slot: slot.ready)
    lost = state.count(lambda slot: slot.lost)
    up_to_date = state.count(lambda slot: slot.version == state.target and not slot.rejected)
    given_up = state.count(lambda slot: slot.version is None and not slot.running)
    health, reason = _health(state, desired, ready, up_to_date)
    restarts, counted = count_restarts(state.view, service)
    return ServiceStatus(
        health=health,
        desired=desired,
        running=running,
        ready=ready,
        up_to_date=up_to_date,
        pending=max(0, desired - running - lost - given_up),
        lost=lost,
        contested=state.count(lambda slot: slot.contested),
        crash_looping=state.count(lambda slot: slot.crash_looping),
        reason=" ".join(filter(None, (reason, describe_kept_tasks(state)))),
        since=service.status.since if health is service.status.health else now,
        version=state.target,
        observed_generation=service.metadata.generation or 0,
        restarts=restarts,
        restarts_counted=counted,
        gave_up=_gave_up(state),
    )


def _gave_up(state: ServiceState) -> GaveUp | None:
    """A slot that gave up on an earlier version counts only if no update is going to refill it."""
    for task in state.given_up_tasks(lambda slot: slot.version is None and not slot.ready):
        if task.spec.version == state.target or state.deployment.status.state.given_up:
            reason = how_it_ended(task)
            return GaveUp(slot=task.slot, task=task.metadata.name, node=task.node, reason=reason)
    return None


def _health(state: ServiceState, desired: int, ready: int, up_to_date: int) -> tuple[Health, str]:
    if desired and (waiting := _waiting(state, ready)):
        return waiting
    whole = ready == up_to_date == desired and not state.unrunnable
    problem = "" if whole else describe_trouble(state) or why_outdated(state)
    if not (whole or problem):
        problem = _failed_to_start(state)
    faults = describe_faults(state) if desired else ""
    if problem or faults:
        serving = ready or state.surplus() or not problem
        return Health.DEGRADED if serving else Health.DOWN, f"{problem} {faults}".strip()
    if state.deployment.status.awaiting_node:
        return Health.PROGRESSING, state.deployment.status.reason
    if whole:
        nowhere = desired == 0 and state.service.spec.mode is Mode.GLOBAL
        return Health.HEALTHY, _why_nowhere(state) if nowhere else ""
    if state.count(lambda slot: slot.version != state.target):
        return Health.PROGRESSING, _rollout_reason(state)
    return Health.PROGRESSING, f"Starting {desired - ready} of {desired}."


def _why_nowhere(state: ServiceState) -> str:
    advice = role_advice(state.service.spec.placement.constraints, state.view.all(Node).values())
    return f"No node is eligible. {advice}".strip()


def _waiting(state: ServiceState, ready: int) -> tuple[Health, str] | None:
    """For a service that is kept from starting tasks by a dependency or a hook."""
    deployment, status = state.deployment, state.deployment.status
    empty = not state.count(lambda slot: True)
    if deployment.held and empty and status.state.finished:
        return Health.DOWN, f"Version {state.target} was not started. {status.reason}"
    if deployment.held and (empty or ready == state.desired) and not status.state.finished:
        return (
            Health.PROGRESSING,
            f"Version {state.target} has not started. {status.reason}".strip(),
        )
    if reason := state.unmet_dependency:
        first = deployment.spec.last_good is None and not status.state.finished
        health = Health.PROGRESSING if first else Health.DOWN
        return health, f"{describe_trouble(state)} {reason}".strip()
    return None


def _failed_to_start(state: ServiceState) -> str:
    """The reason, if tasks are still starting although their deployment has failed."""
    status = state.deployment.status
    starting = state.count(lambda slot: slot.version == state.target and not slot.ready)
    if starting and status.state is DeploymentState.FAILED:
        return f"The deployment of version {state.target} failed. {status.reason}"
    return ""


def _rollout_reason(state: ServiceState) -> str:
    deployment, target = state.deployment, state.target
    if deployment.status.awaiting_promotion:
        return f"The canaries of version {target} are healthy, and await promotion."
    if deployment.spec.paused and not deployment.status.state.finished:
        return f"The update to version {target} is paused."
    if state.canarying:
        return f"Trying canaries of version {target}."
    if deployment.spec.rollback_to:
        return f"Rolling back to the spec of version {deployment.spec.rollback_to}."
    return f"Updating to version {target}."
