"""One step of this region's part in a multi-region rollout, stored with its report of it."""

from dataclasses import replace

from ...bus.view import View
from ...schemas import Deployment, DeploymentState, Service
from ...schemas.federation import Federation
from ..rules import federating, regions, rollouts
from ..rules.standing import Standing
from ..rules.transitions import Event, after
from ..runtime.decision import Decision, Moment
from .outcomes import next_status, with_rollback


def advance(
    view: View, federation: Federation, here: str, decision: Decision, moment: Moment
) -> None:
    decision.guard(federation, "plan", "ledger")
    service = view.get(Service, federation.metadata.key)
    if service and federating.is_left_over(service, federation):
        decision.delete(service)
        return
    if here not in federation.plan.regions:
        return
    if service and service.spec.replicas and rollouts.awaits_first_run(view, service, service.spec):
        # It was scaled up while it was blocked, when a deployment would have ended the rollout.
        rollouts.scale(view, service, service.spec.replicas, decision, moment)
        return
    stored = view.get(Deployment, federating.deployment_key(federation))
    if stored is None:
        return
    deployment, step = stored, None
    if not stored.status.state.finished:
        step = regions.next_step(federation, here, stored.status.state)
        deployment = _with_requests(stored, federation, here, moment)
        if step and step.event is Event.START:
            deployment = federating.started(view, federation, here, stored, decision, moment)
            deployment = _with_requests(deployment, federation, here, moment)
        elif step:
            status = after(stored.status, step.event, moment.now, step.reason)
            if said := federation.ledger.reports.get(here):  # A rewound store has counted less.
                status = replace(status, progress=max(status.progress, said.progress))
            if service and _must_be_undone(view, service, stored, step.event):
                status = with_rollback(view, service, federation.plan, status, decision, moment)
            deployment = replace(stored, status=status)
        elif service and deployment == stored and stored.status.state is DeploymentState.RUNNING:
            status = next_status(Standing(view, service), federation.plan, decision, moment)
            deployment = replace(stored, status=status)
    states = federating.region_states(federation, here, deployment.status.state)
    status = replace(deployment.status, regions=states)
    decision.update(stored, metadata=deployment.metadata, spec=deployment.spec, status=status)
    unblocked = bool(step and step.unblocked)
    reported = federating.with_report(
        view, federation, here, deployment, moment, unblocked=unblocked
    )
    decision.update(federation, ledger=reported.ledger)


def _with_requests(
    deployment: Deployment, federation: Federation, here: str, moment: Moment
) -> Deployment:
    """Orchestrators read only the deployment, so operators' requests are copied onto it."""
    requests, spec = federation.ledger.requests, deployment.spec
    paused = requests.paused(here)
    resumed_at = moment.now if spec.paused and not paused else spec.resumed_at
    spec = replace(spec, paused=paused, resumed_at=resumed_at, promoted=here in requests.promoted)
    return replace(deployment, spec=spec)


def _must_be_undone(view: View, service: Service, ending: Deployment, event: Event) -> bool:
    """A region that never started has nothing to undo, unless a superseded rollout left it some."""
    if event not in (Event.FAIL, Event.CANCEL):
        return False
    in_force = rollouts.current_deployment(view, service)
    left_over = in_force.spec.rollout and in_force.status.state is DeploymentState.CANCELLED
    return in_force.metadata.key == ending.metadata.key or bool(left_over)
