"""What a region says of its part in a multi-region rollout, and has heard of the others'."""

from dataclasses import replace
from datetime import timedelta

from covey.bus.cache.view import View
from covey.controllers.domain.regions.coordination import later, state_of
from covey.controllers.runtime.decision import Moment
from covey.schemas import Deployment, DeploymentState
from covey.schemas.objects.deployment import RegionState
from covey.schemas.objects.federation import Federation, RegionReport
from covey.schemas.objects.metadata import object_key

_TICK = timedelta(microseconds=1)


def region_states(
    federation: Federation, here: str, own: DeploymentState
) -> tuple[RegionState, ...]:
    return tuple(
        RegionState(name=name, state=own if name == here else state_of(federation, name))
        for name in federation.plan.regions
    )


def with_report(
    view: View,
    federation: Federation,
    here: str,
    deployment: Deployment,
    moment: Moment,
    *,
    unblocked: bool = False,
) -> Federation:
    """Add this region's report on `deployment`, unless the stored one is the same or later."""
    ledger, status = federation.ledger, deployment.status
    last = ledger.reports.get(here)
    started = deployment.metadata.owner is not None
    cleared = federation.plan.hook_region == here and started and not deployment.held
    report = RegionReport(
        state=status.state,
        at=last.at if last else moment.now,
        skipped=ledger.requests.skipped,
        holding=status.state is DeploymentState.BLOCKED and here in ledger.requests.aborted,
        unblocked=unblocked or bool(last and last.unblocked),
        untried=status.untried,
        cleared=cleared or bool(last and last.cleared),
        version=deployment.spec.version if started else None,
        progress=status.progress,
        paused=deployment.spec.paused and not status.state.finished,
        awaiting_promotion=status.awaiting_promotion,
        reason=status.reason,
        failed_task=status.failed_task,
        rollback=_rollback_state(view, deployment, last),
    )
    if report == last:
        return federation
    report = replace(report, at=max(moment.now, report.at + _TICK))
    reports = ledger.reports | {here: later(last, report)}
    return replace(federation, ledger=replace(ledger, reports=reports))


def _rollback_state(
    view: View, deployment: Deployment, last: RegionReport | None
) -> DeploymentState | None:
    """The last rollback's state, since one that takes new secrets can be rolled back in turn."""
    state = DeploymentState.SUCCESSFUL if deployment.status.withdrawn else None
    while name := deployment.status.rolled_back_by:
        stored = view.get(Deployment, object_key(deployment.metadata.namespace, name))
        if stored is None:  # It is either being written beside this report, or long collected.
            return (last and last.rollback) or DeploymentState.RUNNING
        deployment, state = stored, stored.status.state
    return state
