"""A slot's second task, which starts beside the first and takes its place once it is proven."""

from covey.controllers.domain.rollouts.readiness import how_it_ended
from covey.controllers.domain.services.state import spec_of
from covey.controllers.orchestration.restarts import next_try
from covey.controllers.orchestration.slot import SlotEditor
from covey.schemas import Task, TaskState


def tend_surge(slot: SlotEditor, surge: Task) -> None:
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
    main, standing, version = slot.main, slot.standing, surge.spec.version
    if not slot.open:
        return False
    updates = version == standing.target and not (main and main.spec.version == version)
    if updates and not standing.given_up:
        return True
    if main is None or not slot.on_draining_node(main):
        return False
    return version in (
        main.spec.version,
        standing.deployment.spec.last_good,
        standing.launch_version,
    )
