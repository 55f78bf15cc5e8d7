"""Keeping one slot filled: first tasks, restarts, lost nodes and broken constraints.

Each call takes one step. The slot is reconciled again as soon as that step is committed.
"""

from dataclasses import replace

from covey.controllers.domain.restarts import (
    ended_by_itself,
    how_it_ended,
    next_restart,
    stable_run,
)
from covey.controllers.domain.template_specs import template_spec
from covey.controllers.domain.volumes.slots import volumes_gone
from covey.controllers.orchestration.service_slot import (
    VOLUME_DELETED,
    ServiceSlot,
    may_be_running,
    node_went_down,
)
from covey.controllers.orchestration.surge import reconcile_staged, reconcile_surge
from covey.schemas import Task, TaskState


def heal(slot: ServiceSlot) -> None:
    if slot.surge:
        (reconcile_staged if slot.surge.staged else reconcile_surge)(slot, slot.surge)
        if slot.decision.changes:
            return
    task = slot.main
    if task is None:
        _fill(slot)
    elif task.finished:
        _restart(slot, task)
    elif volumes_gone(slot.view, task):
        slot.replace(task, slot.next_version(task), VOLUME_DELETED)
    elif task.status.lost and task.spec.slot:
        _replace_lost(slot, task)
    elif because := slot.why_misplaced(task):
        _move(slot, task, because)
    elif not task.status.lost:
        slot.release(task)
    if task and not slot.decision.changes:
        _clear_marks(slot, task)


def _fill(slot: ServiceSlot) -> None:
    state, version, spent = slot.service_state, slot.service_state.launch_version, None
    if ended := slot.gave_up:
        if ended.spec.node and slot.why_misplaced(ended):
            slot.vacate("its node is no longer eligible")
            return
        retried = (ended.spec.retries or 0) < state.service.rollout.retries
        # It stays given up until it can start, so that a rollback still knows what has ended here.
        if not (slot.open and (retried or (state.rolling and ended.spec.version != version))):
            return
        version, spent = slot.next_version(ended), slot.spent(ended)
        if not retried and slot.give_up_if_spent(ended, version):
            return
        spent = None if state.is_spent(spent, version) else spent  # The operator asked for it.
        slot.amend(ended, gave_up=False)
    if slot.is_eligible(version) and slot.open and state.may_run(version):
        slot.decision.final = not (
            slot.tasks or state.service.spec.depends_on
        )  # Nothing to wait for.
        slot.start(version, spent=spent)


def _restart(slot: ServiceSlot, task: Task) -> None:
    version, because = slot.next_version(task), how_it_ended(task)
    if slot.service_state.held_up and version == slot.service_state.target:
        version = task.spec.version
    if slot.node_down:
        slot.retire(task, because)  # An orphaned global task: the slot waits for its node.
    elif _may_have_been_replaced(slot, task):
        slot.retire(task, because)  # After a restore: its replacement may have done its work.
    elif slot.service_state.rolling and version == slot.service_state.target != task.spec.version:
        _move(slot, task, because)
    elif (
        slot.must_wait() and task.status.state is not TaskState.COMPLETED and _restarts(slot, task)
    ):
        slot.replace(task, version, because)  # Its dependency is down, so this spends no attempt.
    elif (restart := next_restart(task, template_spec(slot.view, task).restart)) is None:
        slot.retire(task, because, gave_up=True, retries=slot.service_state.service.rollout.retries)
    else:
        restarts, delay = restart
        slot.replace(task, version, because, restarts=restarts, delay=delay)


def _restarts(slot: ServiceSlot, task: Task) -> bool:
    policy = template_spec(slot.view, task).restart
    return policy.when != "never" and policy.attempts != 0


def _may_have_been_replaced(slot: ServiceSlot, task: Task) -> bool:
    behind_it = slot.gave_up is not None and slot.gave_up.spec.replaces == task.metadata.uid
    return behind_it and not ended_by_itself(task)


def _replace_lost(slot: ServiceSlot, task: Task) -> None:
    """A global task has nowhere else to go, and a fenced one is ended by the dispatcher alone."""
    version, because = slot.next_version(task), node_went_down(task)
    if not ((task.staged and task.status.lost_at) or slot.is_replaceable(task)):
        return
    slot.decision.guard(task, "status")  # A node that is back just in time keeps its task.
    if task.staged or (slot.surge and slot.is_canary(slot.surge)):
        slot.replace(task, version, because)
    elif not slot.surge:
        slot.replace_safely(task, version, because)


def _move(slot: ServiceSlot, task: Task, because: str) -> None:
    """Replace a task through no fault of its own."""
    version = slot.next_version(task)
    if not slot.is_eligible(version):
        slot.vacate(because)
    elif not may_be_running(task):
        slot.replace(task, version, because)
    elif slot.open and not (slot.surge or task.status.lost):
        slot.replace_safely(task, version, because)


def _clear_marks(slot: ServiceSlot, task: Task) -> None:
    """Clear `surplus_since`, `paced` or the streak of failures, once it no longer applies."""
    spec, ready_at = task.spec, task.status.ready_at
    if spec.surplus_since:
        slot.amend(task, surplus_since=None)
    elif spec.paced and (task.rejection or slot.has_proved(task)):
        slot.amend(task, paced=False, updated_at=slot.updated_at(task))
    elif spec.restarts and spec.restarts.streak and task.serving and ready_at:
        stable_at = ready_at + stable_run(template_spec(slot.view, task).restart)
        if slot.decision.due(stable_at, slot.now):
            slot.amend(task, restarts=replace(spec.restarts, streak=0, failed_on=()))
