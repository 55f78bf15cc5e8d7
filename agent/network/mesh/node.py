"""Sets a node up for the mesh, and restores that: its ruleset, links, routes and sysctls."""

import asyncio
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from covey.agent.network.base import Attachment, NetworkUnavailable
from covey.agent.network.mesh import iptables, programs
from covey.agent.network.mesh.dns import PORT
from covey.agent.network.mesh.elements import has_link, link_elements, peer_elements
from covey.agent.network.mesh.flows import Flows
from covey.agent.network.mesh.forwarding import Forwarding
from covey.agent.network.mesh.host import Host, read_host
from covey.agent.network.mesh.hostnames import HostNames
from covey.agent.network.mesh.layout import (
    VXLAN,
    Layout,
    Remote,
    layout_of,
    parse_range,
    remote_of,
    task_mtu,
)
from covey.agent.network.mesh.routes import is_routed, overlap
from covey.agent.network.mesh.ruleset import REMOVAL, ruleset
from covey.agent.network.mesh.tunnels import Tunnels
from covey.agent.network.mesh.veth import TaskLinks
from covey.agent.network.mesh.wireguard import WireGuard, load_key
from covey.agent.network.table import Table
from covey.schemas.network import number_of
from covey.schemas.objects.network import NetworkConfig

_DOCKER_BRIDGE = re.compile(r"br-[0-9a-f]{12}")


class Node:
    def __init__(
        self, directory: Path, name: str, address: str, mtu: int | None, flows: Flows, host: Host
    ) -> None:
        self._name, self._address, self._path_mtu, self._flows = name, address, mtu, flows
        self._owner = f"node {name}, directory {str(directory.resolve().parent)!a}"[:255]
        self._check_owner(host)
        self.wireguard = WireGuard(load_key(directory / "wireguard.key"))
        self._tunnels = Tunnels(self.wireguard, self._owner)
        self._forwarding = Forwarding(directory)
        self._lock = asyncio.Lock()
        self._names = HostNames()
        self._rehearsed: NetworkConfig | None = None
        self.links = TaskLinks()
        self.table = Table()
        self.attachments: Mapping[str, Attachment] = {}
        self.host, self.subnet = host, host.subnet
        self.layout: Layout | None = None
        self.mtu: int | None = None
        self.warnings: list[str] = []

    def owns(self, host: Host) -> bool:
        return host.owner in (None, self._owner)

    def _check_owner(self, host: Host) -> None:
        if not self.owns(host):
            raise NetworkUnavailable(
                f"another agent has this machine's mesh ({host.owner}): run one agent on a "
                f"machine, or if that one is gone for good, run `ip link delete {VXLAN}`"
            )

    async def resolve(self, again: Collection[str] = ()) -> bool:
        """Look up the nodes' new host names, and these again. Returns whether any has changed."""
        names = {self._address, *(peer.address for peer in self.table.peers.values())}
        return await self._names.learn(names, again)

    @property
    def unresolved(self) -> list[str]:
        return sorted(name for name, address in self._names.addresses.items() if not address)

    @property
    def stray_ports(self) -> list[str]:
        """A warning for each host port that is on an address which the node does not have."""
        ports = [p for a in self.attachments.values() if a.address for p in a.ports]
        ports = [p for p in ports if number_of(p.address) and not p.address.startswith("127.")]
        own = self.host.addresses.keys() - self.host.gateways if ports else ()
        return [
            f"The host port {port.host}/{port.protocol} leads to no task, since {port.address} is "
            "not an address of the node. Set that port's `address` to one that is, or to 0.0.0.0."
            for port in ports
            if port.address not in own
        ][:3]

    async def sync(self, *, whole: bool = False) -> bool:
        """Returns whether anything differed. With `whole`, any service may have changed."""
        async with self._lock:
            host = await read_host()
            self._check_owner(host)
            self.host, config, flows = host, self.table.config, self._flows
            if not config:
                return False
            named = self._names.addresses.get(self._address)
            address, path_mtu = host.uplink(named)
            self.warnings = self._check(config, host, named)
            path_mtu = self._path_mtu or path_mtu
            self.mtu = task_mtu(config, path_mtu)
            # A node that is taken for dead has no entry, and goes on serving its own tasks.
            own = self.table.peers.get(self._name)
            subnet = own.subnet if own else self.subnet
            if not (layout := (subnet and layout_of(config, subnet, path_mtu)) or self.layout):
                await self._rehearse(config, host, path_mtu)
                return False
            if whole or flows.basis != (layout, address or layout.gateway):
                flows.begin(layout, address or layout.gateway, self.table, self.attachments)
            remotes = self._remotes(layout)
            self._forwarding.choose(host)
            opened = self._forwarding.opened
            bridges = (n for n in host.other_links if n.startswith("br-"))
            links = {
                "opened": opened,
                "other_bridges": [name for name in bridges if not _DOCKER_BRIDGE.fullmatch(name)],
            }
            flows.state("peers", peer_elements(layout, remotes))
            flows.state("links", link_elements(links))
            await flows.commit()  # First, so that nothing is ever open without its rules.
            source = address if address == named else None
            differed = await self._tunnels.sync(host, layout, remotes, source, opened)
            self._forwarding.open()
            self.layout, self.subnet = layout, str(layout.subnet)
            linked = [a for a in self.attachments.values() if has_link(layout, a)]
            addresses = {a.address for a in linked if a.address}
            return await self.links.repair(layout, addresses, host) or differed

    async def _rehearse(self, config: NetworkConfig, host: Host, path_mtu: int) -> None:
        """Fail now if the node cannot join, before it is given a subnet and its peers are told."""
        first = f"{parse_range(config.task_range).network_address}/30"
        layout = layout_of(config, first, path_mtu)
        if layout and config != self._rehearsed and not host.subnet:
            await programs.run("nft", "--check", "-f", "-", stdin=REMOVAL + ruleset(layout, PORT))
            await self._tunnels.rehearse(host, layout)
            self._rehearsed = config

    def _check(self, config: NetworkConfig, host: Host, address: str | None) -> list[str]:
        """Raises what keeps the node from joining. Returns what it can live with."""
        warnings = [
            f"The node address {name} does not resolve. Mend DNS, or give that node's agent "
            "an IP address as COVEY_NODE_ADDRESS."
            for name in self.unresolved[:3]
        ]
        if address and ":" in address and not config.encrypted:
            raise NetworkUnavailable(
                "without encryption a node needs an IPv4 address: set COVEY_NODE_ADDRESS"
            )
        ranges = {
            "COVEY_TASK_RANGE": parse_range(config.task_range),
            "COVEY_SERVICE_RANGE": parse_range(config.service_range),
        }
        if problem := overlap(ranges, host.routes, host.gateways):
            # A route that comes later is no reason to cut running tasks off.
            if not all(is_routed(each, host.routes) for each in ranges.values()):
                raise NetworkUnavailable(problem)
            warnings.append(f"{problem[0].upper()}{problem[1:]}.")
        return warnings

    def _remotes(self, layout: Layout) -> list[Remote]:
        found: dict[str, Remote] = {}
        for name, peer in sorted(self.table.peers.items()):
            remote = remote_of(layout, peer, self._names.addresses.get(peer.address))
            if remote and name != self._name and peer.public_key != self.wireguard.public_key:
                found.setdefault(remote.subnet, remote)
        return list(found.values())

    async def admit_in_iptables(self) -> bool:
        """Returns whether a rule was missing."""
        async with self._lock:
            corrected, bridges = await iptables.sync()
            self._flows.state("iptables", link_elements({"engine_bridges": bridges}))
            await self._flows.commit()
            return corrected

    async def remove(self) -> None:
        """The table goes last, so that the node is never open without its rules."""
        async with self._lock:
            host = await read_host()
            await iptables.sync(wanted=False)
            self._forwarding.restore(host.links)
            await self._tunnels.remove(host)
            await programs.run("nft", "-f", "-", stdin=REMOVAL)
            self.layout = self.subnet = self._flows.basis = None
