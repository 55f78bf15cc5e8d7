"""The scheduler's keys, and the changes that wake them."""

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
from covey.controllers.scheduler.usage import Predecessors, Replicas, ResourceIndex, holding
from covey.controllers.scheduler.volumes import wakes_waiting
from covey.schemas import Node, ServiceVersion, Task
from covey.schemas.objects.volume import Volume
from covey.schemas.objects.volume_inventory import RollCall

INDEXES = (PendingQueues, NodeIndex, ResourceIndex, Replicas, Predecessors, HeldPorts)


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
        waiting = view.index(PendingQueues)
        old, new = change
        if isinstance(old, Task | None) and isinstance(new, Task | None):
            return [*_own_queues(waiting, old, new), *_sharing_node(view, waiting, old, new)]
        if isinstance(change.obj, Volume | RollCall):
            return list(waiting.queues) if wakes_waiting(change) else ()
        key = change.obj.metadata.key
        if isinstance(change.obj, Node):
            return [*waiting.by_node.get(key, ()), *waiting.by_node.get(None, ())]
        return list(waiting.by_version.get(key, ()))

    def reconcile(self, view: View, key: QueueKey, moment: Moment) -> Decision:
        decision = Decision()
        if queue := view.index(PendingQueues).queues.get(key):
            stop_retired(queue, decision, moment)
            place_wanted(view, key, queue, decision, moment)
        return decision

    async def lead(self, term: Term[QueueKey], started: Callable[[], None]) -> None:
        term.listen(PlacementTimer(term.now))
        started()


def _own_queues(waiting: PendingQueues, old: Task | None, new: Task | None) -> Iterable[QueueKey]:
    """The queue that a task joins, and the one that it leaves, where others move up."""
    before, after = queue_key(old), queue_key(new)
    if old and new and before == after and old.spec is new.spec:
        return ()
    return [key for key in (before, after) if key and key in waiting.queues]


def _sharing_node(
    view: View, waiting: PendingQueues, old: Task | None, new: Task | None
) -> Iterator[QueueKey]:
    before, after = holding(old), holding(new)
    if before is after:
        return
    # Queues that have not been refused yet are not in these tables: they are due in any case.
    if before and (node := view.get(Node, before.node)) and node.open:
        yield from waiting.for_room.get(before.node, ())
        yield from waiting.for_room.get(None, ())
    if after and (after.cpu or after.memory or after.disk or after.ports):
        # This makes no room, but a reason that quotes the node would now overstate it.
        yield from waiting.quoting.get(after.node, ())
        yield from waiting.quoting.get(None, ())
