"""One step of this region's part in a multi-region rollout, stored with its report of it."""

from dataclasses import replace
from datetime import timedelta

from covey.bus.cache.view import View
from covey.controllers.deployment_watcher.progress import next_status
from covey.controllers.domain.regions import coordination, plans
from covey.controllers.domain.regions.reports import region_states, with_report
from covey.controllers.domain.rollouts import start
from covey.controllers.domain.rollouts.rollback import (
    roll_back_dropped,
    roll_back_pending,
    with_rollback,
)
from covey.controllers.domain.rollouts.transitions import Event, after
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.domain.services.versions import current_deployment
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Deployment, DeploymentState, Service
from covey.schemas.objects.federation import Federation

_TIME_TO_READ = timedelta(seconds=5)
"""Deleting a service deletes its failed task's output, so `apply` gets time to fetch that."""


def advance(
    view: View, federation: Federation, here: str, decision: Decision, moment: Moment
) -> None:
    decision.guard(federation, "plan", "ledger")
    service = view.get(Service, federation.metadata.key)
    if service and (
        plans.is_left_over(service, federation) or _withdrawn(view, service, decision, moment)
    ):
        decision.delete(service)
        return
    if service and service.spec.replicas and start.awaits_first_run(view, service, service.spec):
        # It was scaled up while it was blocked, when a deployment would have ended the rollout.
        start.scale(view, service, service.spec.replicas, decision, moment)
        return
    plan = federation.plan
    if here not in plan.regions:
        if service and coordination.cannot_succeed(federation) and plan.reaches(here):
            roll_back_dropped(view, service, plan, here, decision, moment)
        _acknowledge(federation, here, decision)
        return
    stored = view.get(Deployment, plans.deployment_key(federation))
    if stored is None:
        return
    deployment, step = stored, None
    if not stored.status.state.finished:
        step = coordination.next_step(federation, here, stored.status.state)
        deployment = _with_requests(stored, federation, here, moment)
        if step and step.event is Event.START:
            deployment = plans.start_deployment(view, federation, here, stored, decision, moment)
            deployment = _with_requests(deployment, federation, here, moment)
        elif step:
            status = after(stored.status, step.event, moment.now, step.reason)
            if reported := federation.ledger.reports.get(here):  # A rewound store has counted less.
                progress = max(status.progress, reported.progress)
                status = replace(
                    status, progress=progress, untried=status.untried or reported.untried
                )
                if stored.held and not status.state.given_up:  # It has forgotten its hook's end.
                    status = replace(status, cleared=True)
            in_force = service and service.deployment_key == stored.metadata.key
            if service and in_force and status.state.given_up:
                status = with_rollback(view, service, plan, status, decision, moment)
            deployment = replace(stored, status=status)
        elif service and deployment == stored and stored.status.state is DeploymentState.RUNNING:
            status = next_status(ServiceState(view, service), plan, decision, moment)
            deployment = replace(stored, status=status)
        never_ran = stored.status.state is DeploymentState.PENDING
        if never_ran and deployment.status.state.given_up and plan.reaches(here):
            status = roll_back_pending(
                view, service, plan, here, deployment.status, decision, moment
            )
            deployment = replace(deployment, status=status)
    states = region_states(federation, here, deployment.status.state)
    status = replace(deployment.status, regions=states)
    decision.update(stored, metadata=deployment.metadata, spec=deployment.spec, status=status)
    unblocked = bool(step and step.unblocked)
    updated = with_report(view, federation, here, deployment, moment, unblocked=unblocked)
    decision.update(federation, ledger=updated.ledger)


def _with_requests(
    deployment: Deployment, federation: Federation, here: str, moment: Moment
) -> Deployment:
    """Orchestrators read only the deployment, so operators' requests are copied onto it."""
    requests, spec = federation.ledger.requests, deployment.spec
    paused = requests.paused(here)
    resumed_at = moment.now if spec.paused and not paused else spec.resumed_at
    spec = replace(spec, paused=paused, resumed_at=resumed_at, promoted=here in requests.promoted)
    return replace(deployment, spec=spec)


def _withdrawn(view: View, service: Service, decision: Decision, moment: Moment) -> bool:
    status = current_deployment(view, service).status
    delay = _TIME_TO_READ if status.failed_task else timedelta()
    return status.withdrawn and decision.due(status.progress_at + delay, moment.now)


def _acknowledge(federation: Federation, here: str, decision: Decision) -> None:
    """Tell the others that this region no longer runs what was taken from it."""
    ledger, counter = federation.ledger, coordination.gone_from(federation).get(here, 0)
    if counter > ledger.cleared.get(here, 0):
        cleared = ledger.cleared | {here: counter}
        decision.update(federation, ledger=replace(ledger, cleared=cleared))
