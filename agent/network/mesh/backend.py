"""The mesh back end. See docs/internals/network.md."""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from covey.agent.network.base import Attachment, NetworkSetup, NetworkUnavailable
from covey.agent.network.mesh import iptables, programs
from covey.agent.network.mesh.dns import Resolver
from covey.agent.network.mesh.elements import has_link
from covey.agent.network.mesh.events import RouteEvents, RulesetEvents
from covey.agent.network.mesh.flows import Flows
from covey.agent.network.mesh.host import read_host
from covey.agent.network.mesh.node import Node
from covey.agent.network.mesh.probe import PeerWatch
from covey.agent.network.metrics import REPAIRS
from covey.agent.network.proxy import Forwarder, Listener
from covey.agent.network.table import Changed, Table
from covey.common.background import first_to_end, wait_for_event
from covey.schemas.objects.network import Backend, NodeNetwork

_POLL = 2.0
"""For what the kernel does not announce: listening programs, legacy iptables and dnsmasq."""
_SURVEY = 30.0
"""For the rest of that: WireGuard's peers and VXLAN's entries."""


class MeshBackend:
    """The `NetworkBackend` of a real node."""

    def __init__(self, directory: Path, *, node: str, address: str, mtu: int | None) -> None:
        self._directory, self._name, self._address, self._mtu = directory, node, address, mtu
        self._resolver, self._forwarder = Resolver(directory), Forwarder()
        self._forwarding = asyncio.Lock()
        self._ruleset_due, self._routes_due = asyncio.Event(), asyncio.Event()
        self._iptables_due = asyncio.Event()
        self._events: list[RouteEvents | RulesetEvents] = []
        self._faults: dict[str, str] = {}
        """By the job that has met it."""
        self._announced: NodeNetwork | None = None
        self._ready = asyncio.Event()
        """Set once the node has been set up."""

    async def open(self, changed: Callable[[], None]) -> None:
        if sys.platform != "linux" or os.geteuid() != 0:
            raise NetworkUnavailable("the mesh needs root on Linux: run the agent as root")
        programs.require("ip", "bridge", "ss", "nft", "conntrack", "dnsmasq")
        self._close()
        try:
            ruleset = RulesetEvents(self._ruleset_due.set, self._iptables_due.set)
            self._events = [ruleset]
            self._events.append(RouteEvents(self._routes_due.set))
            self._flows, host = Flows(ruleset, self._announce), await read_host()
            settings = self._directory, self._name, self._address, self._mtu
            self._node = Node(*settings, self._flows, host)
        except BaseException as error:
            self._close()
            if isinstance(error, PermissionError):
                raise NetworkUnavailable("the agent lacks CAP_NET_ADMIN: give it that") from None
            if isinstance(error, OSError):
                raise NetworkUnavailable(f"the mesh cannot be set up: {error}") from None
            raise
        self._changed, self._watch = changed, PeerWatch(self._name, self._announce)

    def _close(self) -> None:
        while self._events:
            self._events.pop().close()

    def status(self) -> NodeNetwork:
        node = self._node
        own = node.table.peers.get(self._name)
        faults = *self._faults.values(), *self._flows.faults, *self._watch.faults
        return NodeNetwork(
            backend=Backend.MESH,
            public_key=node.wireguard.public_key,
            subnet=node.subnet,
            mtu=node.mtu or (own.mtu if own else None),
            wireguard=node.wireguard.kind,
            unreachable=self._watch.unreachable,
            faults=tuple(dict.fromkeys(faults)),
            warnings=(*node.warnings, *node.stray_ports, *self._watch.warnings),
        )

    def _announce(self) -> None:
        if (status := self.status()) != self._announced:
            self._announced = status
            self._changed()

    async def apply(
        self, table: Table, attachments: Mapping[str, Attachment], changed: Changed | None
    ) -> None:
        node, earlier = self._node, self._node.attachments
        node.table, node.attachments = table, dict(attachments)
        if not self._ready.is_set():
            changed = None
        if changed is None or changed.config or changed.peers:
            await node.resolve()
            await node.sync(whole=changed is None)
        if node.layout:
            if changed is None:
                await node.admit_in_iptables()
            self._flows.follow(table, changed.services if changed else (), attachments)
            await self._flows.commit()
            await self._resolver.apply(table, attachments, changed, node.layout.gateway)
            if changed is None or earlier != attachments:
                await self._forward_ipv6()
            if earlier.keys() - attachments.keys():
                self._routes_due.set()  # Deleting a link takes tens of ms, so it is left for later.
            self._watch.follow(table, changed)
            self._ready.set()
        self._announce()

    async def _forward_ipv6(self) -> None:
        """Tasks have no IPv6, so the kernel cannot lead a host port with such an address to one."""
        async with self._forwarding:
            routes = {
                Listener(port.address, port.host, port.protocol): [(task.address, port.container)]
                for task in self._node.attachments.values()
                for port in task.ports
                if task.address and ":" in port.address
            }
            self._faults.pop("ipv6", None)
            for port, error in (await self._forwarder.update(routes)).items():
                self._faults["ipv6"] = (
                    f"The agent cannot listen on {port.port}/{port.protocol} of {port.address}: "
                    f"{error.strerror}. Free that port, or choose another."
                )

    async def prepare(self, attachment: Attachment) -> NetworkSetup:
        assert self._flows.basis
        return NetworkSetup(files=self._resolver.files(attachment, self._flows.basis[1]))

    async def connect(self, attachment: Attachment, container: str, pid: int | None) -> None:
        layout, address = self._node.layout, attachment.address
        if not address or pid is None:
            return
        if not layout or not has_link(layout, attachment):
            raise NetworkUnavailable(f"its address {address} is not in the node's subnet")
        await self._node.links.connect(layout, address, container, pid)

    async def leave(self) -> None:
        self._ready.clear()
        try:
            await self._forwarder.close()
            if self._node.owns(await read_host()):
                await self._resolver.leave()
                await self._node.remove()
        finally:
            self._close()

    # Repairs.

    async def run(self) -> None:
        try:
            await first_to_end(
                self._watch.run(),
                self._repeat("ruleset", self._ruleset_due, _POLL, self._mend_ruleset),
                self._repeat("routes", self._routes_due, _SURVEY, self._node.sync, settle=0.2),
                self._repeat("iptables", self._iptables_due, _SURVEY, self._node.admit_in_iptables),
                self._repeat("polls", asyncio.Event(), _POLL, self._poll),
                self._repeat("names", asyncio.Event(), _SURVEY / 3, self._resolve),
                self._repeat("flows", self._flows.stranded, None, self._sweep),
            )
        except asyncio.CancelledError:
            self._close()
            await self._forwarder.close()
            raise

    async def _repeat(
        self,
        name: str,
        due: asyncio.Event,
        interval: float | None,
        job: Callable[[], Awaitable[bool | None]],
        settle: float = 0,
    ) -> None:
        """The job returns whether it has repaired something. A slow one is run less often."""
        while True:
            await wait_for_event(due, _POLL / 2 if name in self._faults else interval)
            await asyncio.sleep(settle)
            await self._ready.wait()
            started = time.monotonic()
            try:
                if await job():
                    REPAIRS.inc()
                self._faults.pop(name, None)
            except (NetworkUnavailable, OSError) as error:
                self._faults[name] = f"The network cannot be repaired: {error}"
            self._announce()
            await asyncio.sleep(min(10 * (time.monotonic() - started), 1))

    async def _mend_ruleset(self) -> bool:
        if drifted := self._flows.drifted:
            await self._flows.commit()
        return drifted

    async def _sweep(self) -> None:
        await self._flows.sweep(self._node.host.addresses)

    async def _poll(self) -> None:
        if iptables.legacy_in_use():
            self._iptables_due.set()
        if self._flows.claims_ports:
            await self._flows.commit(recheck_ports=True)
        if "ipv6" in self._faults:
            await self._forward_ipv6()
        await self._resolver.repair()

    async def _resolve(self) -> None:
        """A peer that answers is not looked up again, which spares a large fleet's resolvers."""
        node = self._node
        silent = filter(None, map(node.table.peers.get, self._watch.unreachable))
        if await node.resolve({self._address, *node.unresolved, *(p.address for p in silent)}):
            await node.sync()
