"""The filters that depend on what else runs on a node. Each explains why it refuses a node."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import ClassVar

from covey.controllers.scheduler.ports import DYNAMIC_PORTS
from covey.controllers.scheduler.state import SchedulingState
from covey.controllers.scheduler.usage import NodeResources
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
