"""The filters that a node must pass to take a task. Each explains why it refuses a node."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import ClassVar

from covey.controllers.scheduler.ports import DYNAMIC_PORTS
from covey.controllers.scheduler.state import SchedulingState
from covey.controllers.scheduler.usage import NodeResources
from covey.schemas import Node, NodeState
from covey.schemas.manifest.capabilities import (
    Permission,
    Restriction,
    grants_of,
    grants_on,
    restrictions_on,
)
from covey.schemas.manifest.constraints import unmet_constraint
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.node import Availability
from covey.schemas.objects.task import Cause
from covey.schemas.units import describe_size


class Filter(ABC):
    cause: ClassVar[Cause]

    def __init__(self, state: SchedulingState) -> None:
        self.state = state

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


class Resource(Filter):
    noun: ClassVar[str]
    field: ClassVar[str]
    """Its name in `Amounts` and in `NodeResources`."""

    def __init__(self, state: SchedulingState) -> None:
        super().__init__(state)
        self._amount: int = getattr(state.requests.amounts, self.field)
        self._free: Callable[[NodeResources], int] = attrgetter(self.field)

    def describe(self, amount: int) -> str:
        return describe_size(amount)

    def refuses(self, node: str) -> bool:
        return self._free(self.state.free_on(node)) < self._amount

    def refused(self, nodes: Sequence[str]) -> list[str]:
        # In a full cluster this scan runs for every waiting service, so it avoids a call per node.
        by_node, free, amount = self.state.free_by_node(), self._free, self._amount
        return [node for node in nodes if free(by_node[node]) < amount]

    def need(self) -> str:
        return f"{self.describe(self._amount)} of {self.noun}"

    def closest(self, refused: Sequence[str]) -> str:
        return max(map(self.state.free_by_node().__getitem__, refused), key=self._free).node

    def shortfall(self, refused: Sequence[str]) -> str:
        node = self.closest(refused)
        free = self.describe(self._free(self.state.free_on(node)))
        if free == self.describe(self._amount):
            free = "slightly less"
        if self.state.pinned_to:
            return f"{node} has {free} free"
        return f"the most free is {free}, on {node}"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'is', 'are')} short of {self.noun}"


class Cpu(Resource):
    cause = Cause.CPU
    noun, field = "CPU", "cpu"

    def describe(self, amount: int) -> str:
        return "1 core" if amount == 1000 else f"{amount / 1000:.10g} cores"


class Memory(Resource):
    cause = Cause.MEMORY
    noun = field = "memory"


class Disk(Resource):
    cause = Cause.DISK
    noun = field = "disk"


class FixedPorts(Filter):
    cause = Cause.PORT

    def refuses(self, node: str) -> bool:
        return self.state.ports.clash(node) is not None

    def need(self) -> str:
        ports = [f"{port}/{protocol}" for port, protocol in self.state.ports.fixed]
        return f"host port{'s' * (len(ports) > 1)} {and_list(ports)}"

    def shortfall(self, refused: Sequence[str]) -> str:
        clashes: dict[tuple[int, str], list[str]] = {}
        for node in refused:
            if clash := self.state.ports.clash(node):
                clashes.setdefault(clash, []).append(node)
        return and_list(
            [
                f"{nodes_phrase(nodes, 'has', 'have')} port {port} in use"
                for (port, _), nodes in clashes.items()
            ]
        )


class DynamicPorts(Filter):
    cause = Cause.PORT

    def __init__(self, state: SchedulingState, protocol: str) -> None:
        super().__init__(state)
        self._protocol = protocol
        self._amount = state.ports.dynamic[protocol]

    def refuses(self, node: str) -> bool:
        return self._spare(node) < self._amount

    def need(self) -> str:
        ports = f"{self._protocol.upper()} port{'s' * (self._amount > 1)}"
        return f"{self._amount} free {ports} in {DYNAMIC_PORTS[0]}-{DYNAMIC_PORTS[-1]}"

    def shortfall(self, refused: Sequence[str]) -> str:
        node = max(refused, key=self._spare)
        return f"{node} has {self._spare(node)} left"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'is', 'are')} short of {self._protocol.upper()} ports"

    def _spare(self, node: str) -> int:
        return self.state.ports.spare(node, self._protocol)


class MaxPerNode(Filter):
    cause = Cause.MAX_PER_NODE

    def __init__(self, state: SchedulingState, limit: int) -> None:
        super().__init__(state)
        self._limit = limit

    def refuses(self, node: str) -> bool:
        return self.state.unfinished_on(node) >= self._limit

    def need(self) -> str:
        return f"a node below its maxPerNode of {self._limit}"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'has', 'have')} reached it"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'is', 'are')} at maxPerNode"


def capacity_filters(state: SchedulingState) -> Iterator[Filter]:
    """The filters for the resources, ports and `maxPerNode` that the template asks for."""
    for resource, amount in zip((Cpu, Memory, Disk), state.requests.amounts, strict=True):
        if amount:
            yield resource(state)
    if state.ports.fixed:
        yield FixedPorts(state)
    for protocol in state.ports.dynamic:
        yield DynamicPorts(state, protocol)
    if (limit := state.requests.rules.max_per_node) is not None:
        yield MaxPerNode(state, limit)


def and_list(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def nodes_phrase(nodes: Sequence[str], singular: str, plural: str) -> str:
    """One node by name or several by number, with the verb to match."""
    return f"{nodes[0]} {singular}" if len(nodes) == 1 else f"{len(nodes)} nodes {plural}"


class Constraints(Filter):
    cause = Cause.CONSTRAINT

    def refuses(self, node: str) -> bool:
        return self._unmet(node) is not None

    def need(self) -> str:
        return f"a node where {and_list(self.state.requests.rules.constraints)}"

    def shortfall(self, refused: Sequence[str]) -> str:
        failing: dict[str | None, list[str]] = {}
        for node in refused:
            failing.setdefault(self._unmet(node), []).append(node)
        if len(self.state.requests.rules.constraints) == 1:
            return f"{nodes_phrase(refused, 'does', 'do')} not match"
        return and_list(
            [f'{nodes_phrase(nodes, "fails", "fail")} "{c}"' for c, nodes in failing.items()]
        )

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'fails', 'fail')} its constraints"

    def _unmet(self, node: str) -> str | None:
        return unmet_constraint(self.state.nodes[node], self.state.requests.rules.constraints)


class Open(Filter):
    cause = Cause.NO_NODE

    def refuses(self, node: str) -> bool:
        return not self.state.nodes[node].open

    def need(self) -> str:
        return "a node that takes new tasks"

    def shortfall(self, refused: Sequence[str]) -> str:
        closed: dict[str, list[str]] = {}
        for node in refused:
            closed.setdefault(closed_because(self.state.nodes[node]), []).append(node)
        return and_list(
            [f"{nodes_phrase(closed[how], 'is', 'are')} {how}" for how in sorted(closed)]
        )


def closed_because(node: Node) -> str:
    """Why a node takes no tasks, as it would follow "is"."""
    if node.status.state is NodeState.DOWN:
        return NodeState.DOWN
    active = node.spec.availability is Availability.ACTIVE
    return "out of disk space" if active and node.disk_full else node.spec.availability


class Capability(Filter):
    """Something that a node's agent offers. The advice covers every capability that is missing."""

    def advice(self) -> str:
        nodes, requests = self.state.nodes, self.state.requests
        named = [nodes[self.state.pinned_to]] if self.state.pinned_to else nodes.values()
        return requests.capabilities.advice_for(
            node
            for node in named
            if node.open and not unmet_constraint(node, requests.rules.constraints)
        )


class Driver(Capability):
    cause = Cause.DRIVER

    def __init__(self, state: SchedulingState, driver: str) -> None:
        super().__init__(state)
        self._driver = driver

    def refuses(self, node: str) -> bool:
        return self._driver not in self.state.nodes[node].status.drivers

    def need(self) -> str:
        return f"the {self._driver} driver"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'lacks', 'lack')} it"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'lacks', 'lack')} {self.need()}"


class Allowed(Capability):
    cause = Cause.PERMISSION

    def __init__(self, state: SchedulingState, permission: Permission) -> None:
        super().__init__(state)
        self._permission = permission
        self._namespace = namespace = state.requests.capabilities.namespace
        whose = "" if namespace == DEFAULT_NAMESPACE else f" in the namespace {namespace}"
        self._what = f"{permission}{whose}"

    def refuses(self, node: str) -> bool:
        allows = grants_on(self.state.nodes[node].status)
        return not any(grant in allows for grant in grants_of(self._permission, self._namespace))

    def need(self) -> str:
        return f"a node that allows {self._what}"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'does', 'do')} not"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{self.shortfall(refused)} allow {self._what}"


class Enforced(Capability):
    cause = Cause.DRIVER

    def __init__(self, state: SchedulingState, restriction: Restriction) -> None:
        super().__init__(state)
        self._restriction = restriction

    def refuses(self, node: str) -> bool:
        return self._restriction not in restrictions_on(self.state.nodes[node].status)

    def need(self) -> str:
        return f"a node that enforces {self._restriction} on processes"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'does', 'do')} not"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{self.shortfall(refused)} enforce {self._restriction}"


def eligibility_filters(state: SchedulingState) -> list[Filter]:
    """The filters that no task's exit can satisfy. `NodeIndex.eligible` applies all at once."""
    capabilities = state.requests.capabilities
    return [
        Constraints(state),
        Open(state),
        *(Driver(state, driver) for driver in sorted(capabilities.drivers)),
        *(Allowed(state, permission) for permission in sorted(capabilities.permissions)),
        *(Enforced(state, restriction) for restriction in sorted(capabilities.restrictions)),
    ]
