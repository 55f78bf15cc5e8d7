"""What placed tasks hold. A task holds it until it has finished, wanted or not, lost or not."""

from typing import NamedTuple

from sortedcontainers import SortedList

from ...bus.view import Grouping, Index
from ...schemas import Node, Task
from ...schemas.task import Placement, Slot
from .counting import count_in
from .needs import Amounts, millicores


def holding(task: Task | None) -> Placement | None:
    return task.placement if task and not task.finished else None


class Usage(NamedTuple):
    tasks: int = 0
    cpu: int = 0
    memory: int = 0
    disk: int = 0

    def plus(self, amounts: Amounts, times: int) -> "Usage":
        return Usage(
            self.tasks + times,
            self.cpu + times * amounts.cpu,
            self.memory + times * amounts.memory,
            self.disk + times * amounts.disk,
        )


UNUSED = Usage()


class Room(NamedTuple):
    """What a node has free. Rooms sort from the emptiest to the fullest."""

    load: float
    """The reserved share of the node's scarcest resource."""
    tasks: int
    node: str
    cpu: int
    memory: int
    disk: int


def room_on(node: str, capacity: Amounts, used: Usage) -> Room:
    cpu, memory, disk = capacity
    load = max(used.cpu / (cpu or 1), used.memory / (memory or 1), used.disk / (disk or 1))
    # A node may come back smaller than what is reserved on it.
    free = max(cpu - used.cpu, 0), max(memory - used.memory, 0), max(disk - used.disk, 0)
    return Room(load, used.tasks, node, *free)


class Rooms(Index):
    """Every node's free resources, by name and in order of load."""

    kinds = (Node, Task)

    def __init__(self) -> None:
        self.capacity: dict[str, Amounts] = {}
        self.used: dict[str, Usage] = {}
        self.by_node: dict[str, Room] = {}
        self.by_load: SortedList[Room] = SortedList()

    def update(self, old: Node | Task | None, new: Node | Task | None) -> None:
        if isinstance(new, Node):
            size = new.status.capacity
            self.capacity[new.metadata.name] = Amounts(millicores(size.cpu), size.memory, size.disk)
            self._refile(new.metadata.name)
        elif isinstance(old, Node):
            del self.capacity[old.metadata.name]
            self._refile(old.metadata.name)
        elif (before := holding(old)) is not (after := holding(new)):
            if before:
                self._reserve(before, -1)
            if after:
                self._reserve(after, +1)

    def _reserve(self, held: Placement, step: int) -> None:
        amounts = Amounts(millicores(held.cpu), held.memory, held.disk)
        used = self.used.pop(held.node, UNUSED).plus(amounts, step)
        if used.tasks:
            self.used[held.node] = used
        self._refile(held.node)

    def _refile(self, node: str) -> None:
        if room := self.by_node.pop(node, None):
            self.by_load.remove(room)
        if capacity := self.capacity.get(node):
            room = self.by_node[node] = room_on(node, capacity, self.used.get(node, UNUSED))
            self.by_load.add(room)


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
        for task, held, step in ((old, before, -1), (new, after, +1)):
            if task and held:
                service = task.service_key
                count_in(self.unfinished, service, held.node, step)
                if task.wanted:
                    count_in(self.wanted, service, held.node, step)


class Predecessors(Grouping[tuple[str, Slot], Task]):
    """Tasks that are no longer wanted and may still be running, by service key and slot."""

    kinds = (Task,)

    def group_of(self, task: Task) -> tuple[str, Slot] | None:
        return (task.service_key, task.slot) if not task.wanted and holding(task) else None
