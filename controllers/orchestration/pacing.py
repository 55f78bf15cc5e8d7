"""Moving a service's slots to its target version, `update.parallelism` at a time."""

from ...schemas import Task
from ..rules.readiness import early_failure
from ..rules.standing import Standing
from ..runtime.decision import Decision, Moment
from .editor import SlotEditor


def roll(standing: Standing, decision: Decision, moment: Moment) -> None:
    target = standing.target
    outdated = {state.version for state, _ in standing.census.by_state()} - {target, None}
    if not outdated or not standing.rolling:
        return
    # The watcher may be slow or dead. A version that is already failing spreads no further.
    if not standing.deployment.status.state.finished and early_failure(standing):
        return
    unchanged = {v for v in outdated if v and standing.spec(v) == standing.spec(target)}
    changed = outdated - unchanged

    # These cost no availability, so they need none of the budget.
    for name in standing.slots(
        lambda slot: slot.version in unchanged or (slot.version in changed and not slot.ready)
    ):
        slot = SlotEditor(standing, name, decision, moment)
        if slot.main and _can_update(slot.main):
            if slot.main.placement and slot.main.spec.version in unchanged:
                slot.amend(slot.main, version=target, restarts=None)
            else:
                _replace(slot, slot.main, paced=slot.main.spec.paced)
        if decision.full:
            return

    budget = standing.service.spec.update.parallelism - standing.count(lambda slot: slot.paced)
    for name in standing.slots(lambda s: s.version in changed and s.ready and not s.paced):
        if budget <= 0 or decision.full:
            return
        slot = SlotEditor(standing, name, decision, moment)
        if slot.main and _can_update(slot.main):
            _replace(slot, slot.main, paced=True)
            budget -= 1


def _can_update(task: Task) -> bool:
    """Healing sees to a task that has ended or is lost."""
    return not task.finished and not task.status.lost


def _replace(slot: SlotEditor, task: Task, *, paced: bool) -> None:
    target = slot.standing.target
    if slot.belongs(target):
        slot.replace(task, target, f"it was replaced by version {target}", paced=paced)
    else:
        slot.vacate(f"version {target} does not run on this node")
