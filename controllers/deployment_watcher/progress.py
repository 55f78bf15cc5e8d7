"""Whether a running deployment has succeeded, has failed or goes on, in this region."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from covey.controllers.deployment_watcher.gate import hook_of, why_held
from covey.controllers.domain.nodes import ClosedNodes
from covey.controllers.domain.restarts import how_it_ended
from covey.controllers.domain.rollouts.delay import delays
from covey.controllers.domain.rollouts.min_healthy import (
    early_failure,
    is_confirmed,
    proven_at,
    time_to_prove,
)
from covey.controllers.domain.rollouts.rollback import with_rollback
from covey.controllers.domain.rollouts.transitions import Event, after
from covey.controllers.domain.services.slot_index import SlotProblem, SlotState
from covey.controllers.domain.services.state import ServiceState, SlotTest
from covey.controllers.domain.services.status_reasons import (
    describe_trouble,
    explain_slot,
    format_time,
    sentence,
    why_outdated,
)
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Availability, Mode, Node, Task
from covey.schemas.objects.deployment import DeploymentStatus
from covey.schemas.objects.federation import RolloutPlan
from covey.schemas.objects.task import Cause
from covey.schemas.units import format_duration

_GRACE = timedelta(minutes=1)
_AWAITING_NODE = "No node that it is meant for takes tasks, so it waits for one to try it on."


class _Failure(NamedTuple):
    reason: str
    task: str | None = None
    """The name of the task whose output may say why."""


def next_status(
    state: ServiceState, plan: RolloutPlan | None, decision: Decision, moment: Moment
) -> DeploymentStatus:
    """The deployment's next status. A rollback, if there is one, is added to the decision."""
    view, service, status = state.view, state.service, state.deployment.status
    if state.deployment.spec.aborted:
        ended = after(status, Event.CANCEL, moment.now, "It was aborted.")
        return with_rollback(view, service, plan, ended, decision, moment)
    success = Event.FINISH_HERE if plan else Event.FINISH
    if state.deployment.held:
        outcome = _at_the_gate(state, plan, decision, moment)
    else:
        outcome = _failure(state) or _progress(state, success, decision, moment)
    if isinstance(outcome, DeploymentStatus):
        return outcome
    ended = after(status, Event.FAIL, moment.now, outcome.reason, failed_task=outcome.task)
    return with_rollback(view, service, plan, ended, decision, moment, own_failure=True)


def _at_the_gate(
    state: ServiceState, plan: RolloutPlan | None, decision: Decision, moment: Moment
) -> DeploymentStatus | _Failure:
    """The deadline does not run here: a dependency and a hook each have their own."""
    status, obstacle = state.deployment.status, why_held(state, plan, decision, moment)
    if obstacle is None:
        return replace(
            status, cleared=True, reason="", awaiting_promotion_of=None, progress_at=moment.now
        )
    if obstacle.fatal:
        return _Failure(obstacle.reason, (hook := hook_of(state)) and hook.failed_task)
    return replace(status, reason=obstacle.reason, awaiting_promotion_of=obstacle.promotion_of)


def _progress(
    state: ServiceState, success: Event, decision: Decision, moment: Moment
) -> DeploymentStatus | _Failure:
    """While no task has failed, it succeeds, goes on, or misses its deadline."""
    now, status = moment.now, _with_progress(state, moment.now)
    deployment, policy = state.deployment, state.service.spec.update
    tasks = _tasks_on_target(state)
    waiting = tasks == [] and _awaits_a_node(state)
    done_at = None if tasks is None or waiting else _all_proven_at(state, tasks, now)
    if done_at and decision.due(done_at + deployment.spec.bake, now):
        return after(status, success, now, untried=not (tasks or state.count(_is_spent(state))))
    status = _with_canaries(state, status, decision, now)
    if waiting:
        return replace(status, awaiting_node=True, reason=_AWAITING_NODE)
    waits = delays(state, now)
    if waits.next_end and _has_more_batches(state):
        decision.wake(waits.next_end)
        wait = f"It waits {format_duration(policy.delay or timedelta())} between batches"
        reason = f"{wait} (update.delay), until {format_time(waits.next_end)}."
        return replace(status, awaiting_node=False, reason=reason)
    # A running deployment has a reason only while its deadline does not run.
    if status.awaiting_node or status.reason:
        status = replace(status, awaiting_node=False, reason="", progress_at=now)
    if done_at or status.awaiting_promotion or deployment.spec.paused:
        return status
    since = max(status.progress_at, deployment.spec.resumed_at or status.progress_at)
    if waits.last_end and not waits.running:  # It may have passed while the watcher was away.
        since = max(since, waits.last_end)
    deadline = since + policy.deadline + deployment.spec.bake
    if moment.term_began:
        # After an outage of the controllers, they first get a chance to move.
        deadline = max(deadline, moment.term_began + min(policy.deadline, _GRACE))
    if decision.due(deadline, now):
        if _waits_for_a_drain(state) or _waits_for_surplus(state):
            return replace(status, progress_at=now)
        reason = f"It made no progress for {format_duration(policy.deadline)}. {_blocker(state)}"
        return _Failure(reason.strip())
    return status


def _has_more_batches(state: ServiceState) -> bool:
    def is_waiting(slot: SlotState) -> bool:
        return slot.version not in (None, state.target) and slot.ready and not slot.paced

    return state.rolling and state.count(is_waiting) > state.count_excused(is_waiting)


def _waits_for_a_drain(state: ServiceState) -> bool:
    """Whether a drain has the update's budget. That is no failure: a drain has its own deadline."""
    nodes, target = state.view.all(Node), state.target
    # Where it is the target that cannot start, the drain waits for the deployment instead.
    slots = state.slots(
        lambda s: s.paced and not (s.surge_stuck and s.surge_version == target != s.version)
    )
    draining = state.view.index(ClosedNodes)[Availability.DRAINING]
    for task in filter(None, (state.slot_index.occupants(slot).main for slot in slots)):
        node = nodes.get(task.node or "")
        parked = task.placement is None and task.status.cause is Cause.VOLUME
        if (node and node.spec.drain_by) or (parked and draining):
            return True
    return False


def _waits_for_surplus(state: ServiceState) -> bool:
    """Whether a slot may be waiting for what a surplus task holds. That has its own deadline."""
    unplaced = state.count(lambda slot: slot.trouble is SlotProblem.UNPLACEABLE)
    return bool(unplaced and (state.surplus() or state.stopping))


def _failure(state: ServiceState) -> _Failure | None:
    if task := early_failure(state.view, state.service):
        if rejection := task.rejection:
            text = f"Task {task.metadata.name} on {task.node} could not take it, and runs on"
            return _Failure(sentence(f"{text} as it was: {rejection.reason}"), task.metadata.name)
        if task.spec.replaces:
            text = f"Task {task.metadata.name} on {task.node} could not start"
            kept = "The task that it was to replace was not stopped."
            failure = sentence(f"{text}: {how_it_ended(task)}")
            return _Failure(f"{failure} {kept}" if task.spec.surge else failure, task.metadata.name)
        min_healthy = time_to_prove(state.service, state.deployment, task)
        min_healthy += state.deployment.spec.bake
        goal = f"had been ready for {format_duration(min_healthy)}" if min_healthy else "was ready"
        text = f"Task {task.metadata.name} on {task.node} ended before it {goal}"
        return _Failure(sentence(f"{text}: {how_it_ended(task)}"), task.metadata.name)
    for slot in state.slots(lambda s: s.crash_looping and s.version == state.target):
        task = next(iter(state.failures(slot)), None)
        last = f": {how_it_ended(task)}" if task else ""
        return _Failure(
            sentence(f"Slot {slot} crashed twice in a row{last}"), task and task.metadata.name
        )
    # A slot that gave up on an older version is about to be updated.
    for task in state.given_up_tasks(lambda slot: slot.trouble is SlotProblem.GAVE_UP):
        if task.spec.version == state.target:
            return _Failure(explain_slot(state, task.slot), task.metadata.name)
    return None


def _with_progress(state: ServiceState, now: datetime) -> DeploymentStatus:
    status, target = state.deployment.status, state.target
    progress = state.count(
        lambda s: (s.ready and s.version == target) or (s.surge_ready and s.surge_version == target)
    )
    if progress > status.progress:
        return replace(status, progress=progress, progress_at=now)
    return status


def _with_canaries(
    state: ServiceState, status: DeploymentStatus, decision: Decision, now: datetime
) -> DeploymentStatus:
    if not state.canarying:
        return status
    proven = _canaries_proven_at(state, now)
    healthy = proven is not None and decision.due(proven, now)
    spec, none_fit = state.deployment.spec, not (state.canaries_wanted or state.excused())
    may_promote = spec.promoted or state.service.spec.update.auto_promote or none_fit
    if healthy and may_promote and not spec.paused:
        return replace(status, promoted=True, awaiting_promotion=False, progress_at=now)
    if healthy != status.awaiting_promotion:
        return replace(status, awaiting_promotion=healthy, progress_at=now)
    return status


def _canaries_proven_at(state: ServiceState, now: datetime) -> datetime | None:
    excused = state.excused()
    slots = state.slots(lambda slot: slot.surge_version == state.target)
    canaries = [state.slot_index.occupants(slot).surge for slot in slots if slot not in excused]
    if len(canaries) < state.canaries_wanted:
        return None
    return _all_proven_at(state, canaries, now)


def _is_spent(state: ServiceState) -> SlotTest:
    """Tests for a slot that a rollback leaves empty, since its version has run to its end there."""
    return lambda slot: slot.version is None and state.is_spent(slot.spent, state.target)


def _tasks_on_target(state: ServiceState) -> list[Task | None] | None:
    """The tasks that must stay ready for `minHealthy`. None until every slot has one."""
    spent = _is_spent(state)

    def arrived(slot: SlotState) -> bool:
        return slot.ready and slot.version == state.target

    def settled(slot: SlotState) -> bool:
        return arrived(slot) or bool(spent(slot))

    if state.unrunnable or state.stopping:
        return None
    excused = set(state.excused())
    if state.count(settled) - state.count_excused(settled) < state.desired - len(excused):
        return None
    slots = list(state.slots(arrived))
    slots = [slot for slot in slots if slot not in excused] or slots
    return [state.slot_index.occupants(slot).main for slot in slots]


def _awaits_a_node(state: ServiceState) -> bool:
    """Whether a global service's deployment must wait, if it has no task to prove it.

    A rollback's spec has run before. A first version that no node is meant for risks nothing.
    """
    spec = state.deployment.spec
    if state.service.spec.mode is Mode.REPLICATED or spec.rollback_to:
        return False
    return spec.last_good is not None or state.has_closed_node_for_target


def _all_proven_at(state: ServiceState, tasks: list[Task | None], now: datetime) -> datetime | None:
    latest = state.deployment.status.started_at or now
    for task in tasks:
        if task is None:
            return None
        min_healthy = time_to_prove(state.service, state.deployment, task)
        proven = is_confirmed(task, min_healthy) and proven_at(task, min_healthy)
        if not proven:
            return None
        latest = max(latest, proven)
    return latest


def _blocker(state: ServiceState) -> str:
    if trouble := state.unmet_dependency or describe_trouble(state) or why_outdated(state):
        return trouble
    target = state.target
    waiting = state.slots(
        lambda s: not s.ready or (s.surge_version == target and not s.surge_ready)
    )
    return next((explain_slot(state, slot) for slot in waiting), "")
