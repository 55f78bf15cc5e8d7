"""Places a queue's tasks on nodes, says why the rest fit nowhere, and ends the unwanted ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from covey.bus.cache.view import Change, View
from covey.controllers.domain.indexes import TasksBySlot
from covey.controllers.domain.volumes.slots import volumes_of
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.scheduler.pending_reason import (
    Diagnosis,
    PendingReason,
    diagnose,
    waits_for_predecessor,
)
from covey.controllers.scheduler.queue import Queue, QueueKey, QueueOrder
from covey.controllers.scheduler.score import Ranking
from covey.controllers.scheduler.shared_volumes import SharedVolumes, deleted_owner
from covey.controllers.scheduler.state import SchedulingState
from covey.controllers.scheduler.usage import Predecessors, Requests, reservation_of
from covey.controllers.scheduler.volume_home import possible_homes
from covey.controllers.scheduler.volumes import (
    pinned_reasons,
    roll_call_reason,
    with_volumes,
)
from covey.schemas import Node, ServiceVersion, Task, TaskState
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


def place_wanted(
    view: View, key: QueueKey, queue: Queue, decision: Decision, moment: Moment
) -> None:
    if not queue.wanted:
        return
    first, version = queue.wanted.peekitem(0)[1], view.get(ServiceVersion, key.version)
    if version is None:  # An owner has made tasks without storing their version.
        reason = PendingReason(None, f"Its version, {key.version}, is not stored.")
    elif version.spec.task.volume_names and first.service_key is None:
        reason = PendingReason(Cause.VOLUME, "Only the tasks of a service can have named volumes.")
    else:
        for_run = first.spec.attempt is not None
        namespace, owner = first.metadata.namespace, first.owner_key
        requests = Requests.of(version.spec, namespace, for_run=for_run)
        _Placer(view, namespace, owner, requests, key.node, decision, moment).place(queue)
        return
    outdated = (tasks for stored, tasks in queue.by_reason.items() if stored != reason)
    _explain(((task, reason) for tasks in outdated for task in tasks.values()), decision)


@dataclass(slots=True)
class _Placer:
    """One decision for one queue."""

    view: View
    namespace: str | None
    owner: str
    requests: Requests
    pinned_to: str | None
    decision: Decision
    moment: Moment
    guarded: set[str] = field(default_factory=set[str])
    """The nodes that the decision has placed a task on."""

    def place(self, queue: Queue) -> None:
        if queue.staged:
            written = len(self.decision.changes)
            queue = self._place_staged(queue)
            if len(self.decision.changes) > written or not queue.wanted:
                return  # The rest must see what these took, so they wait for the next pass.
        self._place_together(queue, DETAILED_SLOTS)

    def _place_staged(self, queue: Queue) -> Queue:
        """Place each staged task as if its predecessor had ended. Returns a queue of the others."""
        view, decision, others, detailed = self.view, self.decision, Queue(), DETAILED_SLOTS
        with view.supposing() as keep:
            for task in list(queue.wanted.values()):
                if decision.full:
                    break
                if not (earlier := _replaced_task(view, task)):
                    others.add_wanted(task)
                    continue
                alone, written = Queue(), len(decision.changes)
                alone.add_wanted(task)
                with view.supposing() as suppose:
                    ended = replace(earlier.status, state=TaskState.STOPPED)
                    suppose(Change(earlier, replace(earlier, status=ended)))
                    self._place_together(alone, detailed)
                for change in decision.changes[written:]:
                    keep(change)
                if detailed and view.all(Task)[task.metadata.key].placement is None:
                    detailed -= 1
        return others

    def _place_together(self, queue: Queue, detailed: int) -> None:
        state = SchedulingState(self.view, self.owner, self.requests, self.pinned_to)
        shared = SharedVolumes(
            self.view, self.namespace, self.requests.shared_volumes, self.pinned_to
        )
        if self.requests.volumes or self.requests.shared_volumes:
            queue = self._place_pinned(state, queue, shared)
            if state.placed or not queue.wanted:
                return  # A ranking starts from the view, so the rest wait for the next pass.
        predecessors = self.view.index(Predecessors)
        eligible = state.node_index.eligible(self.requests, self.pinned_to)
        homes = eligible
        if self.requests.shared_volumes and not self.pinned_to:
            wait = shared.wait_for_deleted
            homes = wait or possible_homes(self.view, state, self.namespace, eligible)
            if isinstance(homes, PendingReason):
                _explain(((task, homes) for task in queue.wanted.values()), self.decision)
                return
        ranking = Ranking(state, homes)

        placed: set[QueueOrder] = set()
        held_back: list[Task] = []
        for order, task in queue.wanted.items():
            if self.decision.full:
                return
            excluded = [earlier.node for earlier in predecessors[self.owner, task.slot].values()]
            failed_on = task.spec.restarts.failed_on if task.spec.restarts else ()
            if placement := ranking.place(excluded, failed_on, self.moment):
                placed.add(order)
                self._assign(task, placement, shared)
                if shared.changed:
                    return  # The rest follow the new volumes, in the next pass.
            elif ranking.best():
                held_back.append(task)
            else:
                break

        if len(placed) == len(queue.wanted):
            return
        if ranking.best():
            reasons = ((task, _held_back_by(self.view, task, ranking)) for task in held_back)
        else:
            reasons = _outdated_reasons(queue, placed, diagnose(state, eligible), detailed)
        _explain(reasons, self.decision)

    def _place_pinned(self, state: SchedulingState, queue: Queue, shared: SharedVolumes) -> Queue:
        """Place or explain the tasks whose volumes fix their node. Returns the others' queue."""
        view, decision, others, names = self.view, self.decision, Queue(), self.requests.volumes
        slots: set[Slot] = set()
        for task in queue.wanted.values():
            if decision.full or shared.changed or task.slot in slots:
                continue
            slots.add(task.slot)  # Its second task must see what became of the first.
            if self.requests.shared_volumes and deleted_owner(view, task):
                continue  # It is about to be retired, and its successor may have the volumes.
            if held := roll_call_reason(view, task, names, shared, self.moment):
                held.record(task, decision)
            elif not (volumes := [*(volumes_of(view, task) if names else ()), *shared.existing]):
                others.add_wanted(task)
            elif not (reasons := list(pinned_reasons(view, state, task, volumes, shared))):
                self._assign(task, state.reserve(volumes[0].spec.node, self.moment), shared)
            elif self.pinned_to and reasons[0].cause is Cause.VOLUME:
                others.add_wanted(task)  # A global task has no other node, volume or not.
            elif PendingReason.of(task) not in reasons:
                reasons[0].record(task, decision)
        return others

    def _assign(self, task: Task, placement: Placement, shared: SharedVolumes) -> None:
        decision = self.decision
        if self.requests.shared_volumes:
            holds = shared.take(placement.node, decision, self.moment)
            placement = replace(placement, volumes=holds)
        if names := self.requests.volumes:
            placement = with_volumes(self.view, task, placement, names, decision, self.moment)
        decision.update(task, placement=placement, status=_ASSIGNED)
        decision.guard(task, "spec")
        if placement.node not in self.guarded:
            self.guarded.add(placement.node)
            decision.guard(self.view.all(Node)[placement.node], "metadata", "spec", "status")


def _replaced_task(view: View, task: Task) -> Task | None:
    """The task that this one is staged behind, if the resources that it holds could be reused."""
    earlier = view.index(TasksBySlot)[task.owner_key, task.slot].get(task.spec.replaces or "")
    held = reservation_of(earlier)
    return earlier if held and (node := view.get(Node, held.node)) and node.open else None


def _explain(reasons: Iterable[tuple[Task, PendingReason]], decision: Decision) -> None:
    for task, reason in reasons:
        if decision.full:
            return
        reason.record(task, decision)


def _held_back_by(view: View, task: Task, ranking: Ranking) -> PendingReason:
    earlier = view.index(Predecessors)[task.owner_key, task.slot].values()
    in_the_way = (other for other in earlier if other.node and ranking.fits(other.node))
    return waits_for_predecessor(max(in_the_way, key=lambda other: other.spec.epoch))


def _outdated_reasons(
    queue: Queue, placed: set[QueueOrder], found: Diagnosis, detailed: int
) -> Iterator[tuple[Task, PendingReason]]:
    """The lowest slots get the detailed reason. The others keep theirs while it is true."""
    first = list(islice((order for order in queue.wanted if order not in placed), detailed))
    for order in first:
        yield queue.wanted[order], found.detailed
    for reason, tasks in queue.by_reason.items():
        if reason not in found.generic:
            for order, task in tasks.items():
                if order not in placed and order not in first:
                    yield task, found.generic[0]
