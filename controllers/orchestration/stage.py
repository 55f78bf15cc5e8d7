"""A replacement that is placed and prepared while the task that it replaces runs on.

So a task is stopped only for one that has room and has its images. The two never run at once.
"""

from covey.controllers.domain.rollouts.readiness import how_it_ended
from covey.controllers.domain.volumes.slots import volumes_gone
from covey.controllers.orchestration.restarts import next_try
from covey.controllers.orchestration.slot import SlotEditor
from covey.schemas import Task


def tend_staged(slot: SlotEditor, staged: Task) -> None:
    main, version = slot.main, staged.spec.version
    if version == slot.standing.target and slot.standing.failing:
        return  # The watcher's verdict wakes every slot.
    if main and _waits_for_room(slot, main, staged):
        if not main.finished:
            slot.decision.guard(staged, "placement")
            slot.amend(staged, replaces=main.metadata.uid)
        return
    because = main and _why_make_way(slot, main, staged)
    if not (main and because):
        slot.retire(staged, "the move that it was made for was called off")
    elif staged.finished:
        restarts, delay = next_try(staged, slot.standing.spec(version).restart)
        if slot.decision.due((staged.status.finished_at or slot.now) + delay, slot.now):
            uid = main.metadata.uid
            slot.replace(staged, version, how_it_ended(staged), restarts=restarts, replaces=uid)
    elif slot.must_leave(staged):
        slot.retire(staged, f"it could not stay on {staged.node or staged.spec.node}")
    elif volumes_gone(slot.view, staged):
        slot.retire(staged, "its volume was deleted")
    elif _could_start(slot, main, staged) or slot.past_drain_deadline(main):
        slot.decision.guard(main, "status")  # A node that is back just in time keeps its task.
        slot.decision.guard(staged, "status")
        slot.hand_over(main, staged, because)


def _waits_for_room(slot: SlotEditor, main: Task, staged: Task) -> bool:
    """While an update fits nowhere, a task that ends is restarted as it was, ahead of it."""
    standing = slot.standing
    stuck = staged.placement is None and not staged.finished and standing.held_up
    updates = standing.rolling and staged.spec.version == standing.target != main.spec.version
    return stuck and updates and (main.finished or staged.spec.replaces != main.metadata.uid)


def _why_make_way(slot: SlotEditor, main: Task, staged: Task) -> str | None:
    """None if the task is no longer to be replaced, or not by this one."""
    standing, version = slot.standing, staged.spec.version
    behind_it = staged.spec.replaces == main.metadata.uid and not main.finished
    if not (behind_it and slot.open and version == slot.next_version(main)):
        return None
    if main.status.lost:
        return f"its node, {main.node}, went down" if slot.is_replaceable(main) else None
    if standing.rolling and version == standing.target != main.spec.version:
        return f"it was replaced by version {version}"
    if unmet := slot.broken_constraint(main):
        return f"its node no longer meets {unmet}"
    return f"its node, {main.node}, was drained" if slot.on_draining_node(main) else None


def _could_start(slot: SlotEditor, main: Task, staged: Task) -> bool:
    """Whether nothing but the old task stands in its way."""
    if not staged.status.prepared or (main.status.lost and staged.node == main.node):
        return False
    pair = main.metadata.uid, staged.metadata.uid
    return slot.clear_to_start(staged.spec.version, but=pair, node=staged.node or "")
