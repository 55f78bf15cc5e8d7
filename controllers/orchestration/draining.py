"""Moving a replicated service's tasks off the nodes that are being drained."""

from collections.abc import Iterator

from ...schemas import Availability, Mode, Task
from ..rules.maintenance import ClosedNodes
from .pacing import Pass


def drain(look: Pass) -> None:
    tasks = sorted(_to_move(look), key=lambda task: task.spec.slot or 0)
    budget = look.budget() if tasks else 0
    for task in tasks:
        slot = look.editor(task.slot)
        if look.decision.full or (slot.surge and not slot.is_canary(slot.surge)):
            continue
        version, because = slot.next_version(task), f"its node, {task.node}, was drained"
        if slot.is_pinned(task, version):
            # Its replacement cannot start, so pacing would only hold the drain to its deadline.
            because += "; its volumes stay there, so the slot waits for that node"
            slot.replace(task, version, because, paced=False)
        elif not task.serving or slot.past_drain_deadline(task):
            slot.replace(task, version, because)
        elif task.spec.paced or budget > 0:
            budget -= not task.spec.paced
            if slot.surge and not slot.surge.serving:
                slot.retire(slot.surge, "a drain needed its place")  # It is started again later.
            elif slot.may_surge(task, version):
                slot.start(version, surge=True, paced=True)
            else:
                slot.replace(task, version, because, paced=True)


def _to_move(look: Pass) -> Iterator[Task]:
    """Global tasks do not move. Healing sees to a task that has ended or is lost."""
    view, spec = look.standing.view, look.standing.service.spec
    if spec.mode is Mode.GLOBAL:
        return
    for node in view.index(ClosedNodes)[Availability.DRAINING].values():
        for task in look.wanted_on(node.metadata.name):
            surplus = (task.spec.slot or 0) > (spec.replicas or 0)
            if not (task.spec.surge or task.finished or task.status.lost or surplus):
                yield task
