"""Keeping one slot filled: first tasks, restarts, lost nodes and broken constraints.

Each pass takes one step. The slot is looked at again as soon as that step has landed.
"""

from ...schemas import Task
from ..rules.partitions import replaceable_at
from ..rules.readiness import how_it_ended
from ..rules.standing import spec_of
from .editor import SlotEditor
from .restarts import next_restart
from .surges import tend_surge


def heal(slot: SlotEditor) -> None:
    if slot.surge:
        tend_surge(slot, slot.surge)
        if slot.decision.changes:
            return
    task = slot.main
    if task is None:
        _fill(slot)
    elif task.finished:
        _restart(slot, task)
    elif unmet := slot.broken_constraint(task):
        _move(slot, task, f"its node no longer meets {unmet}")
    elif task.status.lost:
        _replace_lost(slot, task)
    elif not slot.release(task) and task.spec.paced and slot.has_proved(task):
        slot.amend(task, paced=False)


def _fill(slot: SlotEditor) -> None:
    standing, version = slot.standing, slot.standing.launch_version
    if ended := slot.gave_up:
        if ended.spec.node and slot.broken_constraint(ended):
            slot.vacate("its node is no longer eligible")
            return
        retried = (ended.spec.retries or 0) < standing.service.rollout.retries
        if not (retried or (standing.rolling and ended.spec.version != version)):
            return
        version = slot.next_version(ended)
        slot.amend(ended, gave_up=False)
    if slot.belongs(version) and slot.open:
        slot.decision.final = not slot.tasks  # A slot's first task has nothing to wait for.
        slot.start(version)


def _restart(slot: SlotEditor, task: Task) -> None:
    version, because = slot.next_version(task), how_it_ended(task)
    if slot.node_down:
        slot.retire(task, because)  # An orphaned global task: the slot waits for its node.
    elif slot.standing.rolling and version == slot.standing.target != task.spec.version:
        _move(slot, task, because)
    elif (restart := next_restart(task, spec_of(slot.view, task).restart)) is None:
        slot.retire(task, because, gave_up=True, retries=slot.standing.service.rollout.retries)
    else:
        restarts, delay = restart
        slot.replace(task, version, because, restarts=restarts, delay=delay)


def _replace_lost(slot: SlotEditor, task: Task) -> None:
    """A global task has nowhere else to go, and a fenced one is ended by the dispatcher alone."""
    at = replaceable_at(task, spec_of(slot.view, task))
    if task.spec.node is None and at and slot.decision.due(at, slot.now):
        slot.decision.guard(task, "status")  # A node that is back just in time keeps its task.
        _move(slot, task, f"its node, {task.node}, went down")


def _move(slot: SlotEditor, task: Task, because: str) -> None:
    """Replace a task through no fault of its own."""
    version = slot.next_version(task)
    if slot.belongs(version):
        slot.replace(task, version, because)
    else:
        slot.vacate(because)
