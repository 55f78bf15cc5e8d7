"""The scheduler as a controller: its keys are queues of pending tasks, woken by these changes."""

from collections.abc import Callable, Iterable, Iterator

from covey.bus.cache.interest import Interest
from covey.bus.cache.view import Change, View
from covey.controllers.runtime.controller import Controller, Term
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.scheduler.metrics import PlacementTimer
from covey.controllers.scheduler.node_index import NodeIndex
from covey.controllers.scheduler.place import place_wanted, stop_retired
from covey.controllers.scheduler.ports import HeldPorts
from covey.controllers.scheduler.queue import PendingQueues, QueueKey, queue_key
from covey.controllers.scheduler.usage import (
    Predecessors,
    ReplicaCounts,
    ResourceIndex,
    reservation_of,
)
from covey.controllers.scheduler.volumes import affects_pending
from covey.schemas import Node, ServiceVersion, Task
from covey.schemas.objects.volume import Volume
from covey.schemas.objects.volume_inventory import RollCall

INDEXES = (PendingQueues, NodeIndex, ResourceIndex, ReplicaCounts, Predecessors, HeldPorts)


class Scheduler(Controller[QueueKey]):
    name = "scheduler"
    watches = (Task, Node, ServiceVersion, Volume, RollCall)

    def interest(self, task: Task) -> Interest:
        has_volumes = task.placement and task.placement.volumes  # Used once the task has started.
        return Interest.EVERYTHING if has_volumes else Interest.PLACEMENT

    def keys(self, view: View) -> Iterable[QueueKey]:
        for shape in INDEXES:
            view.index(shape)  # Built at the start of a term, so that no task waits for it later.
        view.index(ResourceIndex).by_load()
        return list(view.index(PendingQueues).queues)

    def affected(self, view: View, change: Change) -> Iterable[QueueKey]:
        pending = view.index(PendingQueues)
        old, new = change
        if isinstance(old, Task | None) and isinstance(new, Task | None):
            return [*_own_queues(pending, old, new), *_sharing_node(view, pending, old, new)]
        if isinstance(change.obj, Volume | RollCall):
            return list(pending.queues) if affects_pending(change) else ()
        key = change.obj.metadata.key
        if isinstance(change.obj, Node):
            return [*pending.by_node.get(key, ()), *pending.by_node.get(None, ())]
        return list(pending.by_version.get(key, ()))

    def reconcile(self, view: View, key: QueueKey, moment: Moment) -> Decision:
        decision = Decision()
        if queue := view.index(PendingQueues).queues.get(key):
            stop_retired(queue, decision, moment)
            place_wanted(view, key, queue, decision, moment)
        return decision

    async def lead(self, term: Term[QueueKey], started: Callable[[], None]) -> None:
        term.listen(PlacementTimer(term.now))
        started()


def _own_queues(pending: PendingQueues, old: Task | None, new: Task | None) -> Iterable[QueueKey]:
    """The queue that a task joins, and the one that it leaves, where others move up."""
    before, after = queue_key(old), queue_key(new)
    if old and new and before == after and old.spec is new.spec:
        return ()
    return [key for key in (before, after) if key and key in pending.queues]


def _sharing_node(
    view: View, pending: PendingQueues, old: Task | None, new: Task | None
) -> Iterator[QueueKey]:
    before, after = reservation_of(old), reservation_of(new)
    if before is after:
        return
    # A queue that has not been tried yet is not in these tables, and is due in any case.
    if before and (node := view.get(Node, before.node)) and node.open:
        yield from pending.awaiting_exit.get(before.node, ())
        yield from pending.awaiting_exit.get(None, ())
    if after and (after.cpu or after.memory or after.disk or after.ports):
        # A placement frees nothing, but a reason that quotes the node is now out of date.
        yield from pending.quoting.get(after.node, ())
        yield from pending.quoting.get(None, ())
