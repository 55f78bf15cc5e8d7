"""Keeping one slot filled: first tasks, restarts, lost nodes and broken constraints.

Each pass takes one step. The slot is looked at again as soon as that step has landed.
"""

from ...schemas import Desired, Node, Task
from ...schemas.constraints import unmet_constraint
from ..rules.readiness import how_it_ended, proven_at
from ..rules.standing import spec_of
from .editor import SlotEditor
from .restarts import next_restart


def heal(slot: SlotEditor) -> None:
    task = slot.main
    if task is None:
        _fill(slot)
    elif task.finished:
        _restart(slot, task)
    elif unmet := _broken_constraint(slot, task):
        _move(slot, task, f"its node no longer meets {unmet}")
    elif task.status.lost:
        if task.spec.node is None:
            _move(slot, task, f"its node, {task.node}, went down")
    elif task.spec.desired is Desired.STANDBY:
        not_before = task.spec.not_before or slot.now
        if slot.decision.due(not_before, slot.now) and slot.clear_to_start():
            slot.amend(task, desired=Desired.RUNNING)
    elif task.spec.paced:
        proven = proven_at(task, slot.standing.service.spec.update.min_healthy)
        if proven and slot.decision.due(proven, slot.now):
            slot.amend(task, paced=False)


def _next_version(slot: SlotEditor, task: Task) -> int:
    """A slot that has moved to the target stays there, even if the rollout has since halted."""
    standing = slot.standing
    return standing.target if task.spec.version == standing.target else standing.launch_version


def _fill(slot: SlotEditor) -> None:
    version = slot.standing.launch_version
    if ended := slot.gave_up:
        if _broken_constraint(slot, ended) and ended.spec.node:
            slot.vacate("its node is no longer eligible")
            return
        if not (slot.standing.rolling and ended.spec.version != version):
            return
        slot.amend(ended, gave_up=False)
    if slot.belongs(version):
        slot.start(version)


def _restart(slot: SlotEditor, task: Task) -> None:
    version, because = _next_version(slot, task), how_it_ended(task)
    if slot.standing.rolling and version != task.spec.version:
        _move(slot, task, because)
    elif (restart := next_restart(task, spec_of(slot.view, task).restart)) is None:
        slot.retire(task, because, gave_up=True)
    else:
        restarts, delay = restart
        slot.replace(task, version, because, restarts=restarts, delay=delay)


def _move(slot: SlotEditor, task: Task, because: str) -> None:
    """Replace a task through no fault of its own. A global task has nowhere else to go."""
    version = _next_version(slot, task)
    if slot.belongs(version):
        slot.replace(task, version, because)
    else:
        slot.vacate(because)


def _broken_constraint(slot: SlotEditor, task: Task) -> str | None:
    node = slot.view.get(Node, task.node or task.spec.node or "")
    return node and unmet_constraint(node, spec_of(slot.view, task).placement.constraints)
