"""The scheduler as a controller: its keys are queues of pending tasks, woken by these changes."""

from collections.abc import Callable, Iterable, Iterator
from typing import cast

from covey.bus.cache.interest import Interest
from covey.bus.cache.view import Change, View
from covey.controllers.runtime.controller import Controller, Term
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.runtime.wiring import Wiring
from covey.controllers.scheduler.metrics import PlacementTimer
from covey.controllers.scheduler.node_index import NodeIndex
from covey.controllers.scheduler.place import place_wanted, stop_retired
from covey.controllers.scheduler.ports import HeldPorts, PublishedPorts
from covey.controllers.scheduler.queue import PendingQueues, QueueKey, queue_key
from covey.controllers.scheduler.usage import (
    Predecessors,
    ReplicaCounts,
    ResourceIndex,
    reservation_of,
)
from covey.controllers.scheduler.volume_users import VolumeUsers
from covey.controllers.scheduler.volumes import is_own_volume
from covey.schemas import Job, Node, Service, ServiceVersion, Task
from covey.schemas.objects.volume import Volume
from covey.schemas.objects.volume_inventory import RollCall

INDEXES = (
    PendingQueues,
    NodeIndex,
    ResourceIndex,
    ReplicaCounts,
    Predecessors,
    HeldPorts,
    PublishedPorts,
)


class Scheduler(Controller[QueueKey]):
    name = "scheduler"
    watches = (Task, Node, ServiceVersion, Volume, RollCall, Service, Job)

    def interest(self, task: Task) -> Interest:
        has_volumes = task.placement and task.placement.volumes  # Used once the task has started.
        return Interest.EVERYTHING if has_volumes else Interest.PLACEMENT

    def keys(self, view: View) -> Iterable[QueueKey]:
        for shape in INDEXES:
            view.index(shape)  # Built at the start of a term, so that no task waits for it later.
        view.index(ResourceIndex).by_load()
        return list(view.index(PendingQueues).queues)

    def wiring(self) -> Wiring[QueueKey]:
        return (
            Wiring[QueueKey]()
            .watches(Task, keys=_queues_after_task)
            .watches(Node, keys=_queues_for_node)
            .watches(ServiceVersion, keys=_queues_of_version)
            .watches(Volume, keys=_queues_after_volume)
            .watches(RollCall, keys=_all_queues)
            .watches(Service, Job, keys=_sharing_queues, unless=_same_spec)
        )

    def reconcile(self, view: View, key: QueueKey, moment: Moment) -> Decision:
        decision = Decision()
        if queue := view.index(PendingQueues).queues.get(key):
            stop_retired(queue, decision, moment)
            place_wanted(view, key, queue, decision, moment)
        return decision

    async def lead(self, term: Term[QueueKey], started: Callable[[], None]) -> None:
        term.listen(PlacementTimer(term.now))
        started()


def _all_queues(view: View, _: Change) -> list[QueueKey]:
    return list(view.index(PendingQueues).queues)


def _queues_after_volume(view: View, change: Change) -> Iterable[QueueKey]:
    return (_sharing_queues if is_own_volume(change) else _all_queues)(view, change)


def _same_spec(change: Change) -> bool:
    old, new = cast("tuple[Service | Job | None, Service | Job | None]", change)
    return bool(old and new and old.spec is new.spec)


def _sharing_queues(view: View, change: Change) -> Iterator[QueueKey]:
    """The queues that have shared volumes in the namespace, whose homes depend on one another."""
    namespace = change.obj.metadata.namespace
    shared = isinstance(change.old, Service | Job) and change.old.spec.task.shared_volume_names
    if not (shared or view.index(VolumeUsers).any_in(namespace)):
        return
    for key, queues in view.index(PendingQueues).by_version.items():
        version = view.get(ServiceVersion, key)
        if version and version.metadata.namespace == namespace:
            yield from queues if version.spec.task.shared_volume_names else ()


def _queues_of_version(view: View, change: Change) -> list[QueueKey]:
    return list(view.index(PendingQueues).by_version.get(change.obj.metadata.key, ()))


def _queues_for_node(view: View, change: Change) -> list[QueueKey]:
    by_node = view.index(PendingQueues).by_node
    return [*by_node.get(change.obj.metadata.key, ()), *by_node.get(None, ())]


def _queues_after_task(view: View, change: Change) -> Iterator[QueueKey]:
    pending = view.index(PendingQueues)
    old, new = cast("tuple[Task | None, Task | None]", change)
    left, joined = queue_key(old), queue_key(new)
    if not (old and new and left == joined and old.spec is new.spec):
        # The queue that the task joins, and the one that it leaves, where others move up.
        yield from (key for key in (left, joined) if key and key in pending.queues)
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
