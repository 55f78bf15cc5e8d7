"""The names, marks and addresses that the mesh uses on a node. No I/O."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network

from covey.agent.network.base import NetworkUnavailable
from covey.schemas.network import Peer, number_of
from covey.schemas.objects.network import PUBLIC_KEY, NetworkConfig

TABLE = PREFIX = "covey"
"""The nftables table, and how the name of every link starts."""
WIREGUARD, VXLAN, TASK_PREFIX = "covey-wg", "covey-vx", "coveyt"
WIREGUARD_OVERHEAD, VXLAN_OVERHEAD = 80, 50

PASS = 0x4000_0000
"""The packet mark without which nothing is forwarded to a task. Only the table sets it."""
DETOUR = 0x2000_0000
"""The packet mark of an outside client's traffic between nodes, which has routes of its own."""


def is_in(address: str, network: IPv4Network) -> bool:
    number = number_of(address)
    return number is not None and number & int(network.netmask) == int(network.network_address)


def task_link(address: str) -> str:
    return f"{TASK_PREFIX}{int(IPv4Address(address)):08x}"


def hardware_address(address: str) -> str:
    """It follows from the IP address, so no link needs ARP."""
    return f"02:63:{IPv4Address(address).packed.hex(':')}"


def detour_mark(zone: int) -> int:
    """Zone 0 leads to the task's node, and a peer's zone back to that peer."""
    return PASS | DETOUR | zone << 12


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """What the whole ruleset depends on."""

    tasks: IPv4Network
    services: IPv4Network
    subnet: IPv4Network
    gateway: str
    """The node's own address in its subnet."""
    encrypted: bool
    port: int
    mtu: int
    """Of a task's link."""

    @property
    def vxlan_port(self) -> int:
        return self.port % 65535 + 1 if self.encrypted else self.port

    @property
    def nesting(self) -> int:
        """How much smaller a packet must be to go through VXLAN."""
        return VXLAN_OVERHEAD if self.encrypted else 0


def task_mtu(config: NetworkConfig, path_mtu: int) -> int:
    return min(path_mtu, 65_000) - (WIREGUARD_OVERHEAD if config.encrypted else VXLAN_OVERHEAD)


def parse_range(text: str) -> IPv4Network:
    try:
        return IPv4Network(text)
    except ValueError:
        raise NetworkUnavailable(f"{text!r} is not a range of IPv4 addresses") from None


def layout_of(config: NetworkConfig, subnet: str, path_mtu: int) -> Layout | None:
    """None while the subnet is not one of the task range."""
    tasks, own = parse_range(config.task_range), parse_range(subnet)
    if not own.subnet_of(tasks) or own.prefixlen > 30:
        return None
    return Layout(
        tasks=tasks,
        services=parse_range(config.service_range),
        subnet=own,
        gateway=str(own[1]),
        encrypted=config.encrypted,
        port=int(config.port),
        mtu=task_mtu(config, path_mtu),
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Remote:
    """A peer whose every field has been checked."""

    subnet: str
    gateway: str
    zone: int
    """The conntrack zone of the outside clients' connections that it passes on."""
    address: str | None
    """An IP address. None while its name does not resolve."""
    public_key: str | None
    mtu: int

    def tunnel_end(self, layout: Layout) -> str | None:
        """The other end of VXLAN."""
        if layout.encrypted:
            return self.gateway
        return self.address if self.address and number_of(self.address) else None


def remote_of(layout: Layout, peer: Peer, address: str | None) -> Remote | None:
    try:
        subnet = IPv4Network(peer.subnet)
    except ValueError:
        return None
    if not subnet.subnet_of(layout.tasks) or subnet.overlaps(layout.subnet):
        return None
    key = peer.public_key
    return Remote(
        subnet=str(subnet),
        gateway=str(subnet.network_address + 1),
        zone=int(subnet.network_address) // subnet.num_addresses % 65535 + 1,
        address=address,
        public_key=key if key and PUBLIC_KEY.fullmatch(key) else None,
        mtu=min(layout.mtu, max(peer.mtu or layout.mtu, 576 + VXLAN_OVERHEAD)),
    )
