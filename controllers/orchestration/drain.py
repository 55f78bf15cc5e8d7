"""Moving a replicated service's tasks off the nodes that are being drained."""

from collections.abc import Iterator

from covey.controllers.domain.nodes import ClosedNodes
from covey.controllers.orchestration.service_slot import node_drained
from covey.controllers.orchestration.update import ServicePass
from covey.schemas import Availability, Mode, Task


def drain(service_pass: ServicePass) -> None:
    tasks = sorted(_to_move(service_pass), key=lambda task: task.spec.slot or 0)
    budget = service_pass.budget() if tasks else 0
    for task in tasks:
        slot = service_pass.editor(task.slot)
        version, because = slot.next_version(task), node_drained(task)
        pinned, surge = slot.is_pinned(task, version), slot.surge
        if pinned:
            because += "; its volumes stay there, so the slot waits for that node"
        if service_pass.decision.full or (surge and not (pinned or slot.is_canary(surge))):
            continue
        if pinned and surge:
            slot.retire(surge, "its node was drained")
        # No replica can leave a shared volume, so waiting for the budget would gain nothing.
        elif not task.serving or slot.is_at_home(task, version) or slot.past_drain_deadline(task):
            slot.replace(task, version, because, paced=task.spec.paced or pinned)
        elif task.spec.paced or budget > 0:
            budget -= not task.spec.paced
            if pinned:
                # Its slot keeps this share of the budget until the node takes tasks again.
                slot.replace(task, version, because, paced=True)
            elif surge and not surge.serving:
                slot.retire(surge, "a drain needed its place")  # It is started again later.
            elif surge:
                slot.replace(task, version, because, paced=True)  # The canary serves the slot.
            elif slot.may_surge(task, version):
                slot.start(version, surge=True, paced=True)
            else:
                slot.replace_safely(task, version, because, paced=True)


def _to_move(service_pass: ServicePass) -> Iterator[Task]:
    """Global tasks do not move. `heal` replaces a task that has ended or is lost."""
    view, spec = service_pass.state.view, service_pass.state.service.spec
    if spec.mode is Mode.GLOBAL:
        return
    for node in view.index(ClosedNodes)[Availability.DRAINING].values():
        for task in service_pass.wanted_on(node.metadata.name):
            surplus = (task.spec.slot or 0) > (spec.replicas or 0)
            if not (task.spec.surge or task.finished or task.status.lost or surplus):
                yield task
