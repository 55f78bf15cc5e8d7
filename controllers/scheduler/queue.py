"""The queues of unplaced tasks, indexed by the changes that could let them be placed."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sortedcontainers import SortedDict

from covey.bus.cache.view import Index, count_in
from covey.controllers.scheduler.pending_reason import PendingReason
from covey.schemas import Desired, Task
from covey.schemas.objects.task import Cause

_NO_EXIT_HELPS = frozenset({None, Cause.NO_NODE, Cause.CONSTRAINT, Cause.DRIVER, Cause.PERMISSION})


class QueueKey(NamedTuple):
    """Tasks with one template and one choice of nodes, which are placed together."""

    version: str
    node: str | None
    """The only node that the task may run on, as for a global service. Each waits by itself."""


def queue_key(task: Task | None) -> QueueKey | None:
    """The task's queue, or None if the task is not the scheduler's."""
    if not task or task.placement or task.finished:
        return None
    if task.spec.desired is Desired.STANDBY and not task.staged:
        return None
    return QueueKey(task.version_key, task.spec.node)


QueueOrder = tuple[int, str]


@dataclass(slots=True)
class Queue:
    wanted: SortedDict[QueueOrder, Task] = field(default_factory=SortedDict[QueueOrder, Task])
    """Lower slots first."""
    by_reason: dict[PendingReason, dict[QueueOrder, Task]] = field(
        default_factory=dict[PendingReason, dict[QueueOrder, Task]]
    )
    """The wanted tasks again, so that those with an outdated reason are found without a scan."""
    retired: dict[QueueOrder, Task] = field(default_factory=dict[QueueOrder, Task])
    staged: int = 0
    """How many of `wanted` are staged."""

    def add_wanted(self, task: Task) -> None:
        order = _order_of(task)
        self.wanted[order] = task
        self.staged += task.staged
        self.by_reason.setdefault(PendingReason.of(task), {})[order] = task


class PendingQueues(Index):
    kinds = (Task,)

    def __init__(self) -> None:
        self.queues: dict[QueueKey, Queue] = {}
        self.by_version: dict[str, dict[QueueKey, int]] = {}
        self.by_node: dict[str | None, dict[QueueKey, int]] = {}
        """Queues that may use any node are under None, here and in `awaiting_exit`."""
        self.awaiting_exit: dict[str | None, dict[QueueKey, int]] = {}
        """Queues with tasks that another task's exit could make fit, and how many such tasks."""
        self.quoting: dict[str | None, dict[QueueKey, int]] = {}
        """Queues by the node whose free resources their reason quotes. Under None are those that
        got past the CPU filter somewhere, since any placement can change which filter refuses."""

    def update(self, old: Task | None, new: Task | None) -> None:
        if old and (key := queue_key(old)):
            self._remove(key, old)
        if new and (key := queue_key(new)):
            self._add(key, new)

    def _add(self, key: QueueKey, task: Task) -> None:
        queue = self.queues.get(key)
        if queue is None:
            queue = self.queues[key] = Queue()
            self._count_queue(key, +1)
        if task.wanted:
            queue.add_wanted(task)
            self._count(key, task, +1)
        else:
            queue.retired[_order_of(task)] = task

    def _remove(self, key: QueueKey, task: Task) -> None:
        queue, order = self.queues[key], _order_of(task)
        if task.wanted:
            reason = PendingReason.of(task)
            queue.staged -= task.staged
            del queue.wanted[order], queue.by_reason[reason][order]
            if not queue.by_reason[reason]:
                del queue.by_reason[reason]
            self._count(key, task, -1)
        else:
            del queue.retired[order]
        if not queue.wanted and not queue.retired:
            del self.queues[key]
            self._count_queue(key, -1)

    def _count_queue(self, key: QueueKey, step: int) -> None:
        count_in(self.by_version, key.version, key, step)
        count_in(self.by_node, key.node, key, step)

    def _count(self, key: QueueKey, task: Task, step: int) -> None:
        if task.status.cause not in _NO_EXIT_HELPS:
            count_in(self.awaiting_exit, key.node, key, step)
            # A status from before `closest_node` existed gains it in a term's first full pass.
            if quoted := key.node or task.status.closest_node:
                count_in(self.quoting, quoted, key, step)
            if not key.node and task.status.cause is not Cause.CPU:
                count_in(self.quoting, None, key, step)


def _order_of(task: Task) -> QueueOrder:
    return task.spec.slot or 0, task.metadata.name
