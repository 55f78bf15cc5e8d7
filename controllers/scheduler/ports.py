"""Host ports: which are held, and the choice of free ones."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain
from random import Random

from covey.bus.cache.view import Index, count_in
from covey.controllers.scheduler.usage import reservation_of
from covey.schemas import Node, ServiceVersion, Task
from covey.schemas.manifest.models.network import Port
from covey.schemas.objects.task import DYNAMIC_PORTS, Placement

_PROTOCOLS = ("tcp", "udp")
_GUESSES = 16

PortScope = tuple[str, str]
"""A node's name or address, and a protocol."""


@dataclass(slots=True)
class _Held:
    holders: dict[int, int] = field(default_factory=dict[int, int])
    dynamic: int = 0
    """How many of the ports are in the dynamic range."""


_NONE_HELD = _Held()


def _hold(table: dict[PortScope, _Held], scope: PortScope, port: int, step: int) -> None:
    held = table.get(scope) or table.setdefault(scope, _Held())
    before = held.holders.pop(port, 0)
    if after := before + step:
        held.holders[port] = after
    elif not held.holders:
        del table[scope]
    if not (before and after) and port in DYNAMIC_PORTS:
        held.dynamic += 1 if after else -1


class HeldPorts(Index):
    """By node, and by address, since several nodes may share a host."""

    kinds = (Node, Task)

    def __init__(self) -> None:
        self.addresses: dict[str, str] = {}
        self.by_node: dict[PortScope, _Held] = {}
        self.by_address: dict[PortScope, _Held] = {}

    def update(self, old: Node | Task | None, new: Node | Task | None) -> None:
        if isinstance(new, Node):
            self._move(new.metadata.name, new.status.address)
        elif isinstance(old, Node):
            self._move(old.metadata.name, None)
        elif (before := reservation_of(old)) is not (after := reservation_of(new)):
            if before and before.ports:
                self._reserve(before, -1)
            if after and after.ports:
                self._reserve(after, +1)

    def _reserve(self, held: Placement, step: int) -> None:
        address = self.addresses.get(held.node)
        for port, protocol in held.host_ports():
            _hold(self.by_node, (held.node, protocol), port, step)
            if address is not None:
                _hold(self.by_address, (address, protocol), port, step)

    def _move(self, node: str, address: str | None) -> None:
        previous = self.addresses.pop(node, None)
        if address is not None:
            self.addresses[node] = address
        if address == previous:
            return
        for protocol in _PROTOCOLS:
            for port, holders in self.by_node.get((node, protocol), _NONE_HELD).holders.items():
                if previous is not None:
                    _hold(self.by_address, (previous, protocol), port, -holders)
                if address is not None:
                    _hold(self.by_address, (address, protocol), port, holders)


class PublishedPorts(Index):
    """By protocol, the dynamic range's ports that any version publishes. It may be restored."""

    kinds = (ServiceVersion,)

    def __init__(self) -> None:
        self.by_protocol: dict[str, dict[int, int]] = {}

    def update(self, old: ServiceVersion | None, new: ServiceVersion | None) -> None:
        for version, step in ((old, -1), (new, +1)):
            for port in version.spec.task.ports.values() if version else ():
                if port.publish and port.publish in DYNAMIC_PORTS:
                    count_in(self.by_protocol, port.protocol, port.publish, step)


class _Pool:
    """The ports of one node or address: those in the index, and those taken by this decision."""

    def __init__(self, held: _Held, published: Collection[int]) -> None:
        self._held = held.holders
        self._published = published
        self._taken: set[int] = set()
        self.free = len(DYNAMIC_PORTS) - held.dynamic - sum(map(self.has_free, published))

    def has_free(self, port: int) -> bool:
        return port not in self._held and port not in self._taken

    def may_give(self, port: int) -> bool:
        return self.has_free(port) and port not in self._published

    def take(self, port: int) -> None:
        self.free -= port in DYNAMIC_PORTS and self.may_give(port)
        self._taken.add(port)


class PortPlan:
    """Hands out one template's ports for the length of a decision. The index is only read."""

    def __init__(
        self, held: HeldPorts, published: PublishedPorts, ports: Mapping[str, Port]
    ) -> None:
        self._held = held
        self._published = published.by_protocol
        self._ports = ports
        self._nodes: dict[PortScope, _Pool] = {}
        self._hosts: dict[PortScope, _Pool] = {}
        self.fixed = [(port.host, port.protocol) for port in ports.values() if port.host]
        self._fixed_in_range = [kind for port, kind in self.fixed if port in DYNAMIC_PORTS]
        dynamic = [port.protocol for port in ports.values() if not port.host]
        self.dynamic: dict[str, int] = {protocol: dynamic.count(protocol) for protocol in dynamic}

    def clash(self, node: str) -> int | None:
        """The first fixed port that is taken on the node."""
        for port, protocol in self.fixed:
            if not self._on_node(node, protocol).has_free(port):
                return port
        return None

    def spare(self, node: str, protocol: str) -> int:
        """How many dynamic ports the node has left once the fixed ones are taken."""
        return self._on_node(node, protocol).free - self._fixed_in_range.count(protocol)

    def take(self, node: str, random: Random) -> dict[str, int]:
        """Ports by name, on a node with no clash and enough to spare."""
        for port, protocol in self.fixed:
            self._on_node(node, protocol).take(port)
            self._on_host(node, protocol).take(port)
        return {
            name: port.host or self._take_any(node, port.protocol, random)
            for name, port in self._ports.items()
        }

    def _take_any(self, node: str, protocol: str, random: Random) -> int:
        on_node, on_host = self._on_node(node, protocol), self._on_host(node, protocol)
        # The host's pool includes the node's, so what is free on the host is free on the node.
        port = _pick((on_host if on_host.free else on_node).may_give, random)
        on_node.take(port)
        on_host.take(port)
        return port

    def _on_node(self, node: str, protocol: str) -> _Pool:
        return self._pool(self._nodes, self._held.by_node, (node, protocol))

    def _on_host(self, node: str, protocol: str) -> _Pool:
        return self._pool(
            self._hosts, self._held.by_address, (self._held.addresses[node], protocol)
        )

    def _pool(
        self, pools: dict[PortScope, _Pool], table: Mapping[PortScope, _Held], scope: PortScope
    ) -> _Pool:
        if scope not in pools:
            pools[scope] = _Pool(table.get(scope, _NONE_HELD), self._published.get(scope[1], ()))
        return pools[scope]


def _pick(is_free: Callable[[int], bool], random: Random) -> int:
    """A random free port. When guesses keep missing, it goes once round the range."""
    for _ in range(_GUESSES):
        if is_free(port := random.choice(DYNAMIC_PORTS)):
            return port
    start = random.randrange(len(DYNAMIC_PORTS))
    return next(filter(is_free, chain(DYNAMIC_PORTS[start:], DYNAMIC_PORTS[:start])))
