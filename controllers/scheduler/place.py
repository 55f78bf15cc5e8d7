"""Places a queue's tasks on nodes, says why the rest fit nowhere, and ends the unwanted ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from covey.bus.cache.view import Change, View
from covey.controllers.domain.indexes import TasksBySlot
from covey.controllers.domain.run_specs import find_run_spec
from covey.controllers.domain.volumes.slots import volumes_of
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.scheduler.node_index import NodeIndex
from covey.controllers.scheduler.pending_reason import (
    Diagnosis,
    PendingReason,
    diagnose,
    waits_for_predecessor,
)
from covey.controllers.scheduler.queue import Queue, QueueKey, QueueOrder
from covey.controllers.scheduler.score import Ranking
from covey.controllers.scheduler.state import SchedulingState
from covey.controllers.scheduler.usage import Predecessors, Requests, reservation_of
from covey.controllers.scheduler.volumes import (
    holder_of,
    pinned_reasons,
    roll_call_reason,
    with_volumes,
)
from covey.schemas import Node, Task, TaskState
from covey.schemas.objects.task import Cause, Placement, Slot, TaskStatus

DETAILED_SLOTS = 3
"""How many of a queue's tasks quote the nodes' figures, and so are rewritten when those change."""

_ASSIGNED = TaskStatus(state=TaskState.ASSIGNED)


def stop_retired(queue: Queue, decision: Decision, moment: Moment) -> None:
    """No agent has heard of these tasks, so there is no exit to wait for."""
    for task in queue.retired.values():
        if decision.full:
            return
        reason = "it was no longer wanted before it had a node"
        status = TaskStatus(state=TaskState.STOPPED, reason=reason, finished_at=moment.now)
        decision.update(task, status=status)


@dataclass(slots=True)
class _Assigner:
    view: View
    state: SchedulingState
    decision: Decision
    moment: Moment
    nodes: set[str] = field(default_factory=set[str])
    """The nodes that the decision has placed a task on."""

    def assign(self, task: Task, placement: Placement) -> None:
        decision = self.decision
        if names := self.state.requests.volumes:
            placement = with_volumes(self.view, task, placement, names, decision, self.moment)
        decision.update(task, placement=placement, status=_ASSIGNED)
        decision.guard(task, "spec")
        if placement.node not in self.nodes:
            self.nodes.add(placement.node)
            decision.guard(self.state.nodes[placement.node], "metadata", "spec", "status")


def place_wanted(
    view: View, key: QueueKey, queue: Queue, decision: Decision, moment: Moment
) -> None:
    if not queue.wanted:
        return
    first, spec = queue.wanted[queue.in_order[0]], find_run_spec(view, key.version)
    if spec is None:
        reason = PendingReason(None, f"Its version, {key.version}, is not stored.")
        _explain_all(queue, reason, decision)
        return
    requests = Requests.of(spec, first.metadata.namespace)
    if requests.volumes and first.service_key is None:
        reason = PendingReason(Cause.VOLUME, "Only the tasks of a service can have named volumes.")
        _explain_all(queue, reason, decision)
        return
    if queue.staged:
        written = len(decision.changes)
        queue = _place_staged(view, key, requests, queue, decision, moment)
        if len(decision.changes) > written or not queue.wanted:
            return  # The rest must see what these took, so they wait for the next pass.
    _place(view, key, requests, queue, decision, moment)


def _place_staged(
    view: View, key: QueueKey, requests: Requests, queue: Queue, decision: Decision, moment: Moment
) -> Queue:
    """Place each staged task as if its predecessor had ended. Returns a queue of the others."""
    others, detailed = Queue(), DETAILED_SLOTS
    with view.supposing() as keep:
        for order, task in [(order, queue.wanted[order]) for order in queue.in_order]:
            if decision.full:
                break
            if not (earlier := _replaced_task(view, task)):
                others.add_wanted(order, task)
                continue
            alone, written = Queue(), len(decision.changes)
            alone.add_wanted(order, task)
            with view.supposing() as suppose:
                ended = replace(earlier.status, state=TaskState.STOPPED)
                suppose(Change(earlier, replace(earlier, status=ended)))
                _place(view, key, requests, alone, decision, moment, detailed)
            for change in decision.changes[written:]:
                keep(change)
            if detailed and view.all(Task)[task.metadata.key].placement is None:
                detailed -= 1
    return others


def _replaced_task(view: View, task: Task) -> Task | None:
    """The task that this one is staged behind, if the resources that it holds could be reused."""
    earlier = view.index(TasksBySlot)[task.owner_key, task.slot].get(task.spec.replaces or "")
    held = reservation_of(earlier)
    return earlier if held and (node := view.get(Node, held.node)) and node.open else None


def _place(
    view: View,
    key: QueueKey,
    requests: Requests,
    queue: Queue,
    decision: Decision,
    moment: Moment,
    detailed: int = DETAILED_SLOTS,
) -> None:
    owner = queue.wanted[queue.in_order[0]].owner_key
    state = SchedulingState(view, owner, requests, key.node)
    assigner = _Assigner(view, state, decision, moment)
    if state.requests.volumes:
        queue = _place_pinned(assigner, queue)
        if assigner.nodes or not queue.wanted:
            return  # A ranking starts from the view, so the rest wait for the next pass.
    node_index, predecessors = view.index(NodeIndex), view.index(Predecessors)
    eligible = node_index.eligible(state.requests, key.node)
    ranking = Ranking(state, node_index, eligible)

    placed: set[QueueOrder] = set()
    held_back: list[Task] = []
    for order in queue.in_order:
        if decision.full:
            return
        task = queue.wanted[order]
        excluded = [earlier.node for earlier in predecessors[owner, task.slot].values()]
        failed_on = task.spec.restarts.failed_on if task.spec.restarts else ()
        if placement := ranking.place(excluded, failed_on, moment):
            placed.add(order)
            assigner.assign(task, placement)
        elif ranking.best():
            held_back.append(task)
        else:
            break

    if len(placed) == len(queue.wanted):
        return
    if ranking.best():
        reasons = ((task, _held_back_by(task, predecessors, ranking)) for task in held_back)
    else:
        reasons = _outdated_reasons(queue, placed, diagnose(state, eligible), detailed)
    _explain(reasons, decision)


def _explain(reasons: Iterable[tuple[Task, PendingReason]], decision: Decision) -> None:
    for task, reason in reasons:
        if decision.full:
            return
        reason.record(task, decision)


def _explain_all(queue: Queue, reason: PendingReason, decision: Decision) -> None:
    outdated = (tasks for stored, tasks in queue.by_reason.items() if stored != reason)
    _explain(((task, reason) for tasks in outdated for task in tasks.values()), decision)


def _place_pinned(assigner: _Assigner, queue: Queue) -> Queue:
    """Place or explain the tasks whose volumes fix their node. Returns a queue of the others."""
    view, state, decision = assigner.view, assigner.state, assigner.decision
    others = Queue()
    slots: set[Slot] = set()
    for order in queue.in_order:
        task = queue.wanted[order]
        if decision.full or task.slot in slots:
            continue
        slots.add(task.slot)  # Its second task must see what became of the first.
        if held := roll_call_reason(view, task, state.requests.volumes, assigner.moment):
            held.record(task, decision)
            continue
        if not (volumes := volumes_of(view, task)):
            others.add_wanted(order, task)
            continue
        node = volumes[0].spec.node
        leaving = view.index(Predecessors)[task.owner_key, task.slot].values()
        earlier = holder_of(view, volumes) or next((t for t in leaving if t.node == node), None)
        if not (reasons := list(pinned_reasons(state, volumes, earlier))):
            assigner.assign(task, state.reserve(node, assigner.moment))
        elif state.pinned_to and reasons[0].cause is Cause.VOLUME:
            others.add_wanted(order, task)  # A global task has no other node, volume or not.
        elif PendingReason.of(task) not in reasons:
            reasons[0].record(task, decision)
    return others


def _held_back_by(task: Task, predecessors: Predecessors, ranking: Ranking) -> PendingReason:
    earlier = predecessors[task.owner_key, task.slot].values()
    in_the_way = (other for other in earlier if other.node and ranking.fits(other.node))
    return waits_for_predecessor(max(in_the_way, key=lambda other: other.spec.epoch))


def _outdated_reasons(
    queue: Queue, placed: set[QueueOrder], found: Diagnosis, detailed: int
) -> Iterator[tuple[Task, PendingReason]]:
    """The lowest slots get the detailed reason. The others keep theirs while it is true."""
    first = list(islice((order for order in queue.in_order if order not in placed), detailed))
    for order in first:
        yield queue.wanted[order], found.detailed
    for reason, tasks in queue.by_reason.items():
        if reason not in found.generic:
            for order, task in tasks.items():
                if order not in placed and order not in first:
                    yield task, found.generic[0]
