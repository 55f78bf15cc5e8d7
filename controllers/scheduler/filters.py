"""The filters that a node must pass to take a task. Each explains why it refuses a node."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar, TypeVar

from covey.controllers.scheduler.state import SchedulingState
from covey.controllers.scheduler.usage import NodeResources
from covey.schemas import Node, NodeState
from covey.schemas.manifest.constraints import role_advice, unmet_constraint
from covey.schemas.network import container_addresses
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.node import Availability
from covey.schemas.objects.task import DYNAMIC_PORTS, Cause
from covey.schemas.units import describe_size

T = TypeVar("T")


@dataclass
class Filter(ABC):
    state: SchedulingState
    cause: Cause

    @abstractmethod
    def refuses(self, node: str) -> bool: ...

    def refused(self, nodes: Sequence[str]) -> list[str]:
        return list(filter(self.refuses, nodes))

    @abstractmethod
    def need(self) -> str:
        """The words after "It needs". They depend on the template alone, so they stay true."""

    @abstractmethod
    def shortfall(self, refused: Sequence[str]) -> str:
        """A clause that says, with the numbers, how these nodes fall short of the need."""

    def closest(self, refused: Sequence[str]) -> str | None:
        """The node that falls short by the least, if `shortfall` quotes only that one."""
        return None

    def summary(self, refused: Sequence[str]) -> str:
        """A few words that count these nodes, used when other nodes passed more filters."""
        return self.shortfall(refused)

    def advice(self) -> str:
        """A sentence on what to do, where the need does not make that plain."""
        return ""


@dataclass
class Resource(Filter):
    noun: str
    amount: int
    free: Callable[[NodeResources], int]
    describe: Callable[[int], str] = describe_size

    def refuses(self, node: str) -> bool:
        return self.free(self.state.free_on(node)) < self.amount

    def refused(self, nodes: Sequence[str]) -> list[str]:
        # In a full cluster this scan runs for every waiting service, so it avoids a call per node.
        by_node, free, amount = self.state.free_by_node(), self.free, self.amount
        return [node for node in nodes if free(by_node[node]) < amount]

    def need(self) -> str:
        return f"{self.describe(self.amount)} of {self.noun}"

    def closest(self, refused: Sequence[str]) -> str:
        return max(map(self.state.free_by_node().__getitem__, refused), key=self.free).node

    def shortfall(self, refused: Sequence[str]) -> str:
        node = self.closest(refused)
        free = self.describe(self.free(self.state.free_on(node)))
        if free == self.describe(self.amount):
            free = "slightly less"
        if self.state.pinned_to:
            return f"{node} has {free} free"
        return f"the most free is {free}, on {node}"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'is', 'are')} short of {self.noun}"


def describe_cores(millicores: int) -> str:
    return "1 core" if millicores == 1000 else f"{millicores / 1000:.10g} cores"


class FixedPorts(Filter):
    def refuses(self, node: str) -> bool:
        return self.state.ports.clash(node) is not None

    def need(self) -> str:
        ports = [f"{port}/{protocol}" for port, protocol in self.state.ports.fixed]
        return f"host port{'s' * (len(ports) > 1)} {and_list(ports)}"

    def shortfall(self, refused: Sequence[str]) -> str:
        clashes = _grouped(refused, self.state.ports.clash).items()
        phrases = ((nodes_phrase(nodes, "has", "have"), port) for port, nodes in clashes)
        return and_list([f"{nodes_have} port {port} in use" for nodes_have, port in phrases])


@dataclass
class DynamicPorts(Filter):
    protocol: str
    amount: int

    def refuses(self, node: str) -> bool:
        return self._spare(node) < self.amount

    def need(self) -> str:
        ports = f"{self.protocol.upper()} port{'s' * (self.amount > 1)}"
        return f"{self.amount} free {ports} in {DYNAMIC_PORTS[0]}-{DYNAMIC_PORTS[-1]}"

    def shortfall(self, refused: Sequence[str]) -> str:
        node = max(refused, key=self._spare)
        return f"{node} has {self._spare(node)} left"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'is', 'are')} short of {self.protocol.upper()} ports"

    def _spare(self, node: str) -> int:
        return self.state.ports.spare(node, self.protocol)


class Addresses(Filter):
    """A container on the mesh takes an address of its node's subnet."""

    def refuses(self, node: str) -> bool:
        network = self.state.nodes[node].status.network
        if not (network and network.subnet):
            return False
        return 0 < len(container_addresses(network.subnet)) <= self.state.containers_on(node)

    def need(self) -> str:
        return "an address on the mesh"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'has', 'have')} a full subnet"

    def advice(self) -> str:
        return "Add a node, or lower the allocator's COVEY_SUBNET_PREFIX."


@dataclass
class MaxPerNode(Filter):
    limit: int

    def refuses(self, node: str) -> bool:
        return self.state.unfinished_on(node) >= self.limit

    def need(self) -> str:
        return f"a node below its maxPerNode of {self.limit}"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'has', 'have')} reached it"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'is', 'are')} at maxPerNode"


class Constraints(Filter):
    def refuses(self, node: str) -> bool:
        return self._unmet(node) is not None

    def need(self) -> str:
        return f"a node where {and_list(self.state.requests.rules.constraints)}"

    def shortfall(self, refused: Sequence[str]) -> str:
        if len(self.state.requests.rules.constraints) == 1:
            return f"{nodes_phrase(refused, 'does', 'do')} not match"
        failing = _grouped(refused, self._unmet).items()
        return and_list([f'{nodes_phrase(nodes, "fails", "fail")} "{c}"' for c, nodes in failing])

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'fails', 'fail')} its constraints"

    def advice(self) -> str:
        return role_advice(self.state.requests.rules.constraints, self.state.nodes.values())

    def _unmet(self, node: str) -> str | None:
        return unmet_constraint(self.state.nodes[node], self.state.requests.rules.constraints)


class Open(Filter):
    def refuses(self, node: str) -> bool:
        return not self.state.nodes[node].open

    def need(self) -> str:
        return "a node that takes new tasks"

    def shortfall(self, refused: Sequence[str]) -> str:
        closed = sorted(
            _grouped(refused, lambda node: closed_because(self.state.nodes[node])).items()
        )
        return and_list([f"{nodes_phrase(nodes, 'is', 'are')} {how}" for how, nodes in closed])


def closed_because(node: Node) -> str:
    """Why a node takes no tasks, as it would follow "is"."""
    if node.status.state is NodeState.DOWN:
        return NodeState.DOWN
    active = node.spec.availability is Availability.ACTIVE
    return "out of disk space" if active and node.disk_full else node.spec.availability


@dataclass
class Capability(Filter):
    """Something that a node's agent offers. The advice covers every capability that is missing."""

    offered_by: Set[str]
    what: str
    verb: ClassVar[str] = "allow"

    def refuses(self, node: str) -> bool:
        return node not in self.offered_by

    def need(self) -> str:
        return f"a node that {self.verb}s {self.what}"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'does', 'do')} not"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{self.shortfall(refused)} {self.verb} {self.what}"

    def advice(self) -> str:
        nodes, requests = self.state.nodes, self.state.requests
        named = [nodes[self.state.pinned_to]] if self.state.pinned_to else nodes.values()
        return requests.capabilities.advice_for(
            node
            for node in named
            if node.open and not unmet_constraint(node, requests.rules.constraints)
        )


class Driver(Capability):
    def need(self) -> str:
        return self.what

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'lacks', 'lack')} it"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'lacks', 'lack')} {self.what}"


class Restriction(Capability):
    verb = "enforce"

    def need(self) -> str:
        return f"{super().need()} on processes"


class Upgraded(Capability):
    verb = "support"

    def need(self) -> str:
        return f"an agent that supports {self.what}"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'has', 'have')} an older one"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'has', 'have')} an agent too old for {self.what}"

    def advice(self) -> str:
        return "Upgrade the agent."


def eligibility_filters(state: SchedulingState) -> Iterator[Filter]:
    """The filters that no task's exit can satisfy. `NodeIndex.eligible` applies all at once."""
    index, needed = state.node_index, state.requests.capabilities
    yield Constraints(state, Cause.CONSTRAINT)
    yield Open(state, Cause.NO_NODE)
    for name in sorted(needed.drivers):
        yield Driver(state, Cause.DRIVER, index.with_driver(name), f"the {name} driver")
    whose = "" if needed.namespace == DEFAULT_NAMESPACE else f" in the namespace {needed.namespace}"
    for name in sorted(needed.permissions):
        allowing = index.allowing(name, needed.namespace)
        yield Capability(state, Cause.PERMISSION, allowing, f"{name}{whose}")
    for name in sorted(needed.restrictions):
        yield Restriction(state, Cause.DRIVER, index.enforcing(name), name)
    for name in sorted(state.requests.features):
        yield Upgraded(state, Cause.DRIVER, index.supporting(name), name)


def capacity_filters(state: SchedulingState) -> Iterator[Filter]:
    """The filters for the resources, ports, address and `maxPerNode` that the template asks for."""
    cpu, memory, disk = state.requests.amounts
    if cpu:
        yield Resource(state, Cause.CPU, "CPU", cpu, attrgetter("cpu"), describe_cores)
    if memory:
        yield Resource(state, Cause.MEMORY, "memory", memory, attrgetter("memory"))
    if disk:
        yield Resource(state, Cause.DISK, "disk", disk, attrgetter("disk"))
    if state.ports.fixed:
        yield FixedPorts(state, Cause.PORT)
    for protocol, amount in state.ports.dynamic.items():
        yield DynamicPorts(state, Cause.PORT, protocol, amount)
    if state.requests.network == "bridge":
        yield Addresses(state, Cause.PORT)
    if (limit := state.requests.rules.max_per_node) is not None:
        yield MaxPerNode(state, Cause.MAX_PER_NODE, limit)


def _grouped(nodes: Sequence[str], key: Callable[[str], T]) -> dict[T, list[str]]:
    groups: dict[T, list[str]] = {}
    for node in nodes:
        groups.setdefault(key(node), []).append(node)
    return groups


def and_list(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def nodes_phrase(nodes: Sequence[str], singular: str, plural: str) -> str:
    """One node by name or several by number, with the verb to match."""
    return f"{nodes[0]} {singular}" if len(nodes) == 1 else f"{len(nodes)} nodes {plural}"
