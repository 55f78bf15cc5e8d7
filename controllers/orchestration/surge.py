"""A slot's second task, which is to take the place of its main one.

A surge task starts beside the main task, and takes over once it has stayed ready. A staged task is
only placed and prepared, so the two never run at once, and the main task is stopped only for one
that has a node and its images.
"""

from covey.controllers.domain.restarts import how_it_ended, next_try
from covey.controllers.domain.template_specs import template_spec
from covey.controllers.domain.volumes.slots import volumes_gone
from covey.controllers.orchestration.service_slot import (
    VOLUME_DELETED,
    ServiceSlot,
    node_drained,
    node_went_down,
    replaced_by,
)
from covey.schemas import Task, TaskState


def reconcile_surge(slot: ServiceSlot, surge: Task) -> None:
    main = slot.main
    if not _has_purpose(slot, surge):
        slot.retire(surge, "the move that it was started for was called off")
    elif surge.finished:
        restarts, delay = next_try(surge, template_spec(slot.view, surge).restart)
        slot.replace(surge, surge.spec.version, how_it_ended(surge), restarts=restarts, delay=delay)
    elif surge.status.lost and surge.status.lost_at is None:
        return  # Every node is silent, so it is presumed to run.
    elif because := _why_it_must_leave(slot, surge):
        slot.retire(surge, because)
    elif volumes_gone(slot.view, surge):
        slot.retire(surge, VOLUME_DELETED)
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
        because = f"it was replaced by {surge.metadata.name}"
        slot.hand_over(main, surge, because, paced=False, updated_at=slot.updated_at(surge))


def _why_it_must_leave(slot: ServiceSlot, second: Task) -> str | None:
    unfit = second.status.lost or slot.on_draining_node(second) or slot.why_misplaced(second)
    return f"it could not stay on {second.node or second.spec.node}" if unfit else None


def _has_purpose(slot: ServiceSlot, surge: Task) -> bool:
    """Whether it is still needed, for an update that has not been given up or for a drain."""
    main, state, version = slot.main, slot.service_state, surge.spec.version
    if not slot.open:
        return False
    updates = version == state.target and not (main and main.spec.version == version)
    if updates and not state.given_up:
        return True
    if main is None or not slot.on_draining_node(main):
        return False
    return version in (main.spec.version, state.deployment.spec.last_good, state.launch_version)


def reconcile_staged(slot: ServiceSlot, staged: Task) -> None:
    main, version = slot.main, staged.spec.version
    if version == slot.service_state.target and slot.service_state.failing:
        return  # Every slot is woken when the watcher fails the deployment.
    if main and _update_is_unplaceable(slot, main, staged):
        if not main.finished:
            slot.decision.guard(staged, "placement")
            slot.amend(staged, replaces=main.metadata.uid)
        return
    because = main and _why_replace_main(slot, main, staged)
    if not (main and because):
        slot.retire(staged, "the move that it was made for was called off")
    elif staged.finished:
        restarts, delay = next_try(staged, slot.service_state.spec(version).restart)
        if slot.decision.due((staged.status.finished_at or slot.now) + delay, slot.now):
            uid = main.metadata.uid
            slot.replace(staged, version, how_it_ended(staged), restarts=restarts, replaces=uid)
    elif unfit := _why_it_must_leave(slot, staged):
        slot.retire(staged, unfit)
    elif volumes_gone(slot.view, staged):
        slot.retire(staged, VOLUME_DELETED)
    elif _could_start(slot, main, staged) or slot.past_drain_deadline(main):
        slot.decision.guard(main, "status")  # A node that is back just in time keeps its task.
        slot.decision.guard(staged, "status")
        slot.hand_over(main, staged, because)


def _update_is_unplaceable(slot: ServiceSlot, main: Task, staged: Task) -> bool:
    """While the staged update fits on no node, a main task that ends restarts on its version."""
    state = slot.service_state
    stuck = staged.placement is None and not staged.finished and state.held_up
    updates = state.rolling and staged.spec.version == state.target != main.spec.version
    return stuck and updates and (main.finished or staged.spec.replaces != main.metadata.uid)


def _why_replace_main(slot: ServiceSlot, main: Task, staged: Task) -> str | None:
    """None if the main task is no longer to be replaced, or not by this staged one."""
    state, version = slot.service_state, staged.spec.version
    behind_it = staged.spec.replaces == main.metadata.uid and not main.finished
    if not (behind_it and slot.open and version == slot.next_version(main)):
        return None
    if main.status.lost:
        return node_went_down(main) if slot.is_replaceable(main) else None
    if state.rolling and version == state.target != main.spec.version:
        return replaced_by(version)
    return slot.why_misplaced(main) or (node_drained(main) if slot.on_draining_node(main) else None)


def _could_start(slot: ServiceSlot, main: Task, staged: Task) -> bool:
    """Whether nothing but the old task stands in its way."""
    if not staged.status.prepared or (main.status.lost and staged.node == main.node):
        return False
    pair = main.metadata.uid, staged.metadata.uid
    return slot.clear_to_start(staged.spec.version, but=pair, node=staged.node or "")
