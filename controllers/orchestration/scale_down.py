"""Scaling down. A ready task past `replicas` stands in while a remaining slot is not ready."""

from covey.controllers.orchestration.service_slot import ServiceSlot
from covey.controllers.orchestration.update import ServicePass


def remove_slot(slot: ServiceSlot, because: str) -> None:
    """Empty a slot that the service no longer has, unless its task is still needed."""
    task = slot.main
    if not (task and task.serving and _is_needed(slot)) or slot.past_drain_deadline(task):
        slot.vacate(because)
    elif slot.surge:
        slot.retire(slot.surge, because)
    elif task.spec.surplus_since is None:
        slot.amend(task, surplus_since=slot.now)
    elif slot.decision.due(
        task.spec.surplus_since + slot.service_state.service.spec.update.deadline, slot.now
    ):
        slot.vacate(because)


def remove_surplus(service_pass: ServicePass) -> None:
    """Remove the surplus slots as the remaining ones turn ready, which does not wake them."""
    state = service_pass.state
    for slot in reversed(state.surplus()):
        editor = service_pass.editor(slot)
        if service_pass.decision.full or _is_needed(editor):
            return
        editor.vacate(scaled_down(state.desired))


def scaled_down(replicas: int | None) -> str:
    return f"the service was scaled to {replicas}"


def _is_needed(slot: ServiceSlot) -> bool:
    state = slot.service_state
    return isinstance(slot.slot, int) and state.surplus_rank(slot.slot) < state.shortfall
