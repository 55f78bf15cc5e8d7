"""Whether something on this machine holds a port that a task was given."""

import asyncio
import errno
import socket
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import islice
from pathlib import Path

from covey.agent.drivers.base import Published
from covey.schemas.manifest.models.network import Port


@dataclass(frozen=True, slots=True)
class HeldPort:
    name: str
    number: int
    dynamic: bool

    def __str__(self) -> str:
        return f"port {self.number} ({self.name}) is held by another process"


def held_ports(
    ports: Mapping[str, Port],
    given: Mapping[str, int],
    address: str,
    published: Mapping[str, Published],
) -> list[HeldPort]:
    """Return the ports that are in use, fixed ones first, since a retry cannot avoid those."""
    held = [
        HeldPort(name, given[name], dynamic=port.host is None)
        for name, port in ports.items()
        if name in given
        and _is_held(given[name], port.protocol, _hosts(address, published.get(name)))
    ]
    return sorted(held, key=lambda port: port.dynamic)


def is_own_address(address: str) -> bool:
    """Whether it is an IP address that this process can listen on."""
    try:
        return _bind(str(ip_address(address)), 0, "udp") is None
    except ValueError:
        return False


def source_address(host: str | None, port: int = 1) -> str:
    """Return the local end of the route to a host. Connecting a UDP socket sends nothing."""
    family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(address)
        return probe.getsockname()[0]


async def resolve_node(address: str, outbound: str | None) -> list[str]:
    """Return the IP addresses that a node's address stands for. It may be a host name."""
    with suppress(ValueError):
        return [str(ip_address(address))]
    try:
        found = await asyncio.get_running_loop().getaddrinfo(address, 0, type=socket.SOCK_STREAM)
    except socket.gaierror:
        found = []
    addresses = [str(each[4][0]) for each in found]
    local = all(ip_address(each).is_loopback for each in addresses)
    if local and outbound and address.rpartition(".")[2] != "localhost":
        # A machine often knows its own name as 127.0.1.1, which tells nothing of its network.
        addresses.append(outbound)
    return list(dict.fromkeys(addresses))


async def own_addresses(address: str, outbound: str | None) -> list[str]:
    """Return the addresses of this machine on which connections to the node's address arrive."""
    addresses = await resolve_node(address, outbound)
    return [*filter(is_own_address, addresses)] or [*islice(behind_nat(addresses), 1)]


def behind_nat(addresses: Iterable[str]) -> Iterator[str]:
    """Behind NAT, connections come in on the address that leads out."""
    for address in addresses:
        with suppress(OSError):
            yield source_address(address)


def _hosts(address: str, published: Published | None) -> tuple[str, ...]:
    """Return where the port must be free. A program that binds it itself may do so anywhere."""
    if published and is_own_address(published.address):
        return (published.address,)
    # On BSD, the wildcard can be bound beside a listener on a single address.
    return ("0.0.0.0", "::") if sys.platform == "linux" else ("0.0.0.0", "::", "127.0.0.1", address)


def _is_held(port: int, protocol: str, hosts: Iterable[str]) -> bool:
    if not any(_bind(host, port, protocol) == errno.EADDRINUSE for host in hosts):
        return False
    return protocol == "udp" or not _only_lingering(port)


def _bind(host: str, port: int, protocol: str) -> int | None:
    """Try to bind, and return the error's number if that fails."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    kind = socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM
    try:
        with socket.socket(family, kind) as trial:
            if protocol == "tcp":
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind((host, port))
    except OSError as error:
        return error.errno or errno.EINVAL
    return None


def _only_lingering(port: int) -> bool:
    """Whether the port's only sockets are closed ones, which no process holds.

    Linux refuses a bind over TIME_WAIT if the closed socket did not itself set SO_REUSEADDR.
    """
    inodes: set[str] = set()
    suffix = f":{port:04X}"
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError):
            rows = (row.split() for row in Path(table).read_text().splitlines() if suffix in row)
            inodes.update(row[9] for row in rows if row[1].endswith(suffix))
    return inodes == {"0"}
