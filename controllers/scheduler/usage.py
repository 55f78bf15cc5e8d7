"""What a task requests, and what placed tasks reserve: even unwanted or lost, until they end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from sortedcontainers import SortedList

from covey.bus.cache.view import Index, count_in
from covey.controllers.domain.indexes import grouping
from covey.schemas import Node, Task
from covey.schemas.manifest.capabilities import Feature, NodeCapabilities, features_needed
from covey.schemas.manifest.models.network import Port
from covey.schemas.manifest.models.policies import PlacementRules
from covey.schemas.objects.node import Capacity
from covey.schemas.objects.task import Placement
from covey.schemas.objects.template_spec import TemplateSpec


def millicores(cores: float) -> int:
    return round(cores * 1000)


class Amounts(NamedTuple):
    """Integers, so that sums can be undone exactly: millicores and bytes."""

    cpu: int = 0
    memory: int = 0
    disk: int = 0


class Requests(NamedTuple):
    amounts: Amounts
    capabilities: NodeCapabilities
    network: str
    ports: dict[str, Port]
    rules: PlacementRules
    volumes: frozenset[str]
    """The slot's own."""
    shared_volumes: frozenset[str]
    features: frozenset[Feature]

    @classmethod
    def of(cls, spec: TemplateSpec, namespace: str | None, *, for_run: bool = False) -> Self:
        task = spec.task
        reserved = [program.resources for program in task.programs.values()]
        cpu = sum(millicores(each.cpu) for each in reserved)
        amounts = Amounts(cpu, sum(each.memory for each in reserved), task.disk)
        return cls(
            amounts,
            NodeCapabilities.needed_by(task, namespace),
            task.network_mode,
            task.ports,
            spec.placement,
            task.volume_names,
            task.shared_volume_names,
            features_needed(task, for_run=for_run),
        )


def reservation_of(task: Task | None) -> Placement | None:
    return task.placement if task and task.placement and not task.finished else None


Usage = tuple[int, int, int, int]
"""A number of tasks, then their `Amounts`. A plain tuple, since every placement makes several."""

_UNUSED: Usage = (0, 0, 0, 0)
_NOTHING = Amounts()


class NodeResources(NamedTuple):
    """What a node has free. These sort from the emptiest to the fullest."""

    load: float
    """The reserved share of the node's scarcest resource."""
    tasks: int
    node: str
    cpu: int
    memory: int
    disk: int


@dataclass(slots=True)
class StagedPairs:
    """Staged tasks, paired with the tasks that they replace. The two never run at once."""

    _held: dict[str, Placement] = field(default_factory=dict[str, Placement])
    _staged: dict[str, dict[str, Task]] = field(default_factory=dict[str, dict[str, Task]])
    """By the uid of the task that they replace, and then by their own."""
    outgoing: dict[str, dict[str, int]] = field(default_factory=dict[str, dict[str, int]])
    """By owner key and node, the wanted tasks that have a replacement staged behind them."""
    colocated: dict[str, dict[str, int]] = field(default_factory=dict[str, dict[str, int]])
    """By owner key and node, the pairs of which both are on that node."""

    def account(self, task: Task, step: int) -> list[Placement]:
        """Add or remove a task. Returns, for each of its pairs on one node, what both reserve."""
        uid, pairs = task.metadata.uid, list[tuple[Placement, Task]]()
        if held := reservation_of(task):
            if step > 0:
                self._held[uid] = held
            else:
                del self._held[uid]
            if uid in self._staged:
                pairs += ((held, staged) for staged in self._staged[uid].values())
        if (earlier := task.spec.replaces) and not task.finished:
            if step > 0:
                self._staged.setdefault(earlier, {})[uid] = task
            else:
                del self._staged[earlier][uid]
                if not self._staged[earlier]:
                    del self._staged[earlier]
            if earlier in self._held:
                pairs.append((self._held[earlier], task))
        return [both for old, staged in pairs if (both := self._pair(old, staged, step))]

    def _pair(self, old: Placement, staged: Task, step: int) -> Placement | None:
        if staged.wanted and staged.spec.surge:
            count_in(self.outgoing, staged.owner_key, old.node, step)
        if (new := staged.placement) is None or new.node != old.node:
            return None
        count_in(self.colocated, staged.owner_key, old.node, step)
        return replace(
            old,
            network=old.network if old.network == new.network else "host",
            cpu=min(old.cpu, new.cpu),
            memory=min(old.memory, new.memory),
            disk=min(old.disk, new.disk),
        )


class ResourceIndex(Index):
    """Every node's free resources, by name and in order of load.

    A task and its staged replacement on the same node reserve only the larger of their needs.
    """

    kinds = (Node, Task)

    def __init__(self) -> None:
        self._capacity: dict[str, Amounts] = {}
        self._used: dict[str, Usage] = {}
        self._by_load: SortedList[NodeResources] = SortedList()
        self._free: dict[str, NodeResources] = {}
        self._changed: set[str] = set()
        self.staged_pairs = StagedPairs()
        self.by_network: dict[str, dict[str, int]] = {}
        """By network mode and node, how many tasks."""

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
        elif (
            reservation_of(old) is not reservation_of(new)
            or (old and old.spec.replaces)
            or (new and new.spec.replaces)
        ):
            if old:
                self._account(old, -1)
            if new:
                self._account(new, +1)

    def _account(self, task: Task, step: int) -> None:
        held = reservation_of(task)
        if held:
            self._reserve(held, step)
        if held or task.spec.replaces:
            for overlap in self.staged_pairs.account(task, step):
                self._reserve(overlap, -step)

    def _reserve(self, held: Placement, step: int) -> None:
        tasks, cpu, memory, disk = self._used.pop(held.node, _UNUSED)
        usage = (
            tasks + step,
            cpu + step * millicores(held.cpu),
            memory + step * held.memory,
            disk + step * held.disk,
        )
        if usage != _UNUSED:
            self._used[held.node] = usage
        count_in(self.by_network, held.network, held.node, step)
        self._changed.add(held.node)

    def free_on(self, node: str, more: int = 0, each: Amounts = _NOTHING) -> NodeResources:
        """What the node has free, or would have with `more` tasks that reserve `each`."""
        if not more and node not in self._changed:
            return self._free[node]
        tasks, cpu, memory, disk = self._used.get(node, _UNUSED)
        cpu += more * each.cpu
        memory += more * each.memory
        disk += more * each.disk
        size = self._capacity[node]
        load = max(cpu / (size.cpu or 1), memory / (size.memory or 1), disk / (size.disk or 1))
        # A node may come back smaller than what is reserved on it.
        free = max(size.cpu - cpu, 0), max(size.memory - memory, 0), max(size.disk - disk, 0)
        return NodeResources(load, tasks + more, node, *free)

    def reserved(self, node: str) -> tuple[int, Capacity]:
        """How many tasks hold something on the node, and how much."""
        tasks, cpu, memory, disk = self._used.get(node, _UNUSED)
        return tasks, Capacity(cpu=cpu / 1000, memory=memory, disk=disk)

    def by_node(self) -> Mapping[str, NodeResources]:
        self._refresh()
        return self._free

    def by_load(self) -> Sequence[NodeResources]:
        self._refresh()
        return self._by_load

    def _refresh(self) -> None:
        """Nodes are sorted again only on demand, so a change and its undoing cost little."""
        for node in self._changed:
            if free := self._free.pop(node, None):
                self._by_load.remove(free)
            if node in self._capacity:
                free = self._free[node] = self.free_on(node)
                self._by_load.add(free)
        self._changed.clear()


class ReplicaCounts(Index):
    """How many unfinished tasks each owner has on each node, and how many of them are wanted."""

    kinds = (Task,)

    def __init__(self) -> None:
        self.unfinished: dict[str, dict[str, int]] = {}
        self.wanted: dict[str, dict[str, int]] = {}

    def update(self, old: Task | None, new: Task | None) -> None:
        before, after = reservation_of(old), reservation_of(new)
        if old and new and before is after and old.spec is new.spec:
            return
        if old and before:
            self._count(old, before.node, -1)
        if new and after:
            self._count(new, after.node, +1)

    def _count(self, task: Task, node: str, step: int) -> None:
        owner = task.owner_key
        count_in(self.unfinished, owner, node, step)
        if task.wanted:
            count_in(self.wanted, owner, node, step)


Predecessors = grouping(
    Task, lambda t: (t.owner_key, t.slot) if not t.wanted and reservation_of(t) else None
)
"""Tasks that are no longer wanted and may still be running."""
