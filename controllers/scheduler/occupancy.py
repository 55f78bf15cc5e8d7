"""What placed tasks hold. A task holds it until it has finished, wanted or not, lost or not."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sortedcontainers import SortedList

from ...bus.view import Grouping, Index
from ...schemas import Node, Task
from ...schemas.node import Capacity
from ...schemas.task import Placement, Slot
from .counting import count_in
from .needs import Amounts, millicores


def holding(task: Task | None) -> Placement | None:
    return task.placement if task and task.placement and not task.finished else None


Usage = tuple[int, int, int, int]
"""A number of tasks, then their `Amounts`. A plain tuple, since every placement makes several."""

_UNUSED: Usage = (0, 0, 0, 0)
_NOTHING = Amounts()


class Room(NamedTuple):
    """What a node has free. Rooms sort from the emptiest to the fullest."""

    load: float
    """The reserved share of the node's scarcest resource."""
    tasks: int
    node: str
    cpu: int
    memory: int
    disk: int


class Rooms(Index):
    """Every node's free resources, by name and in order of load."""

    kinds = (Node, Task)

    def __init__(self) -> None:
        self._capacity: dict[str, Amounts] = {}
        self._used: dict[str, Usage] = {}
        self._by_load: SortedList[Room] = SortedList()
        self._filed: dict[str, Room] = {}
        self._changed: set[str] = set()

    def update(self, old: Node | Task | None, new: Node | Task | None) -> None:
        if isinstance(new, Node):
            size = new.status.capacity
            self._capacity[new.metadata.name] = Amounts(
                millicores(size.cpu), size.memory, size.disk
            )
            self._changed.add(new.metadata.name)
        elif isinstance(old, Node):
            del self._capacity[old.metadata.name]
            self._changed.add(old.metadata.name)
        elif (before := holding(old)) is not (after := holding(new)):
            if before:
                self._reserve(before, -1)
            if after:
                self._reserve(after, +1)

    def _reserve(self, held: Placement, step: int) -> None:
        tasks, cpu, memory, disk = self._used.pop(held.node, _UNUSED)
        if tasks + step:
            self._used[held.node] = (
                tasks + step,
                cpu + step * millicores(held.cpu),
                memory + step * held.memory,
                disk + step * held.disk,
            )
        self._changed.add(held.node)

    def room(self, node: str, more: int = 0, each: Amounts = _NOTHING) -> Room:
        """What the node has free, or would have with `more` tasks that reserve `each`."""
        if not more and node not in self._changed:
            return self._filed[node]
        tasks, cpu, memory, disk = self._used.get(node, _UNUSED)
        cpu, memory, disk = (
            cpu + more * each.cpu,
            memory + more * each.memory,
            disk + more * each.disk,
        )
        size = self._capacity[node]
        load = max(cpu / (size.cpu or 1), memory / (size.memory or 1), disk / (size.disk or 1))
        # A node may come back smaller than what is reserved on it.
        free = max(size.cpu - cpu, 0), max(size.memory - memory, 0), max(size.disk - disk, 0)
        return Room(load, tasks + more, node, *free)

    def reserved(self, node: str) -> tuple[int, Capacity]:
        """How many tasks hold something on the node, and how much."""
        tasks, cpu, memory, disk = self._used.get(node, _UNUSED)
        return tasks, Capacity(cpu=cpu / 1000, memory=memory, disk=disk)

    def by_node(self) -> Mapping[str, Room]:
        self._refile()
        return self._filed

    def by_load(self) -> Sequence[Room]:
        self._refile()
        return self._by_load

    def _refile(self) -> None:
        """Nodes move only when the order is asked for, so a change and its undoing cost little."""
        for node in self._changed:
            if room := self._filed.pop(node, None):
                self._by_load.remove(room)
            if node in self._capacity:
                room = self._filed[node] = self.room(node)
                self._by_load.add(room)
        self._changed.clear()


class Replicas(Index):
    """How many unfinished tasks each service has on each node, and how many of them are wanted."""

    kinds = (Task,)

    def __init__(self) -> None:
        self.unfinished: dict[str, dict[str, int]] = {}
        self.wanted: dict[str, dict[str, int]] = {}

    def update(self, old: Task | None, new: Task | None) -> None:
        before, after = holding(old), holding(new)
        if old and new and before is after and old.spec is new.spec:
            return
        if old and before:
            self._count(old, before.node, -1)
        if new and after:
            self._count(new, after.node, +1)

    def _count(self, task: Task, node: str, step: int) -> None:
        service = task.service_key
        count_in(self.unfinished, service, node, step)
        if task.wanted:
            count_in(self.wanted, service, node, step)


class Predecessors(Grouping[tuple[str, Slot], Task]):
    """Tasks that are no longer wanted and may still be running, by service key and slot."""

    kinds = (Task,)

    def group_of(self, task: Task) -> tuple[str, Slot] | None:
        return (task.service_key, task.slot) if not task.wanted and holding(task) else None
