"""A slot's second task, which starts beside the first and takes its place once it is proven."""

from covey.controllers.domain.restarts import how_it_ended, next_try
from covey.controllers.domain.services.state import spec_of
from covey.controllers.domain.volumes.slots import volumes_gone
from covey.controllers.orchestration.slot import SlotEditor
from covey.schemas import Task, TaskState


def reconcile_surge(slot: SlotEditor, surge: Task) -> None:
    main = slot.main
    if not _has_purpose(slot, surge):
        slot.retire(surge, "the move that it was started for was called off")
    elif surge.finished:
        restarts, delay = next_try(surge, spec_of(slot.view, surge).restart)
        slot.replace(surge, surge.spec.version, how_it_ended(surge), restarts=restarts, delay=delay)
    elif surge.status.lost and surge.status.lost_at is None:
        return  # Every node is silent, so it is presumed to run.
    elif slot.must_leave(surge):
        slot.retire(surge, f"it could not stay on {surge.node or surge.spec.node}")
    elif slot.is_canary(surge):
        slot.release(surge)
    elif main is None:
        slot.amend(surge, surge=False, spent=slot.gave_up and slot.spent(slot.gave_up))
        if slot.gave_up:
            slot.amend(slot.gave_up, gave_up=False)
    elif main.finished:
        slot.hand_over(main, surge, how_it_ended(main))
    elif slot.past_drain_deadline(main) or (
        main.status.lost and surge.status.state is TaskState.RUNNING and main.node != surge.node
    ):
        slot.hand_over(main, surge, f"it could not stay on {main.node}")
    elif not slot.release(surge) and slot.has_proved(surge):
        slot.hand_over(main, surge, f"it was replaced by {surge.metadata.name}", paced=False)


def _has_purpose(slot: SlotEditor, surge: Task) -> bool:
    """It is there for an update that has not been given up, or for a drain."""
    main, state, version = slot.main, slot.service_state, surge.spec.version
    if not slot.open:
        return False
    updates = version == state.target and not (main and main.spec.version == version)
    if updates and not state.given_up:
        return True
    if main is None or not slot.on_draining_node(main):
        return False
    return version in (
        main.spec.version,
        state.deployment.spec.last_good,
        state.launch_version,
    )


def reconcile_staged(slot: SlotEditor, staged: Task) -> None:
    main, version = slot.main, staged.spec.version
    if version == slot.service_state.target and slot.service_state.failing:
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
        restarts, delay = next_try(staged, slot.service_state.spec(version).restart)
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
    state = slot.service_state
    stuck = staged.placement is None and not staged.finished and state.held_up
    updates = state.rolling and staged.spec.version == state.target != main.spec.version
    return stuck and updates and (main.finished or staged.spec.replaces != main.metadata.uid)


def _why_make_way(slot: SlotEditor, main: Task, staged: Task) -> str | None:
    """None if the task is no longer to be replaced, or not by this one."""
    state, version = slot.service_state, staged.spec.version
    behind_it = staged.spec.replaces == main.metadata.uid and not main.finished
    if not (behind_it and slot.open and version == slot.next_version(main)):
        return None
    if main.status.lost:
        return f"its node, {main.node}, went down" if slot.is_replaceable(main) else None
    if state.rolling and version == state.target != main.spec.version:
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
