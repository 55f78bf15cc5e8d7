"""The decision for one queue: end what is no longer wanted, place what fits, explain the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from covey.bus.cache.view import Change, View
from covey.controllers.domain.indexes import TasksBySlot
from covey.controllers.domain.volumes.slots import volumes_of
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.scheduler.node_index import NodeIndex
from covey.controllers.scheduler.pending_reason import Diagnosis, PendingReason, behind, diagnose
from covey.controllers.scheduler.queue import Queue, QueueKey, QueueOrder, verdict_on
from covey.controllers.scheduler.requests import Requests
from covey.controllers.scheduler.score import Ranking
from covey.controllers.scheduler.state import SchedulingState
from covey.controllers.scheduler.usage import Predecessors, holding
from covey.controllers.scheduler.volumes import (
    awaiting_roll_call,
    holder_of,
    obstacles,
    with_volumes,
)
from covey.schemas import Node, ServiceVersion, Task, TaskState
from covey.schemas.objects.task import Cause, Placement, Slot, TaskStatus

DETAILED_SLOTS = 3
"""How many of a queue's tasks carry the fleet's numbers, and so are rewritten when those shift."""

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
    draft: SchedulingState
    decision: Decision
    moment: Moment
    nodes: set[str] = field(default_factory=set[str])
    """Those that the decision has placed a task on."""

    def assign(self, task: Task, placement: Placement) -> None:
        decision = self.decision
        if names := self.draft.needs.volumes:
            placement = with_volumes(self.view, task, placement, names, decision, self.moment)
        decision.update(task, placement=placement, status=_ASSIGNED)
        decision.guard(task, "spec")
        if placement.node not in self.nodes:
            self.nodes.add(placement.node)
            decision.guard(self.draft.nodes[placement.node], "metadata", "spec", "status")


def place_wanted(
    view: View, key: QueueKey, queue: Queue, decision: Decision, moment: Moment
) -> None:
    version = view.get(ServiceVersion, key.version)
    if version is None or not queue.wanted:
        return
    needs = Requests.of(version.spec, version.metadata.namespace)
    if queue.staged:
        written = len(decision.changes)
        queue = _place_staged(view, key, needs, queue, decision, moment)
        if len(decision.changes) > written or not queue.wanted:
            return  # The rest must see what these took, so they wait for the next look.
    _place(view, key, needs, queue, decision, moment)


def _place_staged(
    view: View, key: QueueKey, needs: Requests, queue: Queue, decision: Decision, moment: Moment
) -> Queue:
    """Place each staged task as if its predecessor had ended. Returns a queue of the others."""
    others, detailed = Queue(), DETAILED_SLOTS
    with view.supposing() as keep:
        for turn, task in [(turn, queue.wanted[turn]) for turn in queue.turns]:
            if decision.full:
                break
            if not (earlier := _room_giver(view, task)):
                others.add_wanted(turn, task)
                continue
            alone, written = Queue(), len(decision.changes)
            alone.add_wanted(turn, task)
            with view.supposing() as suppose:
                ended = replace(earlier.status, state=TaskState.STOPPED)
                suppose(Change(earlier, replace(earlier, status=ended)))
                _place(view, key, needs, alone, decision, moment, detailed)
            for change in decision.changes[written:]:
                keep(change)
            if detailed and view.all(Task)[task.metadata.key].placement is None:
                detailed -= 1
    return others


def _room_giver(view: View, task: Task) -> Task | None:
    """The task that this one is staged behind, if the room that it holds could be used."""
    earlier = view.index(TasksBySlot)[task.service_key, task.slot].get(task.spec.replaces or "")
    held = holding(earlier)
    return earlier if held and (node := view.get(Node, held.node)) and node.open else None


def _place(
    view: View,
    key: QueueKey,
    needs: Requests,
    queue: Queue,
    decision: Decision,
    moment: Moment,
    detailed: int = DETAILED_SLOTS,
) -> None:
    service = queue.wanted[queue.turns[0]].service_key
    draft = SchedulingState(view, service, needs, key.node)
    assigner = _Assigner(view, draft, decision, moment)
    if draft.needs.volumes:
        queue = _place_pinned(assigner, queue)
        if assigner.nodes or not queue.wanted:
            return  # A ranking starts from the view, so the rest wait for the next look.
    directory, predecessors = view.index(NodeIndex), view.index(Predecessors)
    eligible = directory.eligible(draft.needs, key.node)
    ranking = Ranking(draft, directory, eligible)

    placed: set[QueueOrder] = set()
    held_back: list[Task] = []
    for turn in queue.turns:
        if decision.full:
            return
        task = queue.wanted[turn]
        barred = [earlier.node for earlier in predecessors[service, task.slot].values()]
        failed_on = task.spec.restarts.failed_on if task.spec.restarts else ()
        if placement := ranking.place(barred, failed_on, moment):
            placed.add(turn)
            assigner.assign(task, placement)
        elif ranking.best():
            held_back.append(task)
        else:
            break

    if len(placed) == len(queue.wanted):
        return
    if ranking.best():
        verdicts = ((task, _held_back_by(task, predecessors, ranking)) for task in held_back)
    else:
        verdicts = _verdicts(queue, placed, diagnose(draft, eligible), detailed)
    for task, (cause, reason) in verdicts:
        if decision.full:
            return
        decision.update(task, status=replace(task.status, cause=cause, reason=reason))


def _place_pinned(assigner: _Assigner, queue: Queue) -> Queue:
    """See to the tasks whose volumes fix their node. Returns a queue of the others."""
    view, draft, decision = assigner.view, assigner.draft, assigner.decision
    others = Queue()
    slots: set[Slot] = set()
    for turn in queue.turns:
        task = queue.wanted[turn]
        if decision.full or task.slot in slots:
            continue
        slots.add(task.slot)  # Its second task must see what became of the first.
        if held := awaiting_roll_call(view, task, draft.needs.volumes, assigner.moment):
            decision.update(task, status=replace(task.status, cause=held.cause, reason=held.reason))
            continue
        if not (volumes := volumes_of(view, task)):
            others.add_wanted(turn, task)
            continue
        node = volumes[0].spec.node
        leaving = view.index(Predecessors)[task.service_key, task.slot].values()
        earlier = holder_of(view, volumes) or next((t for t in leaving if t.node == node), None)
        if not (verdicts := list(obstacles(draft, volumes, earlier))):
            assigner.assign(task, draft.reserve(node, assigner.moment))
        elif draft.pinned_to and verdicts[0].cause is Cause.VOLUME:
            others.add_wanted(turn, task)  # Without its volume, a global task would be no freer.
        elif verdict_on(task) not in verdicts:
            cause, reason = verdicts[0]
            decision.update(task, status=replace(task.status, cause=cause, reason=reason))
    return others


def _held_back_by(task: Task, predecessors: Predecessors, ranking: Ranking) -> PendingReason:
    earlier = predecessors[task.service_key, task.slot].values()
    in_the_way = (other for other in earlier if other.node and ranking.fits(other.node))
    return behind(max(in_the_way, key=lambda other: other.spec.epoch))


def _verdicts(
    queue: Queue, placed: set[QueueOrder], found: Diagnosis, detailed: int
) -> Iterator[tuple[Task, PendingReason]]:
    """The lowest slots get the numbers. The others keep what they have, while it is true."""
    first = list(islice((turn for turn in queue.turns if turn not in placed), detailed))
    for turn in first:
        yield queue.wanted[turn], found.detailed
    for verdict, tasks in queue.by_verdict.items():
        if verdict not in found.lasting:
            for turn, task in tasks.items():
                if turn not in placed and turn not in first:
                    yield task, found.lasting[0]
