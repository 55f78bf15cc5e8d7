"""The scheduler's work: unplaced tasks in queues, and the queues by what they wait for."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sortedcontainers import SortedList

from covey.bus.cache.view import Index, count_in
from covey.controllers.scheduler.filters import roomiest_in
from covey.controllers.scheduler.pending_reason import PendingReason
from covey.schemas import Desired, Task
from covey.schemas.objects.task import Cause

_NO_EXIT_HELPS = frozenset({None, Cause.NO_NODE, Cause.CONSTRAINT, Cause.DRIVER, Cause.PERMISSION})


class QueueKey(NamedTuple):
    """Tasks with one template and one choice of nodes, which are placed together."""

    version: str
    node: str | None
    """The node of a global service's task, so that each waits by itself."""


def queue_key(task: Task | None) -> QueueKey | None:
    """The task's queue, or None if the task is not the scheduler's."""
    if not task or task.placement or task.finished:
        return None
    if task.spec.desired is Desired.STANDBY and not task.staged:
        return None
    return QueueKey(task.version_key, task.spec.node)


def verdict_on(task: Task) -> PendingReason:
    return PendingReason(task.status.cause, task.status.reason)


QueueOrder = tuple[int, str]


@dataclass(slots=True)
class Queue:
    wanted: dict[QueueOrder, Task] = field(default_factory=dict[QueueOrder, Task])
    turns: SortedList[QueueOrder] = field(default_factory=SortedList[QueueOrder])
    """The keys of `wanted`, lower slots first."""
    by_verdict: dict[PendingReason, dict[QueueOrder, Task]] = field(
        default_factory=dict[PendingReason, dict[QueueOrder, Task]]
    )
    """The wanted tasks again, so that those with an outdated reason are found without a scan."""
    retired: dict[QueueOrder, Task] = field(default_factory=dict[QueueOrder, Task])
    staged: int = 0
    """How many of `wanted` are staged."""

    def add_wanted(self, turn: QueueOrder, task: Task) -> None:
        self.wanted[turn] = task
        self.turns.add(turn)
        self.staged += task.staged
        self.by_verdict.setdefault(verdict_on(task), {})[turn] = task


class PendingQueues(Index):
    kinds = (Task,)

    def __init__(self) -> None:
        self.queues: dict[QueueKey, Queue] = {}
        self.by_version: dict[str, dict[QueueKey, int]] = {}
        self.by_node: dict[str | None, dict[QueueKey, int]] = {}
        """Under None are those that may go anywhere, here and in `for_room`."""
        self.for_room: dict[str | None, dict[QueueKey, int]] = {}
        """Queues with tasks that another's exit could let in, and how many."""
        self.quoting: dict[str | None, dict[QueueKey, int]] = {}
        """By the node whose free resources their reason gives. Under None are those for which
        some node has the CPU, and so may come to fall short of an earlier filter."""

    def update(self, old: Task | None, new: Task | None) -> None:
        if old and (key := queue_key(old)):
            self._remove(key, old)
        if new and (key := queue_key(new)):
            self._add(key, new)

    def _add(self, key: QueueKey, task: Task) -> None:
        queue = self.queues.get(key)
        if queue is None:
            queue = self.queues[key] = Queue()
            self._enrol(key, +1)
        turn = _turn(task)
        if task.wanted:
            queue.add_wanted(turn, task)
            self._count(key, task, +1)
        else:
            queue.retired[turn] = task

    def _remove(self, key: QueueKey, task: Task) -> None:
        queue, turn = self.queues[key], _turn(task)
        if task.wanted:
            verdict = verdict_on(task)
            queue.turns.remove(turn)
            queue.staged -= task.staged
            del queue.wanted[turn], queue.by_verdict[verdict][turn]
            if not queue.by_verdict[verdict]:
                del queue.by_verdict[verdict]
            self._count(key, task, -1)
        else:
            del queue.retired[turn]
        if not queue.wanted and not queue.retired:
            del self.queues[key]
            self._enrol(key, -1)

    def _enrol(self, key: QueueKey, step: int) -> None:
        count_in(self.by_version, key.version, key, step)
        count_in(self.by_node, key.node, key, step)

    def _count(self, key: QueueKey, task: Task, step: int) -> None:
        if task.status.cause not in _NO_EXIT_HELPS:
            count_in(self.for_room, key.node, key, step)
            if quoted := key.node or roomiest_in(task.status.reason):
                count_in(self.quoting, quoted, key, step)
            if not key.node and task.status.cause is not Cause.CPU:
                count_in(self.quoting, None, key, step)


def _turn(task: Task) -> QueueOrder:
    return task.spec.slot or 0, task.metadata.name
